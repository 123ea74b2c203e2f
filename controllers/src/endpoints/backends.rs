//! Which Pods stand behind a Service, and the reverse. Both are answered from the snapshot's index.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use kicksled_model::index;
use kicksled_model::views::{EndpointPort, ObjectReference, Pod, Service, ServicePort, TargetPort, View};
use kicksled_store::{Key, Prefix};

use crate::{Entry, Snapshot};

/// A selected Pod that has an address, and has not finished.
pub(super) struct Backend {
    pub ip: String,
    /// Empty unless the Pod asks for a DNS name under this Service.
    pub hostname: String,
    pub node_name: Option<String>,
    pub pod: ObjectReference,
    pub is_ready: bool,
    pub is_terminating: bool,
    /// The Service's ports, with this Pod's numbers. A named port that the Pod lacks is left out.
    pub ports: Vec<EndpointPort>,
}

pub(super) fn of(cluster: &Snapshot, key: &Key, service: &Service) -> Vec<Backend> {
    selected(cluster, key, service).into_iter().filter_map(|entry| backend(key.name(), service, entry)).collect()
}

/// The Pods that the Service at `key` selects, in whatever state.
pub fn selected<'a>(cluster: &'a Snapshot, key: &Key, service: &Service) -> Vec<&'a Entry> {
    if !service.selects_pods() {
        return Vec::new();
    }
    pods_labelled(cluster, &Prefix::scope(Pod::COLLECTION, key.scope()), &service.spec.selector)
}

/// Those among some Pods that have all of a selector's labels.
pub fn pods_labelled<'a>(cluster: &'a Snapshot, among: &Prefix, selector: &BTreeMap<String, String>) -> Vec<&'a Entry> {
    let terms = selector.iter().map(|(key, value)| index::labelled(key, value));
    let candidates = cluster.with_rarest(among, terms).into_iter();
    let selected = candidates.filter(|pod| selector.iter().all(|(key, value)| pod.value.label(key) == Some(value)));
    selected.map(|entry| &**entry).collect()
}

/// The Services whose selectors a Pod satisfies, and perhaps a few more.
pub fn services_selecting(cluster: &Snapshot, pod: &Entry) -> Vec<Key> {
    let services = Prefix::scope(Service::COLLECTION, pod.key.scope());
    let terms = index::selecting(&pod.value, |term| cluster.with(&services, term).next().is_some());
    terms.iter().flat_map(|term| cluster.with(&services, term)).map(|service| service.key.clone()).collect()
}

fn backend(service_name: &str, service: &Service, entry: &Entry) -> Option<Backend> {
    let pod: Pod = entry.value.view();
    if pod.is_finished() || pod.status.pod_ip.parse::<Ipv4Addr>().is_err() {
        return None;
    }
    let declared = declared(&pod);
    Some(Backend {
        is_ready: pod.is_ready(),
        is_terminating: entry.value.is_deleting(),
        ports: service.spec.ports.iter().filter_map(|port| resolve(port, &declared)).collect(),
        hostname: if pod.spec.subdomain == service_name { pod.spec.hostname } else { String::new() },
        node_name: Some(pod.spec.node_name).filter(|name| !name.is_empty()),
        ip: pod.status.pod_ip,
        pod: ObjectReference {
            kind: "Pod".to_owned(),
            namespace: entry.key.scope().to_owned(),
            name: entry.key.name().to_owned(),
            uid: entry.value.uid().to_owned(),
        },
    })
}

/// A Pod's ports by name and protocol.
pub(super) fn declared(pod: &Pod) -> BTreeMap<(&str, &str), i32> {
    let mut declared = BTreeMap::new();
    for port in pod.serving_containers().flat_map(|container| &container.ports) {
        declared.entry((&*port.name, &*port.protocol)).or_insert(port.container_port);
    }
    declared
}

pub(super) fn resolve(port: &ServicePort, declared: &BTreeMap<(&str, &str), i32>) -> Option<EndpointPort> {
    let number = match port.target_port.as_ref()? {
        TargetPort::Number(number) => *number,
        TargetPort::Name(name) => *declared.get(&(&**name, &*port.protocol))?,
    };
    let ServicePort { name, protocol, app_protocol, .. } = port;
    Some(EndpointPort {
        name: name.clone(),
        port: number,
        protocol: protocol.clone(),
        app_protocol: app_protocol.clone(),
    })
}
