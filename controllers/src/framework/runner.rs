//! One controller's queue, retries and timers, as three steps with no I/O: [`Runner::observe`] the log,
//! [`Runner::plan`] a dirty key, and [`Runner::finish`] once its commits have been answered.
//!
//! The runner's state is only ever a list of things to look at. Losing it, or falling behind the history, is repaired by
//! listing everything again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use fastrand::Rng;
use jiff::Timestamp;
use kicksled_apiserver::Stop;
use kicksled_apiserver::registry::{Registry, Request, Write};
use kicksled_model::Object;
use kicksled_store::{Activity, Bookmark, Key, Origin, Outcome, Prefix, Revision, Transaction, blocking_work};

use super::controller::{Accepted, Events, transactions};
use super::events::EVENTS;
use super::failures::{Failures, PlanError};
use super::panics::PanicSafeController;
use super::repeats::{Creation, Repeats};
use super::timers::Timers;
use super::{mutation, refusal};
use crate::{Controller, Entry, Refused, Snapshot};

/// Decides when one controller plans which key.
pub struct Runner {
    controller: Arc<PanicSafeController>,
    /// How far the log has been read.
    read: Option<Revision>,
    has_listed: bool,
    /// Each dirty key, with the changes that made it so.
    dirty: BTreeMap<Key, Vec<Revision>>,
    /// The same keys, longest waiting first.
    queue: VecDeque<Key>,
    /// The first of them, if it has been planned and nothing has marked it dirty since.
    put_back: Option<Key>,
    /// Keys whose last plan is waiting for a webhook. If they are dirty, they join the queue once it has finished.
    in_flight: BTreeSet<Key>,
    timers: Timers,
    /// When it last observed the log.
    observed_at: Timestamp,
    failing: Failures,
    repeats: Repeats,
}

/// A planned key, whose writes have not been answered yet.
pub struct Attempt {
    pub(super) key: Key,
    pub(super) causes: Vec<Revision>,
    /// How many of the outcomes are its own.
    pub(super) writes: usize,
    /// Its writes, not yet prepared, if any of them needs a [webhook](super::admission).
    pub(super) awaiting: Vec<Request>,
    /// The keys of the writes that form one transaction.
    pub(super) together: Vec<Key>,
    pub(super) events: Events,
    requeue_at: Option<Timestamp>,
    pub(super) error: Option<PlanError>,
    /// Whether its only cause is what the key's last attempt wrote before it failed.
    pub(super) is_self_triggered: bool,
    /// What it creates through mutating webhooks, for as long as that may yet land.
    pub(super) creation: Option<Creation>,
    /// Whether the same has been [created too often](super::repeats).
    pub(super) is_repeating: bool,
}

impl Attempt {
    fn new(key: Key, causes: Vec<Revision>) -> Self {
        let (writes, awaiting, together, events, requeue_at, error, is_self_triggered, creation, is_repeating) =
            Default::default();
        Self {
            key,
            causes,
            writes,
            awaiting,
            together,
            events,
            requeue_at,
            error,
            is_self_triggered,
            creation,
            is_repeating,
        }
    }
}

impl Runner {
    pub fn new(controller: Arc<dyn Controller>) -> Self {
        let controller = Arc::new(PanicSafeController::new(controller));
        let (read, has_listed, dirty, queue, put_back, in_flight, timers, observed_at, failing, repeats) =
            Default::default();
        Self { controller, read, has_listed, dirty, queue, put_back, in_flight, timers, observed_at, failing, repeats }
    }

    /// It starts by listing everything, but the changes after this revision still count as the causes of its writes.
    pub(super) fn with_causes_after(self, revision: Revision) -> Self {
        Self { read: Some(revision), ..self }
    }

    /// Passes over changes that it does not watch, so it does not matter if they have been compacted.
    pub(super) fn skip(&mut self, bookmark: Bookmark) {
        self.read = self.read.map(|read| bookmark.advance(read));
    }

