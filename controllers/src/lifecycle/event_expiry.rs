//! Deletes an Event an hour after its last write. Upstream leaves that to a lease in etcd. Here each Event has a timer
//! in the runner, so nothing is polled, and a cluster with no Events never wakes.

use jiff::{SignedDuration, Timestamp};
use kicksled_store::{Key, Revision};
use serde_json::Value;

use crate::machinery::events::EVENTS;
use crate::machinery::itself_if_in;
use crate::machinery::writes::delete;
use crate::{Controller, Entry, Plan, Snapshot};

const TIME_TO_LIVE: SignedDuration = SignedDuration::from_hours(1);

pub(crate) struct EventExpiry;

impl Controller for EventExpiry {
    fn name(&self) -> &'static str {
        "event-ttl"
    }

    fn starts_from(&self) -> Option<&[&str]> {
        Some(&[EVENTS])
    }

    fn concerns(&self, _: &Snapshot, entry: &Entry) -> Vec<Key> {
        itself_if_in(EVENTS, entry)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(entry) = cluster.get(key).filter(|entry| !entry.value.is_deleting()) else { return Plan::nothing() };
        let written = time_of_update(cluster, entry).or_else(|| stated_time(entry, now));
        match written.and_then(|written| written.checked_add(TIME_TO_LIVE).ok()).filter(|end| *end > now) {
            Some(end) => Plan { again_at: Some(end), ..Plan::nothing() },
            None => Plan::of([delete(entry)]),
        }
    }
}

/// No field need show an update, but the history does. It still reaches back that far when the timer is first set.
fn time_of_update(cluster: &Snapshot, entry: &Entry) -> Option<Timestamp> {
    let change = cluster.changes_after(Revision(entry.revision.0.saturating_sub(1))).ok()?.next()?;
    change.before.as_ref().and(change.time.try_into().ok())
}

/// The latest time at which the Event itself says that it was written. One in the future cannot be true.
fn stated_time(entry: &Entry, now: Timestamp) -> Option<Timestamp> {
    let event: Value = entry.value.view();
    let metadata = &event["metadata"];
    let managed = metadata["managedFields"].as_array().into_iter().flatten().map(|manager| &manager["time"]);
    let own = [&metadata["creationTimestamp"], &event["lastTimestamp"], &event["series"]["lastObservedTime"]];
    managed.chain(own).filter_map(|time| time.as_str()?.parse().ok()).filter(|time| *time <= now).max()
}
