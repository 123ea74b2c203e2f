//! The two ways in which Kubernetes lists a Service's backends: one Endpoints, and any number of EndpointSlices.
//!
//! Controllers write these too. An empty text stands for an absent field, and the API drops it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Metadata, ObjectReference, View, nullable, write_port};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Endpoints {
    pub metadata: Metadata,
    pub subsets: Vec<EndpointSubset>,
}

impl View for Endpoints {
    const COLLECTION: &'static str = "endpoints";
}

/// Addresses that have the same ports.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EndpointSubset {
    pub addresses: Vec<EndpointAddress>,
    pub not_ready_addresses: Vec<EndpointAddress>,
    pub ports: Vec<EndpointPort>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EndpointAddress {
    pub ip: String,
    pub hostname: String,
    pub node_name: Option<String>,
    pub target_ref: Option<ObjectReference>,
}

/// `name` is the Service port's name, and `port` the backend's number.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EndpointPort {
    pub name: String,
    pub port: i32,
    pub protocol: String,
    pub app_protocol: Option<String>,
}

/// As in `8080/TCP (http)`.
impl fmt::Display for EndpointPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_port(f, self.port, &self.protocol, &self.name)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EndpointSlice {
    pub metadata: Metadata,
    pub address_type: String,
    #[serde(deserialize_with = "nullable")]
    pub endpoints: Vec<Endpoint>,
    #[serde(deserialize_with = "nullable")]
    pub ports: Vec<EndpointPort>,
}

impl View for EndpointSlice {
    const COLLECTION: &'static str = "endpointslices.discovery.k8s.io";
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

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Endpoint {
    /// Only the first is used.
    #[serde(deserialize_with = "nullable")]
    pub addresses: Vec<String>,
    pub conditions: EndpointConditions,
    pub hostname: Option<String>,
    pub node_name: Option<String>,
    pub zone: Option<String>,
    pub target_ref: Option<ObjectReference>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EndpointConditions {
    pub ready: Option<bool>,
    pub serving: Option<bool>,
    pub terminating: Option<bool>,
}

/// What each condition means when a slice leaves it out.
impl EndpointConditions {
    pub fn is_ready(self) -> bool {
        self.ready.unwrap_or(true)
    }

    pub fn is_serving(self) -> bool {
        self.serving.unwrap_or(true)
    }

    pub fn is_terminating(self) -> bool {
        self.terminating.unwrap_or(false)
    }
}
