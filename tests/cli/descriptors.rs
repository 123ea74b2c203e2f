//! A cluster that may open only 128 files, and so takes 96 connections to its API.

use std::net::SocketAddr;

use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::api::Api;
use crate::api::plain::{exchange, signature};
use crate::machine::{Machine, Up, with_timeout};

async fn cramped(machine: &Machine) -> Up {
    machine.spawn_after("ulimit -n 128", "up --ephemeral").ready().await
}

async fn connect(up: &Up) -> TcpStream {
    TcpStream::connect(("127.0.0.1", up.api.port)).await.unwrap()
}

async fn closed(mut socket: TcpStream) {
    assert_eq!(with_timeout(socket.read(&mut [0])).await.unwrap(), 0);
}

#[tokio::test]
async fn a_connection_past_the_limit_is_closed_and_the_others_are_served() {
    let machine = Machine::new();
    let up = cramped(&machine).await;
    let mut clients = Vec::new();
    for _ in 0..96 {
        let client = Api::connect(&up.kubeconfig).await;
        client.get("/api").await;
        clients.push(client);
    }

    closed(connect(&up).await).await;

    for client in &clients {
        client.get("/api").await;
    }
    let log = up.stop().await.stderr;
    assert!(log.contains("the limit of 96 connections is reached"), "{log}");
}

#[tokio::test]
async fn strangers_are_dismissed_once_they_are_many() {
    let machine = Machine::new();
    let up = cramped(&machine).await;
    let mut strangers = Vec::new();
    for _ in 0..70 {
        strangers.push(connect(&up).await);
    }

    for stranger in strangers.into_iter().take(70 - 16) {
        closed(stranger).await;
    }

    up.api.get("/api").await;
    up.stop().await;
}

#[tokio::test]
async fn listeners_and_idle_connections_leave_room_for_the_api_and_give_theirs_back() {
    let machine = Machine::new();
    let up = cramped(&machine).await;
    let pod = json!({"containers": [{"name": "web", "image": "web"}]});
    up.create("pods", json!({"metadata": {"name": "web-1", "labels": {"app": "web"}}, "spec": pod})).await;
    let ports: Vec<_> = (20_000..20_200).map(|port| json!({"name": format!("p{port}"), "port": port})).collect();
    up.create("services", json!({"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": ports}}))
        .await;
    up.api.settled().await;
    let service = up.api.object("services/web").await;
    let at = |port| SocketAddr::new(service["spec"]["clusterIP"].as_str().unwrap().parse().unwrap(), port);
    let mut idle = Vec::new();
    for port in (20_000..20_010).cycle().take(200) {
        idle.push(TcpStream::connect(at(port)).await.unwrap());
    }

    let mut clients = Vec::new();
    for _ in 0..24 {
        clients.push(Api::connect(&up.kubeconfig).await);
        clients.last().unwrap().get("/api").await;
    }

    drop((idle, clients));
    assert_eq!(signature(&exchange(at(20_000), "GET / HTTP/1.0\r\n\r\n").await), "web-1");
    let log = up.stop().await.stderr;
    assert!(log.matches("clients of Services must wait").count() == 1 && !log.contains("cannot accept API"), "{log}");
}
