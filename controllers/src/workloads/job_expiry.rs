//! Deletes a Job, with its Pods, `ttlSecondsAfterFinished` after it has ended.

use jiff::Timestamp;
use kicksled_store::Key;
use serde_json::Value;

use super::fields::{after, moment};
use super::job::{JOB, ending, kept_until};
use crate::machinery::writes::delete_propagating;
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
        let job: Value = entry.value.view();
        let ended = ending(&job["status"]).and_then(|condition| moment(&condition["lastTransitionTime"]));
        let ttl = ended.zip(job["spec"]["ttlSecondsAfterFinished"].as_i64());
        match ttl.map(|(ended, seconds)| after(ended, seconds).max(kept_until(&job["status"]))) {
            Some(expiry) if expiry <= now => Plan::of([delete_propagating(entry, "Foreground")]),
            expiry => Plan { requeue_at: expiry, ..Plan::nothing() },
        }
    }
}
