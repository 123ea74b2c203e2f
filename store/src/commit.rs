//! A change that someone wants, and what they relied on when they decided.
//!
//! Writers decide from a snapshot, which may be old by the time that their commit is numbered. So a commit names what
//! must still be true then, of any keys. "The Service is gone, so delete its Endpoints" carries
//! `Guard::Absent(service)`, and cannot land after the Service has been created again.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use crate::{Change, Entry, Indexed, Key, Origin, Prefix, Revision, Snapshot};

/// One write to one key, which is made only if all of its guards hold.
#[derive(Clone, Debug)]
pub struct Commit<V> {
    pub key: Key,
    /// `None` deletes.
    pub value: Option<Indexed<V>>,
    pub guards: Vec<Guard>,
    pub origin: Origin,
    pub rebase: Option<Rebase<V>>,
}

/// Computes a commit's value again, from the state in which it is numbered. `None` refuses it as a lost race.
///
/// This is for a counter that many writers add to. If each were guarded by the version that it saw, only one of those
/// that race could land. It holds up all other writes while it runs.
pub struct Rebase<V>(pub Arc<RebaseFn<V>>);

type RebaseFn<V> = dyn Fn(&Snapshot<V>) -> Option<Indexed<V>> + Send + Sync;

impl<V> Clone for Rebase<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V> fmt::Debug for Rebase<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rebase")
    }
}

/// Writes to different keys, of which all are made or none, even if the power fails. One [`Commit`] converts into one.
///
/// Every guard is checked against the state before the first write. The writes then take consecutive revisions, in
/// order, so a later one may take a unique key that an earlier one gives up.
#[derive(Clone, Debug)]
pub struct Transaction<V> {
    pub writes: Vec<Commit<V>>,
}

impl<V> From<Commit<V>> for Transaction<V> {
    fn from(write: Commit<V>) -> Self {
        Self { writes: vec![write] }
    }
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
    /// The prefix still has this newest revision, and this many entries. See [`Guard::all_unchanged`].
    AllUnchanged(Prefix, Revision, usize),
    /// The entries under the prefix still have these index terms. See [`Guard::same_terms`].
    SameTerms(Prefix, Vec<Arc<str>>),
    /// No entry under the prefix has this index term.
    NothingWith(Prefix, String),
    /// The transaction does not raise this [sum](Snapshot::sum) above the limit. It may lower one that is above it.
    AtMost(Arc<str>, u64),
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
    pub fn as_seen<V: Clone>(snapshot: &Snapshot<V>, key: &Key) -> Self {
        snapshot.get(key).map_or_else(|| Self::Absent(key.clone()), |entry| Self::unchanged(entry))
    }

    /// Nothing under the prefix is added, changed or removed. Checking it reads every entry, so it suits small collections.
    pub fn all_unchanged<V: Clone>(snapshot: &Snapshot<V>, prefix: Prefix) -> Self {
        let newest = snapshot.under(&prefix).map(|entry| entry.revision).max().unwrap_or_default();
        let count = snapshot.under(&prefix).count();
        Self::AllUnchanged(prefix, newest, count)
    }

    /// The entries under the prefix change only in ways that their index terms do not show. It suits small collections.
    pub fn same_terms<V: Clone>(snapshot: &Snapshot<V>, prefix: Prefix) -> Self {
        let terms = snapshot.under(&prefix).flat_map(|entry| entry.terms.iter().cloned()).collect();
        Self::SameTerms(prefix, terms)
    }

