//! The routes that both the API and the dashboard serve. Each has checked its own credentials by then.

mod log;

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use kicksled_apiserver::{ApiError, Params, StatusReason};
use kicksled_model::api::Service;
use kicksled_model::{append_json, names};
use kicksled_store::Key;
use serde::Serialize;

use crate::Explainer;
use crate::stepping::Targets;

pub(crate) type State = axum::extract::State<Arc<Explainer>>;
pub(crate) type Answer = Result<Response, ApiError>;

impl Explainer {
    /// To be mounted behind a check of credentials. They make none themselves.
    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/kicksled/v1/namespaces/{namespace}/services/{name}/why", get(why))
            .route("/kicksled/v1/log", get(log::log))
            .route("/kicksled/v1/trace", get(trace))
            .route("/kicksled/v1/subscribers", get(async |it: State| answer(&it.subscribers())))
            .route("/kicksled/v1/pause", post(|explainer, uri| set_paused(explainer, uri, true)))
            .route("/kicksled/v1/resume", post(|explainer, uri| set_paused(explainer, uri, false)))
            .route("/kicksled/v1/step", post(step))
            .with_state(self.clone())
    }
}

/// A value as the JSON body of a response.
pub fn answer(value: &impl Serialize) -> Response {
    let mut json = Vec::new();
    append_json(&mut json, value);
    ([(CONTENT_TYPE, "application/json")], json).into_response()
}

/// Runs work that grows with the cluster on a blocking thread, so that it does not delay traffic.
pub(crate) async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, ApiError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| ApiError::new(StatusReason::InternalError, error))
}

pub(crate) fn service_key((namespace, name): &(String, String)) -> Result<Key, ApiError> {
    for text in [namespace, name] {
        names::dns_label(text).map_err(|why| ApiError::bad_request(format!("{text:?} is not a name: {why}")))?;
    }
    Ok(Key::new(Service::COLLECTION, namespace, name))
}

async fn why(explainer: State, path: Path<(String, String)>) -> Answer {
    Ok(answer(&explainer.why(service_key(&path)?).await?))
}

async fn trace(explainer: State, uri: Uri) -> Answer {
    let params = Params::of(&uri);
    if params.flag("wait") != Some(false) {
        explainer.catch_up().await;
    }
    let trace = run_blocking(move || {
        let subject = params.text("of").ok_or_else(|| ApiError::bad_request("give a revision or an object in `of`"))?;
        explainer.trace(subject, params.text("namespace").unwrap_or("default"))
    });
    Ok(answer(&trace.await??))
}

fn targets(params: &Params) -> Targets<'_> {
    Targets { names: params.all("name").collect(), alone: params.flag("alone") == Some(true) }
}

async fn set_paused(explainer: State, uri: Uri, is_paused: bool) -> Answer {
    Ok(answer(&explainer.set_paused(&targets(&Params::of(&uri)), is_paused).await?))
}

async fn step(explainer: State, uri: Uri) -> Answer {
    let params = Params::of(&uri);
    let carry_out = params.flag("dryRun") != Some(true);
    Ok(answer(&explainer.step(&targets(&params), carry_out).await?))
}
