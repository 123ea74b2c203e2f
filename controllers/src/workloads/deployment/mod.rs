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

use kicksled_model::api::{Deployment, ReplicaSet};
use kicksled_store::Key;

use self::sets::Sets;
use super::replica_set::REPLICA_SET;
use super::{Draft, Kind, Workload};
use crate::{Entry, Snapshot};

pub(super) static DEPLOYMENT: Kind = Kind {
    controller: "deployment",
    api_version: "apps/v1",
    type_name: "Deployment",
    collection: "deployments.apps",
    children: &["replicasets.apps"],
    also_watches: |watches| watches.map("pods", waiting_for_pod),
    plan: |planner| planner.run(plan),
};

/// No ReplicaSet's status shows a Pod that is on its way out, but `Recreate` must wait for it.
fn waiting_for_pod(cluster: &Snapshot, pod: &Entry) -> Vec<Key> {
    let set = REPLICA_SET.controller_of(cluster, pod);
    let set = set.filter(|_| cluster.get(&pod.key).is_none_or(|current| current.value.is_deleting()));
    Vec::from_iter(set.and_then(|set| DEPLOYMENT.controlling(set)))
}

fn plan(deployment: &Workload<Deployment>, draft: &mut Draft<Deployment>) -> Option<()> {
    let mut sets = Sets::new(deployment, draft.adopt_and_release::<ReplicaSet>(|_| true)?);
    if deployment.is_deleting() {
        progress::count_replicas(deployment, &sets, draft);
        return Some(());
    }
    let is_paused = deployment.spec.paused;
    progress::report_pause(is_paused, draft);
    sets.promote_new(deployment, draft);

    let is_rolling_out = !is_paused && !scaling::is_needed(deployment, &sets);
    if !is_rolling_out {
        scaling::scale(deployment, &mut sets);
    } else if strategy::is_rolling(deployment) {
        strategy::roll(deployment, &mut sets, draft)?;
    } else {
        strategy::recreate(deployment, &mut sets, draft)?;
    }

    progress::count_replicas(deployment, &sets, draft);
    if is_rolling_out {
        progress::report_progress(deployment, &sets, draft);
    }
    if is_paused || progress::is_complete(deployment, &draft.status) {
        sets.truncate_history(deployment, draft);
    }
    sets.save(draft);
    Some(())
}
