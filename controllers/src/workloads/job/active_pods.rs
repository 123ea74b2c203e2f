//! Keeps the right number of a Job's Pods running.
//!
//! A Pod that the Job stops by its own choice, for a suspension or a lower parallelism, is no failure. So it first
//! loses its finalizer, and the next plan deletes whatever runs without one.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::{repeat_n, successors};

use kicksled_model::api::{EnvVar, EnvVarSource, Job, ObjectFieldSelector, Pod};

use super::indexes::{INDEX, completions, index_of, is_indexed};
use super::policy::{self, FAILURES, Failures, IGNORED_FAILURES};
use super::tally::Tally;
use super::tracking::{is_tracked, track, untrack};
use crate::workloads::child::Child;
use crate::workloads::counts::{count, count32, length};
use crate::workloads::draft::MAX_BATCH;
use crate::workloads::owned_pod::OwnedPod;
use crate::workloads::{Draft, Workload};

pub(super) fn manage(job: &mut Job, pods: &[OwnedPod], tally: &Tally, draft: &mut Draft) {
    let (mut workers, untracked): (Vec<_>, Vec<_>) =
        pods.iter().filter(|it| it.is_active()).partition(|it| is_tracked(it));
    untracked.iter().take(MAX_BATCH).for_each(|pod| draft.delete("Pod", pod.entry));

    // Those that have got furthest are kept, and of an indexed Job one for each index.
    workers.sort_by_key(|pod| std::cmp::Reverse(pod.progress()));
    let (wanted, mut taken, mut kept) = (wanted(job, tally, count(&workers)), BTreeSet::new(), 0);
    let surplus = workers.iter().filter(|pod| {
        let has_slot = !is_indexed(job) || index_of(job, pod).is_some_and(|index| taken.insert(index));
        kept += i64::from(has_slot);
        !has_slot || kept > wanted
    });
    surplus.take(MAX_BATCH).for_each(|pod| draft.write(untrack(pod.entry)));

    let occupies_slot =
        |pod: &&OwnedPod| if policy::replaces_terminating(job) { pod.is_active() } else { !pod.is_finished };
    let occupying: Vec<_> = pods.iter().filter(occupies_slot).collect();
    let missing = length(wanted - count(&occupying));
    let is_shared = job.spec.backoff_limit_per_index.is_none();
    let must_wait = missing > 0 && is_shared && policy::retry_time(job, pods).is_some_and(|it| !draft.has_reached(it));

    let workload = draft.workload;
    let mut pod = workload.child_from::<Pod>(&workload.shared.template);
    track(&mut pod.metadata);
    let created = if must_wait {
        Ok(0)
    } else if is_indexed(job) {
        let next = next_indexes(job, pods, &occupying, tally, missing.min(MAX_BATCH), draft);
        let next = next.into_iter().map(|(index, failures)| indexed(job, workload, pod.clone(), index, failures));
        draft.create_pods(pods.len(), next)
    } else {
        draft.create_pods(pods.len(), repeat_n(pod, missing))
    };
    // Counted now, since a Pod may have ended before the next plan, and clients wait to see that a Job is active.
    job.status.active += count32(0..*created.as_ref().unwrap_or(&0));
    draft.report_creation(&mut job.status.conditions, created);
}

fn wanted(job: &Job, tally: &Tally, running: i64) -> i64 {
    let parallelism = i64::from(job.spec.parallelism.unwrap_or(0));
    match job.spec.completions.map(i64::from) {
        _ if job.spec.suspend => 0,
        Some(completions) => parallelism.min(completions - tally.succeeded),
        // Once one has succeeded the others may finish, and none is replaced.
        None if tally.succeeded > 0 => running,
        None => parallelism,
    }
}

/// The lowest indexes that are undecided, not running and not backing off, each with its failures so far.
fn next_indexes(
    job: &Job,
    pods: &[OwnedPod],
    occupying: &[&OwnedPod],
    tally: &Tally,
    most: usize,
    draft: &mut Draft,
) -> Vec<(i64, Failures)> {
    let mut closed = tally.completed_indexes.union(&tally.failed_indexes);
    occupying.iter().filter_map(|pod| index_of(job, pod)).for_each(|index| closed.insert(index, index));
    let mut failures: BTreeMap<i64, Failures> = BTreeMap::new();
    for pod in pods.iter().filter(|pod| job.spec.backoff_limit_per_index.is_some() && policy::has_failed(job, pod)) {
        let Some(index) = index_of(job, pod).filter(|index| !closed.contains(*index)) else { continue };
        // A Pod that the Job stopped has not failed, and only passes on what it was given.
        let was_stopped = pod.is_deleting() && !is_tracked(pod);
        let counts = if was_stopped { policy::failures_before(pod) } else { policy::failures_at_index(job, pod) };
        let retry = policy::end_time(pod).filter(|_| !was_stopped).map(|end| policy::back_off(end, counts.total()));
        if retry.is_some_and(|retry| !draft.has_reached(retry)) {
            closed.insert(index, index);
        }
        failures.entry(index).and_modify(|most| *most = counts.max(*most)).or_insert(counts);
    }
    let open = successors(Some(closed.next_absent(0)), |index| Some(closed.next_absent(index + 1)));
    let open = open.take_while(|index| *index < completions(job)).take(most);
    open.map(|index| (index, failures.get(&index).copied().unwrap_or_default())).collect()
}

fn indexed(job: &Job, workload: &Workload, mut pod: Child<Pod>, index: i64, failures: Failures) -> Child<Pod> {
    let Pod { metadata, spec, .. } = &mut *pod;
    metadata.generate_name = workload.child_name(&format!("{index}-"), 58);
    metadata.labels.insert(INDEX.into(), index.to_string());
    metadata.annotations.insert(INDEX.into(), index.to_string());
    if job.spec.backoff_limit_per_index.is_some() {
        metadata.annotations.insert(FAILURES.into(), failures.counted.to_string());
    }
    if failures.ignored > 0 {
        metadata.annotations.insert(IGNORED_FAILURES.into(), failures.ignored.to_string());
    }
    spec.hostname = format!("{}-{index}", workload.name());
    let label = ObjectFieldSelector { field_path: format!("metadata.labels['{INDEX}']"), ..Default::default() };
    let value_from = Some(EnvVarSource { field_ref: Some(label), ..Default::default() });
    let variable = EnvVar { name: "JOB_COMPLETION_INDEX".into(), value_from, ..Default::default() };
    for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
        if container.env.iter().all(|other| other.name != variable.name) {
            container.env.push(variable.clone());
        }
    }
    pod
}
