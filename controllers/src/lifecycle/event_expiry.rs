//! Deletes an Event an hour after its last write. Upstream leaves that to a lease in etcd. Here each Event has a timer
//! in the runner, so nothing is polled, and a cluster with no Events never wakes.

use jiff::{SignedDuration, Timestamp};
use kicksled_model::json::items;
use kicksled_store::Key;
use serde_json::Value;

use crate::machinery::events::EVENTS;
use crate::machinery::writes::delete;
use crate::{Controller, Entry, Plan, Snapshot, Watches};

const TIME_TO_LIVE: SignedDuration = SignedDuration::from_hours(1);

pub(crate) struct EventExpiry;

impl Controller for EventExpiry {
    fn name(&self) -> &'static str {
        "event-ttl"
    }

    fn watches(&self) -> Watches {
        Watches::of(EVENTS)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(entry) = cluster.get(key).filter(|entry| !entry.value.is_deleting()) else { return Plan::nothing() };
        match last_written(entry, now)
            .and_then(|written| written.checked_add(TIME_TO_LIVE).ok())
            .filter(|end| *end > now)
        {
            Some(end) => Plan { requeue_at: Some(end), ..Plan::nothing() },
            None => Plan::of([delete(entry)]),
        }
    }
}

/// The latest time at which the Event itself says that it was written. The server's times in its metadata count even
/// if they are in the future, as they are after the clock has been set back. A client's do not.
fn last_written(entry: &Entry, now: Timestamp) -> Option<Timestamp> {
    let event: Value = entry.value.view();
    let parse = |time: &Value| time.as_str()?.parse::<Timestamp>().ok();
    let managed = items(&event["metadata"]["managedFields"]).map(|manager| &manager["time"]);
    let recorded = managed.chain([&event["metadata"]["creationTimestamp"]]).filter_map(parse);
    let stated = [&event["lastTimestamp"], &event["series"]["lastObservedTime"]].into_iter().filter_map(parse);
    recorded.chain(stated.filter(|time| *time <= now)).max()
}
