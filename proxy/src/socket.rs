//! Opening sockets, with the options that a proxy needs, and saying why one would not open.

use std::io;
use std::net::SocketAddr;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use rustix::io::Errno;
use rustix::net::sockopt;
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket};

use crate::descriptors::Purpose;
use crate::{Dialer, Listener, Protocol};

/// The kernel lowers this to its own limit.
const BACKLOG: u32 = 4096;

/// How long a connection is silent before the kernel asks whether its peer is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);

pub(crate) enum Socket {
    Tcp(TcpListener),
    Udp(UdpSocket),
}

/// Why a listener is not open, and the workaround.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CannotListen {
    #[error("the proxy does not carry SCTP; use TCP or UDP")]
    Sctp,
    #[error("the proxy listens only on loopback; use an address in 127.0.0.0/8, or `kicksled run --isolate`")]
    OutsideLoopback,
    #[error(
        "a port below 1024 needs privileges; use the gateway (see `kicksled status`), a higher port or a node port, \
         or lower the sysctl net.ipv4.ip_unprivileged_port_start"
    )]
    Privileged,
    #[error("another program holds that port, on that address or on 0.0.0.0; stop it, or use another port")]
    Held,
    #[error("this machine lacks that address; add it to the loopback interface")]
    NoSuchAddress,
    #[error(
        "there are no file descriptors left for Services; raise the limit (ulimit -n), or have fewer of them or of their connections"
    )]
    OutOfDescriptors,
    #[error("{0}")]
    Other(io::Error),
}

impl CannotListen {
    pub(crate) fn needs_privilege(&self) -> bool {
        matches!(self, Self::OutsideLoopback | Self::Privileged | Self::NoSuchAddress)
    }

    /// Whether the cause could go away by itself. A mistake in a manifest cannot, nor can a lack of privileges.
    pub(crate) fn is_transient(&self) -> bool {
        !matches!(self, Self::Sctp | Self::OutsideLoopback | Self::Privileged)
    }
}

pub(crate) fn listen(Listener { address, protocol }: Listener, dialer: &Dialer) -> Result<Socket, CannotListen> {
    let opened = match protocol {
        Protocol::Sctp => return Err(CannotListen::Sctp),
        _ if !dialer.is_local(address.ip()) => return Err(CannotListen::OutsideLoopback),
        Protocol::Tcp => listen_tcp(address).and_then(|it| dialer.budget.admit(it, Purpose::Listener)).map(Socket::Tcp),
        Protocol::Udp => udp(address).and_then(|it| dialer.budget.admit(it, Purpose::Listener)).map(Socket::Udp),
    };
    opened.map_err(|error| match Errno::from_io_error(&error) {
        Some(Errno::ACCESS) if address.port() < 1024 => CannotListen::Privileged,
        Some(Errno::ADDRINUSE) => CannotListen::Held,
        Some(Errno::ADDRNOTAVAIL) => CannotListen::NoSuchAddress,
        Some(Errno::MFILE | Errno::NFILE) => CannotListen::OutOfDescriptors,
        _ => CannotListen::Other(error),
    })
}

/// Accepted connections inherit the listener's options.
pub(crate) fn listen_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    listen_on(tcp(address)?, address)
}

pub(crate) fn listen_on(socket: TcpSocket, address: SocketAddr) -> io::Result<TcpListener> {
    // Otherwise the connections that outlive a listener would keep its successor from binding.
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// An unbound socket of an address's family.
pub(crate) fn tcp(address: SocketAddr) -> io::Result<TcpSocket> {
    with_options(if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?)
}

pub(crate) fn with_options(socket: TcpSocket) -> io::Result<TcpSocket> {
    // The sender has already chosen when to send. Holding its bytes back a second time only adds delay.
    socket.set_nodelay(true)?;
    // On loopback too: nothing else tells a peer that has closed from one that has only finished sending.
    socket.set_keepalive(true)?;
    sockopt::set_tcp_keepidle(&socket, KEEPALIVE)?;
    Ok(socket)
}

/// Whether the peer is known to have sent its last byte, read or not, and has not vanished.
pub(crate) fn has_finished(socket: &TcpStream) -> bool {
    let ready = socket.ready(Interest::READABLE | Interest::WRITABLE).now_or_never();
    matches!(ready, Some(Ok(ready)) if ready.is_read_closed() && !ready.is_write_closed())
}

/// For bytes that the end of the stream is about to follow, so that one packet carries both. If this is pending, no
/// wake-up has been asked for.
pub(crate) fn send_with_the_end(socket: &TcpStream, bytes: &[u8]) -> Poll<io::Result<usize>> {
    #[cfg(target_os = "linux")]
    let send =
        || Ok(rustix::net::send(socket, bytes, rustix::net::SendFlags::MORE | rustix::net::SendFlags::NOSIGNAL)?);
    #[cfg(not(target_os = "linux"))]
    let send = || socket.try_write(bytes);
    match socket.try_io(Interest::WRITABLE, send) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
        sent => Poll::Ready(sent),
    }
}

pub(crate) fn udp(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = std::net::UdpSocket::bind(address)?;
    socket.set_nonblocking(true)?;
    UdpSocket::from_std(socket)
}
