//! A workload's plan while it is being made.
//!
//! Every write in it lands only if the workload is still as the plan saw it, so no Pod is made for a workload that has
//! just been scaled down or deleted. That is why the workload's own status is written last.

use jiff::Timestamp;
use kicksled_apiserver::admission::ADMISSION_POLICIES;
use kicksled_apiserver::registry::Write;
use kicksled_model::api::{Conditions, Resource};
use kicksled_model::well_known::CONTROLLER_MANAGER;
use kicksled_store::{Guard, Key};

use super::counts::after;
use super::{Manager, Workload};
use crate::framework::events::{Event, at_position};
use crate::framework::writes::{delete_propagating, write_status};
use crate::{Entry, Plan, Refused};

/// How many objects one plan changes in one way. Its writes lead to the next plan, which takes up the rest.
pub(super) const MAX_BATCH: usize = 250;

/// An Event for each of a thousand Pods would double the writes, and nobody would read them.
const MAX_EVENTS: usize = 10;

/// An admission policy may refuse a child because of a parameter of any kind, so no watch can tell when to try again.
const POLICY_RETRY_SECONDS: i64 = 5;

pub(super) const REPLICA_FAILURE: &str = "ReplicaFailure";

pub(super) struct Draft<'a> {
    pub workload: &'a Workload<'a>,
    pub manager: &'a Manager,
    /// What a webhook has just said, which no dry run could find out.
    pub refused: Option<&'a Refused>,
    plan: Plan,
    events: usize,
}

impl<'a> Draft<'a> {
    pub(super) fn new(workload: &'a Workload<'a>, manager: &'a Manager, refused: Option<&'a Refused>) -> Self {
        Self { workload, manager, refused, plan: Plan::nothing(), events: 0 }
    }

    /// `plan` is given a copy of the workload, whose status and annotations are written if they end up different. It
    /// returns `None` if it stops early, because the rest depends on the writes that it has drafted so far.
    pub(super) fn run<T: Resource>(mut self, plan: fn(&mut T, &mut Draft) -> Option<()>) -> Plan {
        let Workload { cluster, entry, now, .. } = *self.workload;
        let undone_update = self.refused.take_if(|refused| cluster.get(&refused.key).is_some());
        let stored = T::read(&entry.value);
        let mut object = stored.clone();
        plan(&mut object, &mut self);

        // If a webhook undoes an update of a child, the plan only says so.
        if let Some(Refused { why, .. }) = undone_update {
            self.plan.writes.clear();
            self.plan.together.clear();
            self.warn("FailedUpdate", why);
            // The plan has removed the condition. The stored one is put back, since a new one would have a new time.
            if let Some((stored, conditions)) = stored.clone().conditions_mut().zip(object.conditions_mut()) {
                let failure = stored.set(REPLICA_FAILURE, true, Some(("FailedUpdate", why)), now);
                *conditions.entry(REPLICA_FAILURE) = failure.clone();
            }
        }
        self.plan.writes.extend(write_status(entry, &stored, &object));
        self.plan.managed_by(CONTROLLER_MANAGER)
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

    /// The workload's status, which must change, lands only along with the write to this key. A quota may refuse that.
    pub(super) fn tie_status_to(&mut self, key: &Key) {
        self.plan.together = vec![key.clone(), self.workload.entry.key.clone()];
    }

    /// An Event about a change of status that this plan makes.
    pub(super) fn record_event(&mut self, r#type: &str, reason: &str, message: &str) {
        self.write(self.event(r#type, reason, message));
    }

    /// An Event about a state that may last, which is written once.
    pub(super) fn record_event_once(&mut self, r#type: &str, reason: &str, message: &str) {
        let Workload { kind, cluster, entry, now, .. } = *self.workload;
        let event = Event { r#type, reason, message, source: &self.source() };
        let now = at_position(now, self.plan.writes.len());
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
    pub(super) fn report_creation(&mut self, conditions: &mut Conditions, outcome: Result<usize, String>) {
        let Err(why) = outcome else { return conditions.remove(REPLICA_FAILURE) };
        if self.workload.cluster.count(ADMISSION_POLICIES) > 0 {
            self.requeue_at(after(self.workload.now, POLICY_RETRY_SECONDS));
        }
        // A quota's message has its usage, and a rise in that starts no plan. So the first one stays, as upstream.
        let is_over_quota = |message: &str| message.contains("exceeded quota: ");
        if is_over_quota(&why) && conditions.get(REPLICA_FAILURE).is_some_and(|it| is_over_quota(&it.message)) {
            return;
        }
        let is_new = conditions.get(REPLICA_FAILURE).is_none_or(|failure| failure.message != why);
        conditions.set(REPLICA_FAILURE, true, Some(("FailedCreate", &why)), self.workload.now);
        if is_new {
            self.record_event("Warning", "FailedCreate", &format!("Error creating: {why}"));
        }
    }

    fn event(&self, r#type: &str, reason: &str, message: &str) -> Write {
        let Workload { kind, cluster, entry, now, .. } = *self.workload;
        let now = at_position(now, self.plan.writes.len());
        Event { r#type, reason, message, source: &self.source() }.again(cluster, kind.type_name, entry, now)
    }

    fn source(&self) -> String {
        format!("{}-controller", self.workload.kind.controller)
    }
}
