//! Strategic merge patch, which is what `kubectl apply`, `edit` and `patch` send for the built-in kinds.
//!
//! It is a merge patch that knows the schema. Where that gives a list a merge key, such as a container's `name`, the
//! patch's items are merged into the items with the same key. Directives express what a plain merge cannot:
//!
//! | Directive | In an object | As an item of a list |
//! |---|---|---|
//! | `$patch: replace` | take this object as it is | take this list's other items as they are |
//! | `$patch: delete` | empty the object | remove the items with this key |
//! | `$retainKeys: [..]` | remove all other fields, as when a volume changes its type | |
//! | `$deleteFromPrimitiveList/f: [..]` | remove these scalars from the list `f` | |
//! | `$setElementOrder/f: [..]` | put the list `f` in this order | |
//!
//! Merging is the default, and Kubernetes refuses `$patch: merge`. This module does objects, and
//! [`super::list`] does lists.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::{PatchError, Result, drop_nulls};
use crate::schema::Schema;

const PATCH: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const DELETE_FROM_LIST: &str = "$deleteFromPrimitiveList";
const SET_ORDER: &str = "$setElementOrder";

type Fields = Map<String, Value>;

pub(super) fn apply(target: &mut Value, patch: &Fields, schema: Schema) -> Result {
    let target =
        target.as_object_mut().ok_or_else(|| PatchError::Inapplicable("only an object can be patched".into()))?;
    Merger { list_bytes: 0 }.object(target, patch, Some(schema))
}

/// One patch being applied. Where there is no schema, objects are merged and lists replaced.
pub(super) struct Merger {
    /// How much of the lists has been read so far.
    pub(super) list_bytes: usize,
}

pub(super) enum Directive {
    Replace,
    Delete,
}

impl Directive {
    pub(super) fn of(patch: &Fields) -> Result<Option<Self>> {
        match patch.get(PATCH).map(Value::as_str) {
            None => Ok(None),
            Some(Some("replace")) => Ok(Some(Self::Replace)),
            Some(Some("delete")) => Ok(Some(Self::Delete)),
            Some(_) => Err(PatchError::malformed("$patch must be \"replace\" or \"delete\"; to merge, leave it out")),
        }
    }
}

impl Merger {
    pub(super) fn object(&mut self, target: &mut Fields, patch: &Fields, schema: Option<Schema>) -> Result {
        if let Some(directive) = Directive::of(patch)? {
            *target = match directive {
                Directive::Replace => patch.clone().into_iter().filter(|(name, _)| name != PATCH).collect(),
                Directive::Delete => Fields::new(),
            };
            return Ok(());
        }
        retain_keys(target, patch)?;

        let schema_of = |name: &str| schema?.field(name);
        let mut ordered = BTreeSet::new();
        for (name, order) in list_directives(patch, SET_ORDER)? {
            ordered.insert(name);
            self.ordered_field(target, name, patch.get(name), order, schema_of(name))
                .map_err(|error| error.within(name))?;
        }
        for (name, value) in patch.iter().filter(|(name, _)| is_field(name) && !ordered.contains(name.as_str())) {
            self.field(target, name, value, schema_of(name)).map_err(|error| error.within(name))?;
        }
        for (name, unwanted) in list_directives(patch, DELETE_FROM_LIST)? {
            if let Some(Value::Array(items)) = target.get_mut(name) {
                self.delete_scalars(items, unwanted).map_err(|error| error.within(name))?;
            }
        }
        Ok(())
    }

    fn field(&mut self, target: &mut Fields, name: &str, patch: &Value, schema: Option<Schema>) -> Result {
        match (target.get_mut(name), patch) {
            (Some(Value::Object(old)), Value::Object(new)) if schema.is_some_and(Schema::patch_replaces) => {
                old.clone_from(new);
            }
            (Some(Value::Object(old)), Value::Object(new)) => self.object(old, new, schema)?,
            (Some(Value::Array(old)), Value::Array(new)) => self.list(old, Some(new), None, schema)?,
            _ => match fresh(patch) {
                Some(value) => _ = target.insert(name.into(), value),
                None => _ = target.remove(name),
            },
        }
        Ok(())
    }

    fn ordered_field(
        &mut self,
        target: &mut Fields,
        name: &str,
        patch: Option<&Value>,
        order: &[Value],
        schema: Option<Schema>,
    ) -> Result {
        let not_a_list = || PatchError::malformed(format!("only a list can have a {SET_ORDER}"));
        let items = patch.map(|patch| patch.as_array().map(Vec::as_slice).ok_or_else(not_a_list)).transpose()?;
        self.check_order(items.unwrap_or_default(), order, schema)?;
        match target.get_mut(name) {
            Some(Value::Array(old)) => self.list(old, items, Some(order), schema),
            None | Some(Value::Null) => {
                let Some(mut items) = items.map(<[Value]>::to_vec) else { return Ok(()) };
                items.retain_mut(drop_directives);
                self.list(&mut items, None, Some(order), schema)?;
                target.insert(name.into(), items.into());
                Ok(())
            }
            Some(_) => Err(not_a_list()),
        }
    }
}

fn is_field(name: &str) -> bool {
    name != RETAIN_KEYS && !name.starts_with(DELETE_FROM_LIST) && !name.starts_with(SET_ORDER)
}

/// The entries of the form `directive/field: [items]`.
fn list_directives<'a>(patch: &'a Fields, directive: &str) -> Result<Vec<(&'a str, &'a [Value])>> {
    patch
        .iter()
        .filter_map(|(name, items)| Some((name.strip_prefix(directive)?, items)))
        .map(|(rest, items)| Some((rest.strip_prefix('/')?, items.as_array()?.as_slice())))
        .collect::<Option<_>>()
        .ok_or_else(|| PatchError::malformed(format!("{directive} must be written as \"{directive}/FIELD\": [...]")))
}

fn retain_keys(target: &mut Fields, patch: &Fields) -> Result {
    let Some(names) = patch.get(RETAIN_KEYS) else { return Ok(()) };
    let names = names.as_array().ok_or_else(|| PatchError::malformed("$retainKeys must be a list of field names"))?;
    let retained: BTreeSet<&str> = names.iter().filter_map(Value::as_str).collect();
    let mut set = patch.iter().filter(|(name, value)| is_field(name) && !value.is_null());
    if let Some((name, _)) = set.find(|(name, _)| !retained.contains(name.as_str())) {
        return Err(PatchError::malformed(format!("$retainKeys must list {name:?}, since the patch sets it")));
    }
    target.retain(|name, _| retained.contains(name.as_str()));
    Ok(())
}

/// What a patch leaves where there was nothing to merge with: itself, without its nulls and whatever has a `$patch`.
fn fresh(patch: &Value) -> Option<Value> {
    let mut value = patch.clone();
    drop_nulls(&mut value);
    (!value.is_null() && drop_directives(&mut value)).then_some(value)
}

/// Returns whether `value` itself stays.
fn drop_directives(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) if fields.contains_key(PATCH) => return false,
        Value::Object(fields) => fields.retain(|_, field| drop_directives(field)),
        Value::Array(items) => items.retain_mut(drop_directives),
        _ => {}
    }
    true
}
