//! What one Service asks of the proxy, as a function of one snapshot.
//!
//! A port's name does one thing: it pairs a Service's port with the ports of its slices. It is no part of the result,
//! so renaming a port can close nothing. Backends are sorted and listed once, so neither the order of the slices nor an
//! address that two of them list can change the answer.

mod candidates;
mod pairing;
pub(crate) mod route;
pub(crate) mod table;

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use kicksled_model::Object;
use kicksled_model::api::{Endpoint, EndpointSlice, Resource, Service, ServicePort, port_number};
use kicksled_store::Key;

use self::candidates::Candidates;
use self::pairing::Pairing;
use self::route::{Affinity, Backends, Forwarding, Listener, Protocol, Role, Route, Routes, Target};
use crate::{Snapshot, directory};

/// Names the proxy that is to serve a Service, if that is not the usual one.
pub const OTHER_PROXY_LABEL: &str = "service.kubernetes.io/service-proxy-name";

/// A Service or a slice with one of these labels is not for this proxy.
const IGNORED_LABELS: [&str; 2] = [OTHER_PROXY_LABEL, "service.kubernetes.io/headless"];

/// Holds source ranges, separated by commas, for a Service whose spec has none.
const SOURCE_RANGES_ANNOTATION: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";

/// A Service wants each of its ports at each of its addresses, so a small manifest could ask for millions.
pub(crate) const MAX_LISTENERS: usize = 10_000;

/// A node that the proxy listens for. This machine's clients of a ClusterIP or of 127.0.0.1 count as on the first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeAddress {
    pub name: String,
    pub address: Ipv4Addr,
}

/// The listeners that the Service at `key` wants; none if there is no such Service.
pub fn routes(snapshot: &Snapshot, key: &Key, nodes: &[NodeAddress]) -> Routes {
    let Some(here) = nodes.first() else { return Routes::new() };
    let Some(entry) = snapshot.get(key).filter(|entry| is_for_this_proxy(&entry.value)) else { return Routes::new() };
    let service = Service::read(&entry.value);
    let Some(cluster_ip) = service.cluster_ip() else { return Routes::new() };
    let spec = &service.spec;
    let slices = directory::slices_where(snapshot, key, is_for_this_proxy);
    let pairings = Pairing::of_each(&slices, &service);

    let mut routes = Routes::new();
    // Does nothing if the port is unset, the listener is wanted in a better role, or there are too many already.
    let add = |routes: &mut Routes, role: Role, ip: IpAddr, port: i32, protocol: Protocol, target: &Target| {
        let Some(port) = port_number(port) else { return };
        let listener = Listener { address: (ip, port).into(), protocol };
        if routes.get(&listener).map_or(routes.len() < MAX_LISTENERS, |other| role < other.role) {
            routes.insert(listener, Route { service: key.clone(), role, target: target.clone() });
        }
    };
    let node_addresses = nodes.iter().map(|node| (Role::NodePort, node.address.into(), node));
    let node_addresses = node_addresses.chain([(Role::Localhost, Ipv4Addr::LOCALHOST.into(), here)]);
    let source_ranges = source_ranges(&service);

    let external_ips: BTreeSet<IpAddr> = spec.external_ips.iter().filter_map(|ip| ip.parse().ok()).collect();
    let balancer_ips: BTreeSet<IpAddr> = service.load_balancer_vips().filter_map(|ip| ip.parse().ok()).collect();

    for port in &spec.ports {
        if routes.len() == MAX_LISTENERS {
            break;
        }
        let Some(number) = port_number(port.port) else { continue };
        let protocol = Protocol::named(&port.protocol);
        let affinity = service.affinity_seconds().map(|seconds| Affinity {
            port: Listener { address: (cluster_ip, number).into(), protocol },
            timeout: Duration::from_secs(seconds),
        });
        let candidates = Candidates::of(&pairings, port);
        let under = |policy: &str, node: &NodeAddress| match policy {
            "Local" => candidates.local_to(node),
            _ => candidates.hinted_for(node, snapshot),
        };
        // The clients on `nodes` follow `policy`, each for its own node. All others get `backends`.
        let forward = |backends: Backends, policy: &str, nodes: &[NodeAddress]| {
            let are_alike =
                policy != "Local" && !candidates.has_hints() && Arc::ptr_eq(&backends, &candidates.anywhere);
            let each = nodes.iter().take_while(|_| !are_alike).map(|node| (node.clone(), under(policy, node)));
            let on_nodes = each.filter(|(_, own)| *own != backends).collect();
            Forwarding { backends, on_nodes, affinity, source_ranges: None }
        };

        let policy = &spec.internal_traffic_policy;
        let internal = Target::Forward(forward(under(policy, here), policy, nodes));
        add(&mut routes, Role::ClusterIp, cluster_ip.into(), port.port, protocol, &internal);
        if spec.r#type == "ClusterIP" && spec.external_ips.is_empty() {
            continue;
        }
        // As upstream, the external policy does not apply to traffic that starts on the node that forwards it.
        let policy = &spec.external_traffic_policy;
        for (role, ip, node) in node_addresses.clone() {
            let own = Target::Forward(forward(under(policy, node), "Cluster", std::slice::from_ref(node)));
            add(&mut routes, role, ip, port.node_port, protocol, &own);
        }
        let external = Target::Forward(forward(under(policy, here), "Cluster", nodes));
        for &ip in &external_ips {
            add(&mut routes, Role::ExternalIp, ip, port.port, protocol, &external);
        }
        // A load balancer sends traffic to whichever nodes pass their health checks.
        let balanced = if nodes.len() == 1 { under(policy, here) } else { candidates.anywhere.clone() };
        let source_ranges = source_ranges.clone();
        let guarded = Target::Forward(Forwarding { source_ranges, ..forward(balanced, "Cluster", nodes) });
        for &ip in &balancer_ips {
            add(&mut routes, Role::LoadBalancer, ip, port.port, protocol, &guarded);
        }
    }

    if spec.r#type == "LoadBalancer" && spec.external_traffic_policy == "Local" {
        for (role, ip, node) in node_addresses {
            let check = Target::HealthCheck { local_endpoints: count_local_endpoints(&slices, node) };
            add(&mut routes, role, ip, spec.health_check_node_port, Protocol::Tcp, &check);
        }
    }
    routes
}

