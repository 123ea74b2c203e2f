//! Server-side apply, and the managed fields that it depends on: which manager owns which fields.
//!
//! Every write names a manager. An ordinary write ([`record_update`]) always succeeds, and its manager takes over the
//! fields that it changed. An [`apply`] instead states all that its manager cares about, and three rules follow:
//!
//! - The manager owns exactly the fields that it states. Managers that state the same value share the field.
//! - To change a field that another manager owns is a conflict. Force takes the field away from the other.
//! - A field that the manager stated last time, and no longer does, is removed unless somebody else owns it.
//!
//! The record travels in the object, as `metadata.managedFields`, so all of this is a function of two trees. Where a
//! kind's [`Versions`] name a field differently, those trees are converted for each manager.
//!
//! ```
//! use kicksled_model::fields::{Manager, apply};
//! use kicksled_model::schema::Schema;
//! use serde_json::json;
//!
//! let schema = Schema::builtin("v1", "ConfigMap").unwrap();
//! let by = |name| Manager { name, api_version: "v1", ..Manager::default() };
//!
//! let map = apply(schema, None, &json!({"data": {"a": "1", "b": "1"}}), &by("one"), false).unwrap();
//! let map = apply(schema, Some(&map), &json!({"data": {"b": "1"}}), &by("two"), false).unwrap();
//! let map = apply(schema, Some(&map), &json!({"data": {"c": "1"}}), &by("one"), false).unwrap();
//!
//! assert_eq!(map["data"], json!({"b": "1", "c": "1"}));
//! ```

mod compare;
mod last_applied;
mod managed_fields;
mod merge;
mod parts;
mod set;
mod versions;

use jiff::Timestamp;
use serde_json::{Value, json};

use self::compare::Changes;
use self::managed_fields::{Entry, ManagedFields, Operation, Owner};
use self::parts::Keys;
use self::set::FieldSet;
use self::versions::VersionedChanges;
pub use self::versions::Versions;
use crate::schema::Schema;
use crate::{conform, time};

/// Metadata that says which object this is, or that the server keeps.
const UNOWNED_METADATA: [&str; 8] =
    ["name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields"];

/// Who makes a write, and through what.
#[derive(Clone, Copy, Default)]
pub struct Manager<'a> {
    pub name: &'a str,
    pub api_version: &'a str,
    /// Empty for the main resource.
    pub subresource: &'a str,
    pub now: Timestamp,
    /// Fields that this write cannot change, and so never owns or conflicts on: `status` for the main resource of a
    /// kind that has one, `spec` for its status. A dot leads further in, as in `metadata.labels`.
    pub ignored: &'a [&'a str],
    /// `None` if all the kind's versions name their fields alike.
    pub versions: Option<&'a dyn Versions>,
}

impl Manager<'_> {
    /// As upstream, an entry made through `scale` has no time.
    fn time(&self) -> Option<String> {
        (self.subresource != "scale").then(|| time::seconds(self.now))
    }
}

/// Why a configuration was not applied.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ApplyError {
    #[error("other managers own {} of the fields that this would change", .0.len())]
    Conflicts(Vec<Conflict>),
    /// It does not fit the schema. The text names a path and never a value, which may be a secret.
    #[error("{0}")]
    Malformed(String),
}

/// A field that an apply would change, and another manager that owns it.
#[derive(Debug, PartialEq)]
pub struct Conflict {
    /// Such as `.spec.ports[port=53,protocol="TCP"].name`.
    pub field: String,
    /// For people: `"one"`, or `"editor" using v1`.
    pub manager: String,
}

