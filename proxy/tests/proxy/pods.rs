//! The proxy's work for containers, in a fake Pod network whose sockets are all of the host's loopback.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{Record, RecordType};
use ipnet::Ipv4Net;
use kicksled_proxy::Protocol;
use kicksled_proxy::pods::{Addresses, HostPort, HostPorts, Joined, PodNetwork, SocketKind};
use rustix::net::{AddressFamily, RecvFlags, SocketType, sockopt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UdpSocket};

use crate::cluster::{Cluster, dialer};
use crate::dns::{Dns, query};
use crate::manifests::{self, at, external_name, namespace, slice};
use crate::wire::{self, Flow, ask, ask_from, soon};

/// No other test has it, so no connection that is still closing can keep a fake socket from binding.
const PORT: u16 = 9998;

fn service(name: &str, ip: Ipv4Addr) -> manifests::Manifest {
    manifests::service(name, ip).with("spec.ports.0.port", PORT)
}

struct FakeNetwork {
    hub: Ipv4Addr,
    outside_name_servers: Mutex<Vec<SocketAddr>>,
    /// The namespace of each socket that was asked for to dial with.
    dialled_from: Mutex<Vec<Option<Ipv4Addr>>>,
}

impl PodNetwork for FakeNetwork {
    fn socket(&self, namespace: Option<Ipv4Addr>, kind: SocketKind) -> BoxFuture<'_, io::Result<OwnedFd>> {
        if matches!(kind, SocketKind::Tcp | SocketKind::Udp) {
            self.dialled_from.lock().unwrap().push(namespace);
        }
        Box::pin(async move { Ok(shared_socket(matches!(kind, SocketKind::Udp | SocketKind::UdpListener))) })
    }

    fn name_server(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.hub, 15_353)
    }

    fn outside_name_servers(&self) -> Vec<SocketAddr> {
        self.outside_name_servers.lock().unwrap().clone()
    }

    fn interceptor(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.hub, 15_001)
    }

    fn receive(&self, socket: BorrowedFd<'_>, space: &mut [u8]) -> io::Result<(usize, SocketAddrV4, SocketAddrV4)> {
        let (length, _, sender) = rustix::net::recvfrom(socket, space, RecvFlags::empty())?;
        Ok((length, sender.unwrap().try_into()?, self.interceptor()))
    }
}

/// These can share an address with one another, but not with the host's listeners.
fn shared_socket(is_udp: bool) -> OwnedFd {
    let style = if is_udp { SocketType::DGRAM } else { SocketType::STREAM };
    let socket = rustix::net::socket(AddressFamily::INET, style, None).unwrap();
    sockopt::set_socket_reuseport(&socket, true).unwrap();
    rustix::io::ioctl_fionbio(&socket, true).unwrap();
    socket
}

/// Keeps the host's listener from opening at an address, so that only the hub's can answer there.
fn reserve_for_hub(cluster: &Cluster) -> (Ipv4Addr, OwnedFd) {
    let (ip, socket) = (cluster.ip(), shared_socket(false));
    rustix::net::bind(&socket, &at(ip, PORT)).unwrap();
    (ip, socket)
}

/// The upper half of the test's block.
fn pod(node: Ipv4Addr, number: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(node.to_bits() & !0xff | 128 | number)
}

fn start() -> Cluster {
    Cluster::start_with(|node| {
        let pods = Ipv4Net::new_assert(pod(node, 0), 25);
        let addresses = Addresses { pods, nodes: vec![node], services: Vec::new(), processes: None, has_proxy: true };
        dialer().with_containers(addresses)
    })
}

async fn join(cluster: &Cluster) -> (Arc<FakeNetwork>, Joined) {
    let (outside_name_servers, dialled_from) = Default::default();
    let network = Arc::new(FakeNetwork { hub: cluster.ip(), outside_name_servers, dialled_from });
    (network.clone(), soon(cluster.dialer.join(network, cluster.store.clone())).await.unwrap())
}

