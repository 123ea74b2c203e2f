//! Carrying bytes both ways, so that each side sees what it would without a proxy.
//!
//! The two directions end separately. A side that has finished sending may still be waiting for its reply, so its end
//! is passed on as a half-close, and the other direction goes on. A side that vanishes is passed on as a reset: a
//! clean end would pass off half a reply as a whole one.
//!
//! Bytes go through a buffer on the stack, within one poll. Only what the receiver is too slow to take is kept, so an
//! idle connection holds no buffer. A read that fills the buffer is taken for the start of bulk, which goes through a
//! [pipe](super::pipes) instead.

use std::future::{pending, poll_fn};
use std::io;
use std::mem::MaybeUninit;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream, Interest, ReadBuf};
use tokio::net::{TcpStream, tcp};
use tokio::time::{sleep, timeout};

use super::pipes::{PipePool, Pipes};
use crate::dialer::Connection;
use crate::socket;

const CHUNK: usize = 16 * 1024;

/// How long to go on delivering the last bytes from a side that has disconnected, such as the error that explains why.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// Runs until both directions have ended, or one has broken.
pub(super) async fn relay(mut client: TcpStream, mut backend: Connection, pipes: &Pipes) {
    let outcome = match &mut backend {
        Connection::Left(socket) => both_ways(client.split(), socket.split(), pipes).await,
        Connection::Right(stream) => both_ways(client.split(), tokio::io::split(stream), pipes).await,
    };
    if let Err(Broken::Sender(error) | Broken::Receiver(error)) = outcome {
        tracing::debug!("a proxied connection broke: {error}");
        reset(client);
        if let Connection::Left(socket) = backend {
            reset(socket);
        }
    }
}

/// Closes a connection so that its peer sees a failure, and not an end.
pub(crate) fn reset(socket: TcpStream) {
    if let Err(error) = socket.set_zero_linger() {
        tracing::debug!("closing a connection that cannot be reset: {error}");
    }
}

/// Which end of one direction has failed.
enum Broken {
    Sender(io::Error),
    Receiver(io::Error),
}

trait Sender: AsyncRead + Unpin {
    /// Returns if the peer is reset or fails its keepalive. This shows it while nothing is being read.
    async fn vanished(&self) -> io::Error {
        let Some(socket) = self.socket() else { return pending().await };
        socket.ready(Interest::ERROR).await.err().unwrap_or_else(|| io::ErrorKind::ConnectionReset.into())
    }

    fn socket(&self) -> Option<&TcpStream> {
        None
    }
}

trait Receiver: AsyncWrite + Unpin {
    fn socket(&self) -> Option<&TcpStream> {
        None
    }
}

impl Receiver for tcp::WriteHalf<'_> {
    fn socket(&self) -> Option<&TcpStream> {
        Some(self.as_ref())
    }
}

impl Receiver for tokio::io::WriteHalf<&mut DuplexStream> {}

impl Sender for tcp::ReadHalf<'_> {
    fn socket(&self) -> Option<&TcpStream> {
        Some(self.as_ref())
    }
}

impl Sender for tokio::io::ReadHalf<&mut DuplexStream> {}

async fn both_ways(
    (from_client, to_client): (impl Sender, impl Receiver),
    (from_backend, to_backend): (impl Sender, impl Receiver),
    pipes: &Pipes,
) -> Result<(), Broken> {
    let mut request = pin!(one_way(from_client, to_backend, pipes));
    let mut reply = pin!(one_way(from_backend, to_client, pipes));
    tokio::select! {
        ended = &mut request => finish(ended, reply).await,
        ended = &mut reply => finish(ended, request).await,
    }
}

/// One direction has ended. How it did decides how long the other may go on.
async fn finish(
    ended: Result<(impl Sender, impl Receiver), Broken>,
    other: impl Future<Output = Result<(impl Sender, impl Receiver), Broken>>,
) -> Result<(), Broken> {
    match pass_on(ended).await {
        Ok(half_closed) => tokio::select! {
            // This end needs no passing on, since closing says the same.
            ended = other => ended.map(drop),
            error = half_closed.vanished() => Err(Broken::Sender(error)),
        },
        Err(broken @ Broken::Sender(_)) => Err(broken),
        Err(broken @ Broken::Receiver(_)) => {
            // This failure came first, so it is returned whether or not the last bytes are delivered.
            drop(timeout(DRAIN_TIMEOUT, async { pass_on(other.await).await }).await);
            Err(broken)
        }
    }
}

