//! Refuses a resize for which the Pod's node has no room. The kubelet grants every resize that is stored, so this is
//! what keeps one from overcommitting a node.

use kicksled_model::Object;
use kicksled_model::api::{Node, Pod, Resource};
use kicksled_model::index::scheduling::requested;
use kicksled_model::views::resource_amount;
use kicksled_store::{Guard, Key};
use serde_json::Value;

use super::{Attributes, Context, Operation, Plugin, Stop};
use crate::ApiError;

/// How the `containerRuntimeVersion` of a node begins that reports the machine's size. Simulated Pods use none of that.
const CONTAINER_RUNTIME: &str = "kicksled://";

pub(super) struct PodResizeValidator;

impl Plugin for PodResizeValidator {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        (request.kind.collection(), request.operation, request.subresource)
            == (Pod::COLLECTION, Operation::Update, "resize")
    }

    fn validate(&self, request: &Attributes<'_>, object: &Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        let cluster = cx.unguarded;
        let Some(old) = cluster.get(request.key).map(|it| it.value.pod()).filter(|it| it.occupies_node()) else {
            return Ok(());
        };
        let Some(node) = cx.get(&Key::new(Node::COLLECTION, "", &old.node)) else { return Ok(()) };
        let status = Node::read(&node.value).status;
        let has_machine_size = status.node_info.container_runtime_version.starts_with(CONTAINER_RUNTIME);
        if has_machine_size && old.is_simulated {
            return Ok(());
        }
        let new = Object::from_tree(object.clone()).map_err(ApiError::internal)?;
        for (resource, amount) in new.pod().requests() {
            let held = old.requests().find(|(name, _)| *name == resource).map_or(0, |(_, amount)| amount);
            let Some(allocatable) = status.allocatable.get(resource).filter(|_| amount > held) else { continue };
            let allocatable = i128::from(resource_amount(resource, allocatable));
            let [own_sum, other_sum] =
                [old.is_simulated, !old.is_simulated].map(|it| requested(&old.node, resource, it));
            let others = if has_machine_size { 0 } else { cluster.sum(&other_sum) };
            let used = cluster.sum(&own_sum) + others - i128::from(held);
            if used + i128::from(amount) > allocatable {
                let figures = format!("requested: {amount}, used: {used}, capacity: {allocatable}");
                return Err(request.forbid(object, &format!("Node didn't have enough resource: {resource}, {figures}")));
            }
            // A binding or another resize may take the room first.
            cx.guards.push(Guard::AtMost(own_sum.into(), (allocatable - others).try_into().unwrap_or(0)));
        }
        Ok(())
    }
}
