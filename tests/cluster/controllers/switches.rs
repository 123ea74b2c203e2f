//! `--controllers`: each can be switched off, and the others do without it.

use kicksled::Cluster;
use kicksled_controllers::{Settings, all};
use serde_json::json;

use crate::harness::{Answer, TestCluster, each};

/// What has come of a Pod and a LoadBalancer Service for it.
async fn effects(controllers: &str) -> String {
    let cluster = TestCluster::of(Cluster::builder().controllers(controllers)).await;
    cluster.pod("web-1").await;
    let web = cluster.service("web").port(8765).spec(json!({"type": "LoadBalancer"})).await;
    cluster.settled().await;

    let (pod, service) = (cluster.pods().get("web-1").await, cluster.services().get("web").await);
    let effects = [
        ("node", cluster.nodes().find("kicksled").await.is_some()),
        ("scheduled", pod["spec"]["nodeName"] == "kicksled"),
        ("running", pod["status"]["phase"] == "Running"),
        ("endpoints", cluster.endpoints().find("web").await.is_some()),
        ("slices", !cluster.slices_of("web").await.is_empty()),
        ("balancer", !each(&service, "status.loadBalancer.ingress").is_empty()),
        ("listener", web.ask(8765).await != Answer::Refused),
    ];
    Vec::from_iter(effects.into_iter().filter_map(|(effect, is_seen)| is_seen.then_some(effect))).join(" ")
}

#[tokio::test]
async fn only_the_controllers_that_are_on_have_an_effect() {
    assert_eq!(effects("*").await, "node scheduled running endpoints slices balancer listener");
    assert_eq!(effects("none").await, "");
    assert_eq!(effects("endpoints,proxy").await, "endpoints slices listener");
    assert_eq!(effects("*,-node").await, "endpoints slices balancer listener");
    assert_eq!(effects("*,-kubelet,-endpointslice,-proxy").await, "node scheduled endpoints balancer");
}

#[tokio::test]
async fn a_cluster_runs_every_registered_controller() {
    let cluster = TestCluster::start().await;
    let subscribers = cluster.call("GET", "/kicksled/v1/subscribers").await.ok();

    let mut registered = Vec::from_iter(all(&Settings::default()).iter().map(|it| it.name()).chain([
        "proxy",
        "kubelet-runtime",
        "aggregator",
    ]));
    registered.sort_unstable();
    assert_eq!(each(&subscribers, "name"), registered);
}

#[tokio::test]
async fn an_unknown_controller_is_refused_with_the_names_that_exist() {
    let error = Cluster::builder().controllers("*,-nodes").start().await.err().unwrap().to_string();

    assert!(error.contains(r#""nodes""#) && error.contains("scheduler"), "{error}");
}
