//! The client's side of a WebSocket or of SPDY, frame by frame, so that a test sees exactly what is sent.

use std::time::Duration;

use http::Request;
use hyper_util::rt::TokioIo;
use kube::Client;
use kube::client::Body;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub(crate) const TEXT: u8 = 1;
pub(crate) const BINARY: u8 = 2;
pub(crate) const CLOSE: u8 = 8;

pub(crate) const SPDY_RESET: u32 = 0x8003_0003;
const SPDY_SYN_STREAM: u32 = 0x8003_0001;

pub(crate) struct Upgraded {
    socket: TokioIo<hyper::upgrade::Upgraded>,
    /// The one that the server chose, or empty.
    pub(crate) protocol: String,
    has_sent_headers: bool,
}

/// A refusal is its status code.
pub(crate) async fn websocket(client: &Client, path: &str, offers: &str) -> Result<Upgraded, u16> {
    let request = Request::get(path).header("upgrade", "websocket").header("sec-websocket-version", "13");
    upgrade(client, request.header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA=="), "sec-websocket-protocol", offers)
        .await
}

pub(crate) async fn spdy(client: &Client, path: &str, offers: &str) -> Result<Upgraded, u16> {
    upgrade(client, Request::post(path).header("upgrade", "SPDY/3.1"), "x-stream-protocol-version", offers).await
}

async fn upgrade(client: &Client, request: http::request::Builder, name: &str, offers: &str) -> Result<Upgraded, u16> {
    let request = request.header("connection", "keep-alive, Upgrade").header(name, offers).body(Body::empty()).unwrap();
    let response = in_time(client.send(request)).await.unwrap();
    if response.status() != 101 {
        return Err(response.status().as_u16());
    }
    let protocol = response.headers().get(name).map_or("", |it| it.to_str().unwrap()).to_owned();
    Ok(Upgraded {
        socket: TokioIo::new(hyper::upgrade::on(response).await.unwrap()),
        protocol,
        has_sent_headers: false,
    })
}

async fn in_time<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), future).await.expect("the server did not answer")
}

impl Upgraded {
    /// One WebSocket message, masked with zeros.
    pub(crate) async fn send(&mut self, opcode: u8, payload: &[u8]) {
        let length = match u8::try_from(payload.len()) {
            Ok(short @ ..126) => vec![0x80 | short],
            _ => [&[0x80 | 127][..], &(payload.len() as u64).to_be_bytes()].concat(),
        };
        self.write(&[&[0x80 | opcode][..], &length, &[0; 4], payload].concat()).await;
    }

    /// A WebSocket message's opcode and payload. `None` at the connection's end.
    pub(crate) async fn receive(&mut self) -> Option<(u8, Vec<u8>)> {
        let head = self.read(2).await?;
        let length = match head[1] {
            126 => number(&self.read(2).await?),
            127 => number(&self.read(8).await?),
            short => short.into(),
        };
        Some((head[0] & 15, self.read(length).await?))
    }

    /// Opens a SPDY stream. Its headers are in a deflate block of the type that is not compressed.
    pub(crate) async fn open(&mut self, stream: u32, headers: &[(&str, &str)]) {
        let mut block = (headers.len() as u32).to_be_bytes().to_vec();
        for text in headers.iter().flat_map(|(name, value)| [name, value]) {
            block.extend((text.len() as u32).to_be_bytes().into_iter().chain(text.bytes()));
        }
        let zlib: &[u8] = if std::mem::replace(&mut self.has_sent_headers, true) { &[] } else { &[0x78, 1] };
        let [length, inverse] = [block.len() as u16, !(block.len() as u16)].map(u16::to_le_bytes);
        let payload = [&stream.to_be_bytes()[..], &[0; 6], zlib, &[0], &length, &inverse, &block].concat();
        self.send_frame(SPDY_SYN_STREAM, false, &payload).await;
    }

    pub(crate) async fn reset(&mut self, stream: u32) {
        self.send_frame(SPDY_RESET, false, [stream, 5].map(u32::to_be_bytes).as_flattened()).await;
    }

    /// `head` is a SPDY stream's number, or a control frame's type.
    pub(crate) async fn send_frame(&mut self, head: u32, is_last: bool, payload: &[u8]) {
        let rest = u32::from(is_last) << 24 | payload.len() as u32;
        self.write(&[&head.to_be_bytes()[..], &rest.to_be_bytes(), payload].concat()).await;
    }

    /// The next SPDY frame that is data or a reset, in the same terms.
    pub(crate) async fn receive_frame(&mut self) -> Option<(u32, bool, Vec<u8>)> {
        loop {
            let head = self.read(8).await?;
            let frame = (number(&head[..4]) as u32, head[4] & 1 == 1, self.read(number(&head[5..])).await?);
            if head[0] < 0x80 || frame.0 == SPDY_RESET {
                return Some(frame);
            }
        }
    }

    async fn write(&mut self, bytes: &[u8]) {
        in_time(self.socket.write_all(bytes)).await.unwrap();
        self.socket.flush().await.unwrap();
    }

    async fn read(&mut self, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        in_time(self.socket.read_exact(&mut bytes)).await.ok().map(|_| bytes)
    }
}

fn number(big_endian: &[u8]) -> usize {
    big_endian.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte))
}
