//! What a controller watches: which collections wake it, and which keys a changed object makes it plan.

use kicksled_model::Object;
use kicksled_store::{Change, Key, Prefix};

use crate::{Entry, Snapshot};

/// Maps every object that a controller's plans read or write to the keys of those plans. Both the old and the new
/// version of a changed object are mapped. To name too many keys only costs time.
#[derive(Default)]
pub struct Watches {
    watches: Vec<Watch>,
    initial_keys: Vec<Key>,
    /// The beginnings of index terms whose objects are mapped at start.
    initial_terms: Vec<&'static str>,
    /// The collection without whose objects the controller has nothing to do.
    pub(super) required: Option<&'static str>,
}

type Mapper = Box<dyn Fn(&Snapshot, &Entry) -> Vec<Key> + Send + Sync>;

type Predicate = Box<dyn Fn(&Snapshot, &Entry, &Entry) -> bool + Send + Sync>;

struct Watch {
    /// `None` stands for every collection.
    collection: Option<&'static str>,
    mapper: Mapper,
    predicate: Predicate,
    is_listed_at_start: bool,
}

impl Watches {
    /// Each object of the collection is planned under its own key, at start and whenever it changes.
    pub fn of(collection: &'static str) -> Self {
        Self::default().map(collection, |_, entry| vec![entry.key.clone()]).listed_at_start()
    }

    /// An object of this collection belongs to the one with the same name in the first collection that is watched.
    pub fn same_name(self, collection: &'static str) -> Self {
        let primary = self.watches.first().and_then(|watch| watch.collection).unwrap_or(collection);
        self.map(collection, move |_, entry| vec![entry.key.in_collection(primary)]).listed_at_start()
    }

    /// When an object of the collection changes, the keys that `mapper` returns are planned.
    pub fn map(
        self,
        collection: &'static str,
        mapper: impl Fn(&Snapshot, &Entry) -> Vec<Key> + Send + Sync + 'static,
    ) -> Self {
        self.with(Some(collection), Box::new(mapper))
    }

    /// The same for several collections.
    pub fn map_each(
        self,
        collections: &[&'static str],
        mapper: impl Fn(&Snapshot, &Entry) -> Vec<Key> + Clone + Send + Sync + 'static,
    ) -> Self {
        collections.iter().fold(self, |watches, collection| watches.map(collection, mapper.clone()))
    }

    /// The same for all collections, custom ones included. Every commit then wakes the controller.
    pub fn map_all(self, mapper: fn(&Snapshot, &Entry) -> Vec<Key>) -> Self {
        self.with(None, Box::new(mapper))
    }

    /// The last watch's objects are also mapped at start. The watches that are marked so must between them reach every
    /// key that can need a plan, which debug builds check. Leaving the others unmarked saves time at start.
    pub fn listed_at_start(mut self) -> Self {
        self.watches.last_mut().into_iter().for_each(|last| last.is_listed_at_start = true);
        self
    }

    /// The same, for only those objects that have an index term which begins so.
    pub fn listed_at_start_by(mut self, term: &'static str) -> Self {
        self.initial_terms.push(term);
        self
    }

    /// The last watch ignores an update unless the predicate holds for the old and the new version.
    pub fn when(self, predicate: fn(&Entry, &Entry) -> bool) -> Self {
        self.when_in(move |_, old, new| predicate(old, new))
    }

    /// The same, for a predicate that also reads the cluster.
    pub fn when_in(mut self, predicate: impl Fn(&Snapshot, &Entry, &Entry) -> bool + Send + Sync + 'static) -> Self {
        if let Some(last) = self.watches.last_mut() {
            last.predicate = Box::new(predicate);
        }
        self
    }

    /// These keys are planned at start, even if no object leads to them.
    pub fn starting_with(self, keys: impl IntoIterator<Item = Key>) -> Self {
        Self { initial_keys: keys.into_iter().collect(), ..self }
    }

    /// While the cluster has no object of this collection, no change to any other wakes the controller.
    pub fn only_while_any(self, collection: &'static str) -> Self {
        Self { required: Some(collection), ..self }
    }

    fn with(mut self, collection: Option<&'static str>, mapper: Mapper) -> Self {
        self.watches.push(Watch { collection, mapper, predicate: Box::new(|_, _, _| true), is_listed_at_start: false });
        self
    }

    /// `None` if it watches them all.
    pub(super) fn collections(&self) -> Option<Vec<&'static str>> {
        self.watches.iter().map(|watch| watch.collection).collect()
    }

    pub fn initial_keys(&self) -> &[Key] {
        &self.initial_keys
    }

    /// The keys whose plans depend on this object.
    pub fn keys_for(&self, cluster: &Snapshot, entry: &Entry) -> Vec<Key> {
        self.on(&entry.key).flat_map(|watch| (watch.mapper)(cluster, entry)).collect()
    }

    pub(super) fn keys_for_change(&self, cluster: &Snapshot, change: &Change<Object>) -> Vec<Key> {
        let update = change.before.as_ref().zip(change.after.as_ref());
        let watches =
            self.on(&change.key).filter(|watch| update.is_none_or(|(old, new)| (watch.predicate)(cluster, old, new)));
        watches.flat_map(|watch| change.versions().flat_map(|entry| (watch.mapper)(cluster, entry))).collect()
    }

    /// The objects that are mapped at start, collection by collection.
    pub(super) fn listed<'a>(&'a self, cluster: &'a Snapshot) -> impl Iterator<Item = &'a Entry> {
        let listed = self.watches.iter().filter(|watch| watch.is_listed_at_start);
        let prefixes = listed.map(|watch| watch.collection.map_or(Prefix::everything(), Prefix::collection));
        let indexed = self.initial_terms.iter().flat_map(|term| cluster.with_terms(term, None)).map(|(_, entry)| entry);
        prefixes.flat_map(|prefix| cluster.under(&prefix)).chain(indexed).map(|entry| &**entry)
    }

    fn on(&self, key: &Key) -> impl Iterator<Item = &Watch> {
        let collection = key.collection();
        self.watches.iter().filter(move |watch| watch.collection.is_none_or(|watched| watched == collection))
    }
}
