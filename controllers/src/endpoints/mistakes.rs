//! Service ports that cannot lead anywhere, however ready the backends are.
//!
//! Nothing else complains of these: each object is valid alone, and the slices simply leave the port out. They are
//! found with the lookups that build the slices. [`ServiceWarnings`](super::ServiceWarnings) makes Events of them, and `kicksled why` shows
//! the same with the patch that mends each.
//!
//! A selector that matches nothing is not among them, since its Pods may be about to be created.

use std::collections::BTreeSet;

use kicksled_model::views::{
    ContainerPort, EndpointPort, EndpointSlice, Endpoints, Pod, Service, ServicePort, TargetPort, View,
};
use kicksled_store::Key;
use serde_json::{Value, json};

use super::{backends, labelled_slices, mirroring};
use crate::{Entry, Snapshot};

/// A message names at most this many of the ports that there are.
const MOST_NAMED: usize = 6;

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

    /// Whether a Pod has what this port aims at. A number need not be declared, unless `only_declared` says that the
    /// Pod answers nowhere else.
    pub fn is_served_by(self, entry: &Entry, pod: &Pod, only_declared: impl Fn(&Entry, &Pod) -> bool) -> bool {
        let port = self.port();
        backends::resolve(port, entry.value.pod())
            .is_some_and(|target| pod.container_at(target.port, &port.protocol).is_some() || !only_declared(entry, pod))
    }

    /// What is wrong, if some of the Pods have not finished, and the port is [served by](Self::is_served_by) none.
    pub fn mistake_among(self, pods: &[&Entry], only_declared: impl Fn(&Entry, &Pod) -> bool) -> Option<Mistake> {
        let live = pods.iter().filter(|entry| !entry.value.pod().is_finished);
        let mut live = live.map(|entry| (entry, entry.value.view::<Pod>()));
        let (first, example) = live.next()?;
        if self.is_served_by(first, &example, &only_declared)
            || live.any(|(it, pod)| self.is_served_by(it, &pod, &only_declared))
        {
            return None;
        }
        let (port, target) = (self.port(), self.port().target_port.as_ref()?);
        let declared = Vec::from_iter(example.serving_containers().flat_map(|container| &container.ports));
        let namesake = declared.iter().find(|found| is_aimed_at(target, found));
        let (reason, message) = match (namesake, target) {
            (Some(found), _) => ("ProtocolMismatch", format!("which the Pods declare only for {}", found.protocol)),
            (None, target) => {
                let has = listed(declared.iter().map(|found| found.to_string()));
                let is_simulated = matches!(target, TargetPort::Number(_)) && !example.is_process();
                let rule = if is_simulated { ", and a simulated Pod answers on no others" } else { "" };
                ("NoSuchTargetPort", format!("which no selected Pod has; they declare {has}{rule}"))
            }
        };

        // A port that another of the Service's aims at has its own purpose.
        let is_spare = |found: &ContainerPort| {
            let aims = |other: &ServicePort| other.target_port.as_ref().is_some_and(|aim| is_aimed_at(aim, found));
            !self.service.spec.ports.iter().any(|other| other.protocol == found.protocol && aims(other))
        };
        let likeness = |found: &ContainerPort| {
            let by_name = strsim::jaro(&target.to_string(), &found.name).max(strsim::jaro(&port.name, &found.name));
            (found.container_port == port.port, (by_name * 100.0) as u8)
        };
        // Where only a sidecar declares its ports, the number is most likely that of the container that does not.
        let is_undeclared =
            matches!(target, TargetPort::Number(_)) && example.spec.containers.iter().any(|it| it.ports.is_empty());
        let spare = declared.iter().rev().filter(|found| found.protocol == port.protocol && is_spare(found));
        let meant = spare.max_by_key(|it| likeness(it)).filter(|_| !is_undeclared);
        let has_twin =
            |protocol: &str| self.service.spec.ports.iter().any(|it| it.port == port.port && it.protocol == protocol);

        let declare = format!("declare {target} for {} in the container's ports", port.protocol);
        let (remedy, edit) = match (namesake.filter(|found| is_spare(found) && !has_twin(&found.protocol)), meant) {
            (Some(found), _) => (
                format!("set the port's protocol to {}, or {declare}", found.protocol),
                Some(self.edit("protocol", &*found.protocol)),
            ),
            (None, Some(found)) => {
                let meant =
                    if found.name.is_empty() { Value::from(found.container_port) } else { Value::from(&*found.name) };
                (format!("set targetPort to {meant}, or {declare}"), Some(self.edit("targetPort", meant)))
            }
            (None, None) => (declare, None),
        };
        Some(Mistake {
            reason,
            message: format!("port {port} aims at {target}, {message}"),
            remedy,
            edits: Vec::from_iter(edit),
        })
    }

    /// What is wrong, if endpoints have been written for the Service and none has a port to pair with this one.
    pub fn mistake_in_written_endpoints(self, cluster: &Snapshot) -> Option<Mistake> {
        let (port, lists) = (self.port(), written_ports(cluster, self.key));
        let written = Vec::from_iter(lists.iter().flat_map(|(key, list, ports)| {
            ports.iter().enumerate().map(move |(index, port)| (key.clone(), format!("{list}/{index}"), port.clone()))
        }));
        if lists.is_empty() || written.iter().any(|(_, _, found)| port.pairs_with(found)) {
            return None;
        }
        let edit = |(key, pointer, _): &(Key, String, EndpointPort), field: &str, value: &str| Edit {
            key: key.clone(),
            pointer: format!("{pointer}/{field}"),
            value: value.into(),
        };
        let namesakes = Vec::from_iter(written.iter().filter(|(_, _, found)| found.name == port.name));
        if let Some((_, _, found)) = namesakes.first() {
            return Some(Mistake {
                reason: "ProtocolMismatch",
                message: format!("port {port} finds its name in the endpoints, but for {}", found.protocol),
                remedy: "give the endpoints' port the Service's protocol".to_owned(),
                edits: namesakes.iter().map(|place| edit(place, "protocol", &port.protocol)).collect(),
            });
        }
        let spare = written.iter().filter(|(_, _, found)| {
            found.protocol == port.protocol && !self.service.spec.ports.iter().any(|other| other.pairs_with(found))
        });
        let is_target =
            |found: &EndpointPort| matches!(port.target_port, Some(TargetPort::Number(n)) if n == found.port);
        let meant = spare.clone().rev().max_by_key(|(_, _, found)| is_target(found)).map(|(_, _, found)| &found.name);
        let quoted = |name: &str| if name.is_empty() { "no name".to_owned() } else { format!("the name {name:?}") };
        let has = listed(
            BTreeSet::from_iter(written.iter().map(|(_, _, found)| format!("a port with {}", quoted(&found.name))))
                .into_iter(),
        );
        let addition = lists.iter().filter(|_| meant.is_none()).map(|(key, list, ports)| {
            let new = EndpointPort {
                name: port.name.clone(),
                port: port.likely_target(),
                protocol: port.protocol.clone(),
                app_protocol: None,
            };
            Edit { key: key.clone(), pointer: list.clone(), value: json!([ports, &[new][..]].concat()) }
        });
        Some(Mistake {
            reason: "PortNameMismatch",
            message: format!(
                "port {}/{} has {}, but the endpoints have {has}",
                port.port,
                port.protocol,
                quoted(&port.name)
            ),
            remedy: format!(
                "ports are paired by name, not by number, so give the endpoints a port with {}",
                quoted(&port.name)
            ),
            edits: spare
                .filter(|(_, _, found)| Some(&found.name) == meant)
                .map(|it| edit(it, "name", &port.name))
                .chain(addition)
                .collect(),
        })
    }

    pub fn edit(self, field: &str, value: impl Into<Value>) -> Edit {
        Edit { key: self.key.clone(), pointer: format!("/spec/ports/{}/{field}", self.index), value: value.into() }
    }
}

