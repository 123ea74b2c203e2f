//! What one Service asks of the proxy, as a function of one snapshot.
//!
//! A port's name does one thing: it pairs a Service's port with the ports of its slices. It is no part of the result,
//! so renaming a port can close nothing. Backends are gathered into sets, so neither the order of the slices nor an
//! address that two of them list can change the answer.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use kicksled_model::views::{Endpoint, EndpointSlice, Service, ServicePort, View, port_number};
use kicksled_model::{Object, index};
use kicksled_store::{Key, Prefix, Snapshot};

use crate::directory;
use crate::pairing::Pairing;

/// Names the proxy that is to serve a Service, if that is not the usual one.
pub const OTHER_PROXY_LABEL: &str = "service.kubernetes.io/service-proxy-name";

/// A Service or a slice with one of these labels is not for this proxy.
const IGNORED_LABELS: [&str; 2] = [OTHER_PROXY_LABEL, "service.kubernetes.io/headless"];

/// A Service wants each of its ports at each of its addresses, so a small manifest could ask for millions.
pub(crate) const MOST_LISTENERS: usize = 10_000;

/// A node that the proxy listens for. Clients of a ClusterIP or of 127.0.0.1 count as on the first.
#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    pub address: Ipv4Addr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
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

/// Why a Service wants a listener. Where two reasons meet, the earlier wins: what the cluster has allocated to one
/// Service cannot be taken by writing it into another's `externalIPs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Role {
    ClusterIp,
    NodePort,
    LoadBalancer,
    ExternalIp,
    /// A node port again, on 127.0.0.1. The whole machine shares that address, so doing without it is no failure.
    Localhost,
}

pub type Routes = BTreeMap<Listener, Route>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub service: Key,
    pub role: Role,
    pub target: Target,
}

/// What becomes of a listener's clients.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    Forward(Forwarding),
    /// They are told how many ready endpoints the Service has on this node.
    HealthCheck {
        local_endpoints: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forwarding {
    /// Sorted, and each once.
    pub backends: Arc<[SocketAddr]>,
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

/// The listeners that the Service at `key` wants; none if there is no such Service.
pub fn routes(snapshot: &Snapshot<Object>, key: &Key, nodes: &[Node]) -> Routes {
    let mut routes = Routes::new();
    let Some(here) = nodes.first() else { return routes };
    let Some(entry) = snapshot.get(key).filter(|entry| is_for_this_proxy(&entry.value)) else { return routes };
    let service: Service = entry.value.view();
    let Some(cluster_ip) = service.cluster_ip() else { return routes };
    let (spec, slices) = (&service.spec, slices_of(snapshot, key));
    let pairings = Pairing::of_each(&slices, &service);

    let want = |routes: &mut Routes, role, ip: IpAddr, port, protocol, target: &Target| {
        let Some(port) = port_number(port) else { return };
        let listener = Listener { address: (ip, port).into(), protocol };
        if routes.get(&listener).map_or(routes.len() < MOST_LISTENERS, |other| role < other.role) {
            routes.insert(listener, Route { service: key.clone(), role, target: target.clone() });
        }
    };
    let node_addresses = nodes.iter().map(|node| (Role::NodePort, node.address.into(), node));
    let node_addresses = node_addresses.chain([(Role::Localhost, Ipv4Addr::LOCALHOST.into(), here)]);
    let ranges = &spec.load_balancer_source_ranges;
    let source_ranges: Option<Arc<[IpNet]>> =
        (!ranges.is_empty()).then(|| ranges.iter().filter_map(|range| range.trim().parse().ok()).collect());

    let external_ips: BTreeSet<IpAddr> = spec.external_ips.iter().filter_map(|ip| ip.parse().ok()).collect();
    let balancer_ips: BTreeSet<IpAddr> = service.load_balancer_vips().filter_map(|ip| ip.parse().ok()).collect();

    for port in &spec.ports {
        if routes.len() == MOST_LISTENERS {
            break;
        }
        let (protocol, Some(number)) = (Protocol::named(&port.protocol), port_number(port.port)) else { continue };
        let affinity = service.affinity_seconds().map(|seconds| Affinity {
            port: Listener { address: (cluster_ip, number).into(), protocol },
            timeout: Duration::from_secs(seconds),
        });
        let forward = |policy: &str, node: Option<&Node>, source_ranges| {
            let backends = backends(&pairings, port, node.filter(|_| policy == "Local"));
            Target::Forward(Forwarding { backends, affinity, source_ranges })
        };

        want(
            &mut routes,
            Role::ClusterIp,
            cluster_ip.into(),
            port.port,
            protocol,
            &forward(&spec.internal_traffic_policy, Some(here), None),
        );
        if spec.r#type == "ClusterIP" && spec.external_ips.is_empty() {
            continue;
        }
        let policy = &spec.external_traffic_policy;
        let external = forward(policy, Some(here), None);
        for (role, ip, node) in node_addresses.clone() {
            let own = (policy == "Local" && node.name != here.name).then(|| forward(policy, Some(node), None));
            want(&mut routes, role, ip, port.node_port, protocol, own.as_ref().unwrap_or(&external));
        }
        for &ip in &external_ips {
            want(&mut routes, Role::ExternalIp, ip, port.port, protocol, &external);
        }
        // A load balancer sends traffic to whichever nodes pass their health checks.
        let guarded = match nodes {
            [_, _, ..] => forward(policy, None, source_ranges.clone()),
            _ => forward(policy, Some(here), source_ranges.clone()),
        };
        for &ip in &balancer_ips {
            want(&mut routes, Role::LoadBalancer, ip, port.port, protocol, &guarded);
        }
    }

    if spec.r#type == "LoadBalancer" && spec.external_traffic_policy == "Local" {
        for (role, ip, node) in node_addresses {
            let check = Target::HealthCheck { local_endpoints: count_local_endpoints(&slices, node) };
            want(&mut routes, role, ip, spec.health_check_node_port, Protocol::Tcp, &check);
        }
    }
    routes
}

