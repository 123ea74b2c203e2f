//! Which nodes a DaemonSet's Pods belong on, and how each is tied to its own.

use kicksled_model::api::{
    DaemonSet, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Pod, PodSpec, Resource, Toleration,
};

use super::NodeState;
use crate::Entry;
use crate::node::fit::Needs;
use crate::workloads::Workload;
use crate::workloads::child::Child;
use crate::workloads::history::REVISION_LABEL;
use crate::workloads::owned_pod::OwnedPod;

/// A daemon is a part of its node, and runs there however the node is doing.
const TOLERATED: [(&str, &str); 6] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

pub(super) struct Placement {
    pod: Child<Pod>,
    to_start: Needs,
    to_stay: Needs,
}

impl Placement {
    pub(super) fn new(set: &DaemonSet, workload: &Workload, hash: &str) -> Self {
        let mut pod = workload.child_from::<Pod>(&workload.shared.template);
        let generation = set.metadata.annotations.get("deprecated.daemonset.template.generation");
        pod.metadata.labels.insert(REVISION_LABEL.into(), hash.into());
        pod.metadata.labels.insert("pod-template-generation".into(), generation.cloned().unwrap_or_default());
        let spec = &mut pod.spec;
        let network = spec.host_network.then_some(("network-unavailable", "NoSchedule"));
        for (taint, effect) in TOLERATED.into_iter().chain(network) {
            tolerate(spec, &format!("node.kubernetes.io/{taint}"), effect);
        }
        let mut lenient = spec.clone();
        tolerate(&mut lenient, "", "NoSchedule");
        Self { to_start: Needs::of_spec(spec), to_stay: Needs::of_spec(&lenient), pod }
    }

    /// Whether the DaemonSet's Pods may start and stay on the node. None of them is listed yet.
    pub(super) fn node_state<'a>(&self, node: &Entry) -> NodeState<'a> {
        let is_allowed = ["", node.key.name()].contains(&&*self.pod.spec.node_name);
        let meets = |needs: &Needs| is_allowed && needs.obstacle(node).is_none();
        NodeState { should_start: meets(&self.to_start), may_stay: meets(&self.to_stay), daemons: Vec::new() }
    }

    /// The template's own terms have been met by choosing the node, and give way to one that names it.
    pub(super) fn pod_for(&self, node: &str) -> Child<Pod> {
        let mut pod = self.pod.clone();
        let name =
            NodeSelectorRequirement { key: "metadata.name".into(), operator: "In".into(), values: vec![node.into()] };
        let node_selector_terms = vec![NodeSelectorTerm { match_fields: vec![name], match_expressions: Vec::new() }];
        pod.spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution =
            Some(NodeSelector { node_selector_terms });
        pod
    }
}

/// The node that a Pod is on, or is meant for.
pub(super) fn node_of(pod: &OwnedPod) -> Option<String> {
    if !pod.node.is_empty() {
        return Some(pod.node.to_string());
    }
    let affinity = Pod::read(&pod.entry.value).spec.affinity.node_affinity;
    let terms = affinity.required_during_scheduling_ignored_during_execution?.node_selector_terms;
    let named = terms.into_iter().flat_map(|term| term.match_fields).find(|field| field.operator == "In")?;
    named.values.into_iter().next()
}

/// Replaces the template's toleration for the same taint, which may have a time limit.
fn tolerate(spec: &mut PodSpec, key: &str, effect: &str) {
    spec.tolerations.retain(|other| other.key != key || other.operator != "Exists" || other.effect != effect);
    let (key, operator, effect) = (key.into(), "Exists".into(), effect.into());
    spec.tolerations.push(Toleration { key, operator, effect, ..Toleration::default() });
}
