//! The *complete* guarantee: a watch delivers every matching change once and in order, or ends with 410.

use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, WatchEvent, WatchParams};
use serde_json::json;

use crate::harness::{TestCluster, named, revision, text};

#[tokio::test]
async fn a_watch_with_no_revision_begins_with_what_exists() {
    let cluster = TestCluster::bare().await;
    let maps = cluster.config_maps();
    maps.create(named("a")).await;
    let current = maps.patch("a", json!({"data": {"x": "1"}})).await;

    let mut watch = maps.watch("").await;
    maps.within("kube-system").create(named("elsewhere")).await;
    maps.create(named("b")).await;

    let events = watch.take(2).await;
    assert_eq!(events, ["ADDED a", "ADDED b"]);
    assert_eq!(events[0].object, current);
}

#[tokio::test]
async fn initial_events_end_with_the_bookmark_that_informers_wait_for() {
    let cluster = TestCluster::bare().await;
    let head = revision(&cluster.config_maps().create(named("a")).await);
    let typed: Api<ConfigMap> = Api::default_namespaced(cluster.client());

    let watch = typed.watch(&WatchParams::streaming_lists(), "0").await.unwrap();
    cluster.config_maps().delete("a").await;

    let events: Vec<_> = watch.take(3).try_collect().await.unwrap();
    let [WatchEvent::Added(_), WatchEvent::Bookmark(end), WatchEvent::Deleted(_)] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!(end.metadata.annotations["k8s.io/initial-events-end"], "true");
    assert_eq!(end.metadata.resource_version, head.to_string());
}

#[tokio::test]
async fn an_object_that_enters_a_selection_is_added_and_one_that_leaves_is_deleted() {
    let cluster = TestCluster::bare().await;
    let label = async |app| cluster.pods().patch("db-1", json!({"metadata": {"labels": {"app": app}}})).await;
    let mut watch = cluster.pods().watch("labelSelector=app=web").await;

    cluster.pod("db-1").await;
    label("web").await;
    let left = label("db").await;
    cluster.pods().delete("db-1").await;
    cluster.pod("web-1").await;

    let events = watch.take(3).await;
    assert_eq!(events, ["ADDED db-1", "DELETED db-1", "ADDED web-1"]);
    assert_eq!(events[1].object["metadata"]["labels"]["app"], "web");
    assert_eq!(revision(&events[1].object), revision(&left));
}

#[tokio::test]
async fn live_and_late_watchers_see_racing_writes_in_one_order_with_no_gap() {
    let cluster = TestCluster::bare().await;
    let (maps, start) = (cluster.config_maps(), cluster.head().await);
    let mut live = maps.watch_after(start).await;

    join_all((0..20).map(|n| format!("map-{n}")).map(async |name| {
        maps.create(named(&name)).await;
        maps.patch(&name, json!({"data": {"x": "1"}})).await;
        maps.delete(&name).await;
    }))
    .await;

    let events = live.take(60).await;
    assert!(events.iter().map(|event| revision(&event.object)).eq(start + 1..=start + 60), "{events:?}");
    assert_eq!(maps.watch_after(start).await.take(60).await, events);
}

#[tokio::test]
async fn a_watch_ends_at_its_timeout_with_a_bookmark_only_if_it_takes_them() {
    let cluster = TestCluster::bare().await;
    let head = revision(&cluster.pod("another-kind").await);

    let with = cluster.config_maps().watch("timeoutSeconds=1&allowWatchBookmarks=true").await;
    let without = cluster.config_maps().watch("timeoutSeconds=1").await;

    let events = with.rest().await;
    assert_eq!(events, ["BOOKMARK"]);
    assert_eq!(revision(&events[0].object), head);
    assert_eq!(without.rest().await, [""; 0]);
}

#[tokio::test]
async fn what_history_has_dropped_expires_but_a_watch_that_missed_nothing_goes_on() {
    let cluster = TestCluster::bare().await;
    let (maps, secrets) = (cluster.config_maps(), cluster.objects("Secret"));
    maps.create(named("small")).await;
    let start =
        revision(&maps.create(json!({"metadata": {"name": "large"}, "data": {"x": "x".repeat(1 << 20)}})).await);
    let first_page = maps.list("limit=1").await;
    let mut quiet = secrets.watch(&format!("resourceVersion={start}&allowWatchBookmarks=true")).await;

    // History holds 32 MiB of replaced values.
    for round in 0..34 {
        maps.patch("large", json!({"metadata": {"labels": {"round": round.to_string()}}})).await;
    }

    let next_page = format!("?limit=1&continue={}", text(&first_page["metadata"]["continue"]));
    let expired = maps.call("GET", &next_page).await;
    assert_eq!(expired.refusal(), (410, "Expired"));
    assert!(expired.message().starts_with("The provided continue parameter is too old"));
    let rest = maps.names(&format!("continue={}", expired.json["metadata"]["continue"].as_str().unwrap())).await;
    assert_eq!(rest, maps.names("").await[1..]);
    let events = maps.watch_after(start).await.rest().await;
    assert_eq!(events, ["ERROR"]);
    assert_eq!((&events[0].object["code"], &events[0].object["reason"]), (&json!(410), &json!("Expired")));

    let head = cluster.head().await;
    loop {
        let event = quiet.next().await;
        assert_eq!(event, "BOOKMARK");
        if revision(&event.object) == head {
            break;
        }
    }
    secrets.create(named("news")).await;
    assert_eq!(quiet.next().await, "ADDED news");
}
