//! Keeps a number of identical Pods running. A ReplicationController is a ReplicaSet under an older name.
//!
//! A Pod that has finished or been deleted no longer counts, so it is replaced without waiting for it to go.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::repeat_n;

use kicksled_model::api::{ObjectMeta, Pod, PodTemplateSpec, ReplicaSet, ReplicaSetStatus, ReplicationController};

use super::counts::{after, count, count32, length};
use super::draft::MAX_BATCH;
use super::owned_pod::OwnedPod;
use super::{Draft, Kind};
use crate::Entry;

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// At least one, since a stored time has lost its fraction of a second.
const ADOPTION_DELAY_SECONDS: i64 = 2;

pub(super) static REPLICA_SET: Kind = Kind::new::<ReplicaSet>("replicaset", &[Pod::COLLECTION], |draft| {
    draft.run(|it: &mut ReplicaSet, draft| plan(&it.metadata, &it.spec.template, &mut it.status, draft))
});

pub(super) static REPLICATION_CONTROLLER: Kind =
    Kind::new::<ReplicationController>("replicationcontroller", &[Pod::COLLECTION], |draft| {
        draft.run(|it: &mut ReplicationController, draft| plan(&it.metadata, &it.spec.template, &mut it.status, draft))
    });

fn plan(
    metadata: &ObjectMeta,
    template: &PodTemplateSpec,
    status: &mut ReplicaSetStatus,
    draft: &mut Draft,
) -> Option<()> {
    let (set, owned) = (draft.workload, own_pods(draft)?);
    let mut pods: Vec<_> = owned.iter().map(|pod| OwnedPod::new(pod)).filter(OwnedPod::is_active).collect();
    let labels = &template.metadata.labels;
    let is_fully_labelled =
        |pod: &&OwnedPod| labels.iter().all(|(key, value)| pod.entry.value.label(key) == Some(value));
    status.observed_generation = metadata.generation;
    status.replicas = count32(&pods);
    status.fully_labeled_replicas = count32(pods.iter().filter(is_fully_labelled));
    status.ready_replicas = count32(pods.iter().filter(|pod| pod.is_ready));
    status.available_replicas = count32(pods.iter().filter(|pod| draft.is_available(pod)));
    if set.is_deleting() {
        return Some(());
    }

    let missing = set.shared.replicas - count(&pods);
    let pod = (missing > 0).then(|| set.child_from(&set.shared.template));
    let created = draft.create_pods(owned.len(), pod.into_iter().flat_map(|pod| repeat_n(pod, length(missing))));
    draft.report_creation(&mut status.conditions, created);
    if missing < 0 {
        sort_for_deletion(&mut pods);
        pods.iter().take(length(-missing).min(MAX_BATCH)).for_each(|pod| draft.delete("Pod", pod.entry));
    }
    Some(())
}

/// A set that is full would adopt a Pod only to delete one. Upstream takes a moment to get to that, and clients that
/// create a Pod and then edit it count on the moment, so a new Pod is left alone for a while.
fn own_pods<'a>(draft: &mut Draft<'a>) -> Option<Vec<&'a Entry>> {
    let (set, mut waits) = (draft.workload, Vec::new());
    let is_full = LazyCell::new(|| {
        let pods = set.children_of(set.entry, Pod::COLLECTION);
        count(pods.iter().filter(|pod| !pod.value.is_deleting())) >= set.shared.replicas
    });
    let owned = draft.adopt_and_release(Pod::COLLECTION, &mut |pod| {
        let pod = OwnedPod::new(pod);
        let until = pod.metadata().creation_timestamp.map(|created| after(created, ADOPTION_DELAY_SECONDS));
        let wait = until.filter(|until| *until > set.now && *is_full);
        waits.extend(wait);
        pod.is_active() && wait.is_none()
    });
    waits.into_iter().for_each(|until| draft.requeue_at(until));
    owned
}

/// The Pods that are cheapest to lose come first, in upstream's order.
fn sort_for_deletion(pods: &mut [OwnedPod]) {
    let mut pods_per_node: BTreeMap<&str, usize> = BTreeMap::new();
    pods.iter().for_each(|pod| *pods_per_node.entry(&pod.entry.value.pod().node).or_default() += 1);
    pods.sort_by_cached_key(|pod| {
        let cost: i32 = pod.metadata().annotations.get(DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0);
        let on_same_node = pods_per_node.get(&*pod.node).copied();
        let ready_since = pod.readiness_changed.filter(|_| pod.is_ready);
        let restarts = pod.containers().map(|container| container.restart_count).max().unwrap_or(0);
        (pod.progress(), cost, Reverse((on_same_node, ready_since, restarts, pod.metadata().creation_timestamp)))
    });
}
