//! `kubectl logs`: which run of which container is meant, and how much of its [log](crate::logs).

use std::convert::Infallible;

use axum::body::Body;
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use kicksled_apiserver::{ApiError, MessageType, Params, WebSocket};

use super::{Path, PodContainer, State};
use crate::logs::{Log, Query};

const SUBPROTOCOLS: [(&str, MessageType); 3] =
    [("binary.k8s.io", MessageType::Binary), ("base64.binary.k8s.io", MessageType::Text), ("", MessageType::Binary)];

/// Many clients refuse a message that is much larger.
const MAX_MESSAGE_BYTES: usize = 16 << 10;

pub(super) async fn log(kubelet: State, path: Path, head: Parts) -> Result<Response, ApiError> {
    let params = Params::of(&head.uri);
    let PodContainer { entry, status, is_simulated } = kubelet.container(&path, params.text("container"))?;
    let refuse = |why: &str| ApiError::bad_request(format!("container {:?} in pod {:?} {why}", status.name, path.1));
    let previous = params.flag("previous") == Some(true);
    let (waiting_for, _) = status.waiting_for();
    if previous && !status.has_ended_before() {
        return Err(ApiError::bad_request(format!("previous terminated {}", refuse("not found"))));
    } else if !status.has_ever_started() {
        return Err(refuse(&format!("is waiting to start: {waiting_for}")));
    }

    let (logs, mut query) = (&kubelet.context.logs, query(&params)?);
    let log = if !is_simulated {
        // Between two runs, the newest is the previous one too.
        let runs_back = usize::from(previous && waiting_for.is_empty());
        let log = logs.of_process(&entry, &status.name, runs_back);
        log.ok_or_else(|| refuse("has no log of that run: it could not start, or the cluster has restarted since"))?
    } else {
        query.follow &= !previous && status.running_since().is_some();
        if previous { Log::simulated() } else { logs.of_stand_in(&entry, &status.name) }
    };
    if let Some(websocket) = WebSocket::requested(&head)? {
        return over_websocket(websocket, log.read(query));
    }
    let headers = [(header::CONTENT_TYPE, "text/plain"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, Body::from_stream(log.read(query).map(Ok::<_, Infallible>))).into_response())
}

fn over_websocket(
    mut websocket: WebSocket,
    text: impl Stream<Item = Bytes> + Send + 'static,
) -> Result<Response, ApiError> {
    let sends = websocket.choose(&SUBPROTOCOLS)?;
    let messages = text.flat_map(move |text| {
        let encode = |piece| match sends {
            MessageType::Binary => text.slice_ref(piece),
            MessageType::Text => BASE64_STANDARD.encode(piece).into(),
        };
        stream::iter(Vec::from_iter(text.chunks(MAX_MESSAGE_BYTES).map(encode)))
    });
    // Clients take an empty message to mean that they are connected.
    Ok(websocket.send_all(sends, stream::iter([Bytes::new()]).chain(messages)))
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
