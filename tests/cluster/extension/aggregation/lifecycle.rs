//! Aggregated objects in namespace deletion and garbage collection.

use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};

use super::API_SERVICE;
use super::server::{Server, slice};
use crate::extension::{WIDGETS, widget};
use crate::harness::{TestCluster, each, name, named, revision};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// Each is the collection of an owner, and that of its dependent.
const PAIRS: [[&str; 2]; 3] = [[MAPS, WIDGETS], [WIDGETS, MAPS], [WIDGETS, WIDGETS]];

async fn create(cluster: &TestCluster, collection: &str, object_name: &str, owner: Option<&Value>) -> Value {
    let mut object = if collection == MAPS { named(object_name) } else { widget(object_name, json!({})) };
    if let Some(owner) = owner {
        object["metadata"]["ownerReferences"] = json!([{
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner),
            "uid": owner["metadata"]["uid"], "blockOwnerDeletion": true,
        }]);
    }
    cluster.post(collection, object).await
}

/// Returns once the object, as it was last seen, has had such an event. A server's changes are not in the cluster's log,
/// so the settle barrier does not wait for them.
async fn until(cluster: &TestCluster, collection: &str, object: &Value, r#type: &str) -> Value {
    let query = format!("watch=true&fieldSelector=metadata.name={}&resourceVersion={}", name(object), revision(object));
    let mut watch = cluster.call("GET", &format!("{collection}?{query}")).watch().await;
    loop {
        let event = watch.next().await;
        if event.r#type == r#type {
            return event.object;
        }
    }
}

async fn delete(cluster: &TestCluster, collection: &str, object: &Value, policy: &str) {
    cluster.call("DELETE", &format!("{collection}/{}?propagationPolicy={policy}", name(object))).await.ok();
}

async fn set_finalizers(cluster: &TestCluster, collection: &str, object: &Value, finalizers: Value) {
    let patch = json!({"metadata": {"finalizers": finalizers}});
    cluster.call("PATCH", &format!("{collection}/{}", name(object))).patch("merge", patch).await.ok();
}

#[tokio::test]
async fn dependents_follow_their_owners_in_each_direction_and_under_each_policy() {
    let cluster = &TestCluster::start().await;
    let _server = Server::registered(cluster).await;
    for [owners, dependents] in PAIRS {
        let pair = async || {
            let owner = create(cluster, owners, "owner", None).await;
            (create(cluster, dependents, "dependent", Some(&owner)).await, owner)
        };

        let (dependent, owner) = pair().await;
        delete(cluster, owners, &owner, "Background").await;
        until(cluster, dependents, &dependent, "DELETED").await;

        let (dependent, owner) = pair().await;
        set_finalizers(cluster, dependents, &dependent, json!(["x.io/hold"])).await;
        let dependent = cluster.read(&format!("{dependents}/dependent")).await;
        delete(cluster, owners, &owner, "Foreground").await;
        assert!(until(cluster, dependents, &dependent, "MODIFIED").await["metadata"]["deletionTimestamp"].is_string());
        cluster.settled().await;
        cluster.read(&format!("{owners}/owner")).await;
        set_finalizers(cluster, dependents, &dependent, Value::Null).await;
        until(cluster, owners, &owner, "DELETED").await;

        let (dependent, owner) = pair().await;
        delete(cluster, owners, &owner, "Orphan").await;
        until(cluster, owners, &owner, "DELETED").await;
        let orphan = cluster.read(&format!("{dependents}/dependent")).await;
        assert!(each(&orphan, "metadata.ownerReferences").is_empty(), "{orphan}");
        delete(cluster, dependents, &dependent, "Background").await;
    }
}

#[tokio::test]
async fn an_owner_that_cannot_be_checked_is_not_taken_to_be_gone() {
    let cluster = &TestCluster::start().await;
    let server = Server::registered(cluster).await;
    let owner = create(cluster, WIDGETS, "owner", None).await;
    server.is_broken.store(true, Ordering::Relaxed);
    delete(&server.storage, WIDGETS, &owner, "Background").await;

    let dependent = create(cluster, MAPS, "dependent", Some(&owner)).await;
    cluster.settled().await;
    assert_eq!(cluster.config_maps().get("dependent").await, dependent);

    server.is_broken.store(false, Ordering::Relaxed);
    until(cluster, MAPS, &dependent, "DELETED").await;
}

