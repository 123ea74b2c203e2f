//! Hints, which tell each node's proxy to prefer the endpoints that are near it.
//!
//! A Service asks for them in one of two ways. `trafficDistribution` gives every endpoint to its own zone or node,
//! however uneven that is. The annotation `topology-mode: Auto` takes precedence, and shares the endpoints among the
//! zones in proportion to their CPUs. It gives no hints at all if some zone would be overloaded.

use std::collections::BTreeMap;

use kicksled_model::api::{Endpoint, EndpointHints, ForNode, ForZone, Node, Resource, Service};
use kicksled_model::index;
use kicksled_store::{Key, Prefix};

use super::slices::zone;
use crate::{Entry, Snapshot};

/// Nodes with these labels usually run no clients.
const CONTROL_PLANE_LABELS: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

/// The most traffic that an endpoint may be expected to get, where 1 is an even share.
const MAX_LOAD: f64 = 1.2;

pub(super) fn add<'a>(cluster: &Snapshot, service: &Service, endpoints: impl Iterator<Item = &'a mut Endpoint>) {
    let ready = endpoints.filter(|endpoint| endpoint.conditions.is_ready());
    if shares_by_cpu(service) {
        share_by_cpu(cluster, ready.collect());
    } else if let Some(distribution) = &service.spec.traffic_distribution {
        for endpoint in ready {
            let node = endpoint.node_name.clone().filter(|_| distribution == "PreferSameNode");
            endpoint.hints = hints(endpoint.zone.clone(), node);
        }
    }
}

/// Those whose hints depend on the capacity of every node.
pub(super) fn services_sharing_by_cpu(cluster: &Snapshot, _: &Entry) -> Vec<Key> {
    let services = cluster.with(&Prefix::collection(Service::COLLECTION), index::WITH_TOPOLOGY_MODE);
    services.map(|it| it.key.clone()).collect()
}

fn shares_by_cpu(service: &Service) -> bool {
    let mode = index::TOPOLOGY_ANNOTATIONS.iter().find_map(|name| service.metadata.annotations.get(*name));
    mode.is_some_and(|mode| mode == "Auto" || mode == "auto")
}

fn hints(zone: Option<String>, node: Option<String>) -> Option<EndpointHints> {
    let for_zones = Vec::from_iter(zone.map(|name| ForZone { name }));
    let for_nodes = Vec::from_iter(node.map(|name| ForNode { name }));
    Some(EndpointHints { for_zones, for_nodes }).filter(|hints| *hints != EndpointHints::default())
}

/// What a node adds to its zone.
#[derive(PartialEq)]
pub(super) struct Capacity<'a> {
    zone: Option<&'a str>,
    cpus: f64,
}

impl<'a> Capacity<'a> {
    /// `None` for a node that is not counted.
    pub(super) fn of(entry: &'a Entry) -> Option<Self> {
        let status = Node::read(&entry.value).status;
        let is_worker = CONTROL_PLANE_LABELS.iter().all(|label| entry.value.label(label).is_none());
        let cpus = status.allocatable.get("cpu").map_or(0.0, |cpus| cpus.to_f64());
        (is_worker && status.conditions.is_true("Ready")).then(|| Self { zone: zone(entry), cpus })
    }
}

/// Each endpoint stays in its own zone, unless another zone needs it more.
fn share_by_cpu(cluster: &Snapshot, mut ready: Vec<&mut Endpoint>) {
    let Some(mut zones) = zones(cluster, ready.len()) else { return };
    // In order, so that the same cluster gives the same hints.
    ready.sort_by(|one, other| one.addresses.cmp(&other.addresses));
    for (index, endpoint) in ready.iter().enumerate() {
        let Some(name) = &endpoint.zone else { return };
        zones.entry(name.clone()).or_default().members.push(index);
    }
    let mut zones = Vec::from_iter(zones);
    while let Some((giver, taker)) = next_move(&zones) {
        let moved = zones[giver].1.members.pop();
        zones[taker].1.members.extend(moved);
    }
    for (name, zone) in zones {
        zone.members.into_iter().for_each(|index| ready[index].hints = hints(Some(name.clone()), None));
    }
}

#[derive(Default)]
struct Zone {
    /// How many endpoints it would get if they could be divided.
    share: f64,
    /// The endpoints that it has been given, by their indexes.
    members: Vec<usize>,
}

impl Zone {
    /// With fewer endpoints, they would be overloaded.
    fn minimum(&self) -> usize {
        // A share such as 2.4 must not be rounded up because of an error in its last digit.
        (self.share / MAX_LOAD - 1e-9).ceil() as usize
    }

    fn surplus(&self) -> f64 {
        self.members.len() as f64 - self.share
    }
}

/// `None` if there is only one zone, if a node has no zone or no CPUs, or if there are too few endpoints.
fn zones(cluster: &Snapshot, endpoints: usize) -> Option<BTreeMap<String, Zone>> {
    let mut cpus: BTreeMap<&str, f64> = BTreeMap::new();
    for node in cluster.under(&Prefix::collection(Node::COLLECTION)).filter_map(|node| Capacity::of(node)) {
        *cpus.entry(node.zone.filter(|_| node.cpus > 0.0)?).or_default() += node.cpus;
    }
    let total: f64 = cpus.values().sum();
    let empty = |cpus: f64| Zone { share: cpus / total * endpoints as f64, members: Vec::new() };
    let zones = BTreeMap::from_iter(cpus.into_iter().map(|(name, cpus)| (name.to_owned(), empty(cpus))));
    (zones.len() > 1 && zones.values().map(Zone::minimum).sum::<usize>() <= endpoints).then_some(zones)
}

/// The zone that should give an endpoint and the zone that should get it, while one has too few or a move evens them.
fn next_move(zones: &[(String, Zone)]) -> Option<(usize, usize)> {
    let all = || zones.iter().map(|(_, zone)| zone).enumerate();
    let by_surplus = |one: &(usize, &Zone), other: &(usize, &Zone)| one.1.surplus().total_cmp(&other.1.surplus());
    let (giver, richest) = all().filter(|(_, zone)| zone.members.len() > zone.minimum()).max_by(by_surplus)?;
    let overloaded = all().find(|(_, zone)| zone.members.len() < zone.minimum());
    let poorest = || all().min_by(by_surplus).filter(|(_, zone)| richest.surplus() - zone.surplus() > 1.0 + 1e-9);
    Some((giver, overloaded.or_else(poorest)?.0))
}
