//! What a Job makes of a Pod that fails: whether it counts, and how long to wait before the next.

use jiff::Timestamp;
use kicksled_model::api::{Job, PodFailurePolicyRule};

use super::tracking::is_tracked;
use crate::workloads::counts::after;
use crate::workloads::owned_pod::OwnedPod;

/// With `backoffLimitPerIndex`, each Pod carries the counts of those that failed before it at its index.
pub(super) const FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
pub(super) const IGNORED_FAILURES: &str = "batch.kubernetes.io/job-index-ignored-failure-count";

const FIRST_BACK_OFF_SECONDS: i64 = 10;
const MAX_BACK_OFF_SECONDS: i64 = 600;

/// How often one index has failed.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Failures {
    pub counted: i64,
    pub ignored: i64,
}

impl Failures {
    pub(super) fn total(self) -> i64 {
        self.counted + self.ignored
    }
}

/// Whether a Pod is replaced as soon as it is deleted, rather than once it has stopped.
pub(super) fn replaces_terminating(job: &Job) -> bool {
    job.spec.pod_replacement_policy != "Failed"
}

pub(super) fn has_failed(job: &Job, pod: &OwnedPod) -> bool {
    pod.has_ended_as("Failed") || (pod.is_deleting() && !pod.is_finished && replaces_terminating(job))
}

/// What `podFailurePolicy` says of a failed Pod: `Count`, `Ignore`, `FailIndex` or `FailJob`.
pub(super) fn action<'a>(job: &'a Job, pod: &OwnedPod) -> &'a str {
    deciding_rule(job, pod).map_or("Count", |(_, action, _)| action)
}

pub(super) fn why_it_fails_the_job(job: &Job, pod: &OwnedPod) -> Option<String> {
    let (index, action, cause) = deciding_rule(job, pod)?;
    (action == "FailJob").then(|| format!("{cause} matching FailJob rule at index {index}"))
}

/// The first rule of `podFailurePolicy` that matches: its index, its action, and what it has found.
fn deciding_rule<'a>(job: &'a Job, pod: &OwnedPod) -> Option<(usize, &'a str, String)> {
    let mut rules = job.spec.pod_failure_policy.as_ref()?.rules.iter().enumerate();
    rules.find_map(|(index, rule)| Some((index, &*rule.action, matching_cause(rule, pod)?)))
}

fn matching_cause(rule: &PodFailurePolicyRule, pod: &OwnedPod) -> Option<String> {
    let (namespace, name) = (pod.entry.key.scope(), pod.entry.key.name());
    let exit = rule.on_exit_codes.as_ref().and_then(|codes| {
        let named = pod.containers().filter(|it| codes.container_name.as_ref().is_none_or(|name| *name == it.name));
        let mut exits = named.filter_map(|it| Some((&it.name, it.state.terminated.as_ref()?.exit_code)));
        exits.find(|(_, code)| *code != 0 && codes.values.contains(code) == (codes.operator == "In"))
    });
    if let Some((container, code)) = exit {
        return Some(format!("Container {container} for pod {namespace}/{name} failed with exit code {code}"));
    }
    let found = pod.status().conditions.iter().find(|found| {
        rule.on_pod_conditions.iter().any(|wanted| wanted.r#type == found.r#type && wanted.status == found.status)
    })?;
    Some(format!("Pod {namespace}/{name} has condition {}", found.r#type))
}

/// The failures at a failed Pod's index, its own included.
pub(super) fn failures_at_index(job: &Job, pod: &OwnedPod) -> Failures {
    let mut failures = failures_before(pod);
    match action(job, pod) {
        "Ignore" => failures.ignored += 1,
        _ => failures.counted += 1,
    }
    failures
}

pub(super) fn failures_before(pod: &OwnedPod) -> Failures {
    let read = |name| pod.metadata().annotations.get(name).and_then(|it| it.parse::<u32>().ok()).unwrap_or(0).into();
    Failures { counted: read(FAILURES), ignored: read(IGNORED_FAILURES) }
}

/// When the next Pod may start, going by those that have failed since the last success.
pub(super) fn retry_time(job: &Job, pods: &[OwnedPod]) -> Option<Timestamp> {
    let last_success = pods.iter().filter(|pod| pod.has_ended_as("Succeeded")).filter_map(end_time).max();
    // Those that the Job itself has stopped are no longer tracked.
    let failed = pods.iter().filter(|pod| has_failed(job, pod) && (is_tracked(pod) || !pod.is_deleting()));
    let failures: Vec<_> = failed.filter_map(end_time).filter(|time| Some(*time) > last_success).collect();
    Some(back_off(*failures.iter().max()?, failures.len().try_into().ok()?))
}

pub(super) fn back_off(since: Timestamp, failures: i64) -> Timestamp {
    after(since, (FIRST_BACK_OFF_SECONDS << (failures - 1).clamp(0, 16)).min(MAX_BACK_OFF_SECONDS))
}

/// When the Pod ended, as nearly as its status shows.
pub(super) fn end_time(pod: &OwnedPod) -> Option<Timestamp> {
    let exits = pod.containers().filter_map(|container| container.state.terminated.as_ref()?.finished_at);
    exits.max().or(pod.readiness_changed.filter(|_| !pod.is_ready)).or(pod.metadata().creation_timestamp)
}
