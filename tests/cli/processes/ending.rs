//! How a process is ended, and that nothing of it is left.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{FLAGS, IDLE, container, main_status, pod, simple};
use crate::machine::{Machine, has_gone};

#[tokio::test]
async fn a_deleted_pod_gets_sigterm_and_then_sigkill() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    up.create("pods", simple("deaf", "Always", "trap 'echo TERM' TERM; echo $$$$; while :; do sleep 0.05; done")).await;
    let mut log = up.follow("deaf").await;
    let id = log.next().await.unwrap();

    up.api.send("DELETE", "pods/deaf?gracePeriodSeconds=3", "application/json", "").await;

    assert_eq!([log.next().await, log.next().await], [Some("TERM".to_owned()), None]);
    up.api.pod_once("deaf", Value::is_null).await;
    assert!(!Path::new("/proc").join(id).exists());
    up.api.settled().await;
    up.stop().await;
    assert_eq!(machine.list("data/kicksled/pods"), [""; 0]);
}

#[tokio::test]
async fn no_descendant_outlives_the_cluster_and_the_pod_carries_on_at_the_next_start() {
    for signal in [Signal::KILL, Signal::INT] {
        let machine = Machine::new();
        let up = machine.up(FLAGS).await;
        // The daemon leaves its parent, its group and its session, and ignores SIGTERM.
        let script = format!("(setsid sh -c 'trap \"\" TERM; echo $$$$; exec sleep 600' &); {IDLE}");
        up.create("pods", simple("daemon", "Always", &script)).await;
        let id = up.follow("daemon").await.next().await.unwrap();
        assert!(Path::new("/proc").join(&id).exists());

        up.end(signal).await;
        has_gone(&id).await;

        let up = machine.up(FLAGS).await;
        let pod = up.api.pod_once("daemon", |pod| main_status(pod)["restartCount"] == 1).await;
        assert_eq!(main_status(&pod)["lastState"]["terminated"]["message"], "the cluster stopped");
        up.stop().await;
    }
}

/// A large cluster's threads come and go.
#[tokio::test]
async fn a_process_outlives_the_thread_that_started_it() {
    let start = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kicksled"));
        command.args(["supervise", "--", &std::process::id().to_string(), "Detached", "sh", "-c", "echo; read line"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        (child, rustix::thread::gettid())
    };
    let (mut child, thread) = std::thread::spawn(start).join().unwrap();
    has_gone(&format!("self/task/{thread}")).await;

    child.stdin.take().unwrap().write_all(b"\n").unwrap();

    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[tokio::test]
async fn a_killed_ephemeral_cluster_leaves_no_token_in_the_temporary_folder() {
    let machine = Machine::new();
    let up = machine.up(&format!("--ephemeral {FLAGS}")).await;
    up.create("pods", simple("idle", "Always", IDLE)).await;
    up.follow("idle").await;
    let folders = machine.list("tmp");
    assert_eq!(folders.len(), 2);

    up.end(Signal::KILL).await;

    for folder in folders {
        has_gone(machine.path("tmp").join(folder).to_str().unwrap()).await;
    }
}

#[tokio::test]
async fn a_mount_within_a_claim_replaces_an_earlier_pods_link_but_not_the_users() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    up.create("persistentvolumeclaims", json!({"metadata": {"name": "data"}, "spec": spec})).await;
    let mounting = |name: &str, inner: &str| {
        let mounts = json!([{"name": "data", "mountPath": "/data"}, {"name": "inner", "mountPath": inner}]);
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}, {"name": "inner"}]);
        let main = container("main", "ln -sfn /mine/volumes/photos data/link", json!({"volumeMounts": mounts}));
        pod(name, "Never", main, json!({"volumes": volumes}))
    };
    for name in ["first", "second"] {
        up.create("pods", mounting(name, "/data/cache")).await;
        assert_eq!(up.finished(name).await["status"]["phase"], "Succeeded");
    }

    up.create("pods", mounting("third", "/data/link")).await;

    up.api.pod_once("third", |pod| main_status(pod).to_string().contains("has a link of its own")).await;
    up.stop().await;
}

#[tokio::test]
async fn neither_a_hook_nor_another_container_can_keep_sigterm_from_a_process() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    let hooked = json!({
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", "600"]}}},
        "livenessProbe": {"exec": {"command": ["false"]}, "failureThreshold": 1},
    });
    let brief = json!({"terminationGracePeriodSeconds": 1});
    up.create("pods", pod("hooked", "Never", container("main", IDLE, hooked), brief.clone())).await;
    let mut spec = brief;
    spec["initContainers"] = json!([container("sidecar", IDLE, json!({"restartPolicy": "Always"}))]);
    let mut deaf = pod("deaf", "Always", container("main", &format!("trap '' TERM; echo; {IDLE}"), json!({})), spec);
    deaf["metadata"]["finalizers"] = json!(["example.com/hold"]);
    up.create("pods", deaf).await;
    up.follow("deaf").await.next().await;

    up.api.send("DELETE", "pods/deaf", "application/json", "").await;

    let (hooked, deaf) = (up.finished("hooked").await, up.finished("deaf").await);
    let statuses = [main_status(&hooked), &deaf["status"]["initContainerStatuses"][0], main_status(&deaf)];
    assert_eq!(statuses.map(|status| &status["state"]["terminated"]["exitCode"]), [143, 143, 137]);
    up.stop().await;
}

#[tokio::test]
async fn a_process_that_kills_its_group_or_overruns_its_deadline_leaves_nothing() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    up.create("pods", simple("group", "Never", "echo $(setsid sh -c 'echo $$$$; exec sleep 600 >&-' &); kill -9 0"))
        .await;
    let overdue = container("main", &format!("echo $$$$; {IDLE}"), json!({}));
    up.create("pods", pod("overdue", "Always", overdue, json!({"activeDeadlineSeconds": 3}))).await;
    let id = up.follow("overdue").await.next().await.unwrap();

    assert_eq!(up.finished("overdue").await["status"]["reason"], "DeadlineExceeded");
    up.finished("group").await;

    has_gone(&id).await;
    has_gone(up.log("group", "").await.trim()).await;
    up.stop().await;
}
