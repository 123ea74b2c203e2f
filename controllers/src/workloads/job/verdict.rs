//! How a Job ends. It is said twice: first as a condition that cannot be taken back, and then, once the last Pod has
//! stopped and been counted, as `Complete` or `Failed`.

use kicksled_model::json::{items, text};
use kicksled_model::time;
use serde_json::Value;

use super::indexes::Indexes;
use super::policy;
use super::set_condition;
use super::tally::Tally;
use super::tracking::is_tracked;
use crate::node::TEST_DID_NOT_RUN;
use crate::workloads::fields::{after, condition, moment, number};
use crate::workloads::member::Member;
use crate::workloads::{Draft, Workload};

pub(super) struct Verdict {
    pub is_success: bool,
    reason: String,
    message: String,
}

impl Verdict {
    fn new(is_success: bool, reason: &str, message: &str) -> Self {
        Self { is_success, reason: reason.to_owned(), message: message.to_owned() }
    }

    pub(super) fn recorded(job: &Workload) -> Option<Self> {
        [true, false].into_iter().find_map(|is_success| {
            let found = condition(&job.status, interim_type(is_success));
            (found["status"] == "True").then(|| Self::new(is_success, text(&found["reason"]), text(&found["message"])))
        })
    }

    /// Where there is cause for both, failure wins.
    pub(super) fn reach(job: &Workload, pods: &[Member], tally: &Tally, draft: &mut Draft) -> Option<Self> {
        Self::failure(job, pods, tally, draft).or_else(|| Self::success(job, pods, tally))
    }

    fn failure(job: &Workload, pods: &[Member], tally: &Tally, draft: &mut Draft) -> Option<Self> {
        let fail = |reason, message: &str| Some(Self::new(false, reason, message));
        let mut failed = pods.iter().filter(|pod| is_tracked(pod) && policy::has_failed(job, pod));
        if let Some(why) = failed.clone().find_map(|pod| policy::why_it_fails_the_job(job, pod)) {
            return fail("PodFailurePolicy", &why);
        }
        // Another Pod would be no more real.
        if failed.any(|pod| pod.entry.value.field(&["status", "reason"]).as_deref() == Some(TEST_DID_NOT_RUN.0)) {
            return fail(TEST_DID_NOT_RUN.0, TEST_DID_NOT_RUN.1);
        }
        let limit = number(&job.spec["backoffLimit"]);
        if tally.failed > limit || restarts(job, pods) >= limit.max(1) {
            return fail("BackoffLimitExceeded", "Job has reached the specified backoff limit");
        }
        let start = moment(&draft.status["startTime"]).filter(|_| job.spec["suspend"] != true);
        let deadline = start.zip(job.spec["activeDeadlineSeconds"].as_i64());
        if deadline.is_some_and(|(start, seconds)| draft.has_reached(after(start, seconds))) {
            return fail("DeadlineExceeded", "Job was active longer than specified deadline");
        }
        let (lost, won) = (tally.failed_indexes.len(), tally.completed_indexes.len());
        if job.spec["maxFailedIndexes"].as_i64().is_some_and(|most| lost > most) {
            return fail("MaxFailedIndexesExceeded", "Job has exceeded the specified maximal number of failed indexes");
        }
        if lost > 0 && lost + won >= number(&job.spec["completions"]) {
            return fail("FailedIndexes", "Job has failed indexes");
        }
        None
    }

    fn success(job: &Workload, pods: &[Member], tally: &Tally) -> Option<Self> {
        if let Some(place) = items(&job.spec["successPolicy"]["rules"]).position(|rule| is_met(job, rule, tally)) {
            return Some(Self::new(true, "SuccessPolicy", &format!("Matched rules at index {place}")));
        }
        // With no number of completions, the Pods share a queue, and one that succeeds has found it empty.
        let is_done = tally.succeeded >= job.spec["completions"].as_i64().unwrap_or(1);
        (is_done && !pods.iter().any(Member::is_active))
            .then(|| Self::new(true, "CompletionsReached", "Reached expected number of succeeded pods"))
    }

    pub(super) fn set_interim(&self, draft: &mut Draft) {
        self.set(interim_type(self.is_success), draft);
    }

    pub(super) fn set_final(&self, draft: &mut Draft) {
        let now = Value::from(time::seconds(draft.workload.now));
        if draft.status["startTime"].is_null() {
            draft.status["startTime"] = now.clone();
        }
        if self.is_success {
            // A clock that has been set back must not make it end before it began.
            let start = draft.status["startTime"].clone();
            draft.status["completionTime"] = if text(&start) > text(&now) { start } else { now };
            self.set("Complete", draft);
            if draft.workload.spec["completions"].as_i64().is_some_and(|it| number(&draft.status["succeeded"]) > it) {
                let message = "Too many succeeded pods running after completion count reached";
                draft.event_of_change("Warning", "TooManySucceededPods", message);
            }
            draft.event_of_change("Normal", "Completed", "Job completed");
        } else {
            self.set("Failed", draft);
            draft.event_of_change("Warning", &self.reason, &self.message);
        }
    }

    fn set(&self, r#type: &str, draft: &mut Draft) {
        set_condition(draft, r#type, true, (&self.reason, &self.message));
    }
}

fn interim_type(is_success: bool) -> &'static str {
    if is_success { "SuccessCriteriaMet" } else { "FailureTarget" }
}

/// Under `OnFailure` it is the containers that are tried again, and no Pod ever fails.
fn restarts(job: &Workload, pods: &[Member]) -> i64 {
    let is_in_place = job.spec["template"]["spec"]["restartPolicy"] == "OnFailure";
    let running = pods.iter().filter(|pod| is_in_place && !pod.is_finished());
    running.flat_map(Member::containers).map(|container| container.restart_count).sum()
}

fn is_met(job: &Workload, rule: &Value, tally: &Tally) -> bool {
    let (done, wanted) = (&tally.completed_indexes, rule["succeededCount"].as_i64());
    if rule["succeededIndexes"].is_null() {
        return done.len() > 0 && wanted.is_some_and(|wanted| done.len() >= wanted);
    }
    let listed = Indexes::read(job, &rule["succeededIndexes"]);
    let in_both = listed.len() + done.len() - listed.union(done).len();
    in_both > 0 && in_both >= wanted.unwrap_or(listed.len())
}
