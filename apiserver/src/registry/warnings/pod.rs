//! Warnings about a Pod, or a template for one.

use std::collections::{HashMap, HashSet};

use super::{network, scheduling, volumes};
use crate::admission::CONTAINER_LISTS;
use crate::cursor::Cursor;

const BYTE_RESOURCES: [&str; 2] = ["memory", "ephemeral-storage"];
const SECCOMP_ADVICE: &str = r#"non-functional in v1.27+; use the "seccompProfile" field instead"#;

/// How many earlier ports of the same number a port is compared with.
const MAX_SIMILAR_PORTS: usize = 16;

pub(super) fn spec_and_metadata(pod: Cursor) {
    let spec = pod.at("spec");
    scheduling::node_choice(spec);
    annotations(pod);
    volumes::of_pod(spec.at("volumes"));
    duplicates(spec.at("hostAliases"), "ip");
    duplicates(spec.at("imagePullSecrets"), "name");
    for name in spec.at("imagePullSecrets").items().map(|secret| secret.at("name")).filter(|name| name.is_empty()) {
        name.warn(r#"invalid empty name """#);
    }
    BYTE_RESOURCES.into_iter().for_each(|resource| volumes::whole_bytes(spec.at("overhead").at(resource)));
    for container in containers(spec) {
        for (resource, bound) in BYTE_RESOURCES.into_iter().flat_map(|it| [(it, "limits"), (it, "requests")]) {
            volumes::whole_bytes(container.at("resources").at(bound).at(resource));
        }
        hidden_variables(container.at("env"));
    }
    port_numbers(spec);
    port_names(spec);
    if spec.at("terminationGracePeriodSeconds").int() < 0 {
        spec.at("terminationGracePeriodSeconds")
            .warn("must be >= 0; negative values are invalid and will be treated as 1");
    }
    scheduling::pod_affinity(spec);
    spec.at("dnsConfig").at("nameservers").items().for_each(network::ip);
    spec.at("hostAliases").items().for_each(|alias| network::ip(alias.at("ip")));
}

/// An annotation that only repeats what the fields say is there for older clusters, and gets no warning.
pub(super) fn app_armor_annotations(pod: Cursor) {
    let inherited = pod.at("spec").at("securityContext").at("appArmorProfile");
    for annotation in
        annotations_without_field(pod, "container.apparmor.security.beta.kubernetes.io/", "appArmorProfile")
    {
        let is_inherited = match inherited.at("type").str() {
            "RuntimeDefault" => annotation.str() == "runtime/default",
            "Unconfined" => annotation.str() == "unconfined",
            "Localhost" => annotation.str().strip_prefix("localhost/") == Some(inherited.at("localhostProfile").str()),
            _ => false,
        };
        if !is_inherited {
            annotation.warn(r#"deprecated since v1.30; use the "appArmorProfile" field instead"#);
        }
    }
}

fn annotations(pod: Cursor) {
    let annotations = pod.at("metadata").at("annotations");
    annotations
        .at("scheduler.alpha.kubernetes.io/critical-pod")
        .warn_if_set(r#"non-functional in v1.16+; use the "priorityClassName" field instead"#);
    for key in ["security.alpha.kubernetes.io/sysctls", "security.alpha.kubernetes.io/unsafe-sysctls"] {
        annotations.at(key).warn_if_set(r#"non-functional in v1.11+; use the "sysctls" field instead"#);
    }
    if !pod.at("spec").at("securityContext").at("seccompProfile").is_set() {
        annotations.at("seccomp.security.alpha.kubernetes.io/pod").warn_if_set(SECCOMP_ADVICE);
    }
    for annotation in
        annotations_without_field(pod, "container.seccomp.security.alpha.kubernetes.io/", "seccompProfile")
    {
        annotation.warn(SECCOMP_ADVICE);
    }
}

/// The annotations that name a container after this prefix, where its security context lacks this field.
fn annotations_without_field<'a>(pod: Cursor<'a>, prefix: &str, field: &'a str) -> Vec<Cursor<'a>> {
    let annotations = pod.at("metadata").at("annotations").entries();
    let by_container: HashMap<_, _> =
        annotations.filter_map(|(key, annotation)| Some((key.strip_prefix(prefix)?, annotation))).collect();
    let lacking = containers(pod.at("spec")).filter(|container| !container.at("securityContext").at(field).is_set());
    lacking.filter_map(|container| by_container.get(container.at("name").str()).copied()).collect()
}

fn containers(spec: Cursor<'_>) -> impl Iterator<Item = Cursor<'_>> {
    CONTAINER_LISTS.into_iter().flat_map(move |list| spec.at(list).items())
}

fn ports(spec: Cursor<'_>) -> impl Iterator<Item = Cursor<'_>> {
    containers(spec).flat_map(|container| container.at("ports").items())
}

fn duplicates(list: Cursor, field: &str) {
    let mut seen = HashSet::new();
    for value in list.items().map(|item| item.at(field)).filter(|value| !seen.insert(value.str())) {
        value.warn(format_args!("duplicate {field} {:?}", value.str()));
    }
}

/// To extend a variable, as in `PATH=$(PATH):/bin`, is a fair reason to define it twice.
fn hidden_variables(env: Cursor) {
    let mut seen = HashSet::new();
    for variable in env.items().filter(|variable| !seen.insert(variable.at("name").str())) {
        let (name, value) = (variable.at("name").str(), variable.at("value").str());
        let reference = format!("$({name})");
        if value == reference || !value.contains(&reference) {
            variable.warn(format_args!("hides previous definition of {name:?}, which may be dropped when using apply"));
        }
    }
}

fn port_numbers(spec: Cursor) {
    let mut by_number: HashMap<_, Vec<Cursor>> = HashMap::new();
    for port in ports(spec) {
        let (address, host_port) = (port.at("hostIP").str(), port.at("hostPort").int());
        let (number, protocol) = (port.at("containerPort").int(), port.at("protocol").str());
        if !address.is_empty() && host_port == 0 {
            let name = port.at("name").str();
            port.warn(format_args!(
                "hostIP set without hostPort: {{Name:{name} HostPort:0 ContainerPort:{number} Protocol:{protocol} \
                 HostIP:{address}}}"
            ));
        }
        let earlier = by_number.entry((number, protocol)).or_default();
        for other in earlier.iter().take(MAX_SIMILAR_PORTS) {
            let (its_address, its_host_port) = (other.at("hostIP").str(), other.at("hostPort").int());
            let fault = if (address, host_port) == (its_address, its_host_port) {
                "duplicate"
            } else if host_port == 0 || its_host_port == 0 {
                "overlapping"
            } else if host_port == its_host_port && address.is_empty() != its_address.is_empty() {
                "dangerously ambiguous"
            } else {
                continue;
            };
            port.warn(format_args!("{fault} port definition with {}", other.path()));
        }
        earlier.push(port);
    }
}

fn port_names(spec: Cursor) {
    let mut by_name: HashMap<&str, Cursor> = HashMap::new();
    for port in ports(spec).filter(|port| !port.at("name").is_empty()) {
        let name = port.at("name").str();
        match by_name.get(name).map(|first| first.path()) {
            Some(first) => port.warn(format_args!(
                "duplicate port name {name:?} with {first}, services and probes that select ports by name will use {first}"
            )),
            None => drop(by_name.insert(name, port)),
        }
    }
}
