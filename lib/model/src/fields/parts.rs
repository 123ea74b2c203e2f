//! How a value divides into parts that can have different owners.
//!
//! The schema decides. Structs and maps divide into fields, unless they are atomic, as a selector is: half of one would
//! mean something else. A list divides only if its items can be told apart, by key fields or as the values of a set.
//! Everything else is owned and replaced whole.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::set::FieldSet;
use crate::schema::{Fact, Schema, Shape};

/// The step to an item that has none of its list's key fields.
const NO_KEY: &str = "k:{}";

pub(super) struct Part<'a> {
    /// As in a [`FieldSet`]. Stored lists may repeat a key, so this need not be unique.
    pub(super) step: String,
    pub(super) schema: Schema<'a>,
    pub(super) value: &'a Value,
}

/// The parts of a value, in its own order. It has none if it is indivisible, empty or null.
pub(super) fn parts<'a>(schema: Schema<'a>, value: &'a Value) -> Vec<Part<'a>> {
    match (value, schema.items()) {
        _ if !is_divisible(schema, value) => Vec::new(),
        (Value::Object(fields), None) => (fields.iter())
            .filter_map(|(name, value)| Some(Part { step: field_step(name), schema: schema.field(name)?, value }))
            .collect(),
        (Value::Array(list), Some(items)) => {
            list.iter().map(|value| Part { step: item_step(schema, value), schema: items, value }).collect()
        }
        _ => Vec::new(),
    }
}

pub(super) fn is_divisible(schema: Schema, value: &Value) -> bool {
    let divides = |fact| schema.facts(fact).next().map(|kind| kind != "atomic");
    match schema.shape() {
        Shape::Struct(id) => divides(Fact::MapType).unwrap_or(!schema.structure(id).atomic),
        Shape::Map(_) => divides(Fact::MapType).unwrap_or(true),
        Shape::List(_) | Shape::WrappedList(_) => divides(Fact::ListType).unwrap_or_else(|| schema.patch_merges()),
        Shape::Declared(_) if value.is_object() => divides(Fact::MapType).unwrap_or(true),
        Shape::Declared(_) if value.is_array() => divides(Fact::ListType).unwrap_or(false),
        _ => false,
    }
}

/// Whether a step leads to a field of a struct, and not to a key of a map or an item of a list.
pub(super) fn is_field(schema: Schema, step: &str) -> bool {
    let is_declared = || Some(schema.declared()?.names(step.strip_prefix("f:")?));
    matches!(schema.shape(), Shape::Struct(_)) || is_declared() == Some(true)
}

pub(super) fn field_step(name: &str) -> String {
    ["f:", name].concat()
}

pub(super) fn item_step(list: Schema, item: &Value) -> String {
    let mut names: Vec<&str> = list.facts(Fact::ListMapKey).collect();
    if list.facts(Fact::ListType).next().is_none() {
        names.extend(list.patch_merge_key());
    }
    if names.is_empty() {
        return format!("v:{item}");
    }
    names.sort_unstable();
    // A configuration has not been defaulted, so a missing key field takes its default: port 53 means port 53 over TCP.
    let default = |name| list.items()?.field(name)?.default();
    let field = |name| item.as_object()?.get(name).filter(|value| !value.is_null()).cloned().or_else(|| default(name));
    let key: Map<String, Value> = names.into_iter().filter_map(|name| Some((name.to_owned(), field(name)?))).collect();
    format!("k:{}", Value::Object(key))
}

/// What a configuration's list items must have for keys.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keys {
    Unique,
    Any,
}

/// The fields that a configuration states, or the path of a list item that cannot be told from the others.
///
/// A struct's field that only leads to others is not itself stated: to set one label is not to claim `labels`.
pub(super) fn stated(schema: Schema, value: &Value, keys: Keys) -> Result<FieldSet, String> {
    let mut set = FieldSet::default();
    set.is_member = !is_divisible(schema, value) || value.is_null() || value.as_object().is_some_and(Map::is_empty);
    let mut seen = HashSet::new();
    let parts = parts(schema, value);
    for (index, part) in parts.iter().enumerate() {
        let at = |rest: &str| match part.step.strip_prefix("f:") {
            Some(name) => format!(".{name}{rest}"),
            None => format!("[{index}]{rest}"),
        };
        if keys == Keys::Unique && part.step == NO_KEY {
            return Err(at(": the item has none of the fields that are its list's key"));
        }
        if keys == Keys::Unique && value.is_array() && !seen.insert(&part.step) {
            return Err(at(": duplicate entries for key: an earlier item of the list has the same one"));
        }
        let mut child = stated(part.schema, part.value, keys).map_err(|rest| at(&rest))?;
        child.is_member |= !is_field(schema, &part.step);
        set.put(part.step.clone(), child);
    }
    Ok(set)
}
