//! A Status, the API's answer where there is no object to show.

use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::Value;

const STATUS_KEYS: &[&str] = &["kind", "apiVersion", "metadata", "status", "message", "reason", "details", "code"];
const DETAILS_KEYS: &[&str] = &["name", "group", "kind", "uid", "causes", "retryAfterSeconds"];
const CAUSE_KEYS: &[&str] = &["reason", "message", "field"];

/// Writes a Status with its keys in upstream's order. Some clients tell one from an object by how its text begins.
///
/// ```
/// let status = kicksled_model::Status(serde_json::json!({"code": 201, "status": "Success", "kind": "Status"}));
/// assert_eq!(status.to_string(), r#"{"kind":"Status","status":"Success","code":201}"#);
/// ```
pub struct Status(pub Value);

impl Serialize for Status {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Ordered(&self.0, STATUS_KEYS).serialize(serializer)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// An object, or a list of them, with the only keys that are written.
struct Ordered<'a>(&'a Value, &'static [&'static str]);

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let keys_of = |name| match name {
            "details" => DETAILS_KEYS,
            "causes" => CAUSE_KEYS,
            _ => &[],
        };
        match self.0 {
            Value::Object(fields) if !self.1.is_empty() => serializer
                .collect_map(self.1.iter().filter_map(|&name| Some((name, Ordered(fields.get(name)?, keys_of(name)))))),
            Value::Array(items) => serializer.collect_seq(items.iter().map(|item| Ordered(item, self.1))),
            other => other.serialize(serializer),
        }
    }
}
