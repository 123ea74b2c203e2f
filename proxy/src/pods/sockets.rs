//! Sockets in the Pods' network: to dial a Pod with, and to listen on.
//!
//! A connection for a client Pod is made with a socket of that Pod's own namespace. So the backend sees the client's
//! address, as it would behind kube-proxy, even if it is the client itself.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket};

use super::{Containers, PodNetwork, SocketKind};
use crate::descriptors::{Budget, Purpose};
use crate::socket::{self, Socket};
use crate::{Dialer, Listener, Protocol};

impl Containers {
    pub(crate) fn is_pod(&self, ip: IpAddr) -> bool {
        matches!(ip, IpAddr::V4(ip) if self.addresses.pods.contains(&ip))
    }

    pub(super) fn as_node(&self, ip: IpAddr) -> Option<Ipv4Addr> {
        self.addresses.nodes.iter().copied().find(|&node| node == ip)
    }

    /// The address, if it is one that has a namespace: a Pod's or a node's.
    pub(super) fn as_namespace(&self, ip: IpAddr) -> Option<Ipv4Addr> {
        match ip {
            IpAddr::V4(pod) if self.is_pod(ip) => Some(pod),
            _ => self.as_node(ip),
        }
    }

    pub(super) fn network(&self) -> io::Result<Arc<dyn PodNetwork>> {
        let none = || io::Error::new(io::ErrorKind::ConnectionRefused, "no container is running");
        self.current.borrow().network.clone().ok_or_else(none)
    }

    /// A socket of the client's namespace. A client that has none, or has just lost it, gets one of the hub.
    async fn socket_of(&self, client: IpAddr, kind: SocketKind) -> io::Result<OwnedFd> {
        let network = self.network()?;
        if let own @ Some(_) = self.as_namespace(client)
            && let Ok(socket) = network.socket(own, kind).await
        {
            return Ok(socket);
        }
        network.socket(None, kind).await
    }

    pub(crate) async fn tcp(&self, client: IpAddr) -> io::Result<TcpSocket> {
        adopt_tcp(self.socket_of(client, SocketKind::Tcp).await?)
    }

    pub(crate) async fn udp(&self, client: IpAddr) -> io::Result<UdpSocket> {
        UdpSocket::from_std(self.socket_of(client, SocketKind::Udp).await?.into())
    }
}

impl Dialer {
    /// The Pods' network, if that is where an address is. Until there has been one, a node is only an address of the
    /// host, and the Pods' range may be some other network's that the user has allowed.
    pub(crate) fn containers_at(&self, ip: IpAddr) -> Option<&Containers> {
        let containers = self.containers.as_deref().filter(|containers| containers.as_namespace(ip).is_some())?;
        let is_elsewhere = containers.current.borrow().generation == 0 && (ip.is_loopback() || self.is_allowed(ip));
        (!is_elsewhere).then_some(containers)
    }

    /// Connects to a port of a container Pod's own localhost. `None` if that is no such Pod's address.
    pub async fn connect_within(&self, pod: IpAddr, port: u16) -> Option<io::Result<TcpStream>> {
        let containers = self.containers_at(pod)?;
        let connect = async |kind, localhost: IpAddr| {
            let socket = containers.network()?.socket(containers.as_namespace(pod), kind).await?;
            adopt_tcp(socket)?.connect((localhost, port).into()).await
        };
        Some(match connect(SocketKind::Tcp, Ipv4Addr::LOCALHOST.into()).await {
            Err(first) => connect(SocketKind::Tcp6, Ipv6Addr::LOCALHOST.into()).await.or(Err(first)),
            connected => connected,
        })
    }
}

fn adopt_tcp(socket: OwnedFd) -> io::Result<TcpSocket> {
    socket::with_options(TcpSocket::from_std_stream(socket.into()))
}

/// Listens in a node's namespace, or in the hub.
pub(super) async fn listen(
    network: &dyn PodNetwork,
    node: Option<Ipv4Addr>,
    Listener { address, protocol }: Listener,
    budget: Budget,
) -> io::Result<Socket> {
    Ok(match protocol {
        Protocol::Tcp => Socket::Tcp(budget.admit(listen_tcp(network, node, address).await?, Purpose::Listener)?),
        Protocol::Udp => Socket::Udp(budget.admit(listen_udp(network, node, address).await?, Purpose::Listener)?),
        Protocol::Sctp => return Err(io::Error::new(io::ErrorKind::Unsupported, "the proxy does not carry SCTP")),
    })
}

pub(super) async fn listen_tcp(
    network: &dyn PodNetwork,
    node: Option<Ipv4Addr>,
    address: SocketAddr,
) -> io::Result<TcpListener> {
    socket::listen_on(adopt_tcp(network.socket(node, SocketKind::TcpListener).await?)?, address)
}

pub(super) async fn listen_udp(
    network: &dyn PodNetwork,
    node: Option<Ipv4Addr>,
    address: SocketAddr,
) -> io::Result<UdpSocket> {
    bind_udp(network.socket(node, SocketKind::UdpListener).await?, address)
}

pub(super) fn bind_udp(socket: OwnedFd, address: SocketAddr) -> io::Result<UdpSocket> {
    rustix::net::bind(&socket, &address)?;
    UdpSocket::from_std(socket.into())
}
