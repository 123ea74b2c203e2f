//! The Pods' network: a namespace for each Pod, and a *hub* namespace that routes between them.
//!
//! ```text
//!  Pod 10.244.0.2 ---+
//!  Pod 10.244.0.3 ---+--- hub 10.244.0.1  <- - -  the server, through sockets that were made in here
//!  node 127.64.80.1 -+
//! ```
//!
//! No link leads from the hub to the host. Traffic between Pods stays in the kernel. Every other address is the hub's
//! own, so such a packet either finds a socket that the server holds, or is refused. `hub` makes the namespaces and
//! their sockets, `links` their devices and routes, `intercept` the rules that catch what is bound for outside, and
//! `firewall` those that refuse connections.

#[cfg(target_os = "linux")]
mod firewall;
#[cfg(target_os = "linux")]
mod hub;
#[cfg(target_os = "linux")]
mod intercept;
#[cfg(target_os = "linux")]
mod links;
#[cfg(target_os = "linux")]
mod nftables;
#[cfg(all(test, target_os = "linux"))]
mod tests;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
pub use self::{
    hub::{Hub, Namespace, connect_to_hub},
    intercept::receive_intercepted,
    links::raise_loopback,
};

#[cfg(not(target_os = "linux"))]
pub use self::unsupported::{connect_to_hub, raise_loopback, receive_intercepted};

/// Where in the hub the server listens for intercepted traffic.
pub const INTERCEPTOR: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 1);

/// A cluster's addresses.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Config {
    /// The hub has the first address of this range, and Pods have later ones.
    pub pods: Ipv4Net,
    /// Each gets a namespace when it is first used.
    pub nodes: Vec<Ipv4Addr>,
    /// Where the server listens in the hub. What finds no listener there is refused.
    pub services: Vec<Ipv4Net>,
    /// The addresses of the Pods that have no namespace, and that only the server can reach.
    pub host_pods: Vec<Ipv4Net>,
    /// Whether traffic to any other address is intercepted. If not, it is refused.
    pub has_egress: bool,
}

impl Config {
    /// The Pods' default gateway, and their name server.
    pub fn hub(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.pods.network().to_bits() + 1)
    }
}

/// One rule of the hub's firewall. Each list of ranges is sorted, and they do not overlap.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    pub sources: Vec<RangeInclusive<Ipv4Addr>>,
    pub destinations: Vec<RangeInclusive<Ipv4Addr>>,
    /// The number of an IP protocol, and the destination's ports. `None` stands for any packet.
    pub ports: Option<(u8, RangeInclusive<u16>)>,
    pub is_allowed: bool,
}

/// A descriptor that the server asks the node process for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Request {
    /// An unbound, non-blocking socket of the Pod or node at an address, or of the hub. One that `is_listener` can be
    /// given intercepted traffic.
    Socket { namespace: Option<Ipv4Addr>, kind: SocketKind, is_listener: bool },
    /// The hub's network namespace.
    Hub,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SocketKind {
    Tcp,
    /// Only a Pod's own localhost has IPv6.
    Tcp6,
    Udp,
}
