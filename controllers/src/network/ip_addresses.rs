//! Keeps an IPAddress for each ClusterIP, so that the addresses in use can be listed and watched.
//!
//! Upstream allocates an address by creating its IPAddress. Here the Service itself holds the address, and the
//! IPAddress only shows that. So no Service waits for one, and one that is late or deleted loses nothing.

use jiff::Timestamp;
use kicksled_model::api::{IPAddress, Lookup, ParentReference, Service};
use kicksled_model::index;
use kicksled_store::{Guard, Key};

use crate::framework::writes::{create, delete};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

const FAMILY_LABEL: &str = "ipaddress.kubernetes.io/ip-family";

pub(crate) struct IpAddresses;

impl Controller for IpAddresses {
    fn name(&self) -> &'static str {
        "ipaddress"
    }

    /// Upstream's API server does this work itself, as it does that for the Service `kubernetes`.
    fn switch(&self) -> Option<&'static str> {
        Some("kubernetes-service")
    }

    fn watches(&self) -> Watches {
        Watches::of(IPAddress::COLLECTION)
            .map(Service::COLLECTION, |_, service| Vec::from_iter(address_of(service)))
            .listed_at_start()
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let holder = key.name().parse().ok().and_then(|address| cluster.holder(&index::cluster_ip_key(address)));
        let service = holder.and_then(|holder| cluster.get(holder));
        let parent = holder.map(|service| ParentReference {
            group: String::new(),
            resource: Service::COLLECTION.into(),
            namespace: service.scope().into(),
            name: service.name().into(),
        });
        match (cluster.read::<IPAddress>(key), service) {
            (None, None) => Plan::nothing(),
            (None, Some(service)) => {
                let mut address = IPAddress::default();
                let labels = [IPAddress::FOR_SERVICE, (FAMILY_LABEL, "IPv4")];
                address.metadata.labels = labels.map(|(name, value)| (name.into(), value.into())).into();
                address.spec.parent_ref = parent;
                Plan::of([create(key, &address).without_webhooks()]).provided(&Guard::same(service))
            }
            // The parent cannot be changed, so if it is another, the next plan creates the IPAddress again.
            (Some(found), _) => {
                let is_stale = found.is_for_service() && found.spec.parent_ref != parent;
                Plan::of((is_stale && !found.entry.value.is_deleting()).then(|| delete(found.entry).without_webhooks()))
            }
        }
    }
}

fn address_of(service: &Entry) -> Option<Key> {
    service.value.field(&["spec", "clusterIP"])?.parse().ok().map(IPAddress::key)
}
