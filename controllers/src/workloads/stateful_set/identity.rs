//! What follows from a Pod's number.

use kicksled_apiserver::registry::Write;
use kicksled_model::json::items;
use kicksled_model::views::{Pod, View};
use kicksled_model::well_known::CLAIMS;
use kicksled_store::Key;
use serde_json::{Value, json};

use super::{STATEFUL_SET, claims};
use crate::machinery::writes::update;
use crate::workloads::Workload;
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
pub(super) fn wanting_the_name_of(cluster: &Snapshot, entry: &Entry) -> Vec<Key> {
    let stem = entry.key.name().rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u64>().is_ok());
    let names = match (entry.key.collection(), stem) {
        (Pod::COLLECTION, Some((stem, _))) => vec![stem],
        (CLAIMS, Some((stem, _))) => stem.match_indices('-').map(|(dash, _)| &stem[dash + 1..]).collect(),
        _ => Vec::new(),
    };
    let sets = names.into_iter().map(|name| Key::new(STATEFUL_SET.collection, entry.key.scope(), name));
    sets.filter(|set| cluster.get(set).is_some()).collect()
}

pub(super) fn is_taken(set: &Workload, ordinal: i64) -> bool {
    set.cluster.get(&set.neighbour(Pod::COLLECTION, &name(set, ordinal))).is_some()
}

pub(super) fn pod(set: &Workload, ordinal: i64, revision: &Revision) -> Value {
    let (name, mut pod) = (name(set, ordinal), set.child_from(&revision.template));
    pod["metadata"]["name"] = name.as_str().into();
    pod["metadata"]["labels"][REVISION_LABEL] = revision.name().into();
    label(&mut pod, &name, ordinal);

    let spec = &mut pod["spec"];
    (spec["hostname"], spec["subdomain"]) = (name.into(), set.spec["serviceName"].clone());
    let mut volumes: Vec<_> = claims::of(set, ordinal)
        .map(|(it, key)| json!({"name": it["metadata"]["name"], "persistentVolumeClaim": {"claimName": key.name()}}))
        .collect();
    let others = items(&spec["volumes"]).filter(|other| volumes.iter().all(|claim| claim["name"] != other["name"]));
    volumes.extend(Vec::from_iter(others.cloned()));
    spec["volumes"] = volumes.into();
    pod
}

/// Puts back the labels by which a Service can select one Pod, if they are missing.
pub(super) fn relabel(ordinal: i64, pod: &Entry) -> Option<Write> {
    let is_labelled = pod.value.label(NAME_LABEL) == Some(pod.key.name()) || pod.value.is_deleting();
    (!is_labelled).then(|| update(pod, |tree| label(tree, pod.key.name(), ordinal)))
}

fn label(pod: &mut Value, name: &str, ordinal: i64) {
    let labels = &mut pod["metadata"]["labels"];
    (labels[NAME_LABEL], labels[INDEX_LABEL]) = (name.into(), ordinal.to_string().into());
}
