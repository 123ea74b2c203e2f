//! `metadata.managedFields`, read into a form that can be edited, and written back.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Map, Value};

use super::set::FieldSet;
use super::versions::VersionedChanges;
use super::{Conflict, Manager};
use crate::field_error::abridged;
use crate::json;

/// How many conflicts are reported. Each repeats its manager and the keys above its field.
const MAX_CONFLICTS: usize = 1000;

/// Anybody can make up a manager's name, and the record must not grow with each.
const MAX_UPDATE_ENTRIES: usize = 10;

#[derive(Default, PartialEq)]
pub(super) struct ManagedFields(BTreeMap<Owner, Entry>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operation {
    Apply,
    Update,
}

/// What tells entries apart. One manager that both applies and updates is two owners, and they can conflict.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Owner {
    operation: Operation,
    name: String,
    /// Empty for an applier, whose configuration replaces its last one whatever version that was in.
    api_version: String,
    subresource: String,
}

#[derive(Default, PartialEq)]
pub(super) struct Entry {
    pub(super) fields: FieldSet,
    /// When the owner last changed the object. All times are spelt alike, so they sort as text.
    pub(super) time: Option<String>,
    /// The version whose names the fields have.
    pub(super) api_version: String,
}

impl Owner {
    pub(super) fn new(manager: &Manager, operation: Operation) -> Self {
        Self::of(operation, manager.name, manager.api_version, manager.subresource)
    }

    fn of(operation: Operation, name: &str, api_version: &str, subresource: &str) -> Self {
        let api_version = if operation == Operation::Update { api_version } else { "" };
        Self { operation, name: name.into(), api_version: api_version.into(), subresource: subresource.into() }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", abridged(&self.name))?;
        if !self.subresource.is_empty() {
            write!(f, " with subresource {:?}", abridged(&self.subresource))?;
        }
        if self.operation == Operation::Update {
            write!(f, " using {}", abridged(&self.api_version))?;
        }
        Ok(())
    }
}

impl ManagedFields {
    /// `None` if the object has no record, or one that makes no sense. Clients that know nothing of the record drop or
    /// mangle it, and that must neither fail their writes nor lose it.
    pub(super) fn read(object: &Value) -> Option<Self> {
        match object["metadata"]["managedFields"].as_array()?.as_slice() {
            [only] if only.as_object().is_some_and(Map::is_empty) => Some(Self::default()),
            entries => entries.iter().map(read_entry).collect::<Option<_>>().map(Self),
        }
    }

