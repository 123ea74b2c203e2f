use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kicksled::{Cluster, Effect, ErrorKind, Fault};
use kube::api::ObjectMeta;
use serde_json::json;

use crate::harness::{Answer, TestCluster, ask};

fn typed(name: &str) -> ConfigMap {
    ConfigMap { metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }, ..ConfigMap::default() }
}

#[tokio::test]
async fn anything_that_serialises_is_applied_at_the_start_or_later() {
    let untyped = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"k": "first"}});
    let cluster =
        TestCluster::of(Cluster::builder().controllers("none").object([typed("a"), typed("b")]).object(&untyped)).await;

    cluster.inner().apply([typed("c"), typed("d")]).await.unwrap();

    assert_eq!(cluster.config_maps().names("").await, ["a", "b", "c", "d"]);
    assert_eq!(cluster.config_maps().get("c").await.get("data"), None);
}

#[tokio::test]
async fn an_object_that_is_no_manifest_is_refused_by_its_place() {
    let misspelt = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "dtaa": {}});
    let refusal = async |builder: kicksled::Builder| builder.start().await.err().unwrap().to_string();

    let unknown = refusal(Cluster::builder().object(typed("a")).object(misspelt)).await;
    let unwritable = refusal(Cluster::builder().object(BTreeMap::from([((1, 2), 3)]))).await;
    let bare = refusal(Cluster::builder().object(7)).await;

    assert!(unknown.starts_with("object 2") && unknown.contains("dtaa"), "{unknown}");
    assert!(unwritable.starts_with("object 1 cannot be written as JSON"), "{unwritable}");
    assert!(bare.starts_with("object 1"), "{bare}");
}

#[tokio::test]
async fn a_service_has_an_address_whether_or_not_the_proxy_listens_for_it() {
    for controllers in ["*", "*,-proxy"] {
        let cluster = TestCluster::of(Cluster::builder().controllers(controllers)).await;
        let web = cluster.service("web").port(9999).backed_by("a").await;
        cluster.settled().await;

        let address = cluster.inner().service_address("default", "web", 9999).unwrap();

        assert_eq!(address == web.at(9999), controllers == "*");
        assert_eq!(ask(address).await, Answer::From("a"));
        drop(cluster);
        assert_eq!(ask(address).await, Answer::Refused);
    }
}

#[tokio::test]
async fn a_service_or_a_port_that_is_not_there_has_no_address() {
    let cluster = TestCluster::start().await;
    cluster.service("web").port(9999).await;
    let refusal = |name, port| cluster.inner().service_address("default", name, port).unwrap_err().to_string();

    assert_eq!(refusal("wbe", 9999), "there is no Service default/wbe");
    assert_eq!(refusal("web", 80), "the Service default/web has no TCP port 80");
}

#[tokio::test]
async fn an_address_in_place_of_the_proxys_takes_turns_and_keeps_affinity() {
    // The proxy cannot listen outside loopback, even as root.
    let unopened = Cluster::builder().service_cidr("10.96.0.0/16");
    for builder in [unopened, Cluster::builder().controllers("*,-proxy")] {
        let cluster = TestCluster::of(builder).await;
        let web = cluster.service("web").port(9999).backed_by("a").backed_by("b").await;
        cluster.settled().await;
        let address = cluster.inner().service_address("default", "web", 9999).unwrap();
        assert!(address.ip().is_loopback());
        let answers = async || {
            let mut answers = Vec::new();
            for _ in 0..16 {
                answers.push(ask(address).await);
            }
            answers
        };

        assert!(answers().await.windows(2).all(|pair| pair[0] != pair[1]));
        web.set_spec(json!({"sessionAffinity": "ClientIP"})).await;
        cluster.settled().await;
        assert!(answers().await.windows(2).all(|pair| pair[0] == pair[1] && matches!(pair[0], Answer::From(_))));

        let own = json!([{"addresses": [{"ip": address.ip()}], "ports": [{"port": address.port()}]}]);
        cluster.endpoints().call("PATCH", "/web").patch("merge", json!({"subsets": own})).await.ok();
        cluster.settled().await;
        assert_eq!(ask(address).await, Answer::Reset);
    }
}

#[tokio::test]
async fn an_error_has_a_kind() {
    let refusal = async |builder: kicksled::Builder| builder.start().await.unwrap_err().kind();
    let (folder, taken) = (tempfile::tempdir().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (plain, missing) = (|| Cluster::builder().controllers("none"), folder.path().join("missing"));
    let persistent = || plain().port(0).data_dir(folder.path());

    assert_eq!(refusal(plain().port(taken.local_addr().unwrap().port())).await, ErrorKind::PortInUse);
    assert_eq!(refusal(plain().controllers("nonsense")).await, ErrorKind::InvalidOption);
    assert_eq!(refusal(plain().service_cidr("nonsense")).await, ErrorKind::InvalidOption);
    assert_eq!(refusal(plain().manifests(&missing)).await, ErrorKind::InvalidManifest);
    assert_eq!(refusal(plain().object(typed("Not A Name"))).await, ErrorKind::InvalidManifest);
    assert_eq!(refusal(plain().from_snapshot(&missing)).await, ErrorKind::InvalidSnapshot);

    let cluster = persistent().start().await.unwrap();
    assert_eq!(refusal(persistent()).await, ErrorKind::DataDirInUse);
    assert_eq!(cluster.apply(typed("Not A Name")).await.unwrap_err().kind(), ErrorKind::InvalidManifest);
    assert_eq!(cluster.service_address("default", "web", 80).unwrap_err().kind(), ErrorKind::NotFound);
    let fault = Fault::new(Effect::Conflict).kind("nonsense");
    assert_eq!(cluster.inject(fault).unwrap_err().kind(), ErrorKind::InvalidOption);

    drop(cluster);
    std::fs::write(folder.path().join("identity.json"), "{}").unwrap();
    assert_eq!(refusal(persistent()).await, ErrorKind::DataDirDamaged);
}