    /// Marks dirty the keys that the new changes map to, and those whose time has come.
    pub fn observe(&mut self, cluster: &Snapshot, now: Timestamp) {
        blocking_work(cluster.backlog(self.read.filter(|_| self.has_listed)), || self.catch_up(cluster, now));
        if now < std::mem::replace(&mut self.observed_at, now) {
            // The clock has been set back, so a timer that was to wait a few seconds could wait for hours.
            Vec::from_iter(self.timers.keys().cloned()).into_iter().for_each(|key| self.mark(key, None));
        }
        self.repeats.expire(now);
        while let Some(key) = self.timers.take_due(now) {
            self.mark(key, None);
        }
    }

    fn catch_up(&mut self, cluster: &Snapshot, now: Timestamp) {
        let controller = self.controller.clone();
        let changes = self.read.and_then(|read| cluster.changes_after(read).ok());
        if changes.is_none() || !self.has_listed {
            self.list_everything(cluster, now);
        }
        for change in changes.into_iter().flatten() {
            for key in controller.keys(|watches| watches.keys_for_change(cluster, change)) {
                self.mark(key, Some(change.revision));
            }
            if self.has_failures() && refusal::may_lift_limit(change) {
                let scope = change.key.scope();
                let is_affected = |key: &&Key| scope.is_empty() || ["", scope].contains(&key.scope());
                for key in Vec::from_iter(self.failing.keys().filter(is_affected).cloned()) {
                    self.mark(key, Some(change.revision));
                }
            }
        }
        if !self.has_listed {
            // These are due to the start itself, whatever else has touched them.
            self.dirty.extend(controller.watches.initial_keys().iter().map(|key| (key.clone(), Vec::new())));
        }
        (self.read, self.has_listed) = (Some(cluster.revision()), true);
    }

    fn list_everything(&mut self, cluster: &Snapshot, now: Timestamp) {
        let controller = self.controller.clone();
        let keys_for = |entry: &Entry| controller.keys(|watches| watches.keys_for(cluster, entry));
        let keys = controller.watches.listed(cluster).flat_map(keys_for);
        keys.chain(controller.watches.initial_keys().iter().cloned()).for_each(|key| self.mark(key, None));

        // Debug builds check that the watches which are listed at start leave nothing out.
        let plan = |key: &Key| controller.call("plan", |it| it.plan(cluster, key, now).within_open_namespaces(cluster));
        let is_missed = |key: &Key| !self.dirty.contains_key(key) && plan(key).is_ok_and(|it| !it.writes.is_empty());
        let all_keys = || cluster.under(&Prefix::everything()).flat_map(|entry| keys_for(entry));
        debug_assert_eq!(all_keys().find(is_missed), None, "{} misses a key at start", self.name());
    }

