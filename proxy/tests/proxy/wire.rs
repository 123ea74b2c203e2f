//! Backends and clients, on real sockets.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket};

use crate::manifests::at;

/// Only a failing test waits this long.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(TIMEOUT, future).await.expect("nothing happened")
}

/// Over TCP it sends its name, echoes, and says `bye` after the client's half-close. Over UDP it answers its name.
pub(crate) async fn serve(name: &'static str, address: SocketAddr) -> SocketAddr {
    let (tcp, udp) = (TcpListener::bind(address).await.unwrap(), UdpSocket::bind(address).await.unwrap());
    tokio::spawn(async move {
        loop {
            if let Ok((client, _)) = tcp.accept().await {
                tokio::spawn(talk(name, client));
            }
        }
    });
    tokio::spawn(async move {
        while let Ok((_, client)) = udp.recv_from(&mut [0; 16]).await {
            udp.send_to(name.as_bytes(), client).await.unwrap();
        }
    });
    address
}

async fn talk(name: &str, mut client: TcpStream) -> io::Result<()> {
    let (mut from, mut to) = client.split();
    to.write_all(format!("{name}\n").as_bytes()).await?;
    tokio::io::copy(&mut from, &mut to).await?;
    to.write_all(b"bye").await
}

/// Who answers a new connection: a name, or `refused`, or `reset`.
pub(crate) async fn ask(address: SocketAddr) -> String {
    ask_from(Ipv4Addr::LOCALHOST, address).await
}

pub(crate) async fn ask_from(client: Ipv4Addr, address: SocketAddr) -> String {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(at(client, 0)).unwrap();
    match soon(async { line(&mut socket.connect(address).await?).await }).await {
        Ok(name) => name,
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => "refused".into(),
        Err(error) if error.kind() == ErrorKind::ConnectionReset => "reset".into(),
        Err(error) => panic!("{error}"),
    }
}

/// Who answers each of six connections.
pub(crate) async fn who(address: SocketAddr) -> Vec<String> {
    let mut names = Vec::new();
    for _ in 0..6 {
        names.push(ask(address).await);
    }
    names
}

pub(crate) async fn line(stream: &mut TcpStream) -> io::Result<String> {
    let (mut line, mut byte) = (String::new(), [0]);
    while soon(stream.read(&mut byte)).await? == 1 && byte != *b"\n" {
        line.push(byte[0].into());
    }
    Ok(line)
}

/// A connection whose backend has said its name.
pub(crate) async fn hold(address: SocketAddr) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    line(&mut stream).await.unwrap();
    stream
}

/// Both ends of one connection through the proxy.
pub(crate) async fn both_ends(service: SocketAddr, backend: &TcpListener) -> (TcpStream, TcpStream) {
    (TcpStream::connect(service).await.unwrap(), soon(backend.accept()).await.unwrap().0)
}

pub(crate) async fn rest(stream: &mut TcpStream) -> Result<String, ErrorKind> {
    let mut text = String::new();
    soon(stream.read_to_string(&mut text)).await.map(|_| text).map_err(|error| error.kind())
}

pub(crate) fn vanish(stream: TcpStream) {
    stream.set_zero_linger().unwrap();
}

/// A UDP client with a fixed port. It hears only from the address that it speaks to.
pub(crate) struct Flow(pub(crate) UdpSocket);

impl Flow {
    pub(crate) async fn to(service: SocketAddr) -> Self {
        Self::between(at(Ipv4Addr::LOCALHOST, 0), service).await
    }

    pub(crate) async fn between(client: SocketAddr, service: SocketAddr) -> Self {
        let socket = UdpSocket::bind(client).await.unwrap();
        socket.connect(service).await.unwrap();
        Self(socket)
    }

    pub(crate) async fn tell(&self) {
        self.0.send(b"?").await.unwrap();
    }

    /// A name, or `refused`.
    pub(crate) async fn ask(&self) -> String {
        self.tell().await;
        let mut answer = Vec::with_capacity(100);
        match soon(self.0.recv_buf(&mut answer)).await {
            Ok(_) => String::from_utf8(answer).unwrap(),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => "refused".into(),
            Err(error) => panic!("{error}"),
        }
    }
}
