//! The proxy's work for Pods that are real containers. None of it runs until the first container does.
//!
//! Those Pods have a network of their own, with no link to the host: each has a network namespace, and a *hub*
//! namespace routes between them. A socket stays in the namespace that it was made in, so all that the proxy needs is
//! a [`PodNetwork`] to hand it sockets. With those, the usual code carries the traffic.
//!
//! | File | Its job |
//! |---|---|
//! | `sockets` | lets the [`Dialer`] reach a Pod, from the address of the client Pod if there is one |
//! | `listeners` | opens each Service's listeners a second time, in the hub |
//! | `host_ports` | listens at a node's address for a Pod's `hostPort` |
//! | `egress` | carries what Pods send to any other address, if it may go there |
//! | `resolver` | asks the host's name servers about names outside the cluster |

mod egress;
mod host_ports;
pub(crate) mod listeners;
pub(crate) mod resolver;
mod sockets;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use ipnet::Ipv4Net;
use kicksled_model::api::Pod;
use kicksled_model::{Object, index};
use kicksled_store::{Prefix, Store};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

pub use self::host_ports::{HostPort, HostPorts};
use self::resolver::Resolver;
use crate::policy::Enforcer;
use crate::traffic::Traffic;
use crate::{Dialer, Snapshot, dns};

/// Makes sockets in the Pods' network.
pub trait PodNetwork: Send + Sync {
    /// An unbound, non-blocking socket of the Pod or node that has an address, or of the hub.
    fn socket(&self, namespace: Option<Ipv4Addr>, kind: SocketKind) -> BoxFuture<'_, io::Result<OwnedFd>>;

    /// Where in the hub Pods ask about names.
    fn name_server(&self) -> SocketAddrV4;

    /// Who is asked in turn about names outside the cluster.
    fn outside_name_servers(&self) -> Vec<SocketAddr> {
        resolver::servers_of_host()
    }

    /// Where in the hub a listener gets all that Pods send to addresses outside their network.
    fn interceptor(&self) -> SocketAddrV4;

    /// Takes a datagram from that listener. Returns its length, its sender and its destination.
    fn receive(&self, socket: BorrowedFd<'_>, space: &mut [u8]) -> io::Result<(usize, SocketAddrV4, SocketAddrV4)>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SocketKind {
    Tcp,
    Tcp6,
    Udp,
    TcpListener,
    UdpListener,
}

/// What a cluster that can run containers tells the proxy of itself.
#[derive(Clone, Debug)]
pub struct Addresses {
    /// The range of container Pods.
    pub pods: Ipv4Net,
    pub nodes: Vec<Ipv4Addr>,
    /// The ranges of ClusterIPs and of load balancers.
    pub services: Vec<Ipv4Net>,
    /// The range of process Pods.
    pub processes: Option<Ipv4Net>,
    /// Whether [`run`](crate::run) serves the cluster's Services.
    pub has_proxy: bool,
}

/// What all copies of a dialer know of the Pods' network.
pub(crate) struct Containers {
    addresses: Addresses,
    current: watch::Sender<Current>,
    /// The latest generation in which the Services' listeners are open.
    listening: watch::Sender<u64>,
    pub(crate) enforcer: Enforcer,
}

/// If the network is lost, another takes its place.
#[derive(Clone, Default)]
struct Current {
    /// How many have been joined.
    generation: u64,
    network: Option<Arc<dyn PodNetwork>>,
    store: Option<Store<Object>>,
}

impl Containers {
    pub(crate) fn new(addresses: Addresses) -> Self {
        let listening = watch::Sender::new(if addresses.has_proxy { 0 } else { u64::MAX });
        Self { addresses, current: watch::Sender::default(), listening, enforcer: Enforcer::default() }
    }

    /// The newest state of the cluster, once there has been a network.
    pub(crate) fn snapshot(&self) -> Option<Snapshot> {
        self.current.borrow().store.as_ref().map(Store::snapshot)
    }

    /// The name of the node that the Pod at an address is on.
    pub(crate) fn node_of(&self, client: IpAddr) -> Option<Box<str>> {
        let (address, snapshot) = (self.as_namespace(client).filter(|_| self.is_pod(client))?, self.snapshot()?);
        let pods = snapshot.with(&Prefix::collection(Pod::COLLECTION), &index::at_address(address));
        pods.map(|entry| entry.value.pod()).find(|pod| !pod.is_finished).map(|pod| pod.node.clone())
    }
}

/// Dropping it stops the proxy's work in a network.
pub struct Joined {
    containers: Arc<Containers>,
    generation: u64,
    _stop_when_dropped: DropGuard,
}

impl Dialer {
    /// `None` if the cluster cannot run containers.
    pub fn container_addresses(&self) -> Option<&Addresses> {
        self.containers.as_ref().map(|containers| &containers.addresses)
    }

    /// Starts to serve a network. When this returns, a Pod in it has DNS, Services and a way out.
    pub async fn join(&self, network: Arc<dyn PodNetwork>, store: Store<Object>) -> io::Result<Joined> {
        let containers = self.containers.clone().ok_or_else(|| io::Error::other("this cluster runs no containers"))?;
        let udp = sockets::listen_udp(&*network, None, network.name_server().into()).await?;
        let tcp = sockets::listen_tcp(&*network, None, network.name_server().into()).await?;

        // Egress decides for itself where it may go. It has its own table of flows, so that it cannot crowd out Services'.
        let (traffic, guard) = Traffic::start(self.clone().allowing(&[Ipv4Net::default().into()]), Arc::default());
        traffic.spawn(dns::serve_with(udp, tcp, store.clone(), Some(Resolver::new(network.clone()))));
        egress::start(network.clone(), containers.addresses.clone(), store.clone(), traffic).await?;

        let mut generation = 0;
        containers.current.send_modify(|current| {
            generation = current.generation + 1;
            *current = Current { generation, network: Some(network), store: Some(store) };
        });
        let joined = Joined { containers, generation, _stop_when_dropped: guard };
        let mut listening = joined.containers.listening.subscribe();
        listening.wait_for(|&listening| listening >= generation).await.map_err(io::Error::other)?;
        Ok(joined)
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        let is_ours = |current: &Current| current.generation == self.generation;
        self.containers.current.send_if_modified(|current| is_ours(current) && current.network.take().is_some());
    }
}