#[tokio::test]
async fn a_namespace_waits_for_the_server_and_for_its_objects() {
    let cluster = &TestCluster::start().await;
    let (server, widgets) = (Server::registered(cluster).await, &WIDGETS.replace("default", "shop"));
    server.storage.namespaces().create(named("shop")).await;
    let namespace = cluster.namespaces().create(named("shop")).await;
    let (held, _) = (create(cluster, widgets, "held", None).await, create(cluster, widgets, "free", None).await);
    let bystander = create(cluster, WIDGETS, "bystander", None).await;
    set_finalizers(cluster, widgets, &held, json!(["x.io/hold"])).await;
    let obstacles = async |namespace| {
        cluster.settled().await;
        let namespace = cluster.namespaces().get(namespace).await;
        let conditions = each(&namespace, "status.conditions").into_iter().filter(|it| it["status"] == "True");
        Vec::from_iter(conditions.map(|condition| condition["reason"].clone()))
    };

    cluster.slices().patch("api", slice(server.port, false)).await;
    cluster.namespaces().delete("shop").await;
    assert_eq!(obstacles("shop").await, ["DiscoveryFailed"]);

    cluster.slices().patch("api", slice(server.port, true)).await;
    assert_eq!(obstacles("shop").await, ["SomeResourcesRemain", "SomeFinalizersRemain"]);
    assert_eq!(each(&cluster.read(widgets).await, "items.metadata.name"), ["held"]);

    set_finalizers(cluster, widgets, &held, Value::Null).await;
    until(cluster, "/api/v1/namespaces", &namespace, "DELETED").await;
    assert_eq!(cluster.read(&format!("{WIDGETS}/bystander")).await, bystander);

    // The way out, when a server has gone for good.
    cluster.services().delete("api").await;
    cluster.namespaces().create(named("late")).await;
    cluster.namespaces().delete("late").await;
    assert_eq!(obstacles("late").await, ["DiscoveryFailed"]);
    cluster.call("DELETE", API_SERVICE).await.ok();
    cluster.settled().await;
    assert_eq!(cluster.namespaces().find("late").await, None);
}

#[tokio::test]
async fn an_orphaning_owner_waits_while_its_dependents_cannot_be_listed() {
    let cluster = &TestCluster::start().await;
    let server = Server::registered(cluster).await;
    let owner = create(cluster, MAPS, "owner", None).await;
    server.is_broken.store(true, Ordering::Relaxed);
    create(&server.storage, WIDGETS, "dependent", Some(&owner)).await;

    delete(cluster, MAPS, &owner, "Orphan").await;
    cluster.settled().await;
    assert_eq!(cluster.config_maps().get("owner").await["metadata"]["finalizers"], json!(["orphan"]));

    server.is_broken.store(false, Ordering::Relaxed);
    until(cluster, MAPS, &owner, "DELETED").await;
    let orphan = cluster.read(&format!("{WIDGETS}/dependent")).await;
    assert!(each(&orphan, "metadata.ownerReferences").is_empty(), "{orphan}");
}

#[tokio::test]
async fn the_cluster_settles_while_a_list_that_it_has_not_caused_goes_unanswered() {
    let cluster = &TestCluster::start().await;
    let server = Server::registered(cluster).await;
    server.stall.is_on.store(true, Ordering::Relaxed);
    create(&server.storage, WIDGETS, "a", None).await;
    server.stall.has_begun.notified().await;

    cluster.services().create(json!({"metadata": {"name": "other"}, "spec": {"ports": [{"port": 80}]}})).await;

    // The list is given up after 5 seconds.
    assert!(tokio::time::timeout(Duration::from_secs(4), cluster.settled()).await.is_ok());
}
