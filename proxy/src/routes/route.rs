//! A listener is an address that clients connect to, and its route says where their traffic goes.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use kicksled_store::Key;

use super::NodeAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

/// All that identifies a listening socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Listener {
    pub address: SocketAddr,
    pub protocol: Protocol,
}

/// Why a Service wants a listener. If there are two reasons, the earlier variant wins: what the cluster has allocated
/// to one Service cannot be taken by writing it into another's `externalIPs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    ClusterIp,
    NodePort,
    LoadBalancer,
    ExternalIp,
    /// A node port again, on 127.0.0.1. The whole machine shares that address, so doing without it is no failure.
    Localhost,
}

/// All that one Service wants.
pub type Routes = BTreeMap<Listener, Route>;

/// Which Service owns a listener, why it is wanted, and where it leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub service: Key,
    pub role: Role,
    pub target: Target,
}

/// What becomes of a listener's clients.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Forward(Forwarding),
    /// They are told how many ready endpoints the Service has on this node.
    HealthCheck {
        local_endpoints: usize,
    },
}

/// Sorted, and each once.
pub(crate) type Backends = Arc<[SocketAddr]>;

/// Where clients are sent, and which of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forwarding {
    pub backends: Backends,
    /// The nodes whose own clients get other backends, because of a traffic policy or of hints.
    pub on_nodes: Arc<[(NodeAddress, Backends)]>,
    pub affinity: Option<Affinity>,
    /// The only clients that are served, if not all are.
    pub source_ranges: Option<Arc<[IpNet]>>,
}

/// ClientIP affinity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Affinity {
    /// The Service port's ClusterIP listener. It stands for the port's others, so a client sticks across them all.
    pub port: Listener,
    pub timeout: Duration,
}

impl Forwarding {
    pub(crate) fn admits(&self, client: IpAddr) -> bool {
        self.source_ranges.as_ref().is_none_or(|ranges| ranges.iter().any(|range| range.contains(&client)))
    }

    /// Those that any client may get. One may come more than once.
    pub(crate) fn all_backends(&self) -> impl Iterator<Item = SocketAddr> {
        self.backends.iter().chain(self.on_nodes.iter().flat_map(|(_, backends)| backends.iter())).copied()
    }

    /// The same, with only the backends that pass a test.
    pub(crate) fn keeping(&self, is_kept: impl Fn(SocketAddr) -> bool) -> Self {
        let kept = |backends: &Backends| backends.iter().copied().filter(|&backend| is_kept(backend)).collect();
        let on_nodes = self.on_nodes.iter().map(|(node, backends)| (node.clone(), kept(backends))).collect();
        Self { backends: kept(&self.backends), on_nodes, ..self.clone() }
    }
}

impl Route {
    /// For a listener that is no Service's, and has one backend.
    pub(crate) fn to(backend: SocketAddr) -> Self {
        let target = Target::Forward(Forwarding { backends: [backend].into(), ..Forwarding::default() });
        Self { service: Key::new("", "", ""), role: Role::ExternalIp, target }
    }

    /// Those that any client may get, on whichever node it is. One may come more than once.
    pub fn all_backends(&self) -> impl Iterator<Item = SocketAddr> {
        let forwarding = if let Target::Forward(forwarding) = &self.target { Some(forwarding) } else { None };
        forwarding.into_iter().flat_map(Forwarding::all_backends)
    }

    /// Whether it has backends for the clients of some nodes and none for those of others, as a `Local` policy may.
    pub(crate) fn is_partial(&self) -> bool {
        let Target::Forward(Forwarding { backends, on_nodes, .. }) = &self.target else { return false };
        on_nodes.iter().any(|(_, own)| own.is_empty() != backends.is_empty())
    }

    /// Those for clients on this machine. None for a health check.
    pub fn backends(&self) -> &[SocketAddr] {
        match &self.target {
            Target::Forward(forwarding) => &forwarding.backends,
            Target::HealthCheck { .. } => &[],
        }
    }
}

impl Protocol {
    /// As a manifest spells it. What is neither `UDP` nor `SCTP` is TCP, which is the API's default.
    pub fn named(name: &str) -> Self {
        match name {
            "UDP" => Self::Udp,
            "SCTP" => Self::Sctp,
            _ => Self::Tcp,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ClusterIp => "ClusterIP",
            Self::NodePort | Self::Localhost => "node port",
            Self::LoadBalancer => "load balancer",
            Self::ExternalIp => "external IP",
        })
    }
}

/// As in `127.64.0.10:53/UDP`.
impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocol = match self.protocol {
            Protocol::Tcp => "TCP",
            Protocol::Udp => "UDP",
            Protocol::Sctp => "SCTP",
        };
        write!(f, "{}/{protocol}", self.address)
    }
}
