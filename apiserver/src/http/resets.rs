//! Lets an HTTP/2 client cancel as many requests as it likes.
//!
//! h2 reads all that has arrived before it hands over the first request. Until then it keeps even those that were
//! cancelled, and past a limit it ends the connection. No limit is both safe and enough for a client that goes on
//! cancelling. So a connection reads only so much each time that it is polled, and the limit is more than fits in that.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const MAX_BYTES_PER_POLL: usize = 32 << 10;

/// A HEADERS frame and a RST_STREAM frame.
const MIN_CANCELLED_REQUEST_BYTES: usize = 9 + 13;

/// Twice what one poll reads, since h2 may have bytes left from the poll before.
pub(super) const MAX_PENDING_RESETS: usize = 2 * MAX_BYTES_PER_POLL / MIN_CANCELLED_REQUEST_BYTES;

/// How much a connection has read in this poll. `None` for HTTP/1.1, which reads freely.
#[derive(Clone)]
pub(super) struct ReadBudget(Option<Arc<AtomicUsize>>);

impl ReadBudget {
    pub(super) fn new(is_http2: bool) -> Self {
        Self(is_http2.then(Arc::default))
    }

    pub(super) fn limit<S: AsyncRead + AsyncWrite>(&self, socket: S) -> impl AsyncRead + AsyncWrite + Unpin + use<S> {
        let (socket, writer) = tokio::io::split(socket);
        tokio::io::join(Limited { socket, budget: self.clone() }, writer)
    }

    /// Runs the connection that reads from the [limited](Self::limit) socket.
    pub(super) async fn renewed_for<F: Future>(&self, connection: F) -> F::Output {
        let mut connection = pin!(connection);
        poll_fn(|context| {
            self.0.iter().for_each(|spent| spent.store(0, Ordering::Relaxed));
            connection.as_mut().poll(context)
        })
        .await
    }
}

struct Limited<S> {
    socket: S,
    budget: ReadBudget,
}

impl<S: AsyncRead + Unpin> AsyncRead for Limited<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { socket, budget } = self.get_mut();
        let Some(spent) = &budget.0 else { return Pin::new(socket).poll_read(context, buffer) };
        let left = MAX_BYTES_PER_POLL - spent.load(Ordering::Relaxed);
        if left == 0 {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let mut part = ReadBuf::new(buffer.initialize_unfilled_to(left.min(buffer.remaining())));
        ready!(Pin::new(socket).poll_read(context, &mut part))?;
        let length = part.filled().len();
        buffer.advance(length);
        spent.fetch_add(length, Ordering::Relaxed);
        Poll::Ready(Ok(()))
    }
}
