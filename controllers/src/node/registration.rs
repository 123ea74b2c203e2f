//! Keeps the Node objects there, and Ready. It sends no heartbeats: a node is alive whenever the API is.

use jiff::Timestamp;
use kicksled_apiserver::{ARCHITECTURE, KUBERNETES_VERSION, OPERATING_SYSTEM};
use kicksled_model::api::{self, NodeAddress, NodeStatus, Pod, Resource};
use kicksled_model::index;
use kicksled_store::{Key, Prefix};

use super::{MAX_CONTAINER_PODS, Node, Nodes, PodRuntime};
use crate::framework::writes::{create, delete_at_once, edit_status};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

/// Marks the Nodes that a cluster made for itself.
const OURS: &str = "kicksled/node";

pub(crate) struct Registration(pub Nodes);

impl Controller for Registration {
    fn name(&self) -> &'static str {
        "node"
    }

    fn watches(&self) -> Watches {
        Watches::of(api::Node::COLLECTION).starting_with(self.0.list.iter().map(Node::key))
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(ours) = self.0.at(key) else { return remove_unused(cluster, key) };
        let Some(entry) = cluster.get(key) else {
            let mut node = api::Node::default();
            let labels = [("hostname", &*ours.name), ("os", OPERATING_SYSTEM), ("arch", ARCHITECTURE)];
            node.metadata.labels = labels.map(|(name, value)| (format!("kubernetes.io/{name}"), value.into())).into();
            node.metadata.annotations.insert(OURS.into(), ours.name.clone());
            ours.report(&mut node.status, &self.0, now);
            return Plan::of([create(key, &node)]);
        };
        Plan::of(edit_status(entry, |node: &mut api::Node| ours.report(&mut node.status, &self.0, now)))
    }
}

/// A cluster that starts with fewer nodes than before deletes the others, with their Pods, which nobody would stop.
fn remove_unused(cluster: &Snapshot, key: &Key) -> Plan {
    let was_ours = |node: &Entry| node.value.field(&["metadata", "annotations", OURS]).as_deref() == Some(key.name());
    let Some(node) = cluster.get(key).filter(|node| was_ours(node) && !node.value.is_deleting()) else {
        return Plan::nothing();
    };
    let pods = cluster.with(&Prefix::collection(Pod::COLLECTION), &index::on_node(key.name()));
    let is_lingering = |pod: &Entry| Pod::read(&pod.value).metadata.deletion_grace_period_seconds != Some(0);
    let pods = Vec::from_iter(pods.filter(|pod| is_lingering(pod)).map(|pod| delete_at_once(pod)));
    if pods.is_empty() {
        Plan::of([delete_at_once(node)])
    } else {
        // This controller does not watch Pods, so the next plan must be asked for.
        Plan { requeue_at: Some(Timestamp::MIN), ..Plan::of(pods) }
    }
}

impl Node {
    fn report(&self, status: &mut NodeStatus, nodes: &Nodes, now: Timestamp) {
        let addresses = [("InternalIP", self.address.to_string()), ("Hostname", self.name.clone())];
        status.addresses = addresses.map(|(r#type, address)| NodeAddress { r#type: r#type.into(), address }).into();
        let (info, runtime) = (&mut status.node_info, nodes.default_runtime);
        // Users may edit the capacity, so it is only set for a new node, or a new runtime.
        if !info.container_runtime_version.starts_with(runtime.scheme()) {
            let capacity = match nodes.machine {
                Some((cores, bytes)) => {
                    [cores.to_string(), format!("{}Ki", bytes >> 10), MAX_CONTAINER_PODS.to_string()]
                }
                // Nominal, since a simulated Pod uses nothing.
                None => ["1k", "1Ti", "1M"].map(String::from),
            };
            for (name, amount) in ["cpu", "memory", "pods"].into_iter().zip(capacity) {
                for amounts in [&mut status.capacity, &mut status.allocatable] {
                    amounts.insert(name.into(), amount.parse().expect("it is a quantity"));
                }
            }
        }
        info.kubelet_version = KUBERNETES_VERSION.into();
        info.container_runtime_version = format!("{}://{}", runtime.scheme(), env!("CARGO_PKG_VERSION"));
        (info.operating_system, info.architecture) = (OPERATING_SYSTEM.into(), ARCHITECTURE.into());
        for pressure in ["MemoryPressure", "DiskPressure", "PIDPressure"] {
            status.conditions.set(pressure, false, None, now);
        }
        let message = match runtime {
            PodRuntime::Container => "Pods on this node run in containers",
            _ => "Pods on this node are simulated",
        };
        status.conditions.set("Ready", true, Some(("KubeletReady", message)), now);
    }
}