/// Sets the `metadata.managedFields` of `new` after a create (`live` is `None`), a replace or a patch. Both trees are
/// conformed and defaulted.
///
/// A write to the main resource may bring a record of its own, or clear it with `[{}]`. An object that has no record
/// gets none until its first apply.
pub fn record_update(schema: Schema<'_>, live: Option<&Value>, new: &mut Value, manager: &Manager<'_>) {
    let given = if manager.subresource.is_empty() { ManagedFields::read(new) } else { None };
    let mut managed = given.or_else(|| ManagedFields::read(live?)).unwrap_or_default();
    match live {
        None => note_update(&mut managed, schema, &blank(schema), new, &Manager { versions: None, ..*manager }),
        Some(_) if managed.is_empty() => {}
        Some(live) => note_update(&mut managed, schema, live, new, manager),
    }
    managed.write(new);
}

/// Merges a configuration, as the client sent it, into `live`, which is `None` if the object does not exist. The result
/// has its `managedFields`, and is yet to be conformed, defaulted and validated.
pub fn apply(
    schema: Schema<'_>,
    live: Option<&Value>,
    config: &Value,
    manager: &Manager<'_>,
    force: bool,
) -> Result<Value, ApplyError> {
    apply_with(schema, live, config, manager, force, Keys::Unique)
}

/// The same for a manifest, which may have what a create takes: list items that repeat a key, or have none, as when a
/// variable is set twice. They are kept as they are written, and replace all the stored items with their key.
pub fn apply_allowing_repeats(
    schema: Schema<'_>,
    live: Option<&Value>,
    config: &Value,
    manager: &Manager<'_>,
    force: bool,
) -> Result<Value, ApplyError> {
    // What the manager set by a patch would otherwise stay for good, even once its configuration drops it.
    let mut live = live.cloned();
    if let Some(live) = &mut live
        && let Some(mut managed) = ManagedFields::read(live)
    {
        managed.take(&Owner::new(manager, Operation::Update));
        managed.write(live);
    }
    apply_with(schema, live.as_ref(), config, manager, force, Keys::Any)
}

fn apply_with(
    schema: Schema<'_>,
    live: Option<&Value>,
    config: &Value,
    manager: &Manager<'_>,
    force: bool,
    keys: Keys,
) -> Result<Value, ApplyError> {
    let mut stated = stated_fields(schema, config, keys).map_err(ApplyError::Malformed)?;
    drop_ignored(&mut stated, manager);

    let blank = blank(schema);
    let live = live.unwrap_or(&blank);
    let mut managed = ManagedFields::read(live).unwrap_or_default();
    if managed.is_empty() {
        let unknown = Manager { name: "before-first-apply", ..*manager };
        note_update(&mut managed, schema, &blank, live, &unknown);
    }

    let owner = Owner::new(manager, Operation::Apply);
    let previous = managed.take(&owner);
    managed.grant(owner.clone(), &stated, manager.api_version, None);
    let mut merged = merge_and_prune(schema, live, config, &previous, &managed, manager);
    managed.take(&owner);

    let changes = VersionedChanges::new(schema, live, &merged, &managed, manager);
    if !force {
        let conflicts = managed.conflicts(&changes, &last_applied::handed_over(schema, live, manager));
        if !conflicts.is_empty() {
            return Err(ApplyError::Conflicts(conflicts));
        }
    }
    managed.release(&changes);
    drop_unowned(&mut stated);
    let time = if merged == *live { previous.time } else { manager.time() };
    managed.grant(owner, &stated, manager.api_version, time);
    managed.write(&mut merged);
    last_applied::keep_current(&mut merged, config, manager);
    Ok(merged)
}

/// The object with the configuration, and without what its applier had before and nobody in `managed` has now.
fn merge_and_prune(
    schema: Schema<'_>,
    live: &Value,
    config: &Value,
    previous: &Entry,
    managed: &ManagedFields,
    manager: &Manager<'_>,
) -> Value {
    let is_foreign = |version: &str| versions::is_foreign(version, manager);
    if !previous.fields.is_empty()
        && (is_foreign(&previous.api_version) || !managed.fields_by_version(is_foreign).is_empty())
    {
        let merged = merge::merge(schema, Some(live), config);
        return versions::prune(&merged, previous, managed, manager).unwrap_or(merged);
    }
    let mut kept = live.clone();
    merge::prune(schema, &mut kept, &previous.fields, &managed.all_fields());
    merge::merge(schema, Some(&kept), config)
}

