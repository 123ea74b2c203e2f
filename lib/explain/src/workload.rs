//! What the kinds that make Pods from a template have in common.

use kicksled_model::api::{
    DaemonSet, Deployment, PodTemplateSpec, ReplicaSet, ReplicationController, Resource, StatefulSet,
};

use crate::Entry;

/// Each kind with its collection. Its controller has the kind's name in lower case.
pub(crate) const KINDS: [(&str, &str); 5] = [
    (Deployment::KIND, Deployment::COLLECTION),
    (StatefulSet::KIND, StatefulSet::COLLECTION),
    (DaemonSet::KIND, DaemonSet::COLLECTION),
    (ReplicaSet::KIND, ReplicaSet::COLLECTION),
    (ReplicationController::KIND, ReplicationController::COLLECTION),
];

pub(crate) fn template(Entry { key, value, .. }: &Entry) -> PodTemplateSpec {
    match key.collection() {
        Deployment::COLLECTION => Deployment::read(value).spec.template,
        StatefulSet::COLLECTION => StatefulSet::read(value).spec.template,
        DaemonSet::COLLECTION => DaemonSet::read(value).spec.template,
        ReplicaSet::COLLECTION => ReplicaSet::read(value).spec.template,
        ReplicationController::COLLECTION => ReplicationController::read(value).spec.template,
        _ => PodTemplateSpec::default(),
    }
}

pub(crate) fn replicas(Entry { key, value, .. }: &Entry) -> Option<i32> {
    match key.collection() {
        Deployment::COLLECTION => Deployment::read(value).spec.replicas,
        StatefulSet::COLLECTION => StatefulSet::read(value).spec.replicas,
        ReplicaSet::COLLECTION => ReplicaSet::read(value).spec.replicas,
        ReplicationController::COLLECTION => ReplicationController::read(value).spec.replicas,
        _ => None,
    }
}

pub(crate) fn is_paused(entry: &Entry) -> bool {
    entry.key.collection() == Deployment::COLLECTION && Deployment::read(&entry.value).spec.paused
}
