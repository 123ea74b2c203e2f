//! How endpoints are packed into slices, where there are many.

use std::collections::HashSet;

use kicksled::Cluster;
use serde_json::{Value, json};

use crate::harness::{TestCluster, each};

/// Service `web`, with this many simulated Pods.
async fn crowded(count: usize) -> TestCluster {
    let pod = |n| {
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("web-{n}"), "labels": {"app": "web"}},
            "spec": {"nodeName": "kicksled", "containers": [{"name": "main", "image": "nginx"}]},
        })
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter((0..count).map(pod))});
    std::fs::write(&file, list.to_string()).unwrap();
    let cluster = TestCluster::of(Cluster::builder().manifests(file.path())).await;
    cluster.settled().await;
    cluster.service("web").await;
    cluster.settled().await;
    cluster
}

#[tokio::test]
async fn slices_hold_every_pod_where_endpoints_stop_at_a_thousand() {
    let cluster = crowded(1001).await;

    let slices = cluster.slices_of("web").await;
    assert_eq!(slices.len(), 11);
    assert!(slices.iter().all(|slice| each(slice, "endpoints").len() <= 100));
    assert_eq!(HashSet::<_>::from_iter(each(&json!(slices), "endpoints.addresses")).len(), 1001);
    let over_capacity = async || {
        let endpoints = cluster.endpoints().get("web").await;
        assert_eq!(each(&endpoints, "subsets.addresses").len(), 1000);
        endpoints["metadata"]["annotations"]["endpoints.kubernetes.io/over-capacity"].clone()
    };
    assert_eq!(over_capacity().await, "truncated");

    cluster.pods().patch("web-7", json!({"metadata": {"labels": null}})).await;
    cluster.settled().await;
    assert_eq!(over_capacity().await, Value::Null);
}

#[tokio::test]
async fn a_change_to_one_pod_rewrites_one_slice() {
    let cluster = crowded(250).await;
    let rewritten = async |patch| {
        let before = cluster.slices_of("web").await;
        cluster.pods().patch("web-7", json!({"metadata": patch})).await;
        cluster.settled().await;
        let after = cluster.slices_of("web").await;
        assert_eq!((before.len(), after.len()), (3, 3));
        after.iter().filter(|slice| !before.contains(slice)).count()
    };

    assert_eq!(rewritten(json!({"annotations": {"concerns": "nobody"}})).await, 0);
    assert_eq!(rewritten(json!({"labels": {"app": "db"}})).await, 1);
    assert_eq!(rewritten(json!({"labels": {"app": "web"}})).await, 1);
}
