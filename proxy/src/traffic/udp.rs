//! Forwards UDP. It has no connections, so the proxy tracks flows.
//!
//! A *flow* is one client address at one listener. It has a backend, and a socket of its own toward it, which is how
//! a reply finds its client. Each datagram checks its flow against the current route: a client that never changes its
//! port still moves as soon as its backend has left. With no backend there is no flow, and so nothing to go stale.
//!
//! Nothing says when a flow is over. It ends after a silence, when its backend refuses, or when the proxy has too many
//! and it is the one unused for longest. A datagram that cannot be sent at once is dropped, as any network might.

use std::io;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lru::LruCache;
use rustix::net::{RecvFlags, SendFlags};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use super::balancer::Balancer;
use super::{Traffic, stop};
use crate::descriptors::Purpose;
use crate::{Forwarding, Listener, Target, descriptors, lock};

/// As long as Linux remembers a UDP exchange.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
pub(crate) const MAX_FLOWS: usize = 4096;
pub(crate) const MAX_DATAGRAM_BYTES: usize = 65_535;

/// All the flows of one proxy.
pub(crate) struct Flows(Mutex<Table>);

type Table = LruCache<FlowKey, Flow>;

/// A flow's backend, and its socket toward that.
type Path = (SocketAddr, Option<Arc<UdpSocket>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FlowKey {
    listener: Listener,
    client: SocketAddr,
}

struct Flow {
    backend: SocketAddr,
    expires: Instant,
    /// A stand-in needs none.
    link: Option<Link>,
}

/// A flow's two sockets, and the task that waits for its replies.
struct Link {
    /// Kept here and not by the task, so that ending a listener's flows frees its address at once.
    to_client: Arc<UdpSocket>,
    to_backend: Arc<UdpSocket>,
    task: JoinHandle<()>,
}

impl Flows {
    pub(crate) fn new() -> Self {
        // However many clients come, most descriptors are left for listeners, connections and the API.
        let max = NonZeroUsize::new(descriptors::quarter().min(MAX_FLOWS)).unwrap_or(NonZeroUsize::MIN);
        Self(Mutex::new(LruCache::sparse(max)))
    }

    /// Keeps a flow from expiring, if there is one that the route still allows.
    fn renew(&self, key: &FlowKey, forwarding: &Forwarding) -> Option<Path> {
        let (mut table, now) = (lock(&self.0), Instant::now());
        let flow = table.get_mut(key).filter(|flow| flow.expires > now && forwarding.admits(key.client.ip()))?;
        forwarding.backends.binary_search(&flow.backend).ok()?;
        flow.expires = now + IDLE_TIMEOUT;
        Some((flow.backend, flow.link.as_ref().map(|link| link.to_backend.clone())))
    }

    /// Ends the flow that an edit takes out of the table. Waiting keeps a flood from opening sockets faster than old ones
    /// close.
    async fn end(&self, edit: impl FnOnce(&mut Table) -> Option<Flow>) {
        let ended = edit(&mut lock(&self.0));
        stop(Vec::from_iter(ended.and_then(Flow::end))).await;
    }

    /// `closed` is sorted.
    pub(crate) fn end_at(&self, closed: &[Listener]) {
        if closed.is_empty() {
            return;
        }
        let mut table = lock(&self.0);
        let keys = table.iter().map(|(key, _)| *key);
        for key in keys.filter(|key| closed.binary_search(&key.listener).is_ok()).collect::<Vec<_>>() {
            table.pop(&key).map(Flow::end);
        }
    }
}

impl Flow {
    /// Its socket is closed once the task returned has been awaited.
    fn end(self) -> Option<JoinHandle<()>> {
        self.link.map(|link| link.task).inspect(JoinHandle::abort)
    }
}

pub(crate) async fn serve(socket: UdpSocket, balancer: Arc<Balancer>, traffic: Arc<Traffic>) {
    let listener = UdpListener { socket: Arc::new(socket), balancer, traffic };
    loop {
        let forwarded = match receive(&listener.socket).await {
            Ok((datagram, client)) => listener.forward(&datagram, client).await,
            Err(error) => Err(error),
        };
        if let Err(error) = forwarded {
            tracing::debug!("{} dropped a datagram: {error}", listener.balancer.listener);
        }
    }
}

/// A listener, as its own task sees it.
pub(crate) struct UdpListener {
    pub(crate) socket: Arc<UdpSocket>,
    pub(crate) balancer: Arc<Balancer>,
    pub(crate) traffic: Arc<Traffic>,
}

impl UdpListener {
    /// Sends a client's datagram along its flow.
    pub(crate) async fn forward(&self, datagram: &[u8], client: SocketAddr) -> io::Result<()> {
        let route = self.balancer.route();
        let Target::Forward(forwarding) = &route.target else { return Ok(()) };
        let forwarding = &*self.traffic.for_client(forwarding, client.ip());
        let (key, flows) = (FlowKey { listener: self.balancer.listener, client }, &self.traffic.flows);
        let (backend, socket) = match flows.renew(&key, forwarding) {
            Some(current) => current,
            // Boxed, so that a listener sets aside no room for it while it waits.
            None => Box::pin(self.begin(key, forwarding)).await?,
        };
        let sent = match socket {
            Some(socket) => rustix::net::send(&socket, datagram, SendFlags::empty()).map(drop).map_err(Into::into),
            None => self.ask_stand_in(backend, client),
        };
        if sent.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
            flows.end(|table| table.pop(&key)).await;
        }
        sent
    }

    /// Gives a client a new flow, in place of any that it has.
    async fn begin(&self, key: FlowKey, forwarding: &Forwarding) -> io::Result<Path> {
        let Traffic { dialer, sticky, flows, .. } = &*self.traffic;
        flows.end(|table| table.pop(&key)).await;
        let is_allowed = |&backend: &SocketAddr| dialer.policies_allow(key.client.ip(), backend, key.listener.protocol);
        let chosen =
            sticky.order(forwarding, key.client.ip(), || self.balancer.take_turn(key.client.ip())).find(is_allowed);
        let backend = chosen.ok_or_else(|| io::Error::other("there is no backend for this client"))?;
        let mut socket = None;
        if !dialer.is_stand_in(backend.ip()) {
            let opened = dialer.connect_udp(backend, key.client.ip()).await;
            let opened = opened.and_then(|socket| dialer.budget.admit(socket, Purpose::Client));
            // This datagram is lost, but a descriptor will be free for the next.
            if opened.as_ref().is_err_and(descriptors::is_shortage) {
                flows.end(|table| table.pop_lru().map(|(_, flow)| flow)).await;
            }
            socket = Some(Arc::new(opened?));
        }
        let expires = Instant::now() + IDLE_TIMEOUT;
        // The table must be locked from before the task starts until the flow is in it, or the task could miss it.
        let add = |table: &mut Table| {
            let link = socket.clone().map(|to_backend| {
                let task = self.traffic.spawn(return_replies(key, to_backend.clone(), expires, self.traffic.clone()));
                Link { to_client: self.socket.clone(), to_backend, task }
            });
            table.push(key, Flow { backend, expires, link }).map(|(_, evicted)| evicted)
        };
        flows.end(add).await;
        Ok((backend, socket))
    }

    fn ask_stand_in(&self, pod: SocketAddr, client: SocketAddr) -> io::Result<()> {
        let answer = self.traffic.dialer.stand_ins_at(pod.ip()).and_then(|pods| pods.answer(pod, client.ip()));
        send_to(&self.socket, &answer.ok_or(io::ErrorKind::ConnectionRefused)?, client)
    }
}