    fn name(&self) -> &'static str {
        self.controller.controller.name()
    }

    /// Has a key planned, on account of a change if there is one.
    pub fn mark(&mut self, key: Key, cause: Option<Revision>) {
        self.put_back.take_if(|held| *held == key);
        let causes = self.dirty.entry(key).or_insert_with_key(|key| {
            if !self.in_flight.contains(key) {
                self.queue.push_back(key.clone());
            }
            Vec::new()
        });
        if let Some(cause) = cause {
            Origin::note(causes, cause);
        }
    }

    /// Plans the key that has waited longest, and takes its writes through the registry. The caller must
    /// [finish](Runner::finish) its attempts before it observes again, so that a key's next plan sees its last writes.
    /// Only an attempt that awaits a webhook may stay in flight for longer, and its key is not planned meanwhile.
    pub fn plan(
        &mut self,
        registry: &Registry,
        cluster: &Snapshot,
        now: Timestamp,
        random: &mut Rng,
    ) -> Option<(Attempt, Vec<Transaction<Object>>)> {
        self.put_back = None;
        let key = self.queue.pop_front()?;
        let causes = self.dirty.remove(&key).unwrap_or_default();
        let origin = Origin { causes: causes.clone(), ..Origin::new(self.name()) };
        let (mut attempt, mut accepted) = (Attempt::new(key, causes), Accepted::new());
        attempt.is_self_triggered = self.failing.is_self_triggered(&attempt.key, &attempt.causes);

        let planned = self.controller.call("plan", |controller| {
            let plan = controller.plan(cluster, &attempt.key, now).within_open_namespaces(cluster);
            (attempt.requeue_at, attempt.together, attempt.events) = (plan.requeue_at, plan.together, plan.events);
            let (mut requests, mut refused) = (Vec::new(), None);
            for write in plan.writes {
                match request(registry, cluster, write, origin.clone()) {
                    Ok(request) => requests.push(request),
                    Err(why) => attempt.error = Some(PlanError::Failed(why)),
                }
            }
            for request in &requests {
                match registry.prepare(cluster, request, now, random) {
                    Ok(prepared) => accepted.push((request.write.key.clone(), prepared.transaction)),
                    Err(Stop::NeedsWebhooks(_)) => {
                        accepted.clear();
                        if mutation::is_possible(cluster) {
                            attempt.creation = Creation::of(cluster, &attempt.key, &requests);
                        }
                        attempt.awaiting = requests;
                        return;
                    }
                    Err(Stop::Denied(error)) if refusal::is_forbidden(&error) => {
                        let (key, why) = (request.write.key.clone(), error.to_string());
                        // An Event that goes with other writes is not worth holding those up for.
                        if key.collection() != EVENTS || attempt.together.contains(&key) {
                            refused.get_or_insert(Refused { key, why, is_mutation: false, is_forbidden: true });
                        }
                    }
                    Err(error) => attempt.error = Some(PlanError::Failed(error.to_string())),
                }
            }
            let Some(refused) = refused else { return };
            let why = format!("{}: {}", refused.key, refused.why);
            refusal::drop_reports(&mut accepted, &attempt.key);
            // A report describes the cluster, so it is left to the next attempt if this one is about to change that.
            if accepted.iter().any(|(key, transaction)| transaction.is_some() && !attempt.together.contains(key)) {
                return attempt.error = Some(PlanError::Failed(why));
            }
            // A refusal may name a generated name. To report one that the last report led to would never end.
            let is_due = !(attempt.is_self_triggered && self.failing.is_reported(&attempt.key));
            let report = refusal::report(controller, registry, cluster, &attempt.key, &refused, now);
            attempt.requeue_at = report.as_ref().and_then(|report| report.requeue_at);
            let report = report.filter(|_| is_due).unwrap_or_default();
            let (together, mut prepared) = (report.together.clone(), Accepted::new());
            accepted.clear();
            for request in refusal::requests(registry, cluster, report, &origin) {
                match registry.prepare(cluster, &request, now, random) {
                    Ok(it) => prepared.push((request.write.key, it.transaction)),
                    Err(Stop::NeedsWebhooks(_)) => return attempt.awaiting = requests,
                    Err(error) => tracing::debug!("{} is not written: {error}", request.write.key),
                }
            }
            (accepted, attempt.together) = (prepared, together);
            attempt.error.get_or_insert(PlanError::Reported(why));
        });
        if let Err(why) = planned {
            accepted.clear();
            attempt.error = Some(PlanError::Panicked(why));
        }
        attempt.is_repeating =
            attempt.creation.is_some_and(|it| self.repeats.is_at_limit(cluster, &attempt.key, &origin, it));
        if !attempt.awaiting.is_empty() {
            self.in_flight.insert(attempt.key.clone());
        }
        let transactions = transactions(accepted, &attempt.together, &attempt.events);
        Some((Attempt { writes: transactions.iter().map(|it| it.writes.len()).sum(), ..attempt }, transactions))
    }

    /// Forgets a plan that is not to be carried out. Its key is the next to be planned again.
    pub(super) fn put_back(&mut self, attempt: Attempt) {
        self.in_flight.remove(&attempt.key);
        self.queue.push_front(attempt.key.clone());
        self.dirty.insert(attempt.key.clone(), attempt.causes);
        self.put_back = Some(attempt.key);
    }

    /// Forgets the attempts that are in flight. Their keys are planned again.
    pub(super) fn cancel_in_flight(&mut self) {
        for key in std::mem::take(&mut self.in_flight) {
            self.dirty.entry(key.clone()).or_default();
            self.queue.push_back(key);
        }
    }

    /// Ends every back-off, since what made the plans fail may have changed.
    pub(super) fn retry_now(&mut self) {
        self.repeats = Repeats::default();
        for key in Vec::from_iter(self.failing.keys().chain(&self.in_flight).cloned()) {
            self.mark(key, None);
        }
    }

    pub(super) fn has_failures(&self) -> bool {
        self.failing.keys().next().is_some()
    }

    /// Whether its next plan would be the one that was put back.
    pub(super) fn would_repeat_itself(&self) -> bool {
        self.put_back.is_some()
    }

    /// Takes the outcomes of the attempts' commits, in the order that they were planned in.
    pub fn finish(&mut self, attempts: Vec<Attempt>, mut outcomes: &[Outcome<Object>], now: Timestamp) {
        for attempt in attempts {
            let own = outcomes.split_off(..attempt.writes).unwrap_or_default();
            self.finish_one(attempt, own, now);
        }
    }

    fn finish_one(&mut self, attempt: Attempt, outcomes: &[Outcome<Object>], now: Timestamp) {
        if self.in_flight.remove(&attempt.key) && self.dirty.contains_key(&attempt.key) {
            self.queue.push_back(attempt.key.clone());
        }
        if let Some(creation) = attempt.creation {
            self.repeats.note(&attempt.key, creation, now);
        }
        let refusals = || outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        let refusal = || refusals().find(|it| !it.is_lost_race()).map(|it| PlanError::Failed(it.to_string()));
        if let Some(error) = attempt.error.or_else(refusal) {
            if let PlanError::Panicked(why) = &error {
                self.controller.note(why);
            }
            let wrote = outcomes.iter().flatten().map(|change| change.revision).collect();
            let asked = attempt.requeue_at.filter(|time| *time > now && matches!(error, PlanError::Reported(_)));
            let pause = self.failing.note(self.name(), &attempt.key, error, wrote);
            return self.timers.set(&attempt.key, now.checked_add(pause).into_iter().chain(asked).min());
        }
        self.failing.forget(&attempt.key);
        self.timers.set(&attempt.key, attempt.requeue_at);
        if refusals().next().is_some() {
            // Another write came first. That is no failure, and the newer state is there to be read at once.
            self.mark(attempt.key.clone(), None);
            attempt.causes.into_iter().for_each(|cause| self.mark(attempt.key.clone(), Some(cause)));
        }
    }

    /// What remains to be done about all that has been observed.
    pub fn activity(&self) -> Activity {
        match self.failing.first_awaited() {
            Some(why) => Activity::Failing(why),
            None if self.has_dirty_keys() || !self.in_flight.is_empty() => Activity::Busy,
            None => Activity::Idle,
        }
    }

    /// Whether there is a key that can be planned now.
    pub fn has_dirty_keys(&self) -> bool {
        !self.queue.is_empty()
    }

    /// When [`observe`](Runner::observe) will next find work, if nothing changes before.
    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.earliest()
    }

    /// What the controller first panicked with, if it ever has.
    pub fn first_panic(&self) -> Option<&str> {
        self.controller.first_panic.get().map(String::as_str)
    }
}

