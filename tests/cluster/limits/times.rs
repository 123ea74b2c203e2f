//! How long. A cluster has a clock of its own, so these run only the API server, on the test's, and move that forward.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use kicksled_apiserver::registry::{Registry, decode_stored};
use kicksled_apiserver::{Api, Credentials, Server};
use kicksled_store::disk::{Contents, NullDisk};
use kicksled_store::{Retention, Store, Writer};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio::time;

use crate::harness::{Call, Door, Http1, named, with_timeout};
use crate::streams::upgraded::websocket;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

async fn serve() -> (Door, Client) {
    let writer = Writer::load(Box::new(NullDisk), Contents::default(), decode_stored, Retention::default()).unwrap();
    let registry = Arc::new(Registry::new("10.96.0.0/24".parse().unwrap()));
    let (credentials, listener) = (Credentials::generate().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "users": [{"name": "a", "user": {"token": credentials.token}}],
        "clusters": [{"name": "a", "cluster": {
            "server": format!("https://{}", listener.local_addr().unwrap()),
            "certificate-authority-data": BASE64_STANDARD.encode(&credentials.authority_certificate),
        }}],
    });
    let server =
        Server::with_tls(Api::new(registry, Store::start(writer).unwrap()), credentials, &Default::default()).unwrap();
    tokio::spawn(server.serve(listener, Box::pin(pending())));

    let kubeconfig: Kubeconfig = serde_json::from_value(kubeconfig).unwrap();
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    config.proxy_url = None;
    let client = Client::try_from(config.clone()).unwrap();
    Call::new(client.clone(), "POST", "/api/v1/namespaces").json(named("default")).await.ok();
    (Door::new(&config), client)
}

/// A paused clock moves only when nothing can run, so the server first does all that it can.
async fn skip(seconds: u64) {
    time::pause();
    for _ in 0..seconds {
        time::sleep(Duration::from_secs(1)).await;
    }
    time::resume();
}

async fn halfway_through_its_head(door: &Door) -> Http1 {
    let mut client = door.http1().await;
    client.send("GET /healthz HTTP/1.1\r\nHost: a").await;
    client
}

#[tokio::test]
async fn a_client_has_32_seconds_for_its_handshake_and_its_headers() {
    let (door, _) = serve().await;
    let (mut mute, mut unasking) = (door.tcp().await, door.http2().await);
    let (mut slow, mut too_slow) = (halfway_through_its_head(&door).await, halfway_through_its_head(&door).await);

    skip(25).await;
    assert_eq!(slow.send("\r\n\r\n").await.answer().await.0, 200);

    skip(8).await;
    assert_eq!(with_timeout("the end", mute.read(&mut [0])).await.unwrap(), 0);
    assert_eq!(too_slow.rest().await, "");
    assert!(unasking.send_request(door.get("/healthz")).await.is_err());
}

#[tokio::test]
async fn a_client_has_a_minute_for_its_body() {
    let (door, _) = serve().await;
    let body = named("a").to_string();
    let head = door.head(&format!("POST {MAPS}"), &format!("Content-Length: {}\r\n", body.len()));
    let (mut slow, mut too_slow) = (door.http1().await, door.http1().await);
    slow.send(&head).await;
    too_slow.send(&head).await;

    skip(50).await;
    assert_eq!(slow.send(&body).await.answer().await.0, 201);

    skip(12).await;
    let (code, status) = too_slow.answer().await;
    assert!(code == 408 && status.contains("60s"), "{status}");
}

#[tokio::test]
async fn an_answer_that_lies_unread_for_a_minute_is_broken_off_and_no_other() {
    let (door, client) = serve().await;
    // More than the kernel's buffers hold.
    for n in 0..24 {
        let large = json!({"metadata": {"name": format!("map-{n}")}, "data": {"x": "x".repeat(1 << 20)}});
        Call::new(client.clone(), "POST", MAPS).json(large).await.ok();
    }
    let (mut http1, mut http2) = (door.http1().await, door.http2().await);
    assert_eq!(http1.send(&door.head(&format!("GET {MAPS}?watch=true"), "")).await.answer().await.0, 200);
    let slow = http2.send_request(door.get(MAPS)).await.unwrap();
    let too_slow = http2.send_request(door.get(MAPS)).await.unwrap();
    let mut quiet = http2.send_request(door.get("/api/v1/secrets?watch=true")).await.unwrap();
    let mut unread_socket = websocket(&client, &format!("{MAPS}?watch=true"), "").await.unwrap();
    let mut quiet_socket = websocket(&client, "/api/v1/secrets?watch=true", "").await.unwrap();

    skip(40).await;
    assert!(slow.collect().await.unwrap().to_bytes().ends_with(b"]}"));

    skip(60).await;
    assert!(too_slow.collect().await.is_err());
    assert!(http1.rest().await.matches("ADDED").count() < 24);
    let mut events = 0;
    while unread_socket.receive().await.is_some() {
        events += 1;
    }
    assert!(events < 24);
    Call::new(client, "POST", "/api/v1/namespaces/default/secrets").json(named("news")).await.ok();
    assert!(quiet.frame().await.unwrap().unwrap().into_data().unwrap().starts_with(br#"{"type":"ADDED""#));
    assert_eq!(quiet_socket.event().await["type"], "ADDED");
}
