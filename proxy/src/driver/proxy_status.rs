//! What the proxy really has open, and what it has lately done, for those who explain the cluster.
//!
//! The log says what is wanted. Whether a socket has opened is a fact about this machine, and while the proxy is
//! paused even its routes differ from the log's. So the driver posts both here, after the sockets have moved.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use kicksled_store::{Key, Revision};

use crate::traffic::balancer::StickyClients;
use crate::{Forwarding, Listener, Role, Route, Routes, Target, lock};

const MAX_EVENTS: usize = 2048;
/// How many changes to its sockets one Service's event lists.
const MAX_MOVES: usize = 16;
/// More backends than this are counted, and not named.
const MAX_NAMED: usize = 3;

/// The driver writes it, and anybody may read it.
#[derive(Default)]
pub struct ProxyStatus {
    services: Mutex<BTreeMap<Key, Listening>>,
    events: Mutex<VecDeque<ProxyEvent>>,
    /// [Extra ports](crate::ExtraPorts) share these with the proxy's own listeners.
    pub(crate) sticky: Arc<StickyClients>,
}

/// One Service's listeners.
#[derive(Clone, Debug, Default)]
pub struct Listening {
    pub routes: Routes,
    /// Those of them that are not open.
    pub closed: BTreeMap<Listener, Closed>,
    /// Where the ClusterIP's TCP ports lead, for those that would not open. An extra port can take their place.
    pub unopened: BTreeMap<u16, Forwarding>,
}

/// Why a listener that is wanted is not open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Closed {
    /// The cause, and the workaround.
    pub why: String,
    /// Whether the manifest is sound, and only asks for more than a program without root can have.
    pub needs_privilege: bool,
}

/// A change to one Service's sockets.
#[derive(Clone, Debug)]
pub struct ProxyEvent {
    pub service: Key,
    pub causes: Vec<Revision>,
    pub time: SystemTime,
    /// In words, such as `close 127.64.0.10:53/UDP`.
    pub moves: Vec<String>,
}

impl ProxyStatus {
    /// Empty for a Service that has no listeners.
    pub fn of(&self, service: &Key) -> Listening {
        lock(&self.services).get(service).cloned().unwrap_or_default()
    }

    /// The Services that have listeners, which while the proxy is paused may include deleted ones.
    pub fn services(&self) -> Vec<Key> {
        lock(&self.services).keys().cloned().collect()
    }

    /// Whether a listener is open, if any Service wants it.
    pub fn find(&self, listener: &Listener) -> Option<Result<(), Closed>> {
        let services = lock(&self.services);
        let holder = services.values().find(|listening| listening.routes.contains_key(listener))?;
        Some(holder.closed.get(listener).cloned().map_or(Ok(()), Err))
    }

    /// The latest, oldest first.
    pub fn events(&self) -> Vec<ProxyEvent> {
        lock(&self.events).iter().cloned().collect()
    }

    /// When the sockets last moved.
    pub fn last_moved(&self) -> Option<SystemTime> {
        lock(&self.events).back().map(|event| event.time)
    }

    /// Where a TCP port of a Service's ClusterIP leads, if its listener would not open.
    pub(crate) fn unopened_forwarding(&self, service: &Key, port: u16) -> Option<Forwarding> {
        lock(&self.services).get(service)?.unopened.get(&port).cloned()
    }

    /// Returns what has moved.
    pub(super) fn post(&self, service: &Key, now: Listening, causes: Vec<Revision>) -> Vec<String> {
        let mut services = lock(&self.services);
        let moves = services.remove(service).unwrap_or_default().moves_to(&now.routes, &now.closed);
        if !now.routes.is_empty() {
            services.insert(service.clone(), now);
        }
        drop(services);
        if !moves.is_empty() {
            let mut events = lock(&self.events);
            if events.len() == MAX_EVENTS {
                events.pop_front();
            }
            let (service, time) = (service.clone(), SystemTime::now());
            events.push_back(ProxyEvent { service, causes, time, moves: moves.clone() });
        }
        moves
    }
}

impl Listening {
    /// In words, and in the order that they are made in: closing comes first.
    pub(super) fn moves_to(&self, routes: &Routes, closed: &BTreeMap<Listener, Closed>) -> Vec<String> {
        let was_open = |listener: &Listener| !self.closed.contains_key(listener);
        let gone = self.routes.keys().filter(|listener| !routes.contains_key(listener) && was_open(listener));
        let others = routes.iter().filter_map(|(listener, route)| {
            let old = self.routes.get(listener);
            match (old.filter(|_| was_open(listener)), closed.get(listener)) {
                (_, Some(_)) if route.role == Role::Localhost => None,
                (_, Some(failure)) if self.closed.get(listener) != Some(failure) => {
                    Some(format!("cannot open {listener}: {}", failure.why))
                }
                (None, None) => Some(format!("open {listener}, {}", destination(route))),
                _ => old.filter(|old| *old != route).map(|_| format!("route {listener} {}", destination(route))),
            }
        });
        let mut all = gone.map(|listener| format!("close {listener}")).chain(others);
        let mut moves = Vec::from_iter(all.by_ref().take(MAX_MOVES));
        if let more @ 1.. = all.count() {
            moves.push(format!("and {more} more"));
        }
        moves
    }
}

fn destination(route: &Route) -> String {
    match (&route.target, route.backends()) {
        (Target::HealthCheck { local_endpoints }, _) => format!("to a health check that counts {local_endpoints}"),
        (_, []) => "to no backend".to_owned(),
        (_, many) if many.len() > MAX_NAMED => format!("to {} backends", many.len()),
        (_, few) => format!("to {}", Vec::from_iter(few.iter().map(SocketAddr::to_string)).join(", ")),
    }
}
