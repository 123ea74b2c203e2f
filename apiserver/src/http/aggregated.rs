//! Passes a request that has been authorised to the [extension API server](crate::aggregation) that it is for.

use axum::body::Body;
use axum::extract::Request;
use axum::http::header;
use axum::response::Response;
use futures_util::StreamExt;

use super::handler_chain::Streaming;
use super::request_info::{RequestInfo, Verb};
use super::{Shared, body};
use crate::aggregation::Extension;
use crate::{ApiError, StatusReason, User};

/// The extension whose objects, discovery or OpenAPI document a request is for, and why it is unavailable, if it is.
pub(super) fn extension_for(shared: &Shared, info: &RequestInfo) -> Option<(Extension, Option<String>)> {
    let (group, version) = match &info.non_resource_path {
        Some(path) => path.strip_prefix("/openapi/v3").unwrap_or(path).strip_prefix("/apis/")?.split_once('/')?,
        None if is_ambiguous(info) => return None,
        None => (&*info.group, &*info.version),
    };
    Extension::serving(&shared.api.store.snapshot(), group, version)
}

/// Whether a server that decodes or cleans the path could take it for another request than the one that was authorised.
/// What follows `/proxy/` may have any slashes.
fn is_ambiguous(info: &RequestInfo) -> bool {
    let authorised = [&info.namespace, &info.resource, &info.name, &info.subresource];
    let is_proxy = info.subresource == "proxy" && !info.resource.is_empty() && !info.name.is_empty();
    let mut segments = authorised.into_iter().chain(&info.rest).flat_map(|part| part.split('/'));
    (info.is_malformed && !is_proxy)
        || authorised.iter().any(|part| part.contains('/'))
        || segments.any(|segment| matches!(segment, "." | ".."))
}

pub(super) async fn forward(
    shared: &Shared,
    (extension, problem): (Extension, Option<String>),
    info: &RequestInfo,
    mut request: Request,
) -> Result<Response, ApiError> {
    let unavailable = |phrase: &str, why: &str| {
        ApiError::new(StatusReason::ServiceUnavailable, format!("{phrase}: the APIService {}: {why}", extension.name()))
    };
    let (Some(extensions), Some(user), None) =
        (&shared.api.extensions, request.extensions_mut().remove::<User>(), &problem)
    else {
        body::discard(request.into_body());
        return Err(unavailable("service unavailable", problem.as_deref().unwrap_or("it cannot be reached from here")));
    };
    let response = extensions.forward(&extension, &user, request).await;
    let mut response = response.map_err(|why| unavailable("error trying to reach service", &why))?;
    // The client would follow it, and might take its credentials along.
    if response.status().is_redirection() && response.headers().contains_key(header::LOCATION) {
        let why = "the backend attempted to redirect this request, which is not permitted";
        return Err(ApiError::new(StatusReason::Unknown, why).with_code(502));
    }
    response.extensions_mut().insert(Streaming);
    if info.verb != Some(Verb::Watch) || response.status().is_informational() {
        return Ok(response);
    }
    let mut stopping = shared.stopping.subscribe();
    let stopped = async move { drop(stopping.wait_for(|stopping| *stopping).await) };
    Ok(response.map(|body| Body::from_stream(body.into_data_stream().take_until(stopped))))
}
