//! What becomes of a kind's objects, and of their dependents, when its definition goes.

use kicksled::Cluster;
use serde_json::json;

use super::hook::Hook;
use super::{DEFINITIONS, WIDGETS, sized, widget};
use crate::harness::{TestCluster, revision};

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
    for (name, uid) in [("owned", uid), ("of-a-kind-yet-to-come", "1".into())] {
        let reference = json!({"apiVersion": "example.test/v1", "kind": "Widget", "name": "a", "uid": uid});
        cluster.objects("Secret").create(json!({"metadata": {"name": name, "ownerReferences": [reference]}})).await;
    }
    cluster.call("DELETE", &format!("{DEFINITIONS}/widgets.example.test")).await.ok();
    cluster.settled().await;

    let cluster = cluster.restart("*").await;
    assert_eq!(cluster.objects("Secret").names("").await, ["of-a-kind-yet-to-come"]);

    cluster.post(DEFINITIONS, sized()).await;
    cluster.settled().await;
    assert_eq!(cluster.objects("Secret").names("").await, [""; 0]);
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
