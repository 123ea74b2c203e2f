//! Keeps Pods off a new Node until a controller has seen that it is ready.

use kicksled_model::json::items;
use serde_json::{Value, json};

use super::fields::add_once;
use super::{Attributes, Context, Operation, Plugin, Stop};

pub(super) struct TaintNodesByCondition;

impl Plugin for TaintNodesByCondition {
    /// The cluster's own Nodes are ready when they are created.
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.is(Operation::Create, "nodes") && request.user.is_some()
    }

    fn mutate(&self, _: &Attributes<'_>, node: &mut Value, _: &mut Context<'_>) -> Result<(), Stop> {
        let taint = json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"});
        if !items(&node["spec"]["taints"]).any(|it| it["key"] == taint["key"] && it["effect"] == taint["effect"]) {
            add_once(&mut node["spec"]["taints"], taint);
        }
        Ok(())
    }
}
