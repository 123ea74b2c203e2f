//! A Deployment's status, which is what `kubectl rollout status` and `helm --wait` read.
//!
//! The condition `Progressing` also times the rollout. Its `lastUpdateTime` is set whenever the rollout gets further,
//! and the deadline runs from there.

use kicksled_model::api::{Condition, DeploymentStatus};

use super::sets::Set;
use super::{Rollout, strategy};
use crate::workloads::counts::{after, clamp32};
use crate::workloads::draft::REPLICA_FAILURE;

const PROGRESSING: &str = "Progressing";
const PAUSED: &str = "DeploymentPaused";
const FINISHED: &str = "NewReplicaSetAvailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";

impl Rollout<'_, '_> {
    pub(super) fn count_replicas(&mut self) {
        let available = self.total(Set::available);
        self.deployment.status = DeploymentStatus {
            observed_generation: self.deployment.metadata.generation,
            replicas: clamp32(self.total(|set| set.object.status.replicas.into())),
            updated_replicas: self.new.as_ref().map_or(0, |new| new.object.status.replicas),
            ready_replicas: clamp32(self.total(|set| set.object.status.ready_replicas.into())),
            available_replicas: clamp32(available),
            unavailable_replicas: clamp32(self.total(Set::size) - available),
            ..std::mem::take(&mut self.deployment.status)
        };
        if available >= strategy::min_available(self.deployment) {
            self.set_condition("Available", "True", "MinimumReplicasAvailable", "Enough replicas are available");
        } else {
            self.set_condition("Available", "False", "MinimumReplicasUnavailable", "Too few replicas are available");
        }
        let failure = self.all().rev().find_map(|set| set.object.status.conditions.get(REPLICA_FAILURE));
        match failure.map(|it| Condition { last_update_time: it.last_transition_time, ..it.clone() }) {
            Some(failure) => *self.deployment.status.conditions.entry(REPLICA_FAILURE) = failure,
            None => self.deployment.status.conditions.remove(REPLICA_FAILURE),
        }
    }

    pub(super) fn is_complete(&self) -> bool {
        let DeploymentStatus { replicas, updated_replicas, available_replicas, .. } = self.deployment.status;
        [replicas, updated_replicas, available_replicas] == [clamp32(strategy::replicas(self.deployment)); 3]
    }

    /// Says whether the rollout has finished, got further or run out of time. The replicas must have been counted.
    pub(super) fn report_progress(&mut self, before: &DeploymentStatus) {
        let Some(deadline) = self.deadline() else { return self.deployment.status.conditions.remove(PROGRESSING) };
        let subject = self.new.as_ref().map_or("The Deployment".to_owned(), |new| format!("ReplicaSet {}", new.name()));
        if self.deployment.status.conditions.get(PROGRESSING).is_none() {
            self.set_progressing("True", "FoundNewReplicaSet", &format!("{subject} has the current template"));
        }
        let now = &self.deployment.status;
        let old_replicas = |status: &DeploymentStatus| status.replicas.saturating_sub(status.updated_replicas);
        // Pods that fail after a rollout has finished do not start it again.
        if self.progress_reason() == FINISHED && old_replicas(now) == 0 {
            return;
        }
        if self.new.is_some() && self.is_complete() {
            self.set_progressing("True", FINISHED, &format!("{subject} is rolled out"));
        } else if now.updated_replicas > before.updated_replicas
            || now.ready_replicas > before.ready_replicas
            || now.available_replicas > before.available_replicas
            || old_replicas(now) < old_replicas(before)
        {
            self.note_progress("ReplicaSetUpdated", &format!("{subject} is being rolled out"));
        }

        let progress = self.deployment.status.conditions.get(PROGRESSING).filter(|it| it.reason != FINISHED);
        let since = progress.and_then(|progress| progress.last_update_time);
        // The stored time has lost its fraction of a second.
        if since.is_some_and(|since| self.draft.has_reached(after(since, deadline + 1))) {
            self.set_progressing("False", TIMED_OUT, &format!("{subject} has made no progress for {deadline} seconds"));
        }
    }

    /// The deadline does not run during a pause, and starts afresh after it.
    pub(super) fn report_pause(&mut self, is_paused: bool) {
        if is_paused && self.progress_reason() != TIMED_OUT {
            self.set_progressing("Unknown", PAUSED, "The rollout is paused");
        } else if !is_paused && self.progress_reason() == PAUSED {
            self.set_progressing("Unknown", "DeploymentResumed", "The rollout has been resumed");
        }
    }

    /// Starts the deadline afresh, if there is one.
    pub(super) fn note_progress(&mut self, reason: &str, message: &str) {
        if self.deadline().is_some() {
            self.refresh_condition(PROGRESSING, "True", reason, message);
        }
    }

    pub(super) fn set_progressing(&mut self, state: &str, reason: &str, message: &str) {
        if self.deadline().is_some() {
            self.set_condition(PROGRESSING, state, reason, message);
        }
    }

    fn progress_reason(&self) -> &str {
        self.deployment.status.conditions.get(PROGRESSING).map_or("", |progress| &progress.reason)
    }

    /// The largest number means that there is none.
    fn deadline(&self) -> Option<i64> {
        self.deployment.spec.progress_deadline_seconds.filter(|seconds| *seconds < i32::MAX).map(i64::from)
    }

    /// Sets a condition, unless it has this state and reason already.
    fn set_condition(&mut self, r#type: &str, state: &str, reason: &str, message: &str) {
        if self.deployment.status.conditions.get(r#type).is_none_or(|it| it.status != state || it.reason != reason) {
            self.refresh_condition(r#type, state, reason, message);
        }
    }

    fn refresh_condition(&mut self, r#type: &str, state: &str, reason: &str, message: &str) {
        let (now, condition) = (Some(self.draft.workload.now), self.deployment.status.conditions.entry(r#type));
        if condition.status != state {
            (condition.status, condition.last_transition_time) = (state.into(), now);
        }
        (condition.reason, condition.message, condition.last_update_time) = (reason.into(), message.into(), now);
    }
}
