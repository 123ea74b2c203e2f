//! What the workers of process Pods and of container Pods report to the kubelet's controller.
//! This input to a plan is not in the snapshot, since it is a fact about this machine.

use std::collections::{BTreeMap, VecDeque};
use std::net::Ipv4Addr;
use std::sync::Mutex;

use kicksled_model::api::ContainerStatus;
use kicksled_store::lock;

use super::pod_lifecycle::Warning;
use crate::Entry;

/// The kernel takes a while to remove a Pod's link, so this many addresses are released before one is used again.
const MAX_RELEASED_ADDRESSES: usize = 1024;

/// The statuses of a Pod's init, main and ephemeral containers, in that order, and the Events to write about it.
pub type PodReport = (Vec<ContainerStatus>, Vec<Warning>);

#[derive(Default)]
pub struct Reports(Mutex<State>);

#[derive(Default)]
struct State {
    /// By the Pod's uid, each with the Pod's address.
    pods: BTreeMap<String, (Option<Ipv4Addr>, PodReport)>,
    released: VecDeque<Ipv4Addr>,
}

impl Reports {
    /// Returns whether anything changed, in which case the caller must wake the kubelet's controller.
    pub fn post(&self, pod: &Entry, report: PodReport) -> bool {
        let (uid, address) = (pod.value.uid(), pod.value.pod().address);
        let pods = &mut lock(&self.0).pods;
        let has_changed = pods.get(uid).is_none_or(|(_, before)| *before != report);
        if has_changed {
            pods.insert(uid.to_owned(), (address, report));
        }
        has_changed
    }

    /// Drops what was posted for a Pod.
    pub fn forget(&self, uid: &str) {
        let State { pods, released } = &mut *lock(&self.0);
        released.extend(pods.remove(uid).and_then(|(address, _)| address));
        released.drain(..released.len().saturating_sub(MAX_RELEASED_ADDRESSES));
    }

    pub(super) fn of(&self, uid: &str) -> Option<PodReport> {
        lock(&self.0).pods.get(uid).map(|(_, report)| report.clone())
    }

    /// Whether a worker has this address or lately had it. Its Pod may have gone from the store.
    pub(super) fn holds(&self, address: Ipv4Addr) -> bool {
        let State { pods, released } = &*lock(&self.0);
        released.contains(&address) || pods.values().any(|(held, _)| *held == Some(address))
    }
}
