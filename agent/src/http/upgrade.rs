//! From a request to a two-way stream of messages. Kubernetes' clients ask for one in three ways:
//!
//! | Upgrade | Carries | Used by |
//! |---|---|---|
//! | WebSocket | numbered channels | kubectl's exec, and the Python and Rust clients |
//! | WebSocket | SPDY | kubectl's port-forward |
//! | SPDY | SPDY | older kubectl, and many programs on client-go |

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::{Bytes, BytesMut};
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use kicksled_apiserver::ApiError;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};

const SPDY_PROTOCOL: &str = "x-stream-protocol-version";

/// Fixed by RFC 6455.
const WEBSOCKET_SALT: &[u8] = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

/// How long a client gets to close its side. Closing first would reset the connection, and lose the last words.
const FAREWELL: Duration = Duration::from_secs(5);

const PING_AFTER: Duration = Duration::from_secs(5);

/// The connection ends when the client closes it, or when `outgoing` and all its clones have been dropped.
pub(super) struct Wire {
    pub incoming: mpsc::Receiver<Bytes>,
    pub outgoing: mpsc::Sender<Bytes>,
    pub speaks_spdy: bool,
}

/// Agrees on one of the protocols offered for a WebSocket, or on the one for SPDY, and then runs the session.
pub(super) fn upgrade<F: Future<Output = ()> + Send>(
    mut request: Request,
    (for_websocket, for_spdy): (&[&str], &str),
    session: impl FnOnce(Wire) -> F + Send + 'static,
) -> Result<Response, ApiError> {
    let headers = request.headers();
    let switching = Response::builder().status(StatusCode::SWITCHING_PROTOCOLS).header(header::CONNECTION, "Upgrade");
    let chosen = offers(headers, "sec-websocket-protocol").find(|offer| for_websocket.contains(offer));
    let (response, is_websocket, speaks_spdy) = match (headers.get(header::SEC_WEBSOCKET_KEY), chosen) {
        (Some(key), Some(protocol)) => {
            let accept = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[key.as_bytes(), WEBSOCKET_SALT].concat());
            let response = switching
                .header(header::UPGRADE, "websocket")
                .header(header::SEC_WEBSOCKET_ACCEPT, BASE64_STANDARD.encode(accept))
                .header(header::SEC_WEBSOCKET_PROTOCOL, protocol);
            (response, true, protocol.starts_with("SPDY/"))
        }
        _ if offers(headers, SPDY_PROTOCOL).any(|offer| offer == for_spdy) => {
            (switching.header(header::UPGRADE, "SPDY/3.1").header(SPDY_PROTOCOL, for_spdy), false, true)
        }
        _ => {
            let protocols = for_websocket.join(" or ");
            return Err(ApiError::bad_request(format!("Upgrade request required: a WebSocket with {protocols}")));
        }
    };
    let upgrading = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let Ok(connection) = upgrading.await.map(TokioIo::new) else { return };
        let ((received, incoming), (outgoing, to_send)) = (mpsc::channel(4), mpsc::channel(4));
        if is_websocket {
            tokio::spawn(carry_messages(connection, received, to_send));
        } else {
            tokio::spawn(carry_bytes(connection, received, to_send));
        }
        session(Wire { incoming, outgoing, speaks_spdy }).await;
    });
    response.body(Body::empty()).map_err(ApiError::bad_request)
}

fn offers<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|list| list.split(','))
        .map(str::trim)
}

async fn carry_messages(
    connection: TokioIo<Upgraded>,
    received: mpsc::Sender<Bytes>,
    mut to_send: mpsc::Receiver<Bytes>,
) {
    let (mut sink, mut messages) = WebSocketStream::from_raw_socket(connection, Role::Server, None).await.split();
    let reading = async {
        while let Some(Ok(message)) = messages.next().await {
            if message.is_binary() || message.is_text() {
                received.send(message.into_data()).await.unwrap_or_default();
            }
        }
    };
    let writing = async {
        while let Some(message) = next_or_ping(&mut to_send, Message::Binary, Message::Ping(Bytes::new())).await {
            sink.send(message).await.ok()?;
        }
        // Go's client takes a close without this code for a failure.
        let normal = CloseFrame { code: 1000.into(), reason: "".into() };
        sink.send(Message::Close(Some(normal))).await.ok()
    };
    until_either_ends(reading, writing).await;
}

async fn carry_bytes(connection: TokioIo<Upgraded>, received: mpsc::Sender<Bytes>, mut to_send: mpsc::Receiver<Bytes>) {
    let (mut reader, mut writer) = tokio::io::split(connection);
    let reading = async {
        loop {
            let mut bytes = BytesMut::with_capacity(16 << 10);
            let Ok(1..) = reader.read_buf(&mut bytes).await else { return };
            received.send(bytes.freeze()).await.unwrap_or_default();
        }
    };
    let writing = async {
        while let Some(bytes) = next_or_ping(&mut to_send, |bytes| bytes, super::spdy::ping()).await {
            writer.write_all(&bytes).await.ok()?;
            writer.flush().await.ok()?;
        }
        Some(())
    };
    until_either_ends(reading, writing).await;
}

/// While a process does not read its input, nothing is read from the client, so only a write shows that it has gone.
async fn next_or_ping<T>(to_send: &mut mpsc::Receiver<Bytes>, wrap: fn(Bytes) -> T, ping: T) -> Option<T> {
    match tokio::time::timeout(PING_AFTER, to_send.recv()).await {
        Ok(bytes) => bytes.map(wrap),
        Err(_) => Some(ping),
    }
}

async fn until_either_ends(reading: impl Future<Output = ()>, writing: impl Future<Output = Option<()>>) {
    tokio::select! {
        () = reading => {}
        () = async { if writing.await.is_some() { tokio::time::sleep(FAREWELL).await } } => {}
    }
}
