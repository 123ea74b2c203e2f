//! What is often asked of a Service, of the ranges and records of its address, and of an Ingress backend that names it.

use std::fmt;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kicksled_store::Key;

use super::{
    EndpointPort, IPAddress, IngressBackend, IngressServiceBackend, IntOrString, Service, ServiceCIDR, ServicePort,
    port_number, write_port,
};

impl ServicePort {
    /// Whether the endpoints' port has this one's name and protocol.
    pub fn pairs_with(&self, port: &EndpointPort) -> bool {
        port.name == self.name && port.protocol == self.protocol
    }

    /// The number to suggest for a backend: the target's or, where that is a name, the port's own.
    pub fn likely_target(&self) -> i32 {
        if let IntOrString::Int(number) = self.target_port { number } else { self.port }
    }
}

/// As in `80/TCP (http)`.
impl fmt::Display for ServicePort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_port(f, self.port, &self.protocol, &self.name)
    }
}

impl Service {
    /// `None` for a headless or an ExternalName Service.
    pub fn cluster_ip(&self) -> Option<Ipv4Addr> {
        self.spec.cluster_ip.parse().ok()
    }

    pub fn is_headless(&self) -> bool {
        self.spec.cluster_ip == "None"
    }

    /// Whether its endpoints come from Pods. Otherwise the user writes them.
    pub fn selects_pods(&self) -> bool {
        !self.spec.selector.is_empty() && self.spec.r#type != "ExternalName"
    }

    /// Every port that it holds on the nodes, the health check's included.
    pub fn node_ports(&self) -> impl Iterator<Item = u16> {
        let ports = self.spec.ports.iter().map(|port| port.node_port);
        ports.chain([self.spec.health_check_node_port]).filter_map(port_number)
    }

    /// For how many seconds a client sticks to its backend, under ClientIP affinity.
    pub fn affinity_seconds(&self) -> Option<u64> {
        self.spec.session_affinity_config.client_ip.as_ref().and_then(|config| config.timeout_seconds?.try_into().ok())
    }

    pub fn has_load_balancer(&self) -> bool {
        !self.status.load_balancer.ingress.is_empty()
    }

    pub fn load_balancer_ips(&self) -> impl Iterator<Item = &str> {
        self.status.load_balancer.ingress.iter().map(|ingress| &*ingress.ip).filter(|ip| !ip.is_empty())
    }

    /// Those that the node answers at. At the others, a load balancer is itself a proxy to the node ports.
    pub fn load_balancer_vips(&self) -> impl Iterator<Item = &str> {
        let all = self.status.load_balancer.ingress.iter();
        all.filter(|ingress| ingress.ip_mode != "Proxy").map(|ingress| &*ingress.ip).filter(|ip| !ip.is_empty())
    }
}

impl ServiceCIDR {
    /// The name of the one that shows the cluster's own range.
    pub const DEFAULT: &str = "kubernetes";

    pub fn ipv4_range(&self) -> Option<Ipv4Net> {
        self.spec.cidrs.iter().find_map(|range| range.parse().ok()).map(|range: Ipv4Net| range.trunc())
    }

    /// Whether new Services may get its addresses. As upstream, it need not wait for its `Ready` condition.
    pub fn is_open(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
            && self.status.conditions.get("Ready").is_none_or(|ready| ready.status == "True")
    }
}

impl IPAddress {
    /// The label of those that show a Service's ClusterIP, and its value.
    pub const FOR_SERVICE: (&str, &str) = ("ipaddress.kubernetes.io/managed-by", "ipallocator.k8s.io");

    pub fn key(address: Ipv4Addr) -> Key {
        Key::new(Self::COLLECTION, "", &address.to_string())
    }

    /// Whether it only shows a Service's ClusterIP. Any other reserves its address.
    pub fn is_for_service(&self) -> bool {
        self.metadata.labels.get(Self::FOR_SERVICE.0).is_some_and(|manager| manager == Self::FOR_SERVICE.1)
    }
}

impl IngressBackend {
    /// The Service's name, and its port's name or number. `None` if the backend is some other resource.
    pub fn service(&self) -> Option<(&str, String)> {
        let IngressServiceBackend { name, port } = self.service.as_ref()?;
        Some((name, if port.name.is_empty() { port.number.to_string() } else { port.name.clone() }))
    }
}
