//! Once writes stop, each quota's status is true, no Pod waits for a GPU that it could have, and none stays on a node
//! whose taint it does not tolerate.

use kicksled_store::Key;
use serde_json::Value;

use super::{Checked, Convergent, owners};
use crate::checkers::limits::{amount, gpus, gpus_of_node, pods_on, usage};
use crate::checkers::naive::{has_condition, is_deleted, is_finished, items, text};
use crate::checkers::reference_log::ReferenceLog;
use crate::clients::{DRAINING, LIMITED_NAMESPACE, QUOTAS};

pub(super) fn check(log: &ReferenceLog) -> Checked {
    for (key, quota) in log.all(QUOTAS) {
        Convergent.expects(format_args!("the limits of {key}"), &quota["spec"]["hard"], &quota["status"]["hard"])?;
        for resource in quota["spec"]["hard"].as_object().into_iter().flatten().map(|(resource, _)| resource) {
            let ((_, [least, most]), used) = (usage(log, resource), amount(&quota["status"]["used"][resource]));
            let is_true = (least..=most).contains(&used);
            Convergent.requires(is_true, format_args!("{key} counts {used} {resource}, and not {least} to {most}"))?;
        }
    }
    for (key, pod) in log.all("pods").filter(|(_, pod)| !is_deleted(pod)) {
        match log.get(&Key::new("nodes", "", text(&pod["spec"]["nodeName"]))) {
            // A workload's Pod that has not started is left for a few seconds.
            Some(_) if pod["status"]["startTime"].is_null() && !owners(pod).is_empty() => {}
            Some(node) => {
                let may_stay = !items(&node["spec"]["taints"]).iter().any(|it| it["key"] == DRAINING) || tolerates(pod);
                Convergent.requires(may_stay, format_args!("{key} has not been evicted"))?;
            }
            None if pod["spec"]["nodeName"].is_null() && key.scope() == LIMITED_NAMESPACE && !is_finished(pod) => {
                let room = log.all("nodes").find(|(name, node)| could_take(log, name.name(), node, pod));
                Convergent.expects(format_args!("the node that has room for {key}"), None, room.map(|it| it.0))?;
            }
            None => {}
        }
    }
    Ok(())
}

/// Whether a quota has no room for one more Pod of this template.
pub(super) fn is_over_quota(log: &ReferenceLog, template: &Value) -> bool {
    let mut limits = log.all(QUOTAS).flat_map(|(_, quota)| quota["spec"]["hard"].as_object().into_iter().flatten());
    limits.any(|(resource, hard)| {
        let ((collection, [_, used]), is_count) = (usage(log, resource), resource.starts_with("count/"));
        collection == "pods" && used + if is_count { 1 } else { gpus([template]) } > amount(hard)
    })
}

fn tolerates(pod: &Value) -> bool {
    items(&pod["spec"]["tolerations"]).iter().any(|it| it["key"] == DRAINING)
}

/// Pods of lower priority are no obstacle, unless a preemption is waiting for one of them to end.
fn could_take(log: &ReferenceLog, name: &str, node: &Value, pod: &Value) -> bool {
    let priority = |pod: &Value| pod["spec"]["priority"].as_i64();
    let is_preempting = pod["status"]["nominatedNodeName"].is_string();
    let is_tolerated = items(&node["spec"]["taints"]).iter().all(|it| it["key"] == DRAINING && tolerates(pod));
    let staying = pods_on(log, name).filter(|other| is_preempting || priority(other) >= priority(pod));
    let nominees = log.all("pods").map(|(_, other)| other).filter(|other| {
        other["status"]["nominatedNodeName"] == name && *other != pod && priority(other) >= priority(pod)
    });
    let has_room = gpus(staying.chain(nominees).chain([pod])) <= gpus_of_node(log, name);
    has_condition(node, "Ready") && !is_deleted(node) && is_tolerated && has_room
}
