//! The cluster's simulated users: those who [write](edit) at random, and those who [list and watch](readers).

mod edit;
mod manifests;
mod readers;
mod workloads;

use fastrand::Rng;
use kicksled_apiserver::registry::NAMESPACES;
use kicksled_model::api::{EndpointSlice, Endpoints, Node, Pod, Service};
use kicksled_model::views::Definition;
use kicksled_model::well_known::{BUDGETS, CLAIMS, CLUSTER_ROLES, VOLUMES};

pub(crate) use self::edit::Edit;
pub(crate) use self::readers::{Context, Query, Reader};

/// The one that clients delete, and make again.
pub(crate) const OTHER_NAMESPACE: &str = "other";

/// The collection of the one custom kind, and so the name of its definition.
pub(crate) const WIDGETS: &str = "widgets.example.test";
const WIDGET_VERSION: &str = "example.test/v1";

pub(crate) const SIGNING_REQUESTS: &str = "certificatesigningrequests.certificates.k8s.io";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Service,
    Pod,
    Endpoints,
    EndpointSlice,
    Node,
    Namespace,
    ReplicationController,
    ReplicaSet,
    Deployment,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
    PodDisruptionBudget,
    PersistentVolumeClaim,
    PersistentVolume,
    ConfigMap,
    Definition,
    Widget,
    ClusterRole,
    SigningRequest,
}

impl Kind {
    fn collection(self) -> &'static str {
        match self {
            Self::Service => Service::COLLECTION,
            Self::Pod => Pod::COLLECTION,
            Self::Endpoints => Endpoints::COLLECTION,
            Self::EndpointSlice => EndpointSlice::COLLECTION,
            Self::Node => Node::COLLECTION,
            Self::Namespace => NAMESPACES,
            Self::ReplicationController => "replicationcontrollers",
            Self::ReplicaSet => "replicasets.apps",
            Self::Deployment => "deployments.apps",
            Self::StatefulSet => "statefulsets.apps",
            Self::DaemonSet => "daemonsets.apps",
            Self::Job => "jobs.batch",
            Self::CronJob => "cronjobs.batch",
            Self::PodDisruptionBudget => BUDGETS,
            Self::PersistentVolumeClaim => CLAIMS,
            Self::PersistentVolume => VOLUMES,
            Self::ConfigMap => "configmaps",
            Self::Definition => Definition::COLLECTION,
            Self::Widget => WIDGETS,
            Self::ClusterRole => CLUSTER_ROLES,
            Self::SigningRequest => SIGNING_REQUESTS,
        }
    }
}

/// A history keeps to a few kinds of workload, so that it changes each of them often.
pub(crate) type Favourites = [Kind; 3];

pub(crate) fn random_favourites(random: &mut Rng) -> Favourites {
    std::array::from_fn(|_| pick(random, &workloads::KINDS))
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
