//! What the kubelet's controller does for Pods of containers. No worker runs here, so the tests report in its place.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use kicksled_apiserver::registry::Action;
use kicksled_controllers::{CONTAINER_PODS, MAX_CONTAINER_PODS, Node, Nodes, PodRuntime};
use kicksled_model::api::ContainerStatus;
use kicksled_model::patch::Patch;
use kicksled_store::Key;
use serde_json::{Value, json};

use super::stepped::{START, Stepped};
use crate::harness::{TestCluster, name, text};

const NODE_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 1, 80, 1);

fn nodes(default_runtime: PodRuntime) -> Nodes {
    let list = vec![Node { name: "node".into(), address: NODE_ADDRESS }];
    Nodes { default_runtime, container_obstacle: None, ..Nodes::new(list, "127.240.0.0/12".parse().unwrap()) }
}

fn pod(name: &str, mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "main", "image": "app"}]);
    json!({"metadata": {"name": name}, "spec": spec})
}

fn key(name: &str) -> Key {
    Key::new("pods", "default", name)
}

fn status(cluster: &Stepped, wanted: &str) -> Value {
    cluster.all("pods").into_iter().find(|pod| name(pod) == wanted).unwrap()["status"].take()
}

fn address(status: &Value) -> Option<Ipv4Addr> {
    status["podIP"].as_str()?.parse().ok()
}

/// Posts as the Pod's worker would, and changes the Pod so that it is planned again.
fn report(cluster: &mut Stepped, nodes: &Nodes, name: &str, exit_code: Option<i32>) {
    let mut main = ContainerStatus { name: "main".into(), ..ContainerStatus::default() };
    main.start(START);
    exit_code.inspect(|code| _ = main.terminate(*code, "", START));
    let events = vec![("Pulled", "it is there".to_owned()), ("LimitsNotApplied", "no cgroup".to_owned())];
    nodes.reports.post(&cluster.entry(&key(name)), (vec![main], events));
    cluster.write(key(name), Action::Patch(Patch::Merge(json!({"metadata": {"labels": {"reported": "yes"}}}))));
}

#[test]
fn a_simulated_pod_uses_none_of_a_real_machine() {
    let mut cluster = Stepped::on(Nodes { machine: Some((2, 1 << 30)), ..nodes(PodRuntime::Container) });
    for (name, class) in [("real-1", "containers"), ("real-2", "containers"), ("stand-in", "simulated")] {
        let mut pod = pod(name, json!({"runtimeClassName": class}));
        pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "2"}});
        cluster.create("pods", pod);
    }

    assert!(address(&status(&cluster, "real-1")).is_some());
    assert_eq!(status(&cluster, "real-2")["conditions"][0]["reason"], "Unschedulable");
    assert_eq!(status(&cluster, "stand-in")["phase"], "Running");
}

#[test]
fn a_class_outranks_the_default_and_each_runtime_has_its_addresses() {
    for (default, is_plain_real) in [(PodRuntime::Container, true), (PodRuntime::Simulated, false)] {
        let mut cluster = Stepped::on(nodes(default));
        cluster.create("pods", pod("plain", json!({})));
        cluster.create("pods", pod("real", json!({"runtimeClassName": "containers"})));
        cluster.create("pods", pod("stand-in", json!({"runtimeClassName": "simulated"})));
        cluster.create("pods", pod("host", json!({"runtimeClassName": "containers", "hostNetwork": true})));

        for (name, is_real) in [("plain", is_plain_real), ("real", true), ("stand-in", false)] {
            let status = status(&cluster, name);
            assert_eq!(CONTAINER_PODS.contains(&address(&status).unwrap()), is_real, "{status}");
            assert_eq!(status["phase"], if is_real { "Pending" } else { "Running" });
        }
        assert_eq!(address(&status(&cluster, "host")), Some(NODE_ADDRESS));
    }
}

#[test]
fn a_workers_report_gives_the_status_and_the_events() {
    let nodes = nodes(PodRuntime::Container);
    let mut cluster = Stepped::on(nodes.clone());
    cluster.create("pods", pod("job", json!({"restartPolicy": "Never"})));

    report(&mut cluster, &nodes, "job", Some(1));

    assert_eq!(status(&cluster, "job")["phase"], "Failed");
    let events = cluster.all("events");
    let events = BTreeSet::from_iter(events.iter().map(|event| (text(&event["reason"]), text(&event["type"]))));
    assert_eq!(events, [("LimitsNotApplied", "Warning"), ("Pulled", "Normal"), ("Scheduled", "Normal")].into());
}

#[test]
fn a_pod_finishes_only_once_its_debugger_has_stopped() {
    let nodes = nodes(PodRuntime::Container);
    let mut cluster = Stepped::on(nodes.clone());
    cluster.create("pods", pod("job", json!({"restartPolicy": "Never"})));
    let [mut main, mut debugger] =
        ["main", "debugger"].map(|name| ContainerStatus { name: name.into(), ..Default::default() });
    main.terminate(0, "", START);
    debugger.start(START);

    for phase in ["Running", "Succeeded"] {
        nodes.reports.post(&cluster.entry(&key("job")), (vec![main.clone(), debugger.clone()], Vec::new()));
        cluster.write(key("job"), Action::Patch(Patch::Merge(json!({"metadata": {"labels": {"phase": phase}}}))));
        assert_eq!(status(&cluster, "job")["phase"], phase);
        debugger.terminate(137, "", START);
    }
}

