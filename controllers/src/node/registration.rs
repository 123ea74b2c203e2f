//! Keeps the Node objects there, and Ready. It sends no heartbeats: a node is alive whenever the API is.

use jiff::Timestamp;
use kicksled_apiserver::{ARCHITECTURE, KUBERNETES_VERSION, OPERATING_SYSTEM};
use kicksled_model::views::{self, Pod, View};
use kicksled_model::{conditions, index};
use kicksled_store::{Key, Prefix};
use serde_json::{Value, json};

use super::{Node, Nodes};
use crate::machinery::writes::{delete_at_once, put, update_status};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

/// Marks the Nodes that a cluster made for itself.
const OURS: &str = "kicksled/node";

pub(crate) struct Registration(pub Nodes);

impl Controller for Registration {
    fn name(&self) -> &'static str {
        "node"
    }

    fn watches(&self) -> Watches {
        Watches::of(views::Node::COLLECTION).starting_with(self.0.list.iter().map(Node::key))
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(ours) = self.0.at(key) else { return retire(cluster, key) };
        let Some(entry) = cluster.get(key) else {
            return Plan::of([put(key, None, |node| {
                node["metadata"]["labels"] = json!({
                    "kubernetes.io/hostname": ours.name,
                    "kubernetes.io/os": OPERATING_SYSTEM,
                    "kubernetes.io/arch": ARCHITECTURE,
                });
                node["metadata"]["annotations"] = json!({OURS: ours.name});
                // Nominal, since a simulated Pod uses nothing.
                let capacity = json!({"cpu": "1k", "memory": "1Ti", "pods": "1M"});
                node["status"] = json!({"capacity": capacity, "allocatable": capacity});
                ours.report(&mut node["status"], now);
            })]);
        };
        Plan::of(update_status(entry, |status| ours.report(status, now)))
    }
}

/// A cluster that starts with fewer nodes than before lets the others go, with their Pods, which nobody would stop.
fn retire(cluster: &Snapshot, key: &Key) -> Plan {
    let was_ours = |node: &Entry| node.value.field(&["metadata", "annotations", OURS]).as_deref() == Some(key.name());
    let Some(node) = cluster.get(key).filter(|node| was_ours(node) && !node.value.is_deleting()) else {
        return Plan::nothing();
    };
    let pods = cluster.with(&Prefix::collection(Pod::COLLECTION), &index::on_node(key.name()));
    let is_lingering = |pod: &Entry| pod.value.view::<Pod>().metadata.deletion_grace_period_seconds != Some(0);
    let pods = Vec::from_iter(pods.filter(|pod| is_lingering(pod)).map(|pod| delete_at_once(pod)));
    if pods.is_empty() {
        Plan::of([delete_at_once(node)])
    } else {
        // A Pod that goes does not concern its Node, so the next plan must be asked for.
        Plan { requeue_at: Some(Timestamp::MIN), ..Plan::of(pods) }
    }
}

impl Node {
    fn report(&self, status: &mut Value, now: Timestamp) {
        status["addresses"] =
            json!([{"type": "InternalIP", "address": self.address}, {"type": "Hostname", "address": self.name}]);
        let info = &mut status["nodeInfo"];
        info["kubeletVersion"] = KUBERNETES_VERSION.into();
        info["containerRuntimeVersion"] = concat!("simulated://", env!("CARGO_PKG_VERSION")).into();
        info["operatingSystem"] = OPERATING_SYSTEM.into();
        info["architecture"] = ARCHITECTURE.into();
        for pressure in ["MemoryPressure", "DiskPressure", "PIDPressure"] {
            conditions::set(status, pressure, false, None, now);
        }
        conditions::set(status, "Ready", true, Some(("KubeletReady", "Pods on this node are simulated")), now);
    }
}
