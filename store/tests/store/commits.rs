use std::io;

use kicksled_store::disk::{Batch, Contents, Disk};
use kicksled_store::{Guard, Prefix, Refusal, Retention, Revision, Store, Transaction, Writer};

use crate::text::*;

fn revisions(outcomes: Vec<kicksled_store::Outcome<String>>) -> Vec<Option<u64>> {
    outcomes.into_iter().map(|outcome| outcome.ok().map(|change| change.revision.0)).collect()
}

#[test]
fn every_change_has_a_revision_of_its_own_and_a_refusal_takes_none() {
    let mut writer = in_memory(Retention::default());
    let batch = [put("pods/a", "1"), put("services/a", "1"), delete("pods/b"), delete("pods/a"), put("pods/a", "2")];

    assert_eq!(revisions(attempt(&mut writer, batch)), [Some(1), Some(2), None, Some(3), Some(4)]);
    assert_eq!(contents(writer.snapshot()), ["pods/a=2@4", "services/a=1@2"]);
}

#[test]
fn a_guard_is_checked_against_the_earlier_commits_of_its_batch() {
    let guards = |writer: &Writer<String>| {
        let service = writer.snapshot().get(&key("services/x/web")).unwrap();
        [
            (Guard::Absent(key("services/x/new")), vec![put("services/x/new", "")]),
            (Guard::unchanged(service), vec![put("services/x/web", "2")]),
            (Guard::same(service), vec![delete("services/x/web"), put("services/x/web", "1")]),
            (Guard::NothingUnder(Prefix::scope("pods", "x")), vec![put("pods/x/a", "")]),
            (Guard::NothingWith(Prefix::collection("pods"), "#ip".into()), vec![put("pods/y/a", "#ip")]),
        ]
    };
    for case in 0..5 {
        let mut writer = in_memory(Retention::default());
        write(&mut writer, [put("services/x/web", "1 #ip"), put("pods/x-other/a", "")]);
        let (guard, rival) = guards(&writer)[case].clone();
        let commit = guarded(put("endpoints/x/web", ""), guard.clone());

        let outcomes = attempt(&mut writer, [vec![commit.clone()], rival, vec![commit]].concat());

        assert!(outcomes[0].is_ok(), "{guard:?}");
        assert_eq!(outcomes.last().unwrap().as_ref().unwrap_err(), &Refusal::Guard(guard));
    }
}

#[test]
fn a_transaction_makes_all_of_its_writes_or_none() {
    let mut writer = in_memory(Retention::default());
    write(&mut writer, [put("services/a", "!ip")]);
    let after_a_put = |last| Transaction { writes: vec![put("pods/a", "#web !port cpu=1"), last] };
    let stale = guarded(put("pods/b", ""), Guard::Absent(key("services/a")));

    for last in [stale, delete("pods/b"), put("pods/b", "!ip"), put("pods/b", "!port"), put("pods/a", "")] {
        assert_eq!(revisions(attempt(&mut writer, [after_a_put(last)])), [None, None]);
    }
    let handover = Transaction { writes: vec![delete("services/a"), put("services/b", "!ip")] };
    let outcomes = attempt(&mut writer, [after_a_put(delete("pods/b")), handover]);

    assert_eq!(revisions(outcomes), [None, None, Some(2), Some(3)]);
    assert_eq!(contents(writer.snapshot()), ["services/b=!ip@3"]);
    assert_eq!((writer.snapshot().sum("cpu"), writer.snapshot().holder("!port")), (0, None));
}

#[test]
fn a_bounded_sum_counts_the_whole_transaction_and_may_always_be_lowered() {
    let mut writer = in_memory(Retention::default());
    let mut lands = |sum: &str, limit, writes: &[(&str, &str)]| {
        let writes = writes.iter().map(|(at, text)| guarded(put(at, text), Guard::AtMost(sum.into(), limit)));
        attempt(&mut writer, [Transaction { writes: writes.collect() }])[0].is_ok()
    };

    assert!(!lands("cpu", 5, &[("pods/a", "cpu=3"), ("pods/b", "cpu=3")]));
    assert!(lands("cpu", 5, &[("pods/a", "cpu=3"), ("pods/b", "cpu=2")]));
    assert!(!lands("cpu", 5, &[("pods/b", "cpu=3")]));
    assert!(lands("cpu", 5, &[("pods/b", "cpu=4"), ("pods/a", "cpu=1")]));
    assert!(lands("cpu", 1, &[("pods/b", "cpu=2")]));
    assert!(lands("pods", 3, &[("pods/c", "")]));
    assert!(!lands("pods", 3, &[("pods/d", "")]));
    assert_eq!([2, 4, 5].map(|at| writer.snapshot().at(Revision(at)).unwrap().sum("cpu")), [5, 5, 3]);
}

#[test]
fn an_update_leaves_an_entry_the_same_one() {
    let mut writer = in_memory(Retention::default());
    write(&mut writer, [put("services/web", "1")]);
    let same = Guard::same(writer.snapshot().get(&key("services/web")).unwrap());

    write(&mut writer, [put("services/web", "2")]);

    assert!(same.holds(writer.snapshot()));
}

