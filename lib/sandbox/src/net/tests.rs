//! The hub on a real kernel. Each test makes its own network, with no link out, and so must be root of a user namespace:
//! `unshare --user --map-root-user cargo test -p kicksled-sandbox net:: -- --ignored`.

// Clippy excuses `unwrap` inside a test, but not in the functions that tests share.
#![allow(clippy::unwrap_used)]

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use nix::sched::{CloneFlags, unshare};
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use super::{Config, Hub, INTERCEPTOR, Request, Rule, SocketKind, connect_to_hub, receive_intercepted};

const A: Option<Ipv4Addr> = Some(Ipv4Addr::new(10, 244, 0, 2));
const B: Option<Ipv4Addr> = Some(Ipv4Addr::new(10, 244, 0, 3));
const NODE: Option<Ipv4Addr> = Some(Ipv4Addr::new(127, 64, 80, 1));
const HUB: Option<Ipv4Addr> = None;

fn config(has_egress: bool) -> Config {
    let range = |text: &str| text.parse().unwrap();
    let (services, host_pods) = (vec![range("127.64.0.0/18"), range("10.96.0.0/12")], vec![range("127.240.0.0/12")]);
    Config { pods: range("10.244.0.0/16"), nodes: NODE.into_iter().collect(), services, host_pods, has_egress }
}

fn hub(has_egress: bool) -> (Hub, [super::Namespace; 2]) {
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    let hub = Hub::new(&config(has_egress)).unwrap();
    let pods = [A, B].map(|address| hub.attach(address.unwrap()).unwrap());
    (hub, pods)
}

/// It blocks, but a failing test does not wait for ever.
fn socket(hub: &Hub, namespace: Option<Ipv4Addr>, kind: SocketKind, bound: Option<&str>) -> OwnedFd {
    let socket = hub.open(Request::Socket { namespace, kind, is_listener: bound.is_some() }).unwrap();
    rustix::io::ioctl_fionbio(&socket, false).unwrap();
    for direction in [Timeout::Send, Timeout::Recv] {
        set_socket_timeout(&socket, direction, Some(Duration::from_secs(5))).unwrap();
    }
    bound.inspect(|address| rustix::net::bind(&socket, &address.parse::<SocketAddr>().unwrap()).unwrap());
    socket
}

fn listen(hub: &Hub, namespace: Option<Ipv4Addr>, address: &str) -> TcpListener {
    let socket = socket(hub, namespace, SocketKind::Tcp, Some(address));
    rustix::net::listen(&socket, 16).unwrap();
    socket.into()
}

fn connect(hub: &Hub, from: Option<Ipv4Addr>, to: &str) -> Result<TcpStream, ErrorKind> {
    let socket = socket(hub, from, SocketKind::Tcp, None);
    let connected = rustix::net::connect(&socket, &to.parse::<SocketAddr>().unwrap());
    connected.map(|()| socket.into()).map_err(|error| io::Error::from(error).kind())
}

/// Asserts that a connection arrives at a listener with its true source and destination.
fn assert_reaches(hub: &Hub, from: Option<Ipv4Addr>, to: &str, listener: &TcpListener) {
    let _client = connect(hub, from, to).unwrap_or_else(|error| panic!("from {from:?} to {to}: {error}"));
    let (accepted, client) = listener.accept().unwrap();
    let expected = (from.unwrap_or(config(true).hub()).into(), to.to_owned());
    assert_eq!((client.ip(), accepted.local_addr().unwrap().to_string()), expected);
}

#[test]
#[ignore = "needs a user namespace"]
fn pods_nodes_and_the_hub_reach_one_another_from_their_own_addresses() {
    let (hub, _pods) = hub(true);
    let (pod, node) = (listen(&hub, B, "0.0.0.0:80"), listen(&hub, NODE, "0.0.0.0:80"));
    for from in [A, B, NODE, HUB] {
        assert_reaches(&hub, from, "10.244.0.3:80", &pod);
        assert_reaches(&hub, from, "127.64.80.1:80", &node);
    }
    assert_eq!(connect(&hub, A, "127.0.0.1:80").err(), Some(ErrorKind::ConnectionRefused));
    for from in [A, HUB].repeat(50) {
        assert_eq!(connect(&hub, from, "10.244.0.9:80").err(), Some(ErrorKind::ConnectionRefused));
    }
}

#[test]
#[ignore = "needs a user namespace"]
fn a_service_is_a_listener_or_a_refusal_and_the_rest_is_intercepted() {
    let (hub, _pods) = hub(true);
    let interceptor = listen(&hub, HUB, &INTERCEPTOR.to_string());
    for from in [A, NODE] {
        for service in ["127.64.0.10", "10.96.0.10"].map(|ip| format!("{ip}:{}", if from == A { 443 } else { 80 })) {
            assert_eq!(connect(&hub, from, &service).err(), Some(ErrorKind::ConnectionRefused));
            assert_reaches(&hub, from, &service, &listen(&hub, HUB, &service));
        }
        assert_reaches(&hub, from, "192.0.2.1:80", &interceptor);
        assert_reaches(&hub, from, "127.240.0.1:80", &interceptor);
        assert_eq!(connect(&hub, from, "169.254.0.9:80").err(), Some(ErrorKind::ConnectionRefused));
    }
    assert_reaches(&hub, A, "192.0.2.2:80", &listen(&hub, HUB, "192.0.2.2:80"));

    let interceptor = socket(&hub, HUB, SocketKind::Udp, Some(&INTERCEPTOR.to_string()));
    let client = UdpSocket::from(socket(&hub, A, SocketKind::Udp, Some("10.244.0.2:5000")));
    client.send_to(b"abc", "192.0.2.1:7").unwrap();
    let (length, from, to) = receive_intercepted(interceptor.as_fd(), &mut [0; 16]).unwrap();
    assert_eq!((length, from, &*to.to_string()), (3, SocketAddrV4::new(A.unwrap(), 5000), "192.0.2.1:7"));
}

