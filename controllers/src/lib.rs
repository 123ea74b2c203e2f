//! The controllers: pure functions from the cluster as it is to the writes that it needs.
//!
//! A [`Controller`] says what it [watches](Watches), and plans one key from one snapshot. It keeps no copy of the
//! world and never sees an event, so there is nothing that it could miss or get in the wrong order: a change is only
//! a hint to look again. One [`Runner`] does the rest for all of them, which is the queue, the writing and the retries.
//!
//! That much is in `framework`. Every other folder holds controllers, with `testscripts` that show what each plans:
//!
//! | Folder | Its controllers manage |
//! |---|---|
//! | `endpoints` | the addresses behind a Service; a good place to start reading |
//! | `network` | where Services and Ingresses are reached |
//! | `workloads` | making Pods: Deployments, Jobs and the like |
//! | `scheduler` | placing Pods on nodes, and evicting them |
//! | `node` | the cluster's own nodes, and how their Pods do |
//! | `volumes` | claims and volumes |
//! | `quota` | what a namespace uses of its quotas |
//! | `lifecycle` | what comes and goes with an owner, a namespace or a definition |
//! | `access` | aggregated roles, client certificates and token Secrets |
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

mod access;
mod endpoints;
mod framework;
mod lifecycle;
mod network;
mod node;
mod quota;
mod scheduler;
mod volumes;
mod workloads;

use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;
use std::sync::Arc;

use ipnet::Ipv4Net;
use kicksled_apiserver::registry::Registry;

pub use access::Signer;
pub use endpoints::{
    Edit, EndpointsController, Mistake, PortOf, SKIP_MIRROR_LABEL, labelled_slices, pods_labelled, selected,
    services_selecting,
};
pub use framework::{Attempt, Controller, Plan, Refused, Runner, Watches, pending_writes, run, sleep_until};
pub use lifecycle::{AggregatedObjects, Aggregator, Definitions};
pub use network::{KubernetesService, Problem, ProxyProblems};
pub use node::{
    CONTAINER_PODS, CONTAINERS_UNAVAILABLE, DEBUGGER_DID_NOT_RUN, HUB_ADDRESS, Inputs, MAX_CONTAINER_PODS, Node, Nodes,
    Obstacle, PodReport, PodRuntime, ProcessPods, Reports, containers_unavailable, obstacles, pod_lifecycle,
};
pub use scheduler::claim_obstacle;

type Snapshot = kicksled_store::Snapshot<kicksled_model::Object>;
type Entry = kicksled_store::Entry<kicksled_model::Object>;

/// What the controllers must know of their cluster.
pub struct Settings {
    pub nodes: Nodes,
    pub services: Ipv4Net,
    pub load_balancers: Ipv4Net,
    /// The cluster's own, so that a plan can find out what it would say to a write.
    pub registry: Registry,
    /// Where the API listens.
    pub api: SocketAddrV4,
    /// Where the gateway listens.
    pub gateway: SocketAddrV4,
    /// The folder that holds one for each provisioned volume.
    pub volumes: PathBuf,
    /// The certificate that the API's own is signed with, as PEM.
    pub authority: String,
    /// The certificate that the API shows to extension API servers, as PEM.
    pub front_proxy: String,
    /// Where the aggregator posts what it has found in extension API servers.
    pub aggregated: AggregatedObjects,
    /// No workload makes a Pod in a cluster that has this many.
    pub max_pods: usize,
    pub signer: Arc<dyn Signer>,
    /// Where the proxy posts what it could not do.
    pub proxy_problems: ProxyProblems,
}

/// A made-up cluster with one node, for tests and for listing the controllers.
impl Default for Settings {
    fn default() -> Self {
        let range = |second| Ipv4Net::new_assert(Ipv4Addr::new(10, second, 0, 0), 16);
        Self {
            nodes: Nodes::new(vec![Node { name: "node".to_owned(), address: Ipv4Addr::LOCALHOST }], range(244)),
            services: range(96),
            load_balancers: range(97),
            registry: Registry::new(range(96)),
            api: SocketAddrV4::new(Ipv4Addr::LOCALHOST, 6443),
            gateway: SocketAddrV4::new(Ipv4Addr::LOCALHOST, 7080),
            volumes: "/volumes".into(),
            authority: "a certificate".to_owned(),
            front_proxy: "another certificate".to_owned(),
            aggregated: AggregatedObjects::default(),
            max_pods: Self::MAX_PODS,
            signer: Arc::new(access::FixedSigner),
            proxy_problems: ProxyProblems::default(),
        }
    }
}

impl Settings {
    /// As many as upstream promises to handle.
    pub const MAX_PODS: usize = 150_000;
}

/// Every controller. Clusters, `--controllers` and the simulation all use this list, so a new controller is registered
/// only here or, if it manages a workload, in `workloads::all`.
pub fn all(settings: &Settings) -> Vec<Arc<dyn Controller>> {
    let catalog = settings.registry.catalog();
    let mut all: Vec<Arc<dyn Controller>> = vec![
        Arc::new(EndpointsController),
        Arc::new(endpoints::EndpointSlices),
        Arc::new(endpoints::Mirroring),
        Arc::new(node::Registration(settings.nodes.clone())),
        Arc::new(scheduler::Scheduler(settings.nodes.clone())),
        Arc::new(scheduler::ConditionTaints),
        Arc::new(scheduler::TaintEviction),
        Arc::new(scheduler::PodCollector(settings.nodes.clone())),
        Arc::new(node::Kubelet(settings.nodes.clone())),
        Arc::new(network::LoadBalancers { range: settings.load_balancers }),
        Arc::new(network::IngressStatus { gateway: settings.gateway }),
        Arc::new(lifecycle::Namespaces { catalog: catalog.clone(), aggregated: settings.aggregated.clone() }),
        Arc::new(lifecycle::GarbageCollector { catalog: catalog.clone(), aggregated: settings.aggregated.clone() }),
        Arc::new(lifecycle::DefaultServiceAccounts),
        Arc::new(lifecycle::RootCaPublisher {
            certificate: settings.authority.clone(),
            front_proxy: settings.front_proxy.clone(),
        }),
        Arc::new(KubernetesService::new(settings.services, settings.api)),
        Arc::new(network::ServiceCidrs { default_range: settings.services }),
        Arc::new(network::IpAddresses),
        Arc::new(lifecycle::EventExpiry),
        Arc::new(volumes::ClaimProtection),
        Arc::new(volumes::VolumeProtection),
        Arc::new(volumes::Binder { folder: settings.volumes.clone() }),
        Arc::new(volumes::StandardClass),
        Arc::new(volumes::EphemeralVolumes),
        Arc::new(access::RoleAggregation),
        Arc::new(access::PolicyStatus(catalog.clone())),
        Arc::new(endpoints::ServiceWarnings(settings.nodes.clone())),
        Arc::new(access::CsrSigning(settings.signer.clone())),
        Arc::new(access::TokenSecrets { signer: settings.signer.clone(), authority: settings.authority.clone() }),
        Arc::new(quota::ResourceQuotas::new(catalog.clone())),
        Arc::new(Definitions(catalog.clone())),
        Arc::new(settings.proxy_problems.clone()),
    ];
    all.extend(workloads::all(settings));
    all
}
