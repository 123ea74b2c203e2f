//! Pausing a subscriber, and stepping it one plan at a time.
//!
//! A paused subscriber goes on reading and planning, but carries nothing out. It offers the first thing that it would
//! do as a [`PlannedStep`], and offers it afresh whenever a change affects it. So whoever holds the [`PauseGate`] can show the plan
//! before it happens, and a step never carries out a plan that has gone stale.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::{Notify, oneshot, watch};

use crate::{Change, Key, Revision};

/// What a paused subscriber would do next or, after a step, what it did.
pub struct PlannedStep<V> {
    /// What it has been planning for.
    pub subjects: Vec<Key>,
    /// The changes that made it look.
    pub causes: Vec<Revision>,
    /// Its writes. Until they are made, their revisions and times mean nothing.
    pub changes: Vec<Arc<Change<V>>>,
    /// What it does outside the log, in words; and after a step, why a write was refused.
    pub acts: Vec<String>,
}

/// Pauses one subscriber, and steps it. Cheap to clone.
#[derive(Clone)]
pub struct PauseGate<V> {
    state: watch::Sender<State<V>>,
    wake: Arc<Notify>,
}

struct State<V> {
    is_on: bool,
    /// What the subscriber found when it last looked, which it does only while it has nothing under way.
    was_on: bool,
    planned_step: Option<Arc<PlannedStep<V>>>,
    steps: VecDeque<Permit<V>>,
}

/// Permission to carry out one plan.
pub struct Permit<V>(oneshot::Sender<PlannedStep<V>>);

impl<V> Permit<V> {
    /// Tells whoever asked for the step what came of it.
    pub fn done(self, result: PlannedStep<V>) {
        // Whoever asked for the step may have hung up.
        drop(self.0.send(result));
    }
}

impl<V> PauseGate<V> {
    pub(crate) fn new(wake: Arc<Notify>) -> Self {
        let state = State { is_on: false, was_on: false, planned_step: None, steps: VecDeque::new() };
        Self { state: watch::Sender::new(state), wake }
    }

    /// Pauses or resumes. Returns once the subscriber knows, so after a pause nothing of its is still under way.
    pub async fn set(&self, is_on: bool) {
        self.state.send_modify(|state| {
            state.is_on = is_on;
            if !is_on {
                state.steps.clear();
            }
        });
        self.wake.notify_one();
        drop(self.state.subscribe().wait_for(|state| state.was_on == state.is_on).await);
    }

    pub fn is_on(&self) -> bool {
        self.state.borrow().is_on
    }

    /// What the paused subscriber has offered to do.
    pub fn planned_step(&self) -> Option<Arc<PlannedStep<V>>> {
        self.state.borrow().planned_step.clone()
    }

    /// Lets one plan be carried out, and returns what came of it. `None` if there was none, or no pause.
    pub async fn step(&self) -> Option<PlannedStep<V>> {
        let (reply, result) = oneshot::channel();
        self.state.send_modify(|state| state.steps.extend(state.is_on.then_some(Permit(reply))));
        self.wake.notify_one();
        result.await.ok()
    }

    /// For the subscriber: whether it is on. If that is new to it, `on_change` is called before anyone learns that it knows.
    pub(crate) fn acknowledge(&self, on_change: impl FnOnce()) -> bool {
        let mut is_on = false;
        self.state.send_if_modified(|state| {
            is_on = state.is_on;
            let has_changed = std::mem::replace(&mut state.was_on, is_on) != is_on;
            if has_changed {
                state.planned_step = None;
                on_change();
            }
            has_changed
        });
        is_on
    }

    pub(crate) fn is_offer_waiting(&self) -> bool {
        let state = self.state.borrow();
        state.planned_step.is_some() && state.steps.is_empty()
    }

    pub(crate) fn offer(&self, planned_step: Option<PlannedStep<V>>) -> Option<Permit<V>> {
        let mut permit = None;
        self.state.send_modify(|state| {
            // A step that nobody waits for any more must not happen later, by surprise.
            state.steps.retain(|step| planned_step.is_some() && !step.0.is_closed());
            permit = state.steps.pop_front();
            state.planned_step = planned_step.filter(|_| permit.is_none()).map(Arc::new);
        });
        permit
    }
}
