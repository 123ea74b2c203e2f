//! A Job's status.
//!
//! Any controller may run a Job, and those who wait for one must be able to trust what it reports. A Job first says how
//! it will end, then lets its Pods stop, and then ends, once and for good.

use std::collections::HashSet;

use jiff::Timestamp;

use super::indexes;
use crate::cursor::Cursor;
use crate::kinds::table::age;
use crate::kinds::workloads::counts;

pub(super) fn validate(job: Cursor, old: Cursor) {
    let (spec, status, before) = (job.at("spec"), job.at("status"), old.at("status"));
    counts::not_negative(status, &["active", "succeeded", "ready", "terminating"]);
    status.at("ready").must(status.at("ready").int() <= status.at("active").int(), "cannot be greater than active");
    counts::never_falls(status.at("failed"), before.at("failed"));
    // An indexed Job may shrink, and forgets the indexes that it loses.
    if !indexes::is_indexed(spec) || !spec.at("completions").equals(spec.at("parallelism")) {
        counts::never_falls(status.at("succeeded"), before.at("succeeded"));
    }
    let mut uncounted = HashSet::new();
    let lists = ["succeeded", "failed"].map(|list| status.at("uncountedTerminatedPods").at(list));
    for uid in lists.into_iter().flat_map(Cursor::items) {
        uid.expected().distinct(&mut uncounted);
    }
    let has_retries = spec.at("backoffLimitPerIndex").is_set();
    for (field, is_kept) in [("completedIndexes", indexes::is_indexed(spec)), ("failedIndexes", has_retries)] {
        if !status.at(field).equals(before.at(field)) {
            indexes::list(status.at(field).must(is_kept, "this Job keeps no such list"), spec.at("completions"));
        }
    }
    conditions(job, old);
    times(job, old);
    if job.has_condition("Complete") || job.has_condition("Failed") {
        for field in ["active", "terminating"] {
            status.at(field).must(status.at(field).int() <= 0, "must be 0 once the Job has ended");
        }
        status.at("uncountedTerminatedPods").must(uncounted.is_empty(), "must be empty once the Job has ended");
    }
}

fn conditions(job: Cursor, old: Cursor) {
    let conditions = job.at("status").at("conditions");
    let (success, failure) = (["SuccessCriteriaMet", "Complete"], ["FailureTarget", "Failed"]);
    for [interim, end] in [success, failure] {
        conditions.must(!job.has_condition(end) || job.has_condition(interim), format_args!("{end} needs {interim}"));
        for condition in [interim, end].into_iter().filter(|it| old.has_condition(it) && !job.has_condition(it)) {
            conditions.invalid(format_args!("{condition} cannot be taken back"));
        }
    }
    let is_both = [success, failure].iter().all(|outcome| outcome.iter().any(|condition| job.has_condition(condition)));
    conditions.must(!is_both, "a Job cannot both succeed and fail");
}

fn times(job: Cursor, old: Cursor) {
    let (before, is_resuming) = (old.at("status"), old.has_condition("Suspended") && !job.has_condition("Suspended"));
    let (start, end) = (job.at("status").at("startTime"), job.at("status").at("completionTime"));
    let (is_complete, is_suspended) = (job.has_condition("Complete"), job.at("spec").at("suspend").is_true());
    let had_nothing_to_start = is_suspended && job.at("spec").at("completions").value() == 0;
    start.required_if((is_complete || job.has_condition("Failed")) && !had_nothing_to_start);
    if before.at("startTime").is_set() && !start.equals(before.at("startTime")) && !is_suspended && !is_resuming {
        start.missing("may change only while the Job is suspended, or as it is resumed");
    }
    end.required_if(is_complete).must(is_complete, "needs the condition Complete");
    end.must(end.time() >= start.time(), "must not be before startTime");
    if before.at("completionTime").is_set() {
        end.unless_empty().immutable(before.at("completionTime"));
    }
}

pub(super) fn summary(job: Cursor) -> &'static str {
    let first_of =
        |conditions: &[&'static str]| conditions.iter().copied().find(|condition| job.has_condition(condition));
    first_of(&["Complete", "Failed"])
        .or(job.at("metadata").at("deletionTimestamp").is_set().then_some("Terminating"))
        .or(first_of(&["Suspended", "FailureTarget", "SuccessCriteriaMet"]))
        .unwrap_or("Running")
}

pub(super) fn completions(job: Cursor) -> String {
    let (spec, succeeded) = (job.at("spec"), job.at("status").at("succeeded").int());
    match (spec.at("completions").if_set(), spec.at("parallelism").int()) {
        (Some(wanted), _) => format!("{succeeded}/{}", wanted.int()),
        (None, workers @ 2..) => format!("{succeeded}/1 of {workers}"),
        (None, _) => format!("{succeeded}/1"),
    }
}

pub(super) fn duration(job: Cursor, now: Timestamp) -> String {
    match job.at("status").at("startTime").time() {
        None => String::new(),
        start => age(start, job.at("status").at("completionTime").time().unwrap_or(now)),
    }
}
