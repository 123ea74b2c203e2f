//! What is wrong with one field of an object, as a refusal lists it among its causes.

use std::fmt::Display;

use serde_json::Value;

const MAX_SHOWN_BYTES: usize = 300;

/// One broken rule. Clients match on `field` and `reason`.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldError {
    /// Such as `spec.ports[0].name` or `data[tls.key]`.
    pub field: String,
    pub reason: Reason,
    pub message: String,
}

impl FieldError {
    /// A refusal lists at most this many errors.
    pub const MAX_REPORTED: usize = 100;

    pub fn new(field: impl Into<String>, reason: Reason, message: impl Into<String>) -> Self {
        Self { field: field.into(), reason, message: message.into() }
    }

    /// With a message of the usual three parts: the reason's phrase, the value if one is shown, and why.
    pub fn worded(field: impl Into<String>, reason: Reason, shown: Option<&Value>, why: impl Display) -> Self {
        let parts = [reason.name_and_phrase().1.to_owned(), shown.map(show).unwrap_or_default(), why.to_string()];
        Self::new(field, reason, parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": "))
    }

    /// The same error, as seen from an object that has the checked value at `path`.
    pub fn within(self, path: &str) -> Self {
        let dot = if path.is_empty() || self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        Self { field: format!("{path}{dot}{}", self.field), ..self }
    }
}

/// Which kind of rule was broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Required,
    Invalid,
    TypeInvalid,
    Forbidden,
    Duplicate,
    NotSupported,
    TooLong,
    TooMany,
    NotFound,
}

impl Reason {
    /// As a `Status` spells it.
    pub fn as_str(self) -> &'static str {
        self.name_and_phrase().0
    }

    /// The phrase is how a message begins. Programs search for these words.
    fn name_and_phrase(self) -> (&'static str, &'static str) {
        match self {
            Self::Required => ("FieldValueRequired", "Required value"),
            Self::Invalid => ("FieldValueInvalid", "Invalid value"),
            Self::TypeInvalid => ("FieldValueTypeInvalid", "Invalid value"),
            Self::Forbidden => ("FieldValueForbidden", "Forbidden"),
            Self::Duplicate => ("FieldValueDuplicate", "Duplicate value"),
            Self::NotSupported => ("FieldValueNotSupported", "Unsupported value"),
            Self::TooLong => ("FieldValueTooLong", "Too long"),
            Self::TooMany => ("FieldValueTooMany", "Too many"),
            Self::NotFound => ("FieldValueNotFound", "Not found"),
        }
    }
}

/// A value as a message repeats it. Structs and maps are not repeated: they are long, and a Secret's data is one.
fn show(value: &Value) -> String {
    match value {
        Value::Null | Value::Object(_) => String::new(),
        Value::Array(items) if items.iter().any(Value::is_object) => String::new(),
        Value::String(text) => Value::from(abridged(text)).to_string(),
        _ => abridged(&value.to_string()),
    }
}

/// As much of a user's text as a message repeats.
pub fn abridged(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_SHOWN_BYTES)];
    if kept.len() < text.len() { format!("{kept}...") } else { kept.to_owned() }
}
