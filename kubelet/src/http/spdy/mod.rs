//! As much of SPDY/3.1 as Kubernetes' clients use: they open streams, and both sides send data. They ignore flow
//! control, so there is none here.

mod dictionary;
mod frames;

use std::collections::BTreeMap;

use kicksled_apiserver::Wire;
use tokio::sync::mpsc;

use self::frames::{Codec, Frame, Headers};
pub(super) use self::frames::{data, ping};
use super::channel::{self, Channel, Id, InputWriter, Purpose, Stalled};

/// Open at once on one wire. A forwarded connection takes two.
const MAX_STREAMS: usize = 8192;

pub(super) struct Stream {
    headers: Headers,
    pub channel: Channel,
}

impl Stream {
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

/// The streams that the client opens, and what feeds them until the wire ends or a frame is malformed.
pub(super) fn accept(wire: Wire, purpose: Purpose) -> (mpsc::Receiver<Stream>, impl Future) {
    let (opened, streams) = mpsc::channel(4);
    (streams, feed(wire, purpose, opened))
}

async fn feed(Wire { mut incoming, outgoing }: Wire, purpose: Purpose, opened: mpsc::Sender<Stream>) -> Option<()> {
    let (mut codec, mut writers) = (Codec::new()?, BTreeMap::<u32, InputWriter>::new());
    loop {
        let Some(frame) = codec.next_frame() else {
            codec.feed(&incoming.recv().await?);
            continue;
        };
        let answer = match frame {
            Frame::Open { stream, headers, is_last } => {
                writers.retain(|_, writer| writer.is_in_use());
                if writers.len() < MAX_STREAMS
                    && let Ok(room) = opened.reserve().await
                {
                    outgoing.send(codec.reply(stream)?).await.ok()?;
                    let (mut writer, channel) = channel::open(&outgoing, Id::Spdy(stream), purpose);
                    if is_last {
                        writer.end();
                    }
                    writers.insert(stream, writer);
                    room.send(Stream { headers, channel });
                    continue;
                }
                frames::reset(stream)
            }
            Frame::Data { stream, bytes, is_last } => {
                let has_others = writers.values().filter(|writer| writer.is_in_use()).nth(2).is_some();
                let Some(writer) = writers.get_mut(&stream) else { continue };
                let Err(Stalled) = writer.write(&bytes, &outgoing, has_others).await else {
                    if is_last {
                        writer.end();
                    }
                    continue;
                };
                writers.remove(&stream);
                frames::reset(stream)
            }
            Frame::Reset(stream) => {
                writers.remove(&stream);
                continue;
            }
            Frame::SendBack(frame) => frame,
            Frame::Nothing => continue,
            Frame::End => return None,
        };
        // If the client has gone, what it sent before is still to be read.
        outgoing.send(answer).await.unwrap_or_default();
    }
}
