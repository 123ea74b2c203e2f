//! Index terms for the ports that Pods take on their nodes. Two such ports conflict if they have the same number and
//! protocol, and either the same address or one of them has every address.

use crate::api::{ContainerPort, Pod};

const EVERY_ADDRESS: &str = "0.0.0.0";
/// Every holder of a port also has a term with this in the place of its address.
const ANY_ADDRESS: &str = "any";

/// The terms that a Pod has while it is on a node.
pub fn held(pod: &Pod, node: &str) -> Vec<String> {
    let mut terms =
        Vec::from_iter(ports(pod).flat_map(|port| [address(port), ANY_ADDRESS].map(|at| term(node, port, at))));
    terms.sort();
    terms.dedup();
    terms
}

/// The terms of the Pods that would keep this one off a node, each with the number of the port.
pub fn conflicting<'a>(pod: &'a Pod, node: &'a str) -> impl Iterator<Item = (i32, String)> {
    ports(pod).flat_map(move |port| {
        let addresses =
            if address(port) == EVERY_ADDRESS { vec![ANY_ADDRESS] } else { vec![address(port), EVERY_ADDRESS] };
        addresses.into_iter().map(move |at| (port.host_port, term(node, port, at)))
    })
}

fn ports(pod: &Pod) -> impl Iterator<Item = &ContainerPort> {
    pod.serving_containers().flat_map(|container| &container.ports).filter(|port| port.host_port > 0)
}

fn address(port: &ContainerPort) -> &str {
    if port.host_ip.is_empty() { EVERY_ADDRESS } else { &port.host_ip }
}

fn term(node: &str, port: &ContainerPort, address: &str) -> String {
    format!("host port {node} {}/{} {address}", port.host_port, port.protocol)
}
