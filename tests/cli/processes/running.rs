//! Whether and when a process runs, or runs again, and what is kept of its output.

use serde_json::{Value, json};

use super::{FLAGS, IDLE, container, main_status, pod, simple};
use crate::machine::Machine;

#[tokio::test]
async fn nothing_runs_without_both_opt_ins() {
    let machine = Machine::new();
    let up = machine.up("--ephemeral --allow-processes other").await;
    let script = format!("touch {}", machine.path("ran").display());
    up.create("pods", simple("asks", "Never", &script)).await;
    let mut silent = simple("silent", "Never", &script);
    silent["spec"]["runtimeClassName"].take();
    up.create("/api/v1/namespaces", json!({"metadata": {"name": "other"}})).await;
    up.create("/api/v1/namespaces/other/pods", silent).await;
    up.api.settled().await;

    let waiting = &main_status(&up.api.object("pods/asks").await)["state"]["waiting"].clone();
    assert!(waiting["message"].as_str().unwrap().ends_with("--allow-processes default"), "{waiting}");
    let simulated = up.api.object("/api/v1/namespaces/other/pods/silent").await;
    assert_eq!(main_status(&simulated)["state"]["terminated"]["message"], "simulated: nothing ran");
    up.stop().await;
    assert!(!machine.path("ran").exists());
}

#[tokio::test]
async fn init_containers_go_in_turn_and_a_sidecar_stays_until_the_end() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    let mounted = |mut more: Value| {
        more["volumeMounts"] = json!([{"name": "v", "mountPath": "/v"}]);
        more
    };
    let sidecar = json!({"restartPolicy": "Always", "startupProbe": {"exec": {"command": ["grep", "two", "v/order"]}}});
    let init = json!([
        container("first", "echo one >> v/order", mounted(json!({}))),
        container("sidecar", &format!("echo two >> v/order; {IDLE}"), mounted(sidecar)),
        container("third", "echo three >> v/order", mounted(json!({}))),
    ]);
    let spec = json!({"initContainers": init, "volumes": [{"name": "v", "emptyDir": {}}]});
    up.create("pods", pod("steps", "Never", container("main", "cat v/order", mounted(json!({}))), spec)).await;
    let broken = json!({"initContainers": [container("first", "exit 3", json!({}))]});
    up.create("pods", pod("broken", "Never", container("main", "true", json!({})), broken)).await;

    assert_eq!(up.finished("steps").await["status"]["phase"], "Succeeded");
    assert_eq!(up.log("steps", "").await, "one\ntwo\nthree\n");
    assert_eq!(up.log("steps", "tailLines=2&limitBytes=6").await, "two\nth");
    let broken = up.finished("broken").await;
    assert_eq!(broken["status"]["initContainerStatuses"][0]["state"]["terminated"]["exitCode"], 3);
    assert_eq!(main_status(&broken)["state"]["waiting"]["reason"], "PodInitializing");
    up.stop().await;
}

#[tokio::test]
async fn a_failure_is_run_again_after_a_back_off_and_its_log_is_kept() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    up.create(
        "pods",
        simple("flaky", "OnFailure", "test -e tried && echo second && exit; touch tried; echo first; exit 7"),
    )
    .await;
    let mut missing = simple("missing", "Never", "");
    missing["spec"]["containers"][0]["command"] = json!(["no-such-program"]);
    up.create("pods", missing).await;

    let status = main_status(&up.finished("flaky").await).clone();

    assert_eq!((&status["restartCount"], &status["lastState"]["terminated"]["exitCode"]), (&json!(1), &json!(7)));
    assert_eq!([up.log("flaky", "previous=true").await, up.log("flaky", "").await], ["first\n", "second\n"]);
    assert_eq!(main_status(&up.finished("missing").await)["state"]["terminated"]["exitCode"], 127);
    assert!(up.log("missing", "").await.contains(r#"cannot run "no-such-program""#));
    up.stop().await;
}

#[tokio::test]
async fn probes_decide_when_it_is_ready_and_when_it_is_restarted() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    let probe = |command: Value| json!({"exec": {"command": command}, "periodSeconds": 1, "failureThreshold": 1});
    let probes = json!({
        "readinessProbe": probe(json!(["test", "-e", machine.path("ready")])),
        "livenessProbe": probe(json!(["test", "!", "-e", machine.path("dead")])),
    });
    up.create("pods", pod("probed", "Always", container("main", IDLE, probes), json!({}))).await;
    let started = up.api.pod_once("probed", |pod| main_status(pod)["started"] == true).await;
    assert_eq!(main_status(&started)["ready"], false);

    machine.write("ready", "");
    up.api.pod_once("probed", |pod| main_status(pod)["ready"] == true).await;
    machine.write("dead", "");
    let restarted = up.api.pod_once("probed", |pod| main_status(pod)["lastState"]["terminated"].is_object()).await;

    assert_eq!(main_status(&restarted)["lastState"]["terminated"]["exitCode"], 143);
    up.stop().await;
}

#[tokio::test]
async fn a_log_keeps_its_last_two_mebibytes_however_short_its_lines() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    up.create("pods", simple("loud", "Never", "head -c 9000000 /dev/zero; echo; echo end")).await;
    up.create("pods", simple("lines", "Never", "seq 1000000")).await;
    up.finished("loud").await;
    up.finished("lines").await;

    let (log, lines) = (up.log("loud", "").await, up.log("lines", "").await);

    assert!(log.len() == 2 << 20 && log.ends_with("\nend\n"), "{}", log.len());
    // The whole lines within the last 2 MiB.
    assert_eq!((lines.lines().next(), lines.len()), (Some("700409"), 2_097_145));
    let stamped = up.log("lines", "tailLines=2&timestamps=true").await;
    assert_eq!(Vec::from_iter(stamped.lines().map(|line| line.split_once("Z ").unwrap().1)), ["999999", "1000000"]);
    up.stop().await;
}
