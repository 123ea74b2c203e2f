//! Keeps a number of identical Pods running. A ReplicationController is a ReplicaSet under an older name.
//!
//! A Pod that has finished or been deleted no longer counts, so it is replaced without waiting for it to go.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::repeat_n;

use kicksled_model::api::{Pod, PodTemplateSpec, ReplicaSet, ReplicaSetStatus, ReplicationController, Resource};

use super::counts::{after, count, count32, length};
use super::draft::MAX_BATCH;
use super::owned_pod::OwnedPod;
use super::{Draft, Kind, Workload};
use crate::Entry;

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// At least one, since a stored time has lost its fraction of a second.
const ADOPTION_DELAY_SECONDS: i64 = 2;

pub(super) static REPLICA_SET: Kind = Kind {
    controller: "replicaset",
    api_version: "apps/v1",
    type_name: "ReplicaSet",
    collection: "replicasets.apps",
    children: &[Pod::COLLECTION],
    also_watches: |watches| watches,
    plan: |planner| planner.run::<ReplicaSet>(|set, draft| plan(set, &set.spec.template, draft, |it| &mut it.status)),
};

pub(super) static REPLICATION_CONTROLLER: Kind = Kind {
    controller: "replicationcontroller",
    api_version: "v1",
    type_name: "ReplicationController",
    collection: "replicationcontrollers",
    plan: |planner| {
        planner.run::<ReplicationController>(|set, draft| plan(set, &set.spec.template, draft, |it| &mut it.status))
    },
    ..REPLICA_SET
};

fn plan<T: Resource>(
    set: &Workload<T>,
    template: &PodTemplateSpec,
    draft: &mut Draft<T>,
    status: fn(&mut T) -> &mut ReplicaSetStatus,
) -> Option<()> {
    let owned = own_pods(set, draft)?;
    let mut pods: Vec<_> = owned.iter().map(|pod| OwnedPod::new(pod)).filter(OwnedPod::is_active).collect();
    let available = count32(pods.iter().filter(|pod| draft.is_available(pod)));
    let labels = &template.metadata.labels;
    let is_fully_labelled =
        |pod: &&OwnedPod| labels.iter().all(|(key, value)| pod.entry.value.label(key) == Some(value));
    let status = status(draft);
    status.observed_generation = set.metadata().generation;
    status.replicas = count32(&pods);
    status.fully_labeled_replicas = count32(pods.iter().filter(is_fully_labelled));
    status.ready_replicas = count32(pods.iter().filter(|pod| pod.is_ready()));
    status.available_replicas = available;
    if set.is_deleting() {
        return Some(());
    }

    let missing = set.replicas() - count(&pods);
    let created = draft.create_pods(owned.len(), repeat_n(set.child_from(&set.shared.template), length(missing)));
    draft.report_creation(created.map(drop));
    if missing < 0 {
        sort_for_deletion(&mut pods);
        pods.iter().take(length(-missing).min(MAX_BATCH)).for_each(|pod| draft.delete("Pod", pod.entry));
    }
    Some(())
}

/// A set that is full would adopt a Pod only to delete one. Upstream takes a moment to get to that, and clients that
/// create a Pod and then edit it count on the moment, so a new Pod is left alone for a while.
fn own_pods<'a, T: Resource>(set: &Workload<T>, draft: &mut Draft<'a, T>) -> Option<Vec<&'a Entry>> {
    let is_full = count(set.children(Pod::COLLECTION).iter().filter(|pod| !pod.value.is_deleting())) >= set.replicas();
    let mut waits = Vec::new();
    let owned = draft.adopt_and_release::<Pod>(|pod| {
        let pod = OwnedPod::new(pod);
        let until = pod.metadata().creation_timestamp.map(|created| after(created, ADOPTION_DELAY_SECONDS));
        let wait = until.filter(|until| is_full && *until > set.now);
        waits.extend(wait);
        pod.is_active() && wait.is_none()
    });
    waits.into_iter().for_each(|until| draft.requeue_at(until));
    owned
}

/// The Pods that are cheapest to lose come first, in upstream's order.
fn sort_for_deletion(pods: &mut [OwnedPod]) {
    let mut pods_per_node: BTreeMap<&str, usize> = BTreeMap::new();
    pods.iter().for_each(|pod| *pods_per_node.entry(pod.node()).or_default() += 1);
    pods.sort_by_cached_key(|pod| {
        let cost: i32 = pod.metadata().annotations.get(DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0);
        let on_same_node = pods_per_node.get(pod.node()).copied();
        let ready_since = pod.readiness_changed().filter(|_| pod.is_ready());
        let restarts = pod.containers().map(|container| container.restart_count).max().unwrap_or(0);
        (pod.progress(), cost, Reverse((on_same_node, ready_since, restarts, pod.metadata().creation_timestamp)))
    });
}
