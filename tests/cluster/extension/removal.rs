//! What becomes of a kind's objects, and of their dependents, when its definition goes.

use kicksled::Cluster;
use serde_json::{Value, json};

use super::hook::Hook;
use super::{DEFINITIONS, WIDGETS, sized, widget};
use crate::harness::{TestCluster, named, revision};

#[tokio::test]
async fn deleting_a_definition_deletes_its_objects_and_theirs_and_then_ends_its_watches() {
    let (cluster, hook) = (TestCluster::start().await, Hook::start().await);
    cluster.post(DEFINITIONS, sized()).await;
    let owner = cluster.post(WIDGETS, widget("a", json!({}))).await;
    let reference =
        json!({"apiVersion": "example.test/v1", "kind": "Widget", "name": "a", "uid": owner["metadata"]["uid"]});
    cluster.objects("Secret").create(json!({"metadata": {"name": "owned", "ownerReferences": [reference]}})).await;
    let watch =
        cluster.call("GET", &format!("{WIDGETS}?watch=true&resourceVersion={}", revision(&owner))).watch().await;
    // The operator has been uninstalled first, so nothing answers for its webhook.
    cluster.hook("Validating", hook.by_service(), "DELETE", "widgets").await;

    cluster.call("DELETE", &format!("{DEFINITIONS}/widgets.example.test")).await.ok();
    cluster.settled().await;

    assert_eq!(watch.rest().await, ["DELETED a"]);
    assert_eq!(cluster.objects("Secret").find("owned").await, None);
    cluster.post(DEFINITIONS, sized()).await;
    assert_eq!(cluster.read(WIDGETS).await["items"], json!([]));
}

#[tokio::test]
async fn a_dependent_is_collected_even_if_its_owners_definition_went_while_the_collector_was_off() {
    let cluster = TestCluster::lasting(Cluster::builder().controllers("none")).await;
    cluster.post(DEFINITIONS, sized()).await;
    let uid = cluster.post(WIDGETS, widget("a", json!({}))).await["metadata"]["uid"].take();
    let dependent = async |cluster: &TestCluster, name: &str, version: &str, uid: &Value| {
        let reference =
            json!({"apiVersion": format!("example.test/{version}"), "kind": "Widget", "name": "a", "uid": uid});
        cluster.objects("Secret").create(json!({"metadata": {"name": name, "ownerReferences": [reference]}})).await;
    };
    dependent(&cluster, "owned", "v1", &uid).await;
    dependent(&cluster, "of-an-unserved-version", "v9", &uid).await;
    cluster.call("DELETE", &format!("{DEFINITIONS}/widgets.example.test")).await.ok();
    cluster.settled().await;
    assert_eq!(cluster.read(DEFINITIONS).await["items"], json!([]));
    dependent(&cluster, "of-a-kind-yet-to-come", "v1", &json!("1")).await;

    let cluster = cluster.restart("*").await;
    assert_eq!(cluster.objects("Secret").names("").await, ["of-a-kind-yet-to-come", "of-an-unserved-version"]);

    cluster.post(DEFINITIONS, sized()).await;
    cluster.settled().await;
    assert_eq!(cluster.objects("Secret").names("").await, ["of-an-unserved-version"]);
}

#[tokio::test]
async fn dependents_are_collected_though_the_history_has_forgotten_their_owners() {
    let cluster = TestCluster::start().await;
    let (secrets, maps) = (cluster.objects("Secret"), cluster.config_maps());
    cluster.post(DEFINITIONS, sized()).await;
    let uid = cluster.post(WIDGETS, widget("a", json!({}))).await["metadata"]["uid"].take();
    let widget = json!({"apiVersion": "example.test/v1", "kind": "Widget", "name": "a", "uid": uid});
    let uid = maps.create(named("other")).await["metadata"]["uid"].take();
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": uid});
    secrets.create(json!({"metadata": {"name": "shared", "ownerReferences": [widget, other]}})).await;
    // More than one plan takes.
    for number in 0..120 {
        secrets.create(json!({"metadata": {"name": format!("s{number}"), "ownerReferences": [widget]}})).await;
    }
    cluster.call("POST", "/kicksled/v1/pause?name=garbagecollector").await.ok();
    let watch = cluster.call("GET", &format!("{WIDGETS}?watch=true")).watch().await;
    cluster.call("DELETE", &format!("{DEFINITIONS}/widgets.example.test")).await.ok();
    watch.rest().await;
    let gone = cluster.head().await;
    for round in 0..40 {
        maps.patch("other", json!({"data": {"a": format!("{round}{}", "a".repeat(1_000_000))}})).await;
    }
    let past = secrets.call("GET", &format!("?resourceVersion={gone}&resourceVersionMatch=Exact")).await;
    assert_eq!(past.code, 410);

    cluster.call("POST", "/kicksled/v1/resume").await.ok();
    cluster.settled().await;

    assert_eq!(secrets.names("").await, ["shared"]);
    assert_eq!(secrets.get("shared").await["metadata"]["ownerReferences"], json!([other]));
}

#[tokio::test]
async fn objects_left_by_a_definition_that_was_forced_out_are_not_served_in_another_scope() {
    let (cluster, path) = (TestCluster::bare().await, format!("{DEFINITIONS}/widgets.example.test"));
    let mut held = widget("a", json!({}));
    held["metadata"]["finalizers"] = json!(["example.test/hold"]);
    cluster.post(DEFINITIONS, sized()).await;
    cluster.post(WIDGETS, held).await;
    cluster.call("DELETE", &path).await.ok();
    cluster.redefine(json!({"metadata": {"finalizers": null}})).await;

    let mut successor = sized();
    successor["spec"]["scope"] = "Cluster".into();
    cluster.post(DEFINITIONS, successor).await;

    assert_eq!(cluster.read(&path).await["status"]["conditions"][0]["reason"], "ScopeConflict");
}
