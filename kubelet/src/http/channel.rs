//! One of the byte streams that share a [`Wire`], such as a command's standard output.
//!
//! No protocol of Kubernetes' has flow control for a single channel. So each has a buffer for what the client sends, and
//! once that is full the whole wire waits.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::{Bytes, BytesMut};
use kicksled_apiserver::Wire;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::spdy;
use super::upgrade::{Framing, Protocol};

/// From version 5, a message on this channel names another, of which the client has sent all.
const CLOSE: u8 = 255;

/// How long a process or a backend gets to take what a client sent before it left, and to act on it.
pub(super) const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// After this a channel that is not read is cut off, so that the others can go on.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);

/// The same for a wire's only channel. The client may be trying to open another, which cannot be seen until then.
const LONE_STALL_TIMEOUT: Duration = Duration::from_secs(10);

/// What a wire's channels are for, and so what happens to one that is not read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// They belong to one command or connection, which may leave its input unread for as long as it likes.
    Single,
    /// Each pair is a connection, and one must not hold up the others.
    Connections,
}

pub(super) struct Channel {
    /// What the client sends.
    pub input: DuplexStream,
    pub output: Output,
}

/// What is sent on any channel of a wire arrives in the order of sending.
pub(super) struct Output {
    wire: mpsc::Sender<Bytes>,
    pub id: Id,
    abandoned: Arc<CancellationToken>,
}

#[derive(Clone, Copy)]
pub(super) enum Id {
    Binary(u8),
    Base64(u8),
    Spdy(u32),
}

/// A channel's other end, for whoever reads the wire. Dropping it tells the channel that the client has gone.
pub(super) struct InputWriter {
    /// `None` once the client has sent all.
    pipe: Option<DuplexStream>,
    abandoned: Arc<CancellationToken>,
    purpose: Purpose,
}

/// A channel's buffer has been full for too long.
pub(super) struct Stalled;

pub(super) fn open(wire: &mpsc::Sender<Bytes>, id: Id, purpose: Purpose) -> (InputWriter, Channel) {
    let max_buffer_bytes = if purpose == Purpose::Single { 64 << 10 } else { 16 << 20 };
    let (pipe, input) = tokio::io::duplex(max_buffer_bytes);
    let abandoned = Arc::new(CancellationToken::new());
    let output = Output { wire: wire.clone(), id, abandoned: abandoned.clone() };
    (InputWriter { pipe: Some(pipe), abandoned, purpose }, Channel { input, output })
}

/// The channels of a wire that does not speak SPDY, and what feeds them until the client has gone.
pub(super) fn numbered(
    Wire { mut incoming, outgoing }: Wire,
    Protocol { framing, version }: Protocol,
    count: u8,
    purpose: Purpose,
) -> (Vec<Channel>, impl Future<Output = ()>) {
    let id = if framing == Framing::Base64 { Id::Base64 } else { Id::Binary };
    let (writers, channels): (Vec<_>, _) = (0..count).map(|number| open(&outgoing, id(number), purpose)).unzip();
    let mut writers = Vec::from_iter(writers.into_iter().map(Some));
    let feeding = async move {
        while let Some(message) = incoming.recv().await {
            let (number, bytes) = match message[..] {
                [CLOSE, number] if version >= 5 => {
                    writers.iter_mut().skip(number.into()).take(1).flatten().for_each(InputWriter::end);
                    continue;
                }
                [digit, ref text @ ..] if framing == Framing::Base64 => {
                    // Upstream skips line breaks, and any message that it cannot decode.
                    let text = Vec::from_iter(text.iter().copied().filter(|byte| !b"\r\n".contains(byte)));
                    (digit.wrapping_sub(b'0'), BASE64_STANDARD.decode(text).unwrap_or_default().into())
                }
                [number, ..] => (number, message.slice(1..)),
                [] => continue,
            };
            if let Some(slot) = writers.get_mut(usize::from(number))
                && let Some(writer) = slot
                && let Err(Stalled) = writer.write(&bytes, &outgoing, true).await
            {
                *slot = None;
            }
        }
    };
    (channels, feeding)
}

/// Runs a session and what feeds it, until the session ends.
pub(super) async fn while_feeding<T>(feeding: impl Future, session: impl Future<Output = T>) -> T {
    let feeding = async {
        feeding.await;
        std::future::pending().await
    };
    tokio::select! {
        outcome = session => outcome,
        never = feeding => never,
    }
}

impl InputWriter {
    /// Bytes that nobody reads any more are dropped.
    pub(super) async fn write(
        &mut self,
        mut bytes: &[u8],
        wire: &mpsc::Sender<Bytes>,
        has_others: bool,
    ) -> Result<(), Stalled> {
        let Some(pipe) = &mut self.pipe else { return Ok(()) };
        let timeout = if has_others { STALL_TIMEOUT } else { LONE_STALL_TIMEOUT };
        while !bytes.is_empty() {
            tokio::select! {
                biased;
                written = pipe.write(bytes) => bytes = &bytes[written.unwrap_or(bytes.len())..],
                () = async { wire.closed().await; sleep(DRAIN_TIMEOUT).await } => return Err(Stalled),
                () = sleep(timeout), if self.purpose == Purpose::Connections => {
                    tracing::warn!("a forwarded connection is closed: its backend has read nothing for {timeout:?}");
                    return Err(Stalled);
                }
            }
        }
        Ok(())
    }

    /// The client has sent all, and may still be reading.
    pub(super) fn end(&mut self) {
        self.pipe = None;
    }

    /// Whether its channel's [`Output`] still exists.
    pub(super) fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.abandoned) > 1
    }
}

impl Drop for InputWriter {
    fn drop(&mut self) {
        self.abandoned.cancel();
    }
}

impl Output {
    /// To a client that has gone, nothing is sent. [`Output::abandoned`] reports that.
    pub(super) async fn send(&self, bytes: &[u8]) {
        let message = match self.id {
            Id::Binary(number) => [&[number], bytes].concat().into(),
            Id::Base64(number) => {
                format!("{}{}", char::from(number.wrapping_add(b'0')), BASE64_STANDARD.encode(bytes)).into()
            }
            Id::Spdy(stream) => spdy::data(stream, bytes, false),
        };
        self.send_message(message).await;
    }

    pub(super) async fn copy_from(&self, mut reader: impl AsyncRead + Unpin) {
        let mut buffer = BytesMut::with_capacity(32 << 10);
        while let Ok(1..) = reader.read_buf(&mut buffer).await {
            self.send(&buffer).await;
            buffer.clear();
        }
    }

    /// A numbered channel has no end of its own, and lasts as long as the wire.
    pub(super) async fn finish(&self) {
        if let Id::Spdy(stream) = self.id {
            self.send_message(spdy::data(stream, &[], true)).await;
        }
    }

    /// Waits until the client has reset the channel, or has gone. What it sent before is in the channel's input by then.
    pub(super) async fn abandoned(&self) {
        self.abandoned.cancelled().await;
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.abandoned.is_cancelled()
    }

    async fn send_message(&self, message: Bytes) {
        self.abandoned.run_until_cancelled(self.wire.send(message)).await;
    }
}
