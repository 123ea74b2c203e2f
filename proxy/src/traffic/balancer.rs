//! Choosing a backend: each in turn, unless the client sticks to one.
//!
//! A remembered backend is checked against the route whenever it is used. So nothing has to be cleaned up when a
//! backend leaves, and there is no cleaning to forget.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lru::LruCache;
use tokio::time::Instant;

use crate::{Forwarding, Listener, Route, lock};

/// Beyond this many, the client that has stayed away longest is forgotten.
const MAX_STICKY_CLIENTS: NonZeroUsize = NonZeroUsize::new(65_536).expect("it is not zero");

/// Beyond this many, a listener forgets its clients' round-robin positions.
const MAX_POSITIONS: usize = 1024;

/// On loopback, only a backend whose queue is full is slow to answer. This allows for one more SYN, after a second.
const TIMEOUT: Duration = Duration::from_millis(1500);
/// When no other backend is left, waiting is better than failing.
const LAST_BACKEND_TIMEOUT: Duration = Duration::from_secs(30);

/// How long a backend gets to take a connection, when `untried` are left, itself included.
pub(crate) fn connect_timeout(untried: usize) -> Duration {
    if untried > 1 { TIMEOUT } else { LAST_BACKEND_TIMEOUT }
}

/// One listener's current route, and its round-robin positions.
pub(crate) struct Balancer {
    pub(crate) listener: Listener,
    route: Mutex<Arc<Route>>,
    turn: AtomicUsize,
    /// Each client has its own, but for 127.0.0.1. With a shared one, two that poll in step would each
    /// reach only half of the backends.
    positions: Mutex<BTreeMap<IpAddr, usize>>,
}

impl Balancer {
    pub(crate) fn new(listener: Listener, route: Route) -> Self {
        Self { listener, route: Mutex::new(Arc::new(route)), turn: AtomicUsize::new(0), positions: Mutex::default() }
    }

    pub(crate) fn route(&self) -> Arc<Route> {
        lock(&self.route).clone()
    }

    pub(crate) fn follow(&self, route: Route) {
        *lock(&self.route) = Arc::new(route);
    }

    /// A retry advances the round-robin too. Otherwise the next backend would get the failed one's share as well.
    pub(crate) fn take_turn(&self, client: IpAddr) -> usize {
        let shared = || self.turn.fetch_add(1, Ordering::Relaxed);
        if client == Ipv4Addr::LOCALHOST {
            return shared();
        }
        let mut positions = lock(&self.positions);
        if positions.len() >= MAX_POSITIONS {
            positions.clear();
        }
        // New clients begin at different backends, since many connect only once.
        *positions.entry(client).and_modify(|position| *position += 1).or_insert_with(shared)
    }
}

/// Under ClientIP affinity: each client's backend at each Service port, and when it last came.
pub(crate) struct StickyClients(Mutex<LruCache<(Listener, IpAddr), (SocketAddr, Instant)>>);

impl Default for StickyClients {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(MAX_STICKY_CLIENTS)))
    }
}

impl StickyClients {
    /// The backends for a new client, in the order in which to try them. None, if the client is not allowed in.
    pub(crate) fn order<'a, F: FnOnce() -> usize>(
        &self,
        forwarding: &'a Forwarding,
        client: IpAddr,
        take_turn: F,
    ) -> impl DoubleEndedIterator<Item = SocketAddr> + use<'a, F> {
        let backends = if forwarding.admits(client) { &*forwarding.backends } else { &[] };
        let first =
            if backends.is_empty() { 0 } else { self.choose(forwarding, client, || take_turn() % backends.len()) };
        let (before, after) = backends.split_at(first);
        after.iter().chain(before).copied()
    }

    /// The index of the client's backend. The choice is remembered at once, so that connections made together agree.
    fn choose(&self, forwarding: &Forwarding, client: IpAddr, next_in_turn: impl FnOnce() -> usize) -> usize {
        let Some(affinity) = forwarding.affinity else { return next_in_turn() };
        let mut clients = lock(&self.0);
        let fresh = clients.peek(&(affinity.port, client)).filter(|(_, came)| came.elapsed() < affinity.timeout);
        let known = fresh.and_then(|(backend, _)| forwarding.backends.binary_search(backend).ok());
        let index = known.unwrap_or_else(next_in_turn);
        clients.put((affinity.port, client), (forwarding.backends[index], Instant::now()));
        index
    }

    /// The client's backend has failed it, and this one has not.
    pub(crate) fn move_to(&self, backend: SocketAddr, forwarding: &Forwarding, client: IpAddr) {
        if let Some(affinity) = forwarding.affinity
            && let Some((chosen, _)) = lock(&self.0).peek_mut(&(affinity.port, client))
        {
            *chosen = backend;
        }
    }
}
