//! Everything, at one revision.
//!
//! The maps are persistent: a changed copy shares all but a few nodes with the original. So the writer builds the next
//! snapshot while any number of readers keep theirs, and nobody waits for anybody.

use std::ops::Bound;
use std::sync::Arc;
use std::time::SystemTime;

use imbl::OrdMap;

use crate::{Change, Entry, Indexed, Key, Origin, Prefix, Refusal, Revision, Transaction};

/// The entries at one revision, and the history that led to them. Cheap to clone.
#[derive(Clone)]
pub struct Snapshot<V>(Arc<State<V>>);

#[derive(Clone)]
struct State<V> {
    revision: Revision,
    entries: OrdMap<Key, Arc<Entry<V>>>,
    /// The same entries, by each of their terms.
    index: OrdMap<(Arc<str>, Key), Arc<Entry<V>>>,
    unique_keys: OrdMap<Arc<str>, Key>,
    /// Each sum that is not zero. The type is wide enough that amounts cannot overflow it.
    sums: OrdMap<Arc<str>, i128>,
    /// Every change after `compacted`.
    log: OrdMap<Revision, Arc<Change<V>>>,
    compacted: Revision,
    /// The newest change that each collection has lost to compaction since the store was opened.
    last_compacted: OrdMap<String, Revision>,
}

/// A revision that a snapshot cannot show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OutOfRange {
    #[error("revision {asked} is older than the history, which starts at {oldest}")]
    Compacted { asked: Revision, oldest: Revision },
    #[error("revision {asked} has not happened yet; the newest is {newest}")]
    Future { asked: Revision, newest: Revision },
}

impl<V: Clone> Snapshot<V> {
    pub fn revision(&self) -> Revision {
        self.0.revision
    }

    /// The oldest revision that can be read, or watched from.
    pub fn compacted(&self) -> Revision {
        self.0.compacted
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Entry<V>>> {
        self.0.entries.get(key)
    }

    /// The entries under a prefix, in key order.
    pub fn under<'a>(&'a self, prefix: &Prefix) -> impl Iterator<Item = &'a Arc<Entry<V>>> + use<'a, V> {
        self.under_after(prefix, None)
    }

