//! Both ends of a Service's traffic, on real sockets. A backend's answer, like a stand-in's, begins with its name.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};

use super::with_timeout;

const REQUEST: &[u8] = b"GET / HTTP/1.0\r\n\r\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Answer {
    From(&'static str),
    /// The proxy listens, and has no backend to offer.
    Reset,
    /// Nothing listens.
    Refused,
}

/// Answers until the test ends.
pub(super) async fn backend(name: &'static str) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        loop {
            let (mut client, _) = listener.accept().await.unwrap();
            client.read_exact(&mut [0; REQUEST.len()]).await.unwrap();
            client.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{name}").as_bytes()).await.unwrap();
        }
    });
    address
}

/// On a new connection.
pub(crate) async fn ask(address: SocketAddr) -> Answer {
    match get(address).await {
        Ok((_, body)) => signature(&body),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => Answer::Refused,
        Err(error) if matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => Answer::Reset,
        Err(error) => panic!("cannot ask {address}: {error}"),
    }
}

/// The reply must come from the address that was asked.
pub(crate) async fn ask_by_udp(client: &UdpSocket, address: SocketAddr) -> Answer {
    client.send_to(b"who is there?", address).await.unwrap();
    let mut reply = [0; 512];
    let (length, from) = with_timeout("a datagram", client.recv_from(&mut reply)).await.unwrap();
    assert_eq!(from, address);
    signature(str::from_utf8(&reply[..length]).unwrap())
}

/// The status code, and the count of local endpoints.
pub(crate) async fn health_check(address: SocketAddr) -> (u16, u64) {
    let (code, body) = get(address).await.unwrap();
    (code, serde_json::from_str::<Value>(&body).unwrap()["localEndpoints"].as_u64().unwrap())
}

async fn get(address: SocketAddr) -> io::Result<(u16, String)> {
    assert!(address.ip().is_loopback(), "{address} is not on this machine");
    let mut response = String::new();
    let exchange = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(REQUEST).await?;
        stream.read_to_string(&mut response).await
    };
    with_timeout("a response", exchange).await?;
    let (head, body) = response.split_once("\r\n\r\n").ok_or(ErrorKind::ConnectionReset)?;
    Ok((head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned()))
}

/// The name is leaked, so that a test can compare it with a literal.
fn signature(body: &str) -> Answer {
    Answer::From(body.split(' ').next().unwrap().to_owned().leak())
}
