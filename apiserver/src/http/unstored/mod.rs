//! The resources that are computed for each request and never stored, so that the registry has no part in them.

mod reviews;
mod token_request;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{any, get, post};
use axum::{Router, middleware};
use kicksled_model::conform;
use kicksled_model::schema::{RESOURCES, Schema};
use serde_json::{Value, json};

use super::body::Payload;
use super::warnings::warn;
use super::{Info, Shared, accept, ok, respond};
use crate::registry::{builtin_schema, decode_body, set_namespace};
use crate::{ApiError, StatusReason};

pub(super) fn routes() -> Router<Arc<Shared>> {
    let mut router = Router::new();
    for review in RESOURCES.iter().filter(|resource| resource.kind.ends_with("Review")) {
        let scope = if review.namespaced { "/namespaces/{namespace}" } else { "" };
        let answer = move |shared, info, user, payload| reviews::answer(review, shared, info, user, payload);
        router = router.route(&format!("/apis/{}{scope}/{}", review.api_version(), review.plural), any(answer));
    }
    router
        .route_layer(middleware::map_request(accept::require_whole_object))
        .route("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token", post(token_request::answer))
        .route("/api/v1/componentstatuses", get(components))
        .route("/api/v1/componentstatuses/{name}", get(component))
}

/// Gives the body the shape that its schema promises, and the path's namespace.
fn decode(types: [&str; 2], info: &Info, payload: &Payload) -> Result<(Value, Schema<'static>), ApiError> {
    let (validation, mut body) = (info.params.field_validation("CreateOptions")?, payload.object()?);
    let (schema, namespace) = (builtin_schema(types[0], types[1])?, Some(&*info.namespace).filter(|it| !it.is_empty()));
    decode_body(types, schema, &mut body.value, validation, &body.duplicates).map_err(ApiError::bad_request)?;
    set_namespace(&mut body.value, namespace).map_err(ApiError::bad_request)?;
    Ok((body.value, schema))
}

fn created(mut object: Value, schema: Schema<'_>) -> Result<Response, ApiError> {
    conform(schema, &mut object).map_err(ApiError::internal)?;
    Ok(respond(StatusCode::CREATED, object.to_string()))
}

/// There are no separate components to report on.
async fn components(info: Info) -> Result<Response, ApiError> {
    if info.params.flag("watch") == Some(true) {
        return Err(ApiError::method_not_allowed("componentstatuses cannot be watched"));
    }
    let list = json!({"kind": "ComponentStatusList", "apiVersion": "v1", "metadata": {}, "items": []});
    Ok(warn(ok(&list), &["v1 ComponentStatus is deprecated in v1.19+".to_owned()]))
}

async fn component(info: Info) -> ApiError {
    ApiError::new(StatusReason::NotFound, format!("componentstatuses {:?} not found", info.name))
}
