//! A Service: a stable address, and a selector for the Pods behind it.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;

use serde::Deserialize;

use super::{EndpointPort, View, port_number, write_port};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    pub spec: ServiceSpec,
    status: ServiceStatus,
}

impl View for Service {
    const COLLECTION: &'static str = "services";
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    pub r#type: String,
    #[serde(rename = "clusterIP")]
    pub cluster_ip: String,
    #[serde(rename = "externalIPs")]
    pub external_ips: Vec<String>,
    pub external_name: String,
    pub ports: Vec<ServicePort>,
    pub selector: BTreeMap<String, String>,
    pub publish_not_ready_addresses: bool,
    pub internal_traffic_policy: String,
    pub external_traffic_policy: String,
    pub health_check_node_port: i32,
    pub load_balancer_class: Option<String>,
    pub load_balancer_source_ranges: Vec<String>,
    session_affinity_config: SessionAffinityConfig,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServicePort {
    pub name: String,
    pub protocol: String,
    pub app_protocol: Option<String>,
    pub port: i32,
    pub target_port: Option<TargetPort>,
    pub node_port: i32,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum TargetPort {
    Number(i32),
    /// The name of a container's port, whose number may differ from Pod to Pod.
    Name(String),
}

impl ServicePort {
    /// Whether the endpoints' port has this one's name and protocol.
    pub fn pairs_with(&self, port: &EndpointPort) -> bool {
        port.name == self.name && port.protocol == self.protocol
    }

    /// The number to suggest for a backend: the target's or, where that is a name, the port's own.
    pub fn likely_target(&self) -> i32 {
        if let Some(TargetPort::Number(number)) = self.target_port { number } else { self.port }
    }
}

/// As in `80/TCP (http)`.
impl fmt::Display for ServicePort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_port(f, self.port, &self.protocol, &self.name)
    }
}

/// A name is in quotes.
impl fmt::Display for TargetPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => write!(f, "{name:?}"),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
struct SessionAffinityConfig {
    #[serde(rename = "clientIP")]
    client_ip: Option<ClientIpConfig>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClientIpConfig {
    timeout_seconds: i32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServiceStatus {
    load_balancer: LoadBalancerStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct LoadBalancerStatus {
    ingress: Vec<LoadBalancerIngress>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LoadBalancerIngress {
    ip: Option<String>,
    ip_mode: Option<String>,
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
        self.spec.session_affinity_config.client_ip.as_ref().and_then(|config| config.timeout_seconds.try_into().ok())
    }

    pub fn has_load_balancer(&self) -> bool {
        !self.status.load_balancer.ingress.is_empty()
    }

    pub fn load_balancer_ips(&self) -> impl Iterator<Item = &str> {
        self.status.load_balancer.ingress.iter().filter_map(|ingress| ingress.ip.as_deref())
    }

    /// Those that the node answers at. At the others, a load balancer is itself a proxy to the node ports.
    pub fn load_balancer_vips(&self) -> impl Iterator<Item = &str> {
        let all = self.status.load_balancer.ingress.iter();
        all.filter(|ingress| ingress.ip_mode.as_deref() != Some("Proxy")).filter_map(|ingress| ingress.ip.as_deref())
    }
}
