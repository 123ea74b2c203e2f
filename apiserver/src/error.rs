//! A refusal, as the API reports it. Programs act on its code, reason and details; the message is for people.

use kicksled_store::{OutOfRange, Refusal};
use serde_json::{Value, json};

use crate::Kind;
use crate::cursor::FieldError;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    code: u16,
    reason: &'static str,
    message: String,
    details: Option<Box<Value>>,
}

impl ApiError {
    pub fn code(&self) -> u16 {
        self.code
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.code == 404
    }

    pub(crate) fn to_status(&self) -> Value {
        let mut status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "code": self.code, "message": self.message,
        });
        if !self.reason.is_empty() {
            status["reason"] = self.reason.into();
        }
        if let Some(details) = &self.details {
            status["details"] = (**details).clone();
        }
        status
    }

    pub fn new(code: u16, reason: &'static str, message: impl ToString) -> Self {
        Self { code, reason, message: message.to_string(), details: None }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub(crate) fn forbidden(kind: &Kind, name: &str, why: &str) -> Self {
        Self::new(403, "Forbidden", format!("{kind} {name:?} is forbidden: {why}")).about(kind, name)
    }

    pub(crate) fn not_found(kind: &Kind, name: &str) -> Self {
        Self::new(404, "NotFound", format!("{kind} {name:?} not found")).about(kind, name)
    }

    pub(crate) fn no_such_path() -> Self {
        Self::new(404, "NotFound", "the server could not find the requested resource").detailed(json!({}))
    }

    pub(crate) fn method_not_allowed(message: impl ToString) -> Self {
        Self::new(405, "MethodNotAllowed", message)
    }

    pub(crate) fn already_exists(kind: &Kind, name: &str) -> Self {
        Self::new(409, "AlreadyExists", format!("{kind} {name:?} already exists")).about(kind, name)
    }

    pub(crate) fn conflict(kind: &Kind, name: &str, why: &str) -> Self {
        Self::new(409, "Conflict", format!("Operation cannot be fulfilled on {kind} {name:?}: {why}")).about(kind, name)
    }

    pub(crate) fn too_large(message: impl ToString) -> Self {
        Self::new(413, "RequestEntityTooLarge", message)
    }

    pub(crate) fn internal(message: impl ToString) -> Self {
        Self::new(500, "InternalError", message)
    }

    /// An object breaks its kind's rules.
    pub(crate) fn invalid(kind: &Kind, name: &str, errors: &[FieldError]) -> Self {
        Self::invalid_fields(kind.resource.group, kind.resource.kind, name, errors)
    }

    /// A request's options, such as `ListOptions`, make no sense.
    pub(crate) fn invalid_option(options: &str, error: FieldError) -> Self {
        Self::invalid_fields("meta.k8s.io", options, "", &[error])
    }

    pub(crate) fn invalid_fields(group: &str, kind: &str, name: &str, errors: &[FieldError]) -> Self {
        let faults: Vec<String> = errors.iter().map(|error| format!("{}: {}", error.field, error.message)).collect();
        let mut details = details(group, kind, name);
        details["causes"] = errors
            .iter()
            .map(|error| json!({"field": error.field, "reason": error.reason.as_str(), "message": error.message}))
            .collect();
        let dot = if group.is_empty() { "" } else { "." };
        let message = format!("{kind}{dot}{group} {name:?} is invalid: {}", faults.join("; "));
        Self::new(422, "Invalid", message).detailed(details)
    }

    pub(crate) fn with_cause(self, cause: Value) -> Self {
        self.with_causes([cause])
    }

    pub(crate) fn with_causes(mut self, causes: impl IntoIterator<Item = Value>) -> Self {
        self.details.get_or_insert_default()["causes"] = causes.into_iter().collect();
        self
    }

    fn about(self, kind: &Kind, name: &str) -> Self {
        self.detailed(details(kind.resource.group, kind.resource.plural, name))
    }

    pub(crate) fn detailed(self, details: Value) -> Self {
        Self { details: Some(Box::new(details)), ..self }
    }
}

/// Names an object within a Status.
pub(crate) fn details(group: &str, kind: &str, name: &str) -> Value {
    [("group", group), ("kind", kind), ("name", name)].into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

impl From<OutOfRange> for ApiError {
    fn from(error: OutOfRange) -> Self {
        match error {
            OutOfRange::Compacted { .. } => {
                Self::new(410, "Expired", format!("too old resource version: {error}; list again from the start"))
            }
            // Informers recognise this cause, and list afresh.
            OutOfRange::Future { .. } => Self::new(504, "Timeout", format!("Too large resource version: {error}"))
                .with_cause(json!({"reason": "ResourceVersionTooLarge", "message": "Too large resource version"})),
        }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            _ if refusal.is_lost_race() => Self::new(409, "Conflict", refusal),
            Refusal::Closed => Self::new(503, "ServiceUnavailable", "the cluster is stopping"),
            _ => Self::internal(refusal),
        }
    }
}
