//! Joins the Pods' network, which the node process owns, to the proxy, which serves it. Neither crate knows the other.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use kicksled_model::api::{ContainerPort, Pod, port_number};
use kicksled_proxy::Protocol;
use kicksled_proxy::pods::{HostPort, PodNetwork, SocketKind};
pub(crate) use kicksled_proxy::pods::{HostPorts, Joined};
use kicksled_sandbox::NodeProcess;
use kicksled_sandbox::net::{self, Config, Request};
use tokio::sync::Semaphore;

use crate::context::Context;

/// A request for a socket takes two descriptors while it waits. A burst of clients must not use up the API's that way.
const MAX_PENDING_SOCKETS: usize = 16;

/// What the node process must know to make the network.
pub(crate) fn config(Context { dialer, nodes, .. }: &Context) -> io::Result<Config> {
    let addresses = dialer.container_addresses().ok_or_else(|| io::Error::other("this cluster runs no containers"))?;
    Ok(Config {
        pods: addresses.pods,
        nodes: addresses.nodes.clone(),
        services: addresses.services.clone(),
        host_pods: addresses.processes.into_iter().chain([nodes.simulated_range]).collect(),
        has_egress: !dialer.is_isolated(),
    })
}

/// No container may start until this has returned, or its first connections would be refused.
pub(crate) async fn join(context: &Context, node: NodeProcess) -> io::Result<Joined> {
    let config = config(context)?;
    if context.dialer.is_isolated() {
        net::connect_to_hub(node.open(Request::Hub).await?.as_fd(), &config)?;
    }
    crate::firewall::start(context, node.clone()).await;
    let sockets = Sockets { node, hub: config.hub(), pending: Semaphore::new(MAX_PENDING_SOCKETS) };
    context.dialer.join(Arc::new(sockets), context.api.store.clone()).await
}

/// Opens the ports that the Pod at an address asks of its node.
pub(crate) async fn host_ports(
    context: &Context,
    pod: &Pod,
    address: Ipv4Addr,
    node: Ipv4Addr,
) -> Result<HostPorts, String> {
    let wanted = |port: &ContainerPort| {
        let host_ip = if port.host_ip.is_empty() { Ipv4Addr::UNSPECIFIED } else { port.host_ip.parse().ok()? };
        Some(HostPort {
            host_ip: Some(host_ip).filter(|ip| !ip.is_unspecified()),
            host_port: port_number(port.host_port)?,
            container_port: port_number(port.container_port)?,
            protocol: Protocol::named(&port.protocol),
        })
    };
    let ports = Vec::from_iter(pod.spec.containers.iter().flat_map(|container| &container.ports).filter_map(wanted));
    HostPorts::open(&context.dialer, address, node, &ports).await.map_err(|error| format!("cannot open the {error}"))
}

struct Sockets {
    node: NodeProcess,
    hub: Ipv4Addr,
    pending: Semaphore,
}

impl PodNetwork for Sockets {
    fn socket(&self, namespace: Option<Ipv4Addr>, kind: SocketKind) -> BoxFuture<'_, io::Result<OwnedFd>> {
        let is_listener = matches!(kind, SocketKind::TcpListener | SocketKind::UdpListener);
        let kind = match kind {
            SocketKind::Tcp | SocketKind::TcpListener => net::SocketKind::Tcp,
            SocketKind::Udp | SocketKind::UdpListener => net::SocketKind::Udp,
            SocketKind::Tcp6 => net::SocketKind::Tcp6,
        };
        Box::pin(async move {
            let _permit = self.pending.acquire().await.map_err(io::Error::other)?;
            self.node.open(Request::Socket { namespace, kind, is_listener }).await
        })
    }

    fn name_server(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.hub, 53)
    }

    fn interceptor(&self) -> SocketAddrV4 {
        net::INTERCEPTOR
    }

    fn receive(&self, socket: BorrowedFd<'_>, space: &mut [u8]) -> io::Result<(usize, SocketAddrV4, SocketAddrV4)> {
        net::receive_intercepted(socket, space)
    }
}
