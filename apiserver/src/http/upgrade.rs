//! Connections that leave HTTP for another protocol: a [WebSocket](super::websocket), or SPDY.
//!
//! What follows the answer runs in the connection's own task. So the connection still counts against the server's
//! limit, and ends when the server stops.

use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::{Bytes, BytesMut};
use futures_util::future::{BoxFuture, FutureExt, Shared, join};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;

use crate::header_items;

/// How long a client gets to close its side. Closing first would reset the connection, and lose what it has not read.
pub(super) const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

/// While a session takes no input, nothing is read from the client, so only a write shows that it has gone.
const PING_INTERVAL: Duration = Duration::from_secs(1);

pub(super) const READ_BYTES: usize = 16 << 10;

pub(super) type Socket = TokioIo<Upgraded>;

/// A request that asks to change protocols.
pub struct Upgrade {
    protocol: &'static str,
    socket: OnUpgrade,
}

/// A session's side of an upgraded connection. The connection ends when the client closes it, or when `outgoing` and all
/// its clones have been dropped. A session must end once `outgoing` is closed.
pub struct Wire {
    pub incoming: mpsc::Receiver<Bytes>,
    pub outgoing: mpsc::Sender<Bytes>,
}

/// Among a response's extensions: what the connection is to do once that response has been sent.
#[derive(Clone)]
pub(super) struct Session(pub Shared<BoxFuture<'static, ()>>);

impl Upgrade {
    /// `None` unless the request asks for this protocol, which only HTTP/1.1 can.
    pub fn requested(head: &Parts, protocol: &'static str) -> Option<Self> {
        let socket = head.extensions.get::<OnUpgrade>().filter(|_| asks_for(&head.headers, protocol))?;
        Some(Self { protocol, socket: socket.clone() })
    }

    /// Agrees, and runs a session whose messages are the connection's bytes, cut anywhere. The client must ignore or
    /// answer a `ping` between two outgoing messages.
    pub fn serve<F>(self, ping: Bytes, session: impl FnOnce(Wire) -> F + Send + 'static) -> Response
    where
        F: Future<Output = ()> + Send,
    {
        self.switch(session, |socket, received, to_send| carry_bytes(socket, received, to_send, ping))
    }

    /// `carry` moves the session's messages to and from the socket.
    pub(super) fn switch<S, C>(
        self,
        session: impl FnOnce(Wire) -> S + Send + 'static,
        carry: impl FnOnce(Socket, mpsc::Sender<Bytes>, mpsc::Receiver<Bytes>) -> C + Send + 'static,
    ) -> Response
    where
        S: Future<Output = ()> + Send,
        C: Future<Output = ()> + Send,
    {
        let Self { protocol, socket } = self;
        let running = async move {
            let Ok(socket) = socket.await.map(TokioIo::new) else { return };
            let ((received, incoming), (outgoing, to_send)) = (mpsc::channel(4), mpsc::channel(4));
            join(session(Wire { incoming, outgoing }), carry(socket, received, to_send)).await;
        };
        let headers = [(header::CONNECTION, "Upgrade"), (header::UPGRADE, protocol)];
        let mut response = (StatusCode::SWITCHING_PROTOCOLS, headers).into_response();
        response.extensions_mut().insert(Session(running.boxed().shared()));
        response
    }
}

pub(super) fn asks_for(headers: &HeaderMap, protocol: &str) -> bool {
    let has = |name, item: &str| header_items(headers, name).any(|it| it.eq_ignore_ascii_case(item.as_bytes()));
    has("upgrade", protocol) && has("connection", "upgrade")
}

async fn carry_bytes(socket: Socket, received: mpsc::Sender<Bytes>, mut to_send: mpsc::Receiver<Bytes>, ping: Bytes) {
    let ((mut reader, mut writer), ping_due) = (tokio::io::split(socket), Notify::new());
    let reading = async {
        loop {
            let mut bytes = BytesMut::with_capacity(READ_BYTES);
            let Ok(1..) = reader.read_buf(&mut bytes).await else { return };
            deliver(bytes.freeze(), &received, &ping_due).await;
        }
    };
    let writing = async {
        loop {
            let bytes = tokio::select! {
                bytes = to_send.recv() => bytes?,
                () = ping_due.notified() => ping.clone(),
            };
            writer.write_all(&bytes).await.ok()?;
            writer.flush().await.ok()?;
        }
    };
    tokio::select! {
        () = reading => {}
        None::<()> = writing => {}
    }
    drop((received, to_send));
    close(reader.unsplit(writer)).await;
}

/// Hands a message to the session, and asks for pings for as long as that has no room.
pub(super) async fn deliver(message: Bytes, received: &mpsc::Sender<Bytes>, ping_due: &Notify) {
    loop {
        match timeout(PING_INTERVAL, received.reserve()).await {
            Ok(Ok(room)) => return room.send(message),
            // The session wants no input.
            Ok(Err(_)) => return,
            Err(_) => ping_due.notify_one(),
        }
    }
}

/// Ends our side, and waits for the client to end its own.
pub(super) async fn close(mut socket: Socket) {
    let closing = async {
        socket.shutdown().await?;
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
    };
    // However it turns out, all that is left to do is to drop the socket.
    drop(timeout(CLOSE_TIMEOUT, closing).await);
}
