//! Which of a port's endpoints a node sends its traffic to.
//!
//! Under a `Local` traffic policy, those are the node's own. Otherwise they are all, unless the slices have *hints*,
//! which say for each endpoint which nodes or zones should use it. Hints are followed only if every ready endpoint has
//! them and some endpoint is meant for this node, so they never leave a client without a backend.

use std::net::SocketAddr;
use std::sync::Arc;

use kicksled_model::api::{Endpoint, EndpointHints, Node, ServicePort, port_number};
use kicksled_store::Key;

use super::pairing::Pairing;
use super::route::Backends;
use super::{NodeAddress, address, is_on};
use crate::Snapshot;

/// The endpoints of one of a Service's ports.
pub(super) struct Candidates<'a> {
    /// Sorted by address.
    endpoints: Vec<(SocketAddr, &'a Endpoint)>,
    /// While a program has been swapped in for the port, it is the only backend, on every node.
    is_swapped: bool,
    /// The backends for a client that may use any node's.
    pub anywhere: Backends,
}

impl<'a> Candidates<'a> {
    pub(super) fn of(pairings: &[Pairing<'a>], port: &ServicePort) -> Self {
        let swap = pairings.iter().find(|pairing| pairing.is_swap && pairing.number_for(port).is_some());
        let mut endpoints = Vec::new();
        for pairing in swap.map_or(pairings, std::slice::from_ref) {
            let Some(number) = pairing.number_for(port).and_then(port_number) else { continue };
            endpoints.extend(pairing.endpoints.iter().filter_map(|it| Some(((address(it)?, number).into(), it))));
        }
        endpoints.sort_unstable_by_key(|&(backend, _): &(SocketAddr, _)| backend);
        let all = Self { endpoints, is_swapped: swap.is_some(), anywhere: Arc::default() };
        Self { anywhere: all.usable(|_| true), ..all }
    }

    /// For a `Local` traffic policy.
    pub(super) fn local_to(&self, node: &NodeAddress) -> Backends {
        self.usable(|endpoint| self.is_swapped || is_on(node, endpoint))
    }

    /// For a `Cluster` traffic policy.
    pub(super) fn hinted_for(&self, node: &NodeAddress, snapshot: &Snapshot) -> Backends {
        let names_node = |hints: &EndpointHints| hints.for_nodes.iter().any(|it| it.name == node.name);
        let by_zone = || {
            let zone = snapshot.get(&Key::new(Node::COLLECTION, "", &node.name))?.value.label(Node::ZONE_LABEL)?;
            self.hinted(|hints| !hints.for_zones.is_empty(), |hints| hints.for_zones.iter().any(|it| it.name == zone))
        };
        let by_node = self.hinted(|hints| !hints.for_nodes.is_empty(), names_node);
        by_node.or_else(by_zone).unwrap_or_else(|| self.anywhere.clone())
    }

    /// Whether nodes could differ in what [`hinted_for`](Self::hinted_for) gives them.
    pub(super) fn has_hints(&self) -> bool {
        self.ready().next().is_some_and(|endpoint| endpoint.hints.is_some())
    }

    /// The ready endpoints whose hints match, if there are any and none lacks that kind of hint.
    fn hinted(
        &self,
        has_kind: impl Fn(&EndpointHints) -> bool,
        matches: impl Fn(&EndpointHints) -> bool,
    ) -> Option<Backends> {
        let is_complete = self.ready().all(|endpoint| endpoint.hints.as_ref().is_some_and(&has_kind));
        let is_meant = |it: &Endpoint| it.conditions.is_ready() && it.hints.as_ref().is_some_and(&matches);
        is_complete.then(|| self.matching(is_meant)).filter(|backends| !backends.is_empty())
    }

    /// Of some endpoints, the ready ones or, as a last resort, those that are terminating but still serve.
    fn usable(&self, is_among: impl Fn(&Endpoint) -> bool) -> Backends {
        let ready = self.matching(|it| is_among(it) && it.conditions.is_ready());
        if !ready.is_empty() {
            return ready;
        }
        self.matching(|it| is_among(it) && it.conditions.is_serving() && it.conditions.is_terminating())
    }

    fn matching(&self, is_wanted: impl Fn(&Endpoint) -> bool) -> Backends {
        let mut backends = Vec::from_iter(self.endpoints.iter().filter(|(_, it)| is_wanted(it)).map(|&(it, _)| it));
        backends.dedup();
        backends.into()
    }

    fn ready(&self) -> impl Iterator<Item = &Endpoint> {
        self.endpoints.iter().map(|&(_, endpoint)| endpoint).filter(|endpoint| endpoint.conditions.is_ready())
    }
}