fn is_for_this_proxy(object: &Object) -> bool {
    IGNORED_LABELS.iter().all(|label| object.label(label).is_none())
}

pub(crate) fn slices_of(snapshot: &Snapshot<Object>, service: &Key) -> Vec<EndpointSlice> {
    let namespace = Prefix::scope(EndpointSlice::COLLECTION, service.scope());
    let found = snapshot.with(&namespace, &index::labelled(EndpointSlice::SERVICE_LABEL, service.name()));
    let slices = found.filter(|entry| is_for_this_proxy(&entry.value)).map(|entry| entry.value.view());
    slices.filter(|slice: &EndpointSlice| slice.address_type == "IPv4").collect()
}

/// Where one of a Service's ports leads, whatever its traffic policies, and though it be headless.
pub fn endpoints_of(
    snapshot: &Snapshot<Object>,
    key: &Key,
    service: &Service,
    port: &ServicePort,
) -> Arc<[SocketAddr]> {
    backends(&Pairing::of_each(&directory::slices(snapshot, key), service), port, None)
}

/// A port's ready endpoints or, as a last resort, those that are terminating but still serve. While a program has
/// been swapped in for the port, it is the only one, on every node.
fn backends(pairings: &[Pairing<'_>], port: &ServicePort, only_on: Option<&Node>) -> Arc<[SocketAddr]> {
    let swap = pairings.iter().find(|pairing| pairing.is_swap && pairing.number_for(port).is_some());
    let (pairings, only_on) = swap.map_or((pairings, only_on), |swap| (std::slice::from_ref(swap), None));
    let (mut ready, mut terminating) = (BTreeSet::new(), BTreeSet::new());
    for pairing in pairings {
        let Some(number) = pairing.number_for(port).and_then(port_number) else { continue };
        for endpoint in pairing.endpoints.iter().filter(|endpoint| only_on.is_none_or(|node| is_on(node, endpoint))) {
            let (backend, conditions) =
                (address(endpoint).map(|ip| SocketAddr::from((ip, number))), endpoint.conditions);
            if conditions.is_ready() {
                ready.extend(backend);
            } else if conditions.is_serving() && conditions.is_terminating() {
                terminating.extend(backend);
            }
        }
    }
    if ready.is_empty() { terminating } else { ready }.into_iter().collect()
}

/// Port names play no part, so the count holds while a Service and its slices disagree about one. Terminating
/// endpoints do not count: they serve only until the load balancer has noticed that it should look elsewhere.
fn count_local_endpoints(slices: &[EndpointSlice], node: &Node) -> usize {
    let with_ports = slices.iter().filter(|slice| slice.ports.iter().any(|port| port_number(port.port).is_some()));
    let endpoints = with_ports.flat_map(|slice| &slice.endpoints);
    let local = endpoints.filter(|endpoint| endpoint.conditions.is_ready() && is_on(node, endpoint));
    local.filter_map(address).collect::<BTreeSet<_>>().len()
}

fn is_on(node: &Node, endpoint: &Endpoint) -> bool {
    endpoint.node_name.as_ref() == Some(&node.name)
}

fn address(endpoint: &Endpoint) -> Option<Ipv4Addr> {
    endpoint.addresses.first()?.parse().ok()
}

impl Route {
    /// None for a health check.
    pub fn backends(&self) -> &[SocketAddr] {
        match &self.target {
            Target::Forward(forwarding) => &forwarding.backends,
            Target::HealthCheck { .. } => &[],
        }
    }
}

impl Protocol {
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
