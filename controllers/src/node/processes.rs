//! Where the node agent, which runs processes, tells the kubelet, which only plans, how they are doing. It is an input
//! to a plan that is not in the snapshot, since it is a fact about this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ipnet::Ipv4Net;

use super::Containers;

pub struct Processes {
    namespaces: BTreeSet<String>,
    /// Where process Pods get their addresses.
    pub(super) range: Ipv4Net,
    /// By the Pod's uid.
    pods: Mutex<BTreeMap<String, Posted>>,
}

#[derive(Clone, Default)]
pub(super) struct Posted {
    pub containers: Containers,
    /// The last thing that deserves a Warning Event, as a reason and a message.
    pub warning: Option<(&'static str, String)>,
}

impl Processes {
    pub fn new(namespaces: impl IntoIterator<Item = String>, range: Ipv4Net) -> Self {
        Self { namespaces: namespaces.into_iter().collect(), range, pods: Mutex::default() }
    }

    pub fn are_allowed_in(&self, namespace: &str) -> bool {
        self.namespaces.contains(namespace)
    }

    /// Whoever posts must then hint to the kubelet.
    pub fn post(&self, uid: &str, containers: Containers, warning: Option<(&'static str, String)>) {
        self.pods().insert(uid.to_owned(), Posted { containers, warning });
    }

    /// Drops what was posted for a Pod.
    pub fn forget(&self, uid: &str) {
        self.pods().remove(uid);
    }

    pub(super) fn of(&self, uid: &str) -> Option<Posted> {
        self.pods().get(uid).cloned()
    }

    fn pods(&self) -> MutexGuard<'_, BTreeMap<String, Posted>> {
        self.pods.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
