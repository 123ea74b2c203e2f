//! Turns a NetworkPolicy's selectors and named ports into the addresses and numbers that they stand for now.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;
use kicksled_model::Object;
use kicksled_model::api::{
    self, IPBlock, IntOrString, Json, Namespace, NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort, Pod, port_number,
};
use kicksled_model::selector::LabelSelector;
use kicksled_store::{Key, Prefix};
use serde_json::json;

use super::{AddressSet, Direction, HUB, Policy, Traffic};
use crate::{NodeAddress, Protocol, Snapshot};

/// The Pods that a selector can find.
pub(super) struct Pods<'a> {
    snapshot: &'a Snapshot,
    by_namespace: BTreeMap<&'a str, Vec<(Ipv4Addr, &'a Object)>>,
}

/// Policies allow DNS by selecting CoreDNS's Pods. Here the hub answers instead, so it is given their labels and ports.
pub(super) fn name_server_pod() -> Option<Object> {
    let port = |name, protocol| json!({"name": name, "containerPort": 53, "protocol": protocol});
    let pod = json!({
        "metadata": {"uid": "kube-dns", "labels": {"k8s-app": "kube-dns"}},
        "spec": {"containers": [{"ports": [port("dns", "UDP"), port("dns-tcp", "TCP")]}]},
    });
    Object::from_tree(pod).ok()
}

impl<'a> Pods<'a> {
    /// A Pod that has finished no longer has its address. One with `hostNetwork` cannot be told from its node.
    pub(super) fn of(snapshot: &'a Snapshot, nodes: &[NodeAddress], name_server: Option<&'a Object>) -> Self {
        let nodes = AddressSet::from_iter(nodes.iter().map(|node| node.address));
        let mut by_namespace = BTreeMap::from([("kube-system", Vec::from_iter(name_server.map(|pod| (HUB, pod))))]);
        for entry in snapshot.under(&Prefix::collection(Pod::COLLECTION)) {
            let pod = entry.value.pod();
            if let Some(address) = pod.address.filter(|&address| !pod.is_finished && !nodes.contains(address)) {
                by_namespace.entry(entry.key.scope()).or_default().push((address, &entry.value));
            }
        }
        Self { snapshot, by_namespace }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (Ipv4Addr, &'a Object)> {
        self.by_namespace.values().flatten().copied()
    }

    /// One for each of its `policyTypes`.
    pub(super) fn resolve(&self, key: &Key, NetworkPolicy { spec, .. }: &NetworkPolicy) -> Vec<Policy> {
        let selected = self.selected(key.scope(), &spec.pod_selector).without(AddressSet::from_iter([HUB]));
        let peers = |peers: &[NetworkPolicyPeer]| match peers {
            [] => AddressSet::everything(),
            _ => AddressSet::union(peers.iter().map(|peer| self.peer(key.scope(), peer))),
        };
        let ingress = spec.ingress.iter().flat_map(|it| self.traffic(peers(&it.from), selected.clone(), &it.ports));
        let egress = spec.egress.iter().flat_map(|it| self.traffic(selected.clone(), peers(&it.to), &it.ports));
        let policy = |direction, allowed| Policy { key: key.clone(), direction, selected: selected.clone(), allowed };
        let applies_to = |name: &str| !selected.is_empty() && spec.policy_types.iter().any(|it| it == name);
        let ingress = applies_to("Ingress").then(|| policy(Direction::Ingress, ingress.collect()));
        let egress = applies_to("Egress").then(|| policy(Direction::Egress, egress.collect()));
        ingress.into_iter().chain(egress).collect()
    }

    fn selected(&self, namespace: &str, selector: &api::LabelSelector) -> AddressSet {
        let is_selected = matcher(selector);
        let pods = self.by_namespace.get(namespace).into_iter().flatten();
        pods.filter(|(_, pod)| is_selected(pod)).map(|&(address, _)| address).collect()
    }

    fn peer(&self, own_namespace: &str, peer: &NetworkPolicyPeer) -> AddressSet {
        let pod_selector = peer.pod_selector.clone().unwrap_or_default();
        match (&peer.ip_block, &peer.namespace_selector) {
            (Some(block), _) => addresses_in(block).unwrap_or_default(),
            (None, None) => self.selected(own_namespace, &pod_selector),
            (None, Some(selector)) => {
                let is_selected = matcher(selector);
                let namespaces = self.snapshot.under(&Prefix::collection(Namespace::COLLECTION));
                let namespaces = namespaces.filter(|entry| is_selected(&entry.value));
                AddressSet::union(namespaces.map(|entry| self.selected(entry.key.name(), &pod_selector)))
            }
        }
    }

    /// What one rule allows.
    fn traffic(&self, clients: AddressSet, servers: AddressSet, ports: &[NetworkPolicyPort]) -> Vec<Traffic> {
        let mut all = Vec::new();
        for port in ports {
            for (servers, numbers) in self.ports_at(&servers, port) {
                all.push(Traffic {
                    clients: clients.clone(),
                    servers,
                    ports: Some((Protocol::named(&port.protocol), numbers)),
                });
            }
        }
        all.extend(ports.is_empty().then_some(Traffic { clients, servers, ports: None }));
        all
    }

    /// A name may stand for another number in each Pod.
    fn ports_at(&self, servers: &AddressSet, port: &NetworkPolicyPort) -> Vec<(AddressSet, RangeInclusive<u16>)> {
        match &port.port {
            None => vec![(servers.clone(), 0..=u16::MAX)],
            Some(IntOrString::Int(first)) => {
                let bounds = port_number(*first).zip(port_number(port.end_port.unwrap_or(*first)));
                Vec::from_iter(bounds.map(|(first, last)| (servers.clone(), first..=last)))
            }
            Some(IntOrString::String(name)) => {
                let mut by_number = BTreeMap::<u16, Vec<Ipv4Addr>>::new();
                for (address, pod) in self.all().filter(|&(address, _)| servers.contains(address)) {
                    if let Some(number) = pod.pod().port_named(name, &port.protocol).and_then(port_number) {
                        by_number.entry(number).or_default().push(address);
                    }
                }
                by_number.into_iter().map(|(number, pods)| (AddressSet::from_iter(pods), number..=number)).collect()
            }
        }
    }
}

fn matcher(selector: &api::LabelSelector) -> impl Fn(&Object) -> bool + use<> {
    let selector = LabelSelector::from_field(&selector.to_json());
    move |object| selector.as_ref().is_some_and(|selector| selector.matches(|key| object.label(key)))
}

/// `None` for a block of IPv6, and for one that cannot be read. Neither allows anything.
fn addresses_in(block: &IPBlock) -> Option<AddressSet> {
    let parse = |text: &String| text.parse::<Ipv4Net>().ok().map(AddressSet::from);
    let exceptions = block.except.iter().map(parse).collect::<Option<Vec<_>>>()?;
    Some(parse(&block.cidr)?.without(AddressSet::union(exceptions)))
}
