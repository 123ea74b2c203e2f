//! Definitions that want a name which another definition, or a built-in kind, has.

use kicksled::Cluster;
use serde_json::json;

use super::{DEFINITIONS, WIDGETS, definition, sized, widget};
use crate::harness::{TestCluster, each, items, named};

#[tokio::test]
async fn of_definitions_that_race_for_one_kind_exactly_one_gets_it() {
    let cluster = TestCluster::bare().await;
    let rivals = (0..8).map(|index| {
        let mut rival = sized();
        rival["metadata"]["name"] = format!("w{index}.example.test").into();
        rival["spec"]["names"] =
            json!({"plural": format!("w{index}"), "singular": format!("s{index}"), "kind": "Widget"});
        cluster.post(DEFINITIONS, rival)
    });

    futures_util::future::join_all(rivals).await;

    assert_eq!(each(&cluster.read("/apis/example.test/v1").await["resources"], "kind"), ["Widget"]);
}

#[tokio::test]
async fn a_definition_can_neither_take_nor_delete_a_built_in_kind() {
    let cluster = TestCluster::start().await;
    let leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
    cluster.post(leases, named("a")).await;
    let mut rival = definition(&[("v9", json!({}))]);
    rival["metadata"] =
        json!({"name": "leases.coordination.k8s.io", "annotations": {"api-approved.kubernetes.io": "unapproved"}});
    (rival["spec"]["group"], rival["spec"]["names"]["plural"]) = ("coordination.k8s.io".into(), "leases".into());

    cluster.post(DEFINITIONS, rival).await;
    assert_eq!(cluster.call("GET", &leases.replace("v1", "v9")).await.code, 404);
    cluster.call("DELETE", &format!("{DEFINITIONS}/leases.coordination.k8s.io")).await.ok();
    cluster.settled().await;

    assert_eq!(cluster.read(DEFINITIONS).await["items"], json!([]));
    assert_eq!(items(&cluster.read(leases).await).len(), 1);
}

#[tokio::test]
async fn a_definition_cannot_answer_in_the_place_of_a_review() {
    let cluster = TestCluster::start().await;
    let mut rival = definition(&[("v1", json!({}))]);
    let annotations = json!({"api-approved.kubernetes.io": "unapproved"});
    rival["metadata"] = json!({"name": "tokenreviews.authentication.k8s.io", "annotations": annotations});
    (rival["spec"]["group"], rival["spec"]["scope"]) = ("authentication.k8s.io".into(), "Cluster".into());
    rival["spec"]["names"] = json!({"plural": "tokenreviews", "kind": "TokenReview"});
    cluster.post(DEFINITIONS, rival).await;

    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": "wrong"}});
    let answer = cluster.post("/apis/authentication.k8s.io/v1/tokenreviews", review).await;

    assert_eq!(answer["status"]["error"], "invalid bearer token");
}

#[tokio::test]
async fn a_custom_kind_that_shares_a_built_in_kinds_name_is_exported_whole() {
    let cluster = TestCluster::start().await;
    let mut services = definition(&[("v1", json!({"clusterIP": {"type": "string"}}))]);
    services["spec"]["names"]["kind"] = "Service".into();
    cluster.post(DEFINITIONS, services).await;
    let mut service = widget("a", json!({"clusterIP": "mine"}));
    service["kind"] = "Service".into();
    cluster.post(WIDGETS, service.clone()).await;

    let export = cluster.read("/kicksled/v1/export").await;

    service["metadata"]["namespace"] = "default".into();
    assert_eq!(each(&export["items"], "kind"), ["CustomResourceDefinition", "Service"]);
    assert_eq!(export["items"][1], service);
}

#[tokio::test]
async fn a_custom_kind_that_is_called_namespace_is_applied_after_its_definition_and_logged_with_its_group() {
    let (mut namesake, mut object) = (sized(), widget("a", json!({})));
    (namesake["spec"]["names"]["kind"], object["kind"]) = ("Namespace".into(), "Namespace".into());

    let cluster = TestCluster::of(Cluster::builder().object([object, namesake])).await;

    let log = String::from_utf8(cluster.call("GET", "/kicksled/v1/log?tail=1000").await.bytes).unwrap();
    assert!(log.contains(r#""kind":"Namespace.example.test""#) && log.contains(r#""kind":"Namespace""#));
}

#[tokio::test]
async fn only_the_clusters_own_lease_named_compaction_is_left_out_of_an_export() {
    let cluster = TestCluster::start().await;
    for namespace in ["default", "kube-system"] {
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases");
        cluster.post(&leases, json!({"metadata": {"name": "compaction"}})).await;
    }

    let export = cluster.read("/kicksled/v1/export").await;

    assert_eq!(each(&export["items"], "kind"), ["Lease"]);
    assert_ne!(export["items"][0]["metadata"]["namespace"], "kube-system");
}
