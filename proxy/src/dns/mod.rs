//! Cluster DNS: the names of Services and Pods, over UDP and TCP.
//!
//! There is no zone to keep up to date. Each question is answered from the snapshot of that moment:
//!
//! 1. `zone` says which records one name has.
//! 2. `message` makes a reply of them: it follows aliases, says what is missing, and cuts the reply to size.
//! 3. This file carries the bytes.
//!
//! It answers for the cluster only, and never asks another server.

mod message;
mod zone;

use std::io;
use std::time::Duration;

use kicksled_model::Object;
use kicksled_store::Store;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::timeout;

use self::message::Transport;
use crate::accept;

const MAX_CONNECTIONS: usize = 128;
/// How long a TCP client has to send its next query and read the reply.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Far more than one question needs. The rest of a longer datagram is lost, which makes it malformed.
const MAX_QUERY_BYTES: usize = 4096;

/// Runs until it is dropped.
pub async fn serve(udp: UdpSocket, tcp: TcpListener, store: Store<Object>) {
    let connections = accept::each(tcp, "DNS", MAX_CONNECTIONS, |client, _| serve_client(client, store.clone()));
    let datagrams = async {
        let mut query = vec![0; MAX_QUERY_BYTES];
        loop {
            if let Err(error) = answer_datagram(&udp, &mut query, &store).await {
                tracing::debug!("a DNS query went unanswered: {error}");
            }
        }
    };
    tokio::join!(connections, datagrams);
}

async fn answer_datagram(socket: &UdpSocket, query: &mut [u8], store: &Store<Object>) -> io::Result<()> {
    let (length, client) = socket.recv_from(query).await?;
    let reply = message::reply(&store.snapshot(), &query[..length], Transport::Udp);
    socket.send_to(&reply.ok_or(io::ErrorKind::InvalidData)?, client).await.map(drop)
}

async fn serve_client(mut client: TcpStream, store: Store<Object>) {
    loop {
        let answered = timeout(TIMEOUT, answer_next(&mut client, &store)).await;
        match answered.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return,
            Err(error) => return tracing::debug!("a DNS connection ended: {error}"),
        }
    }
}

/// On a stream, each message follows its length.
async fn answer_next(client: &mut TcpStream, store: &Store<Object>) -> io::Result<()> {
    let mut query = vec![0; client.read_u16().await?.into()];
    client.read_exact(&mut query).await?;
    let reply = message::reply(&store.snapshot(), &query, Transport::Tcp).ok_or(io::ErrorKind::InvalidData)?;
    let length = u16::try_from(reply.len()).map_err(io::Error::other)?;
    client.write_all(&[&length.to_be_bytes(), &reply[..]].concat()).await
}
