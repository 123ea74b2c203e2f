//! A Deployment's status, which is what `kubectl rollout status` and `helm --wait` read.
//!
//! The condition `Progressing` also times the rollout. Its `lastUpdateTime` is set whenever the rollout gets further,
//! and the deadline runs from there.

use kicksled_model::api::{Condition, Deployment, DeploymentStatus};

use super::sets::{Set, Sets};
use super::strategy;
use crate::workloads::counts::{after, clamp32};
use crate::workloads::draft::REPLICA_FAILURE;
use crate::workloads::{Draft, Workload};

const PROGRESSING: &str = "Progressing";
const PAUSED: &str = "DeploymentPaused";
const FINISHED: &str = "NewReplicaSetAvailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";

pub(super) fn count_replicas(deployment: &Workload<Deployment>, sets: &Sets, draft: &mut Draft<Deployment>) {
    let available = sets.total(Set::available);
    let status = &mut draft.status;
    status.observed_generation = deployment.metadata.generation;
    status.replicas = clamp32(sets.total(|set| set.object.status.replicas.into()));
    status.updated_replicas = sets.new.as_ref().map_or(0, |new| new.object.status.replicas);
    status.ready_replicas = clamp32(sets.total(|set| set.object.status.ready_replicas.into()));
    status.available_replicas = clamp32(available);
    status.unavailable_replicas = clamp32(sets.total(Set::size) - available);
    if available >= strategy::min_available(deployment) {
        set_condition(draft, "Available", "True", "MinimumReplicasAvailable", "Enough replicas are available");
    } else {
        set_condition(draft, "Available", "False", "MinimumReplicasUnavailable", "Too few replicas are available");
    }
    match sets.all().rev().find_map(|set| set.object.status.conditions.get(REPLICA_FAILURE)) {
        Some(failure) => {
            let copy = Condition { last_update_time: failure.last_transition_time, ..failure.clone() };
            *draft.status.conditions.entry(REPLICA_FAILURE) = copy;
        }
        None => draft.status.conditions.remove(REPLICA_FAILURE),
    }
}

pub(super) fn is_complete(deployment: &Workload<Deployment>, status: &DeploymentStatus) -> bool {
    [status.replicas, status.updated_replicas, status.available_replicas] == [clamp32(deployment.replicas()); 3]
}

/// Says whether the rollout has finished, got further or run out of time. The replicas must have been counted.
pub(super) fn report_progress(deployment: &Workload<Deployment>, sets: &Sets, draft: &mut Draft<Deployment>) {
    let Some(deadline) = deadline(deployment) else { return draft.status.conditions.remove(PROGRESSING) };
    let subject = sets.new.as_ref().map_or("The Deployment".to_owned(), |new| format!("ReplicaSet {}", new.name()));
    if draft.status.conditions.get(PROGRESSING).is_none() {
        set_condition(draft, PROGRESSING, "True", "FoundNewReplicaSet", &format!("{subject} has the current template"));
    }
    let old_replicas = |status: &DeploymentStatus| status.replicas.saturating_sub(status.updated_replicas);
    // Pods that fail after a rollout has finished do not start it again.
    if progress_reason(draft) == FINISHED && old_replicas(&draft.status) == 0 {
        return;
    }
    let (now, before) = (&draft.status, &deployment.status);
    if sets.new.is_some() && is_complete(deployment, &draft.status) {
        set_condition(draft, PROGRESSING, "True", FINISHED, &format!("{subject} is rolled out"));
    } else if now.updated_replicas > before.updated_replicas
        || now.ready_replicas > before.ready_replicas
        || now.available_replicas > before.available_replicas
        || old_replicas(now) < old_replicas(before)
    {
        refresh_condition(draft, PROGRESSING, "True", "ReplicaSetUpdated", &format!("{subject} is being rolled out"));
    }

    let progress = draft.status.conditions.get(PROGRESSING).filter(|progress| progress.reason != FINISHED);
    let since = progress.and_then(|progress| progress.last_update_time);
    // The stored time has lost its fraction of a second.
    if since.is_some_and(|since| draft.has_reached(after(since, deadline + 1))) {
        set_condition(
            draft,
            PROGRESSING,
            "False",
            TIMED_OUT,
            &format!("{subject} has made no progress for {deadline} seconds"),
        );
    }
}

/// The deadline does not run during a pause, and starts afresh after it.
pub(super) fn report_pause(is_paused: bool, draft: &mut Draft<Deployment>) {
    let reason = progress_reason(draft);
    if is_paused && reason != TIMED_OUT {
        set_progressing(draft, "Unknown", PAUSED, "The rollout is paused");
    } else if !is_paused && reason == PAUSED {
        set_progressing(draft, "Unknown", "DeploymentResumed", "The rollout has been resumed");
    }
}

pub(super) fn report_new_set(name: &str, draft: &mut Draft<Deployment>) {
    if deadline(draft.workload).is_some() {
        refresh_condition(
            draft,
            PROGRESSING,
            "True",
            "NewReplicaSetCreated",
            &format!("ReplicaSet {name} was created"),
        );
    }
}

pub(super) fn report_refusal(why: &str, draft: &mut Draft<Deployment>) {
    draft.warn("ReplicaSetCreateError", why);
    set_progressing(draft, "False", "ReplicaSetCreateError", why);
}

fn progress_reason(deployment: &Deployment) -> &str {
    deployment.status.conditions.get(PROGRESSING).map_or("", |progress| &progress.reason)
}

/// The largest number means that there is none.
fn deadline(deployment: &Workload<Deployment>) -> Option<i64> {
    deployment.spec.progress_deadline_seconds.filter(|seconds| *seconds < i32::MAX).map(i64::from)
}

fn set_progressing(draft: &mut Draft<Deployment>, state: &str, reason: &str, message: &str) {
    if deadline(draft.workload).is_some() {
        set_condition(draft, PROGRESSING, state, reason, message);
    }
}

/// Sets a condition, unless it has this state and reason already.
fn set_condition(draft: &mut Draft<Deployment>, r#type: &str, state: &str, reason: &str, message: &str) {
    if draft.status.conditions.get(r#type).is_none_or(|found| found.status != state || found.reason != reason) {
        refresh_condition(draft, r#type, state, reason, message);
    }
}

fn refresh_condition(draft: &mut Draft<Deployment>, r#type: &str, state: &str, reason: &str, message: &str) {
    let (now, condition) = (Some(draft.workload.now), draft.status.conditions.entry(r#type));
    if condition.status != state {
        (condition.status, condition.last_transition_time) = (state.into(), now);
    }
    (condition.reason, condition.message, condition.last_update_time) = (reason.into(), message.into(), now);
}
