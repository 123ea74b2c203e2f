//! The finalizer that holds a Job's Pod until it has been [counted](super::tally).
//!
//! The Job removes it then. [`JobTracking`] removes it from the Pods that no Job will ever count, which could otherwise
//! never be deleted.

use jiff::Timestamp;
use kicksled_apiserver::registry::Write;
use kicksled_model::api::{Job, ObjectMeta, Pod, Resource};
use kicksled_model::index;
use kicksled_model::views::PartialObjectMetadata;
use kicksled_store::{Guard, Key, Prefix};

use super::{JOB, ending};
use crate::framework::references::controller;
use crate::framework::writes::remove_finalizer;
use crate::workloads::owned_pod::OwnedPod;
use crate::{Controller, Entry, Plan, Snapshot, Watches};

const FINALIZER: &str = "batch.kubernetes.io/job-tracking";

pub(crate) fn track(pod: &mut ObjectMeta) {
    pod.finalizers.retain(|other| other != FINALIZER);
    pod.finalizers.push(FINALIZER.into());
}

pub(super) fn untrack(pod: &Entry) -> Write {
    remove_finalizer(pod, FINALIZER)
}

pub(super) fn is_tracked(pod: &OwnedPod) -> bool {
    pod.entry.value.has_finalizers() && pod.metadata().finalizers.iter().any(|finalizer| finalizer == FINALIZER)
}

pub(crate) struct JobTracking;

impl Controller for JobTracking {
    fn name(&self) -> &'static str {
        "job-tracking"
    }

    fn switch(&self) -> Option<&'static str> {
        Some(JOB.controller)
    }

    fn watches(&self) -> Watches {
        Watches::default().map(Pod::COLLECTION, if_tracked).listed_at_start().map(JOB.collection, pods_left_uncounted)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let Some(pod) = cluster.get(key) else { return Plan::nothing() };
        let finalizers = pod.value.view::<PartialObjectMetadata>().metadata.finalizers;
        if finalizers.iter().all(|it| it != FINALIZER) || JOB.controller_of(cluster, pod).is_some_and(is_counting) {
            return Plan::nothing();
        }
        let mut write = untrack(pod);
        write.guards.extend(JOB.controlling(pod).map(|job| Guard::as_seen(cluster, &job)));
        Plan::of([write])
    }
}

fn if_tracked(_: &Snapshot, pod: &Entry) -> Vec<Key> {
    // Another workload's Pods come in thousands, and need not be read until the finalizer is in their way.
    let may_be_ours = || controller(pod).is_none_or(|owner| owner.kind == JOB.type_name);
    let may_be_tracked = pod.value.has_finalizers() && (may_be_ours() || pod.has_term(&index::held_by(FINALIZER)));
    Vec::from_iter(may_be_tracked.then(|| pod.key.clone()))
}

fn pods_left_uncounted(cluster: &Snapshot, job: &Entry) -> Vec<Key> {
    let (uid, pods) = (job.value.uid(), Prefix::scope(Pod::COLLECTION, job.key.scope()));
    if cluster.get(&job.key).is_some_and(|current| current.value.uid() == uid && is_counting(current)) {
        return Vec::new();
    }
    cluster.with(&pods, &index::owned_by(uid)).map(|pod| pod.key.clone()).collect()
}

fn is_counting(job: &Entry) -> bool {
    !job.value.is_deleting() && ending(&Job::read(&job.value)).is_none()
}
