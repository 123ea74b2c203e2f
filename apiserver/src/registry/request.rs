//! A write, as its writer asks for it.

use std::sync::Arc;

use kicksled_model::patch::Patch;
use kicksled_store::{Guard, Key, Origin};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Subresource;
use crate::{ApiError, Kind, User};

/// What should happen to one object.
#[derive(Clone, Debug)]
pub struct Write {
    /// A create may leave the name empty, to take it from the body. Or it may choose what `generateName` comes to.
    pub key: Key,
    pub subresource: Subresource,
    pub action: Action,
    /// What else the writer relied on. If one no longer holds, the write is refused as a conflict.
    pub guards: Vec<Guard>,
    /// Who comes to own the fields that it sets, if not the request's writer.
    pub manager: Option<&'static str>,
    pub(crate) skips_webhooks: bool,
}

impl Write {
    pub fn new(key: Key, action: Action) -> Self {
        Self { key, subresource: Subresource::None, action, guards: Vec::new(), manager: None, skips_webhooks: false }
    }

    /// Addresses it to a subresource.
    pub fn to(self, subresource: Subresource) -> Self {
        Self { subresource, ..self }
    }

    /// No admission webhook is called for it.
    pub fn without_webhooks(self) -> Self {
        Self { skips_webhooks: true, ..self }
    }

    /// Adds to its [`guards`](Self::guards).
    pub fn guarded(mut self, guard: Guard) -> Self {
        self.guards.push(guard);
        self
    }
}

/// The verb of a write, with its body.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Action {
    Create(Value),
    Replace(Value),
    Patch(Patch),
    /// Server-side apply, by the manager that the request names as its writer.
    Apply {
        config: Value,
        force: bool,
    },
    Delete(DeleteOptions),
}

/// Upstream's options of the same name, but for `dryRun`, which is the [`Request`]'s.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeleteOptions {
    pub grace_period_seconds: Option<i64>,
    pub preconditions: Option<Preconditions>,
    pub propagation_policy: Option<String>,
    pub orphan_dependents: Option<bool>,
}

/// What the object must still have, or its delete is a conflict.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Preconditions {
    pub uid: Option<String>,
    pub resource_version: Option<String>,
}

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
            options: Vec::new(),
        }
    }

    /// Whether the `dryRun` values of a query or a body ask for one. `options` names them in an error.
    pub(crate) fn asks_for_dry_run(options: &str, values: &[impl AsRef<str> + Serialize]) -> Result<bool, ApiError> {
        if values.iter().any(|value| value.as_ref() != "All") {
            return Err(ApiError::unsupported_option(options, "dryRun", &json!(values), &["All"]));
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
