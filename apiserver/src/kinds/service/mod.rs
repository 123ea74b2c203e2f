//! Service: one stable address in front of a changing set of Pods.
//!
//! A Service's types nest. ClusterIP has an address, NodePort adds a port on each node, and LoadBalancer adds an
//! address outside; ExternalName is only an alias in DNS. Much of the spec is filled in by the server to suit the type,
//! and the user's manifest never mentions it. So an update has two duties: to keep what the server gave, though the
//! manifest leaves it out, and to drop it when the type no longer needs it, though a patch leaves it in.

mod allocate;
pub(super) mod cidr;
mod families;
pub(super) mod ip_address;
mod validate;

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use kicksled_model::names::dns_1035_label;
use serde_json::{Value, json};

use super::table::{joined, load_balancer_addresses, or, selector};
use super::{Column, Selectable, Strategy};
use crate::cursor::{Cursor, Edit};
pub(crate) use allocate::{AllocationError, Allocator};

pub(super) static STRATEGY: Strategy = Strategy {
    name: dns_1035_label,
    creates_on_update: true,
    returns_deleted_object: true,
    default,
    prepare,
    allocate: allocate::service,
    validate: validate::service,
    validate_status: validate::status,
    selectable: &[
        Selectable::string("spec.clusterIP", &["spec", "clusterIP"]),
        Selectable::string("spec.type", &["spec", "type"]),
    ],
    columns: &[
        Column::NAME,
        Column::new("Type", |service, _| service.at("spec").at("type").str().into()),
        Column::new("Cluster-IP", |service, _| or(service.at("spec").at("clusterIP").str(), "<none>")),
        Column::new("External-IP", external_ips),
        Column::new("Port(s)", ports),
        Column::AGE,
        Column::new("Selector", |service, _| selector(service.at("spec").at("selector"))).wide(),
    ],
    ..Strategy::NONE
};