fn is_aimed_at(target: &TargetPort, port: &ContainerPort) -> bool {
    match target {
        TargetPort::Number(number) => *number == port.container_port,
        TargetPort::Name(name) => *name == port.name,
    }
}

fn listed(mut items: impl Iterator<Item = String>) -> String {
    let mut named = Vec::from_iter(items.by_ref().take(MOST_NAMED));
    named.extend(items.next().map(|_| "and others".to_owned()));
    if named.is_empty() { "no ports".to_owned() } else { named.join(", ") }
}

/// The ports of each group of backends that a user has written for a Service, with their object and their pointer there.
fn written_ports(cluster: &Snapshot, service: &Key) -> Vec<(Key, String, Vec<EndpointPort>)> {
    let mut lists = Vec::new();
    if let Some(entry) = cluster.get(&service.in_collection(Endpoints::COLLECTION)) {
        let subsets = entry.value.view::<Endpoints>().subsets.into_iter().enumerate();
        lists.extend(
            subsets.map(|(index, subset)| (entry.key.clone(), format!("/subsets/{index}/ports"), subset.ports)),
        );
    }
    let derived = [mirroring::MANAGER, EndpointSlice::CONTROLLER, EndpointSlice::SWAP_MANAGER].map(Some);
    for entry in labelled_slices(cluster, service) {
        if !derived.contains(&entry.value.label(EndpointSlice::MANAGER_LABEL)) {
            let EndpointSlice { endpoints, ports, .. } = entry.value.view();
            lists.extend((!endpoints.is_empty()).then(|| (entry.key.clone(), "/ports".to_owned(), ports)));
        }
    }
    lists
}
