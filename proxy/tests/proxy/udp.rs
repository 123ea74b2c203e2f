//! Which backend a datagram goes to, and when its flow ends.

use std::net::Ipv4Addr;
use std::time::Duration;

use serde_json::json;
use tokio::net::UdpSocket;

use crate::cluster::{Cluster, POD, skip};
use crate::manifests::{PORT, at, service, slice};
use crate::wire::{Flow, ask, soon};

/// Lets the proxy deal with what has been sent: a paused clock moves only once no socket has anything to read.
async fn drain() {
    skip(Duration::from_secs(1)).await;
}

#[tokio::test]
async fn each_flow_keeps_its_backend_while_others_come() {
    let cluster = Cluster::start();
    let [a, b, c] = [cluster.backend("a").await, cluster.backend("b").await, cluster.backend("c").await];
    let web = cluster.web_over("UDP", &[b, c]).await;
    let (first, second) = (Flow::to(web).await, Flow::to(web).await);
    assert_eq!([first.ask().await, second.ask().await], ["b", "c"]);
    cluster.apply([slice("web", &[a, b, c]).over("UDP")]).await;
    assert_eq!([second.ask().await, first.ask().await, first.ask().await], ["c", "b", "b"]);
}

#[tokio::test]
async fn a_flow_leaves_a_removed_backend_with_its_next_datagram() {
    let cluster = Cluster::start();
    let flow = Flow::to(cluster.web_over("UDP", &[cluster.backend("a").await]).await).await;
    assert_eq!(flow.ask().await, "a");
    cluster.apply([slice("web", &[cluster.backend("b").await]).over("UDP")]).await;
    assert_eq!(flow.ask().await, "b");
}

#[tokio::test]
async fn a_client_that_came_before_any_backend_reaches_the_first() {
    let cluster = Cluster::start();
    let flow = Flow::to(cluster.web_over("UDP", &[]).await).await;
    flow.tell().await;
    drain().await;
    cluster.apply([slice("web", &[cluster.backend("a").await]).over("UDP")]).await;
    assert_eq!(flow.ask().await, "a");
}

#[tokio::test]
async fn a_flow_leaves_a_backend_that_refuses() {
    let cluster = Cluster::start();
    let flow = Flow::to(cluster.web_over("UDP", &[cluster.vacancy(), cluster.backend("b").await]).await).await;
    flow.tell().await;
    drain().await;
    assert_eq!(flow.ask().await, "b");
}

#[tokio::test]
async fn a_flow_lasts_while_it_is_used_and_expires_when_it_is_not() {
    let cluster = Cluster::start();
    let flow = Flow::to(cluster.web_over("UDP", &[cluster.backend("a").await, cluster.backend("b").await]).await).await;
    for (silence, backend) in [(0, "a"), (80, "a"), (80, "a"), (121, "b")] {
        skip(Duration::from_secs(silence)).await;
        assert_eq!(flow.ask().await, backend);
    }
}

#[tokio::test]
async fn datagrams_of_any_size_arrive_whole_both_ways() {
    let cluster = Cluster::start();
    let backend = UdpSocket::bind(cluster.vacancy()).await.unwrap();
    let Flow(client) = Flow::to(cluster.web_over("UDP", &[backend.local_addr().unwrap()]).await).await;
    let mut space = vec![0; 70_000];
    for size in [0, 1, 65_507] {
        client.send(&vec![7; size]).await.unwrap();
        let (heard, proxy) = soon(backend.recv_from(&mut space)).await.unwrap();
        backend.send_to(&space[..heard], proxy).await.unwrap();
        assert_eq!(soon(client.recv(&mut space)).await.unwrap(), size);
    }
}

#[tokio::test]
async fn tcp_and_udp_share_a_number() {
    let cluster = Cluster::start();
    let (ip, backend) = (cluster.ip(), cluster.backend("a").await);
    let ports =
        |port| json!([{"name": "t", "port": port, "protocol": "TCP"}, {"name": "u", "port": port, "protocol": "UDP"}]);
    let web = service("web", ip).with("spec.ports", ports(PORT));
    cluster.apply([web, slice("web", &[backend]).with("ports", ports(backend.port()))]).await;
    assert_eq!([ask(at(ip, PORT)).await, Flow::to(at(ip, PORT)).await.ask().await], ["a"; 2]);
}

#[tokio::test]
async fn a_simulated_pod_answers_datagrams() {
    let cluster = Cluster::start();
    let flow = Flow::to(cluster.web_over("UDP", &[at(POD, 80)]).await).await;
    assert_eq!(flow.ask().await, format!("{POD} for {}", Ipv4Addr::LOCALHOST));
}

#[tokio::test]
async fn a_service_that_lists_itself_sends_every_flow_to_its_real_backend() {
    let cluster = Cluster::start();
    let web = cluster.web_over("UDP", &[cluster.backend("a").await]).await;
    cluster.apply([slice("web", &[web]).over("UDP").named("itself")]).await;
    assert_eq!([Flow::to(web).await.ask().await, Flow::to(web).await.ask().await], ["a"; 2]);
    assert_eq!(cluster.reports("web"), [["EndpointLoops"]]);
}

#[tokio::test]
async fn a_client_that_leaves_the_source_ranges_loses_its_flow() {
    let cluster = Cluster::start();
    let [ip, balancer, friend] = [(); 3].map(|()| cluster.ip());
    let web = service("web", ip).over("UDP").with("spec.type", "LoadBalancer");
    let web = web.with("status.loadBalancer.ingress", json!([{"ip": balancer}]));
    cluster.apply([web.clone(), slice("web", &[cluster.backend("a").await]).over("UDP")]).await;
    let stranger = Flow::to(at(balancer, PORT)).await;
    assert_eq!(stranger.ask().await, "a");

    cluster.apply([web.with("spec.loadBalancerSourceRanges", json!([format!("{friend}/32")]))]).await;
    stranger.tell().await;
    assert_eq!(Flow::between(at(friend, 0), at(balancer, PORT)).await.ask().await, "a");
    assert!(stranger.0.try_recv(&mut [0]).is_err());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_listener_with_flows_is_closed_by_the_time_the_proxy_settles() {
    let cluster = Cluster::start();
    let (ip, backend) = (cluster.ip(), cluster.backend("a").await);
    let flow = Flow::to(at(ip, PORT)).await;
    for _ in 0..50 {
        cluster.apply([service("web", ip).over("UDP"), slice("web", &[backend]).over("UDP")]).await;
        assert_eq!(flow.ask().await, "a");
        cluster.delete("web").await;
        assert_eq!(flow.ask().await, "refused");
    }
}