/// A test of a Service's spec.
type Predicate = fn(Cursor<'_>) -> bool;

fn has_cluster_ip(spec: Cursor) -> bool {
    spec.at("type").str() != "ExternalName"
}

fn is_headless(spec: Cursor) -> bool {
    spec.at("clusterIP").str() == "None"
}

fn is_load_balancer(spec: Cursor) -> bool {
    spec.at("type").str() == "LoadBalancer"
}

fn may_have_node_ports(spec: Cursor) -> bool {
    matches!(spec.at("type").str(), "NodePort" | "LoadBalancer")
}

fn is_given_node_ports(spec: Cursor) -> bool {
    may_have_node_ports(spec) && !(is_load_balancer(spec) && spec.at("allocateLoadBalancerNodePorts").is_false())
}

fn has_health_check(spec: Cursor) -> bool {
    is_load_balancer(spec) && spec.at("externalTrafficPolicy").str() == "Local"
}

fn is_reached_from_outside(spec: Cursor) -> bool {
    may_have_node_ports(spec) || (spec.at("type").str() == "ClusterIP" && spec.at("externalIPs").is_set())
}

fn node_ports(spec: Cursor) -> HashSet<i64> {
    spec.at("ports").items().filter_map(|port| port.at("nodePort").if_set()).map(Cursor::int).collect()
}

fn default(mut service: Edit) {
    let mut spec = service.make("spec");
    spec.default("type", "ClusterIP").default("sessionAffinity", "None");
    if spec.get("sessionAffinity").str() == "ClientIP" {
        spec.make("sessionAffinityConfig").make("clientIP").default("timeoutSeconds", 3 * 60 * 60);
    } else if spec.get("sessionAffinity").str() == "None" {
        spec.remove("sessionAffinityConfig");
    }
    for mut port in spec.each("ports") {
        let number = port.get("port").int();
        port.default("protocol", "TCP").default_if_empty("targetPort", number);
    }
    if is_reached_from_outside(spec.read()) {
        spec.default("externalTrafficPolicy", "Cluster");
    }
    if has_cluster_ip(spec.read()) {
        spec.default("internalTrafficPolicy", "Cluster");
    }
    if is_load_balancer(spec.read()) {
        spec.default("allocateLoadBalancerNodePorts", true);
        for mut ingress in service.at("status").at("loadBalancer").each("ingress") {
            if ingress.get("ip").is_set() {
                ingress.default("ipMode", "VIP");
            }
        }
    }
}

fn prepare(mut service: Edit, old: Option<Cursor>) {
    if !is_load_balancer(service.get("spec")) {
        service.at("status").set("loadBalancer", json!({}));
    }
    let (mut spec, old) = (service.at("spec"), old.map(|old| old.at("spec")));
    if let Some(old) = old {
        keep_allocations(&mut spec, old);
    }
    align_cluster_ips(&mut spec, old);
    if let Some(old) = old {
        drop_fields_of_the_old_type(&mut spec, old);
    }
    if !has_cluster_ip(spec.read()) {
        spec.remove("internalTrafficPolicy");
    }
}

/// Applying the same manifest again must not move the Service.
fn keep_allocations(spec: &mut Edit, old: Cursor) {
    let allocated: [(&str, Predicate); 3] =
        [("clusterIP", has_cluster_ip), ("clusterIPs", has_cluster_ip), ("healthCheckNodePort", has_health_check)];
    for (field, needs_it) in allocated {
        if needs_it(old) && needs_it(spec.read()) {
            spec.default(field, old.at(field));
        }
    }
    if is_given_node_ports(old) && is_given_node_ports(spec.read()) {
        let asked_for = node_ports(spec.read());
        let free = old.at("ports").items().filter(|port| !asked_for.contains(&port.at("nodePort").int()));
        let by_name: HashMap<_, _> = free.map(|port| (port.at("name").str(), port.at("nodePort"))).collect();
        for mut port in spec.each("ports") {
            if let Some(&held) = by_name.get(port.get("name").str()) {
                port.default("nodePort", held);
            }
        }
    }
}

/// `clusterIPs` follows `clusterIP`, for the clients that know only the singular.
fn align_cluster_ips(spec: &mut Edit, old: Option<Cursor>) {
    let (one, all) = (spec.get("clusterIP"), spec.get("clusterIPs"));
    let follows = match old {
        None => !all.is_set(),
        Some(old) => !one.equals(old.at("clusterIP")) && all.equals(old.at("clusterIPs")),
    };
    if follows {
        let all = one.if_set().map(|one| json!([one.str()]));
        spec.set("clusterIPs", all);
    }
}

/// A field is dropped only if the update left it alone. One that was changed stays, for validation to refuse.
fn drop_fields_of_the_old_type(spec: &mut Edit, old: Cursor) {
    let dependent: [(&[&str], Predicate); 7] = [
        (&["clusterIP", "clusterIPs"], has_cluster_ip),
        (&["ipFamilies"], has_cluster_ip),
        (&["ipFamilyPolicy"], has_cluster_ip),
        (&["healthCheckNodePort"], has_health_check),
        (&["allocateLoadBalancerNodePorts"], is_load_balancer),
        (&["loadBalancerClass"], is_load_balancer),
        (&["externalTrafficPolicy"], is_reached_from_outside),
    ];
    for (fields, needs_them) in dependent {
        let untouched = fields.iter().all(|field| spec.get(field).equals(old.at(field)));
        if needs_them(old) && !needs_them(spec.read()) && untouched {
            for field in fields {
                spec.remove(field);
            }
        }
    }
    let loses_node_ports = may_have_node_ports(old) && !may_have_node_ports(spec.read());
    if loses_node_ports && node_ports(spec.read()).is_subset(&node_ports(old)) {
        spec.each("ports").for_each(|mut port| _ = port.remove("nodePort"));
    }
}

fn external_ips(service: Cursor, _: Timestamp) -> Value {
    let spec = service.at("spec");
    let given = spec.at("externalIPs").strs();
    match spec.at("type").str() {
        "ExternalName" => spec.at("externalName").str().into(),
        "LoadBalancer" => or(joined(load_balancer_addresses(service).chain(given)), "<pending>"),
        _ => or(joined(given), "<none>"),
    }
}

fn ports(service: Cursor, _: Timestamp) -> Value {
    let shown = |port: Cursor| match (port.at("port").int(), port.at("nodePort").int(), port.at("protocol").str()) {
        (number, 0, protocol) => format!("{number}/{protocol}"),
        (number, node_port, protocol) => format!("{number}:{node_port}/{protocol}"),
    };
    or(joined(service.at("spec").at("ports").items().map(shown)), "<none>")
}