/// Whether an object either has no `managedFields`, or has valid ones.
pub fn has_sound_record(object: &Value) -> bool {
    object["metadata"]["managedFields"].is_null()
        || ManagedFields::read(object).is_some_and(|managed| !managed.is_empty())
}

/// If `new` differs from `live` in nothing but the times in `managedFields`, puts the old times back, so that the write
/// is a no-op.
///
/// [`apply`] takes `0.5` for a change from `"500m"`. Only once its result is conformed and defaulted is it plain that
/// nothing has happened.
pub fn keep_times_if_unchanged(live: &Value, new: &mut Value) {
    const RECORD: &str = "/metadata/managedFields";
    let (Some(old_record), Some(record)) = (live.pointer(RECORD), new.pointer(RECORD)) else { return };
    let is_same = old_record != record
        && equal_but_for("metadata", live, new)
        && equal_but_for("managedFields", &live["metadata"], &new["metadata"])
        && ManagedFields::read(live).map(ManagedFields::without_times)
            == ManagedFields::read(new).map(ManagedFields::without_times);
    if is_same {
        new["metadata"]["managedFields"] = old_record.clone();
    }
}

fn equal_but_for(field: &str, one: &Value, other: &Value) -> bool {
    let (Some(one), Some(other)) = (one.as_object(), other.as_object()) else { return false };
    one.len() == other.len() && one.iter().all(|(name, value)| name == field || other.get(name) == Some(value))
}

/// Checks a configuration, and returns the fields that it states.
fn stated_fields(schema: Schema, config: &Value, keys: Keys) -> Result<FieldSet, String> {
    if !config.is_object() {
        return Err("the configuration must be an object".into());
    }
    if !config["metadata"]["managedFields"].is_null() {
        return Err("metadata.managedFields must be nil: leave it out of what you apply".into());
    }
    // This also bounds the depth of every walk that follows.
    let unknown = conform(schema, &mut config.clone()).map_err(|error| error.to_string())?;
    match unknown.first() {
        Some(path) => Err(format!(".{path}: field not declared in schema")),
        None => parts::stated(schema, config, keys),
    }
}

/// What a new object is compared with. The structs that every object of the kind has belong to no manager.
fn blank(schema: Schema) -> Value {
    let mut blank = json!({});
    conform(schema, &mut blank).map_or_else(|_| json!({}), |_| blank)
}

fn note_update(managed: &mut ManagedFields, schema: Schema, old: &Value, new: &Value, manager: &Manager) {
    let changes = VersionedChanges::new(schema, old, new, managed, manager);
    managed.release(&changes);
    if !changes.own.written.is_empty() {
        managed.grant(
            Owner::new(manager, Operation::Update),
            &changes.own.written,
            manager.api_version,
            manager.time(),
        );
    }
    managed.fold_oldest_updates();
}

fn ownable(mut changes: Changes, manager: &Manager) -> Changes {
    for fields in [&mut changes.written, &mut changes.removed] {
        drop_ignored(fields, manager);
        drop_unowned(fields);
    }
    changes
}

fn drop_ignored(fields: &mut FieldSet, manager: &Manager) {
    for path in manager.ignored {
        fields.cut(&path.split('.').collect::<Vec<_>>());
    }
}

fn drop_unowned(fields: &mut FieldSet) {
    fields.is_member = false;
    fields.cut(&["apiVersion"]);
    fields.cut(&["kind"]);
    if let Some(mut metadata) = fields.take("f:metadata") {
        metadata.is_member = false;
        UNOWNED_METADATA.iter().for_each(|name| metadata.cut(&[name]));
        fields.put("f:metadata".into(), metadata);
    }
}
