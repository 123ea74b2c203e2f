//! Keeps a Service's EndpointSlices equal to the Pods that it selects.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kicksled_model::api::{Endpoint, EndpointConditions, EndpointSlice, Lookup, Node, Pod, Service};
use kicksled_model::index;
use kicksled_store::{Guard, Key, Prefix};

use super::backends::{self, Backend};
use super::packing::{self, Wanted};
use super::{hints, inherited_labels};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

const MANAGER: &str = EndpointSlice::CONTROLLER;

pub(crate) struct EndpointSlices;

impl Controller for EndpointSlices {
    fn name(&self) -> &'static str {
        "endpointslice"
    }

    fn switch(&self) -> Option<&'static str> {
        Some("endpoints")
    }

    fn watches(&self) -> Watches {
        Watches::of(Service::COLLECTION)
            .map(EndpointSlice::COLLECTION, |_, slice| Vec::from_iter(packing::service_of(slice, MANAGER)))
            .listed_at_start()
            .map(Pod::COLLECTION, backends::services_selecting)
            .map(Node::COLLECTION, services_on_node)
            .when(|old, new| zone(old) != zone(new))
            .map(Node::COLLECTION, hints::services_sharing_by_cpu)
            .when(|old, new| hints::Capacity::of(old) != hints::Capacity::of(new))
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let service = cluster.read::<Service>(key).filter(|service| service.selects_pods());
        let wanted = service.map(|service| wanted_for(cluster, service.entry, &service));
        Plan::of(packing::writes(cluster, key, MANAGER, wanted)).provided(&Guard::as_seen(cluster, key))
    }
}

fn wanted_for<'a>(cluster: &'a Snapshot, entry: &'a Entry, service: &Service) -> Wanted<'a> {
    let mut wanted = Wanted::new::<Service>(entry, inherited_labels(&service.metadata, service.is_headless()));
    // One empty slice tells readers that there are no endpoints, rather than none yet.
    wanted.at_least_one = true;
    // Many Pods share a Node, which is looked up once.
    let mut nodes = BTreeMap::new();
    let mut node_named = |name| {
        *nodes.entry(name).or_insert_with(|| cluster.get(&Key::new(Node::COLLECTION, "", name)).map(|node| &**node))
    };
    for alike in backends::of(cluster, &entry.key, service).chunk_by(|one, next| one.ports == next.ports) {
        let endpoints = alike.iter().filter_map(|it| endpoint(service, it, it.node_name.and_then(&mut node_named)));
        wanted.add("IPv4", alike[0].ports.to_vec(), endpoints);
    }
    hints::add(cluster, service, wanted.endpoints_mut());
    wanted
}

/// As upstream, a Pod whose Node does not exist is taken to be gone with it.
fn endpoint(service: &Service, backend: &Backend, node: Option<&Entry>) -> Option<Endpoint> {
    let publishes_all = service.spec.publish_not_ready_addresses;
    (node.is_some() || publishes_all).then(|| Endpoint {
        addresses: vec![backend.ip.to_string()],
        conditions: EndpointConditions {
            ready: Some(publishes_all || (backend.is_ready && !backend.is_terminating)),
            serving: Some(backend.is_ready),
            terminating: Some(backend.is_terminating),
        },
        hostname: Some(backend.hostname.to_owned()).filter(|hostname| !hostname.is_empty()),
        node_name: backend.node_name.map(str::to_owned),
        zone: node.and_then(zone).map(str::to_owned),
        target_ref: Some(backend.reference()),
        ..Endpoint::default()
    })
}

pub(super) fn zone(node: &Entry) -> Option<&str> {
    node.value.label(Node::ZONE_LABEL).filter(|zone| !zone.is_empty())
}

fn services_on_node(cluster: &Snapshot, node: &Entry) -> Vec<Key> {
    let pods = cluster.with(&Prefix::collection(Pod::COLLECTION), &index::on_node(node.key.name()));
    pods.flat_map(|pod| backends::services_selecting(cluster, pod)).collect()
}