#[test]
fn with_another_default_only_pods_that_have_never_started_change_their_runtime() {
    let before = nodes(PodRuntime::Container);
    let mut cluster = Stepped::on(before.clone());
    cluster.create("pods", pod("started", json!({})));
    cluster.create("pods", pod("waiting", json!({})));
    report(&mut cluster, &before, "started", None);
    let started = status(&cluster, "started");

    cluster.restart_on(nodes(PodRuntime::Simulated));
    let simulated = status(&cluster, "waiting");
    assert_eq!(status(&cluster, "started"), started);
    assert!(simulated["phase"] == "Running" && address(&simulated).unwrap().is_loopback(), "{simulated}");

    cluster.restart_on(nodes(PodRuntime::Container));
    assert_eq!(status(&cluster, "waiting"), simulated);
}

#[test]
fn pods_beyond_the_limit_wait_until_another_has_ended() {
    let nodes = nodes(PodRuntime::Container);
    let mut cluster = Stepped::on(nodes.clone());
    let count = MAX_CONTAINER_PODS + 20;
    let template = pod("", json!({"restartPolicy": "Never", "nodeName": "node"}));
    let spec = json!({"parallelism": count, "completions": count, "template": {"spec": template["spec"]}});
    cluster.create("jobs.batch", json!({"metadata": {"name": "many"}, "spec": spec}));
    let split = |cluster: &Stepped| -> (Vec<Value>, Vec<Value>) {
        let pending = cluster.all("pods").into_iter().filter(|pod| pod["status"]["phase"] == "Pending");
        pending.partition(|pod| address(&pod["status"]).is_some())
    };
    let reason = |pod: &Value| pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"].clone();

    let (admitted, waiting) = split(&cluster);
    assert_eq!((admitted.len(), waiting.len()), (MAX_CONTAINER_PODS, 20));
    assert!(waiting.iter().all(|pod| reason(pod) == "TooManyPods"));
    cluster.create("pods", pod("stand-in", json!({"runtimeClassName": "simulated"})));
    assert_eq!(status(&cluster, "stand-in")["phase"], "Running");

    report(&mut cluster, &nodes, name(&admitted[0]), Some(0));
    let (admitted, waiting) = split(&cluster);
    assert_eq!((admitted.len(), waiting.len()), (MAX_CONTAINER_PODS, 19));
    assert!(admitted.iter().all(|pod| reason(pod) == "ContainerCreating"));
}

#[test]
fn a_pod_waits_while_another_has_its_host_port() {
    let nodes = nodes(PodRuntime::Container);
    let mut cluster = Stepped::on(nodes.clone());
    let is_placed = |cluster: &Stepped, name| address(&status(cluster, name)).is_some();
    for (name, ip, protocol, class, fits) in [
        ("first", "127.0.0.1", "TCP", "containers", true),
        ("other-protocol", "", "UDP", "containers", true),
        ("other-address", "127.0.0.2", "TCP", "containers", true),
        ("same", "127.0.0.1", "TCP", "containers", false),
        ("every-address", "", "TCP", "containers", false),
        ("under-every-address", "127.0.0.3", "UDP", "containers", false),
        ("stand-in", "", "UDP", "simulated", false),
    ] {
        let mut pod = pod(name, json!({"runtimeClassName": class, "restartPolicy": "Never"}));
        let port = json!({"containerPort": 80, "hostPort": 8080, "hostIP": ip, "protocol": protocol});
        pod["spec"]["containers"][0]["ports"] = json!([port]);
        cluster.create("pods", pod);
        assert_eq!(is_placed(&cluster, name), fits, "{name}");
    }

    report(&mut cluster, &nodes, "first", Some(0));
    assert!(is_placed(&cluster, "same") && !is_placed(&cluster, "every-address"));
}

#[test]
fn a_real_pod_is_told_that_it_cannot_be_scripted() {
    let (mut cluster, mut pod) = (Stepped::on(nodes(PodRuntime::Container)), pod("real", json!({})));
    pod["metadata"]["annotations"] = json!({"kicksled/exit-code": "1"});
    cluster.create("pods", pod);
    assert!(cluster.all("events").iter().any(|event| event["reason"] == "BadAnnotation"));
}

#[tokio::test]
#[ignore = "needs user namespaces, and the image busybox in the store"]
async fn with_the_binary_the_library_runs_images() {
    let binary = std::env::var("KICKSLED").unwrap_or_else(|_| env!("CARGO_BIN_EXE_kicksled").to_owned());
    let cluster = TestCluster::of(kicksled::Cluster::builder().containers(binary)).await;
    let main =
        json!({"name": "main", "image": "busybox", "imagePullPolicy": "Never", "command": ["sh", "-c", "exit 3"]});
    let mut pods = cluster.pods().watch("").await;
    let spec = json!({"restartPolicy": "Never", "containers": [main]});
    cluster.pods().create(json!({"metadata": {"name": "real"}, "spec": spec})).await;

    let state = loop {
        let state = pods.next().await.object["status"]["containerStatuses"][0]["state"].clone();
        if !state["terminated"].is_null() || !state["waiting"]["message"].is_null() {
            break state;
        }
    };
    assert_eq!(state["terminated"]["exitCode"], 3, "{state}");
}

#[tokio::test]
async fn without_the_binary_the_library_simulates_and_tells_a_pod_that_asks_for_more() {
    let cluster = TestCluster::start().await;
    cluster.pods().create(pod("real", json!({"runtimeClassName": "containers"}))).await;
    cluster.settled().await;

    let waiting = &cluster.pods().get("real").await["status"]["containerStatuses"][0]["state"]["waiting"];
    assert_eq!(waiting["reason"], "ContainersUnavailable");
    assert!(text(&waiting["message"]).contains("Builder::containers"), "{waiting}");
    let refusal = kicksled::Cluster::builder().containers("/no/such/kicksled").start().await.unwrap_err();
    assert!(refusal.to_string().starts_with("cannot find the binary /no/such/kicksled"), "{refusal}");
}
