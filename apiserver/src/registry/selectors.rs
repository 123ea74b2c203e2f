//! Label selectors, in both directions: the objects that one selects, and the selectors that may select an object.
//! Each is answered from the index, so neither costs a look at every object.

use kicksled_model::selector::LabelSelector;
use kicksled_model::{Object, index};
use kicksled_store::{Entry, Prefix, Snapshot};

/// The entries under a prefix that a selector selects.
pub fn selected<'a>(
    snapshot: &'a Snapshot<Object>,
    within: &Prefix,
    selector: &LabelSelector,
) -> Vec<&'a Entry<Object>> {
    let found = snapshot.with_rarest(within, selector.equalities().map(|(key, value)| index::labelled(key, value)));
    found.into_iter().filter(|entry| selector.matches(|key| entry.value.label(key))).map(|entry| &**entry).collect()
}

/// The workloads or budgets of a collection whose selectors may select an object. All that do are among them.
pub fn may_select<'a>(
    snapshot: &'a Snapshot<Object>,
    collection: &str,
    entry: &Entry<Object>,
) -> Vec<&'a Entry<Object>> {
    if snapshot.count(collection) == 0 {
        return Vec::new();
    }
    let neighbours = Prefix::scope(collection, entry.key.scope());
    let mut terms = index::selecting(&entry.value, |term| snapshot.with(&neighbours, term).next().is_some());
    terms.push(index::BROAD_SELECTOR.to_owned());
    terms.iter().flat_map(|term| snapshot.with(&neighbours, term)).map(|found| &**found).collect()
}
