//! What follows from a Pod's number.

use kicksled_apiserver::registry::Write;
use kicksled_model::api::{PersistentVolumeClaimVolumeSource, Pod, Volume};
use kicksled_model::well_known::CLAIMS;
use kicksled_store::Key;

use super::{STATEFUL_SET, Set, claims};
use crate::framework::writes::edit;
use crate::workloads::Workload;
use crate::workloads::child::Child;
use crate::workloads::history::{REVISION_LABEL, Revision};
use crate::{Entry, Snapshot};

const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

pub(super) fn name(set: &Workload, ordinal: i64) -> String {
    format!("{}-{ordinal}", set.name())
}

/// `None` if the Pod's name is not one that the StatefulSet would give.
pub(super) fn ordinal(set: &Workload, pod: &Entry) -> Option<i64> {
    let ordinal = pod.key.name().rsplit_once('-')?.1.parse().ok()?;
    (name(set, ordinal) == pod.key.name()).then_some(ordinal)
}

/// The StatefulSets that might give this name to a Pod (`SET-0`) or a claim (`TEMPLATE-SET-0`). They wait for whatever
/// has it, whoever its owner is and whatever its labels are.
pub(super) fn sets_needing_name_of(cluster: &Snapshot, entry: &Entry) -> Vec<Key> {
    let stem = entry.key.name().rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u64>().is_ok());
    let names = match (entry.key.collection(), stem) {
        (Pod::COLLECTION, Some((stem, _))) => vec![stem],
        (CLAIMS, Some((stem, _))) => stem.match_indices('-').map(|(dash, _)| &stem[dash + 1..]).collect(),
        _ => Vec::new(),
    };
    let sets = names.into_iter().map(|name| Key::new(STATEFUL_SET.collection, entry.key.scope(), name));
    sets.filter(|set| cluster.get(set).is_some()).collect()
}

pub(super) fn pod(set: &Set, ordinal: i64, revision: &Revision) -> Child<Pod> {
    let (name, mut pod) = (name(set.workload, ordinal), set.workload.child_from::<Pod>(&revision.template));
    pod.metadata.name = name.clone();
    pod.metadata.labels.insert(REVISION_LABEL.into(), revision.name().into());
    label(&mut pod, ordinal);
    (pod.spec.hostname, pod.spec.subdomain) = (name, set.spec.service_name.clone());

    let mut volumes = Vec::from_iter(claims::of(set, ordinal).map(|(template, key)| {
        let source = PersistentVolumeClaimVolumeSource { claim_name: key.name().into(), read_only: false };
        Volume { name: template.metadata.name.clone(), persistent_volume_claim: Some(source), ..Volume::default() }
    }));
    pod.spec.volumes.retain(|other| volumes.iter().all(|claim| claim.name != other.name));
    volumes.append(&mut pod.spec.volumes);
    pod.spec.volumes = volumes;
    pod
}

/// Puts back the labels by which a Service can select one Pod, if they are missing.
pub(super) fn relabel(ordinal: i64, pod: &Entry) -> Option<Write> {
    let is_labelled = pod.value.label(NAME_LABEL) == Some(pod.key.name()) || pod.value.is_deleting();
    (!is_labelled).then(|| edit(pod, |pod| label(pod, ordinal)))
}

fn label(Pod { metadata, .. }: &mut Pod, ordinal: i64) {
    metadata.labels.insert(NAME_LABEL.into(), metadata.name.clone());
    metadata.labels.insert(INDEX_LABEL.into(), ordinal.to_string());
}
