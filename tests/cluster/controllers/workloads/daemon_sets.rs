use serde_json::json;

use super::{counts, merged, running, web};
use crate::harness::{TestCluster, each, named};

const SET: &str = "DaemonSet";

#[tokio::test]
async fn a_pod_is_pinned_to_each_node_that_fits() {
    let cluster = TestCluster::start().await;
    cluster.nodes().create(named("spare")).await;
    cluster.nodes().set_status("spare", json!({"conditions": [{"type": "Ready", "status": "True"}]})).await;

    let set = cluster.deploy(SET, web(json!({}))).await;
    assert_eq!(counts(&set, ["desiredNumberScheduled", "currentNumberScheduled", "numberReady"]), [2, 2, 1]);
    let path = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.matchFields.values";
    let pods = cluster.all("Pod").await.into();
    assert!(each(&pods, path) == ["kicksled", "spare"] || each(&pods, path) == ["spare", "kicksled"], "{pods}");

    cluster.nodes().delete("spare").await;
    assert_eq!(each(&cluster.all("Pod").await.into(), path), ["kicksled"]);
}

#[tokio::test]
async fn a_daemon_outlasts_a_cordon_and_no_schedule_but_not_no_execute() {
    let cluster = TestCluster::start().await;
    cluster.nodes().patch("kicksled", json!({"spec": {"unschedulable": true}})).await;
    assert_eq!(counts(&cluster.deploy(SET, web(json!({}))).await, ["numberAvailable"]), [1]);

    for (effect, left) in [("NoSchedule", 1), ("NoExecute", 0)] {
        cluster.nodes().patch("kicksled", json!({"spec": {"taints": [{"key": "busy", "effect": effect}]}})).await;
        assert_eq!(counts(&cluster.web(SET).await, ["desiredNumberScheduled", "numberMisscheduled"]), [0, left]);
    }
}

#[tokio::test]
async fn an_update_deletes_first_unless_it_may_surge() {
    let surge = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    for (strategy, stalled) in [(json!({}), &["broken"][..]), (surge, &["app:1", "broken"])] {
        let cluster = TestCluster::start().await;
        cluster.deploy(SET, web(merged(running("app:1"), json!({"updateStrategy": strategy})))).await;

        cluster.change(SET, running("broken")).await;
        let mut images = cluster.images().await;
        images.sort();
        assert_eq!(images, stalled);

        assert_eq!(counts(&cluster.change(SET, running("app:2")).await, ["updatedNumberScheduled"]), [1]);
        assert_eq!(cluster.images().await, ["app:2"]);
        assert_eq!(cluster.all("ControllerRevision").await.len(), 3);
    }
}
