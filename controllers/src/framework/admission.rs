//! Carries out the plans whose writes need webhooks.
//!
//! A controller's writes are admitted like anybody's, which is how a ReplicaSet's Pods get their sidecars. Such a plan
//! runs in a task of its own, so the controller's other keys do not wait for it. Its writes still become visible at once.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use jiff::Timestamp;
use kicksled_apiserver::Api;
use kicksled_apiserver::registry::{Action, Request};
use kicksled_model::Object;
use kicksled_model::well_known::{MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use kicksled_store::{Change, Key, Outcome, Prefix, Refusal, Revision};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::controller::{Accepted, Events, transactions};
use super::events::EVENTS;
use super::failures::PlanError;
use super::panics::describe;
use super::repeats::{MAX_REPEATS, first_creation};
use super::{mutation, refusal};
use crate::{Attempt, Controller, Refused, Runner, Snapshot};

/// These bound the connections that one controller opens to webhooks: its plans at a time, and each one's writes.
const MAX_CONCURRENT_PLANS: usize = 128;
const MAX_CONCURRENT_WRITES: usize = 8;

type Done = (Attempt, Vec<Outcome<Object>>);

/// One controller's plans that are waiting for webhooks.
pub(super) struct PendingAdmissions {
    controller: Arc<dyn Controller>,
    api: Api,
    plans: JoinSet<Done>,
    permits: Arc<Semaphore>,
    /// The revision of each webhook configuration, as last seen.
    configurations: Vec<Revision>,
}

impl PendingAdmissions {
    pub(super) fn new(controller: Arc<dyn Controller>, api: Api) -> Self {
        let permits = Arc::new(Semaphore::new(MAX_CONCURRENT_PLANS));
        Self { controller, api, plans: JoinSet::new(), permits, configurations: Vec::new() }
    }

    pub(super) fn start(&mut self, attempt: Attempt) {
        self.plans.spawn(self.carry_out(attempt));
    }

    /// A plan that has been carried out, once there is one.
    pub(super) async fn next(&mut self) -> Option<Done> {
        // A task catches its own panics, so it fails only if the runtime is stopping.
        self.plans.join_next().await?.ok()
    }

    /// Cancels them all, and has their keys planned again.
    pub(super) async fn cancel_in_flight(&mut self, runner: &mut Runner) {
        self.plans.shutdown().await;
        runner.cancel_in_flight();
    }

    /// Whoever changes a webhook's configuration may have fixed it, and should not wait for a back-off to see.
    pub(super) fn retry_if_webhooks_changed(&mut self, cluster: &Snapshot, runner: &mut Runner) {
        let present = [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS].into_iter().filter(|it| cluster.count(it) > 0);
        let found = Vec::from_iter(present.flat_map(|it| cluster.under(&Prefix::collection(it))).map(|it| it.revision));
        if found != self.configurations {
            self.configurations = found;
            runner.retry_now();
        }
    }

    pub(super) fn carry_out(&self, mut attempt: Attempt) -> impl Future<Output = Done> + use<> {
        let (controller, api, permits) = (self.controller.clone(), self.api.clone(), self.permits.clone());
        async move {
            let _permit = permits.acquire().await;
            let (admission, mut outcomes) = (PlanAdmission { controller, api, key: attempt.key.clone() }, Vec::new());
            if let Err(panic) = AssertUnwindSafe(admission.carry_out(&mut attempt, &mut outcomes)).catch_unwind().await
            {
                attempt.error = Some(PlanError::Panicked(describe("call to the webhooks", &*panic)));
            }
            attempt.writes = outcomes.len();
            (attempt, outcomes)
        }
    }
}

/// The plan for one key, on its way through the webhooks.
struct PlanAdmission {
    controller: Arc<dyn Controller>,
    api: Api,
    key: Key,
}

/// What came of a plan's writes at the webhooks.
#[derive(Default)]
struct Admitted {
    accepted: Accepted,
    /// The refusals of the writes whose guards broke while they waited.
    outcomes: Vec<Outcome<Object>>,
    /// The first of those that were refused.
    refused: Option<Refused>,
}

impl PlanAdmission {
    async fn carry_out(&self, attempt: &mut Attempt, outcomes: &mut Vec<Outcome<Object>>) {
        let (requests, creation) = (std::mem::take(&mut attempt.awaiting), attempt.creation.take());
        let Admitted { mut accepted, outcomes: stale, refused } = match first_creation(&requests) {
            Some((key, _)) if attempt.is_repeating => self.refuse_repetition(key),
            _ => self.admit(&requests, &attempt.together).await,
        };
        if refused.is_some() {
            refusal::drop_reports(&mut accepted, &self.key);
        }
        outcomes.extend(stale);
        outcomes.extend(self.api.store.commit_all(transactions(accepted, &attempt.together, &attempt.events)).await);
        let is_creation = |change: &Change<Object>| change.before.is_none() && change.key.collection() != EVENTS;
        attempt.creation = creation.filter(|_| outcomes.iter().flatten().any(|change| is_creation(change)));

        let Some((refused, first)) = refused.zip(requests.first()) else { return };
        let (cluster, why) = (self.api.store.snapshot(), format!("{}: {}", refused.key, refused.why));
        let (registry, now) = (&self.api.registry, Timestamp::now());
        let Some(mut report) = refusal::report(&*self.controller, registry, &cluster, &self.key, &refused, now) else {
            return attempt.error = Some(PlanError::Failed(why));
        };
        if attempt.is_self_triggered {
            // A webhook may word each refusal differently. To report one that the last report led to would never end.
            report.writes.clear();
        }
        let together = report.together.clone();
        let admitted = self.admit(&refusal::requests(registry, &cluster, report, &first.origin), &together).await;
        let is_reported = admitted.refused.is_none() || refused.is_mutation || refused.is_forbidden;
        attempt.error = Some(if is_reported { PlanError::Reported(why) } else { PlanError::Failed(why) });
        outcomes.extend(self.api.store.commit_all(transactions(admitted.accepted, &together, &Events::new())).await);
    }

    fn refuse_repetition(&self, key: &Key) -> Admitted {
        let what = format!("may keep new {} from lasting: the same was created {MAX_REPEATS} times", key.collection());
        let why = mutation::explain(&self.api.store.snapshot(), &what);
        let refused = Refused { key: key.clone(), why, is_mutation: true, is_forbidden: false };
        Admitted { refused: Some(refused), ..Admitted::default() }
    }

    /// Takes the requests through the registry and its webhooks, a few at a time. Nothing is committed yet.
    async fn admit(&self, requests: &[Request], together: &[Key]) -> Admitted {
        let api = &self.api;
        let is_event = |request: &Request| request.write.key.collection() == EVENTS;
        // Once a webhook has failed, or refused one of a batch of new objects, the like are not asked about one by one.
        let (mut admitted, mut refused_collections) = (Admitted::default(), BTreeSet::new());
        for some in requests.chunks(MAX_CONCURRENT_WRITES) {
            let mut some = Vec::from_iter(some);
            some.retain(|request| !refused_collections.contains(request.write.key.collection()));
            let answers = join_all(some.iter().map(|request| api.prepare(request))).await;
            for (request, answer) in some.into_iter().zip(answers) {
                let write = &request.write;
                let check = |admitted| mutation::check(&*self.controller, api, &self.key, request, admitted);
                let is_forbidden = answer.as_ref().is_err_and(refusal::is_forbidden);
                let (why, is_mutation, has_failed) = match answer.map(|prepared| check(prepared.transaction)) {
                    Ok(Ok(transaction)) => {
                        admitted.accepted.push((write.key.clone(), transaction));
                        continue;
                    }
                    Ok(Err(why)) => (why, true, false),
                    Err(error) => (error.to_string(), false, error.code() >= 500),
                };
                if let Some(broken) = write.guards.iter().find(|guard| !guard.holds(&api.store.snapshot())) {
                    admitted.outcomes.push(Err(Refusal::Guard(broken.clone())));
                    continue;
                }
                if has_failed || matches!(write.action, Action::Create(_)) {
                    refused_collections.insert(write.key.collection());
                }
                // An Event that goes with other writes is not worth holding those up for.
                if is_event(request) && !together.contains(&write.key) && !requests.iter().all(is_event) {
                    tracing::debug!("{} is not written: {why}", write.key);
                } else {
                    admitted.refused.get_or_insert(Refused { key: write.key.clone(), why, is_mutation, is_forbidden });
                }
            }
        }
        admitted
    }
}
