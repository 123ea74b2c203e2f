//! The routes of all Services, kept up with the log.
//!
//! The table never patches a route. A change names the Services to look at, their routes are computed afresh from the
//! snapshot, and the difference is what the sockets must do. When the log no longer reaches back far enough, every
//! Service is looked at, by the same code.
//!
//! Two Services can want one listener, since anybody may write `externalIPs`. The better [`Role`] has it, and then
//! the first key. Who came first is never asked, because a proxy that had just started could not know.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use kicksled_model::Object;
use kicksled_model::api::{EndpointSlice, Node, Service};
use kicksled_store::{Bookmark, Change, Key, Prefix, Revision, blocking_work};

use crate::{Listener, NodeAddress, Protocol, Role, Route, Routes, Snapshot, routes};

/// Every listener that should be open, and whose it is.
#[derive(Default)]
pub struct RouteTable {
    nodes: Vec<NodeAddress>,
    position: Option<Revision>,
    /// What each Service wants, whether or not it gets it.
    services: BTreeMap<Key, Routes>,
    /// The Services that want each listener, the winner first.
    contenders: BTreeMap<Listener, BTreeSet<(Role, Key)>>,
    /// The Services that have a backend at each address.
    senders: BTreeSet<(Listener, Key)>,
    /// The Services that have a [partial](Route::is_partial) route.
    partial: BTreeSet<Key>,
}

/// What one step changed. No listener is in two lists.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct RouteChanges {
    pub close: Vec<Listener>,
    pub open: Vec<Listener>,
    /// These stay open, with another route.
    pub update: Vec<Listener>,
    /// The Services that want something else than before, or whose listener has changed hands.
    pub services: BTreeSet<Key>,
}

impl RouteTable {
    /// Only changes to these can change a route.
    pub(crate) const COLLECTIONS: [&str; 3] = [Service::COLLECTION, EndpointSlice::COLLECTION, Node::COLLECTION];

    pub fn new(nodes: Vec<NodeAddress>) -> Self {
        Self { nodes, ..Self::default() }
    }

    /// Passes over changes to other collections.
    pub(crate) fn skip(&mut self, bookmark: Bookmark) {
        self.position = self.position.map(|position| bookmark.advance(position));
    }

    /// Catches up with a snapshot, at a cost that follows what has changed.
    pub fn step(&mut self, snapshot: &Snapshot) -> RouteChanges {
        self.take(self.plan(snapshot), snapshot.revision())
    }

    /// The Services that want other routes than they have, with those routes.
    pub(crate) fn plan(&self, snapshot: &Snapshot) -> Vec<(Key, Routes)> {
        let dirty = blocking_work(snapshot.backlog(self.position), || self.dirty(snapshot));
        let max_reads = if dirty.is_empty() { 0 } else { snapshot.size() };
        let wanted = dirty.into_iter().map(|service| {
            let routes = routes(snapshot, &service, &self.nodes);
            (service, routes)
        });
        blocking_work(max_reads, || wanted.filter(|(service, routes)| !self.wanted_by(service).eq(routes)).collect())
    }

    /// Applies a plan that was made at this revision.
    pub(crate) fn take(&mut self, plan: Vec<(Key, Routes)>, revision: Revision) -> RouteChanges {
        let mut step = RouteChanges::default();
        let mut before = BTreeMap::new();
        for (service, wanted) in plan {
            for listener in self.wanted_by(&service).map(|(listener, _)| listener).chain(wanted.keys()) {
                before.entry(*listener).or_insert_with(|| self.route(listener).cloned());
            }
            self.remove(&service);
            self.insert(&service, wanted);
            step.services.insert(service);
        }
        self.position = Some(revision);

        for (listener, old) in before {
            match (old, self.route(&listener)) {
                (Some(_), None) => step.close.push(listener),
                (None, Some(_)) => step.open.push(listener),
                (Some(old), Some(new)) if old != *new => {
                    step.update.push(listener);
                    if old.service != new.service {
                        let contenders = self.contenders.get(&listener).into_iter().flatten();
                        step.services.extend(contenders.map(|(_, service)| service.clone()));
                    }
                }
                _ => {}
            }
        }
        step
    }

    /// Where a listener leads, if it is wanted.
    pub fn route(&self, listener: &Listener) -> Option<&Route> {
        let (_, winner) = self.contenders.get(listener)?.first()?;
        self.services.get(winner)?.get(listener)
    }

    /// Every listener that should be open, in order.
    pub fn listeners(&self) -> impl Iterator<Item = (&Listener, &Route)> {
        self.contenders.keys().filter_map(|listener| Some((listener, self.route(listener)?)))
    }

