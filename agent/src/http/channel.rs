//! One of the byte streams that share a [`Wire`], such as a command's standard output.

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use super::spdy;
use super::upgrade::Wire;

/// A message on this channel names another, of which the client has sent all.
const CLOSE: u8 = 255;

pub(super) struct Channel {
    pub input: Input,
    pub output: Output,
}

pub(super) struct Input(pub mpsc::Receiver<Bytes>);

/// What is sent on any channel of a wire arrives in the order of sending.
pub(super) struct Output {
    pub wire: mpsc::Sender<Bytes>,
    pub id: Id,
}

#[derive(Clone, Copy)]
pub(super) enum Id {
    /// The first byte of each of its messages.
    Numbered(u8),
    Spdy(u32),
}

/// The channels of a wire that does not speak SPDY.
pub(super) fn numbered(Wire { mut incoming, outgoing, .. }: Wire, count: u8) -> Vec<Channel> {
    let open = |number| {
        let (sender, input) = mpsc::channel(4);
        let output = Output { wire: outgoing.clone(), id: Id::Numbered(number) };
        (Some(sender), Channel { input: Input(input), output })
    };
    let (mut inputs, channels): (Vec<_>, _) = (0..count).map(open).unzip();
    tokio::spawn(async move {
        while let Some(message) = incoming.recv().await {
            match message[..] {
                [CLOSE, number] => drop(inputs.get_mut(usize::from(number)).map(Option::take)),
                [number, _, ..] => {
                    if let Some(Some(input)) = inputs.get(usize::from(number)) {
                        input.send(message.slice(1..)).await.unwrap_or_default();
                    }
                }
                _ => {}
            }
        }
    });
    channels
}

impl Input {
    /// Until the client has sent all, or the writer takes no more.
    pub(super) async fn copy_to(mut self, mut writer: impl AsyncWrite + Unpin) {
        while let Some(bytes) = self.0.recv().await {
            if writer.write_all(&bytes).await.is_err() {
                return;
            }
        }
        writer.shutdown().await.unwrap_or_default();
    }
}

impl Output {
    /// To a client that has gone, nothing is sent. [`Output::abandoned`] tells of that.
    pub(super) async fn send(&self, bytes: &[u8]) {
        let message = match self.id {
            Id::Numbered(number) => [&[number], bytes].concat().into(),
            Id::Spdy(stream) => spdy::data(stream, bytes, false),
        };
        self.wire.send(message).await.unwrap_or_default();
    }

    pub(super) async fn copy_from(&self, mut reader: impl AsyncRead + Unpin) {
        let mut buffer = BytesMut::with_capacity(32 << 10);
        while let Ok(1..) = reader.read_buf(&mut buffer).await {
            self.send(&buffer).await;
            buffer.clear();
        }
    }

    /// A numbered channel has no end of its own, and lasts as long as the wire.
    pub(super) async fn finish(self) {
        if let Id::Spdy(stream) = self.id {
            self.wire.send(spdy::data(stream, &[], true)).await.unwrap_or_default();
        }
    }

    pub(super) async fn abandoned(&self) {
        self.wire.closed().await;
    }
}
