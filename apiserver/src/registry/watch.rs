//! A watch: a selection on a cursor.
//!
//! The log holds each change's before and after, so the event follows from which of the two the selection matches. An
//! object that enters the selection is added, and one that leaves it is deleted. Either way the event carries the
//! revision of the change, so resuming from any event repeats nothing and misses nothing.

use std::sync::Arc;

use kicksled_model::Object;
use kicksled_store::{Bookmark, Cursor, Entry, OutOfRange, Revision, Snapshot, blocking_work};

use super::{Selection, not_older_than};

type Version = Arc<Entry<Object>>;

/// How a watch begins.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// With the changes after a revision.
    After(Revision),
    /// With the next change.
    Now,
    /// With what exists now, as additions; and then, if `marked`, [`Event::InitialEventsEnd`].
    Existing { at_least: Revision, marked: bool },
}

/// What a watch tells its client.
#[derive(Debug)]
pub enum Event {
    Added(Version),
    Modified(Version),
    /// The last version that the selection matched, and the change that ended it.
    Deleted(Version, Revision),
    InitialEventsEnd(Revision),
}

impl Event {
    /// The event for a change, given those of its two versions that are selected.
    pub(crate) fn between(before: Option<Version>, after: Option<Version>, change: Revision) -> Option<Self> {
        match (before, after) {
            (None, after) => after.map(Self::Added),
            (Some(_), Some(after)) => Some(Self::Modified(after)),
            (Some(before), None) => Some(Self::Deleted(before, change)),
        }
    }

    /// The revision that the client is told, and would resume from.
    pub fn revision(&self) -> Revision {
        match self {
            Self::Added(entry) | Self::Modified(entry) => entry.revision,
            Self::Deleted(_, revision) | Self::InitialEventsEnd(revision) => *revision,
        }
    }
}

/// A place in the log, and what to look for from there. It holds no snapshot, and is handed one at each step.
pub struct Watch {
    pub(crate) selection: Selection,
    cursor: Cursor,
    /// In reverse order, so that they can be popped.
    initial: Vec<Event>,
}

impl Watch {
    /// Fails if the start is a revision that the snapshot cannot go on from.
    pub fn open(snapshot: &Snapshot<Object>, selection: Selection, start: Start) -> Result<Self, OutOfRange> {
        let mut initial = Vec::new();
        let position = match start {
            Start::After(revision) => revision,
            Start::Now => snapshot.revision(),
            Start::Existing { at_least, marked } => {
                not_older_than(snapshot, at_least)?;
                let existing = || selection.entries(snapshot, None).cloned().map(Event::Added);
                blocking_work(selection.max_scanned(snapshot), || initial.extend(existing()));
                initial.extend(marked.then_some(Event::InitialEventsEnd(snapshot.revision())));
                initial.reverse();
                snapshot.revision()
            }
        };
        Ok(Self { cursor: Cursor::new(snapshot, selection.kind.collection(), position)?, selection, initial })
    }

    /// The next event, or `None` until there is a newer snapshot.
    pub fn next(&mut self, snapshot: &Snapshot<Object>) -> Result<Option<Event>, OutOfRange> {
        if let Some(event) = self.initial.pop() {
            if self.initial.is_empty() {
                self.initial.shrink_to_fit();
            }
            return Ok(Some(event));
        }
        while let Some(change) = self.cursor.next(snapshot)? {
            let selected =
                |version: &Option<Version>| version.as_ref().filter(|it| self.selection.matches(it)).cloned();
            if let Some(event) = Event::between(selected(&change.before), selected(&change.after), change.revision) {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// Skips the changes that it would not select. The bookmark must come from a signal with its selection's
    /// [interest](Selection::interest).
    pub(crate) fn skip_to(&mut self, bookmark: Bookmark) {
        self.cursor.leap(bookmark);
    }

    /// Whether it is still sending the objects that existed when it was opened.
    pub(crate) fn is_starting(&self) -> bool {
        !self.initial.is_empty()
    }

    /// Once [`Watch::next`] has returned `None`: the revision from which to resume.
    pub fn position(&self) -> Revision {
        self.cursor.position()
    }
}
