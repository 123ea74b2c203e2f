//! Typed reads of a snapshot. The store itself knows nothing of Kubernetes.

use std::ops::Deref;

use kicksled_store::{Entry, Key, Prefix, Snapshot};

use super::Resource;
use crate::Object;

/// A parsed object, and the entry that it was read from, which has its key and revision.
pub struct Stored<'a, T> {
    pub entry: &'a Entry<Object>,
    pub object: T,
}

impl<'a, T: Resource> Stored<'a, T> {
    pub fn new(entry: &'a Entry<Object>) -> Self {
        debug_assert_eq!(entry.key.collection(), T::COLLECTION);
        Self { entry, object: T::read(&entry.value) }
    }
}

impl<T> Deref for Stored<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

/// Each call parses what it returns. A cluster-scoped object's namespace is `""`.
pub trait Lookup {
    fn find<T: Resource>(&self, namespace: &str, name: &str) -> Option<Stored<'_, T>>;

    /// The object with this key's namespace and name, whichever collection the key is in.
    fn read<T: Resource>(&self, key: &Key) -> Option<Stored<'_, T>> {
        self.find(key.scope(), key.name())
    }

    /// The objects in one namespace, or in all, in the order of their keys.
    fn list<T: Resource>(&self, namespace: Option<&str>) -> impl Iterator<Item = Stored<'_, T>>;
}

impl Lookup for Snapshot<Object> {
    fn find<T: Resource>(&self, namespace: &str, name: &str) -> Option<Stored<'_, T>> {
        self.get(&Key::new(T::COLLECTION, namespace, name)).map(|entry| Stored::new(entry))
    }

    fn list<T: Resource>(&self, namespace: Option<&str>) -> impl Iterator<Item = Stored<'_, T>> {
        let prefix = namespace.map_or(Prefix::collection(T::COLLECTION), |name| Prefix::scope(T::COLLECTION, name));
        self.under(&prefix).map(|entry| Stored::new(entry))
    }
}
