//! A Node, as far as scheduling needs it.

use serde::Deserialize;

use super::{Condition, View, is_true};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

impl View for Node {
    const COLLECTION: &'static str = "nodes";
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    conditions: Vec<Condition>,
}

impl Node {
    pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

    pub fn has_evicting_taint(&self) -> bool {
        self.spec.taints.iter().any(|taint| taint.effect == "NoExecute")
    }

    pub fn is_ready(&self) -> bool {
        is_true(&self.status.conditions, "Ready")
    }
}
