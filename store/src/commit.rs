//! A change that someone wants, and what they relied on when they decided.
//!
//! Writers decide from a snapshot, which may be old by the time that their commit is numbered. So a commit names what
//! must still be true then, of any keys. "The Service is gone, so delete its Endpoints" carries
//! `Guard::Absent(service)`, and cannot land after the Service has been created again.

use std::sync::Arc;

use crate::{Entry, Indexed, Key, Origin, Prefix, Revision, Snapshot};

/// One write to one key, which is made only if all of its guards hold.
#[derive(Clone, Debug)]
pub struct Commit<V> {
    pub key: Key,
    /// `None` deletes.
    pub value: Option<Indexed<V>>,
    pub guards: Vec<Guard>,
    pub origin: Origin,
}

/// Something that a writer saw, and that must still be so when its commit is numbered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Guard {
    Absent(Key),
    /// The key still holds the version of this revision.
    Unchanged(Key, Revision),
    /// The key may have been updated, but has not been deleted. See [`Guard::same`].
    Same(Key, Revision),
    NothingUnder(Prefix),
    /// No entry under the prefix has this index term.
    NothingWith(Prefix, String),
    /// The collection has fewer entries than this.
    FewerThan(&'static str, usize),
}

impl Guard {
    /// The entry is still this very version.
    pub fn unchanged<V>(entry: &Entry<V>) -> Self {
        Self::Unchanged(entry.key.clone(), entry.revision)
    }

    /// The entry is still there, in whatever version, and is not another that has taken its key.
    pub fn same<V>(entry: &Entry<V>) -> Self {
        Self::Same(entry.key.clone(), entry.born)
    }

    /// The key is as `snapshot` shows it, present or not.
    pub fn as_seen<V>(snapshot: &Snapshot<V>, key: &Key) -> Self {
        snapshot.get(key).map_or_else(|| Self::Absent(key.clone()), |entry| Self::unchanged(entry))
    }

    pub fn holds<V>(&self, snapshot: &Snapshot<V>) -> bool {
        match self {
            Self::Absent(key) => snapshot.get(key).is_none(),
            Self::Unchanged(key, revision) => snapshot.get(key).is_some_and(|entry| entry.revision == *revision),
            Self::Same(key, born) => snapshot.get(key).is_some_and(|entry| entry.born == *born),
            Self::NothingUnder(prefix) => snapshot.under(prefix).next().is_none(),
            Self::NothingWith(prefix, term) => snapshot.with(prefix, term).next().is_none(),
            Self::FewerThan(collection, limit) => snapshot.count(collection) < *limit,
        }
    }
}

/// Why a commit changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    #[error("another write came first: {0:?} no longer holds")]
    Guard(Guard),
    #[error("{0} does not exist")]
    NothingToDelete(Key),
    #[error("{unique_key} is held by {holder}")]
    Taken { unique_key: Arc<str>, holder: Key },
    /// This refusal is not certain: the disk may have kept a write that it reported as failed.
    #[error("writing to disk failed, so no write is taken until a restart; free some space or mend the disk: {0}")]
    DiskFailed(Arc<str>),
    /// As uncertain as a failed disk.
    #[error("the store's writer has crashed, so no write is taken until a restart")]
    WriterCrashed,
    #[error("the store has been closed")]
    Closed,
}

impl Refusal {
    /// Whether deciding again, from a newer snapshot, could succeed.
    pub fn is_lost_race(&self) -> bool {
        matches!(self, Self::Guard(_) | Self::NothingToDelete(_) | Self::Taken { .. })
    }
}

impl<V> Commit<V> {
    pub(crate) fn check(&self, snapshot: &Snapshot<V>) -> Result<(), Refusal> {
        if let Some(guard) = self.guards.iter().find(|guard| !guard.holds(snapshot)) {
            return Err(Refusal::Guard(guard.clone()));
        }
        let Some(value) = &self.value else {
            return snapshot.get(&self.key).map(drop).ok_or_else(|| Refusal::NothingToDelete(self.key.clone()));
        };
        for unique_key in &value.unique_keys {
            if let Some(holder) = snapshot.holder(unique_key).filter(|holder| **holder != self.key) {
                return Err(Refusal::Taken { unique_key: unique_key.clone(), holder: holder.clone() });
            }
        }
        Ok(())
    }
}
