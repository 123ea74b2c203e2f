//! The listeners that are open, and those that failed to open.
//!
//! Opening has two halves. All of a step's listeners are bound before any is given its route, because a route must
//! leave out the backends that are themselves listeners: that is what keeps traffic from looping.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::socket::{self, CannotListen, Socket};
use crate::traffic::{self, Serving, Traffic};
use crate::{Forwarding, Listener, Protocol, Route, Target};

/// Each wanted listener is in one of the three maps.
pub(super) struct Listeners {
    traffic: Arc<Traffic>,
    bound: BTreeMap<Listener, Socket>,
    serving: BTreeMap<Listener, Serving>,
    failed: BTreeMap<Listener, CannotListen>,
}

/// Why a backend gets no traffic.
pub(super) enum Skipped {
    Forbidden,
    Loops,
}

impl Listeners {
    pub(super) fn new(traffic: Arc<Traffic>) -> Self {
        Self { traffic, bound: BTreeMap::new(), serving: BTreeMap::new(), failed: BTreeMap::new() }
    }

    /// Returns once the addresses are free. TCP connections go on.
    pub(super) async fn close(&mut self, listeners: &[Listener]) {
        let mut tasks = Vec::new();
        for listener in listeners {
            self.failed.remove(listener);
            tasks.extend(self.serving.remove(listener).map(|serving| serving.task));
        }
        traffic::stop(tasks).await;
        self.traffic.flows.end_at(listeners);
    }

    /// Clients wait in the kernel until [`serve`](Self::serve) is called.
    pub(super) fn bind(&mut self, listener: Listener) {
        match socket::listen(listener, &self.traffic.dialer) {
            Ok(socket) => {
                self.failed.remove(&listener);
                self.bound.insert(listener, socket);
            }
            Err(cause) => drop(self.failed.insert(listener, cause)),
        }
    }

    /// Every client from now on follows this route.
    pub(super) fn serve(&mut self, listener: Listener, mut route: Route) {
        if let Target::Forward(forwarding) = &mut route.target {
            *forwarding = self.usable(forwarding, listener.protocol);
        }
        if let Some(serving) = self.serving.get(&listener) {
            serving.balancer.follow(route);
        } else if let Some(socket) = self.bound.remove(&listener) {
            self.serving.insert(listener, self.traffic.serve(socket, listener, route));
        }
    }

    /// Without the backends that are skipped.
    pub(super) fn usable(&self, forwarding: &Forwarding, protocol: Protocol) -> Forwarding {
        forwarding.keeping(|address| self.skips(Listener { address, protocol }).is_none())
    }

    pub(super) fn skips(&self, backend: Listener) -> Option<Skipped> {
        if !self.traffic.dialer.permits(backend.address.ip()) {
            return Some(Skipped::Forbidden);
        }
        (self.serving.contains_key(&backend) || self.bound.contains_key(&backend)).then_some(Skipped::Loops)
    }

    /// Whether they have twins in the Pods' network, where no privilege is needed.
    pub(super) fn serve_containers(&self) -> bool {
        self.traffic.dialer.containers.is_some()
    }

    pub(super) fn failure(&self, listener: &Listener) -> Option<&CannotListen> {
        self.failed.get(listener)
    }

    /// Those that are worth another try.
    pub(super) fn failing(&self) -> impl Iterator<Item = Listener> {
        self.failed.iter().filter(|(_, cause)| cause.is_transient()).map(|(listener, _)| *listener)
    }
}
