//! The cluster's simulated users: those who [write](edit) at random, and those who [list and watch](readers).

mod edit;
mod manifests;
mod readers;
mod workloads;

use fastrand::Rng;
use kicksled_apiserver::registry::NAMESPACES;
use kicksled_model::views::{EndpointSlice, Endpoints, Node, Pod, Service, View};
use kicksled_model::well_known::{BUDGETS, CLAIMS, VOLUMES};

pub(crate) use self::edit::Edit;
pub(crate) use self::readers::{Context, Query, Reader};

/// The one that clients delete, and make again.
pub(crate) const OTHER_NAMESPACE: &str = "other";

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
