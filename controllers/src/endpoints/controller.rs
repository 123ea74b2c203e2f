//! Keeps a Service's Endpoints equal to the Pods that it selects.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kicksled_model::api::{
    EndpointAddress, EndpointPort, EndpointSubset, Endpoints, Lookup, ObjectMeta, Pod, Service, Stored,
};
use kicksled_store::{Guard, Key};

use super::backends::{self, Backend, services_selecting};
use super::inherited_labels;
use crate::framework::writes::delete;
use crate::{Controller, Entry, Plan, Snapshot, Watches};

const MANAGED_BY: (&str, &str) = ("endpoints.kubernetes.io/managed-by", "endpoint-controller");

/// One object can hold only so many. The slices have them all.
const MAX_ADDRESSES: usize = 1000;
const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";

pub struct EndpointsController;

impl Controller for EndpointsController {
    fn name(&self) -> &'static str {
        "endpoints"
    }

    fn watches(&self) -> Watches {
        Watches::of(Service::COLLECTION).same_name(Endpoints::COLLECTION).map(Pod::COLLECTION, services_selecting)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let current = cluster.read::<Endpoints>(key);
        let plan = match cluster.read::<Service>(key) {
            None => Plan::of(current.map(|it| it.entry).filter(|entry| is_ours(entry)).map(delete)),
            Some(service) if !service.selects_pods() => Plan::nothing(),
            Some(service) => Plan::ensure(key, current, |found| {
                endpoints_for(&service, backends::of(cluster, key, &service), found.metadata.clone())
            }),
        };
        plan.provided(&Guard::as_seen(cluster, key))
    }
}

fn is_ours(entry: &Entry) -> bool {
    entry.value.label(MANAGED_BY.0) == Some(MANAGED_BY.1) && !entry.value.is_deleting()
}

fn endpoints_for(service: &Stored<Service>, mut backends: Vec<Backend>, mut metadata: ObjectMeta) -> Endpoints {
    if service.spec.publish_not_ready_addresses {
        backends.iter_mut().for_each(|backend| backend.is_ready = true);
    } else {
        backends.retain(|backend| !backend.is_terminating);
    }
    if backends.len() > MAX_ADDRESSES {
        metadata.annotations.insert(OVER_CAPACITY.into(), "truncated".into());
    } else {
        metadata.annotations.remove(OVER_CAPACITY);
    }
    // If some must go, those that are not ready go first.
    backends.sort_by_key(|backend| !backend.is_ready);
    backends.truncate(MAX_ADDRESSES);
    backends.sort_by_cached_key(|backend| (backend.ip.to_string(), backend.reference()));

    metadata.labels = inherited_labels(&service.metadata, service.is_headless());
    metadata.labels.insert(MANAGED_BY.0.into(), MANAGED_BY.1.into());
    Endpoints { metadata, subsets: subsets(service, &backends) }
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
