//! As much of SPDY/3.1 as Kubernetes' clients use: they open streams, and both sides send data. They ignore flow
//! control, so there is none here.

mod dictionary;
mod frames;

use std::collections::BTreeMap;

use bytes::Bytes;
use tokio::sync::mpsc;

use self::frames::{Codec, Frame, Headers};
pub(super) use self::frames::{data, ping};
use super::channel::{Channel, Id, Input, Output};

pub(super) struct Stream {
    headers: Headers,
    pub channel: Channel,
}

impl Stream {
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

/// The streams that the client opens. The caller keeps `outgoing` for as long as it wants more.
pub(super) fn accept(incoming: mpsc::Receiver<Bytes>, outgoing: &mpsc::Sender<Bytes>) -> mpsc::Receiver<Stream> {
    let (opened, streams) = mpsc::channel(4);
    tokio::spawn(serve(incoming, outgoing.downgrade(), opened));
    streams
}

/// Until the wire ends, or makes no sense.
async fn serve(
    mut incoming: mpsc::Receiver<Bytes>,
    outgoing: mpsc::WeakSender<Bytes>,
    opened: mpsc::Sender<Stream>,
) -> Option<()> {
    let (mut codec, mut inputs) = (Codec::new()?, BTreeMap::new());
    loop {
        match codec.next_frame() {
            None => codec.feed(&incoming.recv().await?),
            Some(Frame::Open { stream, headers, is_last }) => {
                let wire = outgoing.upgrade()?;
                wire.send(codec.reply(stream)?).await.ok()?;
                let (sender, input) = mpsc::channel(4);
                inputs.extend((!is_last).then_some((stream, sender)));
                let channel = Channel { input: Input(input), output: Output { wire, id: Id::Spdy(stream) } };
                opened.send(Stream { headers, channel }).await.ok()?;
            }
            Some(Frame::Data { stream, bytes, is_last }) => {
                if let Some(input) = inputs.get(&stream).filter(|_| !bytes.is_empty()) {
                    input.send(bytes).await.unwrap_or_default();
                }
                if is_last {
                    inputs.remove(&stream);
                }
            }
            Some(Frame::SendBack(frame)) => outgoing.upgrade()?.send(frame).await.ok()?,
            Some(Frame::Nothing) => {}
            Some(Frame::End) => return None,
        }
    }
}
