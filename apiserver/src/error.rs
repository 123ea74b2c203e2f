//! A refusal, as the API reports it. Programs act on its code, reason and details, and many match its message too. So a
//! message has upstream's phrase, and any advice of our own comes after that.

use std::borrow::Cow;

use kicksled_model::Status;
use kicksled_model::json::text;
use kicksled_store::{OutOfRange, Refusal};
use serde_json::{Value, json};

use crate::Kind;
use crate::cursor::{FieldError, Reason};
use crate::webhooks::Call;

/// Why a request was refused. A client receives it as a Status.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    code: u16,
    reason: Cow<'static, str>,
    message: String,
    details: Option<Box<Value>>,
    /// For a list whose continue token has expired: a token that goes on from the newest revision.
    resume: Option<Box<str>>,
    /// What webhooks said before the request was refused.
    warnings: Box<[String]>,
    /// If there are any, this is no refusal yet: the request can go on once they have been answered.
    calls: Box<[Call]>,
}

impl ApiError {
    /// The HTTP status code.
    pub fn code(&self) -> u16 {
        self.code
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.code == 404
    }

    pub(crate) fn to_status(&self) -> Status {
        let mut status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "code": self.code, "message": self.message,
        });
        if !self.reason.is_empty() {
            status["reason"] = self.reason.as_ref().into();
        }
        if let Some(details) = &self.details {
            status["details"] = (**details).clone();
        }
        if let Some(token) = &self.resume {
            status["metadata"]["continue"] = token.as_ref().into();
        }
        Status(status)
    }

    /// `reason` is the word that programs match on, such as `NotFound`. An empty one is left out of the Status.
    pub fn new(code: u16, reason: &'static str, message: impl ToString) -> Self {
        let (reason, message) = (reason.into(), message.to_string());
        Self { code, reason, message, details: None, resume: None, warnings: [].into(), calls: [].into() }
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
        let phrase = "the server does not allow this method on the requested resource";
        Self::new(405, "MethodNotAllowed", format!("{phrase}: {}", message.to_string())).detailed(json!({}))
    }

    pub(crate) fn already_exists(kind: &Kind, name: &str) -> Self {
        Self::new(409, "AlreadyExists", format!("{kind} {name:?} already exists")).about(kind, name)
    }

    /// The name is that of an object which has been deleted, and has not gone yet.
    pub(crate) fn still_exists(kind: &Kind, name: &str) -> Self {
        let error = Self::already_exists(kind, name);
        Self { message: format!("object is being deleted: {}", error.message), ..error }
    }

    pub(crate) fn conflict(kind: &Kind, name: &str, why: &str) -> Self {
        Self::conflict_on(&kind.resource.group, &kind.resource.plural, name, why)
    }

    /// For the conflicts that upstream reports under another name than the resource's, such as `pods/binding`.
    pub(crate) fn conflict_on(group: &str, resource: &str, name: &str, why: &str) -> Self {
        let message = format!("Operation cannot be fulfilled on {} {name:?}: {why}", qualified(resource, group));
        Self::new(409, "Conflict", message).detailed(details(group, resource, name))
    }

    /// `resume` is the token for the rest of the list as it is now.
    pub(crate) fn expired_token(resume: String) -> Self {
        let message = "The provided continue parameter is too old to display a consistent list result. List again from \
                       the start, or go on with the token in this answer, which shows the rest as it is now.";
        Self { resume: Some(resume.into()), ..Self::new(410, "Expired", message) }
    }

    pub(crate) fn too_large(message: impl ToString) -> Self {
        Self::new(413, "RequestEntityTooLarge", format!("Request entity too large: {}", message.to_string()))
    }

    pub(crate) fn internal(message: impl ToString) -> Self {
        Self::new(500, "InternalError", message)
    }

    /// An object breaks its kind's rules.
    pub(crate) fn invalid(kind: &Kind, name: &str, errors: &[FieldError]) -> Self {
        Self::invalid_fields(&kind.resource.group, &kind.resource.kind, name, errors)
    }

    /// A request's options, such as `ListOptions`, make no sense.
    pub(crate) fn invalid_option(options: &str, error: FieldError) -> Self {
        Self::invalid_fields("meta.k8s.io", options, "", &[error])
    }

    /// An option has none of the values that it may have.
    pub(crate) fn unsupported_option(options: &str, field: &str, value: &Value, supported: &[&str]) -> Self {
        let why = format!("supported values: \"{}\"", supported.join("\", \""));
        Self::invalid_option(options, FieldError::worded(field, Reason::NotSupported, Some(value), why))
    }

    pub(crate) fn invalid_fields(group: &str, kind: &str, name: &str, errors: &[FieldError]) -> Self {
        let faults: Vec<String> = errors.iter().map(|error| format!("{}: {}", error.field, error.message)).collect();
        let mut details = details(group, kind, name);
        details["causes"] = errors
            .iter()
            .map(|error| json!({"field": error.field, "reason": error.reason.as_str(), "message": error.message}))
            .collect();
        let faults = if faults.len() > 1 { format!("[{}]", faults.join(", ")) } else { faults.concat() };
        let message = format!("{} {name:?} is invalid: {faults}", qualified(kind, group));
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
        self.detailed(details(&kind.resource.group, &kind.resource.plural, name))
    }

    pub(crate) fn detailed(self, details: Value) -> Self {
        Self { details: Some(Box::new(details)), ..self }
    }
}

