//! A Job runs Pods until enough have succeeded, or too many have failed.
//!
//! Unlike the other workloads it must remember Pods that are gone, and its status is that memory. A plan first brings
//! the [tally] up to date, then asks whether that decides the [outcome], and otherwise starts or stops Pods to keep the
//! right number [active](active_pods).

mod active_pods;
mod indexes;
mod outcome;
mod policy;
mod tally;
mod tracking;

use jiff::Timestamp;
use kicksled_model::api::{Condition, Job, Pod};

use self::outcome::Outcome;
use self::tally::Tally;
pub(super) use self::tracking::{JobTracking, track};
use super::counts::{after, count32};
use super::draft::{MAX_BATCH, REPLICA_FAILURE};
use super::owned_pod::OwnedPod;
use super::{Draft, Kind};

pub(super) static JOB: Kind = Kind::new::<Job>("job", &[Pod::COLLECTION], |draft| draft.run(plan));

/// The condition `Complete` or `Failed`, if the Job has ended.
pub(super) fn ending(job: &Job) -> Option<&Condition> {
    let conditions = ["Complete", "Failed"].map(|it| job.status.conditions.get(it));
    conditions.into_iter().flatten().find(|found| found.status == "True")
}

/// No controller deletes a Job before this, even one that has ended and is not to be kept. Upstream takes seconds over
/// the shortest Job, and clients such as Helm rely on that to find the Job that they have just made.
pub(super) fn kept_until(job: &Job) -> Timestamp {
    const MIN_LIFETIME_SECONDS: i64 = 4;
    job.status.start_time.map_or(Timestamp::MIN, |start| after(start, MIN_LIFETIME_SECONDS))
}

fn plan(job: &mut Job, draft: &mut Draft) -> Option<()> {
    let is_ours = job.spec.managed_by.as_ref().is_none_or(|manager| manager == "kubernetes.io/job-controller");
    if !is_ours || draft.workload.is_deleting() || ending(job).is_some() {
        return Some(());
    }
    let owned = draft.adopt_and_release(Pod::COLLECTION, &mut |_| true)?;
    let pods: Vec<_> = owned.iter().map(|pod| OwnedPod::new(pod)).collect();
    let active = || pods.iter().filter(|pod| pod.is_active());
    let terminating = count32(pods.iter().filter(|pod| pod.is_deleting() && !pod.is_finished));
    job.status.active = count32(active());
    job.status.ready = Some(count32(active().filter(|pod| pod.is_ready)));
    job.status.terminating = Some(terminating);

    let outcome = Outcome::recorded(job);
    if outcome.is_none() {
        update_suspension(job, draft);
    }
    let tally = Tally::update(job, &pods, outcome.as_ref(), draft);
    // Where there is cause for both, failure wins.
    let outcome = outcome.or_else(|| Outcome::failure(job, &pods, &tally, draft));
    let Some(outcome) = outcome.or_else(|| Outcome::success(job, &pods, &tally)) else {
        active_pods::manage(job, &pods, &tally, draft);
        return Some(());
    };

    job.status.conditions.remove(REPLICA_FAILURE);
    outcome.set_interim(job, draft);
    active().take(MAX_BATCH).for_each(|pod| draft.delete("Pod", pod.entry));
    if tally.is_final && terminating == 0 && active().next().is_none() {
        outcome.set_final(job, draft);
    }
    Some(())
}

/// A Job's clock starts when it is first not suspended, and again each time that it is resumed.
fn update_suspension(job: &mut Job, draft: &mut Draft) {
    let is_suspended = job.spec.suspend;
    let has_changed = is_suspended != job.status.conditions.is_true("Suspended");
    if has_changed {
        let (event, why) = match is_suspended {
            true => ("Suspended", ("JobSuspended", "Job suspended")),
            false => ("Resumed", ("JobResumed", "Job resumed")),
        };
        set_condition(job, "Suspended", is_suspended, why, draft.workload.now);
        draft.record_event("Normal", event, why.1);
    }
    if !is_suspended && (has_changed || job.status.start_time.is_none()) {
        job.status.start_time = Some(draft.workload.now);
    }
}

/// A Job's conditions have a `lastProbeTime`, which is the time of their last change.
fn set_condition(job: &mut Job, r#type: &str, holds: bool, why: (&str, &str), now: Timestamp) {
    let condition = job.status.conditions.set(r#type, holds, Some(why), now);
    condition.last_probe_time = condition.last_transition_time;
}
