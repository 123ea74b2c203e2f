//! Real connections, made to learn whether traffic flows.
//!
//! That a listener accepts says little, since the proxy accepts first and looks for a backend afterwards. To send
//! bytes and wait for an answer would only work for protocols that are known here. So a probe comes from an address
//! of its own, and the dialer, through which every connection leaves, notes where it has sent that client.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures_util::future::{Either, ready};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

use crate::{Dialer, Forwarding, Listener, Protocol, socket};

/// Backends that are stand-ins name this client in their answers and their logs.
pub(super) const PROBE_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 77));

const TIMEOUT: Duration = Duration::from_secs(3);
/// On loopback a refusal arrives at once. An open UDP port need not answer at all.
const REFUSAL_TIMEOUT: Duration = Duration::from_millis(50);
const MAX_REPLY: usize = 2048;

/// The dialer records here the backend that it last connected a probe to.
#[derive(Default)]
pub(super) struct ProbeTracker {
    /// Probes share an address, so they go one at a time.
    turn: Mutex<()>,
    pub(super) reached: watch::Sender<Option<SocketAddr>>,
}

impl Forwarding {
    /// Whether its source ranges let a probe in.
    pub fn admits_probes(&self) -> bool {
        self.admits(PROBE_ADDRESS)
    }
}

impl Dialer {
    /// Connects to one of the cluster's own listeners, and runs `client` on the connection. As soon as the proxy has
    /// passed the connection on, it returns the backend that took it, and the rest of the client's work.
    pub async fn call<F: Future, C: FnOnce(TcpStream) -> F>(
        &self,
        listener: SocketAddr,
        client: C,
    ) -> io::Result<(SocketAddr, impl Future<Output = F::Output> + use<F, C>)> {
        self.require_permission(listener)?;
        let _turn = self.probe_tracker.turn.lock().await;
        self.probe_tracker.reached.send_replace(None);
        let mut reached = self.probe_tracker.reached.subscribe();
        let attempt = async {
            let socket = socket::tcp(listener)?;
            socket.bind((PROBE_ADDRESS, 0).into())?;
            let mut client = Box::pin(client(socket.connect(listener).await?));
            // A refusal is a reset, or from the gateway a response. Either ends the client.
            let rest = tokio::select! {
                _ = reached.wait_for(Option::is_some) => None,
                output = &mut client => Some(ready(output)),
            };
            let backend = *reached.borrow();
            Ok((backend.ok_or(ErrorKind::ConnectionRefused)?, rest.map_or(Either::Left(client), Either::Right)))
        };
        timeout(TIMEOUT, attempt).await?
    }

    /// Sends one datagram to one of the cluster's own listeners, and returns the reply.
    pub async fn exchange(&self, listener: SocketAddr, datagram: &[u8]) -> io::Result<Vec<u8>> {
        let (socket, mut reply) = (self.connect_udp(listener, PROBE_ADDRESS).await?, Vec::with_capacity(MAX_REPLY));
        socket.send(datagram).await?;
        timeout(TIMEOUT, socket.recv_buf(&mut reply)).await??;
        Ok(reply)
    }

    /// Tries a backend itself. Over TCP it sends nothing, and over UDP an empty datagram.
    pub async fn probe(&self, Listener { address, protocol }: Listener) -> io::Result<()> {
        match (protocol, self.stand_ins_at(address.ip())) {
            (Protocol::Tcp, _) => timeout(TIMEOUT, self.connect(address, Ipv4Addr::LOCALHOST.into())).await?.map(drop),
            (Protocol::Udp, Some(stand_ins)) => {
                stand_ins.answer(address, PROBE_ADDRESS).map(drop).ok_or(ErrorKind::ConnectionRefused.into())
            }
            (Protocol::Udp, None) => {
                let socket = self.connect_udp(address, PROBE_ADDRESS).await?;
                socket.send(&[]).await?;
                drop(timeout(REFUSAL_TIMEOUT, socket.ready(Interest::READABLE | Interest::ERROR)).await);
                socket.take_error()?.map_or(Ok(()), Err)
            }
            (Protocol::Sctp, _) => Err(ErrorKind::Unsupported.into()),
        }
    }
}
