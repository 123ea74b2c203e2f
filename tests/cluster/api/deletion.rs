//! What delays a delete, what refuses one, and what goes with a namespace.

use futures_util::future::{join, join_all};
use serde_json::{Value, json};

use crate::harness::{TestCluster, each, named, revision};

fn held(name: &str, finalizers: &[&str]) -> Value {
    json!({"metadata": {"name": name, "finalizers": finalizers}})
}

#[tokio::test]
async fn an_object_with_finalizers_goes_with_the_last_of_them() {
    let cluster = TestCluster::bare().await;
    let maps = cluster.config_maps();
    let mut watch = maps.watch_after(revision(&maps.create(held("a", &["x.io/1", "x.io/2"])).await)).await;

    let marked = maps.delete("a").await;
    assert!(marked["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(maps.delete("a").await, marked);
    let another = maps.call("PATCH", "/a").patch("strategic-merge", held("a", &["x.io/3"])).await;
    assert_eq!(another.refusal(), (422, "Invalid"));

    maps.patch("a", held("a", &["x.io/2"])).await;
    maps.patch("a", held("a", &[])).await;
    assert_eq!(maps.find("a").await, None);
    assert_eq!(watch.take(3).await, ["MODIFIED a", "MODIFIED a", "DELETED a"]);
}

#[tokio::test]
async fn a_pod_on_a_node_has_a_grace_period_that_can_only_shrink() {
    let cluster = TestCluster::bare().await;
    let pods = cluster.pods();
    cluster.pod("bound").spec(json!({"nodeName": "far"})).await;
    cluster.pod("unbound").await;

    for (query, granted) in [("", 30), ("?gracePeriodSeconds=60", 30), ("?gracePeriodSeconds=5", 5)] {
        pods.call("DELETE", &format!("/bound{query}")).await.ok();
        assert_eq!(pods.get("bound").await["metadata"]["deletionGracePeriodSeconds"], granted);
    }
    pods.call("DELETE", "/bound").json(json!({"gracePeriodSeconds": 0})).await.ok();
    pods.delete("unbound").await;

    assert_eq!(pods.names("").await, [""; 0]);
}

#[tokio::test]
async fn preconditions_spare_an_object_that_was_replaced_or_changed() {
    let cluster = TestCluster::bare().await;
    let maps = cluster.config_maps();
    let old = maps.create(named("a")).await;
    maps.delete("a").await;
    let new = maps.create(named("a")).await;
    let delete_if = async |field: &str, seen: &Value| {
        maps.call("DELETE", "/a").json(json!({"preconditions": {field: seen["metadata"][field]}})).await.code
    };

    assert_eq!(delete_if("uid", &old).await, 409);
    assert_eq!(delete_if("resourceVersion", &old).await, 409);
    assert_eq!(delete_if("resourceVersion", &new).await, 200);
}

#[tokio::test]
async fn deleting_a_collection_takes_only_what_its_selector_and_namespace_hold() {
    let cluster = TestCluster::bare().await;
    for name in ["web-1", "web-2", "db-1"] {
        cluster.pod(name).await;
    }
    cluster.pods().within("kube-system").create(cluster.pod("web-3").manifest()).await;

    let deleted = cluster.pods().call("DELETE", "?labelSelector=app=web").await.ok();

    assert_eq!(each(&deleted, "items.metadata.name"), ["web-1", "web-2"]);
    assert_eq!(cluster.pods().within("").names("").await, ["db-1", "web-3"]);
}

#[tokio::test]
async fn a_deleted_namespace_takes_nothing_new_and_goes_once_it_is_empty() {
    let cluster = TestCluster::start().await;
    let maps = cluster.config_maps().within("shop");
    cluster.namespaces().create(named("shop")).await;
    maps.create(held("held", &["x.io/1"])).await;
    cluster.pods().within("shop").create(cluster.pod("web-1").manifest()).await;
    cluster.services().within("shop").create(cluster.service("web").manifest()).await;
    cluster.config_maps().create(named("bystander")).await;
    cluster.settled().await;

    cluster.namespaces().delete("shop").await;
    cluster.settled().await;
    assert_eq!(cluster.namespaces().get("shop").await["status"]["phase"], "Terminating");
    for kind in ["Pod", "Service", "Endpoints", "EndpointSlice", "Event"] {
        assert_eq!(cluster.objects(kind).within("shop").names("").await, [""; 0], "{kind}");
    }
    let late = maps.call("POST", "").json(named("late")).await;
    assert_eq!(late.refusal(), (403, "Forbidden"));
    assert_eq!(each(&late.json, "details.causes.reason"), ["NamespaceTerminating"]);

    maps.patch("held", held("held", &[])).await;
    cluster.settled().await;
    assert_eq!(cluster.namespaces().find("shop").await, None);
    assert_eq!(maps.names("").await, [""; 0]);
    assert_eq!(
        cluster
            .config_maps()
            .within("")
            .names("fieldSelector=metadata.name!=kube-root-ca.crt,metadata.namespace!=kube-system")
            .await,
        ["bystander"]
    );
    assert_eq!(cluster.namespaces().call("DELETE", "/default").await.refusal(), (403, "Forbidden"));
}

#[tokio::test]
async fn creates_that_race_with_a_namespaces_deletion_leave_no_orphan() {
    let cluster = TestCluster::start().await;
    let maps = cluster.config_maps().within("shop");
    cluster.namespaces().create(named("shop")).await;
    let create_until_refused = async |_| {
        while maps.call("POST", "").json(json!({"metadata": {"generateName": "a-"}})).await.code == 201 {}
    };

    join(join_all((0..8).map(create_until_refused)), async {
        maps.watch("").await.take(20).await;
        cluster.namespaces().delete("shop").await
    })
    .await;
    cluster.settled().await;

    assert_eq!(cluster.namespaces().find("shop").await, None);
    assert_eq!(maps.names("").await, [""; 0]);
}