/// Carries a backend's replies to the client, and ends the flow when it expires or is refused.
async fn return_replies(key: FlowKey, socket: Arc<UdpSocket>, mut expires: Instant, traffic: Arc<Traffic>) {
    loop {
        let received = timeout_at(expires, receive(&socket)).await;
        let mut table = lock(&traffic.flows.0);
        // The client may have moved to another flow just now.
        let Some(Flow { link: Some(link), expires: latest, backend }) = table.peek_mut(&key) else { return };
        if !Arc::ptr_eq(&link.to_backend, &socket) {
            return;
        }
        match received {
            Ok(Ok((reply, _))) => {
                if let Err(error) = send_to(&link.to_client, &reply, key.client) {
                    tracing::debug!("{} dropped a reply: {error}", key.listener);
                }
                expires = Instant::now() + IDLE_TIMEOUT;
                *latest = expires;
                table.promote(&key);
            }
            Ok(Err(error)) => {
                tracing::debug!("{} cannot reach its backend {backend}: {error}", key.listener);
                return drop(table.pop(&key));
            }
            // The client has sent a datagram since the timer was set.
            Err(_) if *latest > expires => expires = *latest,
            Err(_) => return drop(table.pop(&key)),
        }
    }
}

/// The next datagram and its sender. The buffer is on the stack, so a socket that waits holds none.
async fn receive(socket: &UdpSocket) -> io::Result<(Vec<u8>, SocketAddr)> {
    let attempt = || {
        let mut space = [const { MaybeUninit::<u8>::uninit() }; MAX_DATAGRAM_BYTES];
        let ((datagram, _), _, sender) = rustix::net::recvfrom(socket, &mut space, RecvFlags::empty())?;
        Ok((datagram.to_vec(), sender.ok_or(io::ErrorKind::InvalidData)?.try_into()?))
    };
    // A backend's refusal arrives as an error on the socket.
    socket.async_io(Interest::READABLE | Interest::ERROR, attempt).await
}

fn send_to(socket: &UdpSocket, datagram: &[u8], client: SocketAddr) -> io::Result<()> {
    rustix::net::sendto(socket, datagram, SendFlags::empty(), &client)?;
    Ok(())
}