#[tokio::test]
async fn a_listener_in_the_hub_is_open_only_while_its_service_has_a_backend() {
    let cluster = start();
    let (backend, (ip, _reserved)) = (cluster.backend("a").await, reserve_for_hub(&cluster));
    cluster.apply([service("web", ip), slice("web", &[backend])]).await;
    assert_eq!(ask(at(ip, PORT)).await, "refused");

    let _joined = join(&cluster).await;
    assert_eq!(ask(at(ip, PORT)).await, "a");
    cluster.apply([slice("web", &[])]).await;
    assert_eq!(ask(at(ip, PORT)).await, "refused");
    cluster.apply([slice("web", &[backend])]).await;
    assert_eq!(ask(at(ip, PORT)).await, "a");
    cluster.delete("web").await;
    assert_eq!(ask(at(ip, PORT)).await, "refused");
}

#[tokio::test]
async fn an_external_ip_keeps_its_listener_so_that_no_client_is_sent_outside() {
    let cluster = start();
    let ((ip, _reserved), _joined) = (reserve_for_hub(&cluster), join(&cluster).await);
    cluster.apply([service("web", cluster.ip()).with("spec.externalIPs", vec![ip.to_string()])]).await;
    assert_eq!(ask(at(ip, PORT)).await, "reset");
}

#[tokio::test]
async fn a_listener_that_the_host_cannot_have_is_reported_as_no_loss_to_containers() {
    let cluster = start();
    cluster.apply([service("web", Ipv4Addr::new(10, 96, 0, 10))]).await;
    assert!(cluster.complaint().ends_with("Containers reach it all the same"), "{}", cluster.complaint());
}

#[tokio::test]
async fn a_new_network_takes_the_place_of_a_lost_one() {
    let cluster = start();
    let backend = wire::serve("a", at(pod(cluster.node, 2), 18_080)).await;
    let (ip, _reserved) = reserve_for_hub(&cluster);
    cluster.apply([service("web", ip), slice("web", &[backend])]).await;
    let (old, lost) = join(&cluster).await;
    let (new, _joined) = join(&cluster).await;
    drop(lost);

    assert_eq!(ask(at(ip, PORT)).await, "a");
    assert_eq!([old, new].map(|network| network.dialled_from.lock().unwrap().len()), [0, 1]);
}

#[tokio::test]
async fn a_pod_is_dialled_from_its_clients_namespace_or_else_from_the_hub() {
    let cluster = start();
    let (client, backend) = (pod(cluster.node, 3), wire::serve("a", at(pod(cluster.node, 2), 18_080)).await);
    let (web, ip) = (cluster.web(&[backend]).await, cluster.ip());
    cluster.apply([service("udp", ip).over("UDP"), slice("udp", &[backend]).over("UDP")]).await;
    let (network, _joined) = join(&cluster).await;

    assert_eq!([ask_from(client, web).await, ask(web).await], ["a", "a"]);
    assert_eq!(Flow::between(at(client, 0), at(ip, PORT)).await.ask().await, "a");
    assert_eq!(*network.dialled_from.lock().unwrap(), [Some(client), None, Some(client)]);
}

#[tokio::test]
async fn a_host_port_leads_to_its_pod_until_it_is_closed() {
    let cluster = start();
    let (pod, _joined) = (pod(cluster.node, 2), join(&cluster).await);
    wire::serve("a", at(pod, 18_080)).await;
    let port =
        HostPort { host_ip: Some(cluster.node), host_port: PORT, container_port: 18_080, protocol: Protocol::Tcp };
    let ports = HostPorts::open(&cluster.dialer, pod, cluster.node, &[port]).await.unwrap();

    assert_eq!(ask(at(cluster.node, PORT)).await, "a");
    ports.close().await;
    assert_eq!(ask(at(cluster.node, PORT)).await, "refused");
}

#[tokio::test]
async fn an_intercepted_connection_to_the_hosts_loopback_is_reset() {
    let cluster = start();
    let (network, _joined) = join(&cluster).await;
    // Here it is bound for the interceptor itself, and would go round for ever if it were carried.
    assert_eq!(ask(network.interceptor().into()).await, "reset");
}

#[tokio::test]
async fn a_pods_address_is_never_dialled_on_the_hosts_network() {
    let addresses = |pods| Addresses { pods, nodes: vec![], services: vec![], processes: None, has_proxy: false };
    let dialer = dialer().with_containers(addresses("192.0.2.0/24".parse().unwrap()));
    let error = dialer.connect("192.0.2.2:80".parse().unwrap(), Ipv4Addr::LOCALHOST.into()).await.unwrap_err();
    assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::ConnectionRefused, "no container is running"));
}

