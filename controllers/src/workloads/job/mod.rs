//! A Job runs Pods until enough have succeeded, or too many have failed.
//!
//! Unlike the other workloads it must remember Pods that are gone, and its status is that memory. A plan first brings
//! the [tally] up to date, then asks whether that gives a [verdict], and otherwise starts or stops Pods to keep the
//! right number of [workers] going.

mod indexes;
mod policy;
mod tally;
mod tracking;
mod verdict;
mod workers;

use jiff::Timestamp;
use kicksled_model::views::{Pod, View};
use kicksled_model::{conditions, time};
use serde_json::Value;

use self::tally::Tally;
pub(super) use self::tracking::JobTracking;
use self::verdict::Verdict;
use super::draft::BATCH;
use super::fields::{after, condition, count, moment};
use super::member::Member;
use super::{Draft, Kind, Workload};

pub(super) static JOB: Kind = Kind {
    controller: "job",
    api_version: "batch/v1",
    type_name: "Job",
    collection: "jobs.batch",
    children: &[Pod::COLLECTION],
    also_watches: |watches| watches,
    plan,
};

/// The condition `Complete` or `Failed`, if the Job has ended.
pub(super) fn ending(status: &Value) -> Option<&Value> {
    ["Complete", "Failed"].into_iter().map(|it| condition(status, it)).find(|found| found["status"] == "True")
}

/// No controller deletes a Job before this, even one that has ended and is not to be kept. Upstream takes seconds over
/// the shortest Job, and clients such as Helm rely on that to find the Job that they have just made.
pub(super) fn kept_until(status: &Value) -> Timestamp {
    const MIN_LIFETIME_SECONDS: i64 = 4;
    moment(&status["startTime"]).map_or(Timestamp::MIN, |start| after(start, MIN_LIFETIME_SECONDS))
}

fn plan(job: &Workload, draft: &mut Draft) -> Option<()> {
    let is_ours = job.spec["managedBy"].as_str().is_none_or(|manager| manager == "kubernetes.io/job-controller");
    if !is_ours || job.is_deleting() || ending(&job.status).is_some() {
        return Some(());
    }
    let owned = draft.adopt_and_release_with(Pod::COLLECTION, |_| true, tracking::track)?;
    let pods: Vec<_> = owned.iter().map(|pod| Member::new(pod)).collect();
    let active = || pods.iter().filter(|pod| pod.is_active());
    let terminating = count(pods.iter().filter(|pod| pod.is_deleting() && !pod.is_finished()));
    draft.status["active"] = count(active()).into();
    draft.status["ready"] = count(active().filter(|pod| pod.is_ready())).into();
    draft.status["terminating"] = terminating.into();

    let mut verdict = Verdict::recorded(job);
    if verdict.is_none() {
        note_suspension(job, draft);
    }
    let tally = Tally::update(job, &pods, verdict.as_ref(), draft);
    verdict = verdict.or_else(|| Verdict::reach(job, &pods, &tally, draft));
    let Some(verdict) = verdict else {
        workers::manage(job, &pods, &tally, draft);
        return Some(());
    };

    conditions::remove(&mut draft.status, "ReplicaFailure");
    verdict.set_interim(draft);
    active().take(BATCH).for_each(|pod| draft.delete("Pod", pod.entry));
    if tally.is_final && terminating == 0 && active().next().is_none() {
        verdict.set_final(draft);
    }
    Some(())
}

/// A Job's clock starts when it is first let go, and again each time that it is resumed.
fn note_suspension(job: &Workload, draft: &mut Draft) {
    let is_suspended = job.spec["suspend"] == true;
    let has_changed = is_suspended != (condition(&job.status, "Suspended")["status"] == "True");
    if has_changed {
        let (event, why) = match is_suspended {
            true => ("Suspended", ("JobSuspended", "Job suspended")),
            false => ("Resumed", ("JobResumed", "Job resumed")),
        };
        set_condition(draft, "Suspended", is_suspended, why);
        draft.event_of_change("Normal", event, why.1);
    }
    if !is_suspended && (has_changed || job.status["startTime"].is_null()) {
        draft.status["startTime"] = time::seconds(job.now).into();
    }
}

/// A Job's conditions have a `lastProbeTime`, which is the time of their last change.
fn set_condition(draft: &mut Draft, r#type: &str, holds: bool, why: (&str, &str)) {
    conditions::set(&mut draft.status, r#type, holds, Some(why), draft.workload.now);
    let mut set = condition(&draft.status, r#type).clone();
    set["lastProbeTime"] = set["lastTransitionTime"].clone();
    conditions::put(&mut draft.status, set);
}
