//! A cluster of several nodes: where Pods go, and how traffic follows them.

use kicksled::Cluster;
use serde_json::{Value, json};

use crate::harness::{Answer, TestCluster, ask, each, health_check, items, port_at, revision, text};

async fn three_nodes() -> TestCluster {
    TestCluster::of(Cluster::builder().nodes(3)).await
}

/// The Pod's node or, if it has none, why not.
async fn place(cluster: &TestCluster, name: &str, spec: Value) -> String {
    cluster.pod(name).spec(spec).await;
    cluster.settled().await;
    let pod = cluster.pods().get(name).await;
    text(pod["spec"].get("nodeName").unwrap_or(&pod["status"]["conditions"][0]["message"])).to_owned()
}

fn affinity(terms: Value) -> Value {
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
}

#[tokio::test]
async fn pods_that_wait_together_are_spread_evenly() {
    let cluster = TestCluster::lasting(Cluster::builder().nodes(3).controllers("none")).await;
    for number in 0..9 {
        cluster.pod(&format!("web-{number}")).await;
    }

    let cluster = cluster.restart("*").await;

    for node in ["kicksled", "kicksled-2", "kicksled-3"] {
        assert_eq!(cluster.pods().names(&format!("fieldSelector=spec.nodeName={node}")).await.len(), 3);
    }
}

#[tokio::test]
async fn any_term_of_a_required_affinity_will_do_if_all_of_it_is_met() {
    let cluster = three_nodes().await;
    cluster.nodes().patch("kicksled-2", json!({"metadata": {"labels": {"cores": "8"}}})).await;
    cluster.nodes().patch("kicksled-3", json!({"metadata": {"labels": {"cores": "64"}}})).await;
    let cores = |operator, value| json!({"key": "cores", "operator": operator, "values": [value]});
    let named = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["kicksled-3"]}]});

    let between = json!([{"matchExpressions": [cores("Gt", "4"), cores("Lt", "9")]}]);
    assert_eq!(place(&cluster, "a", affinity(between)).await, "kicksled-2");
    assert_eq!(
        place(&cluster, "b", affinity(json!([{"matchExpressions": [cores("In", "1")]}, named]))).await,
        "kicksled-3"
    );
    let why = place(&cluster, "c", affinity(json!([{"matchExpressions": [cores("Gt", "64")]}]))).await;
    assert!(why.starts_with("0/3 nodes are available: 3 node(s) didn't match Pod's node affinity/selector."), "{why}");
}

#[tokio::test]
async fn taints_keep_pods_off_and_drive_them_away_unless_they_are_tolerated() {
    let cluster = three_nodes().await;
    let taint = |effect| json!({"spec": {"taints": [{"key": "gpu", "value": "yes", "effect": effect}]}});
    cluster.nodes().patch("kicksled", json!({"spec": {"unschedulable": true}})).await;
    cluster.nodes().patch("kicksled-2", taint("PreferNoSchedule")).await;
    cluster.nodes().patch("kicksled-3", taint("NoSchedule")).await;
    let tolerant = json!({"tolerations": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]});
    assert_eq!(place(&cluster, "plain", json!({})).await, "kicksled-2");
    assert_eq!(place(&cluster, "tolerant", tolerant).await, "kicksled-3");

    cluster.nodes().patch("kicksled-2", taint("NoExecute")).await;

    let why = place(&cluster, "late", json!({})).await;
    assert!(why.contains("node kicksled is cordoned") && why.contains("gpu=yes:NoExecute"), "{why}");
    assert_eq!(cluster.pods().names("").await, ["late", "tolerant"]);
}

