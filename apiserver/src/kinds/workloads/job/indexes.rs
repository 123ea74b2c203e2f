//! Indexed Jobs, whose Pods are numbered and must each succeed.
//!
//! The status lists indexes as text, such as `1,3-5`. The limits here keep that text small enough to store.

use crate::cursor::Cursor;

const MAX_LISTED: i64 = 100_000;
/// Failed indexes and completed ones may alternate, so that neither list has runs to shorten it.
const MAX_LISTED_IN_LARGE_JOB: i64 = 10_000;

pub(super) fn is_indexed(spec: Cursor) -> bool {
    spec.at("completionMode").str() == "Indexed"
}

pub(super) fn validate(spec: Cursor) {
    let [completions, parallelism, retries, max_failed] =
        ["completions", "parallelism", "backoffLimitPerIndex", "maxFailedIndexes"].map(|field| spec.at(field));
    if !spec.at("completionMode").passes(|mode| _ = mode.one_of(&["NonIndexed", "Indexed"])) {
        return;
    }
    retries.present_if(max_failed.is_set(), "must be given with maxFailedIndexes");
    if !is_indexed(spec) {
        for field in [retries, max_failed, spec.at("successPolicy")] {
            field.must(false, "needs the completionMode Indexed");
        }
        return;
    }
    completions.present("must be given when completionMode is Indexed");
    max_failed.must(!completions.is_set() || max_failed.int() <= completions.int(), "must not exceed completions");
    let is_large = completions.int() > MAX_LISTED && retries.is_set();
    max_failed.present_if(is_large, format_args!("must be given when completions is above {MAX_LISTED}"));
    let most = if is_large { MAX_LISTED_IN_LARGE_JOB } else { MAX_LISTED };
    for field in [parallelism, max_failed] {
        field.must(field.int() <= most, format_args!("must be less than or equal to {most}"));
    }
}

/// Checks a list of indexes, and returns how many it names.
pub(super) fn list(list: Cursor, completions: Cursor) -> Option<i64> {
    let count = count(list.str(), completions.int());
    list.must(count.is_some(), "must be rising indexes below completions, as in 1,3-5");
    count
}

fn count(list: &str, completions: i64) -> Option<i64> {
    if list.is_empty() {
        return Some(0);
    }
    let (mut count, mut next) = (0, 0);
    for run in list.split(',') {
        let (first, last): (i64, i64) = match run.split_once('-') {
            Some((first, last)) => first.parse().ok().zip(last.parse().ok()).filter(|(first, last)| first < last)?,
            None => run.parse().ok().map(|only| (only, only))?,
        };
        if first < next || last >= completions {
            return None;
        }
        (count, next) = (count + last - first + 1, last + 1);
    }
    Some(count)
}
