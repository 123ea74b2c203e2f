//! The `Accept` header, in which a client lists the forms of answer that it takes.

use axum::extract::Request;
use axum::http::{HeaderMap, header};

use super::{JSON, PROTOBUF};
use crate::{ApiError, StatusReason};

pub(super) fn takes_only_protobuf(headers: &HeaderMap) -> bool {
    choices(headers).any(|choice| choice.media_type() == PROTOBUF)
        && !choices(headers).any(|choice| choice.takes_json())
}

/// For the routes whose answers have no other form than the whole object, such as a Table.
pub(super) async fn require_whole_object(request: Request) -> Result<Request, ApiError> {
    if choices(request.headers()).any(|choice| choice.parameter("as").is_none()) {
        return Ok(request);
    }
    super::body::discard(request.into_body());
    Err(ApiError::new(StatusReason::NotAcceptable, "this resource can be shown only as a whole object"))
}

/// One entry of an `Accept` header, such as `application/json;as=Table;v=v1;g=meta.k8s.io`.
pub(super) struct Choice<'a>(pub(super) &'a str);

impl Choice<'_> {
    pub(super) fn media_type(&self) -> &str {
        self.0.split(';').next().unwrap_or("").trim()
    }

    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        self.0.split(';').find_map(|parameter| parameter.trim().strip_prefix(name)?.strip_prefix('='))
    }

    /// JSON is YAML too.
    pub(super) fn takes_json(&self) -> bool {
        matches!(self.media_type(), JSON | "application/yaml" | "application/*" | "*/*")
    }
}

/// In the order given, which is how Kubernetes' clients state their preference. To name none is to take anything.
pub(super) fn choices(headers: &HeaderMap) -> impl Iterator<Item = Choice<'_>> {
    let lines = headers.get_all(header::ACCEPT).into_iter().filter_map(|line| line.to_str().ok());
    let mut given = lines.flat_map(|line| line.split(',')).filter(|choice| !choice.trim().is_empty());
    [given.next().unwrap_or("*/*")].into_iter().chain(given).map(Choice)
}
