//! The strategy of a kind: all that the registry does differently for it.
//!
//! The registry takes a write through [`default`](Strategy::default), [`prepare`](Strategy::prepare),
//! [`allocate`](Strategy::allocate) and [`validate`](Strategy::validate), in that order. Objects arrive conformed to
//! their schema, so no rule checks a type. `old` is the stored object, and `None` on create.

use jiff::Timestamp;
use kicksled_model::schema::{Resource, Schema};
use kicksled_model::{Object, names};
use kicksled_store::Key;
use serde_json::Value;

use super::table::Column;
use super::{AllocationError, Allocator, metadata};
use crate::access::Rights;
use crate::cursor::{Cursor, Edit, FieldError, Form};
use crate::{ApiError, User};

type Allocate = fn(&mut Value, Option<Cursor<'_>>, Schema<'_>, &mut Allocator<'_>) -> Result<(), AllocationError>;
type Authorize = fn(Rights<'_>, &Resource, &Key, new: &Value, old: Option<&Value>) -> Result<(), ApiError>;
type IndexTerm = fn(value: &str) -> String;

/// All that is particular to one kind. A strategy names what it needs, and takes the rest from [`Strategy::NONE`].
pub(crate) struct Strategy {
    /// Whether a PUT to a name that does not exist creates the object.
    pub(crate) creates_on_update: bool,
    /// Whether a create keeps the status that came with it.
    pub(crate) creates_with_status: bool,
    /// Whether an update may leave out `resourceVersion`.
    pub(crate) unconditional_update: bool,
    /// Whether a delete answers with the object instead of a Status.
    pub(crate) returns_deleted_object: bool,
    /// For kinds with `metadata.generation`: whether an update raises it.
    pub(crate) generation: Option<fn(new: &Value, old: &Value) -> bool>,
    /// For kinds that are deleted gracefully: how many seconds the object gets.
    pub(crate) grace_period: Option<fn(object: &Value, requested: Option<i64>) -> i64>,
    /// What field selectors may name, besides `metadata.name` and `metadata.namespace`.
    pub(crate) selectable: &'static [Selectable],
    /// A selectable field that the store indexes.
    pub(crate) indexed_field: Option<(&'static str, IndexTerm)>,
    pub(crate) columns: &'static [Column],
    /// For a kind that is another view of objects stored in some other group or version.
    pub(crate) conversion: Option<Conversion>,
    /// The subresources that have rules of their own, other than the status.
    pub(crate) subresources: &'static [SubresourceStrategy],
    /// The names of the objects that may not be deleted.
    pub(crate) permanent: &'static [&'static str],
    /// Sets what the server decides when an object is first deleted.
    pub(crate) prepare_deletion: fn(&mut Value, now: Timestamp),
    pub(crate) propagation: Propagation,
    /// Whether a deleted object is held by finalizers that are not in its metadata.
    pub(crate) has_own_finalizers: fn(&Value) -> bool,
    /// Whether a delete's failed precondition is worded as an update's is. Upstream deletes such kinds by separate code.
    pub(crate) plain_precondition_errors: bool,
    /// Whether a controller creates the object again, under the same name, as soon as it is deleted.
    pub(crate) is_recreated: fn(&Object) -> bool,
    /// Checks the rights that a write needs because of what the object says.
    pub(crate) authorize: Authorize,
    /// Records in a new object who has created it. `None` is the cluster itself.
    pub(crate) record_creator: fn(&mut Value, Option<&User>),

    /// A warning that kicksled will not act on the object as its user would expect.
    pub(super) warning: fn(Cursor<'_>) -> Option<&'static str>,
    pub(super) name: Form,
    /// Whether a finalizer may be a bare word, with no domain in front.
    pub(super) bare_finalizers: bool,
    pub(super) default: fn(Edit<'_>),
    pub(super) prepare: fn(Edit<'_>, old: Option<Cursor<'_>>),
    pub(super) prepare_status: fn(Edit<'_>, old: Cursor<'_>),
    pub(super) allocate: Allocate,
    pub(super) validate: fn(Cursor<'_>, old: Option<Cursor<'_>>),
    pub(super) validate_status: fn(Cursor<'_>, old: Cursor<'_>),
}

/// What happens to an object's dependents when its delete names no policy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Propagation {
    Background,
    /// For the kinds that are older than garbage collection.
    Orphan,
    /// The kind cannot be an owner, so any policy is ignored.
    Unsupported,
}

/// Defaults and validation see the object as its client does. Columns are the stored kind's. They, and the paths
/// of selectable fields, see it as it is stored.
pub(crate) struct Conversion {
    /// A group and a version that serve the same plural.
    pub(crate) stored_as: (&'static str, &'static str),
    /// Both are followed by fitting the result to its schema, and need not set `apiVersion`.
    pub(crate) to_stored: fn(&mut Value),
    pub(crate) from_stored: fn(&mut Value),
}

/// A subresource whose body is the whole object, of which it may change only a part.
pub(crate) struct SubresourceStrategy {
    pub(crate) name: &'static str,
    /// Copies that part from what was sent into a copy of the stored object.
    pub(super) take: fn(Edit<'_>, sent: Cursor<'_>),
    pub(super) validate: fn(Cursor<'_>, old: Cursor<'_>),
}

impl SubresourceStrategy {
    pub(crate) fn take(&self, object: &mut Value, sent: &Value, schema: Schema<'_>) {
        (self.take)(Edit::new(object, schema), Cursor::new(sent, schema));
    }

    pub(crate) fn validate(&self, object: &Value, old: &Value, schema: Schema<'_>) -> Vec<FieldError> {
        Cursor::check(object, schema, |object| (self.validate)(object, Cursor::new(old, schema)))
    }
}

/// A field that a field selector may name.
pub(crate) struct Selectable {
    pub(crate) name: &'static str,
    pub(crate) path: &'static [&'static str],
    /// What an object without the field matches.
    pub(crate) absent: &'static str,
}

impl Selectable {
    pub(super) const fn string(name: &'static str, path: &'static [&'static str]) -> Self {
        Self { name, path, absent: "" }
    }
}

/// What raises the generation of most kinds that have one.
pub(super) fn spec_changed(new: &Value, old: &Value) -> bool {
    new["spec"] != old["spec"]
}

pub(super) fn is_owned_by_stateful_set(object: &Object) -> bool {
    object.owners().iter().any(|owner| owner.kind == "StatefulSet")
}

/// Never inlined, so that it has one address, by which a test can tell the kinds that are only stored.
#[inline(never)]
fn accept(_: Cursor<'_>, _: Option<Cursor<'_>>) {}

impl Strategy {
    /// A kind with no rules but those of its metadata.
    pub(crate) const NONE: Self = Self {
        creates_on_update: false,
        creates_with_status: false,
        unconditional_update: true,
        returns_deleted_object: false,
        generation: None,
        grace_period: None,
        selectable: &[],
        indexed_field: None,
        columns: &[Column::NAME, Column::AGE],
        conversion: None,
        subresources: &[],
        permanent: &[],
        prepare_deletion: |_, _| {},
        propagation: Propagation::Background,
        has_own_finalizers: |_| false,
        plain_precondition_errors: false,
        is_recreated: |_| false,
        authorize: |_, _, _, _, _| Ok(()),
        record_creator: |_, _| {},
        warning: |_| None,
        name: names::dns_subdomain,
        bare_finalizers: false,
        default: |_| {},
        prepare: |_, _| {},
        prepare_status: |_, _| {},
        allocate: |_, _, _, _| Ok(()),
        validate: accept,
        validate_status: |_, _| {},
    };

    /// Fills in what the user left out. It runs on every write, and running it again changes nothing.
    pub(crate) fn default(&self, object: &mut Value, schema: Schema<'_>) {
        schema.fill_defaults(object);
        (self.default)(Edit::new(object, schema));
    }

    /// Sets what the server decides, on a write to the main resource. The status is already `old`'s, or gone.
    pub(crate) fn prepare(&self, object: &mut Value, old: Option<&Value>, schema: Schema<'_>) {
        metadata::prepare(Edit::new(object, schema).at("metadata"));
        (self.prepare)(Edit::new(object, schema), old.map(|old| Cursor::new(old, schema)));
    }

    /// The same for a write to `/status`. All but the status and the metadata is already `old`'s.
    pub(crate) fn prepare_status(&self, object: &mut Value, old: &Value, schema: Schema<'_>) {
        (self.prepare_status)(Edit::new(object, schema), Cursor::new(old, schema));
    }

    /// Gives the object the addresses and ports that it needs, and checks those that it asks for.
    pub(crate) fn allocate(
        &self,
        object: &mut Value,
        old: Option<&Value>,
        schema: Schema<'_>,
        allocator: &mut Allocator<'_>,
    ) -> Result<(), AllocationError> {
        (self.allocate)(object, old.map(|old| Cursor::new(old, schema)), schema, allocator)
    }

    pub(crate) fn validate(&self, object: &Value, old: Option<&Value>, schema: Schema<'_>) -> Vec<FieldError> {
        Cursor::check(object, schema, |object| {
            let old = old.map(|old| Cursor::new(old, schema));
            metadata::validate(object.at("metadata"), old.map(|old| old.at("metadata")), self);
            (self.validate)(object, old);
        })
    }

    pub(crate) fn validate_status(&self, object: &Value, old: &Value, schema: Schema<'_>) -> Vec<FieldError> {
        Cursor::check(object, schema, |object| {
            let old = Cursor::new(old, schema);
            metadata::validate(object.at("metadata"), Some(old.at("metadata")), self);
            (self.validate_status)(object, old);
        })
    }

    /// The warning for the write that first makes it true of an object.
    pub(crate) fn warning(&self, object: &Value, old: Option<&Value>, schema: Schema<'_>) -> Option<&'static str> {
        let of = |object| (self.warning)(Cursor::new(object, schema));
        of(object).filter(|warning| old.and_then(of) != Some(warning))
    }

    /// The object's row in a Table: one cell for each of [`columns`](Self::columns).
    pub(crate) fn cells(&self, object: &Value, schema: Schema<'_>, now: Timestamp) -> Vec<Value> {
        self.columns.iter().map(|column| (column.cell)(Cursor::new(object, schema), now)).collect()
    }
}
