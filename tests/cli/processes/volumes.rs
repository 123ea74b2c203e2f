//! Mounts within other mounts, subPaths, and which volumes follow a change.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{FLAGS, IDLE, container, main_status, pod};
use crate::machine::{Machine, Up};

async fn create_config_map(up: &Up, name: &str, text: &str) {
    up.create("configmaps", json!({"metadata": {"name": name}, "data": {"key": text}})).await;
}

fn mounting(name: &str, script: &str, mounts: Value, volumes: Value) -> Value {
    pod(name, "Never", container("main", script, json!({"volumeMounts": mounts})), json!({"volumes": volumes}))
}

#[tokio::test]
async fn a_mount_within_a_claim_outlasts_another_pods_and_then_uncovers_what_was_there() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    create_config_map(&up, "settings", "mounted\n").await;
    let spec = json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}});
    up.create("persistentvolumeclaims", json!({"metadata": {"name": "data"}, "spec": spec})).await;
    let volumes = json!([
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "conf", "configMap": {"name": "settings"}},
    ]);
    let outer = json!({"name": "data", "mountPath": "/data"});
    let both = json!([outer, {"name": "conf", "mountPath": "/data/conf"}]);
    up.create("pods", mounting("before", "mkdir data/conf; echo own > data/conf/key", json!([outer]), volumes.clone()))
        .await;
    up.finished("before").await;
    let script = format!("until test -e {}; do sleep 0.05; done; cat data/conf/key", machine.path("go").display());
    for (name, script) in [("stays", &*script), ("leaves", IDLE)] {
        up.create("pods", mounting(name, script, both.clone(), volumes.clone())).await;
        up.follow(name).await;
    }

    up.api.send("DELETE", "pods/leaves", "application/json", "").await;
    up.api.pod_once("leaves", Value::is_null).await;
    machine.write("go", "");

    up.finished("stays").await;
    up.create("pods", mounting("after", "ls -A data; cat data/conf/key", json!([outer]), volumes)).await;
    up.finished("after").await;
    assert_eq!([up.log("stays", "").await, up.log("after", "").await], ["mounted\n", "conf\nown\n"]);
    up.stop().await;
}

#[tokio::test]
async fn a_mount_within_a_claim_hides_nothing_from_a_running_pod() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    let spec = json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}});
    up.create("persistentvolumeclaims", json!({"metadata": {"name": "data"}, "spec": spec})).await;
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}, {"name": "scratch"}]);
    let outer = json!({"name": "data", "mountPath": "/data"});
    let script = format!("mkdir data/logs; echo one > data/logs/file; echo; {IDLE}");
    up.create("pods", mounting("writer", &script, json!([outer]), volumes.clone())).await;
    up.follow("writer").await.next().await;

    let covering = json!([outer, {"name": "scratch", "mountPath": "/data/logs"}]);
    up.create("pods", mounting("cover", "true", covering, volumes.clone())).await;
    up.api.pod_once("cover", |pod| main_status(pod).to_string().contains("another running Pod")).await;

    let in_place = json!([outer, {"name": "data", "mountPath": "/data/logs", "subPath": "logs"}]);
    up.create("pods", mounting("reader", "cat data/logs/file", in_place, volumes)).await;
    up.finished("reader").await;
    assert_eq!(up.log("reader", "").await, "one\n");
    up.stop().await;
}

#[tokio::test]
async fn a_mount_that_a_kill_leaves_in_a_claim_is_gone_for_the_next_pod() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    let spec = json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}});
    up.create("persistentvolumeclaims", json!({"metadata": {"name": "data"}, "spec": spec})).await;
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}, {"name": "scratch"}]);
    let outer = json!({"name": "data", "mountPath": "/data"});
    let script = "mkdir data/logs; echo own > data/logs/file; ln -s /mine/volumes/photos data/link";
    up.create("pods", mounting("before", script, json!([outer]), volumes.clone())).await;
    up.finished("before").await;
    let both = json!([outer, {"name": "scratch", "mountPath": "/data/logs"}]);
    up.create("pods", mounting("killed", IDLE, both, volumes.clone())).await;
    up.follow("killed").await;

    up.end(Signal::KILL).await;

    let up = machine.up(FLAGS).await;
    up.create("pods", mounting("after", "ls -A data; cat data/logs/file", json!([outer]), volumes)).await;
    up.finished("after").await;
    assert_eq!(up.log("after", "").await, "link\nlogs\nown\n");
    up.stop().await;
}

#[tokio::test]
async fn a_process_that_replaces_a_mounted_file_finds_the_mount_at_each_restart() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    create_config_map(&up, "settings", "mounted\n").await;
    let mounts =
        json!([{"name": "conf", "mountPath": "/file", "subPath": "key"}, {"name": "seen", "mountPath": "/seen"}]);
    let volumes = json!([{"name": "conf", "configMap": {"name": "settings"}}, {"name": "seen"}]);
    let script = "cat file >> seen/all; rm file; echo own > file; cat seen/all; test `wc -l < seen/all` = 3";
    let mut pod = mounting("editor", script, mounts, volumes);
    pod["spec"]["restartPolicy"] = json!("OnFailure");

    up.create("pods", pod).await;

    up.finished("editor").await;
    assert_eq!(up.log("editor", "").await, "mounted\n".repeat(3));
    up.stop().await;
}

#[tokio::test]
async fn a_change_rewrites_its_own_volume_but_no_other_and_no_sub_path() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    create_config_map(&up, "changes", "old\n").await;
    create_config_map(&up, "stays", "old\n").await;
    let mounts = json!([
        {"name": "other", "mountPath": "/other"},
        {"name": "v", "mountPath": "/file", "subPath": "key"},
        {"name": "v", "mountPath": "/whole"},
    ]);
    let volumes =
        json!([{"name": "v", "configMap": {"name": "changes"}}, {"name": "other", "configMap": {"name": "stays"}}]);
    let script = "echo marked > other/key; echo; until grep new whole/key; do sleep 0.05; done; cat file other/key";
    up.create("pods", mounting("reader", script, mounts, volumes)).await;
    up.follow("reader").await.next().await;

    up.api.edit("configmaps/changes", json!({"data": {"key": "new\n"}})).await;

    up.finished("reader").await;
    assert_eq!(up.log("reader", "").await, "\nnew\nold\nmarked\n");
    up.stop().await;
}

#[tokio::test]
async fn a_sub_path_needs_its_variables_and_stays_within_its_volume() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    let link = format!("ln -s {} v/out", machine.path("home").display());
    for (name, expression, complaint) in [
        ("unset", "logs/$(NONE)", "missing value for NONE"),
        ("absolute", "$(HOME)", "must not be an absolute path"),
        ("linked", "out/new", "leads out of its volume"),
    ] {
        let mounts = json!([{"name": "v", "mountPath": "/v", "subPathExpr": expression}]);
        let mut pod = mounting(name, "true", mounts, json!([{"name": "v"}]));
        pod["spec"]["initContainers"] =
            json!([container("first", &link, json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]}))]);
        up.create("pods", pod).await;
        up.api.pod_once(name, |pod| main_status(pod).to_string().contains(complaint)).await;
    }
    up.stop().await;
}