/// What has to do with webhooks.
impl ApiError {
    pub(crate) fn awaiting(calls: Vec<Call>) -> Self {
        let name = calls.first().map_or("", |call| &call.endpoint.name);
        let error = Self::new(
            503,
            "ServiceUnavailable",
            format!("this needs the webhook {name:?}, which cannot be called yet"),
        );
        Self { calls: calls.into(), ..error }
    }

    /// Whether [`Api`](crate::Api) could take the request further.
    pub fn awaits_webhooks(&self) -> bool {
        !self.calls.is_empty()
    }

    pub(crate) fn into_calls(self) -> Vec<Call> {
        self.calls.into()
    }

    /// A webhook's own Status. Programs search for the words around its message.
    pub(crate) fn denied(webhook: &str, status: &Value) -> Self {
        let reason = text(&status["reason"]);
        let why = [text(&status["message"]), reason].into_iter().find(|why| !why.is_empty());
        let why = why.map_or(" without explanation".to_owned(), |why| format!(": {why}"));
        let code = status["code"].as_u64().filter(|code| (400..1000).contains(code)).map_or(400, |code| code as u16);
        let error = Self::new(code, "", format!("admission webhook {webhook:?} denied the request{why}"));
        let details = status.get("details").filter(|details| details.is_object()).cloned().map(Box::new);
        Self { reason: reason.to_owned().into(), details, ..error }
    }

    pub(crate) fn blaming(self, webhook: &str) -> Self {
        Self {
            message: format!(
                "Internal error occurred: the patch from webhook {webhook:?} cannot be applied: {}",
                self.message
            ),
            ..self
        }
    }

    pub(crate) fn with_warnings(self, warnings: &[String]) -> Self {
        Self { warnings: warnings.into(), ..self }
    }

    pub(crate) fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// As in `deployments.apps`.
fn qualified(name: &str, group: &str) -> String {
    if group.is_empty() { name.to_owned() } else { format!("{name}.{group}") }
}

/// Names an object within a Status.
pub(crate) fn details(group: &str, kind: &str, name: &str) -> Value {
    [("group", group), ("kind", kind), ("name", name)].into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

impl From<OutOfRange> for ApiError {
    fn from(error: OutOfRange) -> Self {
        match error {
            OutOfRange::Compacted { asked, oldest } => {
                Self::new(410, "Expired", format!("too old resource version: {asked} ({oldest})"))
            }
            // Informers recognise this cause, and list afresh.
            OutOfRange::Future { asked, newest } => {
                Self::new(504, "Timeout", format!("Timeout: Too large resource version: {asked}, current: {newest}"))
                    .with_cause(json!({"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}))
            }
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
