//! Selectors, and the *consistent* guarantee: all pages of a list show one revision.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::harness::{TestCluster, each, items, named, revision, text};

#[tokio::test]
async fn selectors_choose_by_label_and_by_field() {
    let cluster = TestCluster::bare().await;
    let pods = cluster.pods();
    cluster.pod("db-1").running_on("far", "10.0.0.1").await;
    cluster.pod("web-1").running_on("near", "10.0.0.2").await;
    cluster.pod("web-2").await;
    pods.patch("web-2", json!({"metadata": {"labels": {"canary": ""}}})).await;

    for (query, wanted) in [
        ("labelSelector=app=web", &["web-1", "web-2"][..]),
        ("labelSelector=app!=web", &["db-1"]),
        ("labelSelector=app in (db, web),!canary", &["db-1", "web-1"]),
        ("labelSelector=app notin (db),canary", &["web-2"]),
        ("labelSelector=app=none", &[]),
        ("fieldSelector=metadata.name=web-1", &["web-1"]),
        ("fieldSelector=spec.nodeName=", &["web-2"]),
        ("fieldSelector=status.phase=Running,spec.nodeName!=far", &["web-1"]),
        ("labelSelector=app=web&fieldSelector=spec.nodeName=far", &[]),
    ] {
        assert_eq!(pods.names(query).await, wanted, "{query}");
    }
    for query in ["?labelSelector=app in web", "?fieldSelector=spec.priority=1", "?continue=nonsense"] {
        assert_eq!(pods.call("GET", query).await.refusal(), (400, "BadRequest"), "{query}");
    }
}

#[tokio::test]
async fn pages_show_the_cluster_as_it_was_at_the_first_whatever_happens_between_them() {
    for selector in ["", "labelSelector=app=web"] {
        let cluster = TestCluster::bare().await;
        let all = cluster.pods().within("");
        for name in ["db-1", "web-1", "web-2", "web-3", "web-4"] {
            cluster.pod(name).await;
        }
        all.within("kube-system").create(cluster.pod("web-1").manifest()).await;
        let whole = all.list(selector).await;

        let mut page = all.list(&format!("{selector}&limit=2")).await;
        assert_eq!(page["metadata"]["remainingItemCount"], json!(selector.is_empty().then_some(4)));
        cluster.pods().delete("web-3").await;
        cluster.pods().patch("web-4", json!({"metadata": {"labels": {"app": "db"}}})).await;
        cluster.pod("web-5").await;

        let mut seen = items(&page).to_vec();
        while let Some(token) = page["metadata"]["continue"].as_str() {
            page = all.list(&format!("{selector}&limit=2&continue={token}")).await;
            assert_eq!(revision(&page), revision(&whole));
            seen.extend_from_slice(items(&page));
        }
        assert_eq!(seen, items(&whole));
    }
}

#[tokio::test]
async fn a_list_can_show_an_older_revision_but_not_a_future_one() {
    let cluster = TestCluster::bare().await;
    let maps = cluster.config_maps();
    let then = revision(&maps.create(named("a")).await);
    maps.delete("a").await;
    maps.create(named("b")).await;

    assert_eq!(maps.names(&format!("resourceVersion={then}&resourceVersionMatch=Exact")).await, ["a"]);
    assert_eq!(maps.names(&format!("resourceVersion={then}&resourceVersionMatch=NotOlderThan")).await, ["b"]);
    let future = maps.call("GET", &format!("?resourceVersion={}", then + 100)).await;
    assert_eq!(future.refusal(), (504, "Timeout"));
    assert_eq!(each(&future.json, "details.causes.reason"), ["ResourceVersionTooLarge"]);
}

/// The token as it would be had the first page been read this many seconds earlier.
fn aged(token: &Value, seconds: i64) -> String {
    let mut inside: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text(token)).unwrap()).unwrap();
    inside["began"] = (inside["began"].as_i64().unwrap() - seconds).into();
    URL_SAFE_NO_PAD.encode(inside.to_string())
}

#[tokio::test]
async fn a_token_expires_after_five_minutes_and_its_refusal_continues_the_list_as_it_is_now() {
    let cluster = TestCluster::bare().await;
    let maps = cluster.config_maps();
    for name in ["a", "b", "c"] {
        maps.create(named(name)).await;
    }
    let token = &maps.list("limit=1").await["metadata"]["continue"];
    let newest = revision(&maps.create(named("d")).await);
    assert_eq!(maps.names(&format!("continue={}", aged(token, 240))).await, ["b", "c"]);

    let refused = maps.call("GET", &format!("?continue={}", aged(token, 301))).await;

    assert_eq!(refused.refusal(), (410, "Expired"));
    let page = maps.list(&format!("limit=1&continue={}", text(&refused.json["metadata"]["continue"]))).await;
    assert_eq!((revision(&page), &page["metadata"]["remainingItemCount"]), (newest, &json!(2)));
    assert_eq!(maps.names(&format!("continue={}", text(&page["metadata"]["continue"]))).await, ["c", "d"]);
}
