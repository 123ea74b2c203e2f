//! Connects the API server to webhooks and extension API servers, through the cluster's own Services and the proxy's dialer.

use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::body::Body;
use axum::http::{Request, Response};
use futures_util::future::BoxFuture;
use kicksled_apiserver::{Connection, Destination, ExtensionNetwork, Network, Unreached};
use kicksled_controllers::{Nodes, PodRuntime, selected};
use kicksled_model::Object;
use kicksled_model::api::{ContainerStatus, Pod, Resource, Service};
use kicksled_proxy::{Dialer, MAX_ALIASES, gateway};
use kicksled_store::{Key, Store};

const WORKAROUND: &str = "start kicksled with --skip-simulated-webhooks to pass such webhooks over, \
                         or put a real program behind the Service with `kicksled swap`";

type Addresses = Result<Vec<SocketAddr>, Unreached>;

pub(super) struct Webhooks {
    pub store: Store<Object>,
    pub dialer: Dialer,
    pub nodes: Nodes,
    pub skips_simulated: bool,
}

impl Network for Webhooks {
    fn connect<'a>(&'a self, to: &'a Destination) -> BoxFuture<'a, Result<Box<dyn Connection>, Unreached>> {
        Box::pin(async move {
            let mut failures = Vec::new();
            for address in self.addresses(to, MAX_ALIASES)? {
                match self.dialer.connect(address, Ipv4Addr::LOCALHOST.into()).await {
                    Ok(connection) => return Ok(Box::new(connection) as _),
                    Err(error) => {
                        failures.push(format!("dial tcp {address}: connect: {}", error.to_string().to_lowercase()))
                    }
                }
            }
            Err(Unreached::Because(failures.join("; ")))
        })
    }
}

impl ExtensionNetwork for Webhooks {
    fn forward(
        &self,
        request: Request<Body>,
        to: Box<dyn Connection>,
    ) -> BoxFuture<'_, Result<Response<Body>, axum::Error>> {
        Box::pin(async { Ok(gateway::forward(request, to).await.map_err(axum::Error::new)?.map(Body::new)) })
    }

    fn is_simulated(&self, to: &Destination, if_empty: bool) -> bool {
        let Destination::Service { namespace, name, .. } = to else { return false };
        let (snapshot, key) = (self.store.snapshot(), Key::new(Service::COLLECTION, namespace, name));
        let Some(service) = snapshot.get(&key).map(|entry| Service::read(&entry.value)) else { return if_empty };
        let pods = selected(&snapshot, &key, &service);
        (if_empty || !pods.is_empty())
            && pods.iter().all(|pod| self.nodes.runtime_of(&Pod::read(&pod.value)) == PodRuntime::Simulated)
            && self.addresses(to, MAX_ALIASES).is_err()
    }
}

impl Webhooks {
    /// No name is looked up outside the cluster, since a manifest could then cause traffic to leave the machine.
    fn addresses(&self, to: &Destination, aliases_left: usize) -> Addresses {
        let (host, port) = match to {
            Destination::Service { namespace, name, port } => return self.behind(namespace, name, *port, aliases_left),
            Destination::Host { host, port } => (host.trim_end_matches('.'), *port),
        };
        match (host.parse::<IpAddr>(), &Vec::from_iter(host.trim_end_matches(".cluster.local").split('.'))[..]) {
            (Ok(ip), _) => Ok(vec![(ip, port).into()]),
            (_, [.., "localhost"]) => Ok(vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]),
            (_, [name, namespace, "svc"]) => self.behind(namespace, name, port, aliases_left),
            _ => Err(Unreached::Because(format!(
                "kicksled looks up no name such as {host:?}; use localhost, a Service, or an address that it may dial"
            ))),
        }
    }

    /// A Service's real endpoints, in random order. The errors begin with upstream's phrases.
    fn behind(&self, namespace: &str, name: &str, port: u16, aliases_left: usize) -> Addresses {
        let (snapshot, key) = (self.store.snapshot(), Key::new(Service::COLLECTION, namespace, name));
        let missing = || Unreached::Because(format!("service {name:?} not found in the namespace {namespace}"));
        let service = Service::read(&snapshot.get(&key).ok_or_else(missing)?.value);
        // An ExternalName stands for a host, at the same port. The gateway follows those under `cluster.local`.
        let alias = service.spec.external_name.trim_end_matches('.');
        if service.spec.r#type == "ExternalName" && !alias.ends_with(".cluster.local") && aliases_left > 0 {
            return self.addresses(&Destination::Host { host: alias.to_owned(), port }, aliases_left - 1);
        }
        let backends = gateway::backends(&snapshot, &key, Some(&port.to_string()));
        let mut real =
            Vec::from_iter(backends.iter().flatten().copied().filter(|it| !self.dialer.is_stand_in(it.ip())));
        if !real.is_empty() {
            fastrand::shuffle(&mut real);
            return Ok(real);
        }
        let none = |why: &dyn Display| format!("no endpoints available for service {name:?}: {why}");
        let pods = selected(&snapshot, &key, &service).into_iter().map(|entry| Pod::read(&entry.value));
        let pods = Vec::from_iter(pods.filter(|pod| !pod.is_finished()));
        if let Some(pod) = pods.iter().find(|pod| self.nodes.runtime_of(pod) != PodRuntime::Simulated) {
            let why = waiting_container(pod).or(backends.err().map(|why| why.to_string()));
            return Err(Unreached::Because(none(&why.unwrap_or_else(|| "only simulated Pods are ready".to_owned()))));
        }
        let would_be_simulated = !pods.is_empty() || self.nodes.default_runtime == PodRuntime::Simulated;
        let why = match backends {
            Err(why) if !service.selects_pods() || !would_be_simulated => return Err(Unreached::Because(none(&why))),
            // An add-on's Pods may never become ready here: they wait for a certificate that only a real one would issue.
            Err(why) => format!("{}. If its Pods are simulated", none(&why)),
            Ok(_) => {
                format!("the Service {namespace}/{name} leads to a simulated Pod, whose image does not run. To go on")
            }
        };
        Err(if self.skips_simulated { Unreached::Skipped } else { Unreached::Because(format!("{why}, {WORKAROUND}")) })
    }
}

/// What keeps a Pod from running, if its status says.
fn waiting_container(pod: &Pod) -> Option<String> {
    let statuses = pod.container_statuses();
    let (reason, message) =
        statuses.iter().map(ContainerStatus::waiting_for).find(|(_, message)| !message.is_empty())?;
    Some(format!("its Pod {} waits: {reason}: {message}", pod.metadata.name))
}
