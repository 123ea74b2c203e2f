//! Carries out a plan whose writes need webhooks.
//!
//! A controller's writes are admitted like anybody's, which is how a ReplicaSet's Pods get their sidecars. Such a plan
//! is taken aside, so the controller's other keys do not wait for it. Its writes still land together.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use kicksled_apiserver::Api;
use kicksled_apiserver::registry::Request;
use kicksled_model::Object;
use kicksled_store::{Commit, Outcome, Refusal};

use crate::events::EVENTS;
use crate::runner::request;
use crate::{Controller, Job, Refused};

/// So many of one plan's writes are with a webhook at a time.
const AT_A_TIME: usize = 8;

pub(crate) async fn carry_out(controller: Arc<dyn Controller>, api: Api, mut job: Job) -> (Job, Vec<Outcome<Object>>) {
    let requests = std::mem::take(&mut job.awaiting);
    let origin = requests.first().map(|request| request.origin.clone());
    let Heard { mut commits, mut outcomes, refused } = hear(&api, requests).await;
    if refused.is_some() {
        // These tell of what the plan has done, and it has not.
        commits.retain(|commit| commit.key.collection() != EVENTS && commit.key != job.key);
    }
    outcomes.extend(commit(&api, commits).await);

    if let Some((refused, origin)) = refused.zip(origin) {
        let cluster = api.store.snapshot();
        let report = controller.report_refusal(&cluster, &job.key, &refused, Timestamp::now());
        job.is_fault_reported = report.is_some();
        // A webhook may word each refusal differently. To report one that the last report led to would never end.
        let is_own = |&cause| cluster.change(cause).is_some_and(|change| change.origin.writer == origin.writer);
        let is_echo = !job.causes.is_empty() && job.causes.iter().all(is_own);
        let writes =
            report.filter(|_| !is_echo).into_iter().flat_map(|plan| plan.within_open_namespaces(&cluster).writes);
        let requests =
            writes.filter_map(|write| request(&api.registry, &cluster, write, origin.clone()).ok()).collect();
        let heard = hear(&api, requests).await;
        job.is_fault_reported &= heard.refused.is_none();
        outcomes.extend(commit(&api, heard.commits).await);
        job.fault = Some(refused.why);
    }
    job.commits = outcomes.len();
    (job, outcomes)
}

#[derive(Default)]
struct Heard {
    commits: Vec<Commit<Object>>,
    /// Of the writes that were overtaken while they waited.
    outcomes: Vec<Outcome<Object>>,
    /// The first of those that were refused.
    refused: Option<Refused>,
}

async fn hear(api: &Api, requests: Vec<Request>) -> Heard {
    let mut heard = Heard::default();
    let ask = |request: Request| async move { (api.prepare(&request).await, request.write) };
    let mut answers = stream::iter(requests).map(ask).buffered(AT_A_TIME);
    while let Some((answer, write)) = answers.next().await {
        match answer {
            Ok(prepared) => heard.commits.extend(prepared.commit),
            Err(error) => match write.guards.into_iter().find(|guard| !guard.holds(&api.store.snapshot())) {
                Some(guard) => heard.outcomes.push(Err(Refusal::Guard(guard))),
                None => _ = heard.refused.get_or_insert(Refused { key: write.key, why: error.to_string() }),
            },
        }
    }
    heard
}

async fn commit(api: &Api, commits: Vec<Commit<Object>>) -> Vec<Outcome<Object>> {
    if commits.is_empty() { Vec::new() } else { api.store.commit_all(commits).await }
}
