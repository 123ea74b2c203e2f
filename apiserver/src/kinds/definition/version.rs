//! What each version of a definition may have for itself: a schema, subresources, columns and selectable fields.

use std::collections::HashSet;

use super::schema;
use crate::cursor::Cursor;

const MAX_SELECTABLE: usize = 8;

/// All that the root of a schema may say if the status is written apart from the rest. Anything else would tie the two.
const ROOT_KEYWORDS: [&str; 22] = [
    "description",
    "type",
    "format",
    "title",
    "maximum",
    "exclusiveMaximum",
    "minimum",
    "exclusiveMinimum",
    "maxLength",
    "minLength",
    "pattern",
    "maxItems",
    "minItems",
    "uniqueItems",
    "multipleOf",
    "required",
    "items",
    "properties",
    "externalDocs",
    "example",
    "x-kubernetes-preserve-unknown-fields",
    "x-kubernetes-validations",
];

pub(super) fn validate_all(versions: Cursor, old: Option<Cursor>) {
    let has_status = |version: Cursor| version.at("subresources").at("status").is_set();
    each_distinct(versions, "schema", "validation", |schema, users| {
        let root = schema.at("openAPIV3Schema");
        let former =
            |user: &Cursor| old?.find("name", user.at("name").str()).filter(|old| old.at("schema").equals(schema));
        if root.is_set() && users.iter().copied().any(has_status) {
            let why =
                "may only have properties, required and a few plain keywords at the root if status is a subresource";
            root.must(root.entries().all(|(keyword, _)| ROOT_KEYWORDS.contains(&keyword)), why);
        }
        // What was stored before stays acceptable, so that the definition can always be edited and deleted.
        if root.is_set() && !users.iter().all(|user| former(user).is_some()) {
            schema::validate(root);
        }
    });
    each_distinct(versions, "subresources", "subresources", |parts, _| _ = parts.at("scale").with(scale));
    each_distinct(versions, "additionalPrinterColumns", "additionalPrinterColumns", |all, _| _ = all.each(column));
    each_distinct(versions, "selectableFields", "selectableFields", |fields, users| {
        let [are_shared, is_schema_shared] =
            ["selectableFields", "schema"].map(|field| shared(versions, field).is_some());
        fields
            .must(are_shared == is_schema_shared, "must be alike in all versions if their schemas are, and only then");
        if let Some(user) = users.first().filter(|_| are_shared == is_schema_shared) {
            selectable(fields, user.at("schema").at("openAPIV3Schema"));
        }
    });
}

/// Applies rules to a field of each version, and tells them which versions have it so. If that is all of them, it is
/// checked once, under a name of its own.
fn each_distinct(versions: Cursor, field: &'static str, shared_name: &str, rules: impl Fn(Cursor, &[Cursor])) {
    let all = Vec::from_iter(versions.items());
    match shared(versions, field) {
        Some(shared) => shared.under(&format!("spec.{shared_name}"), |shared| rules(shared, &all)),
        None => all.iter().for_each(|&version| rules(version.at(field), &[version])),
    }
}

/// A field, if all versions have it alike.
fn shared<'a>(versions: Cursor<'a>, field: &'a str) -> Option<Cursor<'a>> {
    let first = versions.items().next()?.at(field);
    versions.items().all(|version| version.at(field).equals(first)).then_some(first)
}

fn scale(scale: Cursor) {
    let begins = |path: Cursor, start: &str| path.str().starts_with(start);
    let [wanted, existing, selector] =
        ["specReplicasPath", "statusReplicasPath", "labelSelectorPath"].map(|it| scale.at(it));
    wanted.required().must(begins(wanted, ".spec."), "should be a path under .spec");
    existing.required().must(begins(existing, ".status."), "should be a path under .status");
    let why = "should be a path under either .spec or .status";
    selector.unless_empty().must(begins(selector, ".spec.") || begins(selector, ".status."), why);
}

fn column(column: Cursor) {
    column.at("name").required();
    column.at("type").required().among(&["boolean", "date", "integer", "number", "string"]);
    column.at("format").among(&["byte", "date", "date-time", "double", "float", "int32", "int64", "password"]);
    let rules = |path: Cursor| {
        path.required().must(path.str().starts_with('.'), "must be a JSON path that begins with a dot");
    };
    column.at("jsonPath").renamed(|path| path.replace(".jsonPath", ".JSONPath"), rules);
}

fn selectable(fields: Cursor, root: Cursor) {
    let mut seen = HashSet::new();
    for field in fields.items() {
        let path = field.at("jsonPath").required();
        let mut steps = path.str().strip_prefix('.').into_iter().flat_map(|rest| rest.split('.')).peekable();
        let is_metadata = steps.peek() == Some(&"metadata");
        let found = steps.try_fold(root.value(), |schema, name| {
            schema["properties"].get(name).or(schema.get("additionalProperties").filter(|_| !name.contains('[')))
        });
        let is_scalar =
            found.is_some_and(|schema| ["string", "boolean", "integer"].iter().any(|it| schema["type"] == *it));
        path.must(!is_metadata, "must not point to fields in metadata");
        path.must(is_scalar, "must be the path of a declared string, boolean or integer, such as .spec.zone");
        if is_scalar {
            path.distinct(&mut seen);
        }
    }
    if seen.len() > MAX_SELECTABLE {
        fields.max_items(MAX_SELECTABLE);
    }
}
