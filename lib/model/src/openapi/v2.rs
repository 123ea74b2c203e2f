//! What is left of a custom kind's schema in OpenAPI v2.
//!
//! v2 cannot say that a field may be null, nor that an object has more fields than it lists. Clients validate by this
//! document, so a constraint that it cannot express is left out, and it accepts more than the server does.

use serde_json::{Value, json};

pub(super) const PRESERVES_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

const DROPPED: [&str; 8] = ["allOf", "anyOf", "oneOf", "not", "nullable", "default", "example", "externalDocs"];

/// Rewrites a schema, and all those within it.
pub(super) fn convert(schema: &mut Value) {
    let is_nullable = |schema: &Value| schema["nullable"] == true;
    let (may_be_null, is_open) = (is_nullable(schema), schema[PRESERVES_UNKNOWN] == true);
    let Value::Object(keywords) = schema else { return };
    keywords.retain(|keyword, _| !DROPPED.contains(&keyword.as_str()));
    if may_be_null || is_open {
        keywords.remove("items");
        keywords.remove("properties");
    }
    let is_container = [json!("array"), json!("object")].iter().any(|name| keywords.get("type") == Some(name));
    if may_be_null || (is_open && is_container) {
        keywords.remove("type");
    }

    // To a client, a field that is null is missing.
    if let Some(Value::Array(mut required)) = keywords.remove("required") {
        let declared = |name: &Value| keywords.get("properties")?.get(name.as_str()?);
        required.retain(|name| !declared(name).is_some_and(is_nullable));
        if !required.is_empty() && !keywords.get("additionalProperties").is_some_and(is_nullable) {
            keywords.insert("required".to_owned(), required.into());
        }
    }
    super::components::nested_schemas(schema).for_each(convert);
}
