use kicksled::Cluster;
use serde_json::{Value, json};

use super::merged;
use crate::harness::{TestCluster, text};

const CLAIM: &str = "PersistentVolumeClaim";
const VOLUME: &str = "PersistentVolume";
const CLASS: &str = "StorageClass";

fn claim(spec: Value) -> Value {
    let base = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}});
    json!({"metadata": {"name": "web"}, "spec": merged(base, spec)})
}

#[tokio::test]
async fn a_claim_gets_a_folder_volume_that_goes_with_it() {
    let cluster = TestCluster::start().await;

    let bound = cluster.deploy(CLAIM, claim(json!({}))).await;
    let name = format!("pvc-{}", text(&bound["metadata"]["uid"]));
    let volume = cluster.objects(VOLUME).get(&name).await;
    assert_eq!([&bound["status"]["phase"], &volume["status"]["phase"]], ["Bound"; 2]);
    assert_eq!([&bound["spec"]["volumeName"], &bound["status"]["capacity"]["storage"]], [&*name, "2Gi"]);
    assert!(text(&volume["spec"]["hostPath"]["path"]).ends_with(&format!("/{name}")));

    let larger = json!({"spec": {"resources": {"requests": {"storage": "3Gi"}}}});
    assert_eq!(cluster.objects(CLAIM).call("PATCH", "/web").patch("merge", larger).await.refusal(), (403, "Forbidden"));

    cluster.objects(CLAIM).delete("web").await;
    assert_eq!(cluster.all(VOLUME).await.len(), 0);
}

#[tokio::test]
async fn a_claim_takes_the_smallest_volume_that_fits_and_leaves_it_released() {
    let cluster = TestCluster::start().await;
    for (name, size) in [("large", "9Gi"), ("medium", "3Gi"), ("small", "1Gi")] {
        let spec =
            json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, "hostPath": {"path": "/data"}});
        cluster.objects(VOLUME).create(json!({"metadata": {"name": name}, "spec": spec})).await;
    }
    let classless = || claim(json!({"storageClassName": ""}));
    assert_eq!(cluster.deploy(CLAIM, classless()).await["spec"]["volumeName"], "medium");

    cluster.objects(CLAIM).delete("web").await;
    cluster.settled().await;

    assert_eq!(cluster.deploy(CLAIM, classless()).await["spec"]["volumeName"], "large");
    assert_eq!(cluster.objects(VOLUME).get("medium").await["status"]["phase"], "Released");
}

fn static_volume(name: &str, size: usize, modes: Value) -> Value {
    let spec =
        json!({"accessModes": modes, "capacity": {"storage": format!("{size}Gi")}, "hostPath": {"path": "/data"}});
    json!({"apiVersion": "v1", "kind": VOLUME, "metadata": {"name": name, "labels": {"name": name}}, "spec": spec})
}

fn static_claim(name: &str, spec: Value) -> Value {
    let spec = merged(json!({"storageClassName": ""}), spec);
    merged(claim(spec), json!({"apiVersion": "v1", "kind": CLAIM, "metadata": {"name": name}}))
}

/// Claims that raced for the best volume would need a round each, and would not settle in time.
#[tokio::test]
async fn many_claims_share_out_the_smallest_volumes_that_fit() {
    let volumes = (1..=700).map(|size| static_volume(&format!("v{size}"), size, json!(["ReadWriteOnce"])));
    let claims = (0..600).map(|number| static_claim(&format!("c{number}"), json!({})));
    let cluster = TestCluster::of(Cluster::builder().object(Vec::from_iter(volumes.chain(claims)))).await;
    cluster.settled().await;

    let size = |claim: &Value| text(&claim["status"]["capacity"]["storage"]).trim_end_matches("Gi").parse().unwrap();
    let mut sizes: Vec<usize> = cluster.all(CLAIM).await.iter().map(size).collect();
    sizes.sort();
    assert_eq!(sizes, Vec::from_iter(2..602));
    assert_eq!(cluster.all(VOLUME).await.iter().filter(|it| it["status"]["phase"] == "Available").count(), 100);
}

#[tokio::test]
async fn waiting_claims_take_later_volumes_by_their_selectors_and_with_the_fewest_modes() {
    let cluster = TestCluster::start().await;
    let selector = json!({"selector": {"matchLabels": {"name": "chosen"}}});
    let claims = [("picky", selector), ("plain", json!({})), ("shared", json!({"accessModes": ["ReadOnlyMany"]}))];
    cluster.inner().apply(claims.map(|(name, spec)| static_claim(name, spec))).await.unwrap();
    let (one, two) = (json!(["ReadWriteOnce"]), json!(["ReadWriteMany", "ReadWriteOnce"]));
    for (name, size, modes) in
        [("tiny", 1, &one), ("first", 9, &one), ("wide", 2, &two), ("chosen", 8, &one), ("big", 9, &one)]
    {
        cluster.settled().await;
        cluster.objects(VOLUME).create(static_volume(name, size, modes.clone())).await;
    }
    cluster.inner().apply(static_claim("z", json!({}))).await.unwrap();
    cluster.settled().await;

    let chosen = Vec::from_iter(cluster.all(CLAIM).await.iter().map(|claim| claim["spec"]["volumeName"].clone()));
    assert_eq!(json!(chosen), json!(["chosen", "first", null, "big"]));
}

#[tokio::test]
async fn the_standard_class_gives_way_to_another_default_and_does_not_come_back() {
    let cluster = TestCluster::lasting(Cluster::builder()).await;
    let metadata = json!({"name": "zippy", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
    let class =
        json!({"metadata": metadata, "provisioner": "kicksled/folder", "volumeBindingMode": "WaitForFirstConsumer"});
    cluster.objects(CLASS).create(class).await;

    let waiting = cluster.deploy(CLAIM, claim(json!({}))).await;
    assert_eq!([&waiting["spec"]["storageClassName"], &waiting["status"]["phase"]], ["zippy", "Pending"]);
    cluster
        .pod("user")
        .spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "web"}}]}))
        .await;
    assert_eq!(cluster.web(CLAIM).await["status"]["phase"], "Bound");

    cluster.objects(CLASS).delete("standard").await;
    cluster.objects(CLASS).delete("zippy").await;
    assert_eq!(cluster.restart("*").await.all(CLASS).await.len(), 0);
}

#[tokio::test]
async fn a_cluster_without_controllers_has_no_class() {
    assert_eq!(TestCluster::bare().await.all(CLASS).await.len(), 0);
}
