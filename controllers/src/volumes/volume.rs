//! A volume's side of a binding: its phase, and what becomes of it when its claim has gone.

use jiff::Timestamp;
use kicksled_apiserver::registry::Write;
use kicksled_model::api::{Lookup, PersistentVolume, PersistentVolumeClaim, PersistentVolumeStatus, Resource};
use kicksled_model::well_known::{BOUND_BY_CONTROLLER, FOLDER_PROVISIONER, PROVISIONED_BY};
use kicksled_store::Guard;

use super::claimant;
use crate::framework::writes::{delete, edit, edit_status};
use crate::{Entry, Snapshot};

pub(super) fn next_step(cluster: &Snapshot, entry: &Entry, now: Timestamp) -> Option<Write> {
    let volume = PersistentVolume::read(&entry.value);
    let annotations = &volume.metadata.annotations;
    let enter = |phase: &str, message: &str| {
        if volume.status.phase == phase {
            return None;
        }
        let (phase, message, reason) = (phase.into(), message.into(), String::new());
        let status = PersistentVolumeStatus { phase, message, reason, last_phase_transition_time: Some(now) };
        edit_status(entry, |volume: &mut PersistentVolume| volume.status = status)
    };
    let Some((key, reference)) = claimant(&volume).zip(volume.spec.claim_ref.as_ref().filter(|it| !it.uid.is_empty()))
    else {
        return enter("Available", "");
    };
    let claim = cluster.read::<PersistentVolumeClaim>(&key).filter(|claim| claim.metadata.uid == reference.uid);
    let policy = &*volume.spec.persistent_volume_reclaim_policy;
    let provisioner = annotations.get(PROVISIONED_BY).map_or("", String::as_str);

    let write = match claim.as_ref().map(|claim| &*claim.spec.volume_name) {
        // The claim has yet to name it.
        Some("") => None,
        Some(name) if name == entry.key.name() => enter("Bound", ""),
        // The claim has taken another, and never used this one.
        Some(_) if provisioner.is_empty() || policy != "Delete" => {
            Some(edit(entry, |volume: &mut PersistentVolume| match &mut volume.spec.claim_ref {
                Some(reference) if !annotations.contains_key(BOUND_BY_CONTROLLER) => reference.uid.clear(),
                reference => *reference = None,
            }))
        }
        _ => match (policy, provisioner) {
            ("Delete", FOLDER_PROVISIONER) => {
                enter("Released", "").or_else(|| (!entry.value.is_deleting()).then(|| delete(entry)))
            }
            ("Recycle", _) | ("Delete", "") => {
                enter("Failed", "kicksled erases only the volumes that it has provisioned; delete this one by hand")
            }
            _ => enter("Released", ""),
        },
    };
    write.map(|write| write.guarded(Guard::as_seen(cluster, &key)))
}
