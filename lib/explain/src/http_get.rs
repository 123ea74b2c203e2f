//! `GET /`, with which the dashboard, the demo and the lessons show who answers at an address.

use std::io::{self, ErrorKind};
use std::time::Duration;

use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper::{Request, Version};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;

const MAX_BODY_BYTES: usize = 8 << 10;

#[derive(Debug, Default)]
pub struct HttpResponse {
    /// Such as `HTTP/1.0 200 OK`. `None` if the server speaks another protocol.
    pub status: Option<String>,
    pub body: String,
}

/// What has arrived within the time limit counts as the response, however the connection ends.
pub async fn http_get(stream: TcpStream, host: &str, time_limit: Duration) -> io::Result<HttpResponse> {
    let request = Request::get("/").version(Version::HTTP_10).header("Host", host).header("User-Agent", "kicksled");
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
    let (mut sender, mut connection) = handshake.await.map_err(io::Error::other)?;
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
        tokio::join!(http_get(client, "web", Duration::from_secs(30)), serve).0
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
}
