//! ServiceCIDRs and IPAddresses: where ClusterIPs come from, and which are in use.

use kicksled::Cluster;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Reply, TestCluster, each, text};

const RANGES: &str = "/apis/networking.k8s.io/v1/servicecidrs";
const ADDRESSES: &str = "/apis/networking.k8s.io/v1/ipaddresses";

async fn add_range(cluster: &TestCluster, name: &str, cidrs: Value) -> Reply {
    cluster.call("POST", RANGES).json(json!({"metadata": {"name": name}, "spec": {"cidrs": cidrs}})).await
}

async fn reserve(cluster: &TestCluster, address: &str) -> Reply {
    let spec = json!({"parentRef": {"group": "example.test", "resource": "gateways", "name": "edge"}});
    cluster.call("POST", ADDRESSES).json(json!({"metadata": {"name": address}, "spec": spec})).await
}

/// An empty address leaves the choice to the cluster.
async fn add_service(cluster: &TestCluster, address: &str) -> Reply {
    let spec = json!({"clusterIP": address, "ports": [{"port": 80}]});
    cluster.services().call("POST", "").json(json!({"metadata": {"generateName": "web-"}, "spec": spec})).await
}

#[tokio::test]
async fn a_further_range_is_used_when_the_first_is_full_but_not_its_reserved_addresses() {
    let cluster = TestCluster::of(Cluster::builder().service_cidr("10.96.0.0/30")).await;
    assert_eq!(add_service(&cluster, "").await.ok()["spec"]["clusterIP"], "10.96.0.2");
    assert!(add_service(&cluster, "").await.message().contains("range is full"));

    add_range(&cluster, "more", json!(["10.1.0.0/30"])).await.ok();
    reserve(&cluster, "10.1.0.1").await.ok();
    assert!(add_service(&cluster, "10.1.0.1").await.message().contains("already allocated"));
    assert_eq!(add_service(&cluster, "").await.ok()["spec"]["clusterIP"], "10.1.0.2");
    assert!(add_service(&cluster, "").await.message().contains("range is full"));

    cluster.settled().await;
    let addresses = cluster.call("GET", ADDRESSES).await.ok();
    assert_eq!(each(&addresses, "items.metadata.name"), ["10.1.0.1", "10.1.0.2", "10.96.0.1", "10.96.0.2"]);
}

#[tokio::test]
async fn a_further_range_gives_out_no_address_of_a_pod_a_node_or_a_load_balancer() {
    let cluster = TestCluster::of(Cluster::builder().service_cidr("10.96.0.0/30")).await;
    let spec = json!({"type": "LoadBalancer", "ports": [{"port": 8080}]});
    cluster.services().call("POST", "").json(json!({"metadata": {"name": "edge"}, "spec": spec})).await.ok();
    add_range(&cluster, "pods", json!(["10.244.0.0/24"])).await.ok();
    assert!(add_service(&cluster, "").await.message().contains("range is full"));
    assert!(add_service(&cluster, "10.244.0.2").await.message().contains("10.244.0.0/16 is reserved for Pods"));

    add_range(&cluster, "loopback", json!(["127.0.0.0/8"])).await.ok();
    cluster.settled().await;
    let edge = cluster.services().call("GET", "").await.ok();
    let nodes = cluster.call("GET", "/api/v1/nodes").await.ok();
    for (address, users) in [
        (text(&edge["items"][0]["status"]["loadBalancer"]["ingress"][0]["ip"]), "load balancers"),
        (text(&nodes["items"][0]["status"]["addresses"][0]["address"]), "nodes"),
        ("127.240.0.5", "simulated Pods"),
    ] {
        let reply = add_service(&cluster, address).await;
        assert!(reply.message().contains(&format!("is reserved for {users}")), "{}", reply.message());
    }
}

#[tokio::test]
async fn a_range_that_is_being_deleted_gives_out_nothing() {
    let cluster = TestCluster::start().await;
    add_range(&cluster, "more", json!(["10.1.0.0/24"])).await.ok();
    let service = add_service(&cluster, "10.1.0.10").await.ok();
    cluster.settled().await;
    cluster.call("DELETE", &format!("{RANGES}/more")).await.ok();
    assert!(add_service(&cluster, "10.1.0.11").await.message().contains("does not match the current range"));

    cluster.services().delete(text(&service["metadata"]["name"])).await;
    cluster.settled().await;
    assert_eq!(each(&cluster.call("GET", RANGES).await.ok(), "items.metadata.name"), ["kubernetes"]);
}

#[tokio::test]
async fn the_default_range_follows_each_start_and_services_keep_their_addresses() {
    let data_dir = TempDir::new().unwrap();
    let start = |range| TestCluster::of(Cluster::builder().data_dir(data_dir.path()).port(0).service_cidr(range));
    add_service(&start("10.96.0.0/12").await, "10.96.0.10").await.ok();

    let cluster = start("10.0.0.0/24").await;
    assert_eq!(each(&cluster.call("GET", RANGES).await.ok(), "items.spec.cidrs"), ["10.0.0.0/24"]);
    assert_eq!(each(&cluster.call("GET", ADDRESSES).await.ok(), "items.metadata.name"), ["10.0.0.1", "10.96.0.10"]);
}

#[tokio::test]
async fn malformed_ranges_and_addresses_are_refused() {
    let cluster = TestCluster::of(Cluster::builder().controllers("none").service_cidr("10.96.0.0/12")).await;
    for cidrs in [json!([]), json!(["10.1.0.1/24"]), json!(["10.1.0.0/24", "10.2.0.0/24"]), json!(["FD00::/64"])] {
        assert_eq!(add_range(&cluster, "bad", cidrs.clone()).await.refusal(), (422, "Invalid"), "{cidrs}");
    }
    add_range(&cluster, "more", json!(["10.1.0.0/24"])).await.ok();
    let path = format!("{RANGES}/more");
    let change =
        |cidrs| cluster.call("PUT", &path).json(json!({"metadata": {"name": "more"}, "spec": {"cidrs": cidrs}}));
    assert!(change(json!(["10.2.0.0/24"])).await.message().contains("field is immutable"));
    change(json!(["10.1.0.0/24", "fd00::/64"])).await.ok();

    add_service(&cluster, "10.96.0.10").await.ok();
    for address in ["10.96.0.10", "fd00:0::1", "web"] {
        assert_eq!(reserve(&cluster, address).await.refusal(), (422, "Invalid"), "{address}");
    }
}
