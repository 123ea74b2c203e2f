use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use kicksled_store::{Activity, PlannedStep, Retention, Revision, Store};

use crate::text::*;

const TIMEOUT: Duration = Duration::from_secs(60);

fn is_waiting(future: std::pin::Pin<&mut impl Future>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

#[tokio::test]
async fn the_barrier_waits_for_what_a_subscribers_write_leads_to_but_not_for_other_writers() {
    let store = Store::start(in_memory(Retention::default())).unwrap();
    let (controller, proxy) = (store.subscribe("controller"), store.subscribe("proxy"));
    store.commit(put("services/a", "")).await.unwrap();
    let mut settled = pin!(store.settled(TIMEOUT));
    proxy.report(Revision(1), Activity::Idle);
    assert!(is_waiting(settled.as_mut()));

    controller.wrote(store.commit(put("endpoints/a", "")).await.unwrap().revision);
    controller.report(Revision(2), Activity::Idle);
    assert!(is_waiting(settled.as_mut()));

    store.commit(put("leases/a", "")).await.unwrap();
    proxy.report(Revision(2), Activity::Idle);
    assert_eq!(settled.await.unwrap(), Revision(2));
}

#[tokio::test]
async fn an_unwatched_change_neither_wakes_a_subscriber_nor_holds_the_barrier_nor_leaves_it_behind_the_history() {
    let store = Store::start(in_memory(keeping(2))).unwrap();
    let mut proxy = store.subscribe("proxy");
    proxy.watch_only(&["services"]);
    proxy.report(Revision(0), Activity::Idle);

    store.commit_all(vec![put("leases/a", ""); 5]).await;
    assert!(is_waiting(pin!(proxy.changed())));
    assert_eq!(store.settled(TIMEOUT).await.unwrap(), Revision(5));
    assert_eq!(store.subscriber_statuses()[0].read, Revision(5));

    store.commit_all(vec![put("services/a", ""), put("leases/a", "")]).await;
    assert!(!is_waiting(pin!(proxy.changed())) && is_waiting(pin!(store.settled(TIMEOUT))));
    let (snapshot, position) = (proxy.snapshot(), proxy.bookmark().advance(Revision(0)));
    assert_eq!((position, snapshot.compacted()), (Revision(5), Revision(5)));
    assert!(is_waiting(pin!(proxy.changed())));
}

#[tokio::test]
async fn a_hint_is_work_until_it_has_been_taken_and_reported_done() {
    let store = Store::start(in_memory(Retention::default())).unwrap();
    let mut events = store.subscribe("events");
    events.report(Revision(0), Activity::Idle);

    events.hints().look_at(key("services/a"));
    let mut settled = pin!(store.settled(TIMEOUT));
    assert!(is_waiting(settled.as_mut()));
    events.changed().await;
    assert_eq!(Vec::from_iter(events.take_hints()), [key("services/a")]);
    assert!(is_waiting(settled.as_mut()));

    events.report(Revision(0), Activity::Idle);
    assert_eq!(settled.await.unwrap(), Revision(0));
}

#[tokio::test(start_paused = true)]
async fn at_the_deadline_those_who_are_not_done_are_named() {
    let store = Store::start(in_memory(Retention::default())).unwrap();
    store.subscribe("done").report(Revision(0), Activity::Idle);
    store.subscribe("kubelet").report(Revision(0), Activity::Failing("no room".into()));
    store.subscribe("proxy");

    assert_eq!(
        store.settled(TIMEOUT).await.unwrap_err().to_string(),
        "not settled after 60s: kubelet is failing: no room; proxy is still at work, having read to revision 0 of 0"
    );
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_has_crashed_is_named_as_such() {
    let store = Store::start(in_memory(Retention::default())).unwrap();
    let subscriber = store.subscribe("proxy");

    let crash = tokio::spawn(async move {
        subscriber.report(Revision(0), Activity::Idle);
        panic!("on purpose");
    });

    assert!(crash.await.is_err());
    assert!(store.settled(TIMEOUT).await.unwrap_err().to_string().ends_with("proxy is failing: it has crashed"));
}

#[tokio::test]
async fn a_pause_waits_until_the_subscriber_has_noticed_it_and_a_step_nobody_awaits_is_not_taken() {
    let store = Store::start(in_memory(Retention::default())).unwrap();
    let subscriber = store.subscribe("controller");
    let pause_gate = store.subscriber_statuses().remove(0).pause_gate;
    let planned_step =
        || PlannedStep { subjects: vec![key("services/a")], causes: vec![], changes: vec![], acts: vec![] };

    let mut pause = pin!(pause_gate.set(true));
    assert!(is_waiting(pause.as_mut()));
    assert!(subscriber.is_paused());
    pause.await;

    assert!(is_waiting(pin!(pause_gate.step())));
    assert!(subscriber.offer(Some(planned_step())).is_none());
    subscriber.report(Revision(0), Activity::Paused);
    assert!(is_waiting(pin!(store.settled(TIMEOUT))));
    assert_eq!(store.at_rest(TIMEOUT).await.unwrap(), Revision(0));

    let mut step = pin!(pause_gate.step());
    assert!(is_waiting(step.as_mut()));
    subscriber.offer(Some(planned_step())).unwrap().done(planned_step());
    assert_eq!(step.await.unwrap().subjects, [key("services/a")]);
    assert!(is_waiting(pin!(store.at_rest(TIMEOUT))));
}
