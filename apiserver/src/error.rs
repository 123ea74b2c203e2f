//! A refusal, as the API reports it. Programs act on its code, reason and details, and many match its message too. So a
//! message has upstream's phrase, and any advice of our own comes after that.

use kicksled_model::Status;
use kicksled_model::json::text;
use kicksled_model::schema::Resource;
use kicksled_store::{OutOfRange, Refusal};
use serde_json::{Map, Value, json};

use crate::cursor::{FieldError, Reason};

/// The `reason` of a Status, which is what programs match on. The names are upstream's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusReason {
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    NotAcceptable,
    AlreadyExists,
    Conflict,
    Expired,
    RequestEntityTooLarge,
    UnsupportedMediaType,
    Invalid,
    TooManyRequests,
    InternalError,
    ServiceUnavailable,
    Timeout,
    /// Upstream gives no reason for this error, or a webhook has given one of its own.
    Unknown,
}

impl StatusReason {
    fn code(self) -> u16 {
        match self {
            Self::BadRequest => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::NotAcceptable => 406,
            Self::AlreadyExists | Self::Conflict => 409,
            Self::Expired => 410,
            Self::RequestEntityTooLarge => 413,
            Self::UnsupportedMediaType => 415,
            Self::Invalid => 422,
            Self::TooManyRequests => 429,
            Self::InternalError | Self::Unknown => 500,
            Self::ServiceUnavailable => 503,
            Self::Timeout => 504,
        }
    }
}

/// Why a request was refused. A client receives it as a Status.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    reason: StatusReason,
    code: u16,
    message: String,
    /// Further fields of its Status, such as `details`.
    fields: Map<String, Value>,
    /// The warnings that webhooks gave before the request was refused.
    pub(crate) warnings: Box<[String]>,
}

impl ApiError {
    pub fn reason(&self) -> StatusReason {
        self.reason
    }

    /// The HTTP status code.
    pub fn code(&self) -> u16 {
        self.code
    }

