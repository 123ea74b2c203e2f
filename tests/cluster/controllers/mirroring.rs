//! Endpoints that a user writes, and their copies in slices. The addresses here are only data.

use serde_json::{Value, json};

use crate::harness::{TestCluster, each};

async fn with_endpoints(subsets: Value) -> TestCluster {
    let cluster = TestCluster::start().await;
    cluster.service("db").spec(json!({"selector": null})).await;
    cluster.endpoints().create(json!({"metadata": {"name": "db"}, "subsets": subsets})).await;
    cluster
}

/// The kind of object that each settled slice derives from.
async fn owners(cluster: &TestCluster) -> Value {
    cluster.settled().await;
    json!(each(&json!(cluster.slices_of("db").await), "metadata.ownerReferences.kind"))
}

#[tokio::test]
async fn the_slices_change_hands_when_a_service_gains_or_loses_its_selector() {
    let cluster = with_endpoints(json!([{"addresses": [{"ip": "10.0.0.1"}], "ports": [{"port": 5432}]}])).await;
    let db = cluster.existing_service("db").await;
    cluster.pod("db-1").await;
    assert_eq!(owners(&cluster).await, json!(["Endpoints"]));

    db.set_spec(json!({"selector": {"app": "db"}})).await;
    assert_eq!(owners(&cluster).await, json!(["Service"]));

    db.set_spec(json!({"selector": null})).await;
    assert_eq!(owners(&cluster).await, json!(["Endpoints"]));
    assert_eq!(each(&cluster.slices_of("db").await[0], "endpoints.targetRef.name"), ["db-1"]);
}
