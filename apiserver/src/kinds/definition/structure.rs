//! What makes a schema *structural*: every field has its type, stated outside `allOf`, `anyOf`, `oneOf` and `not`, and
//! those only add constraints. So what to prune, what to default and how to merge can be told without trying
//! alternatives.

use kicksled_model::pattern::Pattern;
use serde_json::{Value, json};

use super::schema::{alternatives, children};
use crate::cursor::Cursor;

/// The keywords that are forbidden inside `allOf`, `anyOf`, `oneOf` and `not`.
const NOT_IN_ALTERNATIVES: [&str; 13] = [
    "type",
    "additionalProperties",
    "default",
    "title",
    "description",
    "nullable",
    "x-kubernetes-preserve-unknown-fields",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-int-or-string",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-list-type",
    "x-kubernetes-map-type",
    "x-kubernetes-validations",
];

/// Whether it keeps to the keywords that a structure can be read from at all.
pub(super) fn is_expressible(schema: Cursor) -> bool {
    let foreign = ["id", "$schema", "$ref", "patternProperties", "dependencies", "additionalItems", "definitions"];
    foreign.iter().all(|keyword| !schema.at(keyword).is_set())
        && !schema.at("items").value().is_array()
        && !schema.at("x-kubernetes-preserve-unknown-fields").is_false()
        && children(schema).map(|(_, child)| child).chain(alternatives(schema)).all(is_expressible)
}

pub(super) fn validate(root: Cursor) {
    level(root, true);
    root.at("type").must(root.at("type").str() == "object", "must be object at the root");
    let metadata = root.at("properties").at("metadata");
    let is_plain = metadata.entries().all(|(keyword, value)| match keyword {
        "type" | "default" => true,
        "properties" => value.entries().all(|(name, _)| matches!(name, "name" | "generateName")),
        _ => false,
    });
    metadata.only_if(is_plain, "must not specify anything other than name and generateName");
    alternatives(root).for_each(|alternative| covered(alternative, root));
}

fn level(schema: Cursor, is_root: bool) {
    let [is_embedded, is_open, is_either] =
        ["x-kubernetes-embedded-resource", "x-kubernetes-preserve-unknown-fields", "x-kubernetes-int-or-string"]
            .map(|it| schema.at(it));
    let (r#type, properties) = (schema.at("type"), schema.at("properties"));
    r#type.required_if(is_embedded.is_true() || !(is_open.is_true() || is_either.is_true()));
    schema.at("items").present_if(r#type.str() == "array", "must be specified");
    for other in [is_embedded, is_open] {
        other.must(!is_either.is_true(), "must be false if x-kubernetes-int-or-string is true");
    }
    if is_embedded.is_true() {
        r#type.must(r#type.str() == "object", "must be object if x-kubernetes-embedded-resource is true");
        properties.required_if(!is_open.is_true());
    }
    if is_root || is_embedded.is_true() {
        schema.at("additionalProperties").only_if(false, "must not be used at the root of a resource");
        for (name, wanted) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
            let field = properties.at(name);
            if field.is_set() && field.at("type").str() != wanted {
                field.at("type").invalid(format_args!("must be {wanted}"));
            }
        }
    }
    pattern(schema);
    // The one exception is the way to spell out an int-or-string.
    let places = [Some(schema), schema.at("allOf").items().next()].into_iter().flatten().map(|place| place.at("anyOf"));
    let spellings = places.filter(|either| *either.value() == json!([{"type": "integer"}, {"type": "string"}]));
    let excepted = Vec::from_iter(spellings.flat_map(Cursor::items).map(Cursor::value));
    alternatives(schema).for_each(|alternative| only_constrains(alternative, &excepted));
    children(schema).for_each(|(_, child)| level(child, false));
}

fn only_constrains(alternative: Cursor, excepted: &[&Value]) {
    if excepted.iter().any(|it| std::ptr::eq(*it, alternative.value())) {
        return;
    }
    for keyword in NOT_IN_ALTERNATIVES {
        let is_harmless = keyword == "additionalProperties" && alternative.at(keyword).is_false();
        alternative
            .at(keyword)
            .only_if(is_harmless, "must be left out inside allOf, anyOf, oneOf and not, to be structural");
    }
    alternative.at("properties").at("metadata").only_if(false, "must not be specified in a nested context");
    pattern(alternative);
    let inner = children(alternative).map(|(_, child)| child).chain(alternatives(alternative));
    inner.for_each(|inner| only_constrains(inner, excepted));
}

/// Whatever an alternative constrains must be in the structure too.
fn covered(alternative: Cursor, structure: Cursor) {
    if !structure.is_set() {
        return structure.missing("because an allOf, anyOf, oneOf or not speaks of it");
    }
    alternatives(alternative).for_each(|inner| covered(inner, structure));
    alternative.at("items").with(|items| covered(items, structure.at("items")));
    for (name, property) in alternative.at("properties").entries() {
        covered(property, structure.at("properties").at(name));
    }
}

fn pattern(schema: Cursor) {
    if let Some(Err(why)) = schema.at("pattern").if_set().map(|pattern| Pattern::new(pattern.str())) {
        schema.at("pattern").invalid(format_args!("must be a valid regular expression, but isn't: {why}"));
    }
}
