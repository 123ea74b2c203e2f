//! A CronJob makes a Job each time that its schedule comes round.
//!
//! Only the latest time that has passed is ever run, so a cluster that was off for a week makes one Job, not a week's.
//! A Job's name says when it was due, so no time can be run twice.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use kicksled_model::api::{CronJob, Job, Stored};
use kicksled_model::schedule::{self, Schedule};
use kicksled_model::time;

use super::counts::{after, count, length};
use super::draft::MAX_BATCH;
use super::job::{JOB, ending, kept_until};
use super::{Draft, Kind};
use crate::framework::references::reference_to;

/// Only a Job that the schedule made has this. One from `kubectl create job --from` never counts as active.
const DUE: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";

pub(super) static CRON_JOB: Kind = Kind::new::<CronJob>("cronjob", &[Job::COLLECTION], |draft| draft.run(plan));

fn is_active(job: &Job) -> bool {
    ending(job).is_none() && job.metadata.annotations.contains_key(DUE)
}

fn plan(cron: &mut CronJob, draft: &mut Draft) -> Option<()> {
    let jobs = draft.workload.children_of(draft.workload.entry, JOB.collection);
    let mut runs: Vec<_> = jobs.into_iter().filter(|job| !job.value.is_deleting()).map(Stored::<Job>::new).collect();
    runs.sort_by_key(|run| run.status.start_time);
    cron.status.active = runs.iter().filter(|run| is_active(run)).map(|run| reference_to::<Job>(run.entry)).collect();
    let successes = runs.iter().filter_map(|run| run.status.completion_time);
    cron.status.last_successful_time = successes.chain(cron.status.last_successful_time).max();
    if draft.workload.is_deleting() {
        return Some(());
    }
    let spec = &cron.spec;
    for (outcome, limit) in
        [("Complete", spec.successful_jobs_history_limit), ("Failed", spec.failed_jobs_history_limit)]
    {
        let ended = || runs.iter().filter(|run| ending(run).is_some_and(|condition| condition.r#type == outcome));
        let surplus = length(count(ended()) - i64::from(limit.unwrap_or(0)));
        for run in ended().take(surplus.min(MAX_BATCH)) {
            if draft.has_reached(kept_until(run)) {
                draft.delete("Job", run.entry);
            }
        }
    }
    if spec.suspend {
        return Some(());
    }

    // The registry has validated the zone and the schedule.
    let zone = spec.time_zone.as_deref().map_or(Ok(TimeZone::UTC), schedule::time_zone).ok()?;
    let due = due(cron, &zone, draft)?;
    // The Job for this very time may be there already, if the status that says so lost a race.
    let active: Vec<_> =
        runs.iter().filter(|run| is_active(run) && run.entry.key.name() != job_name(cron, due)).collect();
    match &*spec.concurrency_policy {
        "Forbid" if !active.is_empty() => {
            draft.record_event_once("Normal", "JobAlreadyActive", "A Job is due, and waits for the last one to end");
        }
        // The new one is made by the plan that sees them gone.
        "Replace" if !active.is_empty() => active.iter().take(MAX_BATCH).for_each(|run| draft.delete("Job", run.entry)),
        _ => start(cron, due, &zone, draft),
    }
    Some(())
}

/// The time for which a Job should be made now, if there is one.
fn due(cron: &CronJob, zone: &TimeZone, draft: &mut Draft) -> Option<Timestamp> {
    let schedule: Schedule = cron.spec.schedule.parse().ok()?;
    let last = cron.status.last_schedule_time.or(cron.metadata.creation_timestamp)?;
    let due = schedule.latest(last, draft.workload.now, zone);
    schedule.next(due.unwrap_or(last), zone).into_iter().for_each(|next| draft.requeue_at(next));

    let deadline = due.zip(cron.spec.starting_deadline_seconds);
    if deadline.is_some_and(|(due, seconds)| after(due, seconds) < draft.workload.now) {
        draft.warn("MissSchedule", "A Job was not started, since startingDeadlineSeconds had passed");
        return None;
    }
    due
}

fn job_name(cron: &CronJob, due: Timestamp) -> String {
    format!("{}-{}", cron.metadata.name, due.as_second() / 60)
}

fn start(cron: &mut CronJob, due: Timestamp, zone: &TimeZone, draft: &mut Draft) {
    let (workload, name) = (draft.workload, job_name(cron, due));
    // With `@every 10s`, several times fall in one minute, and only the first gets a Job.
    if !workload.is_taken(JOB.collection, &name) {
        let mut job = workload.child_from::<Job>(&workload.shared.template);
        job.metadata.name = name.clone();
        let local_time = match zone.to_offset(due) {
            offset if offset.is_zero() => time::seconds(due),
            offset => due.display_with_offset(offset).to_string(),
        };
        job.metadata.annotations.insert(DUE.into(), local_time);
        let write = workload.creation(&job);
        match draft.dry_run(&write) {
            Ok(_) => {
                draft.tie_status_to(&write.key);
                draft.write_with_event(write, "SuccessfulCreate", &format!("Created job {name}"));
            }
            Err(why) => return draft.warn("FailedCreate", &why),
        }
    }
    cron.status.last_schedule_time = Some(due);
}
