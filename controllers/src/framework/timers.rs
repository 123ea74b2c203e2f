//! When each key is to be planned again, though nothing may have changed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kicksled_store::Key;

/// At most one for each key.
#[derive(Default)]
pub(super) struct Timers {
    by_time: BTreeSet<(Timestamp, Key)>,
    by_key: BTreeMap<Key, Timestamp>,
}

impl Timers {
    /// Replaces the key's timer. `None` cancels it.
    pub(super) fn set(&mut self, key: &Key, time: Option<Timestamp>) {
        if let Some(old) = self.by_key.remove(key) {
            self.by_time.remove(&(old, key.clone()));
        }
        if let Some(time) = time {
            self.by_key.insert(key.clone(), time);
            self.by_time.insert((time, key.clone()));
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.by_key.keys()
    }

    pub(super) fn earliest(&self) -> Option<Timestamp> {
        self.by_time.first().map(|(time, _)| *time)
    }

    pub(super) fn take_due(&mut self, now: Timestamp) -> Option<Key> {
        let (_, key) = self.by_time.first().filter(|(time, _)| *time <= now)?.clone();
        self.set(&key, None);
        Some(key)
    }
}
