//! The Service `default/kubernetes`, which leads to the API itself.
//!
//! It has no selector, so its Endpoints and its slice are written here too, all three in one round. The API's port
//! and the Service range may differ from one start to the next, and what an earlier start left is put right.

use std::net::{Ipv4Addr, SocketAddrV4};

use ipnet::Ipv4Net;
use jiff::Timestamp;
use kicksled_apiserver::registry::Write;
use kicksled_model::index;
use kicksled_model::views::{EndpointSlice, Endpoints, Service, View};
use kicksled_store::Key;
use serde_json::{Value, json};

use crate::endpoints::SKIP_MIRROR_LABEL;
use crate::machinery::events::Event;
use crate::machinery::writes::{delete, put};
use crate::{Controller, Plan, Snapshot, Watches};

const NAME: &str = "kubernetes";
const LABELS: &str = "/metadata/labels";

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
        let (ip, ports) = (self.api.ip(), json!([{"name": "https", "port": self.api.port(), "protocol": "TCP"}]));
        let endpoints = json!({
            "metadata": {"labels": {SKIP_MIRROR_LABEL: "true"}},
            "subsets": [{"addresses": [{"ip": ip}], "ports": ports}],
        });
        let slice = json!({
            "metadata": {"labels": {EndpointSlice::SERVICE_LABEL: NAME}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [ip], "conditions": {"ready": true}}],
            "ports": ports,
        });
        let writes = [
            self.service(cluster, key, now),
            ensure(cluster, &key.in_collection(Endpoints::COLLECTION), &endpoints, &["/subsets", LABELS], &[]),
            ensure(
                cluster,
                &key.in_collection(EndpointSlice::COLLECTION),
                &slice,
                &["/endpoints", "/ports", LABELS],
                &["/addressType"],
            ),
        ];
        Plan::of(writes.into_iter().flatten())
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

    fn service(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Option<Write> {
        let holder = cluster.holder(&index::cluster_ip_key(self.cluster_ip)).and_then(|holder| cluster.get(holder));
        if let Some(holder) = holder.filter(|_| cluster.get(key).is_none()) {
            let message = format!("{} is meant for the Service default/{NAME}; use another clusterIP", self.cluster_ip);
            let event =
                Event { r#type: "Warning", reason: "ClusterIPReserved", message: &message, source: self.name() };
            return event.once(cluster, "Service", holder, now);
        }
        let service = json!({
            "metadata": {"labels": {"component": "apiserver", "provider": "kubernetes"}},
            "spec": {
                "type": "ClusterIP",
                "clusterIP": self.cluster_ip,
                "ports": [{"name": "https", "port": 443, "protocol": "TCP", "targetPort": self.api.port()}],
            },
        });
        ensure(cluster, key, &service, &["/spec/ports"], &["/spec/clusterIP", "/spec/type", "/spec/selector"])
    }
}

/// Makes an object like `wanted` at some JSON pointers. A difference at one of `mendable` is patched up. One at any
/// of `essential` has the object deleted, so that the next plan creates it anew.
fn ensure(cluster: &Snapshot, key: &Key, wanted: &Value, mendable: &[&str], essential: &[&str]) -> Option<Write> {
    let Some(entry) = cluster.get(key) else {
        return Some(put(key, None, |object| {
            object.clone_from(wanted);
            object["metadata"]["name"] = NAME.into();
        }));
    };
    let found: Value = entry.value.view();
    let differs = |pointer: &&str| found.pointer(pointer) != wanted.pointer(pointer);
    if essential.iter().any(differs) {
        return (!entry.value.is_deleting()).then(|| delete(entry));
    }
    mendable.iter().any(differs).then(|| {
        put(key, Some(entry), |object| {
            for pointer in mendable {
                let field = pointer.split('/').skip(1).fold(&mut *object, |parent, name| &mut parent[name]);
                *field = wanted.pointer(pointer).cloned().unwrap_or_default();
            }
        })
    })
}