    /// Whether it holds for a transaction that raises no sum.
    pub fn holds<V: Clone>(&self, snapshot: &Snapshot<V>) -> bool {
        match self {
            Self::Absent(key) => snapshot.get(key).is_none(),
            Self::Unchanged(key, revision) => snapshot.get(key).is_some_and(|entry| entry.revision == *revision),
            Self::Same(key, born) => snapshot.get(key).is_some_and(|entry| entry.born == *born),
            Self::NothingUnder(prefix) => snapshot.under(prefix).next().is_none(),
            Self::AllUnchanged(prefix, ..) => *self == Self::all_unchanged(snapshot, prefix.clone()),
            Self::SameTerms(prefix, terms) => snapshot.under(prefix).flat_map(|entry| &entry.terms).eq(terms),
            Self::NothingWith(prefix, term) => snapshot.with(prefix, term).next().is_none(),
            Self::AtMost(..) => true,
        }
    }
}

/// Why a commit changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    #[error("another write came first: {0:?} no longer holds")]
    Guard(Guard),
    #[error("another write came first: the change to {0} no longer applies")]
    Rebase(Key),
    #[error("{0} does not exist")]
    NothingToDelete(Key),
    #[error("{unique_key} is held by {holder}")]
    Taken { unique_key: Arc<str>, holder: Key },
    #[error("one transaction writes {0} twice")]
    WrittenTwice(Key),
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
        matches!(self, Self::Guard(_) | Self::Rebase(_) | Self::NothingToDelete(_) | Self::Taken { .. })
    }
}

impl<V: Clone> Transaction<V> {
    /// Makes all of the writes, or leaves the snapshot as it was.
    pub(crate) fn apply(self, snapshot: &mut Snapshot<V>, now: SystemTime) -> Result<Vec<Arc<Change<V>>>, Refusal> {
        self.check_guards(snapshot)?;
        // Keeping the old snapshot makes the next write copy tree nodes. A single write has nothing to roll back.
        let before = (self.writes.len() > 1).then(|| snapshot.clone());
        let mut written = BTreeSet::new();
        let changes = self.writes.into_iter().map(|mut write| {
            if let Some(Rebase(rebase)) = &write.rebase {
                write.value = Some(rebase(snapshot).ok_or_else(|| Refusal::Rebase(write.key.clone()))?);
            } else if before.is_some() && !written.insert(write.key.clone()) {
                return Err(Refusal::WrittenTwice(write.key));
            }
            write.check(snapshot).map(|()| snapshot.append(write.key, write.value, write.origin, now))
        });
        let changes = Result::from_iter(changes);
        if let (Err(_), Some(before)) = (&changes, before) {
            *snapshot = before;
        }
        changes
    }

    fn check_guards(&self, snapshot: &Snapshot<V>) -> Result<(), Refusal> {
        let mut growth = None;
        let mut holds = |guard: &Guard| match guard {
            Guard::AtMost(sum, limit) => {
                let added = growth.get_or_insert_with(|| self.growth(snapshot)).get(&**sum).copied().unwrap_or(0);
                added <= 0 || snapshot.sum(sum) + added <= i128::from(*limit)
            }
            other => other.holds(snapshot),
        };
        let broken = self.writes.iter().flat_map(|write| &write.guards).find(|guard| !holds(guard));
        broken.map_or(Ok(()), |guard| Err(Refusal::Guard(guard.clone())))
    }

    /// How much the writes would add to each sum.
    fn growth<'a>(&'a self, snapshot: &'a Snapshot<V>) -> BTreeMap<&'a str, i128> {
        let mut growth = BTreeMap::new();
        for Commit { key, value, .. } in &self.writes {
            let old = snapshot.get(key).map(|old| (&*old.amounts, -1));
            for (amounts, sign) in old.into_iter().chain(value.as_ref().map(|new| (&*new.amounts, 1))) {
                for (sum, amount) in amounts.iter().map(|(sum, n)| (&**sum, *n)).chain([(key.collection(), 1)]) {
                    *growth.entry(sum).or_default() += sign * i128::from(amount);
                }
            }
        }
        growth
    }
}

impl<V: Clone> Commit<V> {
    /// Whether there is something to delete, and no other entry holds one of its unique keys.
    fn check(&self, snapshot: &Snapshot<V>) -> Result<(), Refusal> {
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
