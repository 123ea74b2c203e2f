//! OpenID discovery, by which other programs can verify a ServiceAccount's token without asking this server each time.

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde_json::Value;

use super::{JSON, Shared, State};
use crate::ApiError;
use crate::access::issuer::JWKS_PATH;

pub(super) fn routes() -> Router<Arc<Shared>> {
    Router::new().route("/.well-known/openid-configuration", get(configuration)).route(JWKS_PATH, get(key_set))
}

/// Pods and this machine reach the server at different addresses, so each is sent to the one that it has just used.
async fn configuration(shared: State, uri: Uri, headers: HeaderMap) -> Result<Response, ApiError> {
    let issuer = shared.credentials.issuer().map_err(ApiError::internal)?;
    let host = uri.authority().map(|it| it.as_str()).or_else(|| headers.get(header::HOST)?.to_str().ok());
    let server = host.map_or_else(|| issuer.url.trim_end_matches('/').to_owned(), |host| format!("https://{host}"));
    Ok(document(JSON, &issuer.configuration(&server)))
}

async fn key_set(shared: State) -> Result<Response, ApiError> {
    Ok(document("application/jwk-set+json", &shared.credentials.issuer().map_err(ApiError::internal)?.key_set()))
}

fn document(media_type: &str, json: &Value) -> Response {
    let headers = [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "public, max-age=3600")];
    (headers, json.to_string()).into_response()
}
