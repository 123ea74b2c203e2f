//! Warnings about custom objects and their definitions.

use std::collections::{BTreeSet, HashSet};

use kicksled_model::format::Format;
use kicksled_model::json::items;
use serde_json::Value;

use crate::cursor::Cursor;
use crate::registry::{FOREGROUND_FINALIZER, ORPHAN_FINALIZER};

/// A built-in kind refuses a finalizer that has no domain. Only the write that adds one is warned.
pub(super) fn finalizers(object: Cursor, old: Option<Cursor>) {
    let list = object.at("metadata").at("finalizers");
    let mut known = HashSet::from(["kubernetes", FOREGROUND_FINALIZER, ORPHAN_FINALIZER]);
    known.extend(old.into_iter().flat_map(|old| old.at("metadata").at("finalizers").strs()));
    for name in BTreeSet::from_iter(list.strs().filter(|name| !name.contains('/') && !known.contains(name))) {
        let path = if name.contains('.') { " including a path (/)" } else { "" };
        list.warn(format_args!(
            "{name:?}: prefer a domain-qualified finalizer name{path} to avoid accidental conflicts with other \
             finalizer writers"
        ));
    }
}

/// A string format that is not known is never checked. Only the write that adds one is warned.
pub(super) fn formats(definition: Cursor, old: Option<Cursor>) {
    let known = old.map(unrecognized_formats).unwrap_or_default();
    for format in unrecognized_formats(definition).difference(&known) {
        definition.warn(format_args!("unrecognized format {format:?}"));
    }
}

fn unrecognized_formats(definition: Cursor<'_>) -> BTreeSet<&str> {
    let versions = definition.at("spec").at("versions").items();
    let mut pending: Vec<&Value> = versions.map(|version| version.at("schema").at("openAPIV3Schema").value()).collect();
    let mut formats = BTreeSet::new();
    while let Some(schema) = pending.pop() {
        let format = schema["format"].as_str().filter(|_| schema["type"] == "string");
        formats.extend(format.filter(|format| Format::named(format).is_none()));
        pending.extend(schema["properties"].as_object().into_iter().flat_map(|fields| fields.values()));
        pending.extend(["items", "additionalProperties", "not"].into_iter().filter_map(|keyword| schema.get(keyword)));
        pending.extend(["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| items(&schema[keyword])));
    }
    formats
}
