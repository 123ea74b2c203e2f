//! The controllers: pure functions from the cluster as it is to the writes that it needs.
//!
//! A [`Controller`] says which keys an object concerns, and plans one key from one snapshot. It keeps no copy of the
//! world and never sees an event, so there is nothing that it could miss or get in the wrong order: a change is only
//! a hint to look again. One [`Runner`] does the rest for all of them, which is the queue, the writing and the retries.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

mod addresses;
mod admission;
mod aggregation;
mod controller;
mod csr_signing;
mod definitions;
mod driver;
mod endpoints;
mod event_expiry;
mod events;
mod furnishing;
mod garbage;
mod ingress_status;
mod kubernetes_service;
mod load_balancer;
mod namespace;
mod node;
mod protection;
mod proxy_problems;
mod runner;
mod volumes;
mod workloads;

use std::net::SocketAddrV4;
use std::path::PathBuf;
use std::sync::Arc;

use ipnet::Ipv4Net;
use kicksled_apiserver::Catalog;
use kicksled_model::conditions;

pub use aggregation::RoleAggregation;
pub use controller::{Controller, Plan, Refused};
pub use csr_signing::CsrSigning;
pub use definitions::Definitions;
pub use driver::run;
pub use endpoints::{
    Edit, Endpoints, Mistake, PortOf, SKIP_MIRROR_LABEL, ServiceWarnings, labelled_slices, pods_labelled, selected,
    services_selecting,
};
pub use kubernetes_service::KubernetesService;
pub use node::{ContainerStatus, Containers, Node, Nodes, Obstacle, Processes, obstacles};
pub use proxy_problems::{Problem, ProxyProblems};
pub use runner::{Job, Runner, owed};

type Snapshot = kicksled_store::Snapshot<kicksled_model::Object>;
type Entry = kicksled_store::Entry<kicksled_model::Object>;

/// What the controllers must know of their cluster.
pub struct Settings {
    pub nodes: Nodes,
    pub services: Ipv4Net,
    pub load_balancers: Ipv4Net,
    pub catalog: Catalog,
    /// Where the API listens.
    pub api: SocketAddrV4,
    /// Where the gateway listens.
    pub gateway: SocketAddrV4,
    /// The folder that holds one for each provisioned volume.
    pub volumes: PathBuf,
    /// The certificate that the API's own is signed with, as PEM.
    pub authority: String,
    /// No workload makes a Pod in a cluster that has this many.
    pub most_pods: usize,
}

impl Settings {
    /// As many as upstream promises to handle.
    pub const MOST_PODS: usize = 150_000;
}

/// The controllers of workloads, storage and the Service pipeline, which follow the log alone. Clusters and the simulation both run this list.
pub fn all(settings: &Settings) -> Vec<Arc<dyn Controller>> {
    let mut all: Vec<Arc<dyn Controller>> = vec![
        Arc::new(Endpoints),
        Arc::new(endpoints::EndpointSlices),
        Arc::new(endpoints::Mirroring),
        Arc::new(node::Registration(settings.nodes.clone())),
        Arc::new(node::Scheduler(settings.nodes.clone())),
        Arc::new(node::Kubelet(settings.nodes.clone())),
        Arc::new(load_balancer::LoadBalancers { range: settings.load_balancers }),
        Arc::new(ingress_status::IngressStatus { gateway: settings.gateway }),
        Arc::new(namespace::Namespaces { catalog: settings.catalog.clone() }),
        Arc::new(garbage::GarbageCollector { catalog: settings.catalog.clone() }),
        Arc::new(furnishing::DefaultServiceAccounts),
        Arc::new(furnishing::RootCaPublisher { certificate: settings.authority.clone() }),
        Arc::new(KubernetesService::new(settings.services, settings.api)),
        Arc::new(event_expiry::EventExpiry),
        Arc::new(protection::ClaimProtection),
        Arc::new(protection::VolumeProtection),
        Arc::new(volumes::Binder { folder: settings.volumes.clone() }),
        Arc::new(volumes::StandardClass),
    ];
    all.extend(workloads::all(settings));
    all
}
