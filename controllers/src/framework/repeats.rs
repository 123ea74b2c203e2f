//! Notices a controller that creates the same object again and again, and gets no further.
//!
//! A [mutation](super::mutation) can look harmless and still get its object deleted: an owner that does not exist has it
//! collected, say. The sign of that is that the same thing is asked for while the key's status is the same. A Job
//! that is working through its completions asks for the same Pod too, but its counts rise.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kicksled_apiserver::registry::{Action, Request, Subresource};
use kicksled_store::{Key, Origin, Revision};
use serde_json::Value;

use super::events::EVENTS;
use crate::Snapshot;

pub(super) const MAX_REPEATS: u8 = 5;

/// All counts are forgotten after this long, in case the webhook has been fixed.
const WINDOW: SignedDuration = SignedDuration::from_mins(5);

/// What a plan creates through mutating webhooks.
#[derive(Clone, Copy)]
pub(super) struct Creation {
    /// A digest of the object, and of how far the plan's key has got.
    fingerprint: u32,
    planned_at: Revision,
}

impl Creation {
    pub(super) fn of(cluster: &Snapshot, key: &Key, requests: &[Request]) -> Option<Self> {
        let (_, body) = first_creation(requests)?;
        let mut status = cluster.get(key).map(|entry| entry.value.view::<Value>()["status"].take()).unwrap_or_default();
        // They hold times.
        status["conditions"] = Value::Null;
        let fingerprint = crc32fast::hash(format!("{body}{status}").as_bytes());
        Some(Self { fingerprint, planned_at: cluster.revision() })
    }
}

/// How often one key's plans have created what, by fingerprint.
#[derive(Default)]
struct Counts {
    by_fingerprint: BTreeMap<u32, u8>,
    last_planned_at: Revision,
}

#[derive(Default)]
pub(super) struct Repeats {
    counts: BTreeMap<Key, Counts>,
    since: Timestamp,
}

impl Repeats {
    pub(super) fn note(&mut self, key: &Key, creation: Creation, now: Timestamp) {
        if self.counts.is_empty() {
            self.since = now;
        }
        let counts = self.counts.entry(key.clone()).or_default();
        counts.last_planned_at = creation.planned_at;
        let count = counts.by_fingerprint.entry(creation.fingerprint).or_default();
        *count = count.saturating_add(1);
    }

    /// The key's counts start again if the plan has a [new cause](has_new_cause).
    pub(super) fn is_at_limit(&mut self, cluster: &Snapshot, key: &Key, origin: &Origin, creation: Creation) -> bool {
        let Some(counts) = self.counts.get_mut(key) else { return false };
        if has_new_cause(cluster, origin, counts.last_planned_at) {
            counts.by_fingerprint.clear();
        }
        counts.by_fingerprint.get(&creation.fingerprint).is_some_and(|count| *count >= MAX_REPEATS)
    }

    pub(super) fn expire(&mut self, now: Timestamp) {
        if now.duration_since(self.since).abs() > WINDOW {
            self.counts.clear();
        }
    }
}

/// The first of a plan's requests that creates anything but an Event, with its body.
pub(super) fn first_creation(requests: &[Request]) -> Option<(&Key, &Value)> {
    requests.iter().find_map(|Request { write, .. }| match (&write.action, write.subresource) {
        (Action::Create(body), Subresource::None) if write.key.collection() != EVENTS => Some((&write.key, body)),
        _ => None,
    })
}

/// Whether a plan goes back to what a client, or another controller's timer, has done after `since`. It is then no part
/// of a hot loop, however many controllers lie between: a taint evicts a Pod, say, and its ReplicaSet replaces it.
fn has_new_cause(cluster: &Snapshot, plan: &Origin, since: Revision) -> bool {
    let mut unvisited = BTreeSet::from_iter(plan.causes.iter().copied());
    // A cause is older than its effect, so none is visited twice.
    while let Some(cause) = unvisited.pop_last().filter(|cause| *cause > since) {
        let Some(change) = cluster.changes_after(Revision(cause.0 - 1)).ok().and_then(|mut it| it.next()) else {
            break;
        };
        if change.origin.causes.is_empty() && change.origin.writer != plan.writer {
            return true;
        }
        unvisited.extend(&change.origin.causes);
    }
    false
}
