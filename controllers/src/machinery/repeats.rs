//! Notices a controller that creates the same object again and again, and gets no further.
//!
//! A [mutation](super::mutation) can look harmless and still doom its object: an owner that does not exist has it
//! collected, say. What gives that away is that the same thing is asked for while the key's status is the same. A Job
//! that is working through its completions asks for the same Pod too, but its counts rise.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use kicksled_apiserver::registry::{Action, Part, Request};
use kicksled_store::Key;
use serde_json::Value;

use super::events::EVENTS;
use crate::Snapshot;

pub(super) const MAX_REPEATS: u8 = 5;

/// All counts are forgotten after this long, in case the webhook has been mended.
const WINDOW: SignedDuration = SignedDuration::from_mins(5);

/// How often each key's plans have created what, by [`fingerprint`].
#[derive(Default)]
pub(super) struct Repeats {
    counts: BTreeMap<Key, BTreeMap<u32, u8>>,
    since: Timestamp,
}

impl Repeats {
    pub(super) fn note(&mut self, key: &Key, fingerprint: u32, now: Timestamp) {
        if self.counts.is_empty() {
            self.since = now;
        }
        let count = self.counts.entry(key.clone()).or_default().entry(fingerprint).or_default();
        *count = count.saturating_add(1);
    }

    pub(super) fn is_at_limit(&self, key: &Key, fingerprint: u32) -> bool {
        self.counts.get(key).and_then(|counts| counts.get(&fingerprint)).is_some_and(|count| *count >= MAX_REPEATS)
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.counts.remove(key);
    }

    pub(super) fn expire(&mut self, now: Timestamp) {
        if now.duration_since(self.since).abs() > WINDOW {
            self.counts.clear();
        }
    }
}

/// The first of a plan's requests that creates anything but an Event, with its body.
pub(super) fn first_creation(requests: &[Request]) -> Option<(&Key, &Value)> {
    requests.iter().find_map(|Request { write, .. }| match (&write.action, write.part) {
        (Action::Create(body), Part::Whole) if write.key.collection() != EVENTS => Some((&write.key, body)),
        _ => None,
    })
}

/// A digest of what a plan creates, and of how far its key has got. Conditions are left out, since they hold times.
pub(super) fn fingerprint(cluster: &Snapshot, key: &Key, requests: &[Request]) -> Option<u32> {
    let (_, body) = first_creation(requests)?;
    let mut status = cluster.get(key).map(|entry| entry.value.view::<Value>()["status"].take()).unwrap_or_default();
    status["conditions"] = Value::Null;
    Some(crc32fast::hash(format!("{body}{status}").as_bytes()))
}
