//! What is running, and the URL at which each Service works. `up` prints a part of it, and `status` all.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use kicksled_controllers::{KubernetesService, PodRuntime, ProxyProblems};
use kicksled_explain::{Explainer, answer, gateway_url};
use kicksled_model::api::{Ingress, Pod, Resource, Service, ServicePort, port_number};
use kicksled_model::{Object, index};
use kicksled_store::{Entry, Prefix, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Runtime;

pub(crate) const PATH: &str = "/kicksled/v1/status";
/// Apart from the status, which people paste into reports.
pub(crate) const DASHBOARD_PATH: &str = "/kicksled/v1/dashboard";

#[derive(Serialize, Deserialize)]
pub(crate) struct Overview {
    pub api: SocketAddrV4,
    pub gateway: Option<SocketAddrV4>,
    pub dns: Option<SocketAddrV4>,
    /// Of the Pods whose class names none.
    pub runtime: Runtime,
    pub nodes: Vec<NodeLine>,
    /// How many there are, by a description such as `simulated, ready`.
    pub pods: BTreeMap<String, usize>,
    pub services: Vec<ServiceLine>,
    pub ingresses: Vec<IngressLine>,
    pub faults: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NodeLine {
    pub name: String,
    pub address: Ipv4Addr,
    pub pods: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ServiceLine {
    /// With its namespace in front.
    pub name: String,
    pub ports: Vec<PortLine>,
    /// What the proxy could not do for it.
    pub problems: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PortLine {
    pub port: i32,
    pub protocol: String,
    /// Through the gateway, for a TCP port.
    pub url: Option<String>,
    /// On the ClusterIP, if that has opened.
    pub address: Option<SocketAddr>,
    /// How many take its traffic, for a TCP port.
    pub backends: Option<usize>,
    /// Whether its backend is the program of a `kicksled swap`.
    pub swapped: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct IngressLine {
    pub name: String,
    pub hosts: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct StatusReporter {
    pub(super) explainer: Arc<Explainer>,
    pub(super) api: SocketAddrV4,
    /// These three are there unless the proxy is switched off.
    pub(crate) gateway: Option<SocketAddrV4>,
    pub(crate) dns: Option<SocketAddrV4>,
    pub(super) problems: Option<Arc<ProxyProblems>>,
    /// Its link, with the token.
    pub(crate) dashboard: String,
}

impl StatusReporter {
    pub(super) fn routes(self) -> Router {
        let link = serde_json::json!({"url": self.dashboard});
        Router::new()
            .route(DASHBOARD_PATH, get(async move || answer(&link)))
            .route(PATH, get(async move || answer(&self.overview())))
    }

    fn overview(&self) -> Overview {
        let (cluster, all_pods) = (self.explainer.api.store.snapshot(), Prefix::collection(Pod::COLLECTION));
        let mut pods = BTreeMap::new();
        for pod in cluster.under(&all_pods) {
            *pods.entry(self.describe(pod)).or_default() += 1;
        }
        let nodes = self.explainer.nodes.list.iter().map(|node| NodeLine {
            name: node.name.clone(),
            address: node.address,
            pods: cluster.with(&all_pods, &index::on_node(&node.name)).count(),
        });
        let ingresses = cluster.under(&Prefix::collection(Ingress::COLLECTION)).map(|entry| {
            let rules = Ingress::read(&entry.value).spec.rules.into_iter();
            let hosts = rules.map(|rule| if rule.host.is_empty() { "localhost".to_owned() } else { rule.host });
            IngressLine { name: full_name(entry), hosts: hosts.collect() }
        });
        Overview {
            api: self.api,
            gateway: self.gateway,
            dns: self.dns,
            runtime: self.runtime(),
            nodes: nodes.collect(),
            services: self.services(usize::MAX),
            ingresses: ingresses.collect(),
            faults: self.explainer.api.faults.list().iter().map(|fault| serde_json::json!(fault)).collect(),
            pods,
        }
    }

    pub(crate) fn runtime(&self) -> Runtime {
        Runtime::new(self.explainer.nodes.default_runtime == PodRuntime::Container)
    }

    fn describe(&self, entry: &Entry<Object>) -> String {
        let pod = Pod::read(&entry.value);
        let sort = match self.explainer.nodes.of(entry) {
            None if pod.spec.node_name.is_empty() => return "not scheduled".to_owned(),
            None => return "on other nodes".to_owned(),
            Some(_) => self.explainer.nodes.runtime_of(&pod).adjective(),
        };
        let state = match pod.is_ready() {
            _ if pod.is_finished() => "finished",
            true => "ready",
            false => "not ready",
        };
        format!("{sort}, {state}")
    }

    /// The namespaces in which Pods wait to run processes, and may not.
    pub(crate) fn disallowed_namespaces(&self) -> BTreeSet<String> {
        let cluster = self.explainer.api.store.snapshot();
        let nodes = &self.explainer.nodes;
        let unready = cluster.under(&Prefix::collection(Pod::COLLECTION)).filter(|entry| {
            let pod = entry.value.pod();
            !pod.is_ready && !pod.is_finished && !nodes.allows_processes_in(entry.key.scope())
        });
        unready
            .filter(|entry| nodes.runtime_of(&Pod::read(&entry.value)) == PodRuntime::Process)
            .map(|it| it.key.scope().to_owned())
            .collect()
    }

    /// The first `limit` of the users' Services.
    pub(crate) fn services(&self, limit: usize) -> Vec<ServiceLine> {
        let cluster = self.explainer.api.store.snapshot();
        let all = cluster.under(&Prefix::collection(Service::COLLECTION));
        let users = all.filter(|entry| entry.key != KubernetesService::key());
        users.take(limit).map(|entry| self.service(&cluster, entry)).collect()
    }

    pub(super) fn service(&self, cluster: &Snapshot<Object>, entry: &Entry<Object>) -> ServiceLine {
        let (service, key) = (Service::read(&entry.value), &entry.key);
        let problems = self.problems.as_ref().map(|problems| problems.of(key));
        let is_open = |address: &SocketAddr| {
            problems.as_ref().is_some_and(|all| all.iter().all(|problem| problem.address != Some(*address)))
        };
        let swaps = kicksled_proxy::swapped_ports(cluster, key);
        let is_swapped = |port: &ServicePort| swaps.iter().any(|swap| port.pairs_with(swap));
        let declared = service.spec.ports.iter().map(|port| (port.port, &*port.protocol, is_swapped(port)));
        // A headless Service or an ExternalName needs no ports, and the gateway then tries the usual one.
        let usual = service.spec.ports.is_empty().then_some((80, "TCP", false));
        let ports = declared.chain(usual).map(|(number, protocol, swapped)| {
            let is_tcp = protocol == "TCP";
            let backends = || kicksled_proxy::gateway::backends(cluster, key, Some(&number.to_string()));
            PortLine {
                port: number,
                protocol: protocol.to_owned(),
                url: self.gateway.filter(|_| is_tcp).map(|gateway| gateway_url(gateway, key, &service, number)),
                address: service.cluster_ip().zip(port_number(number)).map(SocketAddr::from).filter(is_open),
                backends: is_tcp.then(|| backends().map_or(0, |backends| backends.len())),
                swapped,
            }
        });
        let ports = ports.collect();
        // A low port that did not open is not reported, since the gateway serves it.
        let reported = problems.into_iter().flatten().filter(|it| it.address.is_none_or(|at| at.port() >= 1024));
        ServiceLine { name: full_name(entry), ports, problems: reported.map(|problem| problem.message).collect() }
    }
}

fn full_name(entry: &Entry<Object>) -> String {
    format!("{}/{}", entry.key.scope(), entry.key.name())
}
