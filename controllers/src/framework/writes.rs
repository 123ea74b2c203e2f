//! The writes that plans are made of.
//!
//! A plan is made from a snapshot that may be out of date by the time that it lands. So each write to an object that
//! exists is guarded by the version that the plan saw: if somebody else got there first it is refused, and the key is
//! planned again.

use kicksled_apiserver::registry::{Action, DeleteOptions, Subresource, Write};
use kicksled_model::api::Resource;
use kicksled_model::patch::Patch;
use kicksled_store::{Guard, Key};
use serde_json::{Value, json};

use crate::Entry;

/// Creates an object. Its name is the key's.
pub(crate) fn create<T: Resource>(key: &Key, object: &T) -> Write {
    debug_assert_eq!(key.collection(), T::COLLECTION);
    put(key, None, |tree| object.write_changes(&T::default(), tree))
}

/// Updates the version that the plan saw. Only the fields that `change` changes are written.
pub(crate) fn edit<T: Resource>(entry: &Entry, change: impl FnOnce(&mut T)) -> Write {
    let (before, after) = read_and_change(entry, change);
    put(&entry.key, Some(entry), |tree| after.write_changes(&before, tree))
}

/// Updates the version that the plan saw or, if it saw none, creates what `change` makes of an empty object.
pub(crate) fn create_or_edit<T: Resource>(key: &Key, current: Option<&Entry>, change: impl FnOnce(&mut T)) -> Write {
    if let Some(entry) = current {
        return edit(entry, change);
    }
    let mut object = T::default();
    change(&mut object);
    create(key, &object)
}

/// Updates the status of the version that the plan saw. `None` if that changes nothing.
pub(crate) fn edit_status<T: Resource>(entry: &Entry, change: impl FnOnce(&mut T)) -> Option<Write> {
    let (before, after) = read_and_change(entry, change);
    write_status(entry, &before, &after)
}

/// The same, for a plan that has read `before` from the entry already.
pub(crate) fn write_status<T: Resource>(entry: &Entry, before: &T, after: &T) -> Option<Write> {
    if after == before {
        return None;
    }
    // Times that differ by less than a second are written alike, so the JSON is compared too.
    let mut has_changed = after.metadata() != before.metadata();
    let write = put(&entry.key, Some(entry), |tree| {
        let found = tree["status"].clone();
        after.write_changes(before, tree);
        has_changed |= tree["status"] != found;
    });
    has_changed.then(|| write.to(Subresource::Status))
}

fn read_and_change<T: Resource>(entry: &Entry, change: impl FnOnce(&mut T)) -> (T, T) {
    debug_assert_eq!(entry.key.collection(), T::COLLECTION);
    let before = T::read(&entry.value);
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

/// Like [`edit_status`], for a CustomResourceDefinition, which has no generated type.
pub(crate) fn update_status(entry: &Entry, edit: impl FnOnce(&mut Value)) -> Option<Write> {
    let mut has_changed = false;
    let write = put(&entry.key, Some(entry), |object| {
        let found = object["status"].clone();
        edit(&mut object["status"]);
        has_changed = object["status"] != found;
    });
    has_changed.then(|| write.to(Subresource::Status))
}

/// Removes a finalizer from the version that the plan saw. A deleted object is removed with its last one.
pub(crate) fn remove_finalizer(entry: &Entry, finalizer: &str) -> Write {
    update_metadata(entry, "finalizers", |finalizers| finalizers.retain(|found| found != finalizer))
}

/// Edits a list in the metadata of the version that the plan saw, which may be of any kind.
pub(crate) fn update_metadata(entry: &Entry, field: &str, edit: impl FnOnce(&mut Vec<Value>)) -> Write {
    let mut list = entry.value.view::<Value>()["metadata"][field].take();
    if let Some(list) = list.as_array_mut() {
        edit(list);
    }
    Write::new(entry.key.clone(), Action::Patch(Patch::Merge(json!({"metadata": {field: list}}))))
        .guarded(Guard::unchanged(entry))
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