#[test]
#[ignore = "needs a user namespace"]
fn a_pod_cannot_send_from_anothers_address() {
    let (hub, _pods) = hub(true);
    let server = UdpSocket::from(socket(&hub, HUB, SocketKind::Udp, Some("10.96.0.10:53")));
    for (source, text) in [("10.244.0.3:5000", b"false"), ("10.244.0.2:5000", b"true!")] {
        UdpSocket::from(socket(&hub, A, SocketKind::Udp, Some(source))).send_to(text, "10.96.0.10:53").unwrap();
    }
    let mut first = [0; 5];
    server.recv(&mut first).unwrap();
    assert_eq!(&first, b"true!");
}

#[test]
#[ignore = "needs a user namespace"]
fn an_address_can_be_used_again_while_its_old_namespace_lingers() {
    let (hub, [_a, b]) = hub(true);
    let _old = listen(&hub, B, "0.0.0.0:80");
    drop(b);
    assert!(hub.open(Request::Socket { namespace: B, kind: SocketKind::Tcp, is_listener: false }).is_err());
    let _new = hub.attach(B.unwrap()).unwrap();
    assert_reaches(&hub, A, "10.244.0.3:80", &listen(&hub, B, "0.0.0.0:80"));
}

#[test]
#[ignore = "needs a user namespace"]
fn an_isolated_hub_has_no_way_out_and_its_owners_network_reaches_the_pods() {
    let (hub, _pods) = hub(false);
    let (interceptor, pod) = (listen(&hub, HUB, &INTERCEPTOR.to_string()), listen(&hub, A, "0.0.0.0:80"));
    assert_eq!(connect(&hub, A, "192.0.2.1:80").err(), Some(ErrorKind::ConnectionRefused));
    assert_reaches(&hub, A, "127.240.0.1:80", &interceptor);

    let namespace = hub.open(Request::Hub).unwrap();
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    super::raise_loopback(config(false).services[1]).unwrap();
    // The second time is as after the node process has been started again.
    for _ in 0..2 {
        connect_to_hub(namespace.as_fd(), &config(false)).unwrap();
        TcpStream::connect_timeout(&"10.244.0.2:80".parse().unwrap(), Duration::from_secs(5)).unwrap();
        assert_eq!(pod.accept().unwrap().1.ip().to_string(), "10.244.0.0");
    }
}

#[test]
#[ignore = "needs a user namespace"]
fn the_firewall_refuses_at_once_by_the_first_rule_that_matches_however_many_there_are() {
    let (hub, _pods) = hub(true);
    let listeners = ["0.0.0.0:80", "0.0.0.0:81"].map(|address| listen(&hub, B, address));
    let one = |address: Ipv4Addr| address..=address;
    let rule = |sources, ports, is_allowed| Rule { sources, destinations: vec![one(B.unwrap())], ports, is_allowed };
    // These take many batches.
    let scattered = |start: u32, count| Vec::from_iter((0..count).map(|it| one(Ipv4Addr::from_bits(start + 2 * it))));
    let mut rules = Vec::from_iter((0..500).map(|start| rule(scattered(start, 2), None, true)));
    rules.push(rule([scattered(0, 10_000), vec![one(A.unwrap())]].concat(), Some((6, 79..=80)), true));
    rules.push(rule(vec![Ipv4Addr::UNSPECIFIED..=Ipv4Addr::BROADCAST], None, false));
    let assert_enforced = || {
        assert_reaches(&hub, A, "10.244.0.3:80", &listeners[0]);
        assert_reaches(&hub, HUB, "10.244.0.3:81", &listeners[1]);
        for (from, to) in [(A, "10.244.0.3:81"), (NODE, "10.244.0.3:80")] {
            assert_eq!(connect(&hub, from, to).err(), Some(ErrorKind::ConnectionRefused));
        }
    };
    for _ in 0..3 {
        hub.set_firewall(&[Vec::new(), rules.clone()]).unwrap();
        assert_enforced();
    }

    let overlapping = vec![Ipv4Addr::new(1, 0, 0, 0)..=Ipv4Addr::new(3, 0, 0, 0), one(Ipv4Addr::new(2, 0, 0, 0))];
    let allow_all = rule(vec![Ipv4Addr::UNSPECIFIED..=Ipv4Addr::BROADCAST], None, true);
    hub.set_firewall(&[vec![allow_all], [&rules[..], &[rule(overlapping, None, true)]].concat()]).unwrap_err();
    assert_enforced();
    hub.set_firewall(&[rules.clone()]).unwrap();
    assert_enforced();

    hub.set_firewall(&[]).unwrap();
    assert_reaches(&hub, A, "10.244.0.3:81", &listeners[1]);
}
