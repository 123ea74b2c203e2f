//! Ingress and IngressClass: which Service an HTTP request should reach, and which controller is to see to it.

use jiff::Timestamp;
use kicksled_model::names::{dns_1035_label, dns_label, dns_subdomain, path_segment, port_name};
use serde_json::Value;

use super::network::{domain_before_path, ip, port_number};
use super::table::{joined, load_balancer_addresses, or};
use super::{Column, Strategy, spec_changed};
use crate::cursor::Cursor;

pub(super) static STRATEGY: Strategy = Strategy {
    generation: Some(spec_changed),
    warning: |ingress| {
        let has_tls = ingress.at("spec").at("tls").is_set();
        has_tls.then_some("kicksled's gateway has no TLS, so this Ingress serves plain HTTP")
    },
    validate,
    validate_status,
    columns: &[
        Column::NAME,
        Column::new("Class", |ingress, _| or(ingress.at("spec").at("ingressClassName").str(), "<none>")),
        Column::new("Hosts", hosts),
        Column::new("Address", |ingress, _| joined(load_balancer_addresses(ingress)).into()),
        Column::new("Ports", |ingress, _| if ingress.at("spec").at("tls").is_set() { "80, 443" } else { "80" }.into()),
        Column::AGE,
    ],
    ..Strategy::NONE
};

pub(super) static CLASS_STRATEGY: Strategy = Strategy {
    generation: Some(spec_changed),
    default: |mut class| _ = class.at("spec").at("parameters").default("scope", "Cluster"),
    validate: validate_class,
    columns: &[
        Column::NAME,
        Column::new("Controller", |class, _| class.at("spec").at("controller").str().into()),
        Column::new("Parameters", parameters),
        Column::AGE,
    ],
    ..Strategy::NONE
};

fn validate(ingress: Cursor, old: Option<Cursor>) {
    let spec = ingress.at("spec");
    spec.must(spec.at("rules").is_set() || spec.at("defaultBackend").is_set(), "needs rules or a defaultBackend");
    spec.at("defaultBackend").with(backend);
    for rule in spec.at("rules").items() {
        rule.at("host").is(host).is(not_an_address);
        rule.at("http").with(|http| _ = http.at("paths").required().each(route));
    }
    for tls in spec.at("tls").items() {
        tls.at("hosts").each_is(host);
        tls.at("secretName").is(dns_subdomain);
    }
    let class = spec.at("ingressClassName").is(dns_subdomain);
    if old.is_none() && class.is_set() {
        let annotation = ingress.at("metadata").at("annotations").at("kubernetes.io/ingress.class");
        annotation.must(annotation.equals(class), "must match spec.ingressClassName");
    }
}

/// A name, of which the first part may be `*`.
fn host(name: &str) -> Result<(), &'static str> {
    match name.strip_prefix("*.").unwrap_or(name) {
        rest if rest.contains('*') => Err("may have a wildcard only as its first part, as *.example.com does"),
        rest => dns_subdomain(rest),
    }
}

fn not_an_address(name: &str) -> Result<(), &'static str> {
    if ip(name).is_ok() { Err("must be a name, not an IP address") } else { Ok(()) }
}

fn route(route: Cursor) {
    let (kind, path) = (route.at("pathType"), route.at("path"));
    if !kind.is_set() {
        return kind.missing("must be Exact, ImplementationSpecific or Prefix");
    }
    match kind.one_of(&["Exact", "ImplementationSpecific", "Prefix"]).str() {
        "Exact" | "Prefix" => _ = path.expected().is(absolute).is(normalized),
        "ImplementationSpecific" => _ = path.is(absolute),
        _ => {}
    }
    backend(route.at("backend"));
}

fn absolute(path: &str) -> Result<(), &'static str> {
    if path.starts_with('/') { Ok(()) } else { Err("must be an absolute path") }
}

/// Requests are normalized before they are matched, so any other path could never match.
fn normalized(path: &str) -> Result<(), &'static str> {
    let has_odd_slash = ["//", "%2f", "%2F"].iter().any(|odd| path.contains(odd));
    let has_dots = path.split('/').skip(1).any(|part| matches!(part, "." | ".."));
    if has_odd_slash || has_dots { Err("must not have an empty, '.' or '..' part, or an escaped '/'") } else { Ok(()) }
}

fn backend(backend: Cursor) {
    match (backend.at("service").if_set(), backend.at("resource").if_set()) {
        (Some(service), None) => {
            service.at("name").required().is(dns_1035_label);
            match (service.at("port").at("name").if_set(), service.at("port").at("number").if_set()) {
                (Some(name), None) => _ = name.is(port_name),
                (None, Some(number)) => port_number(number),
                (Some(_), Some(_)) => backend.invalid("the Service's port may not have both a name and a number"),
                (None, None) => backend.missing("the Service's port needs a name or a number"),
            }
        }
        (None, Some(resource)) => reference(resource),
        _ => backend.invalid("must have either a service or a resource"),
    }
}

fn reference(reference: Cursor) {
    reference.at("apiGroup").is(dns_subdomain);
    reference.at("kind").required().is(path_segment);
    reference.at("name").required().is(path_segment);
}

fn validate_status(ingress: Cursor, _: Cursor) {
    for entrance in ingress.at("status").at("loadBalancer").at("ingress").items() {
        entrance.at("ip").is(ip);
        entrance.at("hostname").is(dns_subdomain).is(not_an_address);
    }
}

fn validate_class(class: Cursor, old: Option<Cursor>) {
    let controller = class.at("spec").at("controller");
    controller.required().max_bytes(250).is(domain_and_path);
    if let Some(old) = old {
        controller.immutable(old.at("spec").at("controller"));
    }
    let Some(parameters) = class.at("spec").at("parameters").with(reference).if_set() else { return };
    let namespace = parameters.at("namespace");
    match parameters.at("scope").one_of(&["Cluster", "Namespace"]).str() {
        "Namespace" => _ = namespace.present("must be given when the scope is Namespace").is(dns_label),
        "Cluster" => _ = namespace.only_if(false, "needs the scope Namespace"),
        _ => {}
    }
}

fn domain_and_path(name: &str) -> Result<(), &'static str> {
    let domain = domain_before_path(name).unwrap_or_default();
    dns_subdomain(domain).map_err(|_| "must be a domain and a path, such as example.com/ingress")
}

/// The first three hosts, and a count of the rules if more follow them.
fn hosts(ingress: Cursor, _: Timestamp) -> Value {
    const SHOWN: usize = 3;
    let rules = ingress.at("spec").at("rules");
    let mut rest = rules.items();
    let named = rest.by_ref().map(|rule| rule.at("host").str()).filter(|host| !host.is_empty());
    let first = joined(named.take(SHOWN));
    if rest.next().is_some() { format!("{first} + {} more...", rules.len() - SHOWN).into() } else { or(first, "*") }
}

fn parameters(class: Cursor, _: Timestamp) -> Value {
    let Some(parameters) = class.at("spec").at("parameters").if_set() else { return "<none>".into() };
    let group = parameters.at("apiGroup").if_set().map(|group| format!(".{}", group.str())).unwrap_or_default();
    format!("{}{group}/{}", parameters.at("kind").str(), parameters.at("name").str()).into()
}
