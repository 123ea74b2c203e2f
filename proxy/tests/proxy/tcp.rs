//! What becomes of a TCP connection, from its backend to its end.

use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::cluster::{Cluster, POD, dialer, skip};
use crate::manifests::{PORT, at, service, slice};
use crate::wire::{self, ask, ask_from, both_ends, hold, line, rest, soon, vanish, who};

#[tokio::test]
async fn backends_take_turns() {
    let cluster = Cluster::start();
    let web = cluster.web(&[cluster.backend("a").await, cluster.backend("b").await, cluster.backend("c").await]).await;
    assert_eq!(who(web).await, ["a", "b", "c", "a", "b", "c"]);
}

#[tokio::test]
async fn clients_that_connect_in_step_each_reach_every_backend() {
    let cluster = Cluster::start();
    let web = cluster.web(&[cluster.backend("a").await, cluster.backend("b").await]).await;
    let mut answers = Vec::new();
    for client in [2, 3, 2, 3] {
        answers.push(ask_from(Ipv4Addr::new(127, 0, 0, client), web).await);
    }
    assert_eq!(answers, ["a", "b", "b", "a"]);
}

#[tokio::test]
async fn a_backend_that_refuses_is_passed_over_and_the_rest_share_evenly() {
    let cluster = Cluster::start();
    let web = cluster.web(&[cluster.vacancy(), cluster.backend("a").await, cluster.backend("b").await]).await;
    assert_eq!(who(web).await, ["a", "b", "a", "b", "a", "b"]);
}

#[tokio::test]
async fn a_backend_that_does_not_answer_is_passed_over() {
    let cluster = Cluster::start();
    let (stuck, socket) = (cluster.vacancy(), TcpSocket::new_v4().unwrap());
    socket.set_reuseaddr(true).unwrap();
    socket.bind(stuck).unwrap();
    let _full_queue = (socket.listen(0).unwrap(), TcpStream::connect(stuck).await.unwrap());
    let web = cluster.web(&[stuck, cluster.backend("b").await]).await;

    let mut client = TcpStream::connect(web).await.unwrap();
    skip(Duration::from_secs(2)).await;
    assert_eq!(line(&mut client).await.unwrap(), "b");
}

#[tokio::test]
async fn with_no_backend_that_answers_the_client_is_reset() {
    let cluster = Cluster::start();
    let web = cluster.web(&[]).await;
    assert_eq!(ask(web).await, "reset");
    cluster.apply([slice("web", &[cluster.vacancy(), cluster.vacancy()])]).await;
    assert_eq!(ask(web).await, "reset");
}

#[tokio::test]
async fn a_large_reply_arrives_whole_after_the_client_half_closes() {
    let cluster = Cluster::start();
    let mut client = hold(cluster.web(&[cluster.backend("a").await]).await).await;
    let request: Vec<u8> = (0..=250).collect::<Vec<u8>>().repeat(64 << 10);
    let (mut from, mut to) = client.split();
    let mut reply = Vec::new();
    let send = async {
        to.write_all(&request).await?;
        to.shutdown().await
    };
    soon(async { tokio::try_join!(send, from.read_to_end(&mut reply)) }).await.unwrap();
    assert!(reply == [&request[..], b"bye"].concat());
}

#[tokio::test]
async fn more_stalled_transfers_than_there_are_pipes_all_arrive_whole_and_one_that_breaks_spoils_no_other() {
    let cluster = Cluster::start();
    let backend = TcpListener::bind(cluster.vacancy()).await.unwrap();
    let web = cluster.web(&[backend.local_addr().unwrap()]).await;
    let piece = |number: u8| (0..=number + 200).collect::<Vec<u8>>().repeat(4 << 10);
    let mut transfers = Vec::new();
    for number in 0..24 {
        let (client, server) = both_ends(web, &backend).await;
        let mut sent = Vec::<u8>::new();
        server.writable().await.unwrap();
        // Until every buffer on the way is full, and the proxy holds the rest.
        while let Ok(length) = server.try_write(&piece(number)) {
            sent.extend(&piece(number)[..length]);
            tokio::task::yield_now().await;
        }
        transfers.push((client, server, sent));
    }

    for (number, (mut client, server, sent)) in transfers.into_iter().enumerate() {
        if number % 3 == 0 {
            vanish(client);
            continue;
        }
        drop(server);
        let mut heard = Vec::new();
        soon(client.read_to_end(&mut heard)).await.unwrap();
        assert!(heard == sent && sent.len() > 64 << 10, "transfer {number}");
    }
}

#[tokio::test]
async fn a_backend_that_half_closes_still_hears_the_client_much_later() {
    let cluster = Cluster::start();
    let backend = TcpListener::bind(cluster.vacancy()).await.unwrap();
    let (mut client, mut server) = both_ends(cluster.web(&[backend.local_addr().unwrap()]).await, &backend).await;
    server.shutdown().await.unwrap();
    assert_eq!(rest(&mut client).await.unwrap(), "");
    skip(Duration::from_secs(3600)).await;
    client.write_all(b"late").await.unwrap();
    drop(client);
    assert_eq!(rest(&mut server).await.unwrap(), "late");
}

