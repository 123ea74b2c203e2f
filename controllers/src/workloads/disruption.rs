//! Works out how many of a PodDisruptionBudget's Pods must stay healthy, and how many more there are.
//!
//! This only reports. It is the registry that refuses an eviction, and it counts the Pods again when it does.

use std::collections::BTreeMap;

use kicksled_apiserver::registry::{may_select, selected};
use kicksled_model::api::{IntOrString, Pod, PodDisruptionBudget, PodDisruptionBudgetSpec as BudgetSpec};
use kicksled_model::well_known::BUDGETS;
use kicksled_store::Prefix;

use super::counts::{Round, clamp32, count, int_or_percent};
use super::deployment::DEPLOYMENT;
use super::replica_set::{REPLICA_SET, REPLICATION_CONTROLLER};
use super::stateful_set::STATEFUL_SET;
use super::workload::SharedSpec;
use super::{Draft, Kind, Workload, keys};
use crate::framework::references::controller;
use crate::{Entry, Snapshot, Watches};

pub(super) static BUDGET: Kind =
    Kind { also_watches, ..Kind::new::<PodDisruptionBudget>("disruption", &[], |draft| draft.run(plan)) };

/// The kinds that say how many Pods there should be.
static SCALED: [&Kind; 4] = [&DEPLOYMENT, &REPLICA_SET, &REPLICATION_CONTROLLER, &STATEFUL_SET];

fn also_watches(watches: Watches) -> Watches {
    watches
        .map(Pod::COLLECTION, |cluster, pod| keys(may_select(cluster, BUDGETS, pod)))
        .map_each(&SCALED.map(|kind| kind.collection), |cluster, it| BUDGET.all_in_namespace_of(cluster, it))
}

fn plan(PodDisruptionBudget { metadata, spec, status }: &mut PodDisruptionBudget, draft: &mut Draft) -> Option<()> {
    let Workload { cluster, selector, now, .. } = draft.workload;
    let in_namespace = Prefix::scope(Pod::COLLECTION, &metadata.namespace);
    let pods = selector.as_ref().map(|it| selected(cluster, &in_namespace, it)).unwrap_or_default();
    let healthy = count(pods.iter().filter(|pod| !pod.value.is_deleting() && pod.value.pod().is_ready));
    let (allowed, reason, message) = match expected_and_desired(cluster, spec, &pods) {
        Ok((expected, desired)) => {
            (status.expected_pods, status.desired_healthy) = (clamp32(expected), clamp32(desired));
            (status.current_healthy, status.observed_generation) = (clamp32(healthy), metadata.generation);
            let allowed = if expected > 0 { clamp32(healthy - desired) } else { 0 };
            (allowed, if allowed > 0 { "SufficientPods" } else { "InsufficientPods" }, String::new())
        }
        Err(why) => {
            draft.warn("CalculateExpectedPodCountFailed", &why);
            (0, "SyncFailed", why)
        }
    };
    status.disruptions_allowed = allowed;
    let condition = status.conditions.set("DisruptionAllowed", allowed > 0, Some((reason, &message)), *now);
    condition.observed_generation = status.observed_generation;
    Some(())
}

/// How many Pods there should be, and how many of them must be healthy.
fn expected_and_desired(cluster: &Snapshot, spec: &BudgetSpec, pods: &[&Entry]) -> Result<(i64, i64), String> {
    Ok(match (&spec.min_available, &spec.max_unavailable) {
        (None, None) => (0, 0),
        (Some(IntOrString::Int(fewest)), _) => (count(pods), (*fewest).into()),
        (None, most) => {
            let expected = replicas(cluster, pods)?;
            (expected, (expected - int_or_percent(most, expected, Round::Up)).max(0))
        }
        (percentage, _) => {
            let expected = replicas(cluster, pods)?;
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
