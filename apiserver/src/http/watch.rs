//! A watch as a stream of lines, or of WebSocket messages that are a line each.
//!
//! Nothing is pushed. When the connection can take more, the stream reads the next changes from the newest snapshot
//! and lets go of it again. So a client that stops reading holds only its place in the log.

use std::time::{Duration, SystemTime};

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;
use futures_util::future::OptionFuture;
use futures_util::{StreamExt, stream};
use kicksled_model::{Object, append_json};
use kicksled_store::{Interest, Revision, Signal, Snapshot};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, sleep_until};

use super::handler_chain::Streaming;
use super::present::{CHUNK_BYTES, Presenter, yield_after_chunk};
use super::target::Target;
use super::websocket::{MessageType, WebSocket};
use super::{Shared, faults, served};
use crate::faults::{Effect, FaultInjector, Injection};
use crate::registry::{Event, Watch};
use crate::{Api, ApiError, StatusReason};

pub(super) const MAX_WATCHES: usize = 20_000;

/// How long a watch is quiet before it is told how far the log has come.
const BOOKMARK_AFTER: Duration = Duration::from_secs(5);

pub(super) fn respond(
    shared: &Shared,
    head: &Parts,
    target: &Target<'_>,
    presenter: Presenter,
) -> Result<Response, ApiError> {
    let params = &target.info.params;
    let (selection, start) = (params.selection(target)?, params.watch()?);
    let timeout = params.number("timeoutSeconds")?.filter(|&seconds| seconds > 0).map(Duration::from_secs);
    let websocket = WebSocket::requested(head)?;
    let too_many =
        |_| ApiError::new(StatusReason::TooManyRequests, format!("the limit of {MAX_WATCHES} open watches is reached"));
    let permit = shared.watches.clone().try_acquire_owned().map_err(too_many)?;

    let store = &shared.api.store;
    let signal = store.signal(selection.interest());
    let definition =
        target.kind.as_custom().map(|custom| store.signal(Interest::Only(custom.definition().key.clone())));
    let chunks = match Watch::open(&store.snapshot(), selection, start) {
        Ok(watch) => {
            let stream = Stream {
                last_bookmark: watch.position(),
                bookmarks: params.wants_bookmarks(),
                deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
                stopping: shared.stopping.subscribe(),
                _permit: permit,
                is_over: false,
                watch,
                api: shared.api.clone(),
                definition,
                injector: faults::injector(&shared.api, head, target),
                signal,
                presenter,
            };
            stream::unfold(stream, async |mut stream| Some((stream.next_chunk().await?, stream))).boxed()
        }
        // Clients look for this inside the stream, not in the status line.
        Err(error) => {
            let mut out = Vec::new();
            write_error(&mut out, &error.into());
            stream::iter([out]).boxed()
        }
    };
    let mut response = match websocket {
        Some(mut websocket) => {
            websocket.choose_any();
            websocket.send_all(MessageType::Text, chunks.flat_map(|chunk| stream::iter(lines(&chunk.into()))))
        }
        None => super::respond(StatusCode::OK, Body::from_stream(chunks.then(yield_after_chunk))),
    };
    response.extensions_mut().insert(Streaming);
    Ok(response)
}

fn lines(chunk: &Bytes) -> Vec<Bytes> {
    chunk.split_inclusive(|byte| *byte == b'\n').map(|line| chunk.slice_ref(line)).collect()
}

struct Stream {
    watch: Watch,
    api: Api,
    signal: Signal<Object>,
    /// For a custom kind. The watch ends when that changes, so that the client comes back to the new definition.
    definition: Option<Signal<Object>>,
    injector: FaultInjector,
    presenter: Presenter,
    bookmarks: bool,
    /// The revision of the last bookmark.
    last_bookmark: Revision,
    deadline: Option<Instant>,
    stopping: tokio::sync::watch::Receiver<bool>,
    is_over: bool,
    _permit: OwnedSemaphorePermit,
}

