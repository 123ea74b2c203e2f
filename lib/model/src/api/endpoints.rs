//! The two ways in which Kubernetes lists a Service's backends: one Endpoints, and any number of EndpointSlices.

use std::fmt;

use super::{EndpointConditions, EndpointPort, EndpointSlice, write_port};

/// As in `8080/TCP (http)`.
impl fmt::Display for EndpointPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_port(f, self.port, &self.protocol, &self.name)
    }
}

impl EndpointSlice {
    /// The manager of the slice by which `kicksled swap` takes a port's traffic.
    pub const SWAP_MANAGER: &str = "swap.kicksled";
    /// The label that ties a slice to its Service.
    pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";
    /// The label that says who writes a slice.
    pub const MANAGER_LABEL: &str = "endpointslice.kubernetes.io/managed-by";
    /// The manager of the slices that follow a Service's selector.
    pub const CONTROLLER: &str = "endpointslice-controller.k8s.io";

    pub fn is_made_from_pods(&self) -> bool {
        self.is_managed_by(Self::CONTROLLER)
    }

    pub fn is_swap(&self) -> bool {
        self.is_managed_by(Self::SWAP_MANAGER)
    }

    fn is_managed_by(&self, wanted: &str) -> bool {
        self.metadata.labels.get(Self::MANAGER_LABEL).is_some_and(|manager| manager == wanted)
    }
}

/// What each condition means when a slice leaves it out.
impl EndpointConditions {
    pub fn is_ready(&self) -> bool {
        self.ready.unwrap_or(true)
    }

    pub fn is_serving(&self) -> bool {
        self.serving.unwrap_or(true)
    }

    pub fn is_terminating(&self) -> bool {
        self.terminating.unwrap_or(false)
    }
}