    pub(crate) fn to_status(&self) -> Status {
        let mut status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "code": self.code, "message": self.message,
        });
        if self.reason != StatusReason::Unknown {
            status["reason"] = format!("{:?}", self.reason).into();
        }
        self.fields.iter().for_each(|(name, value)| status[name] = value.clone());
        Status(status)
    }

    pub fn new(reason: StatusReason, message: impl ToString) -> Self {
        Self { reason, code: reason.code(), message: message.to_string(), fields: Map::new(), warnings: [].into() }
    }

    /// For the few errors whose code is not the usual one for their reason.
    pub(crate) fn with_code(self, code: u16) -> Self {
        Self { code, ..self }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusReason::BadRequest, message)
    }

    pub(crate) fn forbidden(resource: &Resource, name: &str, why: &str) -> Self {
        Self::new(StatusReason::Forbidden, format!("is forbidden: {why}")).about(resource, name)
    }

    pub(crate) fn not_found(resource: &Resource, name: &str) -> Self {
        Self::new(StatusReason::NotFound, "not found").about(resource, name)
    }

    pub(crate) fn no_such_path() -> Self {
        Self::new(StatusReason::NotFound, "the server could not find the requested resource").with("details", json!({}))
    }

    pub(crate) fn method_not_allowed(message: impl ToString) -> Self {
        let phrase = "the server does not allow this method on the requested resource";
        Self::new(StatusReason::MethodNotAllowed, format!("{phrase}: {}", message.to_string()))
            .with("details", json!({}))
    }

    pub(crate) fn already_exists(resource: &Resource, name: &str) -> Self {
        Self::new(StatusReason::AlreadyExists, "already exists").about(resource, name)
    }

    pub(crate) fn conflict(resource: &Resource, name: &str, why: &str) -> Self {
        Self::conflict_on(&resource.group, &resource.plural, name, why)
    }

    /// For the conflicts that upstream reports under another name than the resource's, such as `pods/binding`.
    pub(crate) fn conflict_on(group: &str, resource: &str, name: &str, why: &str) -> Self {
        let message = format!("Operation cannot be fulfilled on {} {name:?}: {why}", qualified(resource, group));
        Self::new(StatusReason::Conflict, message).with("details", details(group, resource, name))
    }

    pub(crate) fn too_large(message: impl ToString) -> Self {
        Self::new(StatusReason::RequestEntityTooLarge, format!("Request entity too large: {}", message.to_string()))
    }

    pub(crate) fn internal(message: impl ToString) -> Self {
        Self::new(StatusReason::InternalError, message)
    }

    /// An object fails validation.
    pub(crate) fn invalid(resource: &Resource, name: &str, errors: &[FieldError]) -> Self {
        Self::invalid_fields(&resource.group, &resource.kind, name, errors)
    }

    /// A request's options, such as `ListOptions`, make no sense.
    pub(crate) fn invalid_option(options: &str, field: &str, reason: Reason, value: Option<Value>, why: &str) -> Self {
        Self::invalid_fields("meta.k8s.io", options, "", &[FieldError::worded(field, reason, value.as_ref(), why)])
    }

    /// An option has none of the values that it may have.
    pub(crate) fn unsupported_option(options: &str, field: &str, value: impl Into<Value>, supported: &[&str]) -> Self {
        let why = format!("supported values: \"{}\"", supported.join("\", \""));
        Self::invalid_option(options, field, Reason::NotSupported, Some(value.into()), &why)
    }

    pub(crate) fn invalid_fields(group: &str, kind: &str, name: &str, errors: &[FieldError]) -> Self {
        let problems: Vec<String> = errors.iter().map(|error| format!("{}: {}", error.field, error.message)).collect();
        let cause = |it: &FieldError| json!({"field": it.field, "reason": it.reason.as_str(), "message": it.message});
        let problems = if problems.len() > 1 { format!("[{}]", problems.join(", ")) } else { problems.concat() };
        let message = format!("{} {name:?} is invalid: {problems}", qualified(kind, group));
        Self::new(StatusReason::Invalid, message)
            .with("details", details(group, kind, name))
            .with_causes(errors.iter().map(cause))
    }

    pub(crate) fn with_causes(mut self, causes: impl IntoIterator<Item = Value>) -> Self {
        self.fields.entry("details").or_insert(Value::Null)["causes"] = causes.into_iter().collect();
        self
    }

    /// Names the object at the start of the message, and in the details.
    fn about(self, resource: &Resource, name: &str) -> Self {
        let subject = format!("{} {name:?} ", qualified(&resource.plural, &resource.group));
        self.prefixed(&subject).with("details", details(&resource.group, &resource.plural, name))
    }

    pub(crate) fn prefixed(self, prefix: &str) -> Self {
        Self { message: format!("{prefix}{}", self.message), ..self }
    }

    /// Sets a field of its Status.
    pub(crate) fn with(mut self, field: &str, value: Value) -> Self {
        self.fields.insert(field.to_owned(), value);
        self
    }

    /// A webhook's own Status. Programs search for the words around its message.
    pub(crate) fn denied(webhook: &str, status: &Value) -> Self {
        let reason = text(&status["reason"]);
        let why = [text(&status["message"]), reason].into_iter().find(|why| !why.is_empty());
        let why = why.map_or(" without explanation".to_owned(), |why| format!(": {why}"));
        let code = status["code"].as_u64().filter(|code| (400..1000).contains(code)).map_or(400, |code| code as u16);
        let error = Self::new(StatusReason::Unknown, format!("admission webhook {webhook:?} denied the request{why}"));
        let reason = (!reason.is_empty()).then(|| ("reason".to_owned(), reason.into()));
        let details = status.get("details").filter(|it| it.is_object()).map(|it| ("details".to_owned(), it.clone()));
        Self { code, fields: reason.into_iter().chain(details).collect(), ..error }
    }

    pub(crate) fn with_warnings(self, warnings: &[String]) -> Self {
        Self { warnings: warnings.into(), ..self }
    }
}

/// As in `deployments.apps`.
pub(crate) fn qualified(name: &str, group: &str) -> String {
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
                Self::new(StatusReason::Expired, format!("too old resource version: {asked} ({oldest})"))
            }
            // Informers recognise this cause, and list afresh.
            OutOfRange::Future { asked, newest } => {
                let cause = json!({"reason": "ResourceVersionTooLarge", "message": "Too large resource version"});
                let message = format!("Timeout: Too large resource version: {asked}, current: {newest}");
                Self::new(StatusReason::Timeout, message).with_causes([cause])
            }
        }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            _ if refusal.is_lost_race() => Self::new(StatusReason::Conflict, refusal),
            Refusal::Closed => Self::new(StatusReason::ServiceUnavailable, "the cluster is stopping"),
            _ => Self::internal(refusal),
        }
    }
}
