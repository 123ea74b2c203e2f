//! The rules of an `openAPIV3Schema`. They come in stages, and each takes for granted what those before it have
//! checked: the keywords and the [structure], then the defaults, then the CEL rules.

use std::collections::HashSet;

use kicksled_model::conform;
use kicksled_model::schema::{DeclaredSchema, Schema};

use super::structure;
use crate::MAX_BYTES;
use crate::cursor::{Cursor, Reason};
use crate::kinds::embedded_errors;

const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
const UNSUPPORTED: [&str; 6] = ["id", "$ref", "additionalItems", "patternProperties", "definitions", "dependencies"];
const META_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

pub(super) fn validate(root: Cursor) {
    root.at("nullable").only_if(false, "nullable cannot be true at the root");
    let has_sound_keywords = root.passes(|root| keywords(root, Context { is_root: true, ..Context::default() }));
    let is_structural = structure::is_expressible(root) && root.passes(structure::validate);
    if has_sound_keywords && !structure::is_expressible(root) {
        root.invalid("is not a structural schema");
    }
    let has_sound_defaults =
        is_structural && root.passes(|root| defaults(root, DeclaredSchema::compile(root.value()).root()));
    if has_sound_keywords && has_sound_defaults {
        kicksled_cel::Rules::compile(root.value()).1.into_iter().for_each(|error| root.include(error));
    }
}

/// The schemas directly inside one, other than those of `allOf`, `anyOf`, `oneOf` and `not`.
pub(super) fn children(schema: Cursor<'_>) -> impl Iterator<Item = (Option<&str>, Cursor<'_>)> {
    let properties = schema.at("properties").entries().map(|(name, property)| (Some(name), property));
    let others = ["items", "additionalProperties"].map(|keyword| (None, schema.at(keyword)));
    properties.chain(others.into_iter().filter(|(_, child)| child.value().is_object()))
}

