//! What happens around every request.

use std::time::Instant;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::{HeaderValue, Uri, header};
use axum::middleware::Next;
use axum::response::Response;
use kicksled_model::protobuf;
use tracing::Level;

use super::{PROTOBUF, present};
use crate::ApiError;

/// Logs the request line and the outcome. Headers and bodies hold tokens and Secrets, and are never logged.
pub(super) async fn log(request: Request, next: Next) -> Response {
    if !tracing::enabled!(Level::DEBUG) {
        return next.run(request).await;
    }
    let target = request.uri().path_and_query().map_or("", |target| target.as_str());
    let (line, began) = (format!("{} {}", request.method(), target.escape_default()), Instant::now());
    let response = next.run(request).await;
    tracing::debug!("{line} {} in {:.1?}", response.status().as_u16(), began.elapsed());
    response
}

/// Python's client asks for `/version/` and `/apis/`. But what follows `/proxy/` is for a Pod to make sense of.
pub(super) fn trim_slashes(mut request: Request) -> Request {
    let uri = request.uri();
    if uri.path().ends_with('/')
        && uri.path().split('/').nth(7) != Some("proxy")
        && let Ok(trimmed) =
            format!("{}?{}", uri.path().trim_end_matches('/'), uri.query().unwrap_or("")).parse::<Uri>()
    {
        *request.uri_mut() = trimmed;
    }
    request
}

/// Objects are kept as JSON, so that is the quickest answer, and every stock client takes it. A client that takes only
/// protobuf has the answer converted. A watch cannot be, and a client tells that from its media type.
pub(super) async fn protobuf_on_demand(request: Request, next: Next) -> Result<Response, ApiError> {
    let wanted = present::takes_only_protobuf(request.headers());
    let response = next.run(request).await;
    if !wanted || response.extensions().get::<super::watch::Endless>().is_some() {
        return Ok(response);
    }
    let (mut parts, body) = response.into_parts();
    let json = to_bytes(body, usize::MAX).await.map_err(ApiError::internal)?;
    // Discovery and Tables have no protobuf form.
    let Some(encoded) = serde_json::from_slice(&json).ok().and_then(|tree| protobuf::encode(&tree).ok()) else {
        return Ok(Response::from_parts(parts, json.into()));
    };
    parts.headers.remove(header::CONTENT_LENGTH);
    parts.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(PROTOBUF));
    Ok(Response::from_parts(parts, Body::from(encoded)))
}
