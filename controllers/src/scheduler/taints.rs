//! Keeps the taints that stand for a Node's conditions in step with them, whoever made the Node.
//!
//! It also gives each `NoExecute` taint a `timeAdded` if it has none, since [evictions](super::eviction) count from that.

use jiff::Timestamp;
use kicksled_model::api::{Lookup, Node, Taint};
use kicksled_store::Key;

use crate::framework::writes::edit;
use crate::node::fit::CORDON;
use crate::{Controller, Plan, Snapshot, Watches};

/// A condition, its status, and the taint that a Node has while that is so.
const TAINTS: [(&str, &str, &str, &str); 8] = [
    ("Ready", "False", "node.kubernetes.io/not-ready", "NoSchedule"),
    ("Ready", "False", "node.kubernetes.io/not-ready", "NoExecute"),
    ("Ready", "Unknown", "node.kubernetes.io/unreachable", "NoSchedule"),
    ("Ready", "Unknown", "node.kubernetes.io/unreachable", "NoExecute"),
    ("MemoryPressure", "True", "node.kubernetes.io/memory-pressure", "NoSchedule"),
    ("DiskPressure", "True", "node.kubernetes.io/disk-pressure", "NoSchedule"),
    ("PIDPressure", "True", "node.kubernetes.io/pid-pressure", "NoSchedule"),
    ("NetworkUnavailable", "True", "node.kubernetes.io/network-unavailable", "NoSchedule"),
];

pub(crate) struct ConditionTaints;

impl Controller for ConditionTaints {
    fn name(&self) -> &'static str {
        "nodelifecycle"
    }

    fn switch(&self) -> Option<&'static str> {
        Some("node")
    }

    fn watches(&self) -> Watches {
        Watches::of(Node::COLLECTION)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(node) = cluster.read::<Node>(key) else { return Plan::nothing() };
        let mut taints = node.spec.taints.clone();
        for (condition, status, key, effect) in TAINTS {
            let found = node.status.conditions.get(condition);
            // A new Node is tainted as not ready, and stays so until it says how it is.
            if found.is_some() || condition != "Ready" {
                set(&mut taints, key, effect, found.is_some_and(|it| it.status == status));
            }
        }
        set(&mut taints, CORDON, "NoSchedule", node.spec.unschedulable);
        for taint in taints.iter_mut().filter(|taint| taint.effect == "NoExecute") {
            taint.time_added.get_or_insert(now);
        }
        Plan::of((taints != node.spec.taints).then(|| edit(node.entry, |node: &mut Node| node.spec.taints = taints)))
    }
}

fn set(taints: &mut Vec<Taint>, key: &str, effect: &str, is_wanted: bool) {
    let is_it = |taint: &Taint| taint.key == key && taint.effect == effect;
    if !is_wanted {
        taints.retain(|taint| !is_it(taint));
    } else if !taints.iter().any(is_it) {
        taints.push(Taint { key: key.into(), effect: effect.into(), ..Taint::default() });
    }
}
