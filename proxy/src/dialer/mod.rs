//! Every outgoing connection to an address from a manifest is made here.
//!
//! Manifests are full of addresses that were meant for some other cluster, and here they would be somebody's machine.
//! So only loopback is dialled, and the ranges that the user has allowed by name; never a link-local address or 0.0.0.0.
//! A simulated Pod has an address but no socket: its connections never leave the process. A container Pod is
//! reached with a socket of [its own network](crate::pods).

mod probe;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use ipnet::{IpNet, Ipv4Net};
use tokio::io::DuplexStream;
use tokio::net::{TcpSocket, TcpStream, UdpSocket};
use tokio_util::either::Either;

use self::probe::{PROBE_ADDRESS, ProbeTracker};
use crate::descriptors::{Budget, Purpose, RETRY_INTERVAL, is_shortage};
use crate::pods::{Addresses, Containers};
use crate::socket;

/// Answers for the simulated Pods.
pub trait StandIns: Send + Sync {
    /// A connection to the simulated Pod at this address, or `None` if it would refuse.
    fn connect(&self, pod: SocketAddr, client: IpAddr) -> Option<DuplexStream>;

    /// The simulated Pod's answer to one datagram.
    fn answer(&self, pod: SocketAddr, client: IpAddr) -> Option<Vec<u8>>;
}

/// Connects to the backends that it may, real or simulated. Cheap to clone.
#[derive(Clone)]
pub struct Dialer {
    simulated: Ipv4Net,
    stand_ins: Arc<dyn StandIns>,
    allowed: Arc<[IpNet]>,
    private: Option<Ipv4Net>,
    probe_tracker: Arc<ProbeTracker>,
    pub(crate) containers: Option<Arc<Containers>>,
    pub(crate) budget: Budget,
}

/// A socket, or a stream to a stand-in.
pub type Connection = Either<TcpStream, DuplexStream>;

impl Dialer {
    /// Addresses in `simulated` are handed to the stand-ins.
    pub fn new(simulated: Ipv4Net, stand_ins: Arc<dyn StandIns>) -> Self {
        let (allowed, private, probe_tracker, containers) = Default::default();
        Self { simulated, stand_ins, allowed, private, probe_tracker, containers, budget: Budget::new() }
    }

    /// Ranges beyond loopback that may be dialled too.
    pub fn allowing(self, ranges: &[IpNet]) -> Self {
        Self { allowed: ranges.into(), ..self }
    }

    /// A range that a private network namespace has made local, so that it is as good as loopback.
    pub fn isolated(self, range: Option<Ipv4Net>) -> Self {
        Self { private: range, ..self }
    }

    /// Whether the cluster is in such a namespace.
    pub fn is_isolated(&self) -> bool {
        self.private.is_some()
    }

    /// For a cluster that can run containers.
    pub fn with_containers(self, addresses: Addresses) -> Self {
        Self { containers: Some(Arc::new(Containers::new(addresses))), ..self }
    }

    /// Whether it would try to reach an address.
    pub fn permits(&self, ip: IpAddr) -> bool {
        let is_container = || self.containers.as_ref().is_some_and(|containers| containers.is_pod(ip));
        self.is_local(ip) || self.is_allowed(ip) || self.is_stand_in(ip) || is_container()
    }

    pub(crate) fn is_allowed(&self, ip: IpAddr) -> bool {
        let is_link_local = match ip.to_canonical() {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        };
        !is_link_local && !ip.to_canonical().is_unspecified() && self.allowed.iter().any(|range| range.contains(&ip))
    }

    /// Whether only this machine can reach an address, so that it is safe to listen on.
    pub(crate) fn is_local(&self, ip: IpAddr) -> bool {
        ip.is_loopback() || self.private.is_some_and(|range| IpNet::V4(range).contains(&ip))
    }

    /// Whether an address is in the simulated Pods' range, be there such a Pod or not.
    pub fn is_stand_in(&self, ip: IpAddr) -> bool {
        self.stand_ins_at(ip).is_some()
    }

