//! The log as a stream. A reader is only a position in it, so a slow one holds nothing back.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use kicksled_apiserver::{ApiError, Params};
use kicksled_model::append_json;
use kicksled_store::Revision;
use serde_json::json;

use super::{Answer, State, run_blocking};
use crate::Explainer;
use crate::history::{Filter, Line};

/// How many changes are looked at between two writes to the client.
const BATCH_SIZE: usize = 64;

/// A followed log sends an empty line after this much silence, so that each side knows that the other is there.
const HEARTBEAT: Duration = Duration::from_secs(20);

/// A line of JSON for each change. A reader that compaction overtakes gets a last line with only a `message`.
pub(super) async fn log(explainer: State, uri: Uri) -> Answer {
    let (params, cluster) = (Params::of(&uri), explainer.api.store.snapshot());
    let filter = Filter::of(&explainer.api.catalog(), &params)?;
    let until = (params.flag("follow") != Some(true)).then(|| cluster.revision());
    let since = params.number("since")?.map_or(cluster.compacted(), Revision);
    if since < cluster.compacted() || since > cluster.revision() {
        let (first, last) = (cluster.compacted().0 + 1, cluster.revision());
        let why = format!("cannot read after revision {since}: the log has {first} to {last}");
        return Err(ApiError::bad_request(why));
    }
    let tail = params.number("tail")?.map(|count| filter.start_of_tail(&cluster, count));
    let (with_fields, position) = (params.flag("fields") == Some(true), Some(since.max(tail.unwrap_or_default())));
    let reader = Reader { explainer: explainer.0, filter, with_fields, position, until };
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
            (lines, self) = run_blocking(move || (self.read_on(position), self)).await.ok()?;
            if !lines.is_empty() {
                return Some((lines, self));
            } else if self.position == Some(position) {
                tokio::select! {
                    () = news => {}
                    () = &mut heartbeat => break,
                    () = self.explainer.stop.cancelled() => return None,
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
        let asked_for = changes.take_while(|change| self.until.is_none_or(|until| change.revision <= until));
        for change in asked_for.take(BATCH_SIZE) {
            self.position = Some(change.revision);
            if self.filter.matches(change) {
                append_json(&mut lines, &Line::of(&self.explainer.api.catalog(), change, self.with_fields));
                lines.push(b'\n');
            }
        }
        lines
    }
}
