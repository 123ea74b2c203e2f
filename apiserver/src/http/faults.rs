//! The routes that switch [faults](crate::faults) on and off, and what an affected write is answered with.

use axum::extract::Path;
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;

use super::body::Payload;
use super::objects::program;
use super::request_info::Verb;
use super::target::Target;
use super::{State, ok};
use crate::faults::{Effect, Fault, FaultInjector};
use crate::{Api, ApiError, StatusReason, User};

/// Marks a response that is never to reach its client.
#[derive(Clone, Debug, thiserror::Error)]
#[error("a fault has lost the reply")]
pub(super) struct Lost;

pub(super) async fn list(shared: State) -> Response {
    ok(&json!(shared.api.faults.list()))
}

pub(super) async fn add(shared: State, payload: Payload) -> Result<Response, ApiError> {
    let fault = Fault::deserialize(payload.json()?.value);
    let fault = fault.map_err(|error| ApiError::bad_request(format!("the request's body is not a fault: {error}")))?;
    Ok(ok(&json!(shared.api.faults.add(&shared.api.catalog(), fault)?)))
}

pub(super) async fn clear_all(shared: State) -> Response {
    ok(&json!(shared.api.faults.clear(None)))
}

pub(super) async fn clear(shared: State, Path(id): Path<String>) -> Result<Response, ApiError> {
    let cleared = id.parse().map(|id| shared.api.faults.clear(Some(id))).ok().filter(|cleared| !cleared.is_empty());
    let cleared = cleared.ok_or_else(|| ApiError::new(StatusReason::NotFound, format!("there is no fault {id:?}")))?;
    Ok(ok(&json!(cleared)))
}

pub(super) fn injector(api: &Api, head: &Parts, target: &Target<'_>) -> FaultInjector {
    let user = head.extensions.get::<User>().map(|user| user.name.clone()).unwrap_or_default();
    api.faults.injector([program(head), user], target.kind.collection())
}

/// Makes a write, unless a fault replaces it with an error.
pub(super) async fn around(
    effect: Option<Effect>,
    write: impl Future<Output = Result<Response, ApiError>>,
) -> Result<Response, ApiError> {
    let refusal = |reason, words: &str| ApiError::new(reason, format!("{words} (a fault that was asked for)"));
    match effect {
        Some(Effect::Conflict) => {
            Err(refusal(StatusReason::Conflict, "Operation cannot be fulfilled: the object has been modified"))
        }
        Some(Effect::Error) => Err(refusal(StatusReason::InternalError, "Internal error occurred")),
        Some(Effect::Throttle) => {
            let refusal = refusal(StatusReason::TooManyRequests, "Too many requests, please try again later");
            Ok(([(header::RETRY_AFTER, "1")], refusal.with("details", json!({"retryAfterSeconds": 1}))).into_response())
        }
        Some(Effect::LoseReply) => {
            let mut response = write.await.into_response();
            response.extensions_mut().insert(Lost);
            Ok(response)
        }
        _ => write.await,
    }
}

pub(super) fn at_write(api: &Api, head: &Parts, target: &Target<'_>) -> Option<Effect> {
    let verb = match target.info.verb? {
        _ if api.faults.are_off() => return None,
        Verb::Get | Verb::List | Verb::Watch => return None,
        Verb::DeleteCollection => Verb::Delete,
        verb => verb,
    };
    injector(api, head, target).at_write(verb.name())
}
