//! Which runtime runs a Pod. Every part of a cluster asks here, so they agree.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kicksled_model::api::Pod;
use kicksled_model::well_known::{CONTAINERS_RUNTIME, PROCESS_RUNTIME, SIMULATED_RUNTIME};

use super::Nodes;

/// The gateway of the Pods of containers, which none of them is given.
pub const HUB_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);

/// The reason for which a container waits where this machine, or this cluster, cannot run any.
pub const CONTAINERS_UNAVAILABLE: &str = "ContainersUnavailable";

/// The message that goes with [`CONTAINERS_UNAVAILABLE`]: the cause, and both ways forward.
pub fn containers_unavailable(cause: &str) -> String {
    format!(
        "containers cannot run here: {cause}. Run `kicksled doctor` for the fix, or simulate Pods with \
         --runtime simulated or runtimeClassName: simulated"
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodRuntime {
    /// Nothing runs, and a stand-in answers.
    Simulated,
    /// Its commands run as processes of the host.
    Process,
    /// Its images run.
    Container,
}

/// The processes that Pods may run on the host.
#[derive(Debug)]
pub struct ProcessPods {
    pub namespaces: Vec<String>,
    /// Where they get their addresses.
    pub range: Ipv4Net,
}

impl PodRuntime {
    /// As in "a simulated Pod".
    pub fn adjective(self) -> &'static str {
        match self {
            Self::Simulated => "simulated",
            Self::Process => "process",
            Self::Container => "container",
        }
    }

    /// How the IDs of its containers begin.
    pub(super) fn scheme(self) -> &'static str {
        if self == Self::Container { "kicksled" } else { self.adjective() }
    }
}

impl Nodes {
    /// A Pod's class decides, or else the cluster's default. A Pod that has started keeps its runtime when the
    /// cluster is started again with another default.
    pub fn runtime_of(&self, pod: &Pod) -> PodRuntime {
        match &*pod.spec.runtime_class_name {
            SIMULATED_RUNTIME => PodRuntime::Simulated,
            PROCESS_RUNTIME => PodRuntime::Process,
            CONTAINERS_RUNTIME => PodRuntime::Container,
            _ => self.runtime_so_far(pod).unwrap_or(self.default_runtime),
        }
    }

    /// The IDs of its containers tell, or a simulated address. A Pod whose real containers have never started is free
    /// to change, so that `--runtime simulated` helps where they cannot.
    fn runtime_so_far(&self, Pod { status, .. }: &Pod) -> Option<PodRuntime> {
        let mut statuses = status.init_container_statuses.iter().chain(&status.container_statuses);
        let scheme = statuses.find_map(|status| Some(status.container_id.split_once("://")?.0));
        let named = [PodRuntime::Simulated, PodRuntime::Container].into_iter().find(|it| Some(it.scheme()) == scheme);
        let is_simulated = || status.pod_ip.parse().is_ok_and(|it: Ipv4Addr| self.simulated_range.contains(&it));
        named.or_else(|| is_simulated().then_some(PodRuntime::Simulated))
    }

    /// Whether the Pods of a namespace may run processes of the host.
    pub fn allows_processes_in(&self, namespace: &str) -> bool {
        self.process_pods.as_ref().is_some_and(|it| it.namespaces.iter().any(|allowed| allowed == namespace))
    }

    /// Whether a worker runs this Pod, once it has an address on one of these nodes.
    pub fn has_worker(&self, pod: &Pod) -> bool {
        match self.runtime_of(pod) {
            PodRuntime::Simulated => false,
            PodRuntime::Process => self.allows_processes_in(&pod.metadata.namespace),
            PodRuntime::Container => self.container_obstacle.is_none(),
        }
    }
}
