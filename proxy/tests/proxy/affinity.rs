//! ClientIP affinity: which backend a client sticks to, and for how long.

use std::net::SocketAddr;
use std::time::Duration;

use crate::cluster::{Cluster, skip};
use crate::manifests::{PORT, at, service, slice};
use crate::wire::{self, Flow, ask, ask_from, who};

async fn sticky(cluster: &Cluster, protocol: &str, backends: &[SocketAddr]) -> SocketAddr {
    let ip = cluster.ip();
    let web = service("web", ip).sticky(100).node_port(29_000);
    cluster.apply([web.over(protocol), slice("web", backends).over(protocol)]).await;
    at(ip, PORT)
}

#[tokio::test]
async fn each_client_sticks_to_its_own_backend_at_every_listener() {
    let cluster = Cluster::start();
    let web = sticky(&cluster, "TCP", &[cluster.backend("a").await, cluster.backend("b").await]).await;
    let other = cluster.ip();
    assert_eq!(who(web).await, ["a"; 6]);
    assert_eq!([ask_from(other, web).await, ask_from(other, at(cluster.node, 29_000)).await], ["b"; 2]);
}

#[tokio::test]
async fn a_client_whose_backend_goes_sticks_to_a_new_one() {
    let cluster = Cluster::start();
    let [a, b, c] = [cluster.backend("a").await, cluster.backend("b").await, cluster.backend("c").await];
    let web = sticky(&cluster, "TCP", &[a, b, c]).await;
    assert_eq!(ask(web).await, "a");
    cluster.apply([slice("web", &[b, c])]).await;
    assert_eq!(who(web).await, ["c"; 6]);
    cluster.apply([slice("web", &[a, b, c])]).await;
    assert_eq!(who(web).await, ["c"; 6]);
}

#[tokio::test]
async fn a_client_sticks_again_after_all_backends_have_gone() {
    let cluster = Cluster::start();
    let web = sticky(&cluster, "TCP", &[cluster.backend("a").await]).await;
    assert_eq!(ask(web).await, "a");
    cluster.apply([slice("web", &[])]).await;
    assert_eq!(ask(web).await, "reset");
    cluster.apply([slice("web", &[cluster.backend("b").await, cluster.backend("c").await])]).await;
    assert_eq!(who(web).await, ["c"; 6]);
}

#[tokio::test]
async fn a_client_whose_backend_refuses_sticks_to_the_one_that_answered() {
    let cluster = Cluster::start();
    let late = cluster.vacancy();
    let web = sticky(&cluster, "TCP", &[late, cluster.backend("b").await]).await;
    assert_eq!(ask(web).await, "b");
    wire::serve("a", late).await;
    assert_eq!(who(web).await, ["b"; 6]);
}

#[tokio::test]
async fn affinity_ends_once_the_client_has_stayed_away_for_the_timeout() {
    let cluster = Cluster::start();
    let web = sticky(&cluster, "TCP", &[cluster.backend("a").await, cluster.backend("b").await]).await;
    for (away, backend) in [(0, "a"), (60, "a"), (60, "a"), (101, "b")] {
        skip(Duration::from_secs(away)).await;
        assert_eq!(ask(web).await, backend);
    }
}

#[tokio::test]
async fn all_of_a_clients_udp_flows_share_a_backend() {
    let cluster = Cluster::start();
    let web = sticky(&cluster, "UDP", &[cluster.backend("a").await, cluster.backend("b").await]).await;
    let (first, second) = (Flow::to(web).await, Flow::to(web).await);
    assert_eq!([first.ask().await, second.ask().await], ["a"; 2]);
}
