//! A watch is a place in the shared log. It has no queue, so a watcher that stops reading costs nothing, and cannot
//! lose an event without knowing: either its next change is still in the log, or it is told that it fell behind.

use std::sync::Arc;

use crate::{Bookmark, Change, OutOfRange, Revision, Snapshot};

/// Follows the changes of one collection.
#[derive(Clone, Debug)]
pub struct Cursor {
    collection: String,
    position: Revision,
}

impl Cursor {
    /// A cursor whose first change is the collection's first after `position`.
    pub fn new<V: Clone>(snapshot: &Snapshot<V>, collection: &str, position: Revision) -> Result<Self, OutOfRange> {
        snapshot.covers(position)?;
        Ok(Self { collection: collection.to_owned(), position })
    }

    /// Every change of the collection up to here has been returned.
    pub fn position(&self) -> Revision {
        self.position
    }

    /// Passes over the changes that a bookmark covers.
    pub fn leap(&mut self, bookmark: Bookmark) {
        self.position = bookmark.advance(self.position);
    }

    /// The next change; or `None`, having moved to the snapshot's own revision.
    ///
    /// Say that a cursor on Services sleeps at 10, while Pods churn and the log is compacted to 5,000. If the last
    /// Service change that compaction dropped is 7, the cursor has missed nothing, and goes on from 5,000. If it is
    /// 12, the cursor can never be complete again, and fails.
    pub fn next<V: Clone>(&mut self, snapshot: &Snapshot<V>) -> Result<Option<Arc<Change<V>>>, OutOfRange> {
        if snapshot.last_compacted(&self.collection) <= self.position {
            self.position = self.position.max(snapshot.compacted());
        }
        snapshot.covers(self.position)?;
        while let Some(change) = snapshot.change(self.position.next()) {
            self.position = change.revision;
            if change.key.collection() == self.collection {
                return Ok(Some(change.clone()));
            }
        }
        Ok(None)
    }
}
