//! A Deployment's status, which is what `kubectl rollout status` and `helm --wait` read.
//!
//! The condition `Progressing` doubles as a stopwatch. Its `lastUpdateTime` is set whenever the rollout gets further,
//! and the deadline runs from there.

use kicksled_model::{conditions, time};
use serde_json::{Value, json};

use super::sets::{Set, Sets};
use super::strategy;
use crate::workloads::fields::{after, condition, moment, number};
use crate::workloads::{Draft, Workload};

const PROGRESSING: &str = "Progressing";
const PAUSED: &str = "DeploymentPaused";
const FINISHED: &str = "NewReplicaSetAvailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";

pub(super) fn count_replicas(deployment: &Workload, sets: &Sets, draft: &mut Draft) {
    let available = sets.total(Set::available);
    draft.report([
        ("replicas", sets.total(|set| set.reported("replicas"))),
        ("updatedReplicas", sets.new.as_ref().map_or(0, |new| new.reported("replicas"))),
        ("readyReplicas", sets.total(|set| set.reported("readyReplicas"))),
        ("availableReplicas", available),
        ("unavailableReplicas", (sets.total(Set::size) - available).max(0)),
    ]);
    if available >= strategy::fewest_available(deployment) {
        note(draft, "Available", "True", "MinimumReplicasAvailable", "Enough replicas are available");
    } else {
        note(draft, "Available", "False", "MinimumReplicasUnavailable", "Too few replicas are available");
    }
    let mut failures = sets.all().rev().map(|set| condition(&set.tree["status"], "ReplicaFailure"));
    match failures.find(|failure| !failure.is_null()) {
        Some(failure) => {
            let mut copy = failure.clone();
            copy["lastUpdateTime"] = failure["lastTransitionTime"].clone();
            conditions::put(&mut draft.status, copy);
        }
        None => conditions::remove(&mut draft.status, "ReplicaFailure"),
    }
}

pub(super) fn is_complete(deployment: &Workload, status: &Value) -> bool {
    let counts = ["replicas", "updatedReplicas", "availableReplicas"];
    counts.iter().all(|field| number(&status[field]) == deployment.replicas())
}

/// Says whether the rollout has finished, got further or run out of time. The replicas must have been counted.
pub(super) fn judge(deployment: &Workload, sets: &Sets, draft: &mut Draft) {
    let Some(deadline) = deadline(deployment) else { return conditions::remove(&mut draft.status, PROGRESSING) };
    let subject = sets.new.as_ref().map_or("The Deployment".to_owned(), |new| format!("ReplicaSet {}", new.name()));
    if condition(&draft.status, PROGRESSING).is_null() {
        note(draft, PROGRESSING, "True", "FoundNewReplicaSet", &format!("{subject} has the current template"));
    }
    let old_replicas = |status: &Value| number(&status["replicas"]) - number(&status["updatedReplicas"]);
    // Pods that fail after a rollout has finished do not start it again.
    if condition(&draft.status, PROGRESSING)["reason"] == FINISHED && old_replicas(&draft.status) == 0 {
        return;
    }
    let has_grown = |field: &str| number(&draft.status[field]) > number(&deployment.status[field]);
    if sets.new.is_some() && is_complete(deployment, &draft.status) {
        note(draft, PROGRESSING, "True", FINISHED, &format!("{subject} is rolled out"));
    } else if ["updatedReplicas", "readyReplicas", "availableReplicas"].into_iter().any(has_grown)
        || old_replicas(&draft.status) < old_replicas(&deployment.status)
    {
        renew(draft, PROGRESSING, "True", "ReplicaSetUpdated", &format!("{subject} is being rolled out"));
    }

    let progress = condition(&draft.status, PROGRESSING);
    let since = moment(&progress["lastUpdateTime"]).filter(|_| progress["reason"] != FINISHED);
    // The stored time has lost its fraction of a second.
    if since.is_some_and(|since| draft.has_reached(after(since, deadline + 1))) {
        note(draft, PROGRESSING, "False", TIMED_OUT, &format!("{subject} has made no progress for {deadline} seconds"));
    }
}

/// The stopwatch does not run during a pause, and starts afresh after it.
pub(super) fn note_pause(is_paused: bool, draft: &mut Draft) {
    let reason = &condition(&draft.status, PROGRESSING)["reason"];
    if is_paused && reason != TIMED_OUT {
        note_progress(draft, "Unknown", PAUSED, "The rollout is paused");
    } else if !is_paused && reason == PAUSED {
        note_progress(draft, "Unknown", "DeploymentResumed", "The rollout has been resumed");
    }
}

pub(super) fn note_creation(name: &str, draft: &mut Draft) {
    if deadline(draft.workload).is_some() {
        renew(draft, PROGRESSING, "True", "NewReplicaSetCreated", &format!("ReplicaSet {name} was created"));
    }
}

pub(super) fn note_refusal(why: &str, draft: &mut Draft) {
    draft.warn("ReplicaSetCreateError", why);
    note_progress(draft, "False", "ReplicaSetCreateError", why);
}

/// The largest number means that there is none.
fn deadline(deployment: &Workload) -> Option<i64> {
    deployment.spec["progressDeadlineSeconds"].as_i64().filter(|seconds| *seconds < i32::MAX.into())
}

fn note_progress(draft: &mut Draft, state: &str, reason: &str, message: &str) {
    if deadline(draft.workload).is_some() {
        note(draft, PROGRESSING, state, reason, message);
    }
}

/// Sets a condition, unless it has this state and reason already.
fn note(draft: &mut Draft, r#type: &str, state: &str, reason: &str, message: &str) {
    let found = condition(&draft.status, r#type);
    if found["status"] != state || found["reason"] != reason {
        renew(draft, r#type, state, reason, message);
    }
}

fn renew(draft: &mut Draft, r#type: &str, state: &str, reason: &str, message: &str) {
    let (found, now) = (condition(&draft.status, r#type), Value::from(time::seconds(draft.workload.now)));
    let changed = if found["status"] == state { &found["lastTransitionTime"] } else { &now };
    let new = json!({
        "type": r#type, "status": state, "reason": reason, "message": message,
        "lastUpdateTime": now, "lastTransitionTime": changed,
    });
    conditions::put(&mut draft.status, new);
}
