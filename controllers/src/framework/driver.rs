//! Steps a [`Runner`] against a live store, and tells the settle barrier its status.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use fastrand::Rng;
use futures_util::FutureExt;
use jiff::Timestamp;
use kicksled_apiserver::Api;
use kicksled_model::Object;
use kicksled_model::well_known::{MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use kicksled_store::{Activity, Outcome, PlannedStep, Revision, Subscriber, blocking_work};
use tokio::task::coop::consume_budget;
use tokio::task::yield_now;

use super::admission::PendingAdmissions;
use super::clock::sleep_until;
use super::failures::back_off;
use super::panics::describe;
use super::refusal::LIMITS;
use crate::{Attempt, Controller, Runner, Snapshot};

/// This many keys are planned from one snapshot, and share one sync.
const MAX_KEYS_IN_A_BATCH: usize = 256;

/// No further key joins a batch of this many commits, so that a few large plans do not hold up other writers.
const MAX_COMMITS_IN_A_BATCH: usize = 512;

/// Runs a controller until the future is dropped. If the driver itself panics, a new one starts by looking at everything.
pub async fn run(controller: Arc<dyn Controller>, api: Api, mut subscriber: Subscriber<Object>) {
    let mut crashes = 0;
    loop {
        let Err(panic) = AssertUnwindSafe(drive(&controller, &api, &mut subscriber)).catch_unwind().await;
        let why = describe("driver", &*panic);
        if crashes == 0 {
            tracing::error!("{} has a bug, and is started again: {why}", controller.name());
        }
        subscriber.report(Revision::default(), Activity::Failing(why));
        tokio::time::sleep(back_off(crashes).unsigned_abs()).await;
        crashes = crashes.saturating_add(1);
    }
}

async fn drive(controller: &Arc<dyn Controller>, api: &Api, subscriber: &mut Subscriber<Object>) -> Infallible {
    let runner = Runner::new(controller.clone()).with_causes_after(subscriber.joined());
    let watches = controller.watches();
    // A change to a webhook's configuration ends every back-off.
    let watched = watches.collections().map(|it| [&it[..], &[MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS]].concat());
    let subscription = Subscription { watched, required: watches.required, is_dormant: false, watches_limits: false };
    subscription.apply(subscriber);
    let admissions = PendingAdmissions::new(controller.clone(), api.clone());
    Driver { runner, api, subscriber, subscription, random: Rng::new(), admissions }.run().await
}

/// The collections whose changes wake a controller.
struct Subscription {
    /// `None` stands for all of them.
    watched: Option<Vec<&'static str>>,
    required: Option<&'static str>,
    /// Whether the required collection is empty, and so is the only one that is watched.
    is_dormant: bool,
    /// Whether a plan has failed, so that it also watches the limits that may be the cause.
    watches_limits: bool,
}

impl Subscription {
    fn apply(&self, subscriber: &Subscriber<Object>) {
        match (self.required.filter(|_| self.is_dormant), &self.watched) {
            (Some(required), _) => subscriber.watch_only(&[required]),
            (None, Some(watched)) if self.watches_limits => subscriber.watch_only(&[watched, &LIMITS[..]].concat()),
            (None, Some(watched)) => subscriber.watch_only(watched),
            (None, None) => subscriber.watch_all(),
        }
    }
}

struct Driver<'a> {
    runner: Runner,
    api: &'a Api,
    subscriber: &'a mut Subscriber<Object>,
    subscription: Subscription,
    random: Rng,
    admissions: PendingAdmissions,
}

