//! Patches: ways to say how an object should change without sending all of it.
//!
//! | Patch | Says | Lists |
//! |---|---|---|
//! | JSON (RFC 6902) | steps: add this here, remove that | are reached by index |
//! | merge (RFC 7386) | the fields to set, with null for those to remove | are replaced whole |
//! | strategic merge | the same, with directives that start with `$` | are merged by key, where the schema names one |
//!
//! Where Kubernetes departs from an RFC, this follows Kubernetes: clients were tested against that. A patch only
//! reshapes a tree. Whether the result is a valid object is for the caller to check.

mod list;
mod operations;
mod strategic;

use serde_json::Value;

use crate::schema::Schema;

type Result<T = ()> = std::result::Result<T, PatchError>;

/// The body of a PATCH request, as [`crate::json::parse`] read it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Patch {
    Json(Value),
    Merge(Value),
    Strategic(Value),
}

impl Patch {
    /// Changes `target`, whose schema is `schema`. After an error it may be half changed, and should be thrown away.
    pub fn apply(&self, target: &mut Value, schema: Schema<'_>) -> Result {
        match self {
            // This is how Go's clients write a patch that holds nothing.
            Self::Json(Value::Null) | Self::Strategic(Value::Null) => Ok(()),
            Self::Json(operations) => operations::apply(target, operations),
            Self::Merge(patch @ Value::Object(_)) => {
                let mut patch = patch.clone();
                drop_nulls_in_lists(&mut patch);
                json_patch::merge(target, &patch);
                Ok(())
            }
            Self::Strategic(Value::Object(patch)) => strategic::apply(target, patch, schema),
            Self::Merge(_) | Self::Strategic(_) => Err(PatchError::malformed("a merge patch must be an object")),
        }
    }
}

/// Why a patch was not applied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatchError {
    /// The body is not a patch of its kind: HTTP's 400.
    #[error("{0}")]
    Malformed(String),
    /// The patch asks for more work than one request may: HTTP's 413.
    #[error("{0}")]
    TooLarge(String),
    /// The patch does not fit its target: HTTP's 422.
    #[error("{0}")]
    Inapplicable(String),
}

impl PatchError {
    pub fn is_malformed(&self) -> bool {
        matches!(self, Self::Malformed(_))
    }

    pub fn is_too_large(&self) -> bool {
        matches!(self, Self::TooLarge(_))
    }

    fn malformed(message: impl Into<String>) -> Self {
        Self::Malformed(message.into())
    }

    /// Adds the name of the field that the error was found in.
    fn within(mut self, field: &str) -> Self {
        let (Self::Malformed(message) | Self::TooLarge(message) | Self::Inapplicable(message)) = &mut self;
        *message = format!("{field}: {message}");
        self
    }
}

/// The RFC takes a list as it is. Kubernetes drops the null fields of the objects in it.
fn drop_nulls_in_lists(patch: &mut Value) {
    match patch {
        Value::Object(fields) => fields.values_mut().for_each(drop_nulls_in_lists),
        other => drop_nulls(other),
    }
}

/// Removes the null fields of every object in a tree.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
