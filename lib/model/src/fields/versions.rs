//! Managers that use different versions of one kind.
//!
//! Each entry of the record names fields as its own version does, and a conversion may rename them. Sets of fields
//! cannot be converted, but objects can. So to learn what a write means to a manager of another version, the object
//! before and the object after are both converted to that version, and compared there.

use std::collections::BTreeMap;

use serde_json::Value;

use super::compare::{Changes, compare};
use super::managed_fields::{Entry, ManagedFields};
use super::parts::{Keys, stated};
use super::set::FieldSet;
use super::{Manager, merge, ownable};
use crate::schema::Schema;

const METADATA: &str = "f:metadata";

/// The versions of a kind whose conversion may rename fields.
pub trait Versions {
    /// `None` for a version that the kind does not have. Its managers count as using the write's version.
    fn schema(&self, api_version: &str) -> Option<Schema<'_>>;

    /// Converts an object from the version that it names. `None` if that fails.
    fn convert(&self, object: &Value, api_version: &str) -> Option<Value>;
}

/// What a write has changed, in its own version and in each of the others that a manager uses.
pub(super) struct VersionedChanges {
    pub(super) own: Changes,
    others: BTreeMap<String, Changes>,
}

impl VersionedChanges {
    pub(super) fn new(schema: Schema, old: &Value, new: &Value, managed: &ManagedFields, manager: &Manager) -> Self {
        let own = ownable(compare(schema, old, new), manager);
        let mut others = BTreeMap::new();
        // Metadata is the same in every version, so a change to a finalizer needs no conversion.
        if let Some(versions) = manager.versions
            && !(is_only_metadata(&own.written) && is_only_metadata(&own.removed))
        {
            for version in managed.fields_by_version(|version| is_foreign(version, manager)).into_keys() {
                let converted = versions.convert(old, version).zip(versions.convert(new, version));
                if let Some((schema, (old, new))) = versions.schema(version).zip(converted) {
                    others.insert(version.to_owned(), ownable(compare(schema, &old, &new), manager));
                }
            }
        }
        Self { own, others }
    }

    pub(super) fn seen_by(&self, api_version: &str) -> &Changes {
        self.others.get(api_version).unwrap_or(&self.own)
    }
}

/// Whether a version may name fields otherwise than the write's does.
pub(super) fn is_foreign(api_version: &str, manager: &Manager) -> bool {
    api_version != manager.api_version && manager.versions.is_some_and(|it| it.schema(api_version).is_some())
}

/// Removes from `merged` what the applier had in its `previous` configuration, and no manager has now in any version.
/// `managed` holds the new configuration's fields already.
///
/// Say that the applier had `n` and `m` in v1 and drops both, while another manager owns `size`, which is v2's `n`.
/// Both are removed in v1. In v2, `size` turns out to be missing, and is put back. Back in v1, only `m` is still lost.
pub(super) fn prune(merged: &Value, previous: &Entry, managed: &ManagedFields, manager: &Manager) -> Option<Value> {
    let versions = manager.versions?;
    let resolve = |version| if is_foreign(version, manager) { version } else { manager.api_version };
    let mut wanted: BTreeMap<&str, FieldSet> = BTreeMap::new();
    let mut metadata = FieldSet::default();
    for (version, fields) in managed.fields_by_version(|_| true) {
        wanted.entry(resolve(version)).or_default().add(&fields);
        fields.get(METADATA).into_iter().for_each(|fields| metadata.add(fields));
    }
    let first = resolve(&previous.api_version);
    let (schema, whole) = (versions.schema(first)?, versions.convert(merged, first)?);
    let without = |wanted: &FieldSet| {
        let mut object = whole.clone();
        merge::prune(schema, &mut object, &previous.fields, wanted);
        object
    };
    let mut wanted_first = wanted.remove(first).unwrap_or_default();
    // The object keeps its name, even if nobody owns anything in its metadata.
    metadata.is_member = true;
    wanted_first.put(METADATA.into(), metadata);
    let mut pruned = without(&wanted_first);
    if pruned == whole {
        return Some(merged.clone());
    }
    for (version, mut wanted) in wanted {
        let (schema, mut object) = (versions.schema(version)?, versions.convert(merged, version)?);
        let had = stated(schema, &object, Keys::Any).ok()?;
        wanted.add(&stated(schema, &versions.convert(&pruned, version)?, Keys::Any).ok()?);
        merge::prune(schema, &mut object, &had, &wanted);
        pruned = object;
    }
    wanted_first.add(&stated(schema, &versions.convert(&pruned, first)?, Keys::Any).ok()?);
    versions.convert(&without(&wanted_first), manager.api_version)
}

fn is_only_metadata(fields: &FieldSet) -> bool {
    fields.steps().all(|step| step == METADATA)
}
