//! The rules by which the hub's kernel refuses what the policies deny.
//!
//! A policy is about Pods, but a client of a Service connects to a listener of the proxy, and its `connect` succeeds
//! before a backend is chosen. So the answer for each listener is worked out beforehand: a client is refused there if it
//! may reach none of the backends. If it may reach only some, the proxy skips the others.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use kicksled_model::api::{ContainerPort, Pod, Resource, port_number};
use kicksled_model::well_known::CONTAINER_PODS;

use super::resolve::Pods;
use super::{AddressSet, Direction, HUB, Policies, Traffic};
use crate::{Forwarding, Listener, Protocol, Route, RouteTable, Target};

/// A new connection must get through both lists. In each, the first rule that includes it decides; if none does, it passes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Firewall {
    pub egress: Vec<Rule>,
    pub ingress: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub traffic: Traffic,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Refuse,
}

impl Policies {
    /// `routes` is of the same snapshot.
    pub fn firewall(&self, routes: &RouteTable) -> Firewall {
        let everything = AddressSet::everything;
        // The containers of a Pod that was deleted by force run on for a moment, and must not gain anything by that.
        let host = AddressSet::from_iter([CONTAINER_PODS.network(), HUB]);
        let unknown = AddressSet::from(CONTAINER_PODS).without(self.clients.clone()).without(host.clone());

        let mut egress = vec![refuse(unknown.clone(), everything())];
        egress.extend(self.listener_rules(routes));
        egress.extend(self.allowed(Direction::Egress));
        egress.push(refuse(self.isolated(Direction::Egress), everything()));

        let mut ingress = vec![refuse(everything(), unknown), pass(between(host, everything()))];
        ingress.extend(self.allowed(Direction::Ingress));
        ingress.push(refuse(everything(), self.isolated(Direction::Ingress)));

        for rules in [&mut egress, &mut ingress] {
            rules.retain(|rule| !rule.traffic.clients.is_empty() && !rule.traffic.servers.is_empty());
        }
        Firewall { egress, ingress }
    }

    /// All that a cluster with no policy needs.
    pub fn for_listeners(&self, routes: &RouteTable) -> Firewall {
        Firewall { egress: self.listener_rules(routes), ingress: Vec::new() }
    }

    fn isolated(&self, direction: Direction) -> AddressSet {
        let selecting = self.all.iter().filter(|policy| policy.direction == direction);
        AddressSet::union(selecting.map(|policy| policy.selected.clone()))
    }

    /// What the policies allow, and what none can deny: the traffic between a Pod and its own node.
    fn allowed(&self, direction: Direction) -> impl Iterator<Item = Rule> {
        let mut by_node = BTreeMap::<Ipv4Addr, Vec<Ipv4Addr>>::new();
        for (&pod, &node) in self.node_of.iter().filter(|(pod, _)| self.selecting.contains_key(&(direction, **pod))) {
            by_node.entry(node).or_default().push(pod);
        }
        let with_own_node = by_node.into_iter().map(move |(node, pods)| {
            let (node, pods) = (AddressSet::from_iter([node]), AddressSet::from_iter(pods));
            if direction == Direction::Egress { between(pods, node) } else { between(node, pods) }
        });
        let policies = self.all.iter().filter(move |policy| policy.direction == direction);
        with_own_node.chain(policies.flat_map(|policy| policy.allowed.clone())).map(pass)
    }

    /// Listeners on the same port that refuse the same clients share their rules.
    fn listener_rules(&self, routes: &RouteTable) -> Vec<Rule> {
        let host_ports = self.host_ports.iter().map(|(listener, route)| (listener, route));
        // A client that is isolated for egress needs a verdict at every listener. Others are refused at few.
        let isolated =
            AddressSet::from_iter(self.isolated(Direction::Egress).addresses().filter(|&it| self.clients.contains(it)));
        let listeners = match isolated.is_empty() {
            true => routes.partial_or_leading_to(self.isolated(Direction::Ingress).addresses()),
            false => routes.listeners().collect(),
        };
        let mut groups = BTreeMap::<_, Vec<Ipv4Addr>>::new();
        for (&Listener { address, protocol }, route) in listeners.into_iter().chain(host_ports) {
            // An external IP cannot take a Pod's address.
            if let IpAddr::V4(ip) = address.ip()
                && !CONTAINER_PODS.contains(&ip)
                && let Target::Forward(forwarding) = &route.target
            {
                let is_isolated = |backend: SocketAddr| matches!(backend.ip(), IpAddr::V4(it) if self.selecting.contains_key(&(Direction::Ingress, it)));
                let may_refuse_any = route.is_partial() || route.all_backends().any(is_isolated);
                let refused =
                    self.refused_by(forwarding, protocol, if may_refuse_any { &self.clients } else { &isolated });
                groups.entry((protocol, address.port(), refused)).or_default().push(ip);
            }
        }
        let rules = groups.into_iter().flat_map(|((protocol, port, refused), addresses)| {
            let (servers, ports) = (AddressSet::from_iter(addresses), Some((protocol, port..=port)));
            let traffic = |clients| Traffic { clients, servers: servers.clone(), ports: ports.clone() };
            [Rule { traffic: traffic(refused), verdict: Verdict::Refuse }, pass(traffic(isolated.clone()))]
        });
        rules.filter(|rule| !rule.traffic.clients.is_empty()).collect()
    }

    /// Those of `clients` that may reach none of the backends that their node has.
    fn refused_by(&self, forwarding: &Forwarding, protocol: Protocol, clients: &AddressSet) -> AddressSet {
        let is_refused = |client: &Ipv4Addr| {
            let own_node = self.node_of.get(client).unwrap_or(client);
            let on_node = forwarding.on_nodes.iter().find(|(node, _)| node.address == *own_node);
            let mut backends = on_node.map_or(&forwarding.backends, |(_, backends)| backends).iter();
            backends.all(|&address| self.denying((*client).into(), Listener { address, protocol }).is_some())
        };
        clients.addresses().filter(is_refused).collect()
    }
}

pub(super) fn host_ports(pods: &Pods<'_>, node_of: &BTreeMap<Ipv4Addr, Ipv4Addr>) -> Vec<(Listener, Route)> {
    let mut all = Vec::new();
    for (pod, object) in pods.all().filter(|(pod, object)| object.pod().has_host_ports && CONTAINER_PODS.contains(pod))
    {
        let route = |port: &ContainerPort| {
            let address = (*node_of.get(&pod)?, port_number(port.host_port)?).into();
            let listener = Listener { address, protocol: Protocol::named(&port.protocol) };
            Some((listener, Route::to((pod, port_number(port.container_port)?).into())))
        };
        all.extend(Pod::read(object).serving_containers().flat_map(|container| &container.ports).filter_map(route));
    }
    all
}

fn between(clients: AddressSet, servers: AddressSet) -> Traffic {
    Traffic { clients, servers, ports: None }
}

fn pass(traffic: Traffic) -> Rule {
    Rule { traffic, verdict: Verdict::Pass }
}

fn refuse(clients: AddressSet, servers: AddressSet) -> Rule {
    Rule { traffic: between(clients, servers), verdict: Verdict::Refuse }
}