#[test]
fn a_unique_key_has_one_holder_and_goes_with_it() {
    let mut writer = in_memory(Retention::default());
    let outcomes = attempt(&mut writer, [put("services/a", "!ip"), put("services/b", "!port !ip")]);
    assert_eq!(
        outcomes[1].as_ref().unwrap_err(),
        &Refusal::Taken { unique_key: "!ip".into(), holder: key("services/a") }
    );
    assert_eq!(writer.snapshot().holder("!port"), None);

    write(&mut writer, [put("services/a", "!ip again"), put("services/a", "!other"), put("services/b", "!ip")]);
    write(&mut writer, [delete("services/a")]);

    assert_eq!(writer.snapshot().holder("!ip"), Some(&key("services/b")));
    assert_eq!(writer.snapshot().holder("!other"), None);
}

#[test]
fn the_index_follows_the_entries_and_the_rarest_term_is_searched() {
    let mut writer = in_memory(Retention::default());
    write(&mut writer, [put("pods/x/a", "#web #v1"), put("pods/x/b", "#web #v1"), put("pods/y/c", "#web #v2")]);
    write(&mut writer, [put("pods/x/b", "#web #v2")]);
    let found = |prefix, terms: &[&str]| -> Vec<String> {
        let entries = writer.snapshot().with_rarest(&prefix, terms.iter().map(|term| term.to_string()));
        entries.iter().map(|entry| entry.key.name().to_owned()).collect()
    };

    assert_eq!(found(Prefix::collection("pods"), &["#v2"]), ["b", "c"]);
    assert_eq!(found(Prefix::scope("pods", "x"), &["#web", "#v1"]), ["a"]);
    assert_eq!(found(Prefix::scope("pods", "x"), &[]), ["a", "b"]);
    assert_eq!(found(Prefix::collection("pod"), &["#web"]), [""; 0]);
}

/// Fails its second write only.
struct Flaky(u32);

impl Disk for Flaky {
    fn write(&mut self, _: &Batch<'_>) -> io::Result<()> {
        self.0 += 1;
        if self.0 == 2 { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

#[tokio::test]
async fn after_a_failed_write_nothing_of_it_is_shown_and_nothing_more_is_taken() {
    let writer = Writer::load(Box::new(Flaky(0)), Contents::default(), decode, Retention::default()).unwrap();
    let store = Store::start(writer).unwrap();
    store.commit(put("pods/a", "1")).await.unwrap();

    let failure = store.commit(put("pods/a", "2")).await.unwrap_err();

    assert!(matches!(failure, Refusal::DiskFailed(_)));
    assert_eq!(store.commit(put("pods/b", "1")).await.unwrap_err(), failure);
    assert_eq!(store.failure(), Some(&failure));
    assert_eq!(contents(&store.snapshot()), ["pods/a=1@1"]);
}

struct Panicking;

impl Disk for Panicking {
    fn write(&mut self, _: &Batch<'_>) -> io::Result<()> {
        panic!("on purpose")
    }
}

#[tokio::test]
async fn a_panic_in_the_writer_is_reported_as_a_failure_and_every_write_is_refused() {
    let writer = Writer::load(Box::new(Panicking), Contents::default(), decode, Retention::default()).unwrap();
    let store = Store::start(writer).unwrap();

    for name in ["pods/a", "pods/b"] {
        assert_eq!(store.commit(put(name, "1")).await.unwrap_err(), Refusal::WriterCrashed);
        assert_eq!(store.failure(), Some(&Refusal::WriterCrashed));
    }
    assert_eq!(contents(&store.snapshot()), [""; 0]);
}

/// Tells the test the size of each batch, and holds it until told to go on.
struct Held(tokio::sync::mpsc::UnboundedSender<usize>, std::sync::mpsc::Receiver<()>);

impl Disk for Held {
    fn write(&mut self, batch: &Batch<'_>) -> io::Result<()> {
        self.0.send(batch.append.len()).unwrap();
        self.1.recv().map_err(io::Error::other)
    }
}

#[tokio::test]
async fn a_write_is_invisible_until_it_is_synced_and_those_that_wait_share_the_next_sync() {
    let ((tell, mut sizes), (go_on, gate)) = (tokio::sync::mpsc::unbounded_channel(), std::sync::mpsc::channel());
    let writer = Writer::load(Box::new(Held(tell, gate)), Contents::default(), decode, Retention::default()).unwrap();
    let store = Store::start(writer).unwrap();
    let start = |name: &str| {
        let (store, commit) = (store.clone(), put(&format!("pods/{name}"), ""));
        tokio::spawn(async move { store.commit(commit).await.unwrap().revision })
    };

    let first = start("first");
    assert_eq!(sizes.recv().await, Some(1));
    let later = ["a", "b", "c"].map(start);
    tokio::task::yield_now().await;
    assert_eq!(store.snapshot().revision(), Revision(0));
    assert!(!first.is_finished());

    go_on.send(()).unwrap();
    assert_eq!(first.await.unwrap(), Revision(1));
    assert_eq!(sizes.recv().await, Some(3));
    assert_eq!(store.snapshot().revision(), Revision(1));
    go_on.send(()).unwrap();
    for commit in later {
        assert!(commit.await.unwrap() <= store.snapshot().revision());
    }
}

#[tokio::test]
async fn a_closed_store_refuses_commits() {
    let store = Store::start(in_memory(Retention::default())).unwrap();
    store.close();

    assert_eq!(store.commit(put("pods/a", "")).await.unwrap_err(), Refusal::Closed);
}
