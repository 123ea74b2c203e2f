//! `run --isolate`: a network of the cluster's own, in which any port and any Service range can be had without root.
//!
//! The API, the gateway and the dashboard can still be reached from outside. A socket stays in the network that it was made in, so
//! each has one listener from before the move, whose clients are passed on to the same port inside.

#[cfg(target_os = "linux")]
mod namespaces;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::Duration;

use tokio::io::{AsyncWriteExt, copy, copy_bidirectional};
use tokio::net::TcpStream;

use crate::Error;
use crate::cluster::{Options, cannot_listen, parse_service_cidr};

/// What most real clusters have, and so what pinned ClusterIPs are mostly in.
const USUAL_SERVICES: &str = "10.96.0.0/12";

pub(super) struct Isolation {
    outside: [TcpListener; 3],
}

impl Isolation {
    /// Moves this process, which must have only one thread yet, and fits the flags to its new place.
    pub(super) fn enter(flags: &mut Options) -> Result<Self, Error> {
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
        (flags.dns_port, flags.internal.is_isolated) = (Some(53), true);
        Ok(Self { outside })
    }

    pub(super) fn let_outsiders_in(self) -> io::Result<()> {
        let [api, gateway, dashboard] = self.outside.map(|listener| {
            listener.set_nonblocking(true)?;
            Ok::<_, io::Error>((listener.local_addr()?, tokio::net::TcpListener::from_std(listener)?))
        });
        // These need no credentials, and each connection takes up to four descriptors.
        let max_clients = kicksled_proxy::quarter_of_descriptors() / 4;
        for (address, listener) in [gateway?, dashboard?] {
            let attend = move |client, _| relay(client, address, true);
            tokio::spawn(kicksled_proxy::accept::each(listener, "the isolated cluster", max_clients, attend));
        }
        let (address, listener) = api?;
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((client, _)) => drop(tokio::spawn(relay(client, address, false))),
                    // Descriptors have run out, which asking again at once would not cure.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        });
        Ok(())
    }
}

/// Unless the server `may_half_close`, the connection closes when the server's side does. So a client that the API has
/// disconnected holds no descriptors.
async fn relay(mut client: TcpStream, server: SocketAddr, may_half_close: bool) {
    let relayed = async {
        let mut server = TcpStream::connect(server).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        if may_half_close {
            return copy_bidirectional(&mut client, &mut server).await.map(drop);
        }
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
        let requests = async {
            copy(&mut from_client, &mut to_server).await?;
            to_server.shutdown().await?;
            std::future::pending().await
        };
        tokio::select! {
            ended = requests => ended,
            ended = copy(&mut from_server, &mut to_client) => ended.map(drop),
        }
    };
    if let Err(error) = relayed.await {
        tracing::debug!("a connection from outside the private network ended: {error}");
    }
}

#[cfg(not(target_os = "linux"))]
mod namespaces {
    pub(super) fn enter(_: ipnet::Ipv4Net) -> Result<(), crate::Error> {
        Err(crate::Error::new("--isolate needs Linux; elsewhere, reach Services through the gateway"))
    }
}
