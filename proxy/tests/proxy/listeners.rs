//! When listeners open and close, and what is reported of those that cannot open.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::cluster::{Cluster, skip};
use crate::manifests::{PORT, at, service, slice};
use crate::wire::{self, ask, hold, rest};

async fn health(address: SocketAddr) -> (u16, Value) {
    let mut client = TcpStream::connect(address).await.unwrap();
    client.write_all(b"GET /healthz HTTP/1.1\r\nHost: node\r\n\r\n").await.unwrap();
    let response = rest(&mut client).await.unwrap();
    (response[9..12].parse().unwrap(), serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap())
}

fn verdict(code: u16, local_endpoints: usize) -> (u16, Value) {
    let service = json!({"namespace": "default", "name": "web"});
    (code, json!({"service": service, "localEndpoints": local_endpoints, "serviceProxyHealthy": true}))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_changed_port_has_moved_by_the_time_the_proxy_settles() {
    let cluster = Cluster::start();
    let (ip, backend) = (cluster.ip(), cluster.backend("a").await);
    let mut held = Vec::new();
    for (new, old) in [(9999, 9998), (9998, 9999)].repeat(25) {
        cluster.apply([service("web", ip).with("spec.ports.0.port", new), slice("web", &[backend])]).await;
        assert_eq!([ask(at(ip, old)).await, ask(at(ip, new)).await], ["refused", "a"]);
        held.push(hold(at(ip, new)).await);
    }
    cluster.delete("web").await;
    assert_eq!([ask(at(ip, 9998)).await, ask(at(ip, 9999)).await], ["refused"; 2]);
    assert!(cluster.reports("web").is_empty());
}

#[tokio::test]
async fn a_health_check_answers_throughout_a_port_rename_in_either_order() {
    let cluster = Cluster::start();
    let (ip, backend, check) = (cluster.ip(), cluster.backend("a").await, at(cluster.node, 29_001));
    let web = |name: &str| service("web", ip).health_checked(29_001).with("spec.ports.0.name", name);
    let backends = |name: &str| slice("web", &[backend]).with("ports.0.name", name);
    cluster.apply([web("port1")]).await;
    assert_eq!(health(check).await, verdict(503, 0));
    for change in [backends("port1"), web("port2"), backends("port2"), backends("port3"), web("port3")] {
        cluster.apply([change]).await;
        assert_eq!(health(check).await, verdict(200, 1));
    }
    cluster.apply([backends("port3").with("endpoints.0.nodeName", "there")]).await;
    assert_eq!(health(check).await, verdict(503, 0));
    cluster.delete("web").await;
    assert_eq!(ask(check).await, "refused");
}

#[tokio::test]
async fn a_health_checks_port_can_become_a_node_port_in_one_step() {
    let cluster = Cluster::start();
    let web = service("web", cluster.ip());
    cluster.apply([web.clone().health_checked(29_001), slice("web", &[cluster.backend("a").await])]).await;
    cluster.apply([web.node_port(29_001)]).await;
    assert_eq!(ask(at(cluster.node, 29_001)).await, "a");
}

#[tokio::test]
async fn a_node_port_is_on_localhost_too_once_that_is_free() {
    let cluster = Cluster::start();
    let program = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let localhost = program.local_addr().unwrap();
    let web = service("web", cluster.ip()).node_port(localhost.port());
    cluster.apply([web, slice("web", &[cluster.backend("a").await])]).await;
    assert_eq!(ask(at(cluster.node, localhost.port())).await, "a");

    drop(program);
    skip(Duration::from_secs(11)).await;
    assert_eq!(ask(localhost).await, "a");
    assert!(cluster.reports("web").is_empty());
}

#[tokio::test]
async fn a_held_port_is_reported_once_and_opens_when_it_is_let_go() {
    let cluster = Cluster::start();
    let ip = cluster.ip();
    let program = TcpListener::bind(at(ip, PORT)).await.unwrap();
    cluster.apply([service("web", ip), slice("web", &[cluster.backend("a").await])]).await;
    skip(Duration::from_secs(3600)).await;
    assert_eq!(cluster.reports("web"), [["ListenFailed"]]);
    assert!(cluster.complaint().starts_with(&format!("cannot listen on {ip}:9999/TCP: another program holds")));

    drop(program);
    cluster.recovered().await;
    assert_eq!(ask(at(ip, PORT)).await, "a");
}

#[tokio::test]
async fn a_port_held_on_all_addresses_is_reported_until_the_service_goes() {
    let cluster = Cluster::start();
    // Bound, but not listening: nothing can reach it.
    let program = TcpSocket::new_v4().unwrap();
    program.bind(at(Ipv4Addr::UNSPECIFIED, 0)).unwrap();
    cluster.apply([service("web", cluster.ip()).with("spec.ports.0.port", program.local_addr().unwrap().port())]).await;
    assert!(cluster.complaint().contains("on 0.0.0.0"));
    cluster.delete("web").await;
    assert_eq!(cluster.reports("web"), [vec!["ListenFailed"], vec![]]);
}

#[tokio::test]
async fn a_low_port_opens_if_this_user_may_and_is_explained_if_not() {
    let cluster = Cluster::start();
    let (ip, backend) = (cluster.ip(), cluster.backend("a").await);
    let may = TcpListener::bind(at(ip, 81)).await.is_ok();
    cluster.apply([service("web", ip).with("spec.ports.0.port", 81), slice("web", &[backend])]).await;
    if may {
        assert_eq!(ask(at(ip, 81)).await, "a");
    } else {
        assert!(cluster.complaint().contains("below 1024"));
    }
}

#[tokio::test]
async fn sctp_and_addresses_outside_loopback_are_explained_and_stop_nothing_else() {
    let cluster = Cluster::start();
    let ip = cluster.ip();
    cluster.apply([service("signal", cluster.ip()).over("SCTP")]).await;
    assert!(cluster.complaint().ends_with("/SCTP: the proxy does not carry SCTP; use TCP or UDP"));
    let web = service("web", ip).with("spec.externalIPs", json!(["192.0.2.1"]));
    cluster.apply([web, slice("web", &[cluster.backend("a").await])]).await;
    assert!(cluster.complaint().contains("192.0.2.1:9999/TCP: the proxy listens only on loopback"));
    assert_eq!(ask(at(ip, PORT)).await, "a");
}

#[tokio::test]
async fn the_loser_of_an_external_ip_is_told_and_has_it_when_the_winner_goes() {
    let cluster = Cluster::start();
    let shared = cluster.ip();
    for name in ["b", "a"] {
        let rival = service(name, cluster.ip()).with("spec.externalIPs", json!([shared]));
        cluster.apply([rival, slice(name, &[cluster.backend(name).await])]).await;
        assert_eq!(ask(at(shared, PORT)).await, name);
    }
    assert!(cluster.complaint().contains("Service default/a has it"));
    cluster.delete("a").await;
    assert_eq!(ask(at(shared, PORT)).await, "b");
    assert_eq!([cluster.reports("a"), cluster.reports("b")], [vec![], vec![vec!["ListenConflict"], vec![]]]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn shutting_down_closes_listeners_flows_and_connections() {
    let mut cluster = Cluster::start();
    let (backend, dns) = (cluster.backend("a").await, cluster.ip());
    let web = cluster.web(&[backend]).await;
    cluster.apply([service("dns", dns).over("UDP"), slice("dns", &[backend]).over("UDP")]).await;
    let (mut held, flow) = (hold(web).await, wire::Flow::to(at(dns, PORT)).await);
    assert_eq!(flow.ask().await, "a");

    cluster.shut_down().await;
    assert_eq!([ask(web).await, flow.ask().await], ["refused"; 2]);
    assert_eq!(rest(&mut held).await.unwrap(), "");
}

#[tokio::test]
async fn dropping_the_proxy_closes_them_too() {
    let cluster = Cluster::start();
    let web = cluster.web(&[cluster.backend("a").await]).await;
    let mut held = hold(web).await;
    cluster.proxy.abort();
    assert_eq!(rest(&mut held).await.unwrap(), "");
    assert_eq!(ask(web).await, "refused");
}

#[tokio::test]
async fn a_service_gets_ten_thousand_listeners_and_is_told_of_the_limit() {
    let cluster = Cluster::start();
    // SCTP, so that no socket is opened.
    let ports: Vec<_> =
        (1..=200).map(|port| json!({"name": format!("p{port}"), "port": port, "protocol": "SCTP"})).collect();
    let ips: Vec<_> = (1..=200).map(|host| format!("192.0.2.{host}")).collect();
    let wide = service("wide", cluster.ip()).with("spec.ports", json!(ports)).with("spec.externalIPs", json!(ips));
    cluster.apply([wide]).await;

    let complaints = cluster.complaints();
    assert_eq!(complaints.len(), 10_001);
    assert!(complaints[10_000].contains("the limit of 10000 listeners"));
}
