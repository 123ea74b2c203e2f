//! The cluster's own listeners, all on 127.0.0.1: the API, the gateway, DNS and the dashboard.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, UdpSocket};

use tokio::net::TcpSocket;

use crate::{Error, ErrorKind};

/// How one of them gets its port.
pub(super) struct PortChoice {
    pub flag: &'static str,
    /// This one or none. 0 is any that is free.
    pub given: Option<u16>,
    /// Failing that, this one if it is free.
    pub preferred: Option<u16>,
}

pub(super) struct Bound<S> {
    pub address: SocketAddrV4,
    pub socket: S,
}

impl PortChoice {
    pub(super) fn tcp(&self) -> Result<Bound<TcpListener>, Error> {
        self.bind(listen)
    }

    pub(super) fn tcp_and_udp(&self) -> Result<Bound<(TcpListener, UdpSocket)>, Error> {
        let both = |port| {
            let Bound { address, socket } = listen(port)?;
            let udp = UdpSocket::bind(address)?;
            udp.set_nonblocking(true).map(|()| Bound { address, socket: (socket, udp) })
        };
        // A port that is free for TCP may not be for UDP.
        self.bind(|port| (0..8).filter(|_| port == 0).fold(both(port), |found, _| found.or_else(|_| both(0))))
    }

    fn bind<S>(&self, bind: impl Fn(u16) -> io::Result<S>) -> Result<S, Error> {
        if let (None, Some(port)) = (self.given, self.preferred)
            && let Ok(bound) = bind(port)
        {
            return Ok(bound);
        }
        let (port, flag) = (self.given.unwrap_or(0), self.flag);
        bind(port).map_err(|error| cannot_listen(port, flag, &error))
    }
}

pub(crate) fn cannot_listen(port: u16, flag: &str, error: &io::Error) -> Error {
    let why = match error.kind() {
        io::ErrorKind::AddrInUse => "the port is in use".to_owned(),
        io::ErrorKind::PermissionDenied => "permission denied, as a port below 1024 needs root".to_owned(),
        _ => error.to_string(),
    };
    let kind = if error.kind() == io::ErrorKind::AddrInUse { ErrorKind::PortInUse } else { ErrorKind::Other };
    kind.error(format!("cannot listen on 127.0.0.1:{port}: {why}; choose another with {flag}, or {flag} 0 for any"))
}

fn listen(port: u16) -> io::Result<Bound<TcpListener>> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    let address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, socket.local_addr()?.port());
    Ok(Bound { address, socket: socket.listen(4096)?.into_std()? })
}