fn is_for_this_proxy(object: &Object) -> bool {
    IGNORED_LABELS.iter().all(|label| object.label(label).is_none())
}

/// Where one of a Service's ports leads, whatever its traffic policies and hints, and though it be headless.
pub fn endpoints_of(snapshot: &Snapshot, key: &Key, service: &Service, port: &ServicePort) -> Arc<[SocketAddr]> {
    Candidates::of(&Pairing::of_each(&directory::slices_of(snapshot, key), service), port).anywhere
}

/// The only clients that a Service's load balancer serves, if it does not serve all.
pub(crate) fn source_ranges(service: &Service) -> Option<Arc<[IpNet]>> {
    let mut ranges = Vec::from_iter(service.spec.load_balancer_source_ranges.iter().map(String::as_str));
    if ranges.is_empty() {
        let list = service.metadata.annotations.get(SOURCE_RANGES_ANNOTATION).filter(|list| !list.trim().is_empty())?;
        ranges.extend(list.split(','));
    }
    Some(ranges.iter().filter_map(|range| range.trim().parse().ok()).collect())
}

/// Port names play no part, so the count holds while a Service and its slices disagree about one. Terminating
/// endpoints do not count: they serve only until the load balancer has noticed that it should look elsewhere.
fn count_local_endpoints(slices: &[EndpointSlice], node: &NodeAddress) -> usize {
    let with_ports = slices.iter().filter(|slice| slice.ports.iter().any(|port| port_number(port.port).is_some()));
    let endpoints = with_ports.flat_map(|slice| &slice.endpoints);
    let local = endpoints.filter(|endpoint| endpoint.conditions.is_ready() && is_on(node, endpoint));
    local.filter_map(address).collect::<BTreeSet<_>>().len()
}

fn is_on(node: &NodeAddress, endpoint: &Endpoint) -> bool {
    endpoint.node_name.as_ref() == Some(&node.name)
}

fn address(endpoint: &Endpoint) -> Option<Ipv4Addr> {
    endpoint.addresses.first()?.parse().ok()
}
