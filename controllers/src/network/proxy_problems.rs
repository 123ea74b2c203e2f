//! Turns what the proxy could not do for a Service into Warning Events, where `kubectl describe` shows them.
//!
//! The proxy only reads the log, so it posts its problems here. This input to a plan is not in the
//! snapshot, since it is a fact about this machine and not about the cluster.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use kicksled_model::api::Service;
use kicksled_store::{Hints, Key, lock};

use crate::framework::events::{EVENTS, Event, service_of};
use crate::{Controller, Plan, Snapshot, Watches};

/// Something that the proxy could not do for a Service.
#[derive(Clone, Debug)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
    /// Where the Service does not answer because of it.
    pub address: Option<SocketAddr>,
}

/// Clones share their problems.
#[derive(Clone, Default)]
pub struct ProxyProblems {
    current: Arc<Mutex<BTreeMap<Key, Vec<Problem>>>>,
    hints: Hints,
}

impl ProxyProblems {
    pub const NAME: &str = "proxy-events";

    /// `hints` must reach this controller's own subscriber.
    pub fn new(hints: Hints) -> Self {
        Self { current: Arc::default(), hints }
    }

    /// Replaces a Service's problems.
    pub fn post(&self, service: &Key, problems: Vec<Problem>) {
        if problems.is_empty() {
            lock(&self.current).remove(service);
        } else {
            lock(&self.current).insert(service.clone(), problems);
            self.hints.look_at(service.clone());
        }
    }

    /// What was last posted for a Service.
    pub fn of(&self, service: &Key) -> Vec<Problem> {
        lock(&self.current).get(service).cloned().unwrap_or_default()
    }
}

impl Controller for ProxyProblems {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn switch(&self) -> Option<&'static str> {
        // It runs whenever the proxy does.
        None
    }

    fn watches(&self) -> Watches {
        let problems = self.clone();
        // An Event that expires while its problem lasts is written again.
        Watches::of(Service::COLLECTION).map(EVENTS, move |_, event| {
            Vec::from_iter(service_of(event).filter(|service| lock(&problems.current).contains_key(service)))
        })
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(service) = cluster.get(key) else { return Plan::nothing() };
        Plan::of(self.of(key).iter().filter_map(|Problem { reason, message, .. }| {
            Event { r#type: "Warning", reason, message, source: "proxy" }.once(cluster, "Service", service, now)
        }))
    }
}