#[tokio::test]
async fn a_side_that_vanishes_resets_the_other_after_its_last_words() {
    let cluster = Cluster::start();
    let backend = TcpListener::bind(cluster.vacancy()).await.unwrap();
    let web = cluster.web(&[backend.local_addr().unwrap()]).await;
    for is_the_client in [true, false] {
        let (client, server) = both_ends(web, &backend).await;
        let (mut going, mut staying) = if is_the_client { (client, server) } else { (server, client) };
        staying.write_all(b"hello\n").await.unwrap();
        line(&mut going).await.unwrap();
        going.write_all(b"sorry\n").await.unwrap();
        vanish(going);
        assert_eq!(line(&mut staying).await.unwrap(), "sorry");
        assert_eq!(rest(&mut staying).await, Err(ErrorKind::ConnectionReset));
    }
}

#[tokio::test]
async fn an_open_connection_outlives_its_backend_and_its_service() {
    let cluster = Cluster::start();
    let web = cluster.web(&[cluster.backend("a").await]).await;
    let mut held = hold(web).await;
    cluster.apply([slice("web", &[cluster.backend("b").await])]).await;
    assert_eq!(who(web).await, ["b"; 6]);
    cluster.delete("web").await;

    held.write_all(b"still here, ").await.unwrap();
    held.shutdown().await.unwrap();
    assert_eq!(rest(&mut held).await.unwrap(), "still here, bye");
}

#[tokio::test]
async fn a_simulated_pod_is_reached_within_the_process_and_told_its_client() {
    let cluster = Cluster::start();
    let (web, client) = (cluster.web(&[at(POD, 80)]).await, cluster.ip());
    cluster.apply([slice("web", &[at(POD, 79)]).named("refusing")]).await;
    assert_eq!(ask_from(client, web).await, format!("{POD} for {client}"));
}

#[tokio::test]
async fn source_ranges_guard_the_load_balancer_alone() {
    let cluster = Cluster::start();
    let [ip, balancer, friend, stranger] = [(); 4].map(|()| cluster.ip());
    let web = service("web", ip).with("spec.type", "LoadBalancer");
    let web = web.with("status.loadBalancer.ingress", json!([{"ip": balancer}]));
    let web = web.with("spec.loadBalancerSourceRanges", json!([format!(" {friend}/32 ")]));
    cluster.apply([web, slice("web", &[cluster.backend("a").await])]).await;
    assert_eq!(ask_from(friend, at(balancer, PORT)).await, "a");
    assert_eq!(ask_from(stranger, at(balancer, PORT)).await, "reset");
    assert_eq!(ask_from(stranger, at(ip, PORT)).await, "a");
}

#[tokio::test]
async fn a_service_that_points_at_itself_does_not_loop() {
    let cluster = Cluster::start();
    let web = cluster.web(&[]).await;
    cluster.apply([slice("web", &[web])]).await;
    assert_eq!(ask(web).await, "reset");
    assert_eq!(cluster.reports("web"), [["EndpointLoops"]]);
}

#[tokio::test]
async fn two_services_that_point_at_each_other_do_not_loop() {
    let cluster = Cluster::start();
    let other = cluster.ip();
    let web = cluster.web(&[at(other, PORT)]).await;
    cluster.apply([service("other", other), slice("other", &[web])]).await;
    assert_eq!([ask(web).await, ask(at(other, PORT)).await], ["reset"; 2]);
    assert_eq!([cluster.reports("web"), cluster.reports("other")], [[["EndpointLoops"]]; 2]);

    cluster.delete("other").await;
    wire::serve("a program", at(other, PORT)).await;
    assert_eq!(ask(web).await, "a program");
    assert_eq!(cluster.reports("web"), [vec!["EndpointLoops"], vec![]]);
}

#[test]
fn the_dialer_permits_only_loopback() {
    let permits = |ip: &str| dialer().permits(ip.parse().unwrap());
    assert_eq!(["127.0.0.1", "127.128.0.1", "::1"].map(permits), [true; 3]);
    assert_eq!(["0.0.0.0", "::", "169.254.0.1", "fe80::1", "192.0.2.1", "::ffff:192.0.2.1"].map(permits), [false; 6]);
}

/// Dialling 0.0.0.0 would reach 127.0.0.1, where this test listens.
#[tokio::test]
async fn a_forbidden_backend_is_never_dialled_and_is_reported_once() {
    let cluster = Cluster::start();
    let trap = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    trap.set_nonblocking(true).unwrap();
    let web = cluster.web(&[at(Ipv4Addr::UNSPECIFIED, trap.local_addr().unwrap().port())]).await;
    assert_eq!(ask(web).await, "reset");
    cluster.apply([slice("web", &[cluster.backend("a").await]).named("more")]).await;
    assert_eq!(who(web).await, ["a"; 6]);

    assert_eq!(trap.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(cluster.reports("web"), [["EndpointForbidden"]]);
    assert!(cluster.complaint().contains("such as 0.0.0.0"));
}

#[test]
fn an_allowed_range_never_includes_link_local_or_unspecified_addresses() {
    let dialer = dialer().allowing(&["0.0.0.0/1", "169.254.0.0/16", "::/0"].map(|range| range.parse().unwrap()));
    let permits = |ip: &str| dialer.permits(ip.parse().unwrap());
    assert_eq!(["10.1.2.3", "2001:db8::1"].map(permits), [true; 2]);
    assert_eq!(["192.0.2.1", "0.0.0.0", "169.254.0.1", "fe80::1", "::ffff:169.254.0.1"].map(permits), [false; 5]);
}
