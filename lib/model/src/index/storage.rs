//! Index terms by which a PersistentVolumeClaim finds the best free volume without reading the others.
//!
//! A term is a [group](free_group) followed by a size of fixed width. So the volumes of one group lie together in the
//! index, smallest first.

use serde_json::Value;

use crate::json::{items, text};
use crate::{Object, Quantity};

const ACCESS_MODES: [&str; 4] = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];

/// Every set of access modes, as [`access_modes`] gives them.
pub const MODE_SETS: std::ops::Range<u8> = 0..1 << ACCESS_MODES.len();

/// The term of a volume that a claim holds, or that any claim may take.
pub fn of_volume(volume: &Object) -> Option<String> {
    let tree: Value = volume.view();
    let spec = &tree["spec"];
    if let Some(uid) = spec["claimRef"]["uid"].as_str() {
        return Some(held_by(uid));
    }
    let is_free = spec["claimRef"].is_null() && !volume.is_deleting();
    is_free.then(|| free_group(class(&tree), text(&spec["volumeMode"]), access_modes(spec)) + &size(&spec["capacity"]))
}

/// The term of a claim that names no volume yet.
pub fn of_claim(claim: &Object) -> Option<String> {
    let tree: Value = claim.view();
    let is_waiting = tree["spec"]["volumeName"].is_null() && !claim.is_deleting();
    is_waiting.then(|| waiting_group(class(&tree)) + &size(&tree["spec"]["resources"]["requests"]))
}

/// Volumes that have been given to the claim with this UID.
pub fn held_by(uid: &str) -> String {
    format!("volume of {uid}")
}

/// How the terms of free volumes begin that differ only in size.
pub fn free_group(class: &str, volume_mode: &str, access_modes: u8) -> String {
    format!("{}{volume_mode} {access_modes} ", free_in_class(class))
}

/// How the terms of all the free volumes of a class begin.
pub fn free_in_class(class: &str) -> String {
    format!("free volume {class:?} ")
}

/// How the terms of the waiting claims of a class begin.
pub fn waiting_group(class: &str) -> String {
    format!("waiting claim {class:?} ")
}

/// One bit for each mode in a volume's or a claim's spec.
pub fn access_modes(spec: &Value) -> u8 {
    let bit = |mode: &Value| ACCESS_MODES.iter().position(|known| mode == known);
    items(&spec["accessModes"]).filter_map(bit).fold(0, |modes, bit| modes | 1 << bit)
}

/// The amount of `storage`, as text that sorts as the amounts do.
pub fn size(resources: &Value) -> String {
    let amount = text(&resources["storage"]).parse::<Quantity>();
    format!("{:039}", amount.map_or(0, |amount| amount.billionths().unwrap_or(i128::MAX).max(0)))
}

/// The class that a volume or a claim names, if any. The annotation is older than the field, and wins over it.
pub fn named_class(object: &Value) -> Option<&str> {
    let annotation = &object["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"];
    annotation.as_str().or(object["spec"]["storageClassName"].as_str())
}

/// The same, and empty if it names none.
pub fn class(object: &Value) -> &str {
    named_class(object).unwrap_or_default()
}
