//! `kubectl logs`: which run of which container is meant, and how much of its [log](crate::logs).

use std::convert::Infallible;

use axum::body::Body;
use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use jiff::{SignedDuration, Timestamp};
use kicksled_apiserver::{ApiError, Params};

use super::{Path, PodContainer, State};
use crate::logs::{Log, Query};

pub(super) async fn log(agent: State, path: Path, uri: Uri) -> Result<Response, ApiError> {
    let params = Params::of(&uri);
    let PodContainer { entry, status, is_process } = agent.container(&path, params.text("container"))?;
    let refuse = |why: &str| ApiError::bad_request(format!("container {:?} in pod {:?} {why}", status.name, path.1));
    let previous = params.flag("previous") == Some(true);
    let (waiting_for, _) = status.waiting_for();
    if previous && !status.has_ended_before() {
        return Err(refuse("has no previous run"));
    } else if !status.has_ever_started() {
        return Err(refuse(&format!("is waiting to start: {waiting_for}")));
    }

    let (logs, mut query) = (&agent.around.logs, query(&params)?);
    let log = if is_process {
        // Between two runs, the newest is the previous one too.
        let runs_back = usize::from(previous && waiting_for.is_empty());
        let log = logs.of_process(&entry, &status.name, runs_back);
        log.ok_or_else(|| refuse("has no log of that run: it could not start, or the cluster has restarted since"))?
    } else {
        query.follow &= !previous && status.running_since().is_some();
        if previous { Log::simulated() } else { logs.of_stand_in(&entry, &status.name) }
    };
    let headers = [(header::CONTENT_TYPE, "text/plain"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, Body::from_stream(log.read(query).map(Ok::<_, Infallible>))).into_response())
}

fn query(params: &Params) -> Result<Query, ApiError> {
    let recently = params.number::<u32>("sinceSeconds")?.map(|seconds| SignedDuration::from_secs(seconds.into()));
    let since = params.text("sinceTime").map(str::parse).transpose();
    let since = since.map_err(|_| ApiError::bad_request("sinceTime must be a time, such as 2024-05-06T07:08:09Z"))?;
    Ok(Query {
        follow: params.flag("follow") == Some(true),
        timestamps: params.flag("timestamps") == Some(true),
        since: since.or(recently.and_then(|length| Timestamp::now().checked_sub(length).ok())),
        tail_lines: params.number("tailLines")?,
        limit_bytes: params.number("limitBytes")?,
    })
}