/// `a.test` has one address, and `big.test` so many that they need TCP. About `slow.test` it never answers.
fn outside_reply(query: &[u8], is_udp: bool) -> Option<Vec<u8>> {
    let query = Message::from_vec(query).unwrap();
    let (mut reply, name) = (Message::response(query.metadata.id, query.metadata.op_code), &query.queries[0].name);
    let record = |host| Record::from_rdata(name.clone(), 60, std::net::IpAddr::from([192, 0, 2, host]).into());
    match &*name.to_ascii() {
        _ if !query.metadata.recursion_desired => reply.metadata.response_code = ResponseCode::Refused,
        "a.test." => reply.answers.push(record(1)),
        "big.test." if is_udp => reply.metadata.truncation = true,
        "big.test." => reply.answers.extend((1..=20).map(record)),
        "slow.test." => return None,
        _ => reply.metadata.response_code = ResponseCode::NXDomain,
    }
    reply.queries = query.queries;
    reply.to_vec().ok()
}

/// The hub's name server. The first server outside is down, and the second answers.
async fn dns_with_outside() -> (Dns, Arc<FakeNetwork>, Joined) {
    let cluster = start();
    let ((network, joined), outside, web) = (join(&cluster).await, cluster.vacancy(), cluster.ip());
    *network.outside_name_servers.lock().unwrap() = vec![cluster.vacancy(), outside];
    let (udp, tcp) = (UdpSocket::bind(outside).await.unwrap(), TcpListener::bind(outside).await.unwrap());
    let task = tokio::spawn(async move {
        let mut query = [0; 512];
        loop {
            tokio::select! {
                Ok((length, client)) = udp.recv_from(&mut query) => {
                    let Some(reply) = outside_reply(&query[..length], true) else { continue };
                    udp.send_to(&reply, client).await.unwrap();
                }
                Ok((mut client, _)) = tcp.accept() => {
                    let length = client.read_u16().await.unwrap().into();
                    client.read_exact(&mut query[..length]).await.unwrap();
                    let reply = outside_reply(&query[..length], false).unwrap();
                    client.write_u16(reply.len().try_into().unwrap()).await.unwrap();
                    client.write_all(&reply).await.unwrap();
                }
            }
        }
    });
    cluster.apply([namespace("default"), service("web", web), external_name("site", "a.test")]).await;
    (Dns { address: network.name_server().into(), cluster, task, web }, network, joined)
}

#[tokio::test]
async fn pods_get_outside_names_from_the_hosts_servers_and_aliases_are_followed_there() {
    let (dns, network, _joined) = dns_with_outside().await;
    assert_eq!(dns.ask("a.test.", RecordType::A).await, "NoError, 192.0.2.1");
    assert_eq!(dns.ask("site.default~", RecordType::A).await, "NoError, a.test., 192.0.2.1");
    assert_eq!(dns.ask("missing.test.", RecordType::A).await, "NXDomain");
    let big = dns.reply(&query("big.test.", RecordType::A)).await;
    assert_eq!((big.answers.len(), big.metadata.recursion_available), (20, true));

    assert_eq!(dns.ask("kube-dns.kube-system~", RecordType::A).await, format!("NoError, {}", network.hub));

    network.outside_name_servers.lock().unwrap().pop();
    assert_eq!(dns.ask("a.test.", RecordType::A).await, "ServFail");
    assert_eq!(dns.ask("missing.default~", RecordType::A).await, "NXDomain, SOA cluster.local.");
}

#[tokio::test]
async fn the_clusters_names_do_not_wait_for_a_slow_server_outside() {
    let (dns, _, _joined) = dns_with_outside().await;
    let [slow, own] = ["slow.test.", "web.default.svc.cluster.local."].map(|name| query(name, RecordType::A));
    let (first, _) = dns.send(&[&slow.to_vec().unwrap(), &own.to_vec().unwrap()]).await;
    assert_eq!(first.answers[0].data.to_string(), dns.web.to_string());
}
