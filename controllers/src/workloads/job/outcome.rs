//! How a Job ends. It is recorded twice: first as a condition that cannot be taken back, and then, once the last Pod
//! has stopped and been counted, as `Complete` or `Failed`.

use kicksled_model::api::{Job, SuccessPolicyRule};

use super::indexes::{Indexes, completions};
use super::policy;
use super::set_condition;
use super::tally::Tally;
use super::tracking::is_tracked;
use crate::node::TEST_DID_NOT_RUN;
use crate::workloads::Draft;
use crate::workloads::counts::after;
use crate::workloads::owned_pod::OwnedPod;

pub(super) struct Outcome {
    pub is_success: bool,
    reason: String,
    message: String,
}

impl Outcome {
    fn new(is_success: bool, reason: &str, message: &str) -> Self {
        Self { is_success, reason: reason.to_owned(), message: message.to_owned() }
    }

    pub(super) fn recorded(job: &Job) -> Option<Self> {
        [true, false].into_iter().find_map(|is_success| {
            let found = job.status.conditions.get(interim_type(is_success))?;
            (found.status == "True").then(|| Self::new(is_success, &found.reason, &found.message))
        })
    }

    pub(super) fn failure(job: &Job, pods: &[OwnedPod], tally: &Tally, draft: &mut Draft) -> Option<Self> {
        let fail = |reason, message: &str| Some(Self::new(false, reason, message));
        let mut failed = pods.iter().filter(|pod| is_tracked(pod) && policy::has_failed(job, pod));
        if let Some(why) = failed.clone().find_map(|pod| policy::why_it_fails_the_job(job, pod)) {
            return fail("PodFailurePolicy", &why);
        }
        // A replacement would be simulated too, and so would not run the test either.
        if failed.any(|pod| pod.status().reason == TEST_DID_NOT_RUN.0) {
            return fail(TEST_DID_NOT_RUN.0, TEST_DID_NOT_RUN.1);
        }
        let limit = i64::from(job.spec.backoff_limit.unwrap_or(0));
        if tally.failed > limit || restarts(job, pods) >= limit.max(1) {
            return fail("BackoffLimitExceeded", "Job has reached the specified backoff limit");
        }
        let start = job.status.start_time.filter(|_| !job.spec.suspend);
        let deadline = start.zip(job.spec.active_deadline_seconds);
        if deadline.is_some_and(|(start, seconds)| draft.has_reached(after(start, seconds))) {
            return fail("DeadlineExceeded", "Job was active longer than specified deadline");
        }
        let (failed, completed) = (tally.failed_indexes.len(), tally.completed_indexes.len());
        if job.spec.max_failed_indexes.is_some_and(|most| failed > most.into()) {
            return fail("MaxFailedIndexesExceeded", "Job has exceeded the specified maximal number of failed indexes");
        }
        if failed > 0 && failed + completed >= completions(job) {
            return fail("FailedIndexes", "Job has failed indexes");
        }
        None
    }

    pub(super) fn success(job: &Job, pods: &[OwnedPod], tally: &Tally) -> Option<Self> {
        let mut rules = job.spec.success_policy.iter().flat_map(|policy| &policy.rules);
        if let Some(index) = rules.position(|rule| is_met(job, rule, tally)) {
            return Some(Self::new(true, "SuccessPolicy", &format!("Matched rules at index {index}")));
        }
        // With no number of completions, the Pods share a queue, and one that succeeds has found it empty.
        let is_done = tally.succeeded >= job.spec.completions.unwrap_or(1).into();
        (is_done && !pods.iter().any(OwnedPod::is_active))
            .then(|| Self::new(true, "CompletionsReached", "Reached expected number of succeeded pods"))
    }

    pub(super) fn set_interim(&self, job: &mut Job, draft: &Draft) {
        set_condition(job, interim_type(self.is_success), true, (&self.reason, &self.message), draft.workload.now);
    }

    pub(super) fn set_final(&self, job: &mut Job, draft: &mut Draft) {
        let now = draft.workload.now;
        let start = *job.status.start_time.get_or_insert(now);
        let r#type = if self.is_success { "Complete" } else { "Failed" };
        set_condition(job, r#type, true, (&self.reason, &self.message), now);
        if self.is_success {
            // A clock that has been set back must not make it end before it began.
            job.status.completion_time = Some(start.max(now));
            if job.spec.completions.is_some_and(|wanted| job.status.succeeded > wanted) {
                let message = "Too many succeeded pods running after completion count reached";
                draft.record_event("Warning", "TooManySucceededPods", message);
            }
            draft.record_event("Normal", "Completed", "Job completed");
        } else {
            draft.record_event("Warning", &self.reason, &self.message);
        }
    }
}

fn interim_type(is_success: bool) -> &'static str {
    if is_success { "SuccessCriteriaMet" } else { "FailureTarget" }
}

/// Under `OnFailure` it is the containers that are tried again, and no Pod ever fails.
fn restarts(job: &Job, pods: &[OwnedPod]) -> i64 {
    let restarts_containers = job.spec.template.spec.restart_policy == "OnFailure";
    let running = pods.iter().filter(|pod| restarts_containers && !pod.is_finished);
    running.flat_map(OwnedPod::containers).map(|container| container.restart_count).sum()
}

fn is_met(job: &Job, rule: &SuccessPolicyRule, tally: &Tally) -> bool {
    let (done, wanted) = (&tally.completed_indexes, rule.succeeded_count.map(i64::from));
    let Some(listed) = &rule.succeeded_indexes else {
        return done.len() > 0 && wanted.is_some_and(|wanted| done.len() >= wanted);
    };
    let listed = Indexes::read(job, listed);
    let in_both = listed.len() + done.len() - listed.union(done).len();
    in_both > 0 && in_both >= wanted.unwrap_or(listed.len())
}
