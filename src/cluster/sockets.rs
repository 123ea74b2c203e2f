//! The cluster's own listeners, all on 127.0.0.1: the API, the gateway, DNS and the dashboard.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, UdpSocket};

use tokio::net::TcpSocket;

use crate::{Error, ErrorKind};

pub(super) struct Bound<S> {
    pub address: SocketAddrV4,
    pub socket: S,
}

/// Takes the `given` port or fails, and 0 is any that is free. With none given, it tries the `preferred` one first.
pub(super) fn bind<S>(
    open: fn(u16) -> io::Result<S>,
    flag: &str,
    given: Option<u16>,
    preferred: Option<u16>,
) -> Result<S, Error> {
    if let Some(Ok(bound)) = preferred.filter(|_| given.is_none()).map(open) {
        return Ok(bound);
    }
    let port = given.unwrap_or(0);
    open(port).map_err(|error| cannot_listen(port, flag, &error))
}

pub(super) fn tcp_and_udp(port: u16) -> io::Result<Bound<(TcpListener, UdpSocket)>> {
    let both = || {
        let Bound { address, socket } = tcp(port)?;
        let udp = UdpSocket::bind(address)?;
        udp.set_nonblocking(true).map(|()| Bound { address, socket: (socket, udp) })
    };
    // A port that is free for TCP may not be for UDP.
    (0..8).filter(|_| port == 0).fold(both(), |found, _| found.or_else(|_| both()))
}

pub(crate) fn cannot_listen(port: u16, flag: &str, error: &io::Error) -> Error {
    let (kind, why) = match error.kind() {
        io::ErrorKind::AddrInUse => (ErrorKind::PortInUse, "the port is in use"),
        io::ErrorKind::PermissionDenied => (ErrorKind::Other, "permission denied, as a port below 1024 needs root"),
        _ => (ErrorKind::Other, &*error.to_string()),
    };
    kind.error(format!("cannot listen on 127.0.0.1:{port}: {why}; choose another with {flag}, or {flag} 0 for any"))
}

pub(super) fn tcp(port: u16) -> io::Result<Bound<TcpListener>> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    let address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, socket.local_addr()?.port());
    Ok(Bound { address, socket: socket.listen(4096)?.into_std()? })
}
