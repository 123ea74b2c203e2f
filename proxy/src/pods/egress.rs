//! What Pods send to addresses outside their network: to simulated and process Pods, and out of the machine.
//!
//! The hub gives all of it to one TCP and one UDP listener, which can see where it was going. If it may go there, it is
//! carried as for a Service whose only backend is that address. The connection is made from the host, so this is also
//! what keeps a container away from all that trusts the host: its loopback, and a cloud's metadata service.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::os::fd::AsFd;
use std::sync::{Arc, Weak};

use kicksled_model::api::{Pod, Resource, Service, ServiceCIDR};
use kicksled_model::{Object, index};
use kicksled_store::{Prefix, Store};
use lru::LruCache;
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpStream, UdpSocket};

use super::{Addresses, PodNetwork, SocketKind, sockets};
use crate::descriptors::{self, Purpose};
use crate::traffic::balancer::Balancer;
use crate::traffic::udp::{MAX_DATAGRAM_BYTES, MAX_FLOWS, UdpListener};
use crate::traffic::{Traffic, relay, tcp};
use crate::{Listener, Protocol, Route, Snapshot, accept, socket};

const MAX_CONNECTIONS: usize = 16_384;
/// A port cannot be bound here if some program has it on every address.
const UNUSED_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 78);

/// Where a Pod's traffic is going, as far as the address alone tells.
#[derive(Debug, PartialEq, Eq)]
enum Destination {
    /// The host's own programs can listen at these addresses too.
    ProcessPod,
    Outside,
    Forbidden,
}

impl Destination {
    fn of(ip: Ipv4Addr, cluster: &Addresses) -> Self {
        // These are 0.0.0.0/8, which Linux takes for the host, and multicast, reserved and broadcast addresses.
        let is_special = matches!(ip.octets(), [0 | 224..=255, ..]);
        let is_in_cluster = cluster.services.iter().chain([&cluster.pods]).any(|range| range.contains(&ip));
        if cluster.processes.is_some_and(|range| range.contains(&ip)) {
            Self::ProcessPod
        } else if ip.is_loopback() || ip.is_link_local() || is_special || is_in_cluster {
            Self::Forbidden
        } else {
            Self::Outside
        }
    }
}

/// Whether a port is a process Pod's. A program that listens on 0.0.0.0 answers at every Pod's address, and would take
/// the container for a client on loopback. So such a program is reached only if the Pod declares its port.
fn is_process_pods(snapshot: &Snapshot, ip: Ipv4Addr, Listener { address, protocol }: Listener) -> bool {
    let mut pods = snapshot.with(&Prefix::collection(Pod::COLLECTION), &index::at_address(ip));
    let Some(pod) = pods.find(|entry| !entry.value.pod().is_finished).map(|entry| Pod::read(&entry.value)) else {
        return false;
    };
    let mut declared = pod.serving_containers().flat_map(|container| &container.ports);
    if declared.any(|it| it.container_port == i32::from(address.port()) && Protocol::named(&it.protocol) == protocol) {
        return true;
    }
    let elsewhere = SocketAddr::from((UNUSED_ADDRESS, address.port()));
    match protocol {
        Protocol::Udp => std::net::UdpSocket::bind(elsewhere).is_ok(),
        _ => socket::tcp(elsewhere).and_then(|it| it.set_reuseaddr(true).and_then(|()| it.bind(elsewhere))).is_ok(),
    }
}

/// A Service's listener is closed while it has no backend, and its traffic must not leave the machine instead.
fn is_for_services(snapshot: &Snapshot, ip: Ipv4Addr, Listener { address, protocol }: Listener) -> bool {
    // Another controller may give a load balancer any address, and its other ports are not the cluster's.
    let is_load_balancer = |service: Service| {
        let mut ports = service.spec.ports.iter();
        service.load_balancer_vips().any(|it| it.parse() == Ok(ip))
            && ports.any(|it| it.port == i32::from(address.port()) && Protocol::named(&it.protocol) == protocol)
    };
    let mut services = snapshot.with(&Prefix::collection(Service::COLLECTION), &index::at_address(ip));
    // The default one is known without reading it.
    let all = snapshot.under(&Prefix::collection(ServiceCIDR::COLLECTION));
    let mut ranges = all.filter(|it| it.key.name() != ServiceCIDR::DEFAULT).map(|it| ServiceCIDR::read(&it.value));
    snapshot.holder(&index::cluster_ip_key(ip)).is_some()
        || services.any(|it| is_load_balancer(Service::read(&it.value)))
        || ranges.any(|it| it.ipv4_range().is_some_and(|range| range.contains(&ip)))
}

struct Egress {
    network: Arc<dyn PodNetwork>,
    addresses: Addresses,
    store: Store<Object>,
    traffic: Arc<Traffic>,
}

/// Opens the two listeners, and serves them in tasks of `traffic`.
pub(super) async fn start(
    network: Arc<dyn PodNetwork>,
    addresses: Addresses,
    store: Store<Object>,
    traffic: Arc<Traffic>,
) -> io::Result<()> {
    let tcp = sockets::listen_tcp(&*network, None, network.interceptor().into()).await?;
    let udp = sockets::listen_udp(&*network, None, network.interceptor().into()).await?;
    let egress = Arc::new(Egress { network, addresses, store, traffic: traffic.clone() });
    traffic.spawn(egress.clone().serve_connections(tcp));
    traffic.spawn(egress.serve_datagrams(udp));
    Ok(())
}

