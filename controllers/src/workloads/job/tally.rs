//! Counting each finished Pod exactly once, though it may be deleted at any moment.
//!
//! The count is in the Job and the evidence in the Pod, and either write may lose a race. So it takes three plans, each
//! safe to repeat, while a [finalizer](super::tracking) keeps the Pod from going:
//!
//! | The Pod is | In `uncountedTerminatedPods` | So the plan |
//! |---|---|---|
//! | finished and tracked | no | lists its uid |
//! | finished and tracked | yes | removes the finalizer |
//! | no longer tracked, or gone | yes | removes the uid, and adds one to the count |
//!
//! An index can be put in a set twice without harm, so successes of an indexed Job need no such list.

use std::collections::{BTreeMap, BTreeSet};

use kicksled_model::api::{Job, UncountedTerminatedPods};

use super::indexes::{Indexes, index_of, is_indexed};
use super::outcome::Outcome;
use super::policy;
use super::tracking::{is_tracked, untrack};
use crate::workloads::Draft;
use crate::workloads::counts::{clamp32, count, count32};
use crate::workloads::draft::MAX_BATCH;
use crate::workloads::owned_pod::OwnedPod;

/// All that has finished so far, whichever stage of being counted it is at.
pub(super) struct Tally {
    pub succeeded: i64,
    pub failed: i64,
    pub completed_indexes: Indexes,
    pub failed_indexes: Indexes,
    /// Whether the status has it all, and no Pod is tracked any longer.
    pub is_final: bool,
}

/// One of the two counts, with the uids that are on their way into it.
struct Counter<'a> {
    counted: i32,
    listed: BTreeSet<&'a str>,
}

impl<'a> Counter<'a> {
    fn new(counted: i32, uncounted: &'a [String], tracked: &BTreeSet<&str>) -> Self {
        let uids = uncounted.iter().map(String::as_str);
        let (listed, released): (BTreeSet<_>, BTreeSet<_>) = uids.partition(|uid| tracked.contains(uid));
        Self { counted: counted.saturating_add(count32(released)), listed }
    }

    fn total(&self) -> i64 {
        i64::from(self.counted) + count(&self.listed)
    }
}

impl Tally {
    pub(super) fn update(job: &mut Job, pods: &[OwnedPod], outcome: Option<&Outcome>, draft: &mut Draft) -> Self {
        let tracked = || pods.iter().filter(|pod| is_tracked(pod));
        let uids = tracked().map(|pod| pod.entry.value.uid()).collect();
        let (status, uncounted) = (&job.status, job.status.uncounted_terminated_pods.clone().unwrap_or_default());
        let mut succeeded = Counter::new(status.succeeded, &uncounted.succeeded, &uids);
        let mut failed = Counter::new(status.failed, &uncounted.failed, &uids);
        let stored = [&status.completed_indexes, status.failed_indexes.as_deref().unwrap_or_default()]
            .map(|list| Indexes::read(job, list));
        let [completed_indexes, failed_indexes] = update_indexes(job, pods, stored.clone());
        let was_decided = |index| stored.iter().any(|indexes| indexes.contains(index));
        let attempts = latest_attempts(job, pods);

        let mut released = Vec::new();
        for pod in tracked() {
            let (uid, index) = (pod.entry.value.uid(), index_of(job, pod));
            let has_invalid_index = is_indexed(job) && index.is_none();
            // A Pod's finalizer is removed only once the stored status lists it, so never by the plan that lists it.
            let is_recorded = if succeeded.listed.contains(uid) {
                true
            } else if pod.has_ended_as("Succeeded") && !failed.listed.contains(uid) {
                if is_indexed(job) {
                    index.is_none_or(was_decided)
                } else {
                    succeeded.listed.insert(uid);
                    false
                }
            } else if failed.listed.contains(uid) || policy::has_failed(job, pod) {
                let counts = !has_invalid_index && policy::action(job, pod) != "Ignore";
                let is_newly_listed = counts && failed.listed.insert(uid);
                // It holds its index's count of failures until its successor has taken that over.
                let is_needed = |index| !was_decided(index) && attempts.get(&index) == Some(&attempt(pod));
                !is_newly_listed && (outcome.is_some() || !index.is_some_and(is_needed))
            } else if pod.is_deleting() {
                // A Pod that is stopped because the Job has succeeded is no failure.
                outcome.is_some_and(|outcome| outcome.is_success)
            } else {
                false
            };
            released.extend(is_recorded.then_some(pod.entry));
        }
        released.into_iter().take(MAX_BATCH).for_each(|pod| draft.write(untrack(pod)));

        if is_indexed(job) {
            succeeded.counted = clamp32(completed_indexes.len());
            job.status.completed_indexes = completed_indexes.to_string();
        }
        if job.spec.backoff_limit_per_index.is_some() {
            job.status.failed_indexes = Some(failed_indexes.to_string());
        }
        (job.status.succeeded, job.status.failed) = (succeeded.counted, failed.counted);
        let list = |counter: &Counter| counter.listed.iter().map(|uid| uid.to_string()).collect();
        job.status.uncounted_terminated_pods =
            Some(UncountedTerminatedPods { succeeded: list(&succeeded), failed: list(&failed) });
        let is_final = uids.is_empty();
        Self { succeeded: succeeded.total(), failed: failed.total(), completed_indexes, failed_indexes, is_final }
    }
}

/// The completed indexes and the failed ones.
fn update_indexes(job: &Job, pods: &[OwnedPod], [mut completed, mut failed]: [Indexes; 2]) -> [Indexes; 2] {
    let limit = job.spec.backoff_limit_per_index.map(i64::from);
    for pod in pods.iter().filter(|pod| is_tracked(pod)) {
        let Some(index) = index_of(job, pod).filter(|it| !completed.contains(*it) && !failed.contains(*it)) else {
            continue;
        };
        let is_last =
            |limit| policy::failures_at_index(job, pod).counted > limit || policy::action(job, pod) == "FailIndex";
        if pod.has_ended_as("Succeeded") {
            completed.insert(index, index);
        } else if policy::has_failed(job, pod) && limit.is_some_and(is_last) {
            failed.insert(index, index);
        }
    }
    [completed, failed]
}

/// For each index, the number of its latest attempt. Empty unless the Job counts failures by index.
fn latest_attempts(job: &Job, pods: &[OwnedPod]) -> BTreeMap<i64, i64> {
    let mut attempts = BTreeMap::new();
    for pod in pods.iter().filter(|_| job.spec.backoff_limit_per_index.is_some()) {
        if let Some(latest) = index_of(job, pod).map(|index| attempts.entry(index).or_default()) {
            *latest = attempt(pod).max(*latest);
        }
    }
    attempts
}

fn attempt(pod: &OwnedPod) -> i64 {
    policy::failures_before(pod).total()
}
