//! A CronJob makes a Job each time that its schedule comes round.
//!
//! Only the latest time that has passed is ever run, so a cluster that was off for a week makes one Job, not a week's.
//! A Job's name says when it was due, so no time can be run twice.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use kicksled_model::json::text;
use kicksled_model::schedule::{self, Schedule};
use kicksled_model::time;
use serde_json::Value;

use super::draft::BATCH;
use super::fields::{after, count, length, moment, number};
use super::job::{JOB, ending, kept_until};
use super::{Draft, Kind, Workload};
use crate::Entry;
use crate::machinery::references::object_reference;

/// Only a Job that the schedule made has this. One from `kubectl create job --from` never counts as active.
const DUE: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";

pub(super) static CRON_JOB: Kind = Kind {
    controller: "cronjob",
    api_version: "batch/v1",
    type_name: "CronJob",
    collection: "cronjobs.batch",
    children: &["jobs.batch"],
    also_watches: |watches| watches,
    plan,
};

struct Run<'a> {
    entry: &'a Entry,
    tree: Value,
}

impl Run<'_> {
    /// `Complete` or `Failed`; empty until it has ended.
    fn outcome(&self) -> &str {
        ending(&self.tree["status"]).map_or("", |condition| text(&condition["type"]))
    }

    fn is_active(&self) -> bool {
        self.outcome().is_empty() && !self.tree["metadata"]["annotations"][DUE].is_null()
    }
}

fn plan(cron: &Workload, draft: &mut Draft) -> Option<()> {
    let jobs = cron.children(JOB.collection).into_iter().filter(|job| !job.value.is_deleting());
    let mut runs: Vec<_> = jobs.map(|entry| Run { entry, tree: entry.value.view() }).collect();
    runs.sort_by_cached_key(|run| moment(&run.tree["status"]["startTime"]));
    report(&runs, draft);
    if cron.is_deleting() {
        return Some(());
    }
    for (outcome, limit) in [("Complete", "successfulJobsHistoryLimit"), ("Failed", "failedJobsHistoryLimit")] {
        let ended = || runs.iter().filter(|run| run.outcome() == outcome);
        let surplus = length(count(ended()) - number(&cron.spec[limit]));
        for run in ended().take(surplus.min(BATCH)) {
            if draft.has_reached(kept_until(&run.tree["status"])) {
                draft.delete("Job", run.entry);
            }
        }
    }
    if cron.spec["suspend"] == true {
        return Some(());
    }

    // The registry has validated the zone and the schedule.
    let zone = cron.spec["timeZone"].as_str().map_or(Ok(TimeZone::UTC), schedule::time_zone).ok()?;
    let due = due(cron, &zone, draft)?;
    // The Job for this very time may be there already, if the status that says so lost a race.
    let active: Vec<_> =
        runs.iter().filter(|run| run.is_active() && run.entry.key.name() != job_name(cron, due)).collect();
    match text(&cron.spec["concurrencyPolicy"]) {
        "Forbid" if !active.is_empty() => {
            draft.event_of_state("Normal", "JobAlreadyActive", "A Job is due, and waits for the last one to end");
        }
        // The new one is made by the plan that sees them gone.
        "Replace" if !active.is_empty() => active.iter().take(BATCH).for_each(|run| draft.delete("Job", run.entry)),
        _ => start(cron, due, &zone, draft),
    }
    Some(())
}

/// The time for which a Job should be made now, if there is one.
fn due(cron: &Workload, zone: &TimeZone, draft: &mut Draft) -> Option<Timestamp> {
    let schedule: Schedule = text(&cron.spec["schedule"]).parse().ok()?;
    let last = moment(&cron.status["lastScheduleTime"]).or(moment(&cron.metadata["creationTimestamp"]))?;
    let due = schedule.latest(last, cron.now, zone);
    schedule.next(due.unwrap_or(last), zone).into_iter().for_each(|next| draft.requeue_at(next));

    let deadline = due.zip(cron.spec["startingDeadlineSeconds"].as_i64());
    if deadline.is_some_and(|(due, seconds)| after(due, seconds) < cron.now) {
        draft.warn("MissSchedule", "A Job was not started, since startingDeadlineSeconds had passed");
        return None;
    }
    due
}

fn job_name(cron: &Workload, due: Timestamp) -> String {
    format!("{}-{}", cron.name(), due.as_second() / 60)
}

fn start(cron: &Workload, due: Timestamp, zone: &TimeZone, draft: &mut Draft) {
    let name = job_name(cron, due);
    // With `@every 10s`, several times fall in one minute, and only the first gets a Job.
    if cron.cluster.get(&cron.neighbour(JOB.collection, &name)).is_none() {
        let mut job = cron.child_from(&cron.spec["jobTemplate"]);
        job["metadata"]["name"] = name.as_str().into();
        job["metadata"]["annotations"][DUE] = match zone.to_offset(due) {
            offset if offset.is_zero() => time::seconds(due).into(),
            offset => due.display_with_offset(offset).to_string().into(),
        };
        match draft.rehearse(JOB.collection, job) {
            Ok((write, _)) => draft.write_with_event(write, "SuccessfulCreate", &format!("Created job {name}")),
            Err(why) => return draft.warn("FailedCreate", &why),
        }
    }
    draft.status["lastScheduleTime"] = time::seconds(due).into();
}

fn report(runs: &[Run], draft: &mut Draft) {
    let reference = |run: &Run| object_reference(JOB.api_version, JOB.type_name, run.entry);
    draft.status["active"] = runs.iter().filter(|run| run.is_active()).map(reference).collect();
    let successes = runs.iter().filter_map(|run| moment(&run.tree["status"]["completionTime"]));
    if let Some(latest) = successes.chain(moment(&draft.status["lastSuccessfulTime"])).max() {
        draft.status["lastSuccessfulTime"] = time::seconds(latest).into();
    }
}
