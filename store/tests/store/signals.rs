use std::time::Duration;

use kicksled_store::{Cursor, Interest, OutOfRange, Prefix, Retention, Signal, Store};

use crate::text::*;

async fn wakes(signal: &Signal<String>) -> bool {
    tokio::time::timeout(Duration::from_secs(1), signal.changed()).await.is_ok()
}

/// The keys of the changes that a watcher would now be told of.
fn read(signal: &mut Signal<String>, cursor: &mut Cursor) -> Result<Vec<String>, OutOfRange> {
    let (snapshot, lull) = signal.look();
    cursor.leap(lull);
    std::iter::from_fn(|| cursor.next(&snapshot).transpose()).map(|change| Ok(change?.key.to_string())).collect()
}

fn watch(store: &Store<String>, scope: &str) -> (Signal<String>, Cursor) {
    let signal = store.signal(Interest::Under(Prefix::scope("pods", scope)));
    (signal, Cursor::new(&store.snapshot(), "pods", store.snapshot().revision()).unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_change_wakes_only_the_watchers_of_its_collection_its_scope_and_its_key() {
    let store = Store::start(in_memory(Retention::default())).unwrap();
    let interests = [
        (Interest::Under(Prefix::collection("pods")), true),
        (Interest::Under(Prefix::scope("pods", "shop")), true),
        (Interest::Only(key("pods/shop/web")), true),
        (Interest::Under(Prefix::collection("services")), false),
        (Interest::Under(Prefix::scope("pods", "sho")), false),
        (Interest::Only(key("pods/shop/we")), false),
    ];
    let signals = interests.clone().map(|(interest, _)| store.signal(interest));

    store.commit(put("pods/shop/web", "")).await.unwrap();

    for (signal, (interest, is_woken)) in signals.iter().zip(interests) {
        assert_eq!(wakes(signal).await, is_woken, "{interest:?}");
    }
}

#[tokio::test]
async fn a_watcher_sleeps_through_a_whole_history_of_other_peoples_changes() {
    let store = Store::start(in_memory(keeping(3))).unwrap();
    let (mut signal, mut cursor) = watch(&store, "quiet");

    for at in ["pods/busy/a"; 10].into_iter().chain(["pods/quiet/a", "pods/quiet/b"]) {
        store.commit(put(at, "")).await.unwrap();
    }

    assert_eq!(read(&mut signal, &mut cursor).unwrap(), ["pods/quiet/a", "pods/quiet/b"]);
}

#[tokio::test]
async fn a_watcher_whose_own_change_has_left_the_history_gets_an_error() {
    let store = Store::start(in_memory(keeping(3))).unwrap();
    let (mut signal, mut cursor) = watch(&store, "quiet");

    for at in ["pods/quiet/a"].into_iter().chain(["pods/busy/a"; 10]) {
        store.commit(put(at, "")).await.unwrap();
    }

    assert!(matches!(read(&mut signal, &mut cursor), Err(OutOfRange::Compacted { .. })));
}

#[tokio::test]
async fn a_cursor_that_starts_before_its_signal_skips_nothing() {
    let store = Store::start(in_memory(Retention::default())).unwrap();
    let (_, mut cursor) = watch(&store, "quiet");
    store.commit(put("pods/quiet/a", "")).await.unwrap();
    let (mut signal, _) = watch(&store, "quiet");
    store.commit(put("services/quiet/a", "")).await.unwrap();

    assert_eq!(read(&mut signal, &mut cursor).unwrap(), ["pods/quiet/a"]);
}

#[tokio::test(start_paused = true)]
async fn with_many_watchers_the_first_change_after_a_quiet_time_is_not_delayed_and_the_next_is() {
    let store = Store::start(in_memory(Retention::default())).unwrap();
    let mut crowd = [(); 100].map(|()| watch(&store, "busy").0);

    let mut waits = Vec::new();
    for _ in 0..2 {
        crowd[0].look();
        store.commit(put("pods/busy/a", "")).await.unwrap();
        let began = tokio::time::Instant::now();
        crowd[0].changed().await;
        waits.push(began.elapsed());
    }

    assert_eq!(waits, [Duration::ZERO, Duration::from_millis(10)]);
}
