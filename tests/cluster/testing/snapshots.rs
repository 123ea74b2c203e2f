mod files;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use kicksled::{Builder, Cluster};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Answer, TestCluster, ask, each, named, text};

fn save(cluster: &TestCluster) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("saved");
    cluster.inner().save_snapshot(&file).unwrap();
    (folder, file)
}

fn from(file: &Path) -> Builder {
    Cluster::builder().from_snapshot(file)
}

async fn refusal(builder: Builder) -> String {
    builder.start().await.err().unwrap().to_string()
}

#[tokio::test]
async fn copies_have_the_same_objects_and_addresses_and_credentials_of_their_own() {
    let first = TestCluster::of(Cluster::builder().nodes(2).manifests("examples/hello.yaml")).await;
    first.service("web").port(9999).spec(json!({"type": "LoadBalancer"})).backed_by("a").await;
    let kept = first.config_maps().create(json!({"metadata": {"name": "kept"}, "data": {"k": "v"}})).await;
    first.settled().await;
    let (_folder, file) = save(&first);
    first.config_maps().create(named("too-late")).await;

    let clusters = [TestCluster::of(from(&file)).await, TestCluster::of(from(&file)).await, first];

    let mut seen = Vec::new();
    for (index, cluster) in clusters.iter().enumerate() {
        assert_eq!(cluster.config_maps().get("kept").await, kept);
        assert_eq!(cluster.config_maps().find("too-late").await.is_some(), index == 2);
        let web = cluster.existing_service("web").await;
        assert_eq!(ask(web.at(9999)).await, Answer::From("a"));
        let (nodes, pods) = (cluster.nodes().list("").await, cluster.pods().list("labelSelector=app=hello").await);
        let node_addresses = each(&nodes, "items.status.addresses.address");
        assert_eq!(each(&nodes, "items.metadata.name").len(), 2);
        assert_eq!(each(&pods, "items.status.hostIP").iter().filter(|it| node_addresses.contains(it)).count(), 2);
        let authority = cluster.config_maps().get("kube-root-ca.crt").await["data"]["ca.crt"].take();
        let own = [
            &web.object["spec"]["clusterIP"],
            &web.object["status"]["loadBalancer"]["ingress"][0]["ip"],
            node_addresses[0],
            &authority,
        ];
        for value in own.into_iter().cloned().chain([cluster.door().token.into()]) {
            assert!(!value.is_null() && !seen.contains(&value), "{value} is missing, or shared");
            seen.push(value);
        }
    }
}

#[tokio::test]
async fn a_copy_does_not_share_the_folder_of_a_provisioned_volume() {
    let first = TestCluster::start().await;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    first.objects("PersistentVolumeClaim").create(json!({"metadata": {"name": "a"}, "spec": spec})).await;
    first.pod("a").spec(json!({"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}]})).await;
    first.settled().await;
    let (_folder, file) = save(&first);

    let copy = TestCluster::of(from(&file)).await;

    let folder = async |cluster: &TestCluster| {
        cluster.objects("PersistentVolume").list("").await["items"][0]["spec"]["hostPath"]["path"].take()
    };
    let (theirs, own): (Value, Value) = (folder(&first).await, folder(&copy).await);
    assert!(own != theirs && Path::new(text(&own)).is_dir(), "{own}");
}

#[tokio::test]
async fn a_snapshot_is_restored_into_a_new_data_directory_and_never_over_a_cluster() {
    let first = TestCluster::start().await;
    let kept = first.config_maps().create(named("kept")).await;
    let (folder, file) = save(&first);
    let directory = folder.path().join("restored");

    let mistaken = refusal(from(&file).data_dir(&directory).object(json!({"kind": "Nonsense"}))).await;
    drop(from(&file).data_dir(&directory).port(0).start().await.unwrap());
    let again = refusal(from(&file).data_dir(&directory).port(0)).await;
    let restarted = TestCluster::of(Cluster::builder().data_dir(&directory).port(0)).await;

    assert!(mistaken.starts_with("object 1"), "{mistaken}");
    assert!(again.contains("holds a cluster already"), "{again}");
    assert_eq!(restarted.config_maps().get("kept").await, kept);
}

#[tokio::test]
async fn a_range_outside_loopback_is_kept_and_one_that_is_too_small_is_refused() {
    let first = TestCluster::of(Cluster::builder().controllers("none").service_cidr("10.96.0.0/12")).await;
    first.service("web").port(9999).spec(json!({"clusterIP": "10.100.0.9"})).await;
    let (_folder, file) = save(&first);

    let copy = TestCluster::of(from(&file).controllers("none")).await;
    let cramped = refusal(from(&file).controllers("none").service_cidr("10.0.0.0/24")).await;

    assert_eq!(copy.services().get("web").await["spec"]["clusterIP"], "10.100.0.9");
    assert!(cramped.contains("services/default/web: its address 10.100.0.9 has no counterpart"), "{cramped}");
}

#[tokio::test]
async fn the_file_is_private_and_takes_the_place_only_of_another_snapshot() {
    let cluster = TestCluster::bare().await;
    let (folder, file) = save(&cluster);
    let manifest = folder.path().join("web.yaml");
    fs::write(&manifest, "kind: Service").unwrap();
    fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();

    cluster.inner().save_snapshot(&file).unwrap();
    let refusal = cluster.inner().save_snapshot(&manifest).unwrap_err().to_string();

    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(refusal.contains("is not a snapshot"), "{refusal}");
    assert_eq!(fs::read_to_string(manifest).unwrap(), "kind: Service");
    assert_eq!(cluster.call("GET", "/kicksled/v1/snapshot").await.bytes, fs::read(file).unwrap());
}

#[tokio::test]
async fn a_file_that_is_damaged_cut_short_newer_or_something_else_is_refused() {
    let (_folder, file) = save(&TestCluster::bare().await);
    let whole = fs::read(&file).unwrap();
    let says = async |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        refusal(from(&file)).await
    };

    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let (at, mut flipped) = (random.usize(22..whole.len()), whole.clone());
        flipped[at] ^= 1 << random.u8(..8);
        for bytes in [&flipped, &whole[..at]] {
            assert!(says(bytes).await.ends_with("is damaged or cut short; use another copy"), "at {at}");
        }
    }
    assert!(says(&[&whole[..21], &[3], &whole[22..]].concat()).await.contains("has format 3"));
    assert!(says(b"kind: Service").await.contains("is not a snapshot"));
}

/// `tests/data/README.md` says what is in it.
#[tokio::test]
async fn a_snapshot_of_format_1_starts_with_all_its_objects() {
    let cluster = TestCluster::of(from(Path::new("tests/data/snapshot-1"))).await;

    let widget = cluster.call("GET", "/apis/example.test/v1/namespaces/default/widgets/a").await.ok();
    assert_eq!(widget["spec"], json!({"size": 1}));
    assert_eq!(cluster.pods().names("").await.len(), 2);
    assert_eq!(cluster.inner().service_address("default", "hello", 8080).unwrap().port(), 8080);
}
