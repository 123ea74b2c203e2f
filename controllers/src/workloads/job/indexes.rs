//! A set of an indexed Job's indexes, written as in `1,3-5`. It is held as runs, since one may be a billion long.

use std::collections::BTreeMap;
use std::fmt;

use kicksled_model::api::Job;

use crate::workloads::owned_pod::OwnedPod;

/// A Pod's index, as a label and as an annotation.
pub(super) const INDEX: &str = "batch.kubernetes.io/job-completion-index";

pub(super) fn is_indexed(job: &Job) -> bool {
    job.spec.completion_mode == "Indexed"
}

/// Zero if the Job has no fixed number.
pub(super) fn completions(job: &Job) -> i64 {
    job.spec.completions.unwrap_or(0).into()
}

/// `None` unless it is one that the Job has.
pub(super) fn index_of(job: &Job, pod: &OwnedPod) -> Option<i64> {
    let index = pod.metadata().annotations.get(INDEX)?.parse().ok()?;
    (is_indexed(job) && (0..completions(job)).contains(&index)).then_some(index)
}

/// The first and last index of each run. No two runs touch.
#[derive(Clone, Default)]
pub(super) struct Indexes(BTreeMap<i64, i64>);

impl Indexes {
    /// Leaves out those that the Job has lost by shrinking.
    pub(super) fn read(job: &Job, list: &str) -> Self {
        let mut indexes = Self::default();
        for run in list.split(',') {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            if let (Ok(first), Ok(last)) = (first.parse(), last.parse::<i64>()) {
                indexes.insert(first, last.min(completions(job) - 1));
            }
        }
        indexes
    }

    pub(super) fn insert(&mut self, mut first: i64, mut last: i64) {
        if first > last {
            return;
        }
        while let Some((&start, &end)) = self.0.range(..=last + 1).next_back().filter(|(_, end)| **end + 1 >= first) {
            self.0.remove(&start);
            (first, last) = (first.min(start), last.max(end));
        }
        self.0.insert(first, last);
    }

    pub(super) fn contains(&self, index: i64) -> bool {
        self.next_absent(index) != index
    }

    /// The lowest index from this one up that is not in the set.
    pub(super) fn next_absent(&self, index: i64) -> i64 {
        self.0.range(..=index).next_back().map_or(index, |(_, last)| index.max(last + 1))
    }

    pub(super) fn len(&self) -> i64 {
        self.0.iter().map(|(first, last)| last - first + 1).sum()
    }

    pub(super) fn union(&self, other: &Self) -> Self {
        let mut union = self.clone();
        other.0.iter().for_each(|(first, last)| union.insert(*first, *last));
        union
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.0.iter().map(|(first, last)| match last - first {
            0 => first.to_string(),
            1 => format!("{first},{last}"),
            _ => format!("{first}-{last}"),
        });
        f.write_str(&runs.collect::<Vec<_>>().join(","))
    }
}
