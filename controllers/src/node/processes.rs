//! The container statuses that the workers of process Pods report to the kubelet's controller.
//! This input to a plan is not in the snapshot, since it is a fact about this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use ipnet::Ipv4Net;
use kicksled_model::api::ContainerStatus;
use kicksled_store::lock;

use super::pod_lifecycle::Warning;

pub struct Processes {
    namespaces: BTreeSet<String>,
    /// Where process Pods get their addresses.
    pub(super) range: Ipv4Net,
    /// By the Pod's uid.
    pods: Mutex<BTreeMap<String, Posted>>,
}

type Posted = (Vec<ContainerStatus>, Vec<Warning>);

impl Processes {
    pub fn new(namespaces: impl IntoIterator<Item = String>, range: Ipv4Net) -> Self {
        Self { namespaces: namespaces.into_iter().collect(), range, pods: Mutex::default() }
    }

    pub fn are_allowed_in(&self, namespace: &str) -> bool {
        self.namespaces.contains(namespace)
    }

    /// Returns whether anything changed, in which case the caller must wake the kubelet's controller.
    pub fn post(&self, uid: &str, posted: Posted) -> bool {
        lock(&self.pods).insert(uid.to_owned(), posted.clone()).is_none_or(|before| before != posted)
    }

    /// Drops what was posted for a Pod.
    pub fn forget(&self, uid: &str) {
        lock(&self.pods).remove(uid);
    }

    pub(super) fn of(&self, uid: &str) -> Option<Posted> {
        lock(&self.pods).get(uid).cloned()
    }
}
