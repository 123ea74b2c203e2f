//! The Service `default/kubernetes`, which leads to the API itself.
//!
//! It has no selector, so its Endpoints and its slice are written here too, all three in one round. The API's port
//! and the Service range may differ from one start to the next, and what an earlier start left is corrected.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};

use ipnet::Ipv4Net;
use jiff::Timestamp;
use kicksled_model::api::{
    Endpoint, EndpointAddress, EndpointPort, EndpointSlice, EndpointSubset, Endpoints, IntOrString, Lookup, ObjectMeta,
    Service, ServicePort,
};
use kicksled_model::index;
use kicksled_store::Key;

use crate::endpoints::SKIP_MIRROR_LABEL;
use crate::framework::events::Event;
use crate::framework::writes::{create, delete, edit};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

const NAME: &str = "kubernetes";

pub struct KubernetesService {
    cluster_ip: Ipv4Addr,
    api: SocketAddrV4,
}

impl Controller for KubernetesService {
    fn name(&self) -> &'static str {
        "kubernetes-service"
    }

    fn watches(&self) -> Watches {
        let collections = [Service::COLLECTION, Endpoints::COLLECTION, EndpointSlice::COLLECTION];
        Watches::default().starting_with([Self::key()]).map_each(&collections, |cluster, entry| {
            let is_ours = (entry.key.scope(), entry.key.name()) == ("default", NAME);
            // While ours is missing, another Service may be about to give up its address.
            let may_make_way = entry.key.collection() == Service::COLLECTION && cluster.get(&Self::key()).is_none();
            Vec::from_iter((is_ours || may_make_way).then(Self::key))
        })
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let ip = self.api.ip().to_string();
        let (name, protocol) = ("https".into(), "TCP".into());
        let port = EndpointPort { name, port: self.api.port().into(), protocol, app_protocol: None };
        let endpoints = Plan::ensure(key, cluster.read(key), |found: &Endpoints| {
            let addresses = vec![EndpointAddress { ip: ip.clone(), ..EndpointAddress::default() }];
            Endpoints {
                metadata: ObjectMeta { labels: labels([(SKIP_MIRROR_LABEL, "true")]), ..found.metadata.clone() },
                subsets: vec![EndpointSubset { addresses, ports: vec![port.clone()], ..EndpointSubset::default() }],
            }
        });
        let slice = match cluster.read::<EndpointSlice>(key) {
            Some(slice) if slice.address_type != "IPv4" => recreate(slice.entry),
            current => Plan::ensure(key, current, |found| {
                let mut endpoint = Endpoint { addresses: vec![ip], ..Endpoint::default() };
                endpoint.conditions.ready = Some(true);
                let metadata =
                    ObjectMeta { labels: labels([(EndpointSlice::SERVICE_LABEL, NAME)]), ..found.metadata.clone() };
                EndpointSlice { metadata, address_type: "IPv4".into(), endpoints: vec![endpoint], ports: vec![port] }
            }),
        };
        Plan::of([self.service(cluster, key, now), endpoints, slice].into_iter().flat_map(|plan| plan.writes))
    }
}

impl KubernetesService {
    /// The Service gets the first address of the range.
    pub(crate) fn new(services: Ipv4Net, api: SocketAddrV4) -> Self {
        Self { cluster_ip: Ipv4Addr::from_bits(services.network().to_bits() | 1), api }
    }

    /// Where the Service is stored.
    pub fn key() -> Key {
        Key::new(Service::COLLECTION, "default", NAME)
    }

    fn service(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let holder = cluster.holder(&index::cluster_ip_key(self.cluster_ip)).and_then(|holder| cluster.get(holder));
        if let Some(holder) = holder.filter(|_| cluster.get(key).is_none()) {
            let message = format!("{} is meant for the Service default/{NAME}; use another clusterIP", self.cluster_ip);
            let event =
                Event { r#type: "Warning", reason: "ClusterIPReserved", message: &message, source: self.name() };
            return Plan::of(event.once(cluster, "Service", holder, now));
        }
        let (name, protocol, target_port) = ("https".into(), "TCP".into(), IntOrString::Int(self.api.port().into()));
        let ports = vec![ServicePort { name, port: 443, protocol, target_port, ..ServicePort::default() }];
        let Some(found) = cluster.read::<Service>(key) else {
            let mut service = Service::default();
            service.metadata.labels = labels([("component", "apiserver"), ("provider", "kubernetes")]);
            let spec = &mut service.spec;
            (spec.r#type, spec.cluster_ip, spec.ports) = ("ClusterIP".into(), self.cluster_ip.to_string(), ports);
            return Plan::of([create(key, &service)]);
        };
        if found.cluster_ip() != Some(self.cluster_ip) || found.spec.r#type != "ClusterIP" || found.selects_pods() {
            return recreate(found.entry);
        }
        Plan::of((found.spec.ports != ports).then(|| edit(found.entry, |it: &mut Service| it.spec.ports = ports)))
    }
}

/// Deletes an object that an update cannot correct, so that the next plan creates it again.
fn recreate(entry: &Entry) -> Plan {
    Plan::of((!entry.value.is_deleting()).then(|| delete(entry)))
}

fn labels<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.map(|(key, value)| (key.into(), value.into())).into()
}
