//! Deletes a Job, with its Pods, `ttlSecondsAfterFinished` after it has ended.

use jiff::Timestamp;
use kicksled_model::api::{Job, Resource};
use kicksled_store::Key;

use super::counts::after;
use super::job::{JOB, ending, kept_until};
use crate::framework::writes::delete_propagating;
use crate::{Controller, Plan, Snapshot, Watches};

pub(super) struct JobExpiry;

impl Controller for JobExpiry {
    fn name(&self) -> &'static str {
        "ttl-after-finished"
    }

    fn watches(&self) -> Watches {
        Watches::of(JOB.collection)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(entry) = cluster.get(key).filter(|entry| !entry.value.is_deleting()) else { return Plan::nothing() };
        let job = Job::read(&entry.value);
        let ended = ending(&job).and_then(|condition| condition.last_transition_time);
        let ttl = ended.zip(job.spec.ttl_seconds_after_finished);
        match ttl.map(|(ended, seconds)| after(ended, seconds.into()).max(kept_until(&job))) {
            Some(expiry) if expiry <= now => Plan::of([delete_propagating(entry, "Foreground")]),
            expiry => Plan { requeue_at: expiry, ..Plan::nothing() },
        }
    }
}
