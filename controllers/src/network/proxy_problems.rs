//! Turns what the proxy could not do for a Service into Warning Events, where `kubectl describe` shows them.
//!
//! The proxy only reads the log, so it posts its problems here. This input to a plan is not in the
//! snapshot, since it is a fact about this machine and not about the cluster.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use kicksled_model::views::{Service, View};
use kicksled_store::{Hints, Key};

use crate::machinery::events::{EVENTS, Event};
use crate::{Controller, Entry, Plan, Snapshot};

/// Something that the proxy could not do for a Service.
#[derive(Clone, Debug)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
    /// Where the Service does not answer because of it.
    pub address: Option<SocketAddr>,
}

pub struct ProxyProblems {
    current: Mutex<BTreeMap<Key, Vec<Problem>>>,
    hints: Hints,
}

impl ProxyProblems {
    pub const NAME: &str = "proxy-events";

    /// `hints` must reach this controller's own subscriber.
    pub fn new(hints: Hints) -> Self {
        Self { current: Mutex::default(), hints }
    }

    /// Replaces a Service's problems.
    pub fn post(&self, service: &Key, problems: Vec<Problem>) {
        if problems.is_empty() {
            self.current().remove(service);
        } else {
            self.current().insert(service.clone(), problems);
            self.hints.look_at(service.clone());
        }
    }

    /// What was last posted for a Service.
    pub fn of(&self, service: &Key) -> Vec<Problem> {
        self.current().get(service).cloned().unwrap_or_default()
    }

    fn current(&self) -> MutexGuard<'_, BTreeMap<Key, Vec<Problem>>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Controller for ProxyProblems {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn starts_from(&self) -> Option<&[&str]> {
        Some(&[Service::COLLECTION])
    }

    /// A Service that is created again has the same problems, but none of the Events. An Event that expires while its
    /// problem lasts is written again.
    fn concerns(&self, _: &Snapshot, entry: &Entry) -> Vec<Key> {
        let service = match (entry.key.collection(), entry.key.name().split_once('.')) {
            (Service::COLLECTION, _) => entry.key.clone(),
            (EVENTS, Some((name, _))) => Key::new(Service::COLLECTION, entry.key.scope(), name),
            _ => return Vec::new(),
        };
        Vec::from_iter(self.current().contains_key(&service).then_some(service))
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(service) = cluster.get(key) else { return Plan::nothing() };
        Plan::of(self.of(key).iter().filter_map(|Problem { reason, message, .. }| {
            Event { r#type: "Warning", reason, message, source: "proxy" }.once(cluster, "Service", service, now)
        }))
    }
}