impl Stream {
    async fn next_chunk(&mut self) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        let mut bookmark_due = std::pin::pin!(sleep(BOOKMARK_AFTER));
        while !self.is_over {
            let is_last = *self.stopping.borrow() || self.deadline.is_some_and(|deadline| deadline <= Instant::now());
            // Marked as seen before the snapshot is taken, so that no change to it is missed.
            drop(self.definition.as_mut().map(Signal::look));
            let (snapshot, bookmark) = self.signal.look();
            self.watch.skip_to(bookmark);
            let is_outdated = self.definition.is_some()
                && self.api.registry.catalog().at(&snapshot).has_replaced(&self.watch.selection.kind);
            let progress = self.read(snapshot, &mut out).await;
            self.is_over |= is_last || (is_outdated && matches!(progress, Ok(Progress::CaughtUp)));
            match progress {
                Ok(Progress::CaughtUp) if is_last || bookmark_due.is_elapsed() => {
                    self.write_bookmark(&mut out, is_last);
                    bookmark_due.set(sleep(BOOKMARK_AFTER));
                }
                Ok(Progress::MoreToCome) if out.is_empty() => continue,
                Ok(_) => {}
                Err(error) => {
                    write_error(&mut out, &error);
                    self.is_over = true;
                }
            }
            if !out.is_empty() || self.is_over {
                break;
            }
            tokio::select! {
                () = self.signal.changed() => {}
                Some(()) = OptionFuture::from(self.definition.as_ref().map(Signal::changed)) => {}
                () = self.injector.changed() => {}
                () = &mut bookmark_due, if self.bookmarks => {}
                Some(()) = OptionFuture::from(self.deadline.map(sleep_until)) => {}
                stopping = self.stopping.changed() => self.is_over = stopping.is_err(),
            }
        }
        (!out.is_empty()).then_some(out)
    }

    async fn read(&mut self, snapshot: Snapshot<Object>, out: &mut Vec<u8>) -> Result<Progress, ApiError> {
        if let Some(effect) = self.injector.at_new_faults() {
            return self.end_by(effect).map(|()| Progress::MoreToCome);
        }
        // Faults are checked for each event, so a chunk then holds only one.
        let is_starting = self.watch.is_starting();
        let has_faults = self.injector.has_watch_faults() && !is_starting;
        let (mut events, mut bytes, max_bytes) = (Vec::new(), 0, if has_faults { 1 } else { CHUNK_BYTES });
        while bytes < max_bytes
            && is_starting == self.watch.is_starting()
            && let Some(mut event) = self.watch.next(&snapshot)?
        {
            bytes += served::entry_of(&mut event).map_or(0, |entry| entry.value.as_ref().len());
            events.push(event);
        }
        let is_full = bytes >= max_bytes || is_starting != self.watch.is_starting();
        let events = served::events(&self.api, &self.watch.selection, &snapshot, events).await?;
        let watched = events.first().filter(|_| has_faults).map(Event::revision);
        let happened = watched.and_then(|revision| Some(snapshot.change(revision)?.time));
        drop(snapshot);
        if let Some((revision, happened)) = watched.zip(happened)
            && let Some(injection) = self.injector.at_event(revision)
            && !self.survives(injection, happened).await?
        {
            self.is_over = true;
            return Ok(Progress::MoreToCome);
        }
        for event in events {
            let revision = event.revision();
            let (name, entry) = match event {
                Event::Added(entry) => ("ADDED", entry),
                Event::Modified(entry) => ("MODIFIED", entry),
                Event::Deleted(entry, _) => ("DELETED", entry),
                Event::InitialEventsEnd(_) => {
                    let annotations = json!({"k8s.io/initial-events-end": "true"});
                    let metadata = json!({"resourceVersion": revision.to_string(), "annotations": annotations});
                    write_event(out, "BOOKMARK", |out| self.presenter.bookmark(out, &metadata));
                    continue;
                }
            };
            write_event(out, name, |out| self.presenter.object(out, &entry.value, Some(revision)));
        }
        Ok(if is_full { Progress::MoreToCome } else { Progress::CaughtUp })
    }

    /// Whether an event that a fault has fired for is sent in the end.
    async fn survives(
        &mut self,
        Injection { id, effect, delay }: Injection,
        happened: SystemTime,
    ) -> Result<bool, ApiError> {
        if effect != Effect::DelayWatch {
            return self.end_by(effect).map(|()| true);
        }
        let left = delay.map(|delay| delay.saturating_sub(happened.elapsed().unwrap_or_default()));
        let ending = tokio::select! {
            biased;
            ending = self.injector.release(id) => ending,
            Some(()) = OptionFuture::from(left.map(sleep)) => None,
            Some(()) = OptionFuture::from(self.deadline.map(sleep_until)) => return Ok(false),
            _ = self.stopping.wait_for(|stopping| *stopping) => return Ok(false),
        };
        ending.map_or(Ok(true), |effect| self.end_by(effect).map(|()| false))
    }

    fn end_by(&mut self, effect: Effect) -> Result<(), ApiError> {
        self.is_over = true;
        let why = "too old resource version (a fault that was asked for); list again";
        if effect == Effect::ExpireWatch { Err(ApiError::new(StatusReason::Expired, why)) } else { Ok(()) }
    }

    fn write_bookmark(&mut self, out: &mut Vec<u8>, is_last: bool) {
        if self.bookmarks && (is_last || self.watch.position() > self.last_bookmark) {
            self.last_bookmark = self.watch.position();
            let metadata = json!({"resourceVersion": self.last_bookmark.to_string()});
            write_event(out, "BOOKMARK", |out| self.presenter.bookmark(out, &metadata));
        }
    }
}

enum Progress {
    CaughtUp,
    MoreToCome,
}

fn write_error(out: &mut Vec<u8>, error: &ApiError) {
    write_event(out, "ERROR", |out| append_json(out, &error.to_status()));
}

fn write_event(out: &mut Vec<u8>, name: &str, write_object: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(br#"{"type":""#);
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(br#"","object":"#);
    write_object(out);
    out.extend_from_slice(b"}\n");
}
