//! A cluster that is stopped, and started again on its data directory.

mod copies;
mod folders;

use std::path::{Path, PathBuf};

use kicksled::Cluster;
use serde_json::json;

use crate::harness::{Answer, TestCluster, named, revision, text};

async fn start_in(directory: &Path, controllers: &str) -> TestCluster {
    TestCluster::of(Cluster::builder().data_dir(directory).port(0).controllers(controllers)).await
}

impl TestCluster {
    /// Makes a claim of the default class.
    pub(crate) async fn claim_a_folder(&self, claim: &str) -> PathBuf {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        self.objects("PersistentVolumeClaim").create(json!({"metadata": {"name": claim}, "spec": spec})).await;
        self.settled().await;
        self.folder_of(claim).await
    }

    pub(crate) async fn folder_of(&self, claim: &str) -> PathBuf {
        let claim = self.objects("PersistentVolumeClaim").get(claim).await;
        let volume = self.objects("PersistentVolume").get(text(&claim["spec"]["volumeName"])).await;
        text(&volume["spec"]["hostPath"]["path"]).into()
    }
}

#[tokio::test]
async fn objects_credentials_claims_and_traffic_survive_a_restart() {
    let cluster = TestCluster::lasting(Cluster::builder()).await;
    cluster.pod("web-1").await;
    let web = cluster.service("web").port(8765).await;
    cluster.settled().await;
    let pods = cluster.pods().list("").await;

    let cluster = cluster.restart("*").await;

    assert_eq!(web.ask(8765).await, Answer::From("web-1"));
    assert_eq!(cluster.pods().list("").await, pods);
    assert_eq!(cluster.services().get("web").await, web.object);
    let rival = cluster.service("rival").spec(json!({"clusterIP": web.object["spec"]["clusterIP"]})).manifest();
    assert_eq!(cluster.services().call("POST", "").json(rival).await.refusal(), (422, "Invalid"));
}

#[tokio::test]
async fn a_watch_ends_at_a_stop_and_resumes_after_it_with_nothing_lost() {
    let cluster = TestCluster::lasting(Cluster::builder().controllers("none")).await;
    let seen = revision(&cluster.config_maps().create(named("a")).await);
    let open = cluster.pods().watch("").await;
    cluster.config_maps().create(named("b")).await;
    // The newest change leaves no object behind to remember its revision.
    cluster.config_maps().delete("a").await;

    let cluster = cluster.restart("none").await;
    cluster.config_maps().create(named("c")).await;

    assert_eq!(open.rest().await, [""; 0]);
    let events = cluster.config_maps().watch_after(seen).await.take(3).await;
    assert_eq!(events, ["ADDED b", "DELETED a", "ADDED c"]);
    assert!(events.iter().map(|event| revision(&event.object)).eq(seen + 1..=seen + 3), "{events:?}");
}

/// The *quiet* guarantee. A start plans every key afresh, so it shows whether any plan has something left to say.
#[tokio::test]
async fn a_settled_cluster_writes_nothing_even_when_all_is_planned_again() {
    let cluster = TestCluster::lasting(Cluster::builder()).await;
    cluster.pod("web-1").await;
    cluster.pod("web-2").spec(json!({"readinessGates": [{"conditionType": "example.com/warm"}]})).await;
    cluster.pod("web-3").spec(json!({"nodeSelector": {"disk": "ssd"}})).await;
    cluster.service("web").spec(json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"})).await;
    cluster.service("headless").spec(json!({"clusterIP": "None", "selector": {"app": "web"}, "ports": null})).await;
    cluster.service("by-hand").backed_by("a").await;
    cluster.service("unserved").spec(json!({"ports": [{"port": 8765, "protocol": "SCTP"}]})).await;
    cluster.settled().await;
    let head = cluster.head().await;

    let cluster = cluster.restart("*").await;
    cluster.settled().await;

    assert_eq!(cluster.head().await, head);
}

#[tokio::test]
async fn outputs_whose_service_went_while_no_controller_ran_are_deleted_at_the_next_start() {
    let cluster = TestCluster::lasting(Cluster::builder()).await;
    cluster.service("web").await;
    cluster.settled().await;
    let cluster = cluster.restart("none").await;
    cluster.services().delete("web").await;
    assert_eq!(cluster.endpoints().names("").await, ["kubernetes", "web"]);

    let cluster = cluster.restart("*").await;

    assert_eq!(cluster.endpoints().names("").await, ["kubernetes"]);
    assert_eq!(cluster.slices().names("").await, ["kubernetes"]);
}
