//! Copies the Endpoints that a user wrote for a Service with no selector into slices, where the proxy reads them.

use std::net::IpAddr;

use jiff::Timestamp;
use kicksled_model::api::{
    Endpoint, EndpointAddress, EndpointConditions, EndpointSlice, Endpoints, Lookup, Resource, Service,
};
use kicksled_model::well_known::LAST_APPLIED;
use kicksled_store::{Guard, Key};

use super::packing::{self, Wanted};
use super::{HEADLESS_LABEL, SKIP_MIRROR_LABEL, inherited_labels};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

pub(super) const MANAGER: &str = "endpointslicemirroring-controller.k8s.io";

/// Marks an Endpoints that is really a lock, as older leader election used.
const LEADER_ANNOTATION: &str = "control-plane.alpha.kubernetes.io/leader";

/// These describe the Endpoints itself, and would be false of a slice.
const UNMIRRORED_ANNOTATIONS: [&str; 2] = [LAST_APPLIED, "endpoints.kubernetes.io/last-change-trigger-time"];

pub(crate) struct Mirroring;

impl Controller for Mirroring {
    fn name(&self) -> &'static str {
        "endpointslicemirroring"
    }

    fn switch(&self) -> Option<&'static str> {
        Some("endpoints")
    }

    fn watches(&self) -> Watches {
        Watches::of(Service::COLLECTION)
            .same_name(Endpoints::COLLECTION)
            .map(EndpointSlice::COLLECTION, |_, slice| Vec::from_iter(packing::service_of(slice, MANAGER)))
            .listed_at_start()
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let source = key.in_collection(Endpoints::COLLECTION);
        let service = cluster.read::<Service>(key);
        let wanted = service
            .filter(|service| service.spec.selector.is_empty())
            .and_then(|service| mirror(cluster.get(&source)?, &service));
        Plan::of(packing::writes(cluster, key, MANAGER, wanted))
            .provided(&Guard::as_seen(cluster, key))
            .provided(&Guard::as_seen(cluster, &source))
    }
}

fn mirror<'a>(entry: &'a Entry, service: &Service) -> Option<Wanted<'a>> {
    let Endpoints { mut metadata, subsets } = Endpoints::read(&entry.value);
    if entry.value.label(SKIP_MIRROR_LABEL) == Some("true") || metadata.annotations.contains_key(LEADER_ANNOTATION) {
        return None;
    }
    // Endpoints may be left from a time when the Service was headless, and that label would hide the slices from the
    // proxy.
    let is_headless = service.is_headless() && entry.value.label(HEADLESS_LABEL).is_some();
    let mut wanted = Wanted::new::<Endpoints>(entry, inherited_labels(&metadata, is_headless));
    metadata.annotations.retain(|key, _| !UNMIRRORED_ANNOTATIONS.contains(&&**key));
    wanted.annotations = Some(metadata.annotations);

    for subset in subsets {
        let ready = subset.addresses.into_iter().map(|address| (address, true));
        let (mut v4, mut v6) = (Vec::new(), Vec::new());
        for (address, is_ready) in ready.chain(subset.not_ready_addresses.into_iter().map(|address| (address, false))) {
            let Ok(ip) = address.ip.parse::<IpAddr>().map(|ip| ip.to_canonical()) else { continue };
            let family = if ip.is_ipv4() { &mut v4 } else { &mut v6 };
            family.push(endpoint(ip, address, is_ready));
        }
        wanted.add("IPv4", subset.ports.clone(), v4);
        wanted.add("IPv6", subset.ports, v6);
    }
    Some(wanted)
}

fn endpoint(ip: IpAddr, address: EndpointAddress, is_ready: bool) -> Endpoint {
    Endpoint {
        addresses: vec![ip.to_string()],
        conditions: EndpointConditions { ready: Some(is_ready), serving: None, terminating: None },
        hostname: Some(address.hostname).filter(|hostname| !hostname.is_empty()),
        node_name: address.node_name,
        target_ref: address.target_ref,
        ..Endpoint::default()
    }
}
