//! The routes that both the API and the dashboard serve. Each has checked its own credentials by then.

use std::convert::Infallible;
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use kicksled_apiserver::{ApiError, Params};
use kicksled_model::views::{Service, View};
use kicksled_model::{append_json, names};
use kicksled_store::{Key, Revision};
use serde::Serialize;
use serde_json::json;

use crate::Explainer;
use crate::history::{Filter, Line};
use crate::stepping::Whom;

/// How many changes are looked at between two writes to the client.
const CHANGES_AT_A_TIME: usize = 64;

/// A followed log sends an empty line after this much silence, so that each side knows that the other is there.
const HEARTBEAT: Duration = Duration::from_secs(20);

pub(crate) type State = axum::extract::State<Arc<Explainer>>;
pub(crate) type Answer = Result<Response, ApiError>;

impl Explainer {
    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/kicksled/v1/namespaces/{namespace}/services/{name}/why", get(why))
            .route("/kicksled/v1/log", get(log))
            .route("/kicksled/v1/trace", get(trace))
            .route("/kicksled/v1/subscribers", get(async |it: State| answer(&it.subscribers())))
            .route("/kicksled/v1/pause", post(async |it: State, uri: Uri| set_paused(&it, &uri, true).await))
            .route("/kicksled/v1/resume", post(async |it: State, uri: Uri| set_paused(&it, &uri, false).await))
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

/// Where the gateway leads to one of a Service's TCP ports.
pub fn gateway_url(gateway: SocketAddrV4, key: &Key, service: &Service, port: i32) -> String {
    let tcp_ports = service.spec.ports.iter().filter(|port| port.protocol == "TCP").count();
    let chooser = if tcp_ports == 1 || port == 80 { String::new() } else { format!("{port}.") };
    format!("http://{chooser}{}.{}.localhost:{}", key.name(), key.scope(), gateway.port())
}

/// Keeps work that grows with the cluster off the threads that carry traffic.
pub(crate) async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, ApiError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| ApiError::new(500, "InternalError", error))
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
    let trace = aside(move || {
        let subject = params.text("of").ok_or_else(|| ApiError::bad_request("give a revision or an object in `of`"))?;
        explainer.trace(subject, params.text("namespace").unwrap_or("default"))
    });
    Ok(answer(&trace.await??))
}

fn whom(params: &Params) -> Whom<'_> {
    Whom { names: params.all("name").collect(), alone: params.flag("alone") == Some(true) }
}

async fn set_paused(explainer: &Explainer, uri: &Uri, is_paused: bool) -> Answer {
    let params = Params::of(uri);
    Ok(answer(&explainer.set_paused(&whom(&params), is_paused).await?))
}

async fn step(explainer: State, uri: Uri) -> Answer {
    let params = Params::of(&uri);
    let carry_out = params.flag("dryRun") != Some(true);
    Ok(answer(&explainer.step(&whom(&params), carry_out).await?))
}

/// A line of JSON for each change. A reader that compaction overtakes gets a last line with only a `message`.
async fn log(explainer: State, uri: Uri) -> Answer {
    let (params, cluster) = (Params::of(&uri), explainer.api.store.snapshot());
    let filter = Filter::of(&explainer.api.catalog(), &params)?;
    let until = (params.flag("follow") != Some(true)).then(|| cluster.revision());
    let since = params.number("since")?.map_or(cluster.compacted(), Revision);
    if since < cluster.compacted() || since > cluster.revision() {
        let (first, last) = (cluster.compacted().0 + 1, cluster.revision());
        return Err(ApiError::bad_request(format!(
            "cannot read after revision {since}: the log has {first} to {last}"
        )));
    }
    let tail = params.number("tail")?.map(|count| filter.start_of_tail(&cluster, count, cluster.revision()));
    let reader = Reader {
        with_fields: params.flag("fields") == Some(true),
        position: Some(since.max(tail.unwrap_or_default())),
        explainer: explainer.0,
        filter,
        until,
    };
    let lines = futures_util::stream::unfold(reader, async |reader| {
        reader.next().await.map(|(lines, reader)| (Ok::<_, Infallible>(lines), reader))
    });
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

struct Reader {
    explainer: Arc<Explainer>,
    filter: Filter,
    with_fields: bool,
    /// `None` once it has been overtaken.
    position: Option<Revision>,
    /// `None` if it follows the log.
    until: Option<Revision>,
}

impl Reader {
    async fn next(mut self) -> Option<(Vec<u8>, Self)> {
        let mut heartbeat = std::pin::pin!(tokio::time::sleep(HEARTBEAT));
        loop {
            let position = self.position.filter(|position| self.until.is_none_or(|until| *position < until))?;
            let news = self.explainer.api.store.news();
            let lines;
            (lines, self) = aside(move || (self.read_on(position), self)).await.ok()?;
            if !lines.is_empty() {
                return Some((lines, self));
            } else if self.position == Some(position) {
                tokio::select! {
                    () = news => {}
                    () = &mut heartbeat => break,
                    () = self.explainer.stopped() => return None,
                }
            }
        }
        Some((b"\n".to_vec(), self))
    }

    fn read_on(&mut self, position: Revision) -> Vec<u8> {
        let (cluster, mut lines) = (self.explainer.api.store.snapshot(), Vec::new());
        let Ok(changes) = cluster.changes_after(position) else {
            self.position = None;
            let message = format!("the history has moved past revision {position} before it was read");
            return format!("{}\n", json!({"message": message})).into();
        };
        for change in
            changes.take(CHANGES_AT_A_TIME).take_while(|it| self.until.is_none_or(|until| it.revision <= until))
        {
            self.position = Some(change.revision);
            if self.filter.matches(change) {
                append_json(&mut lines, &Line::of(&self.explainer.api.catalog(), change, self.with_fields));
                lines.push(b'\n');
            }
        }
        lines
    }
}
