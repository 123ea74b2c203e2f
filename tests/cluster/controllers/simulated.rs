//! Simulated Pods that are slow, unready, failing or done, and the ways into one through the API.

use jiff::Timestamp;
use kicksled::Cluster;
use serde_json::{Value, json};

use crate::harness::{Answer, TestCluster, each, revision, text};

async fn annotated(cluster: &TestCluster, name: &str, policy: &str, annotations: Value) -> Value {
    let mut manifest = cluster.pod(name).spec(json!({"restartPolicy": policy})).manifest();
    manifest["metadata"]["annotations"] = annotations;
    cluster.pods().create(manifest).await;
    cluster.settled().await;
    cluster.pods().get(name).await
}

fn container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

async fn watch_until(cluster: &TestCluster, mut pod: Value, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let mut watch = cluster.pods().watch_after(revision(&pod)).await;
    while !is_wanted(&pod) {
        pod = watch.next().await.object;
    }
    pod
}

#[tokio::test]
async fn a_pod_that_is_to_run_once_completes_and_says_that_nothing_ran() {
    let cluster = TestCluster::start().await;

    let done = annotated(&cluster, "done", "OnFailure", json!({})).await;
    let failed = annotated(&cluster, "failed", "Never", json!({"kicksled/exit-code": "3"})).await;

    assert_eq!([&done["status"]["phase"], &failed["status"]["phase"]], ["Succeeded", "Failed"]);
    assert_eq!(container(&failed)["state"]["terminated"]["exitCode"], 3);
    assert!(text(&cluster.events_about("done").await[0]["message"]).contains("nothing ran"));
    let log = cluster.pods().call("GET", "/done/log?follow=true").await;
    assert!(String::from_utf8(log.bytes).unwrap().contains("nothing ran"));
}

#[tokio::test]
async fn a_slow_pod_takes_at_least_as_long_as_it_says() {
    let cluster = TestCluster::start().await;
    let began = Timestamp::now();

    let waiting = annotated(&cluster, "never", "Always", json!({"kicksled/start-delay": "1h"})).await;
    let slow = annotated(&cluster, "slow", "Always", json!({"kicksled/start-delay": "1s"})).await;
    watch_until(&cluster, slow, |pod| container(pod)["ready"] == true).await;

    assert!(Timestamp::now().duration_since(began).as_secs() >= 1);
    assert_eq!(container(&waiting)["state"]["waiting"]["reason"], "ContainerCreating");
    assert_eq!(waiting["status"]["phase"], "Pending");
}

#[tokio::test]
async fn a_failing_pod_is_restarted_until_it_is_mended() {
    let cluster = TestCluster::start().await;
    let pod = annotated(&cluster, "web-1", "Always", json!({"kicksled/exit-code": "1"})).await;
    let pod = watch_until(&cluster, pod, |pod| container(pod)["restartCount"] != 0).await;
    assert_eq!(container(&pod)["state"]["waiting"]["reason"], "CrashLoopBackOff");

    let pod = cluster.pods().patch("web-1", json!({"metadata": {"annotations": null}})).await;

    let pod = watch_until(&cluster, pod, |pod| container(pod)["ready"] == true).await;
    assert_eq!(container(&pod)["lastState"]["terminated"]["exitCode"], 1);
}

#[tokio::test]
async fn an_unready_pod_gets_no_traffic_and_a_bad_annotation_is_named() {
    let cluster = TestCluster::start().await;
    let web = cluster.service("web").await;
    annotated(&cluster, "web-1", "Always", json!({"kicksled/ready": "false"})).await;
    assert_eq!(web.ask(8765).await, Answer::Reset);

    cluster.pods().patch("web-1", json!({"metadata": {"annotations": {"kicksled/ready": "maybe"}}})).await;
    cluster.settled().await;

    assert_eq!(web.ask(8765).await, Answer::From("web-1"));
    assert!(each(&json!(cluster.events_about("web-1").await), "reason").contains(&&json!("BadAnnotation")));
}

