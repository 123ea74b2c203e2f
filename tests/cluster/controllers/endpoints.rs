//! Which Pods a Service gets, in its Endpoints and in its slices. The addresses in 10.0.0.0/8 are only data.

use serde_json::{Value, json};

use crate::harness::{TestCluster, each, named};

async fn with_a_far_node() -> TestCluster {
    let cluster = TestCluster::start().await;
    cluster.nodes().create(named("far")).await;
    cluster
}

/// The names of the Pods that the settled Endpoints call ready, and not ready.
async fn members(cluster: &TestCluster, service: &str) -> Value {
    cluster.settled().await;
    let endpoints = cluster.endpoints().get(service).await;
    json!(["addresses", "notReadyAddresses"].map(|list| each(&endpoints, &format!("subsets.{list}.targetRef.name"))))
}

/// `ready`, `serving` and `terminating` for each Pod in the slices.
async fn conditions(cluster: &TestCluster, service: &str) -> Value {
    let slices = json!(cluster.slices_of(service).await);
    let states =
        |endpoint: &Value| json!(["ready", "serving", "terminating"].map(|name| &endpoint["conditions"][name]));
    let endpoints = each(&slices, "endpoints").into_iter();
    endpoints.map(|endpoint| (endpoint["targetRef"]["name"].as_str().unwrap(), states(endpoint))).collect()
}

#[tokio::test]
async fn a_service_follows_its_pods_through_their_lives() {
    let cluster = with_a_far_node().await;
    let (pods, web) = (cluster.pods(), cluster.service("web").await);
    assert_eq!(members(&cluster, "web").await, json!([[], []]));
    assert_eq!(cluster.slices_of("web").await.len(), 1, "an empty slice says that there is nobody");

    for n in 1..=5 {
        cluster.pod(&format!("web-{n}")).running_on("far", &format!("10.0.0.{n}")).await;
    }
    pods.within("kube-system").create(cluster.pod("web-6").manifest()).await;
    assert_eq!(members(&cluster, "web").await, json!([["web-1", "web-2", "web-3", "web-4", "web-5"], []]));

    pods.set_status("web-2", json!({"conditions": [{"type": "Ready", "status": "False"}]})).await;
    pods.delete("web-3").await;
    pods.set_status("web-4", json!({"phase": "Succeeded"})).await;
    pods.patch("web-5", json!({"metadata": {"labels": {"app": "db"}}})).await;
    assert_eq!(members(&cluster, "web").await, json!([["web-1"], ["web-2"]]));
    assert_eq!(
        conditions(&cluster, "web").await,
        json!({"web-1": [true, true, false], "web-2": [false, false, false], "web-3": [false, true, true]})
    );

    web.set_spec(json!({"publishNotReadyAddresses": true})).await;
    assert_eq!(members(&cluster, "web").await, json!([["web-1", "web-2", "web-3"], []]));

    web.set_spec(json!({"selector": {"app": "db"}})).await;
    assert_eq!(members(&cluster, "web").await, json!([["web-5"], []]));
    assert_eq!(conditions(&cluster, "web").await, json!({"web-5": [true, true, false]}));
}

#[tokio::test]
async fn outputs_that_are_edited_or_deleted_are_put_right() {
    let cluster = TestCluster::start().await;
    cluster.pod("web-1").await;
    cluster.service("web").await;
    cluster.settled().await;

    cluster.endpoints().patch("web", json!({"subsets": null})).await;
    cluster.slices().call("DELETE", "").await.ok();

    assert_eq!(members(&cluster, "web").await, json!([["web-1"], []]));
    assert_eq!(conditions(&cluster, "web").await, json!({"web-1": [true, true, false]}));
}

#[tokio::test]
async fn a_deleted_service_takes_the_controllers_outputs_with_it_and_nobody_elses() {
    let cluster = TestCluster::start().await;
    cluster.service("selecting").await;
    cluster.service("by-hand").backed_by("a").await;
    let labels = json!({"kubernetes.io/service-name": "selecting", "endpointslice.kubernetes.io/managed-by": "me"});
    let mine = json!({"metadata": {"name": "mine", "labels": labels}, "addressType": "IPv4"});
    let mine = cluster.slices().create(mine).await;
    cluster.settled().await;
    assert_eq!(cluster.slices().names("").await.len(), 4);

    cluster.services().delete("selecting").await;
    cluster.services().delete("by-hand").await;
    cluster.settled().await;

    assert_eq!(cluster.endpoints().names("").await, ["by-hand", "kubernetes"]);
    assert_eq!(cluster.slices().names("").await, ["kubernetes", "mine"]);
    assert_eq!(cluster.slices().get("mine").await, mine);
}
