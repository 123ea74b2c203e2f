//! Keeps the Node objects there, and Ready. It sends no heartbeats: a node is alive whenever the API is.

use jiff::Timestamp;
use kicksled_apiserver::{ARCHITECTURE, KUBERNETES_VERSION, OPERATING_SYSTEM};
use kicksled_model::api::{self, NodeAddress, NodeFeatures, NodeStatus, Pod, Resource};
use kicksled_model::{Quantity, index};
use kicksled_store::{Key, Prefix};

use super::{MAX_CONTAINER_PODS, Node, Nodes, PodRuntime};
use crate::framework::writes::{create, delete_at_once, edit_status};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

/// Marks the Nodes that a cluster made for itself.
const OURS: &str = "kicksled/node";

/// A node that only simulates has room for as many ordinary Pods as a cluster can hold.
const NOMINAL: [(&str, &str); 4] = [("cpu", "100k"), ("memory", "1Pi"), ("pods", "1M"), ("ephemeral-storage", "1Pi")];

/// What a data directory may hold as the nominal capacity. Ten thousand ordinary Pods would not fit in it.
const TOO_SMALL: [(&str, &str); 2] = [("cpu", "1k"), ("memory", "1Ti")];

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

/// Whether a cluster made this Node for itself, now or at an earlier start.
pub(crate) fn is_ours(node: &Entry) -> bool {
    node.value.field(&["metadata", "annotations", OURS]).as_deref() == Some(node.key.name())
}

/// A cluster that starts with fewer nodes than before deletes the others, with their Pods, which nobody would stop.
fn remove_unused(cluster: &Snapshot, key: &Key) -> Plan {
    let Some(node) = cluster.get(key).filter(|node| is_ours(node) && !node.value.is_deleting()) else {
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
        report_capacity(status, nodes);
        let (info, runtime) = (&mut status.node_info, nodes.default_runtime);
        info.kubelet_version = KUBERNETES_VERSION.into();
        info.container_runtime_version = format!("{}://{}", runtime.scheme(), env!("CARGO_PKG_VERSION"));
        (info.operating_system, info.architecture) = (OPERATING_SYSTEM.into(), ARCHITECTURE.into());
        let features = NodeFeatures { supplemental_groups_policy: Some(true) };
        status.features = (runtime == PodRuntime::Container).then_some(features);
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

/// Users may edit the capacity, so it is only set for a new node, or a new runtime. As under a kubelet, what is
/// allocatable follows it.
fn report_capacity(status: &mut NodeStatus, nodes: &Nodes) {
    let quantity = |text: &str| text.parse::<Quantity>().expect("it is a quantity");
    let mut defaults = NOMINAL.map(|(name, amount)| (name, quantity(amount)));
    if let Some((cores, bytes)) = nodes.machine {
        let real = [cores.to_string(), format!("{}Ki", bytes >> 10), MAX_CONTAINER_PODS.to_string()];
        defaults.iter_mut().zip(real).for_each(|((_, amount), real)| *amount = quantity(&real));
    }
    let is_new = !status.node_info.container_runtime_version.starts_with(nodes.default_runtime.scheme());
    let NodeStatus { capacity, allocatable, .. } = status;
    let is_outdated = !capacity.contains_key("ephemeral-storage")
        && TOO_SMALL.iter().all(|(name, amount)| capacity.get(*name) == Some(&quantity(amount)));
    for (name, amount) in defaults {
        if is_new || is_outdated || !capacity.contains_key(name) {
            capacity.insert(name.into(), amount);
            allocatable.remove(name);
        }
    }
    allocatable.retain(|name, _| capacity.contains_key(name));
    for (name, amount) in &*capacity {
        // A user may hold back some of a resource, as a kubelet's settings would, but not of an extended one.
        if name.contains('/') || allocatable.get(name).is_none_or(|it| it > amount) {
            allocatable.insert(name.clone(), amount.clone());
        }
    }
}
