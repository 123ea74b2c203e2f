//! A rule's `fieldPath`, which reports the error at a field below the rule's own place: `.limits['example.com/gpu']`.

use serde_json::Value;

use super::child;
use crate::syntax::CONTROL_ESCAPES;

/// The path as errors write it: `limits[example.com/gpu]`. `None` unless the schema has such a field.
pub(super) fn resolve(mut path: &str, mut schema: &Value) -> Option<String> {
    let mut field = String::new();
    while !path.is_empty() {
        let name;
        (name, path) = match path.strip_prefix('.') {
            Some("") => return None,
            Some(rest) => {
                let (name, rest) = rest.split_at(rest.find(['.', '[', ']']).unwrap_or(rest.len()));
                (name.to_owned(), rest)
            }
            None => quoted(path.strip_prefix("['")?)?,
        };
        (field, schema) = match schema.get("properties") {
            Some(properties) => (child(&field, &name), properties.get(&name)?),
            None => (format!("{field}[{name}]"), schema.get("additionalProperties")?),
        };
    }
    Some(field)
}

/// The name up to `']`, and what follows.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut name, mut characters) = (String::new(), text.chars());
    loop {
        name.push(match characters.next()? {
            '\'' => return Some((name, characters.as_str().strip_prefix(']')?)),
            '\\' => match characters.next()? {
                itself @ ('\'' | '\\') => itself,
                escaped => CONTROL_ESCAPES.iter().find(|(letter, _)| *letter == escaped)?.1,
            },
            plain => plain,
        });
    }
}
