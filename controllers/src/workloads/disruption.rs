//! Works out how many of a PodDisruptionBudget's Pods must stay healthy, and how many more there are.
//!
//! This only reports. It is the registry that refuses an eviction, and it counts the Pods again when it does.

use std::collections::BTreeMap;

use kicksled_apiserver::registry::{may_select, selected};
use kicksled_model::api::{IntOrString, Pod, PodDisruptionBudget};
use kicksled_model::well_known::BUDGETS;
use kicksled_store::Prefix;

use super::counts::{Round, clamp32, count, int_or_percent};
use super::deployment::DEPLOYMENT;
use super::owned_pod::OwnedPod;
use super::replica_set::{REPLICA_SET, REPLICATION_CONTROLLER};
use super::stateful_set::STATEFUL_SET;
use super::workload::SharedSpec;
use super::{Draft, Kind, Workload, keys};
use crate::framework::references::controller;
use crate::{Entry, Snapshot, Watches};

const ALLOWED: &str = "DisruptionAllowed";

pub(super) static BUDGET: Kind = Kind {
    controller: "disruption",
    api_version: "policy/v1",
    type_name: "PodDisruptionBudget",
    collection: BUDGETS,
    children: &[],
    also_watches,
    plan: |planner| planner.run(plan),
};

/// The kinds that say how many Pods there should be.
static SCALED: [&Kind; 4] = [&DEPLOYMENT, &REPLICA_SET, &REPLICATION_CONTROLLER, &STATEFUL_SET];

fn also_watches(watches: Watches) -> Watches {
    watches
        .map(Pod::COLLECTION, |cluster, pod| keys(may_select(cluster, BUDGETS, pod)))
        .map_each(&SCALED.map(|kind| kind.collection), |cluster, workload| {
            BUDGET.all_in_namespace_of(cluster, workload)
        })
}

fn plan(budget: &Workload<PodDisruptionBudget>, draft: &mut Draft<PodDisruptionBudget>) -> Option<()> {
    let in_namespace = Prefix::scope(Pod::COLLECTION, budget.entry.key.scope());
    let pods = budget.selector.as_ref().map(|it| selected(budget.cluster, &in_namespace, it)).unwrap_or_default();
    let healthy = count(pods.iter().filter(|pod| !pod.value.is_deleting() && OwnedPod::new(pod).is_ready()));
    let (expected, desired) = match expected_and_desired(budget, &pods) {
        Ok(expected_and_desired) => expected_and_desired,
        Err(why) => {
            draft.warn("CalculateExpectedPodCountFailed", &why);
            draft.status.disruptions_allowed = 0;
            set_condition(draft, false, "SyncFailed", &why);
            return Some(());
        }
    };
    let allowed = if expected > 0 { (healthy - desired).max(0) } else { 0 };
    let status = &mut draft.status;
    status.observed_generation = budget.metadata.generation;
    (status.expected_pods, status.desired_healthy) = (clamp32(expected), clamp32(desired));
    (status.current_healthy, status.disruptions_allowed) = (clamp32(healthy), clamp32(allowed));
    set_condition(draft, allowed > 0, if allowed > 0 { "SufficientPods" } else { "InsufficientPods" }, "");
    Some(())
}

/// How many Pods there should be, and how many of them must be healthy.
fn expected_and_desired(budget: &Workload<PodDisruptionBudget>, pods: &[&Entry]) -> Result<(i64, i64), String> {
    Ok(match (&budget.spec.min_available, &budget.spec.max_unavailable) {
        (None, None) => (0, 0),
        (Some(IntOrString::Int(fewest)), _) => (count(pods), (*fewest).into()),
        (None, most) => {
            let expected = replicas(budget.cluster, pods)?;
            (expected, (expected - int_or_percent(most, expected, Round::Up)).max(0))
        }
        (percentage, _) => {
            let expected = replicas(budget.cluster, pods)?;
            (expected, int_or_percent(percentage, expected, Round::Up))
        }
    })
}

/// A share of the Pods that are there would shrink with each eviction, so it is taken of what their workloads ask for.
fn replicas(cluster: &Snapshot, pods: &[&Entry]) -> Result<i64, String> {
    let mut workloads = BTreeMap::new();
    for (pod, owner) in pods.iter().filter_map(|pod| Some((pod, controller(pod)?))) {
        let workload = SCALED.iter().find_map(|kind| kind.controller_of(cluster, pod)).ok_or_else(|| {
            format!("{} {} has no known number of replicas; give minAvailable as a number", owner.kind, owner.name)
        })?;
        let workload = DEPLOYMENT.controller_of(cluster, workload).unwrap_or(workload);
        workloads.insert(&workload.key, workload);
    }
    Ok(workloads.values().map(|workload| SharedSpec::of(workload).replicas).sum())
}

fn set_condition(draft: &mut Draft<PodDisruptionBudget>, holds: bool, reason: &str, message: &str) {
    let (now, status) = (draft.workload.now, &mut draft.status);
    status.conditions.set(ALLOWED, holds, Some((reason, message)), now).observed_generation =
        status.observed_generation;
}
