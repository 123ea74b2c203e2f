//! Keeps a Service's Endpoints equal to the Pods that it selects.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kicksled_apiserver::registry::Write;
use kicksled_model::views::{self, EndpointAddress, EndpointPort, EndpointSubset, Pod, Service, View};
use kicksled_store::{Guard, Key};
use serde_json::json;

use super::backends::{self, Backend};
use super::{has_labels, inherited_labels};
use crate::machinery::writes::{delete, put};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

const MANAGED_BY: (&str, &str) = ("endpoints.kubernetes.io/managed-by", "endpoint-controller");

/// One object can hold only so many. The slices have them all.
const MAX_ADDRESSES: usize = 1000;
const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";

pub struct Endpoints;

impl Controller for Endpoints {
    fn name(&self) -> &'static str {
        "endpoints"
    }

    fn watches(&self) -> Watches {
        Watches::of(Service::COLLECTION)
            .same_name(views::Endpoints::COLLECTION)
            .map(Pod::COLLECTION, backends::services_selecting)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let current = cluster.get(&key.in_collection(views::Endpoints::COLLECTION)).map(|entry| &**entry);
        let write = match cluster.get(key).map(|entry| (entry, entry.value.view::<Service>())) {
            None => current.filter(|entry| is_ours(entry)).map(delete),
            Some((_, service)) if !service.selects_pods() => None,
            Some((entry, service)) => ensure(current, entry, &service, backends::of(cluster, key, &service)),
        };
        Plan::of(write).provided(&Guard::as_seen(cluster, key))
    }
}

fn is_ours(entry: &Entry) -> bool {
    entry.value.label(MANAGED_BY.0) == Some(MANAGED_BY.1) && !entry.value.is_deleting()
}

fn ensure(current: Option<&Entry>, owner: &Entry, service: &Service, mut backends: Vec<Backend>) -> Option<Write> {
    if service.spec.publish_not_ready_addresses {
        backends.iter_mut().for_each(|backend| backend.is_ready = true);
    } else {
        backends.retain(|backend| !backend.is_terminating);
    }
    // If some must go, those that are not ready go first.
    let is_truncated = backends.len() > MAX_ADDRESSES;
    backends.sort_by_key(|backend| !backend.is_ready);
    backends.truncate(MAX_ADDRESSES);
    backends.sort_by_cached_key(|backend| (backend.ip.to_string(), backend.reference()));

    let subsets = subsets(service, &backends);
    let mut labels = inherited_labels(&owner.value, service.is_headless());
    labels.extend([MANAGED_BY]);
    let is_right = |entry: &Entry| {
        let found: views::Endpoints = entry.value.view();
        found.subsets == subsets
            && found.metadata.annotations.contains_key(OVER_CAPACITY) == is_truncated
            && has_labels(&entry.value, &labels)
    };
    (!current.is_some_and(is_right)).then(|| {
        put(&owner.key.in_collection(views::Endpoints::COLLECTION), current, |endpoints| {
            endpoints["subsets"] = json!(subsets);
            endpoints["metadata"]["labels"] = json!(labels);
            if is_truncated {
                endpoints["metadata"]["annotations"][OVER_CAPACITY] = "truncated".into();
            } else if let Some(annotations) = endpoints["metadata"]["annotations"].as_object_mut() {
                annotations.remove(OVER_CAPACITY);
            }
        })
    })
}

/// Ports that the same backends have share a subset.
fn subsets(service: &Service, backends: &[Backend]) -> Vec<EndpointSubset> {
    let mut by_port: BTreeMap<&EndpointPort, Vec<usize>> = BTreeMap::new();
    for (index, backend) in backends.iter().enumerate() {
        backend.ports.iter().for_each(|port| by_port.entry(port).or_default().push(index));
    }
    let mut by_members: BTreeMap<Vec<usize>, Vec<EndpointPort>> = BTreeMap::new();
    for (port, members) in by_port {
        by_members.entry(members).or_default().push(port.clone());
    }
    // A headless Service needs no ports to give its Pods names.
    if service.spec.ports.is_empty() && !backends.is_empty() {
        by_members.insert((0..backends.len()).collect(), Vec::new());
    }

    let subset = |(members, ports): (Vec<usize>, _)| {
        let addresses = |is_ready| {
            let members = members.iter().map(|&index| &backends[index]);
            members.filter(|backend| backend.is_ready == is_ready).map(address).collect()
        };
        EndpointSubset { addresses: addresses(true), not_ready_addresses: addresses(false), ports }
    };
    by_members.into_iter().map(subset).collect()
}

fn address(backend: &Backend) -> EndpointAddress {
    EndpointAddress {
        ip: backend.ip.to_string(),
        hostname: backend.hostname.to_owned(),
        node_name: backend.node_name.map(str::to_owned),
        target_ref: Some(backend.reference()),
    }
}
