//! `kicksled delete`, which removes what kicksled made and nothing else.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::machine::Machine;

/// Leaves a stopped cluster in `dir`, whose volumes `kept` and `mine` have the folders that kicksled made for them.
async fn stopped_cluster(machine: &Machine) {
    let up = machine.up("--data-dir dir --port 0").await;
    for name in ["kept", "mine"] {
        let spec = json!({
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "persistentVolumeReclaimPolicy": "Retain",
            "hostPath": {"path": machine.path("dir/volumes").join(name)},
        });
        up.create("/api/v1/persistentvolumes", json!({"metadata": {"name": name}, "spec": spec})).await;
    }
    up.stop().await;
    assert_eq!(machine.list("dir/volumes"), ["kept", "mine"]);
}

#[tokio::test]
async fn nothing_is_left_of_a_cluster_and_its_volumes() {
    let machine = Machine::new();
    stopped_cluster(&machine).await;
    machine.write("dir/volumes/kept/locked/rows", "1");
    fs::set_permissions(machine.path("dir/volumes/kept/locked"), PermissionsExt::from_mode(0o500)).unwrap();
    machine.write("dir/pods/0a0a0a0a-0a0a-0a0a-0a0a-0a0a0a0a0a0a/containers/app/file", "1");

    let ended = machine.spawn("delete --data-dir dir").feed("y\n").await.wait().await;
    assert!(ended.status.success() && ended.stderr.contains("all its volumes? [y/N]"), "{ended:?}");
    assert_eq!(machine.list(""), ["home", "tmp"]);
}

#[tokio::test]
async fn the_default_is_the_cluster_of_up() {
    let machine = Machine::new();
    machine.up("--port 0").await.stop().await;
    assert_eq!(machine.list("data"), ["kicksled"]);
    assert!(machine.run("delete --yes").await.status.success());
    assert!(machine.list("data").is_empty());
}

#[tokio::test]
async fn the_users_own_files_stay() {
    let machine = Machine::new();
    stopped_cluster(&machine).await;
    let own = ["dir/notes", "dir/pods/list/containers/a", "dir/store/notes", "dir/volumes/photos/a", "elsewhere/a"];
    own.iter().for_each(|name| machine.write(name, "mine"));
    fs::remove_dir(machine.path("dir/volumes/mine")).unwrap();
    symlink(machine.path("elsewhere"), machine.path("dir/volumes/mine")).unwrap();
    symlink(machine.path("elsewhere"), machine.path("dir/volumes/kept/link")).unwrap();
    machine.write("dir/kubeconfig", machine.read("dir/kubeconfig").replace("users:\n", "users:\n- name: work\n"));

    let ended = machine.run("delete --data-dir dir --yes").await;
    assert!(ended.stdout.ends_with(": kubeconfig, notes, pods, store, volumes\n"), "{ended:?}");
    own.iter().for_each(|name| assert_eq!(machine.read(name), "mine"));
    assert_eq!(machine.list("dir/volumes"), ["mine", "photos"]);
    assert_eq!(machine.list("dir/store"), ["notes"]);
}

#[tokio::test]
async fn nothing_goes_without_a_yes() {
    let machine = Machine::new();
    stopped_cluster(&machine).await;
    let before = ["dir", "dir/store", "dir/volumes"].map(|folder| machine.list(folder));
    for answer in ["", "\n", "n\n", "yesterday\n"] {
        let ended = machine.spawn("delete --data-dir dir").feed(answer).await.wait().await;
        assert!(!ended.status.success() && ended.stderr.contains("nothing was deleted"), "{answer:?}");
        assert_eq!(["dir", "dir/store", "dir/volumes"].map(|folder| machine.list(folder)), before);
    }
}

#[tokio::test]
async fn a_running_cluster_and_any_other_folder_are_refused() {
    let machine = Machine::new();
    let up = machine.up("--data-dir dir --port 0").await;
    assert!(machine.run("delete --data-dir dir --yes").await.refusal().ends_with("is running; stop it first"));
    up.create("/api/v1/namespaces", json!({"metadata": {"name": "still-here"}})).await;
    up.stop().await;

    let own = ["project/identity.json", "project/store/format", "project/volumes/a/b"];
    own.iter().for_each(|name| machine.write(name, "mine"));
    for folder in ["project", "home", "."] {
        let ended = machine.run(&format!("delete --data-dir {folder} --yes")).await;
        assert!(ended.refusal().contains("is not a data directory"), "{ended:?}");
    }
    own.iter().for_each(|name| assert_eq!(machine.read(name), "mine"));
    assert!(machine.run("delete --data-dir missing --yes").await.refusal().starts_with("there is no cluster"));
}
