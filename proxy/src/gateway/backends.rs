//! From something in the cluster and a port, to the addresses that can answer for it.

use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use kicksled_model::api::{Resource, Service, ServicePort, port_number};
use kicksled_store::Key;

use super::refusal::Refusal;
use crate::directory::{self, DOMAIN, MAX_ALIASES, Named};
use crate::{Affinity, Forwarding, Listener, Protocol, Snapshot, endpoints_of};

pub(super) const HTTP_PORT: u16 = 80;

/// Never empty.
pub(super) struct Backends {
    /// What they stand for, such as `the Service shop/web on port 80`.
    pub name: String,
    pub forwarding: Forwarding,
}

/// The addresses behind one of a Service's TCP ports, sorted, and at least one. `port` is a name or a number; without
/// it, the port is 80 or else the first. An ExternalName is followed within the cluster.
pub fn backends(
    snapshot: &Snapshot,
    service: &Key,
    port: Option<&str>,
) -> Result<Vec<SocketAddr>, impl Display + use<>> {
    Backends::of(snapshot, Named::Service(service.clone()), port).map(|found| found.forwarding.backends.to_vec())
}

/// The same, with the Service's affinity. It has no backends where that would be an error.
pub(crate) fn forwarding(snapshot: &Snapshot, service: &Key, port: u16) -> Forwarding {
    let found = Backends::of(snapshot, Named::Service(service.clone()), Some(&port.to_string()));
    found.map(|found| found.forwarding).unwrap_or_default()
}

impl Backends {
    /// An Ingress connects to an ExternalName's `targetPort`, as ingress-nginx does. For other clients the Service is
    /// only an alias in DNS, which cannot change a port.
    pub(super) fn of_ingress(snapshot: &Snapshot, key: Key, port: &str) -> Result<Self, Refusal> {
        let service = snapshot.get(&key).map(|entry| Service::read(&entry.value));
        let alias = service.as_ref().filter(|service| directory::alias(service).is_some());
        let target = alias.and_then(|alias| Some((alias, choose_port(alias, Some(port))?.likely_target())));
        let Some((alias, target)) = target else { return Self::of(snapshot, Named::Service(key), Some(port)) };
        Self::of(snapshot, follow(snapshot, &key, alias)?, Some(&target.to_string()))
    }

    pub(super) fn of(snapshot: &Snapshot, mut named: Named, port: Option<&str>) -> Result<Self, Refusal> {
        let (mut port, mut aliases) = (port.map(str::to_owned), Vec::new());
        loop {
            let key = match named {
                Named::Service(key) => key,
                Named::Hosts(hosts) => {
                    let port = port.map_or(Ok(HTTP_PORT), |port| port.parse());
                    let port = port.or(Err(Refusal::Malformed("a Pod's port must be a number")))?;
                    return Ok(Self::new("the Pod".into(), at_port(&hosts, port), None));
                }
            };
            let service = Service::read(&snapshot.get(&key).ok_or_else(|| Refusal::NoService(title(&key)))?.value);
            if directory::alias(&service).is_none() {
                return Self::of_service(snapshot, &key, &service, port.as_deref());
            }
            if aliases.len() == MAX_ALIASES {
                return Err(Refusal::Circle(title(&aliases[0])));
            }
            // A port's name means something only to the Service that gives it.
            port = choose_port(&service, port.as_deref()).map(|found| found.port.to_string()).or(port);
            named = follow(snapshot, &key, &service)?;
            aliases.push(key);
        }
    }

    fn of_service(snapshot: &Snapshot, key: &Key, service: &Service, wanted: Option<&str>) -> Result<Self, Refusal> {
        let (number, backends) = if let Some(port) = choose_port(service, wanted) {
            (port_number(port.port), endpoints_of(snapshot, key, service, port))
        } else if service.is_headless()
            && let Ok(port) = wanted.map_or(Ok(HTTP_PORT), str::parse)
        {
            // Its name stands for its Pods' own addresses, so any port of theirs will do.
            (Some(port), at_port(&directory::addresses_of(snapshot, key, service), port))
        } else {
            let wanted = wanted.map_or(HTTP_PORT.to_string(), str::to_owned);
            return Err(Refusal::NoPort { service: title(key), wanted, offered: offered(service) });
        };
        let number = number.filter(|_| !backends.is_empty()).ok_or_else(|| Refusal::NoEndpoint(title(key)))?;
        let affinity = service.cluster_ip().zip(service.affinity_seconds()).map(|(ip, seconds)| Affinity {
            port: Listener { address: (ip, number).into(), protocol: Protocol::Tcp },
            timeout: Duration::from_secs(seconds),
        });
        Ok(Self::new(format!("the Service {} on port {number}", title(key)), backends, affinity))
    }

    fn new(name: String, backends: Arc<[SocketAddr]>, affinity: Option<Affinity>) -> Self {
        Self { name, forwarding: Forwarding { backends, affinity, ..Forwarding::default() } }
    }
}

/// What an ExternalName stands for.
fn follow(snapshot: &Snapshot, key: &Key, alias: &Service) -> Result<Named, Refusal> {
    let target = directory::alias(alias).unwrap_or_default();
    let within = target.strip_suffix(&DOMAIN).and_then(|labels| directory::look_up(snapshot, labels));
    within.ok_or_else(|| Refusal::LeadsOutside { service: title(key), target: target.join(".") })
}

/// As in `shop/web`.
pub(super) fn title(key: &Key) -> String {
    format!("{}/{}", key.scope().escape_debug(), key.name().escape_debug())
}

fn at_port(hosts: &[Ipv4Addr], port: u16) -> Arc<[SocketAddr]> {
    hosts.iter().map(|&host| (host, port).into()).collect()
}

fn tcp_ports(service: &Service) -> impl Iterator<Item = &ServicePort> {
    service.spec.ports.iter().filter(|port| port.protocol == "TCP")
}

fn choose_port<'a>(service: &'a Service, wanted: Option<&str>) -> Option<&'a ServicePort> {
    let numbered = |number: u16| tcp_ports(service).find(|port| port.port == i32::from(number));
    match wanted {
        Some(wanted) => {
            wanted.parse().ok().and_then(numbered).or_else(|| tcp_ports(service).find(|it| it.name == wanted))
        }
        None => numbered(HTTP_PORT).or_else(|| tcp_ports(service).next()),
    }
}

fn offered(service: &Service) -> String {
    let describe = |port: &ServicePort| match &*port.name {
        "" => port.port.to_string(),
        name => format!("{} ({name})", port.port),
    };
    let ports: Vec<String> = tcp_ports(service).map(describe).collect();
    if ports.is_empty() { "none".into() } else { ports.join(", ") }
}