impl Driver<'_> {
    async fn run(mut self) -> Infallible {
        loop {
            while let Some(Some((attempt, outcomes))) = self.admissions.next().now_or_never() {
                self.finish(vec![attempt], &outcomes);
            }
            let (is_paused, hints) = (self.subscriber.is_paused(), self.subscriber.take_hints());
            if is_paused {
                self.admissions.cancel_in_flight(&mut self.runner).await;
            }
            let (cluster, now) = (self.subscriber.snapshot(), Timestamp::now());
            // A limit may have been lifted between a refusal and the start of the watch on limits.
            if !self.runner.has_failures() {
                self.runner.skip(self.subscriber.bookmark());
            }
            self.runner.observe(&cluster, now);
            self.admissions.retry_if_webhooks_changed(&cluster, &mut self.runner);
            hints.into_iter().for_each(|key| self.runner.mark(key, None));
            if self.subscription.required.is_some_and(|it| (cluster.count(it) == 0) != self.subscription.is_dormant) {
                self.subscription.is_dormant ^= true;
                self.subscription.apply(self.subscriber);
                // The plans must see what has changed since this snapshot, which was not being watched.
                continue;
            }
            if self.runner.has_failures() != self.subscription.watches_limits {
                self.subscription.watches_limits ^= true;
                self.subscription.apply(self.subscriber);
                // A limit may have been lifted since this snapshot, while it was not being watched.
                continue;
            }

            let activity = if is_paused {
                let Some(activity) = self.offer_next(&cluster, now).await else { continue };
                activity
            } else if self.runner.has_dirty_keys() {
                self.work(&cluster, now).await;
                continue;
            } else {
                self.runner.activity()
            };
            self.subscriber.report(cluster.revision(), activity);
            // An idle controller must not keep old objects in memory.
            drop(cluster);
            let timer = self.runner.next_timer();
            tokio::select! {
                () = self.subscriber.changed() => {}
                Some((attempt, outcomes)) = self.admissions.next() => self.finish(vec![attempt], &outcomes),
                () = sleep_until(timer.unwrap_or_default()), if timer.is_some() => {}
            }
        }
    }

    /// Plans one batch of dirty keys, and commits their writes.
    async fn work(&mut self, cluster: &Snapshot, now: Timestamp) {
        self.subscriber.report(cluster.revision(), Activity::Busy);
        let (mut attempts, mut commits) = (Vec::new(), Vec::new());
        blocking_work(cluster.size(), || {
            while attempts.len() < MAX_KEYS_IN_A_BATCH
                && commits.len() < MAX_COMMITS_IN_A_BATCH
                && let Some((attempt, more)) = self.runner.plan(&self.api.registry, cluster, now, &mut self.random)
            {
                if attempt.awaiting.is_empty() {
                    attempts.push(attempt);
                } else {
                    self.admissions.start(attempt);
                }
                commits.extend(more);
            }
        });
        if commits.is_empty() && self.runner.has_dirty_keys() {
            // Planning never waits, and others share this thread.
            yield_now().await;
        }
        let outcomes = self.api.store.commit_all(commits).await;
        self.finish(attempts, &outcomes);
    }

    /// Goes on only as far as the first plan that would write. Says what is left, or `None` after a step.
    async fn offer_next(&mut self, cluster: &Snapshot, now: Timestamp) -> Option<Activity> {
        if self.runner.would_repeat_itself() && self.subscriber.is_offer_waiting() {
            return Some(Activity::Paused);
        }
        // Until a step is taken the same numbers are drawn, so it makes the very names that were offered.
        let mut random = self.random.clone();
        while let Some((attempt, commits)) = self.runner.plan(&self.api.registry, cluster, now, &mut random) {
            if commits.is_empty() && attempt.awaiting.is_empty() {
                self.runner.finish(vec![attempt], &[], now);
                consume_budget().await;
                continue;
            }
            let acts = attempt.awaiting.iter().map(|it| format!("write {}, if its webhooks agree", it.write.key));
            let (subjects, causes) = (vec![attempt.key.clone()], attempt.causes.clone());
            let step =
                |changes, acts| PlannedStep { subjects: subjects.clone(), causes: causes.clone(), changes, acts };
            let mut rehearsal = cluster.clone();
            let rehearsed = commits.iter().filter_map(|commit| rehearsal.rehearse(commit.clone()).ok()).flatten();
            let Some(permit) = self.subscriber.offer(Some(step(rehearsed.collect(), acts.collect()))) else {
                self.runner.put_back(attempt);
                return Some(Activity::Paused);
            };
            self.random = random;
            let (attempt, outcomes) = match attempt.awaiting.is_empty() {
                true => (attempt, self.api.store.commit_all(commits).await),
                false => self.admissions.carry_out(attempt).await,
            };
            self.finish(vec![attempt], &outcomes);
            let refusals = outcomes.iter().filter_map(|it| Some(format!("refused: {}", it.as_ref().err()?)));
            permit.done(step(outcomes.iter().flatten().cloned().collect(), refusals.collect()));
            return None;
        }
        self.subscriber.offer(None);
        Some(self.runner.activity())
    }

    fn finish(&mut self, attempts: Vec<Attempt>, outcomes: &[Outcome<Object>]) {
        if let Some(last) = outcomes.iter().flatten().last() {
            self.subscriber.wrote(last.revision);
        }
        self.runner.finish(attempts, outcomes, Timestamp::now());
    }
}
