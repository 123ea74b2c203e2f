//! Which folders of a data directory are removed, and which never are.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use kicksled::Cluster;
use serde_json::json;
use tempfile::TempDir;

use super::start_in;
use crate::harness::{TestCluster, text};

const VOLUME: &str = "PersistentVolume";

fn put(path: PathBuf) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, "my work").unwrap();
    path
}

/// Returns the path of a file that has been put in its folder.
async fn add_volume(cluster: &TestCluster, directory: &Path, name: &str, policy: &str) -> PathBuf {
    let folder = directory.join("volumes").join(name);
    let spec = json!({
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
        "hostPath": {"path": folder}, "persistentVolumeReclaimPolicy": policy,
    });
    cluster.objects(VOLUME).create(json!({"metadata": {"name": name}, "spec": spec})).await;
    assert!(folder.is_dir());
    folder.join("rows")
}

/// No controller is needed.
async fn delete_volume(cluster: &TestCluster, name: &str) {
    cluster.objects(VOLUME).patch(name, json!({"metadata": {"finalizers": null}})).await;
    cluster.objects(VOLUME).delete(name).await;
    assert_eq!(cluster.objects(VOLUME).find(name).await, None);
}

#[tokio::test]
async fn a_first_start_is_refused_where_the_users_files_have_its_names() {
    for mine in ["pods/web/pod.yaml", "pods", "volumes/a/rows", "store/format", "store/sled/db", "identity.json"] {
        let directory = TempDir::new().unwrap();
        let file = put(directory.path().join(mine));

        let refusal = Cluster::builder().data_dir(directory.path()).port(0).start().await.unwrap_err().to_string();

        let name = mine.split('/').next().unwrap();
        assert!(refusal.contains(&format!("holds `{name}` already")), "{refusal}");
        assert_eq!(fs::read_to_string(file).unwrap(), "my work");
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}

#[tokio::test]
async fn what_the_user_adds_later_stays_as_it_is() {
    let (directory, elsewhere) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let path = |name: &str| directory.path().join(name);
    fs::set_permissions(path(""), PermissionsExt::from_mode(0o755)).unwrap();
    drop(start_in(directory.path(), "*").await);
    let mine = [
        "pods/web/containers/main.yaml",
        "pods/0d1f3c1e-7a53-4e0a-9a39-5b1f0a6f2c11/pod.yaml",
        "volumes/taken/rows",
        "volumes/.kicksled-trash-notes/rows",
        "store/room",
        "store/sled.old/db",
        "store/sled/notes.generating",
        "identity.new",
    ];
    let mut mine = mine.map(|name| put(path(name))).to_vec();
    mine.push(put(elsewhere.path().join("rows")));
    symlink(elsewhere.path(), path("store/sled/link")).unwrap();
    let modes = || Vec::from_iter(mine.iter().map(|file| fs::metadata(file).unwrap().permissions()));
    let before = modes();

    let cluster = start_in(directory.path(), "none").await;
    add_volume(&cluster, directory.path(), "taken", "Delete").await;
    add_volume(&cluster, directory.path(), "relocated", "Delete").await;
    fs::remove_dir(path("volumes/relocated")).unwrap();
    symlink(elsewhere.path(), path("volumes/relocated")).unwrap();
    delete_volume(&cluster, "taken").await;
    delete_volume(&cluster, "relocated").await;
    drop(cluster);
    drop(start_in(directory.path(), "*").await);

    assert_eq!(modes(), before);
    assert!(mine.iter().all(|file| fs::read_to_string(file).unwrap() == "my work"));
    assert!(path("volumes/relocated").is_symlink());
    assert_eq!(fs::metadata(path("")).unwrap().permissions().mode() & 0o777, 0o755);
}

#[tokio::test]
async fn a_volumes_last_policy_decides_and_a_namesake_inherits_only_what_was_retained() {
    let directory = TempDir::new().unwrap();
    let cluster = start_in(directory.path(), "none").await;
    for (name, first, last) in [("a", "Delete", "Delete"), ("b", "Delete", "Retain"), ("c", "Retain", "Delete")] {
        let file = put(add_volume(&cluster, directory.path(), name, first).await);
        cluster.objects(VOLUME).patch(name, json!({"spec": {"persistentVolumeReclaimPolicy": last}})).await;

        delete_volume(&cluster, name).await;
        add_volume(&cluster, directory.path(), name, "Retain").await;

        assert_eq!(file.exists(), last == "Retain", "{name}");
    }
    delete_volume(&cluster, "b").await;
    drop(cluster);
    drop(start_in(directory.path(), "*").await);

    assert!(directory.path().join("volumes/b/rows").exists());
    assert_eq!(fs::read_dir(directory.path().join("store/folders/trash")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_start_finishes_the_removals_that_a_kill_has_cut_short() {
    let directory = TempDir::new().unwrap();
    let path = |name: &str| directory.path().join(name);
    let cluster = start_in(directory.path(), "none").await;
    let uid = cluster.pods().create(cluster.pod("idle").manifest()).await["metadata"]["uid"].take();
    let rows = add_volume(&cluster, directory.path(), "a", "Delete").await;
    let marker = fs::read(path("store/folders/volumes/a")).unwrap();
    delete_volume(&cluster, "a").await;
    drop(cluster);
    fs::write(path("store/folders/volumes/a"), marker).unwrap();
    let pod_file = |name: &str| put(path(&format!("pods/{name}/containers/main/token")));
    let left = [
        put(rows),
        put(path("store/folders/trash/1/rows")),
        put(path("volumes/.kicksled-trash-0123456789abcdef/rows")),
        pod_file("0d1f3c1e-7a53-4e0a-9a39-5b1f0a6f2c11"),
        pod_file("swap-0123456789abcdef"),
    ];
    let of_idle_pod = pod_file(text(&uid));

    let cluster = start_in(directory.path(), "none").await;
    assert!(of_idle_pod.exists());
    cluster.pods().delete("idle").await;
    assert!(!of_idle_pod.exists());
    drop(cluster);

    assert_eq!(left.iter().find(|file| file.exists()), None);
}

#[tokio::test]
async fn a_provisioned_folder_that_is_older_than_the_markers_goes_with_its_claim() {
    let directory = TempDir::new().unwrap();
    let cluster = start_in(directory.path(), "*").await;
    let folder = cluster.claim_a_folder("data").await;
    drop(cluster);
    fs::remove_dir_all(directory.path().join("store/folders")).unwrap();

    let cluster = start_in(directory.path(), "*").await;
    assert!(folder.exists());
    cluster.objects("PersistentVolumeClaim").delete("data").await;
    cluster.settled().await;

    assert!(!folder.exists());
}

#[tokio::test]
async fn a_folder_that_cannot_be_moved_to_the_trash_goes_too() {
    let directory = TempDir::new().unwrap();
    let cluster = start_in(directory.path(), "none").await;
    let rows = put(add_volume(&cluster, directory.path(), "a", "Delete").await);
    put(directory.path().join("store/folders/trash"));

    delete_volume(&cluster, "a").await;

    assert!(!rows.exists());
    drop(cluster);
    assert_eq!(fs::read_dir(directory.path().join("volumes")).unwrap().count(), 0);
}
