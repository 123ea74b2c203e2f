//! The route behind `kicksled export`.

use axum::http::StatusCode;
use axum::response::Response;

use super::{Info, State, respond};
use crate::ApiError;

pub(super) async fn export(shared: State, info: Info) -> Result<Response, ApiError> {
    // It may read every object there is, and other requests should not have to wait for that.
    let answer = tokio::task::spawn_blocking(move || {
        let (api, params, mut json) = (&shared.api, &info.params, Vec::new());
        let snapshot = &api.store.snapshot();
        let namespace = params.text("namespace").unwrap_or("");
        let export = crate::export::export(&api.registry.catalog().at(snapshot), snapshot, namespace)?;
        kicksled_model::append_json(&mut json, &export);
        Ok(respond(StatusCode::OK, json))
    });
    answer.await.map_err(ApiError::internal)?
}
