//! Carries out the plans whose writes need webhooks.
//!
//! A controller's writes are admitted like anybody's, which is how a ReplicaSet's Pods get their sidecars. Such a plan
//! is taken aside, so the controller's other keys do not wait for it. Its writes still land together.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use jiff::Timestamp;
use kicksled_apiserver::Api;
use kicksled_apiserver::registry::{Action, Request};
use kicksled_model::Object;
use kicksled_model::well_known::{MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use kicksled_store::{Change, Commit, Origin, Outcome, Prefix, Refusal, Revision};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::events::EVENTS;
use super::runner::request;
use crate::{Attempt, Controller, Refused, Runner, Snapshot};

/// So many of a controller's plans are with webhooks at a time, and so many of each one's writes. That bounds the
/// connections to them.
const PLANS_AT_A_TIME: usize = 128;
const WRITES_AT_A_TIME: usize = 8;

/// After so many rounds in a row, a controller and a mutating webhook are taken to be undoing each other's work.
const MOST_ROUNDS: usize = 8;

pub(super) type Done = (Attempt, Vec<Outcome<Object>>);

/// One controller's plans that have been taken aside.
pub(super) struct Aside {
    controller: Arc<dyn Controller>,
    api: Api,
    plans: JoinSet<Done>,
    room: Arc<Semaphore>,
    /// The revision of each webhook configuration, as last seen.
    configurations: Vec<Revision>,
}

impl Aside {
    pub(super) fn new(controller: Arc<dyn Controller>, api: Api) -> Self {
        Self {
            controller,
            api,
            plans: JoinSet::new(),
            room: Arc::new(Semaphore::new(PLANS_AT_A_TIME)),
            configurations: Vec::new(),
        }
    }

    pub(super) fn start(&mut self, attempt: Attempt) {
        self.plans.spawn(self.carry_out(attempt));
    }

    /// A plan that has been carried out, once there is one. An error means that one has panicked.
    pub(super) async fn next(&mut self) -> Option<Result<Done, tokio::task::JoinError>> {
        self.plans.join_next().await
    }

    /// Gives them all up, and has their keys planned again.
    pub(super) async fn recall(&mut self, runner: &mut Runner) {
        self.plans.shutdown().await;
        runner.recall();
    }

    /// Whoever changes a webhook's configuration may have mended it, and should not wait for a back-off to see.
    pub(super) fn notice_changes(&mut self, cluster: &Snapshot, runner: &mut Runner) {
        let present = [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS].into_iter().filter(|it| cluster.count(it) > 0);
        let found = Vec::from_iter(present.flat_map(|it| cluster.under(&Prefix::collection(it))).map(|it| it.revision));
        if found != self.configurations {
            self.configurations = found;
            runner.retry_now();
        }
    }

    pub(super) fn carry_out(&self, mut attempt: Attempt) -> impl Future<Output = Done> + use<> {
        let (controller, api, room) = (self.controller.clone(), self.api.clone(), self.room.clone());
        async move {
            let _place = room.acquire().await;
            let mut requests = std::mem::take(&mut attempt.awaiting);
            if requests.iter().all(|request| is_in_a_tug_of_war(&api.store.snapshot(), request)) {
                tracing::warn!(
                    "{} leaves {} as it is, since a webhook undoes each write",
                    controller.name(),
                    attempt.key
                );
                requests.clear();
            }
            let Heard { mut commits, mut outcomes, refused } = hear(&api, &requests).await;
            if refused.is_some() {
                // These tell of what the plan has done, and it has not.
                commits.retain(|commit| commit.key.collection() != EVENTS && commit.key != attempt.key);
            }
            outcomes.extend(api.store.commit_all(commits).await);
            if let Some((refused, first)) = refused.zip(requests.first()) {
                outcomes.extend(report(&*controller, &api, &mut attempt, &refused, &first.origin).await);
                attempt.fault = Some(format!("{}: {}", refused.key, refused.why));
            }
            attempt.commits = outcomes.len();
            (attempt, outcomes)
        }
    }
}

/// Lets the controller tell its users of a refusal.
async fn report(
    controller: &dyn Controller,
    api: &Api,
    attempt: &mut Attempt,
    refused: &Refused,
    origin: &Origin,
) -> Vec<Outcome<Object>> {
    let cluster = api.store.snapshot();
    let Some(plan) = controller.report_refusal(&cluster, &attempt.key, refused, Timestamp::now()) else {
        return Vec::new();
    };
    // A webhook may word each refusal differently. To report one that the last report led to would never end.
    let writes = if is_echo(&cluster, origin) { Vec::new() } else { plan.within_open_namespaces(&cluster).writes };
    let requests = writes.into_iter().filter_map(|write| request(&api.registry, &cluster, write, origin.clone()).ok());
    let heard = hear(api, &Vec::from_iter(requests)).await;
    attempt.is_fault_reported = heard.refused.is_none();
    api.store.commit_all(heard.commits).await
}

/// Whether a write is caused by nothing but its writer's own changes.
fn is_echo(cluster: &Snapshot, origin: &Origin) -> bool {
    let is_own = |&cause| cluster.change(cause).is_some_and(|change| change.origin.writer == origin.writer);
    !origin.causes.is_empty() && origin.causes.iter().all(is_own)
}

/// Whether this write, and the object's last few before it, each came only of the one before.
fn is_in_a_tug_of_war(cluster: &Snapshot, Request { write, origin, .. }: &Request) -> bool {
    let newest = cluster.get(&write.key).and_then(|entry| cluster.change(entry.revision));
    let changes = std::iter::successors(newest, |change| cluster.change(change.before.as_ref()?.revision));
    let is_a_round =
        |change: &&Arc<Change<Object>>| change.origin.writer == origin.writer && is_echo(cluster, &change.origin);
    is_echo(cluster, origin) && changes.take(MOST_ROUNDS).take_while(is_a_round).count() == MOST_ROUNDS
}

/// What came of a plan's writes at the webhooks.
#[derive(Default)]
struct Heard {
    commits: Vec<Commit<Object>>,
    /// Of the writes that were overtaken while they waited.
    outcomes: Vec<Outcome<Object>>,
    /// The first of those that were refused.
    refused: Option<Refused>,
}

/// Takes the requests through the registry and its webhooks, a few at a time. Nothing is committed yet.
async fn hear(api: &Api, requests: &[Request]) -> Heard {
    let is_event = |request: &Request| request.write.key.collection() == EVENTS;
    // Once a webhook has failed, or refused one of a batch of new objects, the like are not asked about one by one.
    let (mut heard, mut hopeless) = (Heard::default(), BTreeSet::new());
    for some in requests.chunks(WRITES_AT_A_TIME) {
        let some = Vec::from_iter(some.iter().filter(|request| !hopeless.contains(request.write.key.collection())));
        let answers = join_all(some.iter().map(|request| api.prepare(request))).await;
        for (request, answer) in some.into_iter().zip(answers) {
            let write = &request.write;
            let error = match answer {
                Ok(prepared) => {
                    heard.commits.extend(prepared.commit);
                    continue;
                }
                Err(error) => error,
            };
            if let Some(broken) = write.guards.iter().find(|guard| !guard.holds(&api.store.snapshot())) {
                heard.outcomes.push(Err(Refusal::Guard(broken.clone())));
                continue;
            }
            if error.code() >= 500 || matches!(write.action, Action::Create(_)) {
                hopeless.insert(write.key.collection());
            }
            // An Event that goes with other writes is not worth holding those up for.
            if is_event(request) && !requests.iter().all(is_event) {
                tracing::debug!("{} is not written: {error}", write.key);
            } else {
                heard.refused.get_or_insert(Refused { key: write.key.clone(), why: error.to_string() });
            }
        }
    }
    heard
}
