//! Which Pods stand behind a Service, and the reverse. Both are answered from the snapshot's index.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::rc::Rc;

use kicksled_model::api::{EndpointPort, IntOrString, ObjectReference, Pod, Service, ServicePort};
use kicksled_model::index;
use kicksled_model::views::PodSummary;
use kicksled_store::{Key, Prefix};

use crate::framework::references::object_reference;
use crate::{Entry, Snapshot};

/// A selected Pod that has an address, and has not finished.
pub(super) struct Backend<'a> {
    entry: &'a Entry,
    pub ip: Ipv4Addr,
    /// Empty unless the Pod asks for a DNS name under this Service.
    pub hostname: &'a str,
    pub node_name: Option<&'a str>,
    pub is_ready: bool,
    pub is_terminating: bool,
    /// The Service's ports, with this Pod's numbers. A named port that the Pod lacks is left out.
    pub ports: Rc<[EndpointPort]>,
}

/// In the order of their names.
pub(super) fn of<'a>(cluster: &'a Snapshot, key: &Key, service: &Service) -> Vec<Backend<'a>> {
    let mut backends: Vec<Backend<'a>> = Vec::new();
    for entry in selected(cluster, key, service) {
        let pod = entry.value.pod();
        let Some(ip) = pod.address.filter(|_| !pod.is_finished) else { continue };
        // Replicas have the same ports, so one list does for a run of them.
        let previous = backends.last().filter(|last| last.entry.value.pod().named_ports == pod.named_ports);
        let resolved = || service.spec.ports.iter().filter_map(|port| resolve(port, pod)).collect();
        backends.push(Backend {
            entry,
            ip,
            hostname: if *pod.subdomain == *key.name() { &pod.hostname } else { "" },
            node_name: Some(&*pod.node).filter(|name| !name.is_empty()),
            is_ready: pod.is_ready,
            is_terminating: entry.value.is_deleting(),
            ports: previous.map_or_else(resolved, |previous| previous.ports.clone()),
        });
    }
    backends
}

impl Backend<'_> {
    pub(super) fn reference(&self) -> ObjectReference {
        // Upstream leaves the version out.
        object_reference("", "Pod", self.entry)
    }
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
    let has_all = |pod: &Entry| selector.iter().all(|(key, value)| pod.value.label(key) == Some(value));
    // For a single label, the index has said it all.
    candidates.map(|entry| &**entry).filter(|pod| selector.len() == 1 || has_all(pod)).collect()
}

/// The Services whose selectors a Pod satisfies, and perhaps a few more.
pub fn services_selecting(cluster: &Snapshot, pod: &Entry) -> Vec<Key> {
    let services = Prefix::scope(Service::COLLECTION, pod.key.scope());
    let terms = index::selecting(&pod.value, |term| cluster.with(&services, term).next().is_some());
    terms.iter().flat_map(|term| cluster.with(&services, term)).map(|service| service.key.clone()).collect()
}

/// A Service's port with the number that it has on this Pod. `None` if it targets a name that the Pod lacks.
pub(super) fn resolve(port: &ServicePort, pod: &PodSummary) -> Option<EndpointPort> {
    let number = match &port.target_port {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => pod.port_named(name, &port.protocol)?,
    };
    let (name, protocol, app_protocol) = (port.name.clone(), port.protocol.clone(), port.app_protocol.clone());
    Some(EndpointPort { name, port: number, protocol, app_protocol })
}
