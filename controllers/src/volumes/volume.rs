//! A volume's side of a binding: its phase, and what becomes of it when its claim has gone.

use jiff::Timestamp;
use kicksled_apiserver::registry::Write;
use kicksled_model::json::text;
use kicksled_model::time;
use kicksled_model::well_known::{BOUND_BY_CONTROLLER, FOLDER_PROVISIONER, PROVISIONED_BY};
use kicksled_store::Guard;
use serde_json::{Value, json};

use super::claimant;
use crate::machinery::writes::{delete, update, update_status};
use crate::{Entry, Snapshot};

pub(super) fn next_step(cluster: &Snapshot, entry: &Entry, now: Timestamp) -> Option<Write> {
    let volume: Value = entry.value.view();
    let annotations = &volume["metadata"]["annotations"];
    let enter = |phase: &str, message: Option<&str>| {
        if volume["status"]["phase"] == phase {
            return None;
        }
        let changed = time::seconds(now);
        update_status(entry, |it| *it = json!({"phase": phase, "message": message, "lastPhaseTransitionTime": changed}))
    };
    let Some((key, uid)) = claimant(&volume).zip(volume["spec"]["claimRef"]["uid"].as_str()) else {
        return enter("Available", None);
    };
    let claim = cluster.get(&key).filter(|claim| claim.value.uid() == uid);
    let (policy, provisioner) =
        (text(&volume["spec"]["persistentVolumeReclaimPolicy"]), text(&annotations[PROVISIONED_BY]));

    let write = match claim.map(|claim| claim.value.field(&["spec", "volumeName"])) {
        // The claim has yet to follow.
        Some(None) => None,
        Some(Some(name)) if name == entry.key.name() => enter("Bound", None),
        // The claim has taken another, and never used this one.
        Some(_) if provisioner.is_empty() || policy != "Delete" => Some(update(entry, |volume| {
            match annotations[BOUND_BY_CONTROLLER].is_null() {
                true => volume["spec"]["claimRef"]["uid"] = Value::Null,
                false => volume["spec"]["claimRef"] = Value::Null,
            };
        })),
        _ => match (policy, provisioner) {
            ("Delete", FOLDER_PROVISIONER) => {
                enter("Released", None).or_else(|| (!entry.value.is_deleting()).then(|| delete(entry)))
            }
            ("Recycle", _) | ("Delete", "") => enter(
                "Failed",
                Some("kicksled erases only the volumes that it has provisioned; delete this one by hand"),
            ),
            _ => enter("Released", None),
        },
    };
    write.map(|write| write.guarded(Guard::as_seen(cluster, &key)))
}
