//! The two ways to move replicas from the old ReplicaSets to the new one.
//!
//! A rolling update works between two bounds. With 4 replicas, a surge of 1 and 1 unavailable, there are never more
//! than 5 Pods, nor fewer than 3 available:
//!
//! ```text
//! old 4 4 3 3 2 2 1 1 0
//! new 0 1 1 2 2 3 3 4 4
//!             ^ from here, each step down waits for a new Pod to become available
//! ```

use kicksled_model::api::{Deployment, Pod};

use super::Rollout;
use super::sets::Set;
use crate::workloads::counts::{Round, int_or_percent};

pub(super) fn is_rolling(deployment: &Deployment) -> bool {
    deployment.spec.strategy.r#type == "RollingUpdate"
}

pub(super) fn replicas(deployment: &Deployment) -> i64 {
    deployment.spec.replicas.unwrap_or(0).into()
}

pub(super) fn max_replicas(deployment: &Deployment) -> i64 {
    let replicas = replicas(deployment);
    replicas + int_or_percent(&deployment.spec.strategy.rolling_update.max_surge, replicas, Round::Up)
}

pub(super) fn min_available(deployment: &Deployment) -> i64 {
    let replicas = replicas(deployment);
    // If both bounds round to nothing, the rollout could never start.
    let is_stuck = is_rolling(deployment) && max_replicas(deployment) == replicas;
    let unavailable = int_or_percent(&deployment.spec.strategy.rolling_update.max_unavailable, replicas, Round::Down);
    (replicas - unavailable.max(is_stuck.into())).max(0)
}

impl Rollout<'_, '_> {
    pub(super) fn roll(&mut self) -> Option<()> {
        self.ensure_new()?;
        let room = (max_replicas(self.deployment) - self.total(Set::size)).max(0);
        let new = self.new.as_mut()?;
        let size = replicas(self.deployment).min(new.size() + room);
        if size != new.size() || new.entry.is_none() {
            new.resize(size, self.deployment);
        } else {
            self.shrink_old();
        }
        Some(())
    }

    fn shrink_old(&mut self) {
        // Such a ReplicaSet still counts Pods that it is about to delete.
        if self.all().any(|set| set.available() > set.size()) {
            return;
        }
        let minimum = min_available(self.deployment);
        let old_replicas: i64 = self.old.iter().map(Set::size).sum();
        let may_go = old_replicas + self.new.as_ref().map_or(0, Set::available) - minimum;
        let spare = self.total(Set::available) - minimum;
        // Replicas that are not available go first, since that costs nothing.
        self.take(may_go, |set| set.size() - set.available());
        self.take(spare, |set| set.size());
    }

    /// Takes up to `wanted` replicas from the oldest ReplicaSets, and from each no more than it offers.
    fn take(&mut self, mut wanted: i64, offer: fn(&Set) -> i64) {
        for set in &mut self.old {
            let taken = offer(set).min(wanted);
            if taken > 0 {
                set.resize(set.size() - taken, self.deployment);
                wanted -= taken;
            }
        }
    }

    /// No new Pod is made until every old one has stopped.
    pub(super) fn recreate(&mut self) -> Option<()> {
        let old = self.old.iter().flat_map(|set| set.entry);
        let mut pods = old.flat_map(|set| self.draft.workload.children_of(set, Pod::COLLECTION));
        let has_replicas = self.old.iter().any(|set| set.size() > 0 || set.object.status.replicas > 0);
        if has_replicas || pods.any(|pod| !pod.value.pod().is_finished) {
            self.take(i64::MAX, |set| set.size());
            return Some(());
        }
        self.ensure_new()?;
        self.new.as_mut()?.resize(replicas(self.deployment), self.deployment);
        Some(())
    }
}
