//! Plain HTTP/1. The dashboard, the demo and the lessons send `GET /` to show who answers at an address.

use std::io::{self, ErrorKind};
use std::time::Duration;

use axum::Router;
use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper::client::conn::http1::handshake;
use hyper::{Request, Version};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::time::timeout;

/// How long a request's head may take to arrive, and so also how long an idle connection is kept.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_BODY_BYTES: usize = 8 << 10;

/// Answers one client's requests.
pub async fn serve(client: TcpStream, routes: Router) {
    let mut server = hyper::server::conn::http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    if let Err(error) = server.serve_connection(TokioIo::new(client), TowerToHyperService::new(routes)).await {
        tracing::debug!("an HTTP connection ended: {error}");
    }
}

/// Asks a proxy for a tunnel to `host`, and returns once it has answered or hung up.
pub(crate) async fn connect(proxy: TcpStream, host: &str) -> io::Result<()> {
    let request = Request::connect(host).header("Host", host).body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let (mut sender, connection) = handshake(TokioIo::new(proxy)).await.map_err(io::Error::other)?;
    tokio::select! {
        response = sender.send_request(request) => response.map(drop).map_err(io::Error::other),
        ended = connection => ended.map_err(io::Error::other),
    }
}

#[derive(Debug, Default)]
pub struct HttpResponse {
    /// Such as `HTTP/1.0 200 OK`. `None` if the server speaks another protocol.
    pub status: Option<String>,
    pub body: String,
}

/// What has arrived within the time limit counts as the response, however the connection ends.
pub async fn get(stream: TcpStream, host: &str, time_limit: Duration) -> io::Result<HttpResponse> {
    let request = Request::get("/").version(Version::HTTP_10).header("Host", host).header("User-Agent", "kicksled");
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let (mut sender, mut connection) = handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    let (mut status, mut body) = (None, Vec::new());
    let receive = async {
        let mut response = sender.send_request(request).await?;
        status = Some(format!("{:?} {}", response.version(), response.status()));
        while body.len() < MAX_BODY_BYTES
            && let Some(frame) = response.frame().await
        {
            body.extend(frame?.into_data().unwrap_or_default());
        }
        Ok::<_, hyper::Error>(())
    };
    let outcome = timeout(time_limit, async { tokio::join!(receive, &mut connection) }).await;
    if status.is_none() {
        body = connection.into_parts().read_buf.into();
        if body.is_empty() {
            let error = outcome?.0.err();
            let cause = error.as_ref().and_then(|error| std::error::Error::source(error)?.downcast_ref());
            return Err(cause.map_or(ErrorKind::UnexpectedEof, io::Error::kind).into());
        }
    }
    body.truncate(MAX_BODY_BYTES);
    Ok(HttpResponse { status, body: String::from_utf8_lossy(&body).into() })
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// The server sends these bytes and closes its side.
    async fn get_from(answer: &[u8]) -> io::Result<HttpResponse> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let client = TcpStream::connect(listener.local_addr()?).await?;
        let (mut server, _) = listener.accept().await?;
        let serve = async {
            server.read_u8().await?;
            server.write_all(answer).await?;
            server.shutdown().await
        };
        tokio::join!(get(client, "web", Duration::from_secs(30)), serve).0
    }

    #[tokio::test]
    async fn a_response_gives_its_status_and_the_start_of_its_body() -> io::Result<()> {
        let response = get_from(&[b"HTTP/1.0 404 Not Found\r\n\r\n", &[b'a'; 20_000][..]].concat()).await?;
        assert_eq!(response.status.as_deref(), Some("HTTP/1.0 404 Not Found"));
        assert_eq!(response.body, "a".repeat(MAX_BODY_BYTES));
        Ok(())
    }

    #[tokio::test]
    async fn another_protocol_is_shown_as_it_came_and_silence_is_an_error() -> io::Result<()> {
        let response = get_from(b"-ERR unknown command\r\n").await?;
        assert_eq!((response.status, &*response.body), (None, "-ERR unknown command\r\n"));
        assert_eq!(get_from(b"").await.err().map(|error| error.kind()), Some(ErrorKind::UnexpectedEof));
        Ok(())
    }

    #[tokio::test]
    async fn a_tunnel_is_asked_for_by_host_and_a_refusal_ends_the_wait() -> io::Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let client = TcpStream::connect(listener.local_addr()?).await?;
        let (mut server, mut request) = (listener.accept().await?.0, [0; 25]);
        let refuse = async {
            server.read_exact(&mut request).await?;
            server.write_all(b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n").await
        };
        tokio::try_join!(connect(client, "web:80"), refuse)?;
        assert_eq!(&request, b"CONNECT web:80 HTTP/1.1\r\n");
        Ok(())
    }
}
