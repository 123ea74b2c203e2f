//! The cluster's simulated users: those who [write](edit) at random, and those who [list and watch](readers).

mod edit;
mod limits;
mod manifests;
mod readers;
mod workloads;

use fastrand::Rng;
use kicksled_model::api::{
    CertificateSigningRequest, ConfigMap, EndpointSlice, Endpoints, Node, Pod, Secret, Service, ServiceAccount,
    ServiceCIDR,
};
use kicksled_model::views::Definition;

pub use self::edit::Edit;
pub(crate) use self::limits::{DRAINING, GPU, LIMITED_NAMESPACE, QUOTAS};
pub(crate) use self::readers::{Context, Query, Reader};
pub(crate) use self::workloads::WORKLOADS;

/// The one that clients delete, and make again.
pub(crate) const OTHER_NAMESPACE: &str = "other";

/// The ServiceAccount that a Secret asks for a token of. That Secret has the same name.
pub(crate) const ROBOT: &str = "robot";

/// A kind is given by its collection.
type Kind = &'static str;

const SERVICES: Kind = Service::COLLECTION;
const PODS: Kind = Pod::COLLECTION;
const ENDPOINTS: Kind = Endpoints::COLLECTION;
const NODES: Kind = Node::COLLECTION;
const CONFIG_MAPS: Kind = ConfigMap::COLLECTION;
const SECRETS: Kind = Secret::COLLECTION;
const ACCOUNTS: Kind = ServiceAccount::COLLECTION;
const RANGES: Kind = ServiceCIDR::COLLECTION;
const CRDS: Kind = Definition::COLLECTION;
pub(crate) const SLICES: Kind = EndpointSlice::COLLECTION;
pub(crate) const CSRS: Kind = CertificateSigningRequest::COLLECTION;

/// The one custom kind. This is also the name of its definition.
pub(crate) const WIDGETS: Kind = "widgets.example.test";
const WIDGET_VERSION: &str = "example.test/v1";

/// A history keeps to a few kinds of workload, so that it changes each of them often.
pub(crate) type Favourites = [Kind; 3];

pub(crate) fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