/// Tells the receiver that the sender has finished, and gives the sender back.
async fn pass_on<S: Sender>(ended: Result<(S, impl Receiver), Broken>) -> Result<S, Broken> {
    let (from, mut to) = ended?;
    to.shutdown().await.map(|()| from).map_err(Broken::Receiver)
}

/// Copies until the sender has finished, and gives both back.
async fn one_way<S: Sender, R: Receiver>(mut from: S, mut to: R, pipes: &Pipes) -> Result<(S, R), Broken> {
    let mut pool = None;
    while let Some(Copied { left_over, is_bulk }) = poll_fn(|context| poll_copy(context, &mut from, &mut to)).await? {
        unless_given_up(&from, to.write_all(&left_over)).await?;
        if is_bulk && let Some((source, sink)) = from.socket().zip(to.socket()) {
            let pool = pool.get_or_insert_with(|| pipes.pool());
            while splice_burst(&from, source, sink, pipes, pool).await? >= CHUNK {}
        }
    }
    Ok((from, to))
}

/// Waits for the sender, and moves what it has. Says how much that was, which is nothing if there is no pipe.
async fn splice_burst(
    from: &impl Sender,
    source: &TcpStream,
    sink: &TcpStream,
    pipes: &Pipes,
    pool: &PipePool,
) -> Result<usize, Broken> {
    source.readable().await.map_err(Broken::Sender)?;
    let Some(mut pipe) = pipes.lend(pool) else { return Ok(0) };
    let mut moved = 0;
    while let taken @ 1.. = pipe.fill(source).map_err(Broken::Sender)? {
        unless_given_up(from, pipe.empty(sink)).await?;
        moved += taken;
    }
    pipe.give_back();
    Ok(moved)
}

/// Waits for a slow receiver, but not for long once the sender has vanished.
async fn unless_given_up(from: &impl Sender, writing: impl Future<Output = io::Result<()>>) -> Result<(), Broken> {
    let given_up = async {
        let error = from.vanished().await;
        sleep(DRAIN_TIMEOUT).await;
        error
    };
    tokio::select! {
        biased;
        written = writing => written.map_err(Broken::Receiver),
        error = given_up => Err(Broken::Sender(error)),
    }
}

/// Why copying has stopped short of the sender's end.
struct Copied {
    /// What the receiver would not take.
    left_over: Vec<u8>,
    is_bulk: bool,
}

/// Copies for as long as the receiver keeps up and the pieces are small. `None` at the sender's end.
fn poll_copy(
    context: &mut Context<'_>,
    from: &mut impl Sender,
    to: &mut impl Receiver,
) -> Poll<Result<Option<Copied>, Broken>> {
    let mut space = [const { MaybeUninit::uninit() }; CHUNK];
    loop {
        let mut buffer = ReadBuf::uninit(&mut space);
        ready!(Pin::new(&mut *from).poll_read(context, &mut buffer)).map_err(Broken::Sender)?;
        let bytes = buffer.filled();
        if bytes.is_empty() {
            return Poll::Ready(Ok(None));
        }
        let written = match to.socket().filter(|_| from.socket().is_some_and(socket::has_finished)) {
            Some(sink) => socket::send_with_the_end(sink, bytes),
            None => Pin::new(&mut *to).poll_write(context, bytes),
        };
        let taken = match written {
            Poll::Ready(taken) => taken.map_err(Broken::Receiver)?,
            Poll::Pending => 0,
        };
        let is_bulk = bytes.len() == CHUNK;
        if is_bulk || taken < bytes.len() {
            return Poll::Ready(Ok(Some(Copied { left_over: bytes[taken..].to_vec(), is_bulk })));
        }
    }
}
