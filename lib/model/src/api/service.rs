//! What is often asked of a Service, and of the Ingress backend that names one.

use std::fmt;
use std::net::Ipv4Addr;

use super::{
    EndpointPort, IngressBackend, IngressServiceBackend, IntOrString, Service, ServicePort, port_number, write_port,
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

impl IngressBackend {
    /// The Service's name, and its port's name or number. `None` if the backend is some other resource.
    pub fn service(&self) -> Option<(&str, String)> {
        let IngressServiceBackend { name, port } = self.service.as_ref()?;
        Some((name, if port.name.is_empty() { port.number.to_string() } else { port.name.clone() }))
    }
}
