//! A watch from R delivers every matching change after R, once, in order, or ends with 410. It never skips.

use kicksled_apiserver::registry::Event;
use kicksled_model::Object;
use kicksled_store::{Key, Revision, Snapshot};

use super::Guarantee::Complete;
use super::reference_log::ReferenceLog;
use super::{Checked, Violation};
use crate::clients::Query;

/// An event's type, its key, and the revision that wrote the object in it.
type SeenEvent<'a> = (&'static str, &'a Key, Revision);

/// The event must be the first one due after `seen`. Returns the revision of its change.
pub(crate) fn event(log: &ReferenceLog, query: &Query, seen: Revision, event: &Event) -> Result<Revision, Violation> {
    let found = match event {
        Event::Added(entry) => Some(("added", &entry.key, entry.revision)),
        Event::Modified(entry) => Some(("modified", &entry.key, entry.revision)),
        Event::Deleted(entry, _) => Some(("deleted", &entry.key, entry.revision)),
        Event::InitialEventsEnd(_) => None,
    };
    let due = first_due(log, query, seen);
    Complete.expects(format_args!("the event after revision {seen}"), due.map(|(_, event_due)| event_due), found)?;
    Ok(due.map_or(seen, |(revision, _)| revision))
}

/// A watch that says it has nothing more must be at the head, and have no event left.
pub(crate) fn caught_up(log: &ReferenceLog, query: &Query, seen: Revision, position: Revision) -> Checked {
    Complete.expects(format_args!("the position of an idle watch"), log.head(), position)?;
    let unsent = first_due(log, query, seen);
    Complete.expects(format_args!("what an idle watch has yet to send"), None, unsent)
}

/// Answering 410 to everything would be complete too, and useless.
pub(crate) fn expiry(snapshot: &Snapshot<Object>, asked: Revision) -> Checked {
    let oldest = snapshot.compacted();
    Complete
        .requires(asked < oldest, format_args!("revision {asked} was refused, though the history starts at {oldest}"))
}

/// A watch that is open already may be ended only if compaction has taken a change of its own kind from it.
pub(crate) fn overtaken(log: &ReferenceLog, query: &Query, seen: Revision, oldest: Revision) -> Checked {
    let mut lost = (seen.0 + 1..=oldest.0).filter_map(|revision| log.line(Revision(revision)));
    let has_missed = lost.any(|line| line.record.key.collection() == query.collection);
    Complete.requires(has_missed, format_args!("a watch at revision {seen} was ended, though it had missed nothing"))
}

fn first_due<'a>(log: &'a ReferenceLog, query: &Query, after: Revision) -> Option<(Revision, SeenEvent<'a>)> {
    (after.0 + 1..=log.head().0).map(Revision).find_map(|revision| {
        let key = &log.line(revision)?.record.key;
        let wanted = |version: &Revision| query.wants(log, key, *version);
        let before = log.state(Revision(revision.0 - 1)).get(key).copied().filter(wanted);
        let event_due = match (before, wanted(&revision)) {
            (None, true) => ("added", key, revision),
            (Some(_), true) => ("modified", key, revision),
            (Some(before), false) => ("deleted", key, before),
            (None, false) => return None,
        };
        Some((revision, event_due))
    })
}
