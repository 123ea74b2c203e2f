//! Credentials that are absent, malformed or wrong, tokens as subprotocols, and the server's own certificate.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kicksled::Cluster;
use kube::Client;
use serde_json::json;

use super::upgraded::websocket;
use crate::harness::{Call, TestCluster, named, text};

#[tokio::test]
async fn a_public_path_needs_no_credentials_but_refuses_bad_ones() {
    let cluster = TestCluster::bare().await;
    let (accounts, door) = (cluster.objects("ServiceAccount"), cluster.door());
    let mut tokens = Vec::new();
    for name in ["kept", "deleted"] {
        accounts.create(named(name)).await;
        let request = accounts.call("POST", &format!("/{name}/token")).json(json!({})).await.ok();
        tokens.push(format!("Bearer {}", text(&request["status"]["token"])));
    }
    accounts.delete("deleted").await;

    for (authorization, public, private) in [
        ("", 200, 401),
        ("Bearer", 200, 401),
        ("Bearer  wrong", 200, 401),
        ("Basic YTpi", 200, 401),
        ("Bearer wrong", 401, 401),
        (&tokens[0], 200, 403),
        (&tokens[1], 401, 401),
        (&format!("bearer {} and more", door.token), 200, 200),
    ] {
        let mut client = door.http1().await;
        let paths = ["/version", "/version/", "/healthz", "/livez", "/readyz/ping"].map(|path| (path, public));
        for (path, code) in paths.into_iter().chain([("/api/v1/secrets", private)]) {
            client.send(&format!("GET {path} HTTP/1.1\r\nAuthorization: {authorization}\r\n\r\n")).await;
            assert_eq!(client.answer().await.0, code, "{path} with {authorization:?}");
        }
    }
}

#[tokio::test]
async fn a_token_may_be_a_subprotocol_and_is_never_the_one_that_is_confirmed() {
    let cluster = TestCluster::bare().await;
    let offer = |token: &str| format!("base64url.bearer.authorization.k8s.io.{}", BASE64_URL_SAFE_NO_PAD.encode(token));
    let (good, mut config) = (offer(&cluster.door().token), cluster.config());
    config.auth_info.token = None;
    let anonymous = Client::try_from(config).unwrap();
    let confirmed = async |client: &Client, offers: String| {
        websocket(client, "/api/v1/secrets?watch=true", &offers).await.map(|socket| socket.protocol)
    };

    assert_eq!(confirmed(&anonymous, format!("{good}, other")).await, Ok("other".into()));
    assert_eq!(confirmed(&cluster.client(), good.clone()).await, Ok(String::new()));
    for refused in [good.clone(), format!("{good}=, a"), format!("{good}, {good}, a"), offer("wrong") + ", a"] {
        assert_eq!(confirmed(&anonymous, refused).await, Err(401));
    }
    let mut plain = cluster.door().http1().await;
    plain.send(&format!("GET /api HTTP/1.1\r\nSec-WebSocket-Protocol: {good}, a\r\n\r\n")).await;
    assert_eq!(plain.answer().await.0, 401);
}

async fn is_certified_for_its_cluster_ip(cluster: &TestCluster) -> bool {
    let mut config = cluster.config();
    config.tls_server_name = Some(text(&cluster.services().get("kubernetes").await["spec"]["clusterIP"]).to_owned());
    Call::new(Client::try_from(config).unwrap(), "GET", "/version").await.code == 200
}

#[tokio::test]
async fn the_certificate_names_the_address_of_the_kubernetes_service() {
    let folder = tempfile::tempdir().unwrap();
    for (name, builder) in [("usual", Cluster::builder()), ("given", Cluster::builder().service_cidr("10.96.0.0/12"))] {
        let cluster = TestCluster::lasting(builder).await;
        assert!(is_certified_for_its_cluster_ip(&cluster).await);
        let cluster = cluster.restart("*").await;
        assert!(is_certified_for_its_cluster_ip(&cluster).await);

        let snapshot = folder.path().join(name);
        cluster.inner().save_snapshot(&snapshot).unwrap();
        assert!(
            is_certified_for_its_cluster_ip(&TestCluster::of(Cluster::builder().from_snapshot(snapshot)).await).await
        );
    }
}
