//! The writes that plans are made of.
//!
//! A plan is made from a snapshot that may be out of date by the time that it lands. So each write to an object that
//! exists is guarded by the version that the plan saw: if somebody else got there first it is refused, and the key is
//! planned again.

use kicksled_apiserver::registry::{Action, DeleteOptions, Subresource, Write};
use kicksled_model::api::{Json, ObjectMeta, Resource};
use kicksled_model::patch::Patch;
use kicksled_store::{Guard, Key};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Entry;

/// Creates an object. Its name is the key's.
pub(crate) fn create<T: Resource>(key: &Key, object: &T) -> Write {
    debug_assert_eq!(key.collection(), T::COLLECTION);
    put(key, None, |tree| object.write_changes(&T::default(), tree))
}

/// Updates the version that the plan saw. Only the fields that `change` changes are written.
pub(crate) fn edit<T: Resource>(entry: &Entry, change: impl FnOnce(&mut T)) -> Write {
    create_or_edit(&entry.key, Some(entry), change)
}

/// Updates the version that the plan saw or, if it saw none, creates what `change` makes of an empty object.
pub(crate) fn create_or_edit<T: Resource>(key: &Key, current: Option<&Entry>, change: impl FnOnce(&mut T)) -> Write {
    let (before, after) = read_and_change(key, current, change);
    put(key, current, |tree| after.write_changes(&before, tree))
}

/// Updates the status of the version that the plan saw. `None` if that changes nothing.
pub(crate) fn edit_status<T: Resource>(entry: &Entry, change: impl FnOnce(&mut T)) -> Option<Write> {
    let (before, after) = read_and_change(&entry.key, Some(entry), change);
    write_status(entry, &before, &after)
}

/// The same, for a plan that has read `before` from the entry already.
pub(crate) fn write_status<T: Resource>(entry: &Entry, before: &T, after: &T) -> Option<Write> {
    if after == before {
        return None;
    }
    let (write, has_changed) = put_status(entry, &|tree| after.write_changes(before, tree));
    (has_changed || after.metadata() != before.metadata()).then_some(write)
}

/// A write to the status, and whether `edit` has changed its JSON. Times that differ by less than a second are
/// written alike, so the typed objects cannot tell.
pub(crate) fn put_status(entry: &Entry, edit: &dyn Fn(&mut Value)) -> (Write, bool) {
    let mut has_changed = false;
    let write = put(&entry.key, Some(entry), |tree| {
        let found = tree["status"].clone();
        edit(tree);
        has_changed = tree["status"] != found;
    });
    (write.to(Subresource::Status), has_changed)
}

fn read_and_change<T: Resource>(key: &Key, current: Option<&Entry>, change: impl FnOnce(&mut T)) -> (T, T) {
    debug_assert_eq!(key.collection(), T::COLLECTION);
    let before = current.map(|entry| T::read(&entry.value)).unwrap_or_default();
    let mut after = before.clone();
    change(&mut after);
    (before, after)
}

/// Creates the object at `key`, or updates the version that the plan saw. `edit` changes its JSON.
pub(crate) fn put(key: &Key, current: Option<&Entry>, edit: impl FnOnce(&mut Value)) -> Write {
    let mut tree = current.map_or_else(|| json!({"metadata": {"name": key.name()}}), |entry| entry.value.view());
    edit(&mut tree);
    match current {
        None => Write::new(key.clone(), Action::Create(tree)),
        Some(entry) => {
            // Some kinds take no update without it.
            tree["metadata"]["resourceVersion"] = entry.revision.to_string().into();
            Write::new(key.clone(), Action::Replace(tree)).guarded(Guard::unchanged(entry))
        }
    }
}

/// Removes a finalizer from the version that the plan saw. A deleted object is removed with its last one.
pub(crate) fn remove_finalizer(entry: &Entry, finalizer: &str) -> Write {
    edit_owners_or_finalizers(entry, |metadata| metadata.finalizers.retain(|found| found != finalizer))
}

/// Patches those two lists of the version that the plan saw, which may be of any kind.
pub(crate) fn edit_owners_or_finalizers(entry: &Entry, change: impl FnOnce(&mut ObjectMeta)) -> Write {
    let mut tree = entry.value.view();
    edit_metadata(&mut tree, change);
    let lists = Value::from_iter(["ownerReferences", "finalizers"].map(|name| (name, tree["metadata"][name].take())));
    patch_metadata(entry, lists)
}

/// Merges fields into the metadata of the version that the plan saw.
pub(crate) fn patch_metadata(entry: &Entry, fields: Value) -> Write {
    let patch = Patch::Merge(json!({"metadata": fields}));
    Write::new(entry.key.clone(), Action::Patch(patch)).guarded(Guard::unchanged(entry))
}

/// Changes the metadata in the JSON of an object or a template, and leaves the rest exactly as it is.
pub(crate) fn edit_metadata(tree: &mut Value, change: impl FnOnce(&mut ObjectMeta)) {
    let before = ObjectMeta::deserialize(&tree["metadata"]).unwrap_or_default();
    let mut after = before.clone();
    change(&mut after);
    after.write_changes(&before, &mut tree["metadata"]);
}

/// Deletes the version that the plan saw.
pub(crate) fn delete(entry: &Entry) -> Write {
    delete_with(entry, DeleteOptions::default())
}

/// The same, and says what becomes of its dependents: `Background`, `Foreground` or `Orphan`.
pub(crate) fn delete_propagating(entry: &Entry, policy: &str) -> Write {
    delete_with(entry, DeleteOptions { propagation_policy: Some(policy.to_owned()), ..DeleteOptions::default() })
}

/// The same, with no grace period.
pub(crate) fn delete_at_once(entry: &Entry) -> Write {
    delete_with(entry, DeleteOptions { grace_period_seconds: Some(0), ..DeleteOptions::default() })
}

fn delete_with(entry: &Entry, options: DeleteOptions) -> Write {
    Write::new(entry.key.clone(), Action::Delete(options)).guarded(Guard::unchanged(entry))
}
