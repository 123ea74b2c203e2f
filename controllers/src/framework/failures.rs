//! The keys whose last plans could not be carried out: when each is tried again, and whether the settle barrier waits.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use kicksled_store::{Key, Revision};

const FIRST_BACK_OFF: SignedDuration = SignedDuration::from_millis(5);
const MAX_BACK_OFF: SignedDuration = SignedDuration::from_secs(30);

/// These take five seconds. A plan that still panics will go on doing so, and nobody should wait for it.
const MAX_AWAITED_PANICS: u32 = 10;

/// Why some of a plan could not be carried out.
#[derive(PartialEq)]
pub(super) enum PlanError {
    Failed(String),
    /// The same, but users have been told in a status or an Event, so the controller does not count as failing.
    Reported(String),
    Panicked(String),
}

impl PlanError {
    pub(super) fn why(&self) -> &str {
        let (Self::Failed(why) | Self::Reported(why) | Self::Panicked(why)) = self;
        why
    }
}

struct Failure {
    /// How many came before it in a row.
    count: u32,
    error: PlanError,
    /// What the attempt wrote all the same, such as its report.
    wrote: Vec<Revision>,
}

#[derive(Default)]
pub(super) struct Failures(BTreeMap<Key, Failure>);

impl Failures {
    /// Logs a failure unless it is the same as the last, and says how long to wait before the next try.
    pub(super) fn note(
        &mut self,
        controller: &str,
        key: &Key,
        error: PlanError,
        wrote: Vec<Revision>,
    ) -> SignedDuration {
        let last = self.0.get(key);
        if matches!(error, PlanError::Failed(_)) && last.is_none_or(|last| last.error != error) {
            tracing::warn!("{controller} cannot act on {key}, and will try again: {}", error.why());
        }
        let count = last.map_or(0, |last| last.count.saturating_add(1));
        self.0.insert(key.clone(), Failure { count, error, wrote });
        back_off(count)
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.0.remove(key);
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.0.keys()
    }

    /// Whether users have been told why the key's last attempt failed.
    pub(super) fn is_reported(&self, key: &Key) -> bool {
        self.0.get(key).is_some_and(|last| matches!(last.error, PlanError::Reported(_)))
    }

    /// Whether these changes are all writes of the key's last attempt, which failed.
    pub(super) fn is_self_triggered(&self, key: &Key, causes: &[Revision]) -> bool {
        !causes.is_empty() && self.0.get(key).is_some_and(|last| causes.iter().all(|it| last.wrote.contains(it)))
    }

    /// One that the settle barrier waits for, in words.
    pub(super) fn first_awaited(&self) -> Option<String> {
        let (key, failure) = self.0.iter().find(|(_, failure)| match failure.error {
            PlanError::Failed(_) => true,
            PlanError::Reported(_) => false,
            PlanError::Panicked(_) => failure.count < MAX_AWAITED_PANICS,
        })?;
        Some(format!("{key}: {}", failure.error.why()))
    }
}

/// How long to wait after a failure that followed this many others.
pub(super) fn back_off(count: u32) -> SignedDuration {
    (FIRST_BACK_OFF * (1 << count.min(16))).min(MAX_BACK_OFF)
}
