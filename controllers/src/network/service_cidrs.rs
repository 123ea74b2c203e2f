//! Marks each ServiceCIDR ready, and keeps a deleted one until no Service depends on it.
//!
//! The ServiceCIDR `kubernetes` shows the range that the cluster was started with. It is created here, and replaced if
//! an earlier start had another range.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use jiff::Timestamp;
use kicksled_model::api::{Lookup, Service, ServiceCIDR, Stored};
use kicksled_store::{Key, Prefix};

use crate::framework::writes::{create, delete, edit, edit_status, remove_finalizer};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

const FINALIZER: &str = "networking.k8s.io/service-cidr-finalizer";
const READY: (&str, &str) = ("", "Kubernetes Service CIDR is ready");
const IN_USE: (&str, &str) =
    ("Terminating", "Services still have addresses in this range; delete them, or cover them with another ServiceCIDR");

pub(crate) struct ServiceCidrs {
    pub default_range: Ipv4Net,
}

impl Controller for ServiceCidrs {
    fn name(&self) -> &'static str {
        "service-cidr"
    }

    /// Upstream's API server creates the default one itself, as it does the Service `kubernetes`.
    fn switch(&self) -> Option<&'static str> {
        Some("kubernetes-service")
    }

    fn watches(&self) -> Watches {
        Watches::of(ServiceCIDR::COLLECTION)
            .starting_with([Key::new(ServiceCIDR::COLLECTION, "", ServiceCIDR::DEFAULT)])
            .map_each(&[ServiceCIDR::COLLECTION, Service::COLLECTION], being_deleted)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let is_default = key.name() == ServiceCIDR::DEFAULT;
        let Some(cidr) = cluster.read::<ServiceCIDR>(key) else {
            return Plan::of(is_default.then(|| create(key, &self.default_cidr(now)).without_webhooks()));
        };
        let set_ready = |is_ready, why| {
            edit_status(cidr.entry, |it: &mut ServiceCIDR| {
                _ = it.status.conditions.set("Ready", is_ready, Some(why), now)
            })
        };
        let (entry, is_protected) = (cidr.entry, cidr.metadata.finalizers.iter().any(|it| it == FINALIZER));
        let is_outdated = is_default && cidr.ipv4_range() != Some(self.default_range);
        Plan::of(match (entry.value.is_deleting(), is_protected) {
            (_, true) if is_outdated => Some(remove_finalizer(entry, FINALIZER)),
            (false, false) if is_outdated => Some(delete(entry)),
            (false, false) => Some(edit(entry, |it: &mut ServiceCIDR| it.metadata.finalizers.push(FINALIZER.into()))),
            (false, true) => set_ready(true, READY),
            (true, true) if is_needed(cluster, &cidr) => set_ready(false, IN_USE),
            (true, true) => Some(remove_finalizer(entry, FINALIZER)),
            (true, false) => None,
        })
    }
}

impl ServiceCidrs {
    /// It is complete, so that a first start needs only one write for it.
    fn default_cidr(&self, now: Timestamp) -> ServiceCIDR {
        let mut cidr = ServiceCIDR::default();
        cidr.metadata.finalizers = vec![FINALIZER.into()];
        cidr.spec.cidrs = vec![self.default_range.to_string()];
        cidr.status.conditions.set("Ready", true, Some(READY), now);
        cidr
    }
}

/// Whether some Service has an address that only this one covers. No new Service can get such an address, since the
/// allocator guards the ServiceCIDR that it has used.
fn is_needed(cluster: &Snapshot, cidr: &Stored<ServiceCIDR>) -> bool {
    let staying = cluster.list::<ServiceCIDR>(None).filter(|other| !other.entry.value.is_deleting());
    let (own, others) = (cidr.ipv4_range(), Vec::from_iter(staying.filter_map(|other| other.ipv4_range())));
    let depends = |ip: Ipv4Addr| own.is_some_and(|own| own.contains(&ip)) && !others.iter().any(|it| it.contains(&ip));
    cluster.list::<Service>(None).filter_map(|service| service.cluster_ip()).any(depends)
}

fn being_deleted(cluster: &Snapshot, _: &Entry) -> Vec<Key> {
    let all = cluster.under(&Prefix::collection(ServiceCIDR::COLLECTION));
    all.filter(|cidr| cidr.value.is_deleting()).map(|cidr| cidr.key.clone()).collect()
}
