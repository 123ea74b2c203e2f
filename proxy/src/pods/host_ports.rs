//! A container's `hostPort`: a listener at its node's address, both in the node's namespace and on the host.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio_util::sync::DropGuard;

use super::sockets;
use crate::traffic::Traffic;
use crate::{Dialer, Listener, Protocol, Route, socket};

/// One port that a Pod asks of its node.
#[derive(Clone, Copy, Debug)]
pub struct HostPort {
    /// The node's address and its localhost, unless this names one of them.
    pub host_ip: Option<Ipv4Addr>,
    pub host_port: u16,
    pub container_port: u16,
    pub protocol: Protocol,
}

/// One Pod's. Dropping it closes them and their connections, a moment later.
pub struct HostPorts {
    traffic: Arc<Traffic>,
    _stop_when_dropped: DropGuard,
}

impl HostPorts {
    /// A `hostNetwork` Pod has its node's address, and listens in that namespace itself.
    pub async fn open(dialer: &Dialer, pod: Ipv4Addr, node: Ipv4Addr, ports: &[HostPort]) -> io::Result<Self> {
        let (traffic, guard) = Traffic::start(dialer.clone(), Arc::default());
        for port in ports.iter().filter(|port| port.protocol != Protocol::Sctp) {
            let route = Route::to(SocketAddr::from((pod, port.container_port)));
            for ip in port.host_ip.map_or(vec![node, Ipv4Addr::LOCALHOST], |ip| vec![ip]) {
                let listener = Listener { address: (ip, port.host_port).into(), protocol: port.protocol };
                // Any other address is not the node's, so nothing can arrive at it.
                if let Some(containers) = dialer.containers.as_ref().filter(|_| pod != node && ip.is_loopback()) {
                    let opened = sockets::listen(&*containers.network()?, Some(node), listener, dialer.budget).await;
                    let socket = opened.map_err(|error| io::Error::other(format!("host port {listener}: {error}")))?;
                    traffic.serve(socket, listener, route.clone());
                }
                // The host may not allow the port, and the Pod is of use to other Pods all the same.
                match (ip == node).then(|| socket::listen(listener, dialer)) {
                    Some(Ok(socket)) => drop(traffic.serve(socket, listener, route.clone())),
                    Some(Err(why)) => tracing::warn!("only Pods can reach the host port {listener}: {why}"),
                    None => {}
                }
            }
        }
        Ok(Self { traffic, _stop_when_dropped: guard })
    }

    /// Returns once the ports are free for another Pod.
    pub async fn close(self) {
        self.traffic.finish().await;
    }
}