    /// The same, resumed after a key.
    pub fn under_after<'a>(
        &'a self,
        prefix: &Prefix,
        after: Option<&Key>,
    ) -> impl Iterator<Item = &'a Arc<Entry<V>>> + use<'a, V> {
        let start = after.map_or(prefix.start(), |after| after.max(prefix.start())).clone();
        let end = prefix.end().map_or(Bound::Unbounded, |end| Bound::Included(end.max(start.clone())));
        self.0.entries.range::<_, Key>((Bound::Excluded(start), end)).map(|(_, entry)| entry)
    }

    /// The entries under a prefix that have an index term, in key order.
    pub fn with<'a>(&'a self, prefix: &Prefix, term: &str) -> impl Iterator<Item = &'a Arc<Entry<V>>> + use<'a, V> {
        let start: (Arc<str>, Key) = (term.into(), prefix.start().clone());
        let end = match prefix.end() {
            Some(end) => (start.0.clone(), end),
            // With no end to the keys, the run ends before the term that comes next of all.
            None => ([term, "\0"].concat().into(), start.1.clone()),
        };
        self.0.index.range(start..end).map(|(_, entry)| entry)
    }

    /// The entries that have a term which begins so, each with that term, in the order of terms and then of keys. The
    /// run may be resumed after a term and a key.
    pub fn with_terms<'a>(
        &'a self,
        beginning: &str,
        after: Option<(&str, &Key)>,
    ) -> impl Iterator<Item = (&'a str, &'a Arc<Entry<V>>)> + use<'a, V> {
        let start = after.map_or((beginning.into(), Key::from_text("")), |(term, key)| (term.into(), key.clone()));
        let run = self.0.index.range::<_, (Arc<str>, Key)>((Bound::Excluded(start), Bound::Unbounded));
        let beginning = beginning.to_owned();
        run.map(|((term, _), entry)| (&**term, entry)).take_while(move |(term, _)| term.starts_with(&beginning))
    }

    /// The entries that have whichever of the terms is rarest, or all under the prefix if no term is given. This
    /// includes all that have every term, and costs in proportion to what it returns.
    pub fn with_rarest<'a>(
        &'a self,
        prefix: &Prefix,
        terms: impl IntoIterator<Item = String>,
    ) -> Vec<&'a Arc<Entry<V>>> {
        let mut runs: Vec<_> = terms.into_iter().map(|term| (self.with(prefix, &term), Vec::new())).collect();
        if runs.is_empty() {
            return self.under(prefix).collect();
        }
        loop {
            for (run, found) in &mut runs {
                match run.next() {
                    Some(entry) => found.push(entry),
                    None => return std::mem::take(found),
                }
            }
        }
    }

    /// How many entries there are in all.
    pub fn size(&self) -> usize {
        self.0.entries.len()
    }

    /// How much somebody must read to catch up, having read this far if at all.
    pub fn backlog(&self, read: Option<Revision>) -> usize {
        match read {
            Some(read) if self.covers(read).is_ok() => (self.revision().0 - read.0) as usize,
            _ => self.size(),
        }
    }

    /// How many entries a collection has.
    pub fn count(&self, collection: &str) -> usize {
        self.sum(collection) as usize
    }

    /// The total of the entries' [amounts](Indexed::amounts) of this name, which is kept up to date with each write.
    /// Every entry also adds one to the sum that has its collection's name.
    pub fn sum(&self, name: &str) -> i128 {
        self.0.sums.get(name).copied().unwrap_or(0)
    }

    /// The entry that holds a unique key.
    pub fn holder(&self, unique_key: &str) -> Option<&Key> {
        self.0.unique_keys.get(unique_key)
    }

    /// The change that made a revision, if the history still has it.
    pub fn change(&self, revision: Revision) -> Option<&Arc<Change<V>>> {
        self.0.log.get(&revision)
    }

    /// Every change that has been kept, oldest first.
    pub fn history(&self) -> impl DoubleEndedIterator<Item = &Arc<Change<V>>> {
        self.0.log.values()
    }

    /// The changes after a revision, oldest first.
    pub fn changes_after(
        &self,
        revision: Revision,
    ) -> Result<impl DoubleEndedIterator<Item = &Arc<Change<V>>>, OutOfRange> {
        self.covers(revision)?;
        Ok(self.0.log.range(revision.next()..).map(|(_, change)| change))
    }

    /// The state at an earlier revision: this one, with the later changes undone.
    pub fn at(&self, revision: Revision) -> Result<Self, OutOfRange> {
        let mut earlier = self.clone();
        for change in self.changes_after(revision)?.rev() {
            let state = Arc::make_mut(&mut earlier.0);
            state.replace(&change.key, change.before.clone());
            state.log.remove(&change.revision);
            state.revision = revision;
        }
        Ok(earlier)
    }

    /// Makes this copy what it would be if the transaction were next. Nothing is stored, and nobody else sees it.
    pub fn rehearse(&mut self, transaction: impl Into<Transaction<V>>) -> Result<Vec<Arc<Change<V>>>, Refusal> {
        transaction.into().apply(self, SystemTime::UNIX_EPOCH)
    }

    pub(crate) fn covers(&self, asked: Revision) -> Result<(), OutOfRange> {
        if asked < self.0.compacted {
            Err(OutOfRange::Compacted { asked, oldest: self.0.compacted })
        } else if asked > self.0.revision {
            Err(OutOfRange::Future { asked, newest: self.0.revision })
        } else {
            Ok(())
        }
    }

    /// The newest change of a collection that compaction has dropped.
    pub(crate) fn last_compacted(&self, collection: &str) -> Revision {
        self.0.last_compacted.get(collection).copied().unwrap_or_default()
    }

    /// No entries yet, and a history that starts at `revision`.
    pub(crate) fn starting_at(revision: Revision) -> Self {
        Self(Arc::new(State {
            revision,
            entries: OrdMap::new(),
            index: OrdMap::new(),
            unique_keys: OrdMap::new(),
            sums: OrdMap::new(),
            log: OrdMap::new(),
            compacted: revision,
            last_compacted: OrdMap::new(),
        }))
    }

    /// Puts back an entry that is older than the history.
    pub(crate) fn restore(&mut self, key: Key, revision: Revision, value: Indexed<V>) {
        let entry = value.into_entry(key.clone(), revision, revision);
        Arc::make_mut(&mut self.0).replace(&key, Some(entry));
    }

    /// Makes the next change.
    pub(crate) fn append(
        &mut self,
        key: Key,
        value: Option<Indexed<V>>,
        origin: Origin,
        time: SystemTime,
    ) -> Arc<Change<V>> {
        let state = Arc::make_mut(&mut self.0);
        let revision = state.revision.next();
        let before = state.entries.get(&key).cloned();
        // All versions share one copy of the key's text.
        let (key, born) = before.as_ref().map_or((key, revision), |before| (before.key.clone(), before.born));
        let after = value.map(|value| value.into_entry(key.clone(), revision, born));
        state.replace(&key, after.clone());
        let change = Arc::new(Change { revision, key, before, after, origin, time });
        state.log.insert(revision, change.clone());
        state.revision = revision;
        change
    }

    /// Drops the oldest change from the history, and returns it.
    pub(crate) fn compact_one(&mut self) -> Option<Arc<Change<V>>> {
        let state = Arc::make_mut(&mut self.0);
        let change = state.log.remove(&state.compacted.next())?;
        state.compacted = change.revision;
        state.last_compacted.insert(change.key.collection().to_owned(), change.revision);
        Some(change)
    }
}

impl<V: Clone> State<V> {
    /// The only way in which entries change, so the index, the unique keys and the sums cannot disagree with them.
    fn replace(&mut self, key: &Key, new: Option<Arc<Entry<V>>>) {
        let old = match &new {
            Some(new) => self.entries.insert(key.clone(), new.clone()),
            None => self.entries.remove(key),
        };
        if old.is_some() != new.is_some() {
            self.add(key.collection(), if new.is_some() { 1 } else { -1 });
        }
        if let Some(old) = old {
            let keeps_terms = new.as_ref().is_some_and(|new| new.terms == old.terms);
            // Terms that stay as they are need not be taken out, since the new version takes their places.
            for term in old.terms.iter().filter(|_| !keeps_terms) {
                self.index.remove(&(term.clone(), key.clone()));
            }
            for unique_key in &old.unique_keys {
                self.unique_keys.remove(unique_key);
            }
            old.amounts.iter().for_each(|(sum, amount)| self.add(sum, -i128::from(*amount)));
        }
        if let Some(new) = new {
            self.index.extend(new.terms.iter().map(|term| ((term.clone(), key.clone()), new.clone())));
            self.unique_keys.extend(new.unique_keys.iter().map(|unique_key| (unique_key.clone(), key.clone())));
            new.amounts.iter().for_each(|(sum, amount)| self.add(sum, i128::from(*amount)));
        }
    }

    fn add(&mut self, name: &str, amount: i128) {
        let sum = self.sums.entry(name.into()).or_default();
        *sum += amount;
        if *sum == 0 {
            self.sums.remove(name);
        }
    }
}