    /// What a Service wants. It has lost each listener whose [`route`](Self::route) names another.
    pub(crate) fn wanted_by<'a>(&'a self, service: &Key) -> impl Iterator<Item = (&'a Listener, &'a Route)> + use<'a> {
        self.services.get(service).into_iter().flatten()
    }

    /// The Services that have a backend just where this listener is.
    pub(crate) fn senders_to<'a>(&'a self, listener: &Listener) -> impl Iterator<Item = &'a Key> + use<'a> {
        let (listener, lowest) = (*listener, Key::new("", "", ""));
        self.senders
            .range((listener, lowest)..)
            .map_while(move |(other, service)| (*other == listener).then_some(service))
    }

    pub(crate) fn has_partial_routes(&self) -> bool {
        !self.partial.is_empty()
    }

    /// The listeners of the Services that have a partial route, or a backend at one of these addresses.
    pub(crate) fn partial_or_leading_to(&self, addresses: impl Iterator<Item = Ipv4Addr>) -> Vec<(&Listener, &Route)> {
        let senders = addresses.flat_map(|ip| {
            let lowest = (Listener { address: (ip, 0).into(), protocol: Protocol::Tcp }, Key::new("", "", ""));
            self.senders.range(lowest..).map_while(move |(it, service)| (it.address.ip() == ip).then_some(service))
        });
        let services = BTreeSet::from_iter(senders.chain(&self.partial));
        let wanted = services.into_iter().flat_map(|service| self.wanted_by(service));
        wanted.filter_map(|(listener, _)| Some((listener, self.route(listener)?))).collect()
    }

    pub(crate) fn nodes(&self) -> &[NodeAddress] {
        &self.nodes
    }

    /// The Services to look at again.
    fn dirty(&self, snapshot: &Snapshot) -> BTreeSet<Key> {
        let changes = || self.position.and_then(|position| snapshot.changes_after(position).ok());
        let has_same_zones =
            changes().is_some_and(|mut changes| !changes.any(|change| changes_a_zone(change, &self.nodes)));
        let Some(changes) = changes().filter(|_| has_same_zones) else {
            let existing = snapshot.under(&Prefix::collection(Service::COLLECTION)).map(|entry| &entry.key);
            return existing.chain(self.services.keys()).cloned().collect();
        };
        changes.flat_map(|change| touched_by(change)).collect()
    }

    fn insert(&mut self, service: &Key, routes: Routes) {
        for (listener, route) in &routes {
            self.contenders.entry(*listener).or_default().insert((route.role, service.clone()));
        }
        self.senders.extend(backends_of(&routes).map(|backend| (backend, service.clone())));
        self.partial.extend(routes.values().any(Route::is_partial).then(|| service.clone()));
        if !routes.is_empty() {
            self.services.insert(service.clone(), routes);
        }
    }

    fn remove(&mut self, service: &Key) {
        let Some(routes) = self.services.remove(service) else { return };
        self.partial.remove(service);
        for (listener, route) in &routes {
            let (contenders, own) = (self.contenders.get_mut(listener), (route.role, service.clone()));
            if contenders.is_some_and(|contenders| contenders.remove(&own) && contenders.is_empty()) {
                self.contenders.remove(listener);
            }
        }
        for backend in backends_of(&routes) {
            self.senders.remove(&(backend, service.clone()));
        }
    }
}

/// The zone of one of `nodes` decides which hints it follows, so such a change may alter any Service's routes.
pub(crate) fn changes_a_zone(change: &Change<Object>, nodes: &[NodeAddress]) -> bool {
    let zones = || [&change.before, &change.after].map(|node| node.as_ref()?.value.label(Node::ZONE_LABEL));
    change.key.collection() == Node::COLLECTION
        && nodes.iter().any(|node| node.name == change.key.name())
        && zones()[0] != zones()[1]
}

/// The Services whose routes any other change may alter.
pub(crate) fn touched_by(change: &Change<Object>) -> BTreeSet<Key> {
    match change.key.collection() {
        Service::COLLECTION => [change.key.clone()].into(),
        // A slice whose label is edited leaves one Service and joins another.
        EndpointSlice::COLLECTION => {
            let names = change.versions().filter_map(|slice| slice.value.label(EndpointSlice::SERVICE_LABEL));
            names.map(|name| Key::new(Service::COLLECTION, change.key.scope(), name)).collect()
        }
        _ => BTreeSet::new(),
    }
}

fn backends_of(routes: &Routes) -> impl Iterator<Item = Listener> {
    routes.iter().flat_map(|(listener, route)| {
        route.all_backends().map(|address| Listener { address, protocol: listener.protocol })
    })
}
