//! `run --isolate`: a network of the cluster's own, in which any port and any Service range can be had without root.
//!
//! The API, the gateway and the dashboard can still be reached from outside. A socket stays in the network that it was made in, so
//! each has one listener from before the move, whose clients are passed on to the same port inside.

#[cfg(target_os = "linux")]
mod namespaces;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use tokio::net::TcpStream;

use super::flags::ClusterFlags;
use crate::Error;
use crate::cluster::{cannot_listen, parse_service_cidr};

/// What most real clusters have, and so what pinned ClusterIPs are mostly in.
const USUAL_SERVICES: &str = "10.96.0.0/12";

pub(super) struct Isolation {
    outside: [TcpListener; 3],
}

impl Isolation {
    /// Moves this process, which must have only one thread yet, and fits the flags to its new place.
    pub(super) fn enter(flags: &mut ClusterFlags) -> Result<Self, Error> {
        let listen = |port: &mut Option<u16>, flag| {
            let wanted = port.unwrap_or(0);
            let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, wanted)).and_then(|it| Ok((it.local_addr()?, it)));
            let (address, listener) = bound.map_err(|error| cannot_listen(wanted, flag, &error))?;
            *port = Some(address.port());
            Ok::<_, Error>(listener)
        };
        let outside = [
            listen(&mut flags.port, "--port")?,
            listen(&mut flags.gateway_port, "--gateway-port")?,
            listen(&mut flags.dashboard_port, "--dashboard-port")?,
        ];
        let services = flags.service_cidr.get_or_insert_with(|| USUAL_SERVICES.to_owned());
        namespaces::enter(parse_service_cidr(services).map_err(Error::new)?)?;
        (flags.dns_port, flags.is_isolated) = (Some(53), true);
        Ok(Self { outside })
    }

    pub(super) fn let_outsiders_in(self) -> io::Result<()> {
        for listener in self.outside {
            listener.set_nonblocking(true)?;
            let (address, listener) = (listener.local_addr()?, tokio::net::TcpListener::from_std(listener)?);
            tokio::spawn(async move {
                loop {
                    let Ok((mut client, _)) = listener.accept().await else {
                        // Descriptors have run out, which asking again at once would not cure.
                        tokio::time::sleep(Duration::from_millis(50)).await;
                        continue;
                    };
                    tokio::spawn(async move {
                        let mut inside = TcpStream::connect(address).await?;
                        client.set_nodelay(true).and(inside.set_nodelay(true))?;
                        tokio::io::copy_bidirectional(&mut client, &mut inside).await
                    });
                }
            });
        }
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
mod namespaces {
    pub(super) fn enter(_: ipnet::Ipv4Net) -> Result<(), crate::Error> {
        Err(crate::Error::new("--isolate needs Linux; elsewhere, reach Services through the gateway"))
    }
}