impl Egress {
    /// A balancer whose one backend is the destination, if Pods may reach that.
    fn admit(&self, address: SocketAddr, protocol: Protocol) -> io::Result<Arc<Balancer>> {
        let listener = Listener { address, protocol };
        let is_allowed = |ip| match Destination::of(ip, &self.addresses) {
            _ if self.traffic.dialer.is_stand_in(ip.into()) => true,
            Destination::ProcessPod => is_process_pods(&self.store.snapshot(), ip, listener),
            Destination::Outside => !is_for_services(&self.store.snapshot(), ip, listener),
            Destination::Forbidden => false,
        };
        if !matches!(address.ip(), IpAddr::V4(ip) if is_allowed(ip)) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("Pods may not reach {address}")));
        }
        Ok(Arc::new(Balancer::new(listener, Route::to(address))))
    }

    async fn serve_connections(self: Arc<Self>, socket: TcpListener) {
        // Each takes two descriptors.
        let max = MAX_CONNECTIONS.min(descriptors::quarter() / 2);
        accept::each(socket, "the Pods' way out", max, |client, from| self.clone().connect(client, from)).await;
    }

    async fn connect(self: Arc<Self>, client: TcpStream, from: IpAddr) {
        match client.local_addr().and_then(|destination| self.admit(destination, Protocol::Tcp)) {
            Ok(balancer) => tcp::serve_client(client, from, balancer, self.traffic.clone()).await,
            Err(error) => {
                tracing::debug!("a connection from {from} is refused: {error}");
                relay::reset(client);
            }
        }
    }

    async fn serve_datagrams(self: Arc<Self>, socket: UdpSocket) {
        let mut space = vec![0; MAX_DATAGRAM_BYTES];
        let mut reply_sockets = LruCache::sparse(NonZeroUsize::new(MAX_FLOWS).unwrap_or(NonZeroUsize::MIN));
        loop {
            let forwarded = async {
                let receive = || self.network.receive(socket.as_fd(), &mut space);
                let (length, client, destination) = socket.async_io(Interest::READABLE, receive).await?;
                let balancer = self.admit(destination.into(), Protocol::Udp)?;
                let socket = self.reply_socket(destination.into(), &mut reply_sockets).await?;
                let listener = UdpListener { socket, balancer, traffic: self.traffic.clone() };
                listener.forward(&space[..length], client.into()).await
            };
            if let Err(error) = forwarded.await {
                tracing::debug!("a Pod's datagram was dropped: {error}");
            }
        }
    }

    /// Replies must seem to come from the destination, so they leave by a socket of the hub that is bound to that
    /// address. It is open while any flow uses it.
    async fn reply_socket(
        &self,
        destination: SocketAddr,
        known: &mut LruCache<SocketAddr, Weak<UdpSocket>>,
    ) -> io::Result<Arc<UdpSocket>> {
        if let Some(socket) = known.get(&destination).and_then(Weak::upgrade) {
            return Ok(socket);
        }
        let socket = self.network.socket(None, SocketKind::Udp).await?;
        let socket = self.traffic.dialer.budget.admit(socket, Purpose::Client)?;
        // One that was forgotten may still be open.
        rustix::net::sockopt::set_socket_reuseaddr(&socket, true)?;
        let socket = Arc::new(sockets::bind_udp(socket, destination)?);
        known.put(destination, Arc::downgrade(&socket));
        Ok(socket)
    }
}

#[cfg(test)]
mod tests {
    use super::Destination::{Forbidden, Outside, ProcessPod};
    use super::*;

    #[test]
    fn pods_reach_the_outside_and_other_pods_but_nothing_that_trusts_the_host() {
        let range = |text: &str| text.parse().expect("it is a range");
        let cluster = Addresses {
            pods: range("10.244.0.0/16"),
            nodes: vec![Ipv4Addr::new(127, 64, 80, 1)],
            services: vec![range("10.96.0.0/12"), range("127.64.64.0/20")],
            processes: Some(range("127.64.96.0/19")),
            has_proxy: true,
        };
        let of = |text: &str| Destination::of(text.parse().expect("it is an address"), &cluster);
        for address in ["192.0.2.1", "10.0.0.1", "10.245.0.1", "192.168.1.1", "223.255.255.255", "169.253.0.1"] {
            assert_eq!(of(address), Outside, "{address}");
        }
        // The last of these is a process Pod of another cluster.
        let on_host = ["127.0.0.1", "127.0.0.53", "0.0.0.0", "0.1.2.3", "127.64.80.1", "127.65.96.1"];
        let others = ["169.254.0.9", "224.0.0.251", "255.255.255.255", "10.96.0.1", "127.64.64.1", "10.244.0.7"];
        for address in on_host.into_iter().chain(others) {
            assert_eq!(of(address), Forbidden, "{address}");
        }
        assert_eq!(of("127.64.96.1"), ProcessPod);
    }
}
