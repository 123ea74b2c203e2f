//! What the log is made of.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use crate::Key;

/// A place in the log. The first change is revision 1, and no number is skipped or used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision(pub u64);

impl Revision {
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A value, with what the store should know about it. The store gives the texts no meaning.
#[derive(Clone, Debug)]
pub struct Indexed<V> {
    pub value: V,
    /// The entry can be found by each of these.
    pub terms: Vec<Arc<str>>,
    /// No other entry may hold one of these for as long as this one does.
    pub unique_keys: Vec<Arc<str>>,
    /// What the entry adds to each named [sum](crate::Snapshot::sum). A collection's name is not to be used for one.
    pub amounts: Vec<(Arc<str>, u64)>,
}

impl<V> Indexed<V> {
    pub(crate) fn into_entry(self, key: Key, revision: Revision, born: Revision) -> Arc<Entry<V>> {
        let (terms, unique_keys, amounts) = (self.terms.into(), self.unique_keys.into(), self.amounts.into());
        Arc::new(Entry { key, revision, value: self.value, born, terms, unique_keys, amounts })
    }
}

/// One version of the value at a key.
#[derive(Debug)]
pub struct Entry<V> {
    pub key: Key,
    /// The change that wrote this version.
    pub revision: Revision,
    pub value: V,
    /// Shared by all versions between a key's creation and its deletion.
    pub(crate) born: Revision,
    pub(crate) terms: Box<[Arc<str>]>,
    pub(crate) unique_keys: Box<[Arc<str>]>,
    pub(crate) amounts: Box<[(Arc<str>, u64)]>,
}

impl<V> Entry<V> {
    /// The same version, as a reader wants it shown. No snapshot holds it.
    pub fn with_value(&self, value: V) -> Self {
        let (terms, unique_keys, amounts) = (self.terms.clone(), self.unique_keys.clone(), self.amounts.clone());
        Self { key: self.key.clone(), value, terms, unique_keys, amounts, ..*self }
    }

    pub fn terms(&self) -> impl Iterator<Item = &str> {
        self.terms.iter().map(|term| &**term)
    }

    pub fn has_term(&self, term: &str) -> bool {
        self.terms.iter().any(|own| **own == *term)
    }
}

/// One step of the log: a creation has no `before`, and a deletion no `after`.
#[derive(Debug)]
pub struct Change<V> {
    pub revision: Revision,
    pub key: Key,
    pub before: Option<Arc<Entry<V>>>,
    pub after: Option<Arc<Entry<V>>>,
    pub origin: Origin,
    pub time: SystemTime,
}

impl<V> Change<V> {
    /// The old version and the new, whichever exist.
    pub fn versions(&self) -> impl Iterator<Item = &Arc<Entry<V>>> {
        self.before.iter().chain(&self.after)
    }
}

/// Who made a change, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub writer: Arc<str>,
    /// The changes that the writer was reacting to; none for a client or a timer.
    pub causes: Vec<Revision>,
}

impl Origin {
    /// With no causes.
    pub fn new(writer: &str) -> Self {
        Self { writer: writer.into(), causes: Vec::new() }
    }

    /// Adds to a list of causes. One that is full keeps its first few and its latest, so it still spans them all.
    pub fn note(causes: &mut Vec<Revision>, cause: Revision) {
        const MAX_CAUSES: usize = 8;
        if let Err(place) = causes.binary_search(&cause) {
            causes.insert(place, cause);
        }
        if causes.len() > MAX_CAUSES {
            causes.remove(MAX_CAUSES / 2);
        }
    }
}
