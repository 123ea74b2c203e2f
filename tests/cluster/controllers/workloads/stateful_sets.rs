use serde_json::{Value, json};

use super::{counts, merged, running, web};
use crate::harness::{TestCluster, each, name};

const SET: &str = "StatefulSet";
const CLAIM: &str = "PersistentVolumeClaim";

fn with_claims(spec: Value) -> Value {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    web(merged(
        json!({"serviceName": "web", "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}),
        spec,
    ))
}

#[tokio::test]
async fn each_pod_has_its_number_its_host_name_and_a_claim_that_outlives_it() {
    let cluster = TestCluster::start().await;
    cluster.deploy(SET, with_claims(json!({"replicas": 2, "ordinals": {"start": 5}}))).await;

    let pod = cluster.pods().get("web-6").await;
    assert_eq!([&pod["spec"]["hostname"], &pod["spec"]["subdomain"]], ["web-6", "web"]);
    assert_eq!(each(&pod, "spec.volumes.persistentVolumeClaim.claimName"), ["data-web-6"]);

    cluster.change(SET, json!({"replicas": 1})).await;
    assert_eq!(cluster.all_names("Pod").await, ["web-5"]);
    assert_eq!(each(&cluster.all(CLAIM).await.into(), "status.phase"), ["Bound"; 2]);
}

#[tokio::test]
async fn a_delete_is_answered_once_the_pod_is_replaced_since_kubectl_would_miss_that_and_hang() {
    let cluster = TestCluster::start().await;
    cluster.deploy(SET, web(json!({}))).await;

    let deleted = cluster.pods().call("DELETE", "/web-0").await.ok();

    assert_ne!(cluster.pods().get("web-0").await["metadata"]["uid"], deleted["metadata"]["uid"]);
}

#[tokio::test]
async fn only_an_ordered_set_waits_for_a_pod_that_is_not_ready() {
    for (policy, made) in [("OrderedReady", 1), ("Parallel", 3)] {
        let cluster = TestCluster::start().await;
        let spec = merged(running("broken"), json!({"replicas": 3, "podManagementPolicy": policy}));

        assert_eq!(counts(&cluster.deploy(SET, web(spec)).await, ["replicas", "readyReplicas"]), [made, 0]);
    }
}

#[tokio::test]
async fn pods_below_the_partition_keep_the_old_revision_even_if_they_are_deleted() {
    let cluster = TestCluster::start().await;
    let partition = |at| json!({"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": at}}});
    cluster.deploy(SET, web(merged(partition(2), json!({"replicas": 3})))).await;

    let set = cluster.change(SET, running("app:2")).await;
    assert_eq!(counts(&set, ["currentReplicas", "updatedReplicas"]), [2, 1]);
    cluster.pods().delete("web-0").await;
    assert_eq!(cluster.images().await, ["app:1", "app:1", "app:2"]);

    let set = cluster.change(SET, partition(0)).await;
    assert_eq!(cluster.images().await, ["app:2"; 3]);
    assert_eq!(set["status"]["currentRevision"], set["status"]["updateRevision"]);
}

#[tokio::test]
async fn a_bad_rollout_stops_at_the_highest_pod_and_on_delete_never_starts() {
    for (strategy, images) in [("RollingUpdate", ["app:1", "broken"]), ("OnDelete", ["app:1", "app:1"])] {
        let cluster = TestCluster::start().await;
        cluster.deploy(SET, web(json!({"replicas": 2, "updateStrategy": {"type": strategy}}))).await;

        cluster.change(SET, running("broken")).await;

        assert_eq!(cluster.images().await, images);
    }
}

#[tokio::test]
async fn a_revision_is_a_patch_that_undoes_a_rollout() {
    let cluster = TestCluster::start().await;
    cluster.deploy(SET, web(json!({}))).await;
    let first = cluster.all("ControllerRevision").await.remove(0);
    cluster.change(SET, running("app:2")).await;

    cluster.objects(SET).call("PATCH", "/web").patch("strategic-merge", first["data"].clone()).await.ok();

    assert_eq!(cluster.images().await, ["app:1"]);
    assert_eq!(cluster.objects("ControllerRevision").get(name(&first)).await["revision"], 3);
    cluster.change(SET, json!({"revisionHistoryLimit": 0})).await;
    assert_eq!(cluster.all_names("ControllerRevision").await, [name(&first)]);
}

#[tokio::test]
async fn the_retention_policy_can_delete_claims_and_their_volumes() {
    let cluster = TestCluster::start().await;
    let policy = json!({"whenScaled": "Delete", "whenDeleted": "Delete"});
    cluster.deploy(SET, with_claims(json!({"replicas": 3, "persistentVolumeClaimRetentionPolicy": policy}))).await;

    cluster.change(SET, json!({"replicas": 1})).await;
    assert_eq!(cluster.all_names(CLAIM).await, ["data-web-0"]);

    cluster.objects(SET).delete("web").await;
    assert_eq!([cluster.all(CLAIM).await.len(), cluster.all("PersistentVolume").await.len()], [0, 0]);
}

#[tokio::test]
async fn a_pod_is_made_as_soon_as_a_stranger_gives_up_its_name_or_that_of_its_claim() {
    let cluster = TestCluster::start().await;
    cluster.deploy(SET, with_claims(json!({}))).await;
    let estranged = json!({"metadata": {"labels": {"app": "other"}, "finalizers": ["example.test/hold"]}});
    let released = json!({"metadata": {"finalizers": null}});

    for order in [[(CLAIM, "data-web-0"), ("Pod", "web-0")], [("Pod", "web-0"), (CLAIM, "data-web-0")]] {
        for (kind, name) in order {
            cluster.objects(kind).patch(name, estranged.clone()).await;
            cluster.objects(kind).delete(name).await;
        }
        for (kind, name) in order {
            cluster.settled().await;
            cluster.objects(kind).patch(name, released.clone()).await;
        }
        cluster.settled().await;

        assert_eq!(cluster.pods().names("labelSelector=app%3Dweb").await, ["web-0"]);
    }
}
