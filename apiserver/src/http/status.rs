//! What the server says about itself.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use kicksled_store::Refusal;
use serde_json::{Value, json};

use super::{Info, State, ok};
use crate::{ApiError, KUBERNETES_VERSION, StatusReason};

const PROBES: [&str; 3] = ["healthz", "livez", "readyz"];

/// Upstream's names, since scripts ask for them. `etcd` is the store, and the others hold whenever there is an answer.
const CHECKS: [&str; 5] = ["ping", "log", "etcd", "informer-sync", "shutdown"];

/// Each probe, and each of its checks alone.
pub(super) fn health_paths() -> impl Iterator<Item = String> {
    PROBES
        .into_iter()
        .flat_map(|probe| CHECKS.map(|check| format!("/{probe}/{check}")).into_iter().chain([format!("/{probe}")]))
}

/// The probes and the version need no credentials.
pub(super) fn is_open_to_all(path: &str) -> bool {
    let path = path.strip_prefix('/').unwrap_or_default();
    let (probe, check) = path.split_once('/').unwrap_or((path, CHECKS[0]));
    path == "version" || (PROBES.contains(&probe) && CHECKS.contains(&check))
}

pub(super) async fn health(shared: State, info: Info) -> Response {
    let (params, path) = (&info.params, info.non_resource_path.as_deref().unwrap_or_default().trim_start_matches('/'));
    let is_wanted = |check: &&str| match path.split_once('/') {
        Some((_, only)) => *check == only,
        None => has_check(path, check) && !params.all("exclude").any(|excluded| excluded == *check),
    };
    let checks: Vec<&str> = CHECKS.into_iter().filter(is_wanted).collect();
    match shared.api.store.failure().filter(|failure| checks.iter().any(|check| fails(check, failure))) {
        Some(failure) => (StatusCode::INTERNAL_SERVER_ERROR, format!("[-]store failed: {failure}\n")).into_response(),
        None if params.all("verbose").next().is_some() => {
            format!("[+]{} ok\n{path} check passed\n", checks.join(" ok\n[+]")).into_response()
        }
        None => "ok".into_response(),
    }
}

/// Each probe with each of its checks, and whether that passes.
pub(super) fn check_results(failure: Option<&Refusal>) -> impl Iterator<Item = (&'static str, &'static str, bool)> {
    let pairs = PROBES.into_iter().flat_map(|probe| CHECKS.map(|check| (probe, check)));
    let result = move |(probe, check)| (probe, check, !failure.is_some_and(|failure| fails(check, failure)));
    pairs.filter(|(probe, check)| has_check(probe, check)).map(result)
}

/// A server whose store has failed is still alive: it answers reads, and can say what went wrong.
fn has_check(probe: &str, check: &str) -> bool {
    probe == "readyz" || check != "etcd"
}

/// Only a restart repairs a writer that has crashed, so that fails every check.
fn fails(check: &str, failure: &Refusal) -> bool {
    check == "etcd" || *failure == Refusal::WriterCrashed
}

pub(super) async fn version() -> Response {
    ok(&version_info())
}

/// Python's client needs every field, even those that mean nothing here.
pub(super) fn version_info() -> Value {
    json!({
        "major": "1",
        "minor": "34",
        "gitVersion": KUBERNETES_VERSION,
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "1970-01-01T00:00:00Z",
        "goVersion": "",
        "compiler": "rustc",
        "platform": format!("{}/{}", crate::OPERATING_SYSTEM, crate::ARCHITECTURE),
    })
}

/// Answers once the controllers and the proxy have acted on everything so far.
pub(super) async fn settle(shared: State, info: Info) -> Result<Response, ApiError> {
    let timeout = Duration::from_secs(info.params.number("timeoutSeconds")?.unwrap_or(30));
    let revision = shared.api.store.settled(timeout).await.map_err(|why| ApiError::new(StatusReason::Timeout, why))?;
    Ok(ok(&json!({"resourceVersion": revision.to_string()})))
}
