//! Which nodes a DaemonSet's Pods belong on, and how each is tied to its own.

use kicksled_model::json::{items, text};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Place;
use crate::Entry;
use crate::node::fit::Needs;
use crate::workloads::Workload;
use crate::workloads::member::Member;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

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
    pod: Value,
    to_start: Needs,
    to_stay: Needs,
}

impl Placement {
    pub(super) fn new(set: &Workload) -> Self {
        let mut pod = set.child_from(&set.spec["template"]);
        let spec = &mut pod["spec"];
        let network = (spec["hostNetwork"] == true).then_some(("network-unavailable", "NoSchedule"));
        for (trouble, effect) in TOLERATED.into_iter().chain(network) {
            tolerate(
                spec,
                json!({"key": format!("node.kubernetes.io/{trouble}"), "operator": "Exists", "effect": effect}),
            );
        }
        let mut lenient = spec.clone();
        tolerate(&mut lenient, json!({"operator": "Exists", "effect": "NoSchedule"}));
        let needs = |spec: &Value| Needs::deserialize(spec).expect("a view fits whatever the schema allows");
        Self { to_start: needs(spec), to_stay: needs(&lenient), pod }
    }

    /// What the node is to the DaemonSet, before any of its Pods is counted there.
    pub(super) fn judge<'a>(&self, node: &Entry) -> Place<'a> {
        let is_allowed = self.pod["spec"]["nodeName"].as_str().is_none_or(|only| only == node.key.name());
        let meets = |needs: &Needs| is_allowed && needs.obstacle(node).is_none();
        Place { should_start: meets(&self.to_start), may_stay: meets(&self.to_stay), daemons: Vec::new() }
    }

    /// The template's own terms have been met by choosing the node, and give way to one that names it.
    pub(super) fn pod_for(&self, node: &str) -> Value {
        let mut pod = self.pod.clone();
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        pod["spec"]["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": [term]});
        pod
    }
}

/// The node that a Pod is on, or is meant for.
pub(super) fn node_of(pod: &Member) -> Option<String> {
    if !pod.node().is_empty() {
        return Some(pod.node().to_owned());
    }
    let tree: Value = pod.entry.value.view();
    let terms = items(&tree["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]);
    let named = terms.flat_map(|term| items(&term["matchFields"])).find(|field| field["operator"] == "In")?;
    Some(text(&named["values"][0]).to_owned())
}

/// Takes the place of the template's toleration for the same taint, which may have a time limit.
fn tolerate(spec: &mut Value, toleration: Value) {
    let differs = |other: &&Value| ["key", "operator", "effect"].iter().any(|field| other[field] != toleration[field]);
    spec["tolerations"] = items(&spec["tolerations"]).filter(differs).chain([&toleration]).cloned().collect();
}