#[tokio::test]
async fn each_node_has_its_own_node_ports_and_health_check() {
    let cluster = three_nodes().await;
    cluster.pod("web-1").spec(json!({"nodeName": "kicksled-2"})).await;
    let web = cluster.service("web").spec(json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"})).await;
    cluster.settled().await;

    let (spec, mut found) = (&web.object["spec"], Vec::new());
    for node in items(&cluster.nodes().list("").await) {
        let at = |port| port_at(&node["status"]["addresses"][0]["address"], port);
        found
            .push((ask(at(&spec["ports"][0]["nodePort"])).await, health_check(at(&spec["healthCheckNodePort"])).await));
    }

    assert_eq!(found, [(Answer::Reset, (503, 0)), (Answer::From("web-1"), (200, 1)), (Answer::Reset, (503, 0))]);
    let service = cluster.services().get("web").await;
    let balancer = port_at(each(&service, "status.loadBalancer.ingress.ip")[0], &json!(8765));
    assert_eq!(ask(balancer).await, Answer::From("web-1"));
}

#[tokio::test]
async fn a_cluster_that_starts_with_fewer_nodes_lets_the_others_go_with_their_pods() {
    let folder = tempfile::TempDir::new().unwrap();
    let with_nodes = |count| Cluster::builder().data_dir(folder.path()).port(0).nodes(count);
    let cluster = TestCluster::of(with_nodes(2)).await;
    cluster.pod("stays").spec(json!({"nodeName": "kicksled"})).await;
    cluster.pod("goes").spec(json!({"nodeName": "kicksled-2"})).await;
    drop(cluster);

    let cluster = TestCluster::of(with_nodes(1)).await;

    assert_eq!([cluster.nodes().names("").await, cluster.pods().names("").await], [["kicksled"], ["stays"]]);
    assert!(with_nodes(251).start().await.err().unwrap().to_string().contains("from 1 to 250 nodes"));
}

#[tokio::test]
async fn a_pod_that_names_a_node_which_evicts_it_does_not_start_and_is_not_evicted_at_once() {
    let cluster = three_nodes().await;
    cluster.nodes().patch("kicksled-2", json!({"spec": {"taints": [{"key": "a", "effect": "NoExecute"}]}})).await;

    let pod = cluster.pod("stubborn").spec(json!({"nodeName": "kicksled-2"})).await;

    let event = cluster.pods().watch_after(revision(&pod)).await.next().await;
    let time = |field: &str| text(&event.object["metadata"][field]).parse::<jiff::Timestamp>().unwrap().as_second();
    let grace = event.object["metadata"]["deletionGracePeriodSeconds"].as_i64().unwrap();
    assert!(time("deletionTimestamp") - grace - time("creationTimestamp") >= 5);
    assert_eq!(event.object["status"]["phase"], "Pending");
}

fn asking(requests: Value) -> Value {
    json!({"containers": [{"name": "main", "image": "app", "resources": {"limits": requests}}]})
}

async fn replica_set(cluster: &TestCluster, name: &str, replicas: usize, spec: Value) {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    cluster.objects("ReplicaSet").create(json!({"metadata": {"name": name}, "spec": spec})).await;
}

async fn pods_on(cluster: &TestCluster, node: &str) -> usize {
    cluster.settled().await;
    cluster.pods().names(&format!("fieldSelector=spec.nodeName={node}")).await.len()
}

#[tokio::test]
async fn a_pod_that_asks_for_gpus_waits_until_a_node_has_them() {
    let cluster = TestCluster::start().await;

    let why = place(&cluster, "trainer", asking(json!({"nvidia.com/gpu": "8"}))).await;
    assert!(why.starts_with("0/1 nodes are available: 1 Insufficient nvidia.com/gpu."), "{why}");

    cluster.nodes().set_status("kicksled", json!({"capacity": {"nvidia.com/gpu": "8"}})).await;
    assert_eq!(pods_on(&cluster, "kicksled").await, 1);
}

#[tokio::test]
async fn workloads_that_race_for_room_fill_each_node_and_no_more() {
    let cluster = three_nodes().await;
    let nodes = ["kicksled", "kicksled-2", "kicksled-3"];
    for node in nodes {
        cluster.nodes().set_status(node, json!({"capacity": {"cpu": "10"}})).await;
    }
    cluster.settled().await;

    for number in 0..8 {
        replica_set(&cluster, &format!("set-{number}"), 50, asking(json!({"cpu": "100m"}))).await;
    }

    for node in nodes {
        assert_eq!(pods_on(&cluster, node).await, 100);
    }
    assert_eq!(cluster.pods().names("fieldSelector=status.phase=Running").await.len(), 300);
}

#[tokio::test]
async fn a_preferred_node_gets_the_pods_and_otherwise_they_are_spread() {
    let cluster = three_nodes().await;
    let mut spec = asking(json!({}));
    replica_set(&cluster, "even", 30, spec.clone()).await;
    assert_eq!([pods_on(&cluster, "kicksled").await, pods_on(&cluster, "kicksled-2").await], [10, 10]);

    let preference = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["kicksled-2"]}]});
    let preferred = json!([{"weight": 1, "preference": preference}]);
    spec["affinity"] = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}});
    replica_set(&cluster, "picky", 10, spec).await;
    assert_eq!(pods_on(&cluster, "kicksled-2").await, 20);
}

#[tokio::test]
async fn somebody_elses_node_gets_pods_once_it_is_ready_and_loses_them_when_it_is_deleted() {
    let cluster = TestCluster::start().await;
    let status = json!({"capacity": {"pods": "10"}});
    cluster.nodes().create(json!({"metadata": {"name": "far", "labels": {"far": "yes"}}, "status": status})).await;
    assert!(place(&cluster, "web", json!({"nodeSelector": {"far": "yes"}})).await.starts_with("0/2 nodes"));

    cluster.nodes().set_status("far", json!({"conditions": [{"type": "Ready", "status": "True"}]})).await;
    assert_eq!(pods_on(&cluster, "far").await, 1);

    cluster.nodes().delete("far").await;
    assert_eq!(pods_on(&cluster, "far").await, 0);
}
