//! Cluster DNS: the names of Services and Pods, over UDP and TCP.
//!
//! There is no zone to keep up to date. Each question is answered from the snapshot of that moment:
//!
//! 1. `zone` says which records one name has.
//! 2. `message` makes a reply of them: it follows aliases, says what is missing, and cuts the reply to size.
//! 3. This file carries the bytes.
//!
//! On the host it answers for the cluster only. For containers it also [asks](Resolver) about other names.

mod message;
mod zone;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kicksled_model::Object;
use kicksled_store::Store;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::timeout;

use self::message::{Reply, Transport};
use crate::accept;
use crate::pods::resolver::Resolver;

const MAX_CONNECTIONS: usize = 128;
/// How long a TCP client has to send its next query and read the reply.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Far more than one question needs. The rest of a longer datagram is lost, which makes it malformed.
const MAX_QUERY_BYTES: usize = 4096;
/// How many questions over UDP may be waiting for the host's name servers. More are dropped, and asked again.
const MAX_FORWARDED: usize = 512;

/// Runs until it is dropped.
pub async fn serve(udp: UdpSocket, tcp: TcpListener, store: Store<Object>) {
    serve_with(udp, tcp, store, None).await;
}

/// With a resolver, it answers for names outside the cluster too.
pub(crate) async fn serve_with(udp: UdpSocket, tcp: TcpListener, store: Store<Object>, resolver: Option<Resolver>) {
    let server = Server { store, resolver };
    let connections = accept::each(tcp, "DNS", MAX_CONNECTIONS, |client, _| server.clone().serve_client(client));
    tokio::join!(connections, server.serve_datagrams(&udp));
}

#[derive(Clone)]
struct Server {
    store: Store<Object>,
    resolver: Option<Resolver>,
}

impl Server {
    fn draft(&self, query: &[u8], transport: Transport) -> io::Result<Reply> {
        let reply =
            message::reply(&self.store.snapshot(), query, transport, self.resolver.as_ref().map(Resolver::address));
        Ok(reply.ok_or(io::ErrorKind::InvalidData)?)
    }

    async fn finish(&self, mut reply: Reply) -> io::Result<Vec<u8>> {
        if let Some((query, resolver)) = reply.outside.take().zip(self.resolver.as_ref()) {
            reply.complete(Box::pin(resolver.ask(&query)).await);
        }
        Ok(reply.encode().ok_or(io::ErrorKind::InvalidData)?)
    }

    /// The cluster's own names never wait behind those that another server must answer.
    async fn serve_datagrams(&self, socket: &UdpSocket) {
        let send = async |reply, client: SocketAddr| socket.send_to(&self.finish(reply).await?, client).await.map(drop);
        let (mut query, mut forwarded) = (vec![0; MAX_QUERY_BYTES], FuturesUnordered::new());
        loop {
            let received = tokio::select! {
                received = socket.recv_from(&mut query) => received,
                Some(sent) = forwarded.next() => {
                    log_failure(sent);
                    continue;
                }
            };
            let drafted =
                received.and_then(|(length, client)| Ok((self.draft(&query[..length], Transport::Udp)?, client)));
            log_failure(match drafted {
                Ok((reply, client)) if reply.outside.is_none() => send(reply, client).await,
                Ok(_) if forwarded.len() == MAX_FORWARDED => Err(io::Error::other("too many others are waiting")),
                other => other.map(|(reply, client)| forwarded.push(send(reply, client))),
            });
        }
    }

    async fn serve_client(self, mut client: TcpStream) {
        loop {
            let answered = timeout(TIMEOUT, self.answer_next(&mut client)).await;
            match answered.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return,
                Err(error) => return tracing::debug!("a DNS connection ended: {error}"),
            }
        }
    }

    async fn answer_next(&self, client: &mut TcpStream) -> io::Result<()> {
        let reply = self.draft(&read_framed(client).await?, Transport::Tcp)?;
        client.write_all(&framed(&self.finish(reply).await?)?).await
    }
}

fn log_failure(answered: io::Result<()>) {
    if let Err(error) = answered {
        tracing::debug!("a DNS query went unanswered: {error}");
    }
}

/// On a stream, each message follows its length.
pub(crate) fn framed(message: &[u8]) -> io::Result<Vec<u8>> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    Ok([&length.to_be_bytes(), message].concat())
}

pub(crate) async fn read_framed(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut message).await?;
    Ok(message)
}
