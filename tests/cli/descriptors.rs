//! A cluster that may open only 128 files, and so takes 96 connections to its API.

use futures_util::future::select_all;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::api::Api;
use crate::machine::{Machine, Up, patiently};

async fn cramped(machine: &Machine) -> Up {
    machine.spawn_after("ulimit -n 128", "up --ephemeral").ready().await
}

async fn connect(up: &Up) -> TcpStream {
    TcpStream::connect(("127.0.0.1", up.api.port)).await.unwrap()
}

async fn closed(mut socket: TcpStream) {
    assert_eq!(patiently(socket.read(&mut [0])).await.unwrap(), 0);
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
async fn when_descriptors_run_out_strangers_make_room_and_the_api_goes_on() {
    let machine = Machine::new();
    let up = cramped(&machine).await;
    let ports: Vec<_> = (20_000..20_070).map(|port| json!({"name": format!("p{port}"), "port": port})).collect();
    up.create("services", json!({"metadata": {"name": "wide"}, "spec": {"ports": ports}})).await;
    up.api.settled().await;
    let mut strangers = Vec::new();
    for _ in 0..70 {
        strangers.push(Box::pin(closed(connect(&up).await)));
    }

    Api::connect(&up.kubeconfig).await.get("/api").await;

    select_all(strangers).await;
    let log = up.stop().await.stderr;
    assert_eq!(log.matches("cannot accept API connections for now: Too many open files").count(), 1, "{log}");
}