    pub(crate) fn stand_ins_at(&self, ip: IpAddr) -> Option<&dyn StandIns> {
        matches!(ip, IpAddr::V4(ip) if self.simulated.contains(&ip)).then_some(&*self.stand_ins)
    }

    /// Connects on behalf of `client`, whom a stand-in is told of. It sets no time limit.
    pub async fn connect(&self, backend: SocketAddr, client: IpAddr) -> io::Result<Connection> {
        self.connect_from(self.tcp_socket(backend, client), backend, client).await
    }

    /// The same for a client that has shown no credentials. It waits while descriptors are short.
    pub(crate) async fn connect_within_budget(&self, backend: SocketAddr, client: IpAddr) -> io::Result<Connection> {
        let socket = async {
            loop {
                match self
                    .tcp_socket(backend, client)
                    .await
                    .and_then(|socket| self.budget.admit(socket, Purpose::Backend))
                {
                    // Boxed, so that other connections set aside no room for a timer.
                    Err(error) if is_shortage(&error) => Box::pin(tokio::time::sleep(RETRY_INTERVAL)).await,
                    opened => return opened,
                }
            }
        };
        self.connect_from(socket, backend, client).await
    }

    async fn tcp_socket(&self, backend: SocketAddr, client: IpAddr) -> io::Result<TcpSocket> {
        match self.containers_at(backend.ip()) {
            Some(containers) => Box::pin(containers.tcp(client)).await,
            None => socket::tcp(backend).inspect(|socket| keep_address(socket, backend, client)),
        }
    }

    async fn connect_from(
        &self,
        socket: impl Future<Output = io::Result<TcpSocket>>,
        backend: SocketAddr,
        client: IpAddr,
    ) -> io::Result<Connection> {
        if !self.policies_allow(client, backend, crate::Protocol::Tcp) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "a NetworkPolicy denies the connection"));
        }
        let connection = if let Some(stand_ins) = self.stand_ins_at(backend.ip()) {
            Either::Right(stand_ins.connect(backend, client).ok_or(io::ErrorKind::ConnectionRefused)?)
        } else {
            self.require_permission(backend)?;
            Either::Left(socket.await?.connect(backend).await?)
        };
        if client == PROBE_ADDRESS {
            self.probe_tracker.reached.send_replace(Some(backend));
        }
        Ok(connection)
    }

    /// A socket that exchanges datagrams with one backend, which is not a stand-in.
    pub(crate) async fn connect_udp(&self, backend: SocketAddr, client: IpAddr) -> io::Result<UdpSocket> {
        self.require_permission(backend)?;
        let source: IpAddr = match backend.ip() {
            _ if can_keep_address(backend, client) => client,
            IpAddr::V4(ip) if ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(ip) if ip.is_loopback() => ip.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let socket = match self.containers_at(backend.ip()) {
            Some(containers) => Box::pin(containers.udp(client)).await?,
            None => socket::udp((source, 0).into())?,
        };
        rustix::net::connect(&socket, &backend)?;
        Ok(socket)
    }

    fn require_permission(&self, backend: SocketAddr) -> io::Result<()> {
        if self.permits(backend.ip()) {
            return Ok(());
        }
        let why = format!("{backend} is outside loopback and --allow-endpoints, so it is not dialled");
        Err(io::Error::new(io::ErrorKind::PermissionDenied, why))
    }
}

/// Whether a backend on this machine can be shown its client's own address, where that is not the usual 127.0.0.1.
fn can_keep_address(backend: SocketAddr, client: IpAddr) -> bool {
    let is_on_loopback = |ip: IpAddr| ip.is_ipv4() && ip.is_loopback();
    client != Ipv4Addr::LOCALHOST && is_on_loopback(client) && is_on_loopback(backend.ip())
}

/// If the client's address has no port left, a connection from 127.0.0.1 is better than none.
fn keep_address(socket: &TcpSocket, backend: SocketAddr, client: IpAddr) {
    if can_keep_address(backend, client)
        && let Err(error) = socket.bind((client, 0).into())
    {
        tracing::debug!("{backend} cannot be shown the address of its client {client}: {error}");
    }
}
