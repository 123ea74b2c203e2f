//! From a request's bytes to a tree, whichever encoding the client chose.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kicksled_model::json::{self, Parsed};
use kicksled_model::patch::Patch;
use kicksled_model::{protobuf, yaml};
use tokio::time::timeout;

use super::{JSON, PROTOBUF};
use crate::registry::BodyText;
use crate::{ApiError, MAX_BYTES, StatusReason};

const TIMEOUT: Duration = Duration::from_secs(60);

const YAML: &str = "application/yaml";
const JSON_PATCH: &str = "application/json-patch+json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";

pub(super) struct Payload {
    media_type: String,
    bytes: Bytes,
}

impl<S: Sync> FromRequest<S> for Payload {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let (head, body) = request.into_parts();
        Self::read(&head.headers, body).await
    }
}

impl Payload {
    pub(super) async fn read(headers: &HeaderMap, mut body: Body) -> Result<Self, ApiError> {
        let content_type = headers.get(header::CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let media_type = content_type.unwrap_or_default().split(';').next().unwrap_or("").trim().to_ascii_lowercase();
        if body.is_end_stream() {
            return Ok(Self { media_type, bytes: Bytes::new() });
        } else if body.size_hint().lower() > MAX_BYTES as u64 {
            return Err(too_large(body));
        }
        match timeout(TIMEOUT, Limited::new(&mut body, MAX_BYTES).collect()).await {
            Ok(Ok(collected)) => Ok(Self { media_type, bytes: collected.to_bytes() }),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(body)),
            Ok(Err(error)) => Err(ApiError::bad_request(format!("cannot read the request's body: {error}"))),
            Err(_) => {
                Err(ApiError::new(StatusReason::Timeout, format!("the request's body took more than {TIMEOUT:?}"))
                    .with_code(408))
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(super) fn object(&self) -> Result<Parsed, ApiError> {
        match &*self.media_type {
            "" | JSON => self.json(),
            YAML => yaml::parse(&self.bytes).map_err(|error| unreadable("YAML", error)),
            PROTOBUF => {
                let value = protobuf::decode(&self.bytes).map_err(|error| unreadable("protobuf", error))?;
                Ok(Parsed { value, duplicates: Vec::new() })
            }
            _ => Err(self.unsupported(&[JSON, YAML, PROTOBUF])),
        }
    }

    /// Upstream decodes a custom object whole before it looks for unknown fields, so their order in JSON is lost.
    pub(super) fn text(&self, is_custom: bool) -> BodyText {
        match &*self.media_type {
            "" | JSON if !is_custom => BodyText::Json(self.bytes.clone()),
            YAML | APPLY_PATCH => BodyText::Yaml(self.bytes.clone()),
            _ => BodyText::Ignored,
        }
    }

    /// The object, if the request is a server-side apply.
    pub(super) fn applied(&self) -> Option<Result<Parsed, ApiError>> {
        // Most clients send JSON under this name, and its own parser is the quicker.
        let parse = || json::parse(&self.bytes).or_else(|_| yaml::parse(&self.bytes));
        (self.media_type == APPLY_PATCH).then(|| parse().map_err(|error| unreadable("YAML", error)))
    }

    /// The patch, and the fields that it gives twice.
    pub(super) fn patch(&self) -> Result<(Patch, Vec<String>), ApiError> {
        let form = match &*self.media_type {
            JSON_PATCH => Patch::Json,
            MERGE_PATCH => Patch::Merge,
            STRATEGIC_PATCH => Patch::Strategic,
            _ => return Err(self.unsupported(&[JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, APPLY_PATCH])),
        };
        self.json().map(|parsed| (form(parsed.value), parsed.duplicates))
    }

    /// A custom kind has neither field numbers nor merge keys.
    pub(super) fn check_fit_for_custom_kinds(&self, is_scale: bool) -> Result<(), ApiError> {
        match &*self.media_type {
            PROTOBUF if !is_scale => Err(self.unsupported(&[JSON, YAML])),
            STRATEGIC_PATCH => Err(self.unsupported(&[JSON_PATCH, MERGE_PATCH, APPLY_PATCH])),
            _ => Ok(()),
        }
    }

    pub(super) fn json(&self) -> Result<Parsed, ApiError> {
        json::parse(&self.bytes).map_err(|error| unreadable("JSON", error))
    }

    fn unsupported(&self, supported: &[&str]) -> ApiError {
        let phrase = "the body of the request was in an unknown format - accepted media types include";
        let message = format!("{phrase}: {}", supported.join(", "));
        ApiError::new(StatusReason::UnsupportedMediaType, message)
    }
}

/// Reads the rest of a refused body, while the refusal is on its way. Many clients send all before they read, and if
/// the connection were closed under them they would see a broken pipe and no reason.
pub(super) fn discard(mut body: Body) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(TIMEOUT, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

fn too_large(body: Body) -> ApiError {
    discard(body);
    ApiError::too_large(format!("limit is {MAX_BYTES}; the request's body is over the limit of 3 MiB"))
}

fn unreadable(encoding: &str, error: impl std::fmt::Display) -> ApiError {
    ApiError::bad_request(format!("the request's body is not valid {encoding}: {error}"))
}
