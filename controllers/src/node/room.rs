//! The limit on Pods of containers. Each uses the machine's memory, so a mistyped replica count must not start them all.
//!
//! A Pod counts from when it has an address until it has finished. The kubelet holds the limit, and not the scheduler,
//! since a Pod may name its node itself.

use kicksled_model::api::Pod;
use kicksled_model::index::{CONTAINER_PODS_SUM, WAITING_FOR_ROOM};
use kicksled_store::{Guard, Key, Prefix};

use crate::{Entry, Snapshot};

pub const MAX_CONTAINER_PODS: usize = 250;

/// How many more may start.
pub(super) fn left(cluster: &Snapshot) -> usize {
    MAX_CONTAINER_PODS.saturating_sub(cluster.sum(CONTAINER_PODS_SUM).try_into().unwrap_or(0))
}

/// For the write that gives one its address.
pub(super) fn guard() -> Guard {
    Guard::AtMost(CONTAINER_PODS_SUM.into(), MAX_CONTAINER_PODS as u64)
}

pub(super) fn message() -> String {
    format!(
        "a cluster runs at most {MAX_CONTAINER_PODS} Pods of containers at once, so this one starts when another has \
         ended; simulated Pods have no such limit"
    )
}

/// The Pods that may start, now that this one has changed.
pub(super) fn next_in_line(cluster: &Snapshot, changed: &Entry) -> Vec<Key> {
    let pod = changed.value.pod();
    if !pod.runs_containers && !pod.waits_for_room {
        return Vec::new();
    }
    let waiting = cluster.with(&Prefix::collection(Pod::COLLECTION), WAITING_FOR_ROOM);
    waiting.take(left(cluster)).map(|pod| pod.key.clone()).collect()
}
