//! Each Service's listeners again, where Pods reach them: node ports in that node's namespace, and the rest in the hub.
//!
//! Any address and port can be had there. But a proxy accepts a client before it has found a backend, and init
//! containers take a successful `connect` to mean that a Service is up. So here a listener is open only while it has a
//! backend, and otherwise the kernel refuses.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::{Containers, Current, PodNetwork, sockets};
use crate::traffic::{self, Serving, Traffic};
use crate::{Forwarding, Listener, Protocol, Role, Route, RouteTable, Target};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Follows the route table, a step behind the host's listeners.
pub(crate) struct HubListeners {
    traffic: Arc<Traffic>,
    /// `None` if the cluster cannot run containers.
    changes: Option<watch::Receiver<Current>>,
    network: Option<Arc<dyn PodNetwork>>,
    serving: BTreeMap<Listener, Serving>,
    /// Those to look at again.
    stale: BTreeSet<Listener>,
    failed: BTreeSet<Listener>,
    retry_at: Option<Instant>,
    is_replaced: bool,
}

impl HubListeners {
    pub(crate) fn new(traffic: Arc<Traffic>) -> Self {
        let changes = traffic.dialer.containers.as_ref().map(|containers| containers.current.subscribe());
        let (network, serving, stale, failed) = Default::default();
        Self { traffic, changes, network, serving, stale, failed, retry_at: None, is_replaced: true }
    }

    /// A listener's route may have changed.
    pub(crate) fn note(&mut self, listener: Listener) {
        self.stale.extend(self.network.is_some().then_some(listener));
    }

    /// Completes when there is work that no route has caused: the network has come or gone, or a retry is due.
    pub(crate) async fn changed(&mut self) {
        let Some(changes) = &mut self.changes else { return pending().await };
        tokio::select! {
            Ok(()) = changes.changed() => self.is_replaced = true,
            Some(()) = OptionFuture::from(self.retry_at.map(sleep_until)) => {
                self.stale.extend(&self.failed);
                self.retry_at = None;
            }
        }
    }

    /// Opens, closes and reroutes what is stale. `usable` leaves out the backends that the host's listeners skip.
    pub(crate) async fn follow(&mut self, table: &RouteTable, usable: impl Fn(&Forwarding, Protocol) -> Forwarding) {
        let (Some(containers), Some(changes)) = (self.traffic.dialer.containers.clone(), &mut self.changes) else {
            return;
        };
        let replacement = std::mem::take(&mut self.is_replaced).then(|| changes.borrow_and_update().clone());
        if let Some(Current { network, .. }) = &replacement {
            self.close(self.serving.keys().copied().collect()).await;
            (self.network, self.failed, self.stale) = (network.clone(), BTreeSet::new(), BTreeSet::new());
            table.listeners().for_each(|(&listener, _)| self.note(listener));
        }
        let mut unwanted = Vec::new();
        for listener in std::mem::take(&mut self.stale) {
            match wanted(&containers, table, listener, &usable) {
                Some(route) => self.serve(&containers, listener, route).await,
                None => unwanted.push(listener),
            }
        }
        self.close(unwanted).await;
        let next_retry = || self.retry_at.unwrap_or_else(|| Instant::now() + RETRY_INTERVAL);
        self.retry_at = (!self.failed.is_empty()).then(next_retry);
        if let Some(Current { generation, .. }) = replacement {
            containers.listening.send_modify(|listening| *listening = generation.max(*listening));
        }
    }

    async fn serve(&mut self, containers: &Containers, listener: Listener, route: Route) {
        if let Some(serving) = self.serving.get(&listener) {
            return serving.balancer.follow(route);
        }
        let Some(network) = &self.network else { return };
        let node = containers.as_node(listener.address.ip());
        match sockets::listen(&**network, node, listener, self.traffic.dialer.budget).await {
            Ok(socket) => {
                self.failed.remove(&listener);
                self.serving.insert(listener, self.traffic.serve(socket, listener, route));
            }
            Err(error) if self.failed.insert(listener) => {
                tracing::warn!("Pods cannot reach {listener} of {}, since it will not open: {error}", route.service);
            }
            Err(_) => {}
        }
    }

    /// `listeners` is sorted.
    async fn close(&mut self, mut listeners: Vec<Listener>) {
        let mut tasks = Vec::new();
        listeners.retain(|listener| {
            self.failed.remove(listener);
            self.serving.remove(listener).map(|serving| tasks.push(serving.task)).is_some()
        });
        traffic::stop(tasks).await;
        self.traffic.flows.end_at(&listeners);
    }
}

/// Once the proxy has stopped, nobody is to wait for it.
impl Drop for HubListeners {
    fn drop(&mut self) {
        if let Some(containers) = &self.traffic.dialer.containers {
            containers.listening.send_replace(u64::MAX);
        }
    }
}

/// The route that a listener has for Pods, or `None` if it is to be closed.
fn wanted(
    containers: &Containers,
    table: &RouteTable,
    listener: Listener,
    usable: impl Fn(&Forwarding, Protocol) -> Forwarding,
) -> Option<Route> {
    let (Listener { address, protocol }, mut route) = (listener, table.route(&listener)?.clone());
    // A Pod's localhost is its own, and no external IP may take a Pod's address.
    if route.role == Role::Localhost
        || protocol == Protocol::Sctp
        || !address.is_ipv4()
        || containers.is_pod(address.ip())
    {
        return None;
    }
    if let Target::Forward(forwarding) = &mut route.target {
        // A node port may be open here though it is not on the host, and traffic to it could loop.
        let loops = |address: std::net::SocketAddr| {
            containers.as_node(address.ip()).is_some() && table.route(&Listener { address, protocol }).is_some()
        };
        *forwarding = usable(forwarding, protocol).keeping(|backend| !loops(backend));
        // With no listener at an external IP, its clients would be sent to whichever outside host has that address.
        if route.role != Role::ExternalIp {
            forwarding.all_backends().next()?;
        }
    }
    Some(route)
}
