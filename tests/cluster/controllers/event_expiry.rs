//! Events go an hour after their last write.

use jiff::SignedDuration;
use kicksled_apiserver::registry::Action;
use kicksled_model::patch::Patch;
use kicksled_store::{Key, Retention};
use serde_json::json;

use super::stepped::{START, Stepped};
use crate::harness::named;

/// With an Event from minute 0, and a history of two changes.
fn cluster() -> Stepped {
    let mut cluster = Stepped::keeping(Retention { changes: 2, ..Retention::default() }, |name| name == "event-ttl");
    // Applied, so that it has `managedFields`, as any client's object does.
    let metadata = json!({"name": "news"});
    let config =
        json!({"apiVersion": "v1", "kind": "Event", "metadata": metadata, "involvedObject": {"namespace": "default"}});
    cluster.write(Key::new("events", "default", "news"), Action::Apply { config, force: false });
    cluster
}

fn has_event_at(cluster: &mut Stepped, minute: i64) -> bool {
    !cluster.wake_at(60 * minute).all("events").is_empty()
}

#[test]
fn an_event_has_one_timer_and_leaves_none_behind() {
    let mut cluster = cluster();

    assert_eq!(cluster.next_timer(), Some(START + SignedDuration::from_mins(60)));
    assert_eq!([59, 60].map(|minute| has_event_at(&mut cluster, minute)), [true, false]);
    assert_eq!(cluster.next_timer(), None);
}

#[test]
fn an_update_gives_an_event_a_new_hour_though_the_history_forgets_it() {
    let mut cluster = cluster();

    cluster.at(60 * 30);
    cluster.write(Key::new("events", "default", "news"), Action::Patch(Patch::Merge(json!({"count": 2}))));
    cluster.at(60 * 40);
    for name in ["a", "b", "c", "d"] {
        cluster.write(Key::new("namespaces", "", name), Action::Create(named(name)));
    }

    assert_eq!([89, 90].map(|minute| has_event_at(&mut cluster, minute)), [true, false]);
}

#[test]
fn an_event_stays_when_the_clock_is_set_back() {
    let mut cluster = cluster();

    assert_eq!([-600, 59, 60].map(|minute| has_event_at(&mut cluster, minute)), [true, true, false]);
}
