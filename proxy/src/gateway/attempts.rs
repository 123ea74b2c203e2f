//! Finding a backend that takes one request.
//!
//! Backends are chosen round-robin, and one that fails is skipped. When all have failed, the list itself may be what is
//! wrong: a rollout can replace every Pod between reading it and dialling. So it is read again before giving up.

use std::error::Error;
use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::time::timeout;

use super::Gateway;
use super::backends::Backends;
use super::destination::RequestTarget;
use super::refusal::Refusal;
use crate::dialer::Connection;
use crate::traffic::balancer::connect_timeout;

/// A request that makes its backend crash should not get to crash them all.
const MAX_REPEATS: usize = 2;
const MAX_REREADINGS: usize = 2;
const MAX_FAILURES_SHOWN: usize = 5;

/// One request's attempts at its backends.
pub(super) struct Attempts<'a> {
    gateway: &'a Gateway,
    asked: &'a RequestTarget,
    client: IpAddr,
    backends: Backends,
    /// The last is the one being tried.
    left: Vec<SocketAddr>,
    failures: Vec<(SocketAddr, String)>,
    repeats: usize,
    rereadings: usize,
}

impl<'a> Attempts<'a> {
    pub(super) fn new(gateway: &'a Gateway, asked: &'a RequestTarget, client: IpAddr) -> Result<Self, Refusal> {
        let backends = admitted(gateway, asked, client)?;
        let left = gateway.sticky.order(&backends.forwarding, client, || gateway.take_turn(&backends)).rev().collect();
        Ok(Self { gateway, asked, client, backends, left, failures: Vec::new(), repeats: 0, rereadings: 0 })
    }

    pub(super) async fn connect(&mut self) -> Result<Connection, Refusal> {
        loop {
            let Some(&backend) = self.left.last() else {
                self.reread()?;
                continue;
            };
            match self.dial(backend).await {
                Ok(connection) => {
                    if !self.failures.is_empty() {
                        self.gateway.sticky.move_to(backend, &self.backends.forwarding, self.client);
                    }
                    return Ok(connection);
                }
                Err(error) => self.skip(error.to_string()),
            }
        }
    }

    /// The last connection ended with no answer. Fails unless another attempt is allowed.
    pub(super) fn record_failure(&mut self, error: &hyper::Error, may_repeat: bool) -> Result<(), Refusal> {
        self.skip(error.source().map_or_else(|| error.to_string(), |source| format!("{error}: {source}")));
        self.repeats += 1;
        if may_repeat && self.repeats <= MAX_REPEATS { Ok(()) } else { Err(self.give_up()) }
    }

    async fn dial(&self, backend: SocketAddr) -> io::Result<Connection> {
        if backend == self.gateway.address {
            return Err(io::Error::other("this is the gateway itself"));
        }
        timeout(connect_timeout(self.left.len()), self.gateway.dialer.connect_within_budget(backend, self.client))
            .await?
    }

    fn skip(&mut self, why: String) {
        self.failures.extend(self.left.pop().map(|backend| (backend, why)));
        // A retry advances the round-robin too. Otherwise the next backend would get the failed one's share as well.
        self.gateway.take_turn(&self.backends);
    }

    /// Fails unless it finds a backend that has not been tried.
    fn reread(&mut self) -> Result<(), Refusal> {
        self.rereadings += 1;
        if self.rereadings <= MAX_REREADINGS {
            self.backends = admitted(self.gateway, self.asked, self.client)?;
            let is_new = |backend: &SocketAddr| self.failures.iter().all(|(failed, _)| failed != backend);
            self.left = self.backends.forwarding.backends.iter().copied().filter(is_new).collect();
        }
        if self.left.is_empty() { Err(self.give_up()) } else { Ok(()) }
    }

    fn give_up(&self) -> Refusal {
        let shown = self.failures.iter().take(MAX_FAILURES_SHOWN);
        let mut failures: Vec<String> = shown.map(|(backend, why)| format!("{backend}: {why}")).collect();
        if self.failures.len() > failures.len() {
            failures.push(format!("and {} more", self.failures.len() - failures.len()));
        }
        Refusal::Unanswered { name: self.backends.name.clone(), failures: failures.join("; ") }
    }
}

/// The backends as they are now, if this client may reach them.
fn admitted(gateway: &Gateway, asked: &RequestTarget, client: IpAddr) -> Result<Backends, Refusal> {
    let backends = asked.backends(&gateway.store.snapshot())?;
    if !backends.forwarding.admits(client) {
        return Err(Refusal::OutsideSourceRanges { name: backends.name, client });
    }
    Ok(backends)
}
