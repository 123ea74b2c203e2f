//! What the registry is asked to do.

use std::sync::Arc;

use kicksled_store::Origin;
use serde::Serialize;
use serde_json::json;

use super::{BodyText, Write};
use crate::{ApiError, Kind, User};

/// A write, with who asks for it and how.
#[derive(Clone)]
#[non_exhaustive]
pub struct Request {
    pub kind: Arc<Kind>,
    pub write: Write,
    pub origin: Origin,
    /// `None` for the cluster itself.
    pub(crate) user: Option<Arc<User>>,
    pub dry_run: bool,
    pub field_validation: FieldValidation,
    /// The fields that the body's text gave twice, which its tree no longer shows.
    pub duplicates: Vec<String>,
    pub(crate) text: BodyText,
    /// The parameters that webhooks are told of, as the client gave them.
    pub(crate) options: Vec<(&'static str, String)>,
}

impl Request {
    /// A request of the cluster's own: it needs no rights, and an unknown field is an error.
    pub fn new(kind: Arc<Kind>, write: Write, origin: Origin) -> Self {
        Self {
            kind,
            write,
            origin,
            user: None,
            dry_run: false,
            field_validation: FieldValidation::Strict,
            duplicates: Vec::new(),
            text: BodyText::Ignored,
            options: Vec::new(),
        }
    }

    /// Whether the `dryRun` values of a query or a body ask for one. `options` names them in an error.
    pub(crate) fn asks_for_dry_run(options: &str, values: &[impl AsRef<str> + Serialize]) -> Result<bool, ApiError> {
        if values.iter().any(|value| value.as_ref() != "All") {
            return Err(ApiError::unsupported_option(options, "dryRun", json!(values), &["All"]));
        }
        Ok(!values.is_empty())
    }
}

/// What to do about a field that is unknown, or given twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldValidation {
    Strict,
    Warn,
    Ignore,
}