/// How many writes a controller would make now on account of one object, or why it cannot make them.
pub fn pending_writes(
    controller: &Arc<dyn Controller>,
    registry: &Registry,
    cluster: &Snapshot,
    entry: &Entry,
    now: Timestamp,
) -> Result<usize, String> {
    let (mut runner, mut writes) = (Runner::new(controller.clone()), 0);
    // The controller's own runner logs its panics.
    runner.controller.first_panic.get_or_init(String::new);
    let watches = &runner.controller.watches;
    let keys = |_: &dyn Controller| [&watches.keys_for(cluster, entry), watches.initial_keys()].concat();
    runner.controller.call("watch", keys)?.into_iter().for_each(|key| runner.mark(key, None));
    while let Some((attempt, _)) = runner.plan(registry, cluster, now, &mut Rng::with_seed(0)) {
        if let Some(error) = attempt.error {
            return Err(error.why().to_owned());
        }
        writes += attempt.writes + attempt.awaiting.len();
    }
    Ok(writes)
}

/// A write as the registry takes it, with its kind.
pub(crate) fn request(
    registry: &Registry,
    cluster: &Snapshot,
    write: Write,
    origin: Origin,
) -> Result<Request, String> {
    let collection = write.key.collection();
    let kind = registry.catalog().at(cluster).by_collection(collection);
    Ok(Request::new(kind.ok_or_else(|| format!("{collection} are not served"))?, write, origin))
}