#[tokio::test]
async fn a_missing_image_holds_a_pod_until_it_names_another() {
    let cluster = TestCluster::of(Cluster::builder().missing_image("*:bro?en")).await;
    let image = |image| json!({"containers": [{"name": "main", "image": image}]});
    cluster.pod("web-1").spec(image("example.test/web:broken")).await;
    cluster.settled().await;
    assert_eq!(container(&cluster.pods().get("web-1").await)["state"]["waiting"]["reason"], "ImagePullBackOff");
    assert!(cluster.pods().call("GET", "/web-1/log").await.message().ends_with("waiting to start: ImagePullBackOff"));

    cluster.pods().call("PATCH", "/web-1").patch("strategic-merge", json!({"spec": image("web:2")})).await.ok();
    cluster.settled().await;

    assert_eq!(container(&cluster.pods().get("web-1").await)["ready"], true);
}

#[tokio::test]
async fn the_api_proxies_to_a_stand_in_which_logs_what_it_answered() {
    let cluster = TestCluster::start().await;
    cluster.pod("web-1").await;
    cluster.service("web").await;
    cluster.settled().await;

    for (objects, path) in [(cluster.pods(), "/web-1:99/proxy/a/?b=c"), (cluster.services(), "/http:web:8765/proxy/")] {
        assert!(objects.call("GET", path).await.bytes.starts_with(b"web-1 "), "{path}");
    }

    let log = cluster.pods().call("GET", "/web-1/log?tailLines=2").await.bytes;
    assert_eq!(String::from_utf8(log).unwrap(), "127.0.0.1 GET /a/?b=c 200\n127.0.0.1 GET / 200\n");
    let moved = cluster.pods().call("GET", "/web-1/proxy?a=b").await;
    assert_eq!((moved.code, moved.header("location")), (301, Some("/api/v1/namespaces/default/pods/web-1/proxy/?a=b")));
    assert_eq!(cluster.services().call("GET", "/none/proxy/").await.refusal(), (404, "NotFound"));
    assert!(cluster.pods().call("POST", "/web-1/exec?command=ls").await.message().contains("`kicksled shell`"));
}

#[tokio::test]
async fn work_that_is_cut_short_is_no_success() {
    let cluster = TestCluster::start().await;
    annotated(&cluster, "busy", "Never", json!({"kicksled/run-for": "1h"})).await;
    cluster.pods().patch("busy", json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;

    cluster.pods().delete("busy").await;
    cluster.settled().await;

    assert_eq!(cluster.pods().get("busy").await["status"]["phase"], "Failed");
}

#[tokio::test]
async fn a_deleted_pod_is_seen_to_stop_before_it_goes() {
    let cluster = TestCluster::start().await;
    for (policy, phase) in [("Always", "Succeeded"), ("Never", "Failed")] {
        let script = if policy == "Never" { json!({"kicksled/run-for": "1h"}) } else { json!({}) };
        let pod = annotated(&cluster, "web-1", policy, script).await;
        let mut watch = cluster.pods().watch_after(revision(&pod)).await;

        cluster.pods().delete("web-1").await;

        let mut seen = Vec::new();
        for _ in 0..3 {
            let event = watch.next().await;
            let status = &event.object["status"];
            let ready = each(status, "conditions").into_iter().find(|condition| condition["type"] == "Ready").unwrap();
            seen.push(format!("{} {} {}", event.r#type, text(&status["phase"]), text(&ready["status"])));
        }
        assert_eq!(
            seen,
            ["MODIFIED Running True", &format!("MODIFIED {phase} False"), &format!("DELETED {phase} False")]
        );
    }
}

#[tokio::test]
async fn a_charts_test_fails_since_it_did_not_run_unless_its_result_is_scripted() {
    let cluster = TestCluster::start().await;
    for (name, policy, hook) in
        [("a", "Never", "test"), ("b", "OnFailure", "post-install, Test"), ("c", "Always", "test-success")]
    {
        let status = &annotated(&cluster, name, policy, json!({"helm.sh/hook": hook})).await["status"];
        assert_eq!([&status["phase"], &status["reason"]], ["Failed", "TestDidNotRun"]);
        assert!(text(&status["message"]).contains("kicksled/exit-code"));
    }

    let scripted = annotated(&cluster, "d", "Never", json!({"helm.sh/hook": "test", "kicksled/exit-code": "0"})).await;
    let other_hook = annotated(&cluster, "e", "Never", json!({"helm.sh/hook": "pre-install"})).await;
    assert_eq!([&scripted["status"]["phase"], &other_hook["status"]["phase"]], ["Succeeded"; 2]);
}
