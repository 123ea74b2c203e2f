//! Service ports that cannot lead anywhere, however ready the backends are.
//!
//! Nothing else complains of these: each object is valid alone, and the slices simply leave the port out. They are
//! found with the lookups that build the slices. `ServiceWarnings` makes Events of them, and
//! `kicksled why` shows the same with the patch that fixes each.
//!
//! A selector that matches nothing is not among them, since its Pods may be about to be created.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use kicksled_model::api::{
    ContainerPort, EndpointPort, EndpointSlice, Endpoints, IntOrString, Json, Pod, Resource, Service, ServicePort,
};
use kicksled_store::Key;
use serde_json::{Value, json};

use super::{backends, labelled_slices, mirroring};
use crate::{Entry, Nodes, PodRuntime, Snapshot};

/// A message names at most this many of the ports that there are.
const MAX_NAMED: usize = 6;

/// Why a port leads nowhere, and what to do about it.
#[derive(Clone, Debug)]
pub struct Mistake {
    /// An Event's reason: `NoSuchTargetPort`, `ProtocolMismatch` or `PortNameMismatch`.
    pub reason: &'static str,
    pub message: String,
    /// In words.
    pub remedy: String,
    /// The same as edits, where it is clear what was meant.
    pub edits: Vec<Edit>,
}

/// Sets the field at a JSON pointer.
#[derive(Clone, Debug)]
pub struct Edit {
    pub key: Key,
    pub pointer: String,
    pub value: Value,
}

/// One port of the Service at `key`.
#[derive(Clone, Copy)]
pub struct PortOf<'a> {
    pub key: &'a Key,
    pub service: &'a Service,
    pub index: usize,
}

impl<'a> PortOf<'a> {
    pub fn each(key: &'a Key, service: &'a Service) -> impl Iterator<Item = Self> {
        (0..service.spec.ports.len()).map(move |index| Self { key, service, index })
    }

    pub fn port(self) -> &'a ServicePort {
        &self.service.spec.ports[self.index]
    }

    /// Whether a Pod has what this port targets. A number need not be declared, unless `only_declared` says that the
    /// Pod answers nowhere else.
    pub fn is_served_by(self, entry: &Entry, pod: &Pod, only_declared: impl Fn(&Entry, &Pod) -> bool) -> bool {
        let port = self.port();
        backends::resolve(port, entry.value.pod())
            .is_some_and(|target| pod.container_at(target.port, &port.protocol).is_some() || !only_declared(entry, pod))
    }

    /// What is wrong, if some of the Pods have not finished, and the port is [served by](Self::is_served_by) none.
    pub fn mistake_among(
        self,
        pods: &[&Entry],
        nodes: &Nodes,
        only_declared: impl Fn(&Entry, &Pod) -> bool,
    ) -> Option<Mistake> {
        let live = pods.iter().filter(|entry| !entry.value.pod().is_finished);
        let mut live = live.map(|entry| (entry, Pod::read(&entry.value)));
        let (first, example) = live.next()?;
        if self.is_served_by(first, &example, &only_declared)
            || live.any(|(it, pod)| self.is_served_by(it, &pod, &only_declared))
        {
            return None;
        }
        let (port, target) = (self.port(), &self.port().target_port);
        let declared = Vec::from_iter(example.serving_containers().flat_map(|container| &container.ports));
        let same_target = declared.iter().find(|found| is_target_of(target, found));
        let is_number = matches!(target, IntOrString::Int(_));
        let is_simulated = nodes.runtime_of(&example) == PodRuntime::Simulated;
        let (reason, message) = match same_target {
            Some(found) => ("ProtocolMismatch", format!("which the Pods declare only for {}", found.protocol)),
            None => {
                let has = listed(declared.iter().map(|found| found.to_string()));
                let rule = if is_number && is_simulated { ", and a simulated Pod answers on no others" } else { "" };
                ("NoSuchTargetPort", format!("which no selected Pod has; they declare {has}{rule}"))
            }
        };

        let has_twin =
            |protocol: &str| self.service.spec.ports.iter().any(|it| it.port == port.port && it.protocol == protocol);
        let declare = match is_number && !is_simulated {
            true => format!("have the program listen on {target} for {}", port.protocol),
            false => format!("declare {target} for {} in the container's ports", port.protocol),
        };
        let (remedy, edits) = if let Some(found) = same_target.filter(|it| self.is_spare(it) && !has_twin(&it.protocol))
        {
            let remedy = format!("set the port's protocol to {}, or {declare}", found.protocol);
            (remedy, vec![self.edit("protocol", &*found.protocol)])
        } else if let Some(found) = self.likely_meant(target, &example) {
            let meant = if found.name.is_empty() { json!(found.container_port) } else { json!(found.name) };
            (format!("set targetPort to {meant}, or {declare}"), vec![self.edit("targetPort", meant)])
        } else {
            (declare, Vec::new())
        };
        Some(Mistake { reason, message: format!("port {port} aims at {target}, {message}"), remedy, edits })
    }

    /// Whether none of the Service's ports targets it. If one does, it has its own purpose.
    fn is_spare(self, found: &ContainerPort) -> bool {
        let targets = |other: &ServicePort| is_target_of(&other.target_port, found);
        !self.service.spec.ports.iter().any(|other| other.protocol == found.protocol && targets(other))
    }

    /// The Pod's spare port that is most like this one, by number and then by name. Among equals it is the first.
    fn likely_meant<'p>(self, target: &IntOrString, pod: &'p Pod) -> Option<&'p ContainerPort> {
        // Where only a sidecar declares its ports, the number is most likely that of the container that does not.
        if matches!(target, IntOrString::Int(_)) && pod.spec.containers.iter().any(|it| it.ports.is_empty()) {
            return None;
        }
        let port = self.port();
        let likeness = |found: &ContainerPort| {
            let by_name = strsim::jaro(&target.to_string(), &found.name).max(strsim::jaro(&port.name, &found.name));
            (found.container_port == port.port, (by_name * 100.0) as u8)
        };
        let declared = pod.serving_containers().flat_map(|container| &container.ports);
        let spare = declared.filter(|found| found.protocol == port.protocol && self.is_spare(found));
        spare.min_by_key(|found| Reverse(likeness(found)))
    }

    /// What is wrong, if endpoints have been written for the Service and none has a port to pair with this one.
    pub fn mistake_in_written_endpoints(self, cluster: &Snapshot) -> Option<Mistake> {
        let (port, lists) = (self.port(), written_ports(cluster, self.key));
        let written = || lists.iter().flat_map(|list| &list.ports);
        if lists.is_empty() || written().any(|found| port.pairs_with(found)) {
            return None;
        }
        let has_same_name = |found: &EndpointPort| found.name == port.name;
        if let Some(found) = written().find(|found| has_same_name(found)) {
            return Some(Mistake {
                reason: "ProtocolMismatch",
                message: format!("port {port} finds its name in the endpoints, but for {}", found.protocol),
                remedy: "give the endpoints' port the Service's protocol".to_owned(),
                edits: set_in_each(&lists, has_same_name, "protocol", &port.protocol),
            });
        }

        let is_spare = |found: &EndpointPort| {
            found.protocol == port.protocol && !self.service.spec.ports.iter().any(|other| other.pairs_with(found))
        };
        let is_target = |found: &EndpointPort| port.target_port == IntOrString::Int(found.port);
        let spare = || written().filter(|found| is_spare(found));
        let edits = match spare().find(|found| is_target(found)).or_else(|| spare().next()) {
            Some(meant) => set_in_each(&lists, |it| is_spare(it) && it.name == meant.name, "name", &port.name),
            None => lists.iter().map(|list| list.add(port)).collect(),
        };
        let quoted = |name: &str| if name.is_empty() { "no name".to_owned() } else { format!("the name {name:?}") };
        let names = BTreeSet::from_iter(written().map(|found| format!("a port with {}", quoted(&found.name))));
        let (wanted, has) = (quoted(&port.name), listed(names.into_iter()));
        Some(Mistake {
            reason: "PortNameMismatch",
            message: format!("port {}/{} has {wanted}, but the endpoints have {has}", port.port, port.protocol),
            remedy: format!("ports are paired by name, not by number, so give the endpoints a port with {wanted}"),
            edits,
        })
    }

    /// Sets a field of this port.
    pub fn edit(self, field: &str, value: impl Into<Value>) -> Edit {
        Edit { key: self.key.clone(), pointer: format!("/spec/ports/{}/{field}", self.index), value: value.into() }
    }
}

