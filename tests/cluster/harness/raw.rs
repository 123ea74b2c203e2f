//! Connections that a test drives itself, to do what a real client would not: stop halfway, or never read.

use std::sync::Arc;

use http::Request;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::Config;
use kube::client::ConfigExt;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::{text, with_timeout};

/// The way in to an API server.
pub(crate) struct Door {
    config: Config,
    pub(crate) token: String,
}

impl Door {
    pub(crate) fn new(config: &Config) -> Self {
        Self { token: text(&json!(config.auth_info)["token"]).to_owned(), config: config.clone() }
    }

    pub(crate) async fn tcp(&self) -> TcpStream {
        TcpStream::connect(self.config.cluster_url.authority().unwrap().as_str()).await.unwrap()
    }

    pub(crate) async fn tls(&self, protocol: &str) -> TlsStream<TcpStream> {
        let mut tls = self.config.rustls_client_config().unwrap();
        tls.alpn_protocols = vec![protocol.into()];
        TlsConnector::from(Arc::new(tls)).connect("127.0.0.1".try_into().unwrap(), self.tcp().await).await.unwrap()
    }

    pub(crate) async fn http1(&self) -> Http1 {
        Http1(BufReader::new(self.tls("http/1.1").await))
    }

    /// Each of its streams takes 64 KiB unread, and a stream that is full holds up no other.
    pub(crate) async fn http2(&self) -> SendRequest<String> {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.initial_stream_window_size(64 << 10).initial_connection_window_size(1 << 30);
        let (sender, connection) = builder.handshake(TokioIo::new(self.tls("h2").await)).await.unwrap();
        tokio::spawn(connection);
        sender
    }

    /// For HTTP/2, with the token.
    pub(crate) fn get(&self, path: &str) -> Request<String> {
        let uri = format!("https://{}{path}", self.config.cluster_url.authority().unwrap());
        Request::get(uri).header("authorization", format!("Bearer {}", self.token)).body(String::new()).unwrap()
    }

    /// For HTTP/1.1, with the token. `line` is the method and the path, and each of `headers` ends its own line.
    pub(crate) fn head(&self, line: &str, headers: &str) -> String {
        format!("{line} HTTP/1.1\r\nAuthorization: Bearer {}\r\n{headers}\r\n", self.token)
    }
}

pub(crate) struct Http1(BufReader<TlsStream<TcpStream>>);

impl Http1 {
    pub(crate) async fn send(&mut self, text: &str) -> &mut Self {
        with_timeout("room to send", self.0.write_all(text.as_bytes())).await.unwrap();
        self.0.flush().await.unwrap();
        self
    }

    /// Sends as much as the server will take.
    pub(crate) async fn offer(&mut self, text: &str) -> &mut Self {
        drop(with_timeout("room to send", self.0.write_all(text.as_bytes())).await.and(self.0.flush().await));
        self
    }

    /// The next answer's code, and its body if that has a stated length.
    pub(crate) async fn answer(&mut self) -> (u16, String) {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(with_timeout("an answer", self.0.read_line(&mut head)).await.unwrap(), 0, "no answer came");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        with_timeout("an answer's end", self.0.read_exact(&mut body)).await.unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), String::from_utf8(body).unwrap())
    }

    /// All that comes until the server closes the connection, politely or not.
    pub(crate) async fn rest(&mut self) -> String {
        let mut rest = Vec::new();
        drop(with_timeout("the connection's end", self.0.read_to_end(&mut rest)).await);
        String::from_utf8(rest).unwrap()
    }
}