/// Those of `allOf`, `anyOf`, `oneOf` and `not`.
pub(super) fn alternatives(schema: Cursor<'_>) -> impl Iterator<Item = Cursor<'_>> {
    ["allOf", "anyOf", "oneOf"]
        .into_iter()
        .flat_map(move |keyword| schema.at(keyword).items())
        .chain(schema.at("not").if_set())
}

#[derive(Clone, Copy, Default)]
struct Context {
    is_root: bool,
    /// In a resource's `apiVersion`, `kind` or `metadata`.
    is_in_meta: bool,
    forbids_defaults: bool,
}

fn keywords(schema: Cursor, context: Context) {
    let (r#type, others) = (schema.at("type"), schema.at("additionalProperties"));
    r#type.one_of(&TYPES).only_if(r#type.str() != "null", "use nullable instead");
    for keyword in UNSUPPORTED {
        schema.at(keyword).only_if(false, format_args!("{keyword} is not supported"));
    }
    schema.at("items").only_if(schema.at("items").value().is_object(), "must be one schema, and not a list of them");
    schema.at("uniqueItems").only_if(false, "use x-kubernetes-list-type: set instead");
    others.only_if(
        others.is_true() || schema.at("properties").is_empty(),
        "additionalProperties and properties are mutual exclusive",
    );
    schema
        .at("default")
        .only_if(!context.forbids_defaults, "may not be set in an object's own metadata, or a map of any");
    let is_embedded = schema
        .at("x-kubernetes-embedded-resource")
        .only_if(!context.is_in_meta, "may not be used in metadata")
        .is_true();
    let preserves = schema.at("x-kubernetes-preserve-unknown-fields");
    preserves.must(preserves.is_true(), "must be true or undefined");
    merging(schema);

    let inside = Context { is_root: false, ..context };
    alternatives(schema).for_each(|alternative| keywords(alternative, inside));
    for (name, child) in children(schema) {
        let is_meta = (context.is_root || is_embedded) && name.is_some_and(|name| META_FIELDS.contains(&name));
        let is_map_in_meta = context.is_in_meta && name.is_none() && child.equals(others);
        let forbids_defaults = context.forbids_defaults || (is_meta && context.is_root) || is_map_in_meta;
        keywords(child, Context { is_in_meta: context.is_in_meta || is_meta, forbids_defaults, ..inside });
    }
}

/// The extensions that say how server-side apply merges a value.
fn merging(schema: Cursor) {
    let [map_type, list_type, keys] =
        ["x-kubernetes-map-type", "x-kubernetes-list-type", "x-kubernetes-list-map-keys"].map(|it| schema.at(it));
    for (extension, wanted) in [(map_type, "object"), (list_type, "array")].into_iter().filter(|(it, _)| it.is_set()) {
        let why = format_args!("must be {wanted}, for a merge type of {}", extension.value());
        schema.at("type").required().must(schema.at("type").str() == wanted, why);
    }
    map_type.one_of(&["atomic", "granular"]);
    list_type.one_of(&["atomic", "set", "map"]);
    list_type
        .required_if(keys.is_set())
        .must(!keys.is_set() || list_type.str() == "map", "must be map, if the list has keys");

    let items = schema.at("items");
    if matches!(list_type.str(), "set" | "map") {
        items.at("nullable").only_if(false, "the items of a set or a map cannot be nullable");
    }
    let why = "must be atomic in the items of a set";
    match (list_type.str(), items.at("type").str()) {
        ("set", "array") => {
            _ = items.at("x-kubernetes-list-type").must(items.at("x-kubernetes-list-type").str() == "atomic", why)
        }
        ("set", "object") if items.at("x-kubernetes-map-type").str() != "atomic" => {
            items.at("x-kubernetes-map-type").invalid(why)
        }
        ("map", _) => list_keys(keys.required(), items),
        _ => {}
    }
}

fn list_keys(keys: Cursor, items: Cursor) {
    if !items.is_set() {
        return items.missing("a list of type map needs a schema for its items");
    } else if items.at("type").str() != "object" {
        return items.at("type").invalid("must be object in a list of type map");
    }
    let mut seen = HashSet::new();
    for key in keys.strs() {
        let field = items.at("properties").at(key);
        keys.must(field.is_set(), "entries must all be names of item properties")
            .must(seen.insert(key), "must not repeat a key");
        field.at("type").must(!matches!(field.at("type").str(), "array" | "object"), "a list's key must be a scalar");
        field.at("nullable").only_if(false, "a list's key cannot be nullable");
        let is_optional = field.is_set() && items.at("required").strs().all(|name| name != key);
        field.at("default").present_if(is_optional, "a list's key must have a default, or be required");
    }
}

/// Each default must be a value that its own schema would take as it is. Upstream overlooks a few faults, which are
/// then found in the objects; so that a definition which it takes is taken here, the same ones are overlooked.
fn defaults(source: Cursor, schema: Schema) {
    if let Some(default) = source.at("default").if_set() {
        let mut value = default.value().clone();
        match conform(schema, &mut value) {
            Ok(unknown) => {
                let is_metadata =
                    |path: &String| !schema.is_free_form() || path.split('.').any(|step| step == "metadata");
                default.must(unknown.iter().all(is_metadata), "must not have unknown fields");
            }
            Err(error) => default.invalid(error),
        }
        let mut errors = schema.violations("", &value, None);
        errors.retain(|error| error.reason != Reason::Duplicate && !source.at("x-kubernetes-int-or-string").is_true());
        errors.extend(embedded_errors(schema, &value, true));
        errors.into_iter().for_each(|error| default.include(error));
        schema.fill_defaults(&mut value);
        if value.to_string().len() > MAX_BYTES {
            return default.invalid("comes to more than an object may hold, with the defaults inside it");
        }
    }
    let properties = source.at("properties").entries().filter_map(|(name, child)| Some((child, schema.field(name)?)));
    for (child, inner) in properties.chain(schema.items().map(|items| (source.at("items"), items))) {
        defaults(child, inner);
    }
}
