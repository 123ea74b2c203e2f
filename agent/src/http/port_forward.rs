//! `kubectl port-forward`. Each connection has two channels: one for its bytes, and one to say why it failed.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use axum::extract::Request;
use axum::response::Response;
use futures_util::future::join_all;
use kicksled_apiserver::{ApiError, Params};
use kicksled_model::views::{Pod, View};
use kicksled_proxy::Dialer;

use super::channel::{self, Channel, Output};
use super::upgrade::{Wire, upgrade};
use super::{Path, State, spdy};

const PROTOCOLS: (&[&str], &str) = (&["SPDY/3.1+portforward.k8s.io", "v4.channel.k8s.io"], "portforward.k8s.io");

pub(super) async fn port_forward(agent: State, path: Path, request: Request) -> Result<Response, ApiError> {
    let (namespace, name) = &*path;
    let pod: Pod = agent.find(Pod::COLLECTION, namespace, name)?.value.view();
    let address =
        pod.status.pod_ip.parse().map_err(|_| ApiError::bad_request(format!("pod {name:?} has no address yet")))?;
    let params = Params::of(request.uri());
    let ports: Result<Vec<u16>, _> = params.all("ports").flat_map(|list| list.split(',')).map(str::parse).collect();
    let ports = ports.ok().filter(|ports| ports.len() < 128);
    let ports = ports.ok_or_else(|| ApiError::bad_request("ports must be a list of at most 127 port numbers"))?;
    let target = Target { dialer: agent.around.dialer.clone(), address };
    upgrade(request, PROTOCOLS, async move |wire| {
        if wire.speaks_spdy { target.on_demand(wire).await } else { target.once_each(wire, &ports).await }
    })
}

#[derive(Clone)]
struct Target {
    dialer: Dialer,
    address: IpAddr,
}

impl Target {
    /// The client opens a pair of streams for each connection, the one for errors first.
    async fn on_demand(self, Wire { incoming, outgoing, .. }: Wire) {
        let (mut streams, mut errors) = (spdy::accept(incoming, &outgoing), BTreeMap::new());
        while let Some(stream) = streams.recv().await {
            let (id, port) = (stream.header("requestid").to_owned(), stream.header("port").parse().unwrap_or(0));
            if stream.header("streamtype") == "error" {
                errors.insert(id, stream.channel.output);
            } else if let Some(errors) = errors.remove(&id) {
                tokio::spawn(self.clone().carry(port, stream.channel, errors));
            }
        }
    }

    /// The request has named the ports, and each channel begins by saying which it is for.
    async fn once_each(self, wire: Wire, ports: &[u16]) {
        let mut channels = channel::numbered(wire, 2 * ports.len() as u8).into_iter();
        let mut connections = Vec::new();
        for port in ports {
            let (Some(data), Some(errors)) = (channels.next(), channels.next()) else { return };
            data.output.send(&port.to_le_bytes()).await;
            errors.output.send(&port.to_le_bytes()).await;
            connections.push(self.clone().carry(*port, data, errors.output));
        }
        join_all(connections).await;
    }

    async fn carry(self, port: u16, Channel { input, output }: Channel, errors: Output) {
        match self.dialer.connect((self.address, port).into(), Ipv4Addr::LOCALHOST.into()).await {
            Ok(connection) => {
                let (reader, writer) = tokio::io::split(connection);
                tokio::select! {
                    () = output.copy_from(reader) => {}
                    () = async { input.copy_to(writer).await; output.abandoned().await } => {}
                }
            }
            Err(error) => errors.send(format!("cannot connect to {}:{port}: {error}", self.address).as_bytes()).await,
        }
        output.finish().await;
        errors.finish().await;
    }
}
