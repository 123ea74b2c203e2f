//! A Deployment keeps one ReplicaSet for each template that it has had, and moves replicas to the current one.
//!
//! It never counts Pods, and keeps no record of how far a rollout has come. Each plan reads the sizes and statuses of
//! the [sets], takes the one step that the [strategy] allows, and reports the [progress]. The ReplicaSets act, their
//! statuses change, and that leads to the next plan. An undo is no special case: the template changes to one that a
//! ReplicaSet has already.

mod progress;
mod scaling;
mod sets;
mod strategy;

use kicksled_model::api::{Deployment, Pod, ReplicaSet};
use kicksled_store::Key;

use self::sets::Set;
use super::replica_set::REPLICA_SET;
use super::{Draft, Kind};
use crate::{Entry, Snapshot};

pub(super) static DEPLOYMENT: Kind = Kind {
    also_watches: |watches| watches.map(Pod::COLLECTION, waiting_for_pod),
    ..Kind::new::<Deployment>("deployment", &[ReplicaSet::COLLECTION], |draft| draft.run(plan))
};

/// No ReplicaSet's status shows a Pod that is on its way out, but `Recreate` must wait for it.
fn waiting_for_pod(cluster: &Snapshot, pod: &Entry) -> Vec<Key> {
    let set = REPLICA_SET.controller_of(cluster, pod);
    let set = set.filter(|_| cluster.get(&pod.key).is_none_or(|current| current.value.is_deleting()));
    Vec::from_iter(set.and_then(|set| DEPLOYMENT.controlling(set)))
}

/// A Deployment and its ReplicaSets, as one plan edits them.
struct Rollout<'a, 'plan> {
    deployment: &'plan mut Deployment,
    draft: &'plan mut Draft<'a>,
    /// The one with the Deployment's template.
    new: Option<Set<'a>>,
    /// Oldest first.
    old: Vec<Set<'a>>,
}

fn plan(deployment: &mut Deployment, draft: &mut Draft) -> Option<()> {
    let (is_paused, before) = (deployment.spec.paused, deployment.status.clone());
    let mut rollout = Rollout::read(deployment, draft)?;
    if rollout.draft.workload.is_deleting() {
        rollout.count_replicas();
        return Some(());
    }
    rollout.report_pause(is_paused);
    rollout.promote_new();

    let is_rolling_out = !is_paused && !rollout.needs_scaling();
    if !is_rolling_out {
        rollout.scale();
    } else if strategy::is_rolling(rollout.deployment) {
        rollout.roll()?;
    } else {
        rollout.recreate()?;
    }

    rollout.count_replicas();
    if is_rolling_out {
        rollout.report_progress(&before);
    }
    if is_paused || rollout.is_complete() {
        rollout.truncate_history();
    }
    rollout.save();
    Some(())
}