fn is_target_of(target: &IntOrString, port: &ContainerPort) -> bool {
    match target {
        IntOrString::Int(number) => *number == port.container_port,
        IntOrString::String(name) => *name == port.name,
    }
}

fn listed(mut items: impl Iterator<Item = String>) -> String {
    let mut named = Vec::from_iter(items.by_ref().take(MAX_NAMED));
    named.extend(items.next().map(|_| "and others".to_owned()));
    if named.is_empty() { "no ports".to_owned() } else { named.join(", ") }
}

/// The ports of one group of backends that a user has written, with their object and their JSON pointer there.
struct PortList {
    key: Key,
    pointer: String,
    ports: Vec<EndpointPort>,
}

impl PortList {
    /// Adds a port that pairs with one of a Service's.
    fn add(&self, port: &ServicePort) -> Edit {
        let (name, protocol) = (port.name.clone(), port.protocol.clone());
        let mut ports = self.ports.clone();
        ports.push(EndpointPort { name, port: port.likely_target(), protocol, app_protocol: None });
        Edit { key: self.key.clone(), pointer: self.pointer.clone(), value: ports.to_json() }
    }
}

/// Sets a field of each port that is chosen.
fn set_in_each(lists: &[PortList], is_chosen: impl Fn(&EndpointPort) -> bool, field: &str, value: &str) -> Vec<Edit> {
    let mut edits = Vec::new();
    for PortList { key, pointer, ports } in lists {
        for (index, _) in ports.iter().enumerate().filter(|(_, port)| is_chosen(port)) {
            edits.push(Edit { key: key.clone(), pointer: format!("{pointer}/{index}/{field}"), value: value.into() });
        }
    }
    edits
}

/// Those of a Service's Endpoints, and of its slices that no controller of ours has derived.
fn written_ports(cluster: &Snapshot, service: &Key) -> Vec<PortList> {
    let mut lists = Vec::new();
    if let Some(entry) = cluster.get(&service.in_collection(Endpoints::COLLECTION)) {
        for (index, subset) in Endpoints::read(&entry.value).subsets.into_iter().enumerate() {
            let pointer = format!("/subsets/{index}/ports");
            lists.push(PortList { key: entry.key.clone(), pointer, ports: subset.ports });
        }
    }
    let derived = [mirroring::MANAGER, EndpointSlice::CONTROLLER, EndpointSlice::SWAP_MANAGER].map(Some);
    for entry in labelled_slices(cluster, service) {
        if !derived.contains(&entry.value.label(EndpointSlice::MANAGER_LABEL)) {
            let EndpointSlice { endpoints, ports, .. } = EndpointSlice::read(&entry.value);
            if !endpoints.is_empty() {
                lists.push(PortList { key: entry.key.clone(), pointer: "/ports".to_owned(), ports });
            }
        }
    }
    lists
}
