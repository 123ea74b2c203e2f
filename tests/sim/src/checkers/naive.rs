//! What a settled cluster should look like, worked out the slow and obvious way from the users' own objects.
//!
//! This shares no code with the controllers or the proxy: no views, no index, no selectors. It speaks of sets of
//! endpoints, since how they are packed into subsets and slices depends on history.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};

use kicksled_lessons::faulty::{Socket, Sockets};
pub(crate) use kicksled_model::json::text;
use kicksled_proxy::{Listener, Protocol};
use kicksled_store::Key;
use serde_json::Value;

use super::reference_log::ReferenceLog;
use crate::world::NODES;

/// One address at one port.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Target<'a> {
    pub ip: &'a str,
    /// Its name, protocol and number. A Pod that has none of the Service's ports is still listed in a slice.
    pub port: Option<(&'a str, &'a str, i64)>,
    pub pod: &'a str,
    pub node: &'a str,
    pub hostname: &'a str,
    pub ready: bool,
    // Only slices say these.
    pub zone: &'a str,
    pub serving: bool,
    pub terminating: bool,
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn is_deleted(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// Whether it has been deleted, and waits for this finalizer.
pub(crate) fn is_held_by(object: &Value, finalizer: &str) -> bool {
    is_deleted(object) && items(&object["metadata"]["finalizers"]).iter().any(|found| found == finalizer)
}

/// Whether it is being deleted in the foreground, so that its dependents must go.
pub(crate) fn is_waiting(object: &Value) -> bool {
    is_held_by(object, "foregroundDeletion")
}

pub(crate) fn has_condition(object: &Value, r#type: &str) -> bool {
    items(&object["status"]["conditions"]).iter().any(|it| it["type"] == r#type && it["status"] == "True")
}

pub(crate) fn is_finished(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

pub(crate) fn has_selector(service: &Value) -> bool {
    service["spec"]["selector"].is_object()
}

pub(crate) fn load_balancers(service: &Value) -> impl Iterator<Item = &str> {
    items(&service["status"]["loadBalancer"]["ingress"]).iter().map(|ingress| text(&ingress["ip"]))
}

/// Its name, protocol and number.
pub(crate) fn port(port: &Value) -> (&str, &str, i64) {
    (text(&port["name"]), text(&port["protocol"]), port["port"].as_i64().unwrap_or(0))
}

/// What the Endpoints of a Service with a selector should list.
pub(crate) fn endpoints<'a>(log: &'a ReferenceLog, key: &Key, service: &'a Value) -> BTreeSet<Target<'a>> {
    let publishes_all = service["spec"]["publishNotReadyAddresses"] == true;
    let listed = selected(log, key, service)
        .into_iter()
        .filter(|target| target.port.is_some() && (publishes_all || !target.terminating));
    listed.map(|target| Target { serving: false, terminating: false, ..target }).collect()
}

/// What a Service's slices should list.
pub(crate) fn slices<'a>(log: &'a ReferenceLog, key: &Key, service: &'a Value) -> BTreeSet<Target<'a>> {
    if !has_selector(service) {
        // The API's own slice is not mirrored, and has no owner.
        let is_source = |endpoints: &&Value| !is_waiting(endpoints) || key.name() == "kubernetes";
        let written = log.get(&key.in_collection("endpoints")).filter(is_source).map(listed_in).unwrap_or_default();
        let is_overruled = |target: &Target| {
            !target.ready
                && written.iter().any(|other| other.ready && Target { ready: false, ..other.clone() } == *target)
        };
        return written.iter().filter(|target| !is_overruled(target)).cloned().collect();
    } else if is_waiting(service) {
        return BTreeSet::new();
    }
    let publishes_all = service["spec"]["publishNotReadyAddresses"] == true;
    let on_a_node = |target: Target<'a>| match log.get(&Key::new("nodes", "", target.node)) {
        Some(node) => Some(Target { zone: text(&node["metadata"]["labels"]["topology.kubernetes.io/zone"]), ..target }),
        None => publishes_all.then_some(target),
    };
    selected(log, key, service).into_iter().filter_map(on_a_node).collect()
}

/// What an Endpoints object does list.
pub(crate) fn listed_in(endpoints: &Value) -> BTreeSet<Target<'_>> {
    let mut targets = BTreeSet::new();
    for subset in items(&endpoints["subsets"]) {
        for (field, ready) in [("addresses", true), ("notReadyAddresses", false)] {
            for address in items(&subset[field]) {
                targets.extend(items(&subset["ports"]).iter().map(|listed| Target {
                    ip: text(&address["ip"]),
                    port: Some(port(listed)),
                    pod: text(&address["targetRef"]["uid"]),
                    node: text(&address["nodeName"]),
                    hostname: text(&address["hostname"]),
                    ready,
                    ..Target::default()
                }));
            }
        }
    }
    targets
}

fn selected<'a>(log: &'a ReferenceLog, key: &Key, service: &'a Value) -> Vec<Target<'a>> {
    let mut targets = Vec::new();
    for (pod_key, pod) in log.all("pods") {
        let (spec, status) = (&pod["spec"], &pod["status"]);
        let mut selector = service["spec"]["selector"].as_object().into_iter().flatten();
        let is_selected =
            pod_key.scope() == key.scope() && selector.all(|(label, value)| pod["metadata"]["labels"][label] == *value);
        if !is_selected || status["podIP"].is_null() || is_finished(pod) {
            continue;
        }
        let serving = has_condition(pod, "Ready");
        let target = Target {
            ip: text(&status["podIP"]),
            pod: text(&pod["metadata"]["uid"]),
            node: text(&spec["nodeName"]),
            hostname: if spec["subdomain"] == key.name() { text(&spec["hostname"]) } else { "" },
            ready: service["spec"]["publishNotReadyAddresses"] == true || (serving && !is_deleted(pod)),
            serving,
            terminating: is_deleted(pod),
            ..Target::default()
        };
        let before = targets.len();
        for wanted in items(&service["spec"]["ports"]) {
            let mut declared = items(&spec["containers"]).iter().flat_map(|container| items(&container["ports"]));
            let named =
                declared.find(|port| port["name"] == wanted["targetPort"] && port["protocol"] == wanted["protocol"]);
            let number = wanted["targetPort"].as_i64().or(named.and_then(|port| port["containerPort"].as_i64()));
            let (name, protocol, _) = port(wanted);
            targets.extend(number.map(|number| Target { port: Some((name, protocol, number)), ..target.clone() }));
        }
        if targets.len() == before {
            targets.push(target);
        }
    }
    targets
}

/// What should be listening for a Service that has these targets.
pub(crate) fn sockets(service: &Value, targets: &BTreeSet<Target<'_>>) -> Sockets {
    let (spec, mut sockets) = (&service["spec"], Sockets::new());
    let Ok(cluster_ip) = text(&spec["clusterIP"]).parse::<Ipv4Addr>() else { return sockets };
    let mut listen = |ip: Ipv4Addr, number: &Value, protocol: &str, socket: Socket| {
        let protocol = if protocol == "UDP" { Protocol::Udp } else { Protocol::Tcp };
        if let Some(number) = number.as_u64() {
            sockets.insert(Listener { address: (ip, number as u16).into(), protocol }, socket);
        }
    };
    // Clients of a ClusterIP or of 127.0.0.1 count as on the first node.
    let (first, _) = NODES[0];
    let node_addresses = || NODES.into_iter().chain([(first, Ipv4Addr::LOCALHOST)]);
    for wanted in items(&spec["ports"]) {
        let (name, protocol, _) = port(wanted);
        let forwards = |policy: &str, node: Option<&str>| {
            let backends = |is_usable: fn(&Target) -> bool| -> BTreeSet<SocketAddr> {
                let usable = targets.iter().filter(|target| {
                    is_usable(target) && (spec[policy] != "Local" || node.is_none_or(|node| target.node == node))
                });
                let address = |target: &Target| {
                    let (.., number) = target.port.filter(|port| (port.0, port.1) == (name, protocol))?;
                    format!("{}:{number}", target.ip).parse().ok()
                };
                usable.filter_map(address).collect()
            };
            let ready = Some(backends(|target| target.ready)).filter(|ready| !ready.is_empty());
            Socket::Forwards(
                ready.unwrap_or_else(|| backends(|target| target.serving && target.terminating)).into_iter().collect(),
            )
        };
        listen(cluster_ip, &wanted["port"], protocol, forwards("internalTrafficPolicy", Some(first)));
        for (node, ip) in node_addresses() {
            listen(ip, &wanted["nodePort"], protocol, forwards("externalTrafficPolicy", Some(node)));
        }
        for ip in load_balancers(service).filter_map(|ip| ip.parse().ok()) {
            listen(ip, &wanted["port"], protocol, forwards("externalTrafficPolicy", None));
        }
    }
    for (node, ip) in node_addresses() {
        let local = targets.iter().filter(|target| target.ready && target.port.is_some() && target.node == node);
        let count = local.map(|target| target.ip).collect::<BTreeSet<_>>().len();
        listen(ip, &spec["healthCheckNodePort"], "TCP", Socket::CountsLocalEndpoints(count));
    }
    sockets
}
