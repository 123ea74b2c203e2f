//! NetworkPolicy: which connections a container may make. None of it runs until there is a container, and either a
//! policy or a `Local` Service that must refuse the clients of some node.
//!
//! [`Policies::of`] is a pure function of a snapshot. Its result can [judge](Policies::denial) one connection, and can
//! [list the rules](Policies::firewall) by which the hub's kernel judges them all.
//!
//! | File | Its job |
//! |---|---|
//! | `resolve` | turns selectors and named ports into addresses and numbers |
//! | `firewall` | lists the kernel's rules, with those for Services |
//! | `enforcer` | follows the log, and keeps the kernel's rules equal to that list |

mod address_set;
mod enforcer;
mod firewall;
mod resolve;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;

use kicksled_model::api::{EndpointSlice, Lookup, NetworkPolicy, port_number};
use kicksled_model::well_known::CONTAINER_PODS;
use kicksled_store::Key;

pub use self::address_set::AddressSet;
pub(crate) use self::enforcer::Enforcer;
pub use self::enforcer::PacketFilter;
pub use self::firewall::{Firewall, Rule, Verdict};
use self::resolve::Pods;
use crate::{Listener, NodeAddress, Protocol, Route, Snapshot};

/// The containers' name server, and the address from which the host's clients come.
const HUB: Ipv4Addr = Ipv4Addr::from_bits(CONTAINER_PODS.addr().to_bits() + 1);

/// Other clusters have the API on these ports, so policies name them. Here its port may differ with each start.
const USUAL_API_PORTS: [u16; 2] = [443, 6443];

/// Seen from the Pod that a policy selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Egress,
    Ingress,
}

/// Why a connection is refused: these policies select the client (egress) or the server (ingress), and none allows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    pub direction: Direction,
    pub policies: Vec<Key>,
}

/// A class of connections.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Traffic {
    pub clients: AddressSet,
    pub servers: AddressSet,
    /// `None` stands for every port of every protocol.
    pub ports: Option<(Protocol, RangeInclusive<u16>)>,
}

/// One direction of one NetworkPolicy.
struct Policy {
    key: Key,
    direction: Direction,
    selected: AddressSet,
    allowed: Vec<Traffic>,
}

/// All of a cluster's policies, in terms of addresses.
pub struct Policies {
    all: Vec<Policy>,
    /// The places in `all` of the policies that select each Pod. A Pod that none selects is not restricted.
    selecting: BTreeMap<(Direction, Ipv4Addr), Vec<usize>>,
    /// Those whose connections pass through the hub: the Pods of containers, and the nodes.
    clients: AddressSet,
    /// The address of each Pod's node.
    node_of: BTreeMap<Ipv4Addr, Ipv4Addr>,
    /// Each `hostPort`, and where it leads.
    host_ports: Vec<(Listener, Route)>,
    api: Option<SocketAddr>,
}

impl Traffic {
    pub fn includes(&self, client: Ipv4Addr, server: Ipv4Addr, protocol: Protocol, port: u16) -> bool {
        self.ports.as_ref().is_none_or(|(only, ports)| *only == protocol && ports.contains(&port))
            && self.clients.contains(client)
            && self.servers.contains(server)
    }
}

impl Policies {
    pub fn of(snapshot: &Snapshot, nodes: &[NodeAddress]) -> Self {
        let name_server = resolve::name_server_pod();
        let pods = Pods::of(snapshot, nodes, name_server.as_ref());
        let all = Vec::from_iter(snapshot.list::<NetworkPolicy>(None).flat_map(|it| pods.resolve(&it.entry.key, &it)));

        let mut selecting = BTreeMap::<_, Vec<usize>>::new();
        for (index, policy) in all.iter().enumerate() {
            for address in policy.selected.addresses() {
                selecting.entry((policy.direction, address)).or_default().push(index);
            }
        }
        let nodes = BTreeMap::from_iter(nodes.iter().map(|node| (&*node.name, node.address)));
        let node_of = pods.all().filter_map(|(address, pod)| Some((address, *nodes.get(&*pod.pod().node)?))).collect();
        let containers = pods.all().map(|(address, _)| address).filter(|it| CONTAINER_PODS.contains(it) && *it != HUB);
        let clients = containers.chain(nodes.values().copied()).collect();
        let host_ports = firewall::host_ports(&pods, &node_of);
        Self { all, selecting, clients, node_of, host_ports, api: api_endpoint(snapshot) }
    }

    /// `None` if the connection is allowed. For a Service, `server` is one of its backends. Only containers are
    /// restricted: any other client is a program of the host, which counts as every Pod's own node.
    pub fn denial(&self, client: IpAddr, server: Listener) -> Option<Denial> {
        let (direction, selecting) = self.denying(client, server)?;
        Some(Denial { direction, policies: selecting.iter().map(|&index| self.all[index].key.clone()).collect() })
    }

    fn denying(&self, client: IpAddr, Listener { address, protocol }: Listener) -> Option<(Direction, &[usize])> {
        let IpAddr::V4(client) = client else { return None };
        // An IPv6 backend is in no Pod and no block, and the same goes for this address.
        let server = if let IpAddr::V4(server) = address.ip() { server } else { Ipv4Addr::BROADCAST };
        let is_on = |pod, node| self.node_of.get(&pod) == Some(&node);
        if !self.clients.contains(client) || client == server || is_on(client, server) || is_on(server, client) {
            return None;
        }
        let aliases: &[u16] = if Some(address) == self.api { &USUAL_API_PORTS } else { &[] };
        let allows = |traffic: &Traffic| {
            aliases.iter().chain([&address.port()]).any(|&port| traffic.includes(client, server, protocol, port))
        };
        [(Direction::Egress, client), (Direction::Ingress, server)].into_iter().find_map(|(direction, pod)| {
            let selecting = self.selecting.get(&(direction, pod))?;
            let is_allowed = selecting.iter().flat_map(|&index| &self.all[index].allowed).any(allows);
            (!is_allowed).then_some((direction, &**selecting))
        })
    }
}

fn api_endpoint(snapshot: &Snapshot) -> Option<SocketAddr> {
    let slice = snapshot.find::<EndpointSlice>("default", "kubernetes")?;
    let address: IpAddr = slice.endpoints.first()?.addresses.first()?.parse().ok()?;
    Some((address, port_number(slice.ports.first()?.port)?).into())
}
