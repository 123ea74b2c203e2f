//! The cluster's own node: which Pods it takes, and what it says of them.

use serde_json::{Value, json};

use crate::harness::{TestCluster, each, name, named, text};

fn condition<'a>(object: &'a Value, r#type: &str) -> &'a Value {
    each(object, "status.conditions").into_iter().find(|found| found["type"] == r#type).unwrap_or(&Value::Null)
}

async fn settled_pod(cluster: &TestCluster, name: &str) -> Value {
    cluster.settled().await;
    cluster.pods().get(name).await
}

#[tokio::test]
async fn a_pod_is_scheduled_runs_and_says_that_it_is_simulated() {
    let cluster = TestCluster::start().await;
    cluster.pod("web-1").spec(json!({"initContainers": [{"name": "setup", "image": "busybox"}]})).await;

    let pod = settled_pod(&cluster, "web-1").await;

    assert_eq!(pod["spec"]["nodeName"], "kicksled");
    assert_eq!(pod["status"]["phase"], "Running");
    assert_eq!(condition(&pod, "Ready")["status"], "True");
    assert_eq!(each(&pod, "status.containerStatuses.ready"), [true]);
    assert_eq!(each(&pod, "status.initContainerStatuses.state.terminated.exitCode"), [0]);
    assert_eq!(each(&json!(cluster.events_about("web-1").await), "reason"), ["Simulated"]);
}

#[tokio::test]
async fn pods_and_nodes_that_are_somebody_elses_are_left_alone() {
    let cluster = TestCluster::start().await;
    let far = cluster.nodes().create(named("far")).await;
    cluster.pod("leaving").spec(json!({"nodeName": "far"})).await;
    let theirs = [
        cluster.pod("bound").spec(json!({"nodeName": "far"})).await,
        cluster.pod("custom").spec(json!({"schedulerName": "mine"})).await,
        cluster.pod("gated").spec(json!({"schedulingGates": [{"name": "example.com/wait"}]})).await,
        cluster.pods().delete("leaving").await,
    ];

    for pod in theirs {
        assert_eq!(settled_pod(&cluster, name(&pod)).await, pod);
    }
    assert_eq!(cluster.nodes().get("far").await, far);
}

#[tokio::test]
async fn a_pod_that_another_scheduler_binds_here_runs() {
    let cluster = TestCluster::start().await;
    cluster.pod("custom").spec(json!({"schedulerName": "mine"})).await;
    let binding = json!({"metadata": {"name": "custom"}, "target": {"name": "kicksled"}});

    assert_eq!(cluster.pods().call("POST", "/custom/binding").json(binding.clone()).await.code, 201);

    assert_eq!(settled_pod(&cluster, "custom").await["status"]["phase"], "Running");
    assert_eq!(cluster.pods().call("POST", "/custom/binding").json(binding).await.refusal(), (409, "Conflict"));
}

#[tokio::test]
async fn a_pod_that_cannot_be_scheduled_says_why_and_runs_once_it_can() {
    let cluster = TestCluster::start().await;
    let obstacle = async || {
        let pod = settled_pod(&cluster, "picky").await;
        assert_eq!(condition(&pod, "PodScheduled")["reason"], "Unschedulable");
        text(&condition(&pod, "PodScheduled")["message"]).to_owned()
    };

    cluster.nodes().patch("kicksled", json!({"spec": {"unschedulable": true}})).await;
    cluster.pod("picky").spec(json!({"nodeSelector": {"disk": "ssd"}})).await;
    assert!(obstacle().await.contains("cordoned"));

    cluster.nodes().patch("kicksled", json!({"spec": {"unschedulable": false}})).await;
    assert!(obstacle().await.contains("disk=ssd"));
    assert_eq!(each(&json!(cluster.events_about("picky").await), "reason"), ["FailedScheduling"; 2]);

    cluster.nodes().patch("kicksled", json!({"metadata": {"labels": {"disk": "ssd"}}})).await;
    assert_eq!(settled_pod(&cluster, "picky").await["status"]["phase"], "Running");
}

#[tokio::test]
async fn a_pod_is_ready_only_while_its_readiness_gates_are_open() {
    let cluster = TestCluster::start().await;
    cluster.pod("web-1").spec(json!({"readinessGates": [{"conditionType": "example.com/warm"}]})).await;
    assert_eq!(condition(&settled_pod(&cluster, "web-1").await, "Ready")["status"], "False");

    for state in ["True", "False"] {
        let gate = json!({"conditions": [{"type": "example.com/warm", "status": state}]});
        cluster.pods().set_status("web-1", gate).await;
        assert_eq!(condition(&settled_pod(&cluster, "web-1").await, "Ready")["status"], state);
    }
}

#[tokio::test]
async fn a_deleted_pod_stops_at_once_and_goes_unless_a_finalizer_holds_it() {
    let cluster = TestCluster::start().await;
    cluster.pod("free").await;
    cluster.pod("held").await;
    cluster.pods().patch("held", json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;
    cluster.settled().await;

    cluster.pods().call("DELETE", "").await.ok();

    let held = settled_pod(&cluster, "held").await;
    assert_eq!(held["status"]["phase"], "Succeeded");
    assert_eq!(condition(&held, "Ready")["status"], "False");
    assert_eq!(cluster.pods().names("").await, ["held"]);
}

#[tokio::test]
async fn the_node_registers_again_if_it_is_deleted() {
    let cluster = TestCluster::start().await;

    cluster.nodes().delete("kicksled").await;
    cluster.settled().await;

    let node = cluster.nodes().get("kicksled").await;
    assert_eq!(condition(&node, "Ready")["status"], "True");
    assert_eq!(node["metadata"]["labels"]["kubernetes.io/hostname"], "kicksled");
}

#[tokio::test]
async fn a_running_pod_reports_a_new_size_and_a_debugger() {
    let cluster = TestCluster::start().await;
    let sized = |cpu| json!({"containers": [{"name": "a", "image": "a", "resources": {"requests": {"cpu": cpu}}}]});
    cluster.pod("web").spec(sized("1")).await;
    cluster.settled().await;

    let debugger = json!({"ephemeralContainers": [{"name": "debugger", "image": "busybox"}]});
    for (part, spec) in [("/web/resize", sized("2")), ("/web/ephemeralcontainers", debugger)] {
        cluster.pods().call("PATCH", part).patch("strategic-merge", json!({"spec": spec})).await.ok();
    }

    let pod = settled_pod(&cluster, "web").await;
    assert_eq!(each(&pod, "status.containerStatuses.resources.requests.cpu"), ["2"]);
    assert_eq!(each(&pod, "status.ephemeralContainerStatuses.state.terminated.reason"), ["StartError"]);
    assert!(cluster.pods().call("GET", "/web/log?container=debugger").await.message().contains("did not run"));
}
