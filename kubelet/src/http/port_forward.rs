//! `kubectl port-forward`. Each connection has two channels: one for its bytes, and one to say why it failed.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU16;

use axum::http::request::Parts;
use axum::response::Response;
use futures_util::future::join_all;
use kicksled_apiserver::{ApiError, Params, Wire};
use kicksled_model::api::{Pod, Resource};
use kicksled_proxy::{Connection, Dialer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::channel::{self, Channel, DRAIN_TIMEOUT, Id, Output, Purpose, while_feeding};
use super::upgrade::Framing::{Base64, Binary, Spdy};
use super::upgrade::{Protocol, Protocols, upgrade};
use super::{Path, State, spdy};

const PROTOCOLS: Protocols = Protocols {
    websocket: &[
        ("SPDY/3.1+portforward.k8s.io", Spdy.version(1)),
        ("v4.channel.k8s.io", Binary.version(4)),
        ("v4.base64.channel.k8s.io", Base64.version(4)),
        ("", Binary.version(4)),
    ],
    spdy: &[("portforward.k8s.io", Spdy.version(1))],
};

/// Each takes two channels, whose numbers must fit in a byte.
const MAX_PORTS: usize = 127;

pub(super) async fn port_forward(kubelet: State, path: Path, head: Parts) -> Result<Response, ApiError> {
    let (namespace, name) = &*path;
    let pod = Pod::read(&kubelet.find(Pod::COLLECTION, namespace, name)?.value);
    let address =
        pod.status.pod_ip.parse().map_err(|_| ApiError::bad_request(format!("pod {name:?} has no address yet")))?;
    let target = Target { dialer: kubelet.context.dialer.clone(), address };
    upgrade(&head, &PROTOCOLS, |protocol| {
        let ports = if protocol.framing == Spdy { Vec::new() } else { ports(&Params::of(&head.uri))? };
        Ok(async move |wire| match protocol.framing {
            Spdy => target.on_demand(wire).await,
            Binary | Base64 => target.once_each(wire, protocol, &ports).await,
        })
    })
}

fn ports(params: &Params) -> Result<Vec<u16>, ApiError> {
    let numbers = params.all("ports").flat_map(|list| list.split(','));
    let ports: Option<Vec<u16>> = numbers.map(|number| number.parse().ok().map(NonZeroU16::get)).collect();
    ports
        .filter(|ports| (1..=MAX_PORTS).contains(&ports.len()))
        .ok_or_else(|| ApiError::bad_request(format!("ports must be a list of 1 to {MAX_PORTS} port numbers")))
}

#[derive(Clone)]
struct Target {
    dialer: Dialer,
    address: IpAddr,
}

impl Target {
    /// The client opens a pair of streams for each connection, in either order.
    async fn on_demand(self, wire: Wire) {
        let (mut streams, feeding) = spdy::accept(wire, Purpose::Connections);
        let (mut unpaired, mut connections) = (BTreeMap::<String, spdy::Stream>::new(), JoinSet::new());
        let pairing = async {
            while let Some(stream) = streams.recv().await {
                while connections.try_join_next().is_some() {}
                unpaired.retain(|_, stream| !stream.channel.output.is_abandoned());
                let (id, is_errors) = (stream.header("requestid").to_owned(), stream.header("streamtype") == "error");
                let Some(first) = unpaired.remove(&id) else {
                    unpaired.insert(id, stream);
                    continue;
                };
                let (data, errors) = if is_errors { (first, stream) } else { (stream, first) };
                let port = data.header("port").parse().unwrap_or(0);
                connections.spawn(self.clone().carry(port, data.channel, errors.channel.output));
            }
            while connections.join_next().await.is_some() {}
        };
        while_feeding(feeding, pairing).await;
    }

    /// The request has named the ports, and each channel begins by saying which it is for.
    async fn once_each(self, wire: Wire, protocol: Protocol, ports: &[u16]) {
        let purpose = if ports.len() == 1 { Purpose::Single } else { Purpose::Connections };
        let (channels, feeding) = channel::numbered(wire, protocol, 2 * ports.len() as u8, purpose);
        let (mut channels, mut connections) = (channels.into_iter(), Vec::new());
        for port in ports {
            let (Some(data), Some(errors)) = (channels.next(), channels.next()) else { return };
            data.output.send(&port.to_le_bytes()).await;
            errors.output.send(&port.to_le_bytes()).await;
            connections.push(self.clone().carry(*port, data, errors.output));
        }
        while_feeding(feeding, async { drop(join_all(connections).await) }).await;
    }

    /// As under containerd, a container's port is one of its own localhost, so it need not be open to other Pods.
    async fn connect(&self, port: u16) -> io::Result<Connection> {
        match self.dialer.connect_within(self.address, port).await {
            Some(connected) => connected.map(Connection::Left),
            None => self.dialer.connect((self.address, port).into(), Ipv4Addr::LOCALHOST.into()).await,
        }
    }

    async fn carry(self, port: u16, Channel { input, output }: Channel, errors: Output) {
        let connected = tokio::select! {
            connected = self.connect(port) => connected,
            () = given_up(&output) => Err(io::ErrorKind::TimedOut.into()),
        };
        match connected {
            Ok(connection) => {
                let (reader, writer) = tokio::io::split(connection);
                tokio::select! {
                    () = output.copy_from(reader) => {}
                    () = send_to_backend(input, writer, &output) => {}
                }
            }
            Err(error) => {
                let why = format!("error forwarding port {port}: cannot connect to {}:{port}: {error}", self.address);
                errors.send(why.as_bytes()).await;
            }
        }
        // A numbered channel cannot be reset. Over SPDY, an error would make kubectl drop every other connection too.
        if output.is_abandoned() && !matches!(output.id, Id::Spdy(_)) {
            errors.send(format!("error forwarding port {port}: the backend has stopped reading").as_bytes()).await;
        }
        output.finish().await;
        errors.finish().await;
    }
}

/// Ends soon after the client has sent all. kubectl says the same of a connection that is closed as of one that is
/// half closed, and nothing afterwards. So, as under a kubelet, the backend then has only a moment to finish.
async fn send_to_backend(mut input: impl AsyncRead + Unpin, mut backend: impl AsyncWrite + Unpin, client: &Output) {
    let mut buffer = Vec::with_capacity(32 << 10);
    while let Ok(1..) = input.read_buf(&mut buffer).await {
        tokio::select! {
            written = backend.write_all(&buffer) => if written.is_err() {
                break;
            },
            () = given_up(client) => return,
        }
        buffer.clear();
    }
    drop(input);
    // If this fails the backend has closed, which reading from it shows.
    backend.shutdown().await.unwrap_or_default();
    tokio::select! {
        () = sleep(DRAIN_TIMEOUT) => {}
        () = client.abandoned() => {}
    }
}

/// Waits until the client has been gone for a moment.
async fn given_up(client: &Output) {
    client.abandoned().await;
    sleep(DRAIN_TIMEOUT).await;
}
