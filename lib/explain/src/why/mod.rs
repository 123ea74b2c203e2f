//! Why a Service has no traffic.
//!
//! A connection needs eight links, each with a file here:
//!
//! ```text
//! service → selector → pods → readiness → ports → slices → listener → connection
//! ```
//!
//! Whether traffic flows is decided by the last alone, which makes real connections. The others only explain. If it
//! flows, whatever they found is a note, so a Service that works is never called broken. If not, the first to have
//! found something is the answer, and the later ones would only repeat its consequences.
//!
//! None of them works out for itself what a controller or the proxy should do. They call the same functions.

mod blocker;
mod connection;
mod kubectl;
mod listener;
mod pods;
mod ports;
mod readiness;
mod report;
mod selector;
mod service;
mod similarity;
mod slices;
mod written;

use std::sync::Arc;

use kicksled_apiserver::ApiError;
use kicksled_controllers::selected;
use kicksled_model::api::{EndpointPort, Pod, Resource, Service};
use kicksled_proxy::{Listening, Routes, swapped_ports};
use kicksled_store::Key;

use self::connection::Connections;
use self::report::Finding;
pub use self::report::{Fix, Link, Report, State};
pub(crate) use self::slices::writer as slice_writer;
use crate::pod_state::PodState;
use crate::routes::run_blocking;
use crate::{Entry, Explainer, Name, Snapshot};

/// One Service, at one revision.
struct Diagnosis<'a> {
    explainer: &'a Explainer,
    cluster: &'a Snapshot,
    entry: &'a Entry,
    key: &'a Key,
    service: Service,
    /// Those that it selects, the nearest to taking traffic first.
    pods: Vec<Candidate<'a>>,
    /// The ports of the slices by which `kicksled swap` takes its traffic.
    swaps: Vec<EndpointPort>,
    wanted: Routes,
    listening: Listening,
}

/// A Pod that the Service selects.
struct Candidate<'a> {
    entry: &'a Entry,
    pod: Pod,
    state: PodState,
}

impl Explainer {
    pub(crate) async fn why(self: &Arc<Self>, asked: Key) -> Result<Report, ApiError> {
        // Without this wait, a change that is still being reconciled would be reported as the fault.
        self.catch_up().await;
        let (explainer, cluster) = (self.clone(), self.api.store.snapshot());
        let (key, revision) = (asked.clone(), cluster.revision());
        let (mut findings, connections) = run_blocking(move || explainer.examine(&cluster, &key)).await?;
        if let Some(connections) = connections {
            findings.push(connections.make(self).await);
        }
        Ok(Report::new(&asked, revision, findings))
    }

    /// The findings that need only the snapshot, and the connections to try, unless the walk ends at its first link.
    fn examine(&self, cluster: &Snapshot, asked: &Key) -> (Vec<Finding>, Option<Connections>) {
        let (entry, aliases) = match service::find(cluster, asked) {
            Ok(found) => found,
            Err(last) => return (vec![last], None),
        };
        let case = Diagnosis::new(self, cluster, entry);
        let is_swapped = case.each_port().next().is_some() && case.each_port().all(|it| case.is_swapped(it));
        // Where `kicksled swap` has every port, the Pods play no part.
        let of_pods = |finding: Finding| if is_swapped { finding.harmless() } else { finding };
        let findings = vec![
            aliases.and(case.service()),
            of_pods(case.selector()),
            of_pods(case.pods()),
            of_pods(case.readiness()),
            case.ports(),
            case.slices(),
            case.listener(),
        ];
        (findings, Some(case.connections()))
    }
}

impl<'a> Diagnosis<'a> {
    fn new(explainer: &'a Explainer, cluster: &'a Snapshot, entry: &'a Entry) -> Self {
        let (key, service) = (&entry.key, Service::read(&entry.value));
        let mut pods = Vec::from_iter(selected(cluster, key, &service).into_iter().map(|entry| {
            let pod = Pod::read(&entry.value);
            Candidate { state: PodState::of(entry, &pod), entry, pod }
        }));
        pods.sort_by_key(|candidate| candidate.state);
        let (wanted, listening) = (explainer.wanted_routes(cluster, key), explainer.proxy_status.of(key));
        let swaps = swapped_ports(cluster, key);
        Self { explainer, cluster, entry, key, service, pods, swaps, wanted, listening }
    }

    fn name_of(&self, entry: &Entry) -> Name {
        Name::of(&self.explainer.api.catalog(), &entry.key)
    }
}
