//! A workload's plan while it is being made.
//!
//! Every write in it lands only if the workload is still as the plan saw it, so no Pod is made for a workload that has
//! just been scaled down or deleted. That is why the workload's own status is written last.

use std::ops::{Deref, DerefMut};

use jiff::Timestamp;
use kicksled_apiserver::registry::{Registry, Write};
use kicksled_model::api::Resource;
use kicksled_store::Guard;

use super::{Manager, Workload};
use crate::framework::events::Event;
use crate::framework::writes::{delete_propagating, write_status};
use crate::{Entry, Plan, Refused};

/// How many objects one plan changes in one way. Its writes lead to the next plan, which takes up the rest.
pub(super) const MAX_BATCH: usize = 250;

/// An Event for each of a thousand Pods would double the writes, and nobody would read them.
const MAX_EVENTS: usize = 10;

pub(super) const REPLICA_FAILURE: &str = "ReplicaFailure";

/// It derefs to a copy of the workload, whose status and annotations are written if they end up different.
pub(super) struct Draft<'a, T> {
    pub workload: &'a Workload<'a, T>,
    pub registry: &'a Registry,
    pub max_pods: usize,
    /// What a webhook has just said, which no dry run could find out.
    pub refused: Option<&'a Refused>,
    object: T,
    plan: Plan,
    events: usize,
}

impl<T> Deref for Draft<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T> DerefMut for Draft<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.object
    }
}

impl<'a, T: Resource> Draft<'a, T> {
    pub(super) fn new(workload: &'a Workload<'a, T>, manager: &'a Manager, refused: Option<&'a Refused>) -> Self {
        let (registry, max_pods, object) = (&manager.registry, manager.max_pods, workload.object.clone());
        Self { workload, registry, max_pods, refused, object, plan: Plan::nothing(), events: 0 }
    }

    pub(super) fn write(&mut self, write: Write) {
        self.plan.writes.push(write.guarded(Guard::unchanged(self.workload.entry)));
    }

    /// Drafts writes that must land before the rest can be planned. `None` if there are any, to stop the plan.
    pub(super) fn write_first(&mut self, writes: impl Iterator<Item = Write>) -> Option<()> {
        let before = self.plan.writes.len();
        writes.take(MAX_BATCH).for_each(|write| self.write(write));
        (self.plan.writes.len() == before).then_some(())
    }

    /// A write, and an Event that lands only if the write does.
    pub(super) fn write_with_event(&mut self, write: Write, reason: &str, message: &str) {
        if self.events < MAX_EVENTS {
            self.events += 1;
            let mut event = self.event("Normal", reason, message);
            event.guards.extend(write.guards.iter().cloned());
            self.write(event.guarded(Guard::as_seen(self.workload.cluster, &write.key)));
        }
        self.write(write);
    }

    /// An Event about a change of status that this plan makes.
    pub(super) fn record_event(&mut self, r#type: &str, reason: &str, message: &str) {
        self.write(self.event(r#type, reason, message));
    }

    /// An Event about a state that may last, which is written once.
    pub(super) fn record_event_once(&mut self, r#type: &str, reason: &str, message: &str) {
        let Workload { kind, cluster, entry, now, .. } = *self.workload;
        let event = Event { r#type, reason, message, source: &self.source() };
        event.once(cluster, kind.type_name, entry, now).into_iter().for_each(|write| self.write(write));
    }

    pub(super) fn warn(&mut self, reason: &str, message: &str) {
        self.record_event_once("Warning", reason, message);
    }

    pub(super) fn delete(&mut self, kind: &str, child: &Entry) {
        let message = self.success_message(["delete", "Deleted"], kind, child.key.name());
        self.write_with_event(delete_propagating(child, "Background"), "SuccessfulDelete", &message);
    }

    /// Upstream's words for a child that was created or deleted, which programs match.
    pub(super) fn success_message(&self, [verb, done]: [&str; 2], kind: &str, name: &str) -> String {
        match (self.workload.kind.type_name, kind) {
            ("StatefulSet", _) => format!("{verb} {kind} {name} in StatefulSet {} successful", self.workload.name()),
            (_, "Job") => format!("{done} job {name}"),
            _ => format!("{done} pod: {name}"),
        }
    }

    /// Whether the time has come. If not, there will be another plan when it does.
    pub(super) fn has_reached(&mut self, time: Timestamp) -> bool {
        if time > self.workload.now {
            self.requeue_at(time);
        }
        time <= self.workload.now
    }

    pub(super) fn requeue_at(&mut self, time: Timestamp) {
        self.plan.requeue_at = Some(self.plan.requeue_at.map_or(time, |other| other.min(time)));
    }

    /// Says why Pods are missing, in a condition that is there only while they are.
    pub(super) fn report_creation(&mut self, outcome: Result<(), String>) {
        let Some(conditions) = self.object.conditions_mut() else { return };
        let Err(why) = outcome else { return conditions.remove(REPLICA_FAILURE) };
        let is_new = conditions.get(REPLICA_FAILURE).is_none_or(|failure| failure.message != why);
        conditions.set(REPLICA_FAILURE, true, Some(("FailedCreate", &why)), self.workload.now);
        if is_new {
            self.record_event("Warning", "FailedCreate", &format!("Error creating: {why}"));
        }
    }

    /// Says that a webhook undoes an update of a child, and drops every write but that of the status.
    pub(super) fn report_undone_update(&mut self, why: &str) {
        self.plan.writes.clear();
        self.warn("FailedUpdate", why);
        // The plan has removed the condition. The stored one is put back, since a new one would have a new time.
        let mut stored = self.workload.object.clone();
        if let Some((stored, conditions)) = stored.conditions_mut().zip(self.object.conditions_mut()) {
            let failure = stored.set(REPLICA_FAILURE, true, Some(("FailedUpdate", why)), self.workload.now);
            *conditions.entry(REPLICA_FAILURE) = failure.clone();
        }
    }

    pub(super) fn into_plan(mut self) -> Plan {
        self.plan.writes.extend(write_status(self.workload.entry, &self.workload.object, &self.object));
        self.plan
    }

    fn event(&self, r#type: &str, reason: &str, message: &str) -> Write {
        let Workload { kind, cluster, entry, now, .. } = *self.workload;
        Event { r#type, reason, message, source: &self.source() }.again(cluster, kind.type_name, entry, now)
    }

    fn source(&self) -> String {
        format!("{}-controller", self.workload.kind.controller)
    }
}
