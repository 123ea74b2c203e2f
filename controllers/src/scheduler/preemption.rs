//! Finds the Pods of lower priority that must go, so that a Pod fits on some node.
//!
//! On each node, all such Pods are taken off, and then put back one by one, most important first. Those that cannot be
//! put back are the victims. So no Pod is deleted that could have stayed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use kicksled_apiserver::registry::may_select;
use kicksled_model::api::{Pod, PodDisruptionBudget, Resource};
use kicksled_model::index::{self, scheduling};
use kicksled_model::selector::LabelSelector;
use kicksled_model::well_known::BUDGETS;
use kicksled_store::Prefix;

use super::filter::{Filter, Incoming, Rejection, summarize};
use super::state::{Count, State};
use crate::{Entry, Snapshot};

/// As upstream, the search ends once this many nodes would do.
const MAX_CANDIDATES: usize = 100;

pub(super) struct Candidate<'a> {
    pub node: usize,
    /// Without those that are terminating already.
    pub victims: Vec<&'a Entry>,
    /// How many of them a budget would have protected.
    violations: usize,
}

/// `rejections` has one for each node. The error says why preemption does not help.
pub(super) fn find<'a>(
    state: &mut State<'a>,
    pod: &Incoming<'a>,
    rejections: &[Rejection],
) -> Result<Candidate<'a>, String> {
    if pod.spec.preemption_policy == "Never" {
        return Err("not eligible due to preemptionPolicy=Never.".into());
    }
    let priority = pod.entry.value.pod().priority;
    let is_leaving = |other: &&Entry| other.value.is_deleting();
    if let Some(node) = state.find(&pod.status.nominated_node_name).filter(|node| rejections[*node].is_resolvable)
        && lower_pods(state, node, priority).iter().any(is_leaving)
    {
        return Ok(Candidate { node, victims: Vec::new(), violations: 0 });
    }
    let (mut candidates, mut reasons) = (Vec::new(), Vec::new());
    for (node, rejection) in rejections.iter().enumerate() {
        if !rejection.is_resolvable {
            reasons.push("Preemption is not helpful for scheduling".into());
        } else if candidates.len() < MAX_CANDIDATES {
            match victims_on(state, pod, node) {
                Ok(candidate) => candidates.push(candidate),
                Err(rejection) => reasons.extend(rejection.reasons),
            }
        }
    }
    let best = candidates.into_iter().min_by_key(|Candidate { victims, violations, .. }| {
        let priorities = || victims.iter().map(|victim| victim.value.pod().priority);
        let total: u64 = priorities().map(|it| u64::from(it.abs_diff(i32::MIN))).sum();
        let first_start = victims.iter().map(|victim| started(victim)).min();
        (*violations, priorities().max(), total, victims.len(), Reverse(first_start))
    });
    best.ok_or_else(|| summarize(rejections.len(), reasons.iter().map(|reason| &**reason)))
}

fn started(pod: &Entry) -> Timestamp {
    pod.value.pod().start_time.unwrap_or(Timestamp::MAX)
}

/// The node's Pods of lower priority. Where all Pods have the same, the index shows that without their being read.
fn lower_pods<'a>(state: &State<'a>, node: usize, priority: i32) -> Vec<&'a Entry> {
    let (cluster, name) = (state.cluster, state.nodes[node].name());
    let lowest_nonzero = cluster.with_terms(scheduling::PRIORITY, None).next().map(|(_, pod)| pod.value.pod().priority);
    let all: i128 = [false, true].map(|it| cluster.sum(&scheduling::requested(name, "pods", it))).iter().sum();
    let has_zero = all > cluster.sum(&scheduling::prioritized(name));
    if !lowest_nonzero.into_iter().chain(has_zero.then_some(0)).any(|lowest| lowest < priority) {
        return Vec::new();
    }
    let pods = cluster.with(&Prefix::collection(Pod::COLLECTION), &index::on_node(name)).map(|pod| &**pod);
    pods.filter(|pod| pod.value.pod().occupies_node() && pod.value.pod().priority < priority).collect()
}

fn victims_on<'a>(state: &mut State<'a>, pod: &Incoming<'a>, node: usize) -> Result<Candidate<'a>, Rejection> {
    let mut lower = lower_pods(state, node, pod.entry.value.pod().priority);
    if lower.is_empty() {
        return Err(Rejection::unresolvable("No preemption victims found for incoming pod"));
    }
    let check = |state: &mut State<'a>| Filter::new(state, pod).check(state, node);
    lower.iter().for_each(|other| state.add(other, node, Count::UNBOUND));
    if let Err(rejection) = check(state) {
        lower.iter().for_each(|other| state.add(other, node, Count::BOUND));
        return Err(rejection);
    }
    lower.sort_by_key(|other| (Reverse(other.value.pod().priority), started(other)));
    let mut lower = with_violations(state.cluster, lower);
    lower.sort_by_key(|(other, violates)| (other.value.is_deleting(), !violates));
    lower.retain(|(other, _)| {
        state.add(other, node, Count::BOUND);
        check(state).inspect_err(|_| state.add(other, node, Count::UNBOUND)).is_err()
    });
    // The victims keep their room until they have gone.
    lower.iter().for_each(|(victim, _)| state.add(victim, node, Count::BOUND));
    lower.retain(|(victim, _)| !victim.value.is_deleting());
    let violations = lower.iter().filter(|(_, violates)| *violates).count();
    Ok(Candidate { node, victims: lower.into_iter().map(|(victim, _)| victim).collect(), violations })
}

/// Each Pod, with whether deleting it and those before it would be more than some budget allows.
fn with_violations<'a>(cluster: &Snapshot, pods: Vec<&'a Entry>) -> Vec<(&'a Entry, bool)> {
    let mut budgets = BTreeMap::new();
    let mut violates = |pod: &Entry| {
        let mut is_exceeded = false;
        for budget in may_select(cluster, BUDGETS, pod).into_iter().filter(|_| !pod.value.is_deleting()) {
            let (selector, allowed) = budgets.entry(&budget.key).or_insert_with(|| {
                (LabelSelector::of(&budget.value), PodDisruptionBudget::read(&budget.value).status.disruptions_allowed)
            });
            if selector.as_ref().is_some_and(|it| it.matches(|key| pod.value.label(key))) {
                *allowed = allowed.saturating_sub(1);
                is_exceeded |= *allowed < 0;
            }
        }
        is_exceeded
    };
    pods.into_iter().map(|pod| (pod, violates(pod))).collect()
}
