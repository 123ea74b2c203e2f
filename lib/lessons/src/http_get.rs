//! A real request, with which the demo and the lessons show who answers at an address.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const TIMEOUT: Duration = Duration::from_secs(10);

/// The body of the answer to `GET /`.
pub async fn http_get(address: SocketAddr) -> io::Result<String> {
    let mut answer = String::new();
    let exchange = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await?;
        stream.read_to_string(&mut answer).await
    };
    tokio::time::timeout(TIMEOUT, exchange).await??;
    let (_, body) = answer.split_once("\r\n\r\n").ok_or_else(|| io::Error::other("the answer is not HTTP"))?;
    Ok(body.to_owned())
}
