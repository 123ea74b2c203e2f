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

use super::sets::{Set, Sets};
use crate::workloads::counts::{Round, int_or_percent};
use crate::workloads::owned_pod::OwnedPod;
use crate::workloads::{Draft, Workload};

pub(super) fn is_rolling(deployment: &Workload<Deployment>) -> bool {
    deployment.spec.strategy.r#type == "RollingUpdate"
}

pub(super) fn max_replicas(deployment: &Workload<Deployment>) -> i64 {
    deployment.replicas()
        + int_or_percent(&deployment.spec.strategy.rolling_update.max_surge, deployment.replicas(), Round::Up)
}

pub(super) fn min_available(deployment: &Workload<Deployment>) -> i64 {
    // If both bounds round to nothing, the rollout could never start.
    let is_stuck = is_rolling(deployment) && max_replicas(deployment) == deployment.replicas();
    let unavailable =
        int_or_percent(&deployment.spec.strategy.rolling_update.max_unavailable, deployment.replicas(), Round::Down);
    (deployment.replicas() - unavailable.max(is_stuck.into())).max(0)
}

pub(super) fn roll(deployment: &Workload<Deployment>, sets: &mut Sets, draft: &mut Draft<Deployment>) -> Option<()> {
    sets.ensure_new(deployment, draft)?;
    let room = (max_replicas(deployment) - sets.total(Set::size)).max(0);
    let new = sets.new.as_mut()?;
    let size = deployment.replicas().min(new.size() + room);
    if size != new.size() || new.entry.is_none() {
        new.resize(size, deployment);
    } else {
        shrink_old(deployment, sets);
    }
    Some(())
}

fn shrink_old(deployment: &Workload<Deployment>, sets: &mut Sets) {
    // Such a ReplicaSet still counts Pods that it is about to delete.
    if sets.all().any(|set| set.available() > set.size()) {
        return;
    }
    let minimum = min_available(deployment);
    let old_replicas: i64 = sets.old.iter().map(Set::size).sum();
    let may_go = old_replicas + sets.new.as_ref().map_or(0, Set::available) - minimum;
    let spare = sets.total(Set::available) - minimum;
    // Replicas that are not available go first, since that costs nothing.
    take(deployment, &mut sets.old, may_go, |set| set.size() - set.available());
    take(deployment, &mut sets.old, spare, |set| set.size());
}

/// Takes up to `wanted` replicas from the oldest ReplicaSets, and from each no more than it offers.
fn take(deployment: &Workload<Deployment>, old: &mut [Set], mut wanted: i64, offer: fn(&Set) -> i64) {
    for set in old {
        let taken = offer(set).min(wanted);
        if taken > 0 {
            set.resize(set.size() - taken, deployment);
            wanted -= taken;
        }
    }
}

/// No new Pod is made until every old one has stopped.
pub(super) fn recreate(
    deployment: &Workload<Deployment>,
    sets: &mut Sets,
    draft: &mut Draft<Deployment>,
) -> Option<()> {
    let mut pods =
        sets.old.iter().flat_map(|set| set.entry).flat_map(|set| deployment.children_of(set, Pod::COLLECTION));
    if sets.old.iter().any(|set| set.size() > 0 || set.object.status.replicas > 0)
        || pods.any(|pod| !OwnedPod::new(pod).is_finished())
    {
        take(deployment, &mut sets.old, i64::MAX, |set| set.size());
        return Some(());
    }
    sets.ensure_new(deployment, draft)?;
    sets.new.as_mut()?.resize(deployment.replicas(), deployment);
    Some(())
}
