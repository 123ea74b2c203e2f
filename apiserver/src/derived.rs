//! A cache of what is costly to compute from an object, such as a compiled schema.
//!
//! It is looked up by the very entry that it was made from. So it cannot be stale, whichever snapshot is asking.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use kicksled_model::Object;
use kicksled_store::{Entry, Key, Snapshot, lock};

type Made<T> = BTreeMap<Key, (Arc<Entry<Object>>, Arc<[T]>)>;

/// For each object that has been asked about, what `make` gave for its latest version.
pub(crate) struct Derived<T> {
    make: fn(&Arc<Entry<Object>>) -> Vec<T>,
    made: Mutex<Made<T>>,
}

impl<T> Derived<T> {
    pub(crate) fn by(make: fn(&Arc<Entry<Object>>) -> Vec<T>) -> Self {
        Self { make, made: Mutex::default() }
    }

    /// `entry` is one of the snapshot's.
    pub(crate) fn of(&self, snapshot: &Snapshot<Object>, entry: &Arc<Entry<Object>>) -> Arc<[T]> {
        if let Some((_, found)) = lock(&self.made).get(&entry.key).filter(|(source, _)| Arc::ptr_eq(source, entry)) {
            return found.clone();
        }
        let new: Arc<[T]> = (self.make)(entry).into();
        let mut made = lock(&self.made);
        made.retain(|key, _| snapshot.get(key).is_some());
        made.insert(entry.key.clone(), (entry.clone(), new.clone()));
        new
    }
}
