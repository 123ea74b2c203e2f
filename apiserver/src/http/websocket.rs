//! The server's side of a WebSocket, for watches here and for the kubelet's logs, `exec` and `port-forward`.

use std::pin::pin;
use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{HeaderValue, header};
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use futures_util::{SinkExt, Stream, StreamExt};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};

use super::stall;
use super::upgrade::{self, CLOSE_TIMEOUT, READ_BYTES, Socket, Upgrade, Wire};
use crate::header_items;
use crate::{ApiError, StatusReason};

pub(super) const UPGRADE: &str = "websocket";
pub(super) const SUBPROTOCOLS: &str = "sec-websocket-protocol";

/// Fixed by RFC 6455.
const ACCEPT_SALT: &[u8] = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

/// Upstream's limit.
const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// A request for a WebSocket.
pub struct WebSocket {
    upgrade: Upgrade,
    accept: String,
    /// In the client's order. A token that was among them has been taken out.
    offered: Vec<String>,
    /// Empty for none.
    chosen: String,
}

/// The type of the messages that are sent. Both types are received.
#[derive(Clone, Copy, PartialEq)]
pub enum MessageType {
    Binary,
    Text,
}

/// What one connection sends, and what it may cost.
struct Settings {
    sends: MessageType,
    message_bytes: usize,
    write_timeout: Duration,
}

impl WebSocket {
    /// `None` if the request does not ask for one.
    pub fn requested(head: &Parts) -> Result<Option<Self>, ApiError> {
        let Some(upgrade) = Upgrade::requested(head, UPGRADE) else { return Ok(None) };
        let is_known = head.headers.get(header::SEC_WEBSOCKET_VERSION).is_some_and(|version| version == "13");
        let key = head.headers.get(header::SEC_WEBSOCKET_KEY).filter(|_| is_known).ok_or_else(|| {
            ApiError::bad_request("a WebSocket request needs a Sec-WebSocket-Key, and Sec-WebSocket-Version: 13")
        })?;
        let accept = BASE64_STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &[key.as_bytes(), ACCEPT_SALT].concat()));
        let offered = header_items(&head.headers, SUBPROTOCOLS).map(|it| String::from_utf8_lossy(it).into()).collect();
        Ok(Some(Self { upgrade, accept, offered, chosen: String::new() }))
    }

    /// Agrees on the first of the client's subprotocols that is supported, and returns what is listed with it. To offer
    /// none is to offer `""`.
    pub fn choose<T: Copy>(&mut self, supported: &[(&str, T)]) -> Result<T, ApiError> {
        let mut offered = self.offered.iter().map(String::as_str).chain(self.offered.is_empty().then_some(""));
        let Some((name, meaning)) = offered.find_map(|offer| supported.iter().find(|(name, _)| *name == offer)) else {
            let names = Vec::from_iter(supported.iter().map(|(name, _)| name));
            let advice = format!("offer one of the WebSocket subprotocols {names:?}");
            return Err(ApiError::new(StatusReason::Forbidden, advice));
        };
        self.chosen = (*name).to_owned();
        Ok(*meaning)
    }

    /// For a stream that has no subprotocols. A browser that shows a token must offer one, and have it confirmed.
    pub(super) fn choose_any(&mut self) {
        self.chosen = self.offered.first().cloned().unwrap_or_default();
    }

    /// Runs a session in both directions. Its client may stop reading for as long as it likes, as a pager does.
    pub fn serve<F>(self, sends: MessageType, session: impl FnOnce(Wire) -> F + Send + 'static) -> Response
    where
        F: Future<Output = ()> + Send,
    {
        self.switch(Settings { sends, message_bytes: MAX_MESSAGE_BYTES, write_timeout: Duration::MAX }, session)
    }

    /// Sends messages until they end or the client leaves. One that stops reading is dropped, as it is over HTTP.
    pub fn send_all(self, sends: MessageType, messages: impl Stream<Item = Bytes> + Send + 'static) -> Response {
        let settings = Settings { sends, message_bytes: 64 << 10, write_timeout: stall::TIMEOUT };
        self.switch(settings, async |Wire { incoming, outgoing }| {
            drop(incoming);
            let mut messages = pin!(messages.take_until(outgoing.closed()));
            while let Some(message) = messages.next().await {
                outgoing.send(message).await.unwrap_or_default();
            }
        })
    }

    fn switch<F>(self, settings: Settings, session: impl FnOnce(Wire) -> F + Send + 'static) -> Response
    where
        F: Future<Output = ()> + Send,
    {
        let carry = move |socket, received, to_send| carry_messages(socket, received, to_send, settings);
        let mut response = self.upgrade.switch(session, carry);
        let headers = [(header::SEC_WEBSOCKET_ACCEPT, self.accept), (header::SEC_WEBSOCKET_PROTOCOL, self.chosen)];
        for (name, value) in headers {
            let value = HeaderValue::try_from(value).ok().filter(|value| !value.is_empty());
            response.headers_mut().extend(value.map(|value| (name, value)));
        }
        response
    }
}

/// Pings and the client's close are answered while reading.
async fn carry_messages(
    socket: Socket,
    received: mpsc::Sender<Bytes>,
    mut to_send: mpsc::Receiver<Bytes>,
    Settings { sends, message_bytes, write_timeout }: Settings,
) {
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BYTES)
        .write_buffer_size(READ_BYTES)
        .max_write_buffer_size(MAX_MESSAGE_BYTES)
        .max_message_size(Some(message_bytes))
        .max_frame_size(Some(message_bytes));
    let (mut sink, mut messages) = WebSocketStream::from_raw_socket(socket, Role::Server, Some(config)).await.split();
    let ping_due = Notify::new();
    let reading = async {
        while let Some(Ok(message)) = messages.next().await {
            if message.is_binary() || message.is_text() {
                upgrade::deliver(message.into_data(), &received, &ping_due).await;
            }
        }
    };
    let writing = async {
        loop {
            let message = tokio::select! {
                bytes = to_send.recv() => match bytes {
                    Some(bytes) if sends == MessageType::Text => Message::Text(bytes.try_into().ok()?),
                    Some(bytes) => Message::Binary(bytes),
                    // Go's client takes a close without this code for a failure.
                    None => Message::Close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() })),
                },
                () = ping_due.notified() => Message::Ping(Bytes::new()),
            };
            let is_last = message.is_close();
            // Messages that are waiting share a write.
            let sending =
                async { if to_send.is_empty() { sink.send(message).await } else { sink.feed(message).await } };
            if timeout(write_timeout, sending).await.ok()?.is_err() || is_last {
                return Some(());
            }
        }
    };
    tokio::select! {
        () = reading => {}
        ended = writing => if ended.is_none() {
            return tracing::debug!("a WebSocket ended: the client stopped reading for {write_timeout:?}");
        }
    }
    drop((received, to_send));
    // The answer to a client's close may not have been written yet. If the client has gone, it cannot be.
    drop(timeout(CLOSE_TIMEOUT, sink.flush()).await);
    if let Ok(socket) = sink.reunite(messages) {
        upgrade::close(socket.into_inner()).await;
    }
}
