//! A data directory that has been copied, or moved, or has lost its identity.

use std::fs;
use std::path::Path;
use std::process::Command;

use kicksled::Cluster;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::start_in;
use crate::harness::{Answer, TestCluster, each, text};

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
}

/// The ClusterIP and the load balancer of `web`, and each node's address.
async fn addresses(cluster: &TestCluster) -> Vec<Value> {
    let (web, nodes) = (cluster.services().get("web").await, cluster.nodes().list("").await);
    let nodes = each(&nodes, "items.status.addresses.address").into_iter().filter(|it| text(it).starts_with("127."));
    let own = [&web["spec"]["clusterIP"], &web["status"]["loadBalancer"]["ingress"][0]["ip"]];
    own.into_iter().chain(nodes).cloned().collect()
}

#[tokio::test]
async fn a_copy_beside_its_original_gets_addresses_and_folders_of_its_own_and_keeps_them() {
    let folder = TempDir::new().unwrap();
    let [first, second] = ["first", "second"].map(|name| folder.path().join(name));
    let original = start_in(&first, "*").await;
    original.pod("web-1").await;
    original.service("web").port(8765).spec(json!({"type": "LoadBalancer"})).await;
    fs::write(original.claim_a_folder("data").await.join("rows"), "42").unwrap();
    let before = addresses(&original).await;
    drop(original);
    copy(&first, &second);

    let (original, copy) = (start_in(&first, "*").await, start_in(&second, "*").await);
    copy.pod("web-2").await;
    copy.pods().delete("web-1").await;
    copy.settled().await;

    assert_eq!(original.existing_service("web").await.ask(8765).await, Answer::From("web-1"));
    assert_eq!(copy.existing_service("web").await.ask(8765).await, Answer::From("web-2"));
    let moved = addresses(&copy).await;
    assert_eq!(addresses(&original).await, before);
    assert!(moved.len() == 3 && moved.iter().all(|it| it.is_string() && !before.contains(it)), "{moved:?}");
    let volume = copy.folder_of("data").await;
    assert!(volume.starts_with(&second) && volume.join("rows").exists(), "{volume:?}");
    drop((original, copy));
    assert_eq!(addresses(&start_in(&second, "*").await).await, moved);
}

#[tokio::test]
async fn a_moved_directory_keeps_its_addresses_and_its_volumes_follow_it() {
    let folder = TempDir::new().unwrap();
    let [first, second] = ["first", "second"].map(|name| folder.path().join(name));
    let cluster = start_in(&first, "*").await;
    cluster.service("web").spec(json!({"type": "LoadBalancer"})).await;
    let volume = cluster.claim_a_folder("data").await;
    let before = addresses(&cluster).await;
    drop(cluster);
    fs::rename(&first, &second).unwrap();

    let cluster = start_in(&second, "*").await;

    assert_eq!(addresses(&cluster).await, before);
    assert_eq!(cluster.folder_of("data").await, second.join(volume.strip_prefix(&first).unwrap()));
    assert!(!first.exists());
}

#[tokio::test]
async fn without_its_identity_a_cluster_gets_new_credentials_and_nothing_else() {
    // A directory from before the settings had a copy lacks both.
    let (both, custom) = (&["identity.json", "store/settings.json"][..], Some("10.96.0.0/16"));
    for (lost, range) in [(&both[..1], custom), (both, None), (both, custom), (both, Some("10.0.1.0/24"))] {
        let folder = TempDir::new().unwrap();
        let builder = Cluster::builder().data_dir(folder.path()).port(0).nodes(3);
        let cluster = TestCluster::of(range.into_iter().fold(builder, |it, range| it.service_cidr(range))).await;
        cluster.service("web").spec(json!({"type": "LoadBalancer"})).await;
        cluster.settled().await;
        let (before, token) = (addresses(&cluster).await, cluster.door().token);
        drop(cluster);
        lost.iter().for_each(|name| fs::remove_file(folder.path().join(name)).unwrap());

        let cluster = start_in(folder.path(), "*").await;

        assert_ne!(cluster.door().token, token);
        assert_eq!(addresses(&cluster).await, before);
        let later = cluster.service("later").await.object["spec"]["clusterIP"].take();
        assert!(text(&later).split('.').take(2).eq(text(&before[0]).split('.').take(2)), "{later}");
        assert!(
            !fs::read_to_string(folder.path().join("store/settings.json")).unwrap().contains(&cluster.door().token)
        );
    }
}
