//! As much of SPDY/3.1 as Kubernetes' clients use: they open streams, and both sides send data. They ignore flow
//! control, so there is none here.

mod dictionary;
mod frames;

use std::collections::BTreeMap;

use kicksled_apiserver::Wire;
use tokio::sync::mpsc;

use self::frames::{Codec, Frame, Headers};
pub(super) use self::frames::{data, ping};
use super::channel::{self, Channel, Id, Inlet, Purpose, Stalled};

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
    let (mut codec, mut inlets) = (Codec::new()?, BTreeMap::<u32, Inlet>::new());
    loop {
        let answer = match codec.next_frame() {
            None => {
                codec.feed(&incoming.recv().await?);
                continue;
            }
            Some(Frame::Open { stream, headers, is_last }) => {
                inlets.retain(|_, inlet| inlet.is_in_use());
                if inlets.len() < MAX_STREAMS
                    && let Ok(room) = opened.reserve().await
                {
                    outgoing.send(codec.reply(stream)?).await.ok()?;
                    let (mut inlet, channel) = channel::open(&outgoing, Id::Spdy(stream), purpose);
                    if is_last {
                        inlet.end();
                    }
                    inlets.insert(stream, inlet);
                    room.send(Stream { headers, channel });
                    continue;
                }
                frames::reset(stream)
            }
            Some(Frame::Data { stream, bytes, is_last }) => {
                let has_others = inlets.values().filter(|inlet| inlet.is_in_use()).nth(2).is_some();
                let Some(inlet) = inlets.get_mut(&stream) else { continue };
                let Err(Stalled) = inlet.write(&bytes, &outgoing, has_others).await else {
                    if is_last {
                        inlet.end();
                    }
                    continue;
                };
                inlets.remove(&stream);
                frames::reset(stream)
            }
            Some(Frame::Reset { stream }) => {
                inlets.remove(&stream);
                continue;
            }
            Some(Frame::SendBack(frame)) => frame,
            Some(Frame::Nothing) => continue,
            Some(Frame::End) => return None,
        };
        // If the client has gone, what it sent before is still to be read.
        outgoing.send(answer).await.unwrap_or_default();
    }
}
