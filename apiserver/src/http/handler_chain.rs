//! The way that every request takes: it is logged, parsed, authenticated, authorised and routed.

use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::{HeaderValue, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use kicksled_model::protobuf;
use tower::ServiceExt;
use tracing::Level;

use super::connections::Peer;
use super::metrics::Observation;
use super::request_info::RequestInfo;
use super::target::Target;
use super::{PROTOBUF, Shared, accept, aggregated, authorization, body, objects};
use crate::ApiError;

pub(super) struct HandlerChain {
    pub shared: Arc<Shared>,
    /// For all that is not about objects.
    pub fixed_routes: Router,
}

/// Marks a response that is sent as it comes, and may have no end to wait for.
#[derive(Clone)]
pub(super) struct Streaming;

impl HandlerChain {
    /// Logs the request line and the outcome. Headers and bodies hold tokens and Secrets, and are never logged.
    pub(super) async fn answer(&self, peer: &Peer, mut request: Request) -> Response {
        let log = tracing::enabled!(Level::DEBUG).then(|| {
            let target = request.uri().path_and_query().map_or("", |target| target.as_str());
            (format!("{} {}", request.method(), target.escape_default()), Instant::now())
        });
        trim_slashes(request.uri_mut());
        let wants_protobuf = accept::takes_only_protobuf(request.headers());
        let info = RequestInfo::parse(request.method(), request.uri());
        let observation = Observation::begin(&info, request.headers());
        let mut response = self.route(peer, info, request).await;
        self.shared.metrics.record(&self.shared.api, observation, response.status());
        if wants_protobuf && response.extensions().get::<Streaming>().is_none() {
            response = in_protobuf(response).await.into_response();
        }
        if let Some((line, began)) = log {
            tracing::debug!("{line} {} in {:.1?}", response.status().as_u16(), began.elapsed());
        }
        response
    }

    async fn route(&self, peer: &Peer, info: RequestInfo, mut request: Request) -> Response {
        if let Err(refusal) = authorization::check(&self.shared, peer, &info, &mut request) {
            body::discard(request.into_body());
            return refusal.into_response();
        }
        let target = Target::resolve(&self.shared.api.catalog(), &info);
        if !target.as_ref().is_ok_and(|target| target.kind.as_custom().is_none())
            && let Some(extension) = aggregated::extension_for(&self.shared, &info)
        {
            return Box::pin(aggregated::forward(&self.shared, extension, &info, request)).await.into_response();
        }
        let no_target = match target {
            Ok(target) => return objects::handle(&self.shared, target, request).await.into_response(),
            Err(no_target) => no_target,
        };
        request.extensions_mut().insert(no_target);
        request.extensions_mut().insert(Arc::new(info));
        self.fixed_routes.clone().oneshot(request).await.into_response()
    }
}

/// For a path that is not about objects, and that no fixed route has either. The body is read, since an HTTP/1.1
/// connection could otherwise not be used again.
pub(super) async fn refuse(Extension(no_target): Extension<ApiError>, _: body::Payload) -> ApiError {
    no_target
}

/// Python's client asks for `/version/` and `/apis/`. But what follows `/proxy/` is for a Pod to make sense of.
fn trim_slashes(uri: &mut Uri) {
    if uri.path().ends_with('/')
        && uri.path().split('/').nth(7) != Some("proxy")
        && let Ok(trimmed) = format!("{}?{}", uri.path().trim_end_matches('/'), uri.query().unwrap_or("")).parse()
    {
        *uri = trimmed;
    }
}

/// Objects are kept as JSON, so that is the quickest answer, and every stock client takes it. A client that takes only
/// protobuf has the answer converted. A watch cannot be, and a client tells that from its media type.
async fn in_protobuf(response: Response) -> Result<Response, ApiError> {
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
