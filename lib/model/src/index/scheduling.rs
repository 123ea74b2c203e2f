//! The terms and sums by which the scheduler finds its queue and each node's free room, without reading every Pod.

use crate::Object;
use crate::views::{PartialObjectMetadata, PodSummary};

/// How the terms of Pods that wait for the default scheduler begin. They sort by falling priority, and then by age.
pub const QUEUE: &str = "queue ";

/// Pods in the queue that wait for preempted Pods to leave a node.
pub const NOMINATED: &str = "nominated";

/// Pods on a node that have Pod affinity or anti-affinity.
pub const WITH_POD_AFFINITY: &str = "pod affinity";

/// How the terms of Pods on a node begin whose priority is not zero. They sort by rising priority.
pub const PRIORITY: &str = "priority ";

/// Nodes that have a `NoExecute` taint.
pub const EVICTING: &str = "evicting";

/// The sum of what the Pods on a node request of a resource. Simulated Pods have sums of their own, since there are
/// nodes on which they use nothing.
pub fn requested(node: &str, resource: &str, is_simulated: bool) -> String {
    [if is_simulated { "simulated " } else { "requested " }, node, " ", resource].concat()
}

/// The sum that counts the Pods on a node whose priority is not zero.
pub fn prioritized(node: &str) -> String {
    format!("prioritized {node}")
}

pub(super) fn terms(object: &Object) -> Vec<String> {
    let (pod, mut terms) = (object.pod(), Vec::new());
    if pod.occupies_node() {
        terms.extend(pod.pod_affinity.map(|_| WITH_POD_AFFINITY.to_owned()));
        terms.extend((pod.priority != 0).then(|| format!("{PRIORITY}{:08x}", pod.priority.abs_diff(i32::MIN))));
    } else if is_queued(object) {
        let created = object.view::<PartialObjectMetadata>().metadata.creation_timestamp.unwrap_or_default();
        terms.push(format!("{QUEUE}{:08x} {:010x}", pod.priority.abs_diff(i32::MAX), created.as_second()));
        terms.extend(pod.is_nominated.then(|| NOMINATED.to_owned()));
    }
    terms
}

/// Whether a Pod waits for the default scheduler.
pub fn is_queued(object: &Object) -> bool {
    let pod = object.pod();
    pod.node.is_empty() && pod.is_schedulable && !pod.is_finished && !object.is_deleting()
}

pub(super) fn amounts(pod: &PodSummary) -> Vec<(String, u64)> {
    if !pod.occupies_node() {
        return Vec::new();
    }
    let requests = pod.requests().map(|(resource, amount)| (requested(&pod.node, resource, pod.is_simulated), amount));
    requests.chain((pod.priority != 0).then(|| (prioritized(&pod.node), 1))).collect()
}
