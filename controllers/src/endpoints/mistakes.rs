//! Service ports that cannot lead anywhere, however ready the backends are.
//!
//! Nothing else complains of these: each object is valid alone, and the slices simply leave the port out. They are
//! found with the lookups that build the slices. [`ServiceWarnings`] makes Events of them, and `kicksled why` shows
//! the same with the patch that mends each.
//!
//! A selector that matches nothing is not among them, since its Pods may be about to be created.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kicksled_model::index;
use kicksled_model::views::{
    ContainerPort, EndpointPort, EndpointSlice, Endpoints, Pod, Service, ServicePort, TargetPort, View,
};
use kicksled_store::{Guard, Key, Prefix};
use serde_json::Value;

use super::{backends, mirroring};
use crate::events::Event;
use crate::{Controller, Entry, Nodes, Plan, Snapshot};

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
    pub fn is_served_by(self, entry: &Entry, only_declared: impl Fn(&Entry, &Pod) -> bool) -> bool {
        let (port, pod) = (self.port(), entry.value.view());
        backends::resolve(port, &backends::declared(&pod)).is_some_and(|target| {
            pod.container_at(target.port, &port.protocol).is_some() || !only_declared(entry, &pod)
        })
    }

    /// What is wrong, if there are Pods and the port is [served by](Self::is_served_by) none.
    pub fn mistake_among(self, pods: &[&Entry], only_declared: impl Fn(&Entry, &Pod) -> bool) -> Option<Mistake> {
        let (port, example) = (self.port(), pods.first()?.value.view::<Pod>());
        if pods.iter().any(|pod| self.is_served_by(pod, &only_declared)) {
            return None;
        }
        let target = port.target_port.as_ref()?;
        let declared = Vec::from_iter(example.serving_containers().flat_map(|container| &container.ports));
        if let Some(found) = declared.iter().find(|found| is_aimed_at(target, found)) {
            let is_twin = |other: &ServicePort| other.port == port.port && other.protocol == found.protocol;
            return Some(Mistake {
                reason: "ProtocolMismatch",
                message: format!("port {port} aims at {target}, which the Pods declare for {}", found.protocol),
                remedy: format!(
                    "give the Service's port and the container's the same protocol, {} or {}",
                    found.protocol, port.protocol
                ),
                edits: Vec::from_iter(
                    (!self.service.spec.ports.iter().any(is_twin)).then(|| self.edit("protocol", &*found.protocol)),
                ),
            });
        }

        let is_taken = |found: &ContainerPort| {
            self.service.spec.ports.iter().flat_map(|other| &other.target_port).any(|aim| is_aimed_at(aim, found))
        };
        let likeness = |found: &ContainerPort| {
            let by_name = strsim::jaro(&target.to_string(), &found.name).max(strsim::jaro(&port.name, &found.name));
            (!is_taken(found), found.container_port == port.port, (by_name * 100.0) as u8)
        };
        let meant = declared.iter().rev().filter(|found| found.protocol == port.protocol).max_by_key(|it| likeness(it));
        let meant = meant.map(|found| match &*found.name {
            "" => Value::from(found.container_port),
            name => Value::from(name),
        });
        let has = listed(declared.iter().map(|found| found.to_string()));
        Some(Mistake {
            reason: "NoSuchTargetPort",
            message: format!("port {port} aims at {target}, which no selected Pod has; they declare {has}"),
            remedy: match &meant {
                Some(meant) => format!("set targetPort to {meant}, or declare {target} in the container's ports"),
                None => {
                    format!("declare {target} in the container's ports, or set targetPort to the number it listens on")
                }
            },
            edits: Vec::from_iter(meant.map(|meant| self.edit("targetPort", meant))),
        })
    }

    /// What is wrong, if endpoints have been written for the Service and none has a port to pair with this one.
    pub fn mistake_in_written_endpoints(self, cluster: &Snapshot) -> Option<Mistake> {
        let (port, written) = (self.port(), written_ports(cluster, self.key));
        let pairs =
            |port: &ServicePort, found: &EndpointPort| found.name == port.name && found.protocol == port.protocol;
        if written.is_empty() || written.iter().any(|(_, _, found)| pairs(port, found)) {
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
            found.protocol == port.protocol && !self.service.spec.ports.iter().any(|other| pairs(other, found))
        });
        let is_target =
            |found: &EndpointPort| matches!(port.target_port, Some(TargetPort::Number(n)) if n == found.port);
        let meant = spare.clone().rev().max_by_key(|(_, _, found)| is_target(found)).map(|(_, _, found)| &found.name);
        let quoted = |name: &str| if name.is_empty() { "no name".to_owned() } else { format!("the name {name:?}") };
        let has = listed(BTreeSet::from_iter(written.iter().map(|(_, _, found)| quoted(&found.name))).into_iter());
        Some(Mistake {
            reason: "PortNameMismatch",
            message: format!(
                "port {}/{} has {}, but the endpoints' ports have {has}",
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

/// Each port that a user has written for a Service's backends, with its object and its pointer there.
fn written_ports(cluster: &Snapshot, service: &Key) -> Vec<(Key, String, EndpointPort)> {
    let mut lists = Vec::new();
    if let Some(entry) = cluster.get(&service.in_collection(Endpoints::COLLECTION)) {
        let subsets = entry.value.view::<Endpoints>().subsets.into_iter().enumerate();
        lists.extend(subsets.map(|(index, subset)| (&entry.key, format!("/subsets/{index}/ports"), subset.ports)));
    }
    let namespace = Prefix::scope(EndpointSlice::COLLECTION, service.scope());
    let derived = [mirroring::MANAGER, EndpointSlice::CONTROLLER, EndpointSlice::SWAP_MANAGER].map(Some);
    for entry in cluster.with(&namespace, &index::labelled(EndpointSlice::SERVICE_LABEL, service.name())) {
        if !derived.contains(&entry.value.label(EndpointSlice::MANAGER_LABEL)) {
            lists.push((&entry.key, "/ports".to_owned(), entry.value.view::<EndpointSlice>().ports));
        }
    }
    let each = lists.into_iter().flat_map(|(key, list, ports)| {
        ports.into_iter().enumerate().map(move |(index, port)| (key.clone(), format!("{list}/{index}"), port))
    });
    each.collect()
}

/// Puts a Warning Event on each Service that has a [`Mistake`], where `kubectl describe` shows it.
pub struct ServiceWarnings(pub Nodes);

impl ServiceWarnings {
    const NAME: &str = "service-warnings";
    /// For one Service.
    const MOST: usize = 10;
}

impl Controller for ServiceWarnings {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn concerns(&self, cluster: &Snapshot, entry: &Entry) -> Vec<Key> {
        match entry.key.collection() {
            Service::COLLECTION | Endpoints::COLLECTION => vec![entry.key.in_collection(Service::COLLECTION)],
            EndpointSlice::COLLECTION => Vec::from_iter(
                (entry.value.label(EndpointSlice::SERVICE_LABEL))
                    .map(|name| Key::new(Service::COLLECTION, entry.key.scope(), name)),
            ),
            Pod::COLLECTION => backends::services_selecting(cluster, entry),
            _ => Vec::new(),
        }
    }

    /// A Pod's ports never change, and its status plays no part.
    fn notices(&self, before: &Entry, after: &Entry) -> bool {
        after.key.collection() != Pod::COLLECTION
            || !before.value.labels().eq(after.value.labels())
            || self.0.of(before).is_some() != self.0.of(after).is_some()
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(entry) = cluster.get(key) else { return Plan::nothing() };
        let service: Service = entry.value.view();
        // The clients of a Service with no address choose their ports for themselves.
        if service.cluster_ip().is_none() {
            return Plan::nothing();
        }
        let pods = backends::selected(cluster, key, &service);
        let mistakes = PortOf::each(key, &service).filter_map(|port| match service.selects_pods() {
            true => port.mistake_among(&pods, |entry, pod| self.0.simulates(entry, pod)),
            false => port.mistake_in_written_endpoints(cluster),
        });
        let events = mistakes.take(Self::MOST).filter_map(|Mistake { reason, message, remedy, .. }| {
            let message = &format!("{message}. To mend it, {remedy}.");
            Event { r#type: "Warning", reason, message, source: Self::NAME }.once(cluster, "Service", entry, now)
        });
        Plan::of(events).provided(&Guard::unchanged(entry))
    }
}
