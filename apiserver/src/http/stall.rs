//! Gives up on a client that has stopped reading.
//!
//! An answer is made as it is read, so such a client slows nobody. But it holds a buffer, and the rest of a list keeps
//! objects alive that the store has long since replaced.
//!
//! hyper has no time limit for writing, and a body that is not polled cannot act. So the body only notes when hyper took
//! a chunk without coming back for the next, and the task that sends it ends itself. That task is the connection's on
//! HTTP/1.1. On HTTP/2 it is the stream's, and the connection's other streams go on.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::time::{Instant, sleep};

pub(super) const TIMEOUT: Duration = Duration::from_secs(60);

tokio::task_local! {
    /// When this task took the chunk that it is still trying to send.
    static SENDING_SINCE: Cell<Option<Instant>>;
}

#[derive(Debug, thiserror::Error)]
#[error("the client stopped reading its answer for {TIMEOUT:?}")]
pub(super) struct Stalled;

/// Runs `sending` until it ends, or until a [`Timed`] body within it has waited too long.
pub(super) async fn unless_stalled<F: Future>(sending: F) -> Result<F::Output, Stalled> {
    let (mut sending, mut alarm) = (pin!(sending), pin!(sleep(TIMEOUT)));
    let guarded = poll_fn(|context| {
        if let Poll::Ready(output) = sending.as_mut().poll(context) {
            return Poll::Ready(Ok(output));
        }
        let Some(since) = SENDING_SINCE.with(Cell::get) else { return Poll::Pending };
        alarm.as_mut().reset(since + TIMEOUT);
        ready!(alarm.as_mut().poll(context));
        Poll::Ready(Err(Stalled))
    });
    SENDING_SINCE.scope(Cell::new(None), guarded).await
}

/// Runs each stream of an HTTP/2 connection.
#[derive(Clone)]
pub(super) struct Streams;

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        tokio::spawn(async {
            if let Err(stalled) = unless_stalled(stream).await {
                tracing::debug!("an API stream ended: {stalled}");
            }
        });
    }
}

/// A body that notes when each chunk is taken, for [`unless_stalled`] to read.
pub(super) struct Timed(pub(super) Body);

impl hyper::body::Body for Timed {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let polled = Pin::new(&mut self.0).poll_frame(context);
        note(matches!(polled, Poll::Ready(Some(_))).then(Instant::now));
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl Drop for Timed {
    fn drop(&mut self) {
        note(None);
    }
}

fn note(sending_since: Option<Instant>) {
    // A body may be dropped along with its task, and then there is no alarm left to set.
    SENDING_SINCE.try_with(|noted| noted.set(sending_since)).unwrap_or_default();
}