    /// Appliers come first, and then the oldest. An owner that is left with nothing is forgotten.
    pub(super) fn write(self, object: &mut Value) {
        let Some(object) = object.as_object_mut() else { return };
        let metadata = object.entry("metadata").or_insert(Value::Null);
        if metadata.is_null() {
            *metadata = Map::new().into();
        }
        let Some(metadata) = metadata.as_object_mut() else { return };
        let mut entries: Vec<_> = self.0.into_iter().filter(|(_, entry)| !entry.fields.is_empty()).collect();
        entries.sort_by(|(a, first), (b, second)| (a.operation, &first.time).cmp(&(b.operation, &second.time)));
        if entries.is_empty() {
            metadata.remove("managedFields");
        } else {
            metadata.insert("managedFields".into(), entries.into_iter().map(write_entry).collect());
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn without_times(mut self) -> Self {
        self.0.values_mut().for_each(|entry| entry.time = None);
        self
    }

    pub(super) fn take(&mut self, owner: &Owner) -> Entry {
        self.0.remove(owner).unwrap_or_default()
    }

    pub(super) fn all_fields(&self) -> FieldSet {
        let mut all = FieldSet::default();
        self.0.values().for_each(|entry| all.add(&entry.fields));
        all
    }

    /// All that is owned in each of the chosen versions.
    pub(super) fn fields_by_version(&self, is_chosen: impl Fn(&str) -> bool) -> BTreeMap<&str, FieldSet> {
        let mut all: BTreeMap<&str, FieldSet> = BTreeMap::new();
        for entry in self.0.values().filter(|entry| is_chosen(&entry.api_version)) {
            all.entry(&entry.api_version).or_default().add(&entry.fields);
        }
        all
    }

    /// The owned fields that the changes write to, except those that are `handed_over`.
    pub(super) fn conflicts(&self, changes: &VersionedChanges, handed_over: &FieldSet) -> Vec<Conflict> {
        let mut conflicts = Vec::new();
        for (owner, entry) in &self.0 {
            let mut held = entry.fields.clone();
            held.subtract(handed_over);
            let fields =
                held.shared_paths(&changes.seen_by(&entry.api_version).written, MAX_CONFLICTS - conflicts.len());
            conflicts.extend(fields.into_iter().map(|field| Conflict { field, manager: owner.to_string() }));
        }
        conflicts
    }

    /// Takes from every owner the fields that no longer have the value that it gave them.
    pub(super) fn release(&mut self, changes: &VersionedChanges) {
        self.0.retain(|_, entry| {
            let changes = changes.seen_by(&entry.api_version);
            entry.fields.subtract(&changes.written);
            entry.fields.subtract(&changes.removed);
            !entry.fields.is_empty()
        });
    }

    /// Adds to what the owner has.
    pub(super) fn grant(&mut self, owner: Owner, fields: &FieldSet, api_version: &str, time: Option<String>) {
        let entry = self.0.entry(owner).or_default();
        entry.fields.add(fields);
        entry.api_version = api_version.into();
        entry.time = time;
    }

    /// Keeps the number of updaters down, by giving the fields of the oldest to one placeholder manager.
    pub(super) fn fold_oldest_updates(&mut self) {
        let updaters = || self.0.iter().filter(|(owner, _)| owner.operation == Operation::Update);
        if updaters().count() <= MAX_UPDATE_ENTRIES {
            return;
        }
        let appliers = self.0.len() - updaters().count();
        let mut by_age: Vec<_> = updaters().map(|(owner, entry)| (entry.time.clone(), owner.clone())).collect();
        by_age.sort();
        for (time, owner) in by_age {
            if self.0.len() - appliers <= MAX_UPDATE_ENTRIES {
                break;
            }
            let (fields, version) = (self.take(&owner).fields, &owner.api_version);
            self.grant(Owner::of(Operation::Update, "ancient-changes", version, ""), &fields, version, time);
        }
    }
}

fn read_entry(entry: &Value) -> Option<(Owner, Entry)> {
    let text = |name: &str| json::text(&entry[name]);
    let operation = match text("operation") {
        "Apply" => Operation::Apply,
        "Update" => Operation::Update,
        _ => return None,
    };
    let api_version = text("apiVersion");
    if api_version.is_empty() || text("fieldsType") != "FieldsV1" {
        return None;
    }
    let fields = entry.get("fieldsV1").map_or(Some(FieldSet::default()), FieldSet::from_json)?;
    let owner = Owner::of(operation, text("manager"), api_version, text("subresource"));
    Some((owner, Entry { fields, time: entry["time"].as_str().map(Into::into), api_version: api_version.into() }))
}

fn write_entry((owner, entry): (Owner, Entry)) -> Value {
    let operation = if owner.operation == Operation::Apply { "Apply" } else { "Update" };
    let fields: [(&str, Value); 7] = [
        ("apiVersion", entry.api_version.into()),
        ("fieldsType", "FieldsV1".into()),
        ("fieldsV1", entry.fields.into_json()),
        ("manager", owner.name.into()),
        ("operation", operation.into()),
        ("subresource", owner.subresource.into()),
        ("time", entry.time.unwrap_or_default().into()),
    ];
    fields.into_iter().filter(|(_, value)| value != "").collect()
}
