//! Deletes an Event an hour after its last write. Upstream leaves that to a lease in etcd. Here each Event has a timer
//! in the runner, so nothing is polled, and a cluster with no Events never wakes.

use jiff::{SignedDuration, Timestamp};
use kicksled_model::api::{Event, Resource};
use kicksled_store::Key;
use serde::Deserialize;

use crate::framework::events::EVENTS;
use crate::framework::writes::delete;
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
        let expiry = last_written(entry, now).and_then(|written| written.checked_add(TIME_TO_LIVE).ok());
        match expiry.filter(|end| *end > now) {
            Some(end) => Plan { requeue_at: Some(end), ..Plan::nothing() },
            None => Plan::of([delete(entry)]),
        }
    }
}

/// The latest time at which the Event itself says that it was written. The server's times in its metadata count even
/// if they are in the future, as they are after the clock has been set back. A client's do not.
fn last_written(entry: &Entry, now: Timestamp) -> Option<Timestamp> {
    let event = Event::read(&entry.value);
    let Managers { metadata } = entry.value.view();
    let managed = metadata.managed_fields.into_iter().filter_map(|it| it.time?.parse().ok());
    let stated = event.last_timestamp.into_iter().chain(event.series.and_then(|it| Some(it.last_observed_time?.0)));
    managed.chain(event.metadata.creation_timestamp).chain(stated.filter(|time| *time <= now)).max()
}

/// The times in `managedFields`, which the generated types leave out.
#[derive(Deserialize)]
struct Managers {
    metadata: ManagedFields,
}

#[derive(Deserialize)]
struct ManagedFields {
    #[serde(default, rename = "managedFields")]
    managed_fields: Vec<Manager>,
}

#[derive(Deserialize)]
struct Manager {
    time: Option<String>,
}
