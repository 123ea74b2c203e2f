//! Index terms by which a PersistentVolumeClaim finds the best free volume without reading the others.
//!
//! A term is a [group](free_group) followed by a size of fixed width. So the volumes of one group lie together in the
//! index, smallest first.

use std::collections::BTreeMap;

use crate::Quantity;
use crate::api::{ObjectMeta, PersistentVolume, PersistentVolumeClaim};

const ACCESS_MODES: [&str; 4] = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];

/// Every set of access modes, as [`access_modes`] gives them.
pub const MODE_SETS: std::ops::Range<u8> = 0..1 << ACCESS_MODES.len();

/// The term of a volume that a claim holds, or that any claim may take.
pub fn of_volume(volume: &PersistentVolume) -> Option<String> {
    let spec = &volume.spec;
    match &spec.claim_ref {
        Some(claim) => (!claim.uid.is_empty()).then(|| held_by(&claim.uid)),
        None if volume.metadata.deletion_timestamp.is_some() => None,
        None => Some(
            free_group(volume.class(), &spec.volume_mode, access_modes(&spec.access_modes)) + &size(&spec.capacity),
        ),
    }
}

/// The term of a claim that names no volume yet.
pub fn of_claim(claim: &PersistentVolumeClaim) -> Option<String> {
    let is_waiting = claim.spec.volume_name.is_empty() && claim.metadata.deletion_timestamp.is_none();
    is_waiting.then(|| waiting_group(claim.class()) + &size(&claim.spec.resources.requests))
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

/// One bit for each mode of a volume or a claim.
pub fn access_modes(modes: &[String]) -> u8 {
    let bit = |mode: &String| ACCESS_MODES.iter().position(|known| mode == known);
    modes.iter().filter_map(bit).fold(0, |modes, bit| modes | 1 << bit)
}

/// The amount of `storage`, as text that sorts as the amounts do.
pub fn size(resources: &BTreeMap<String, Quantity>) -> String {
    let amount = resources.get("storage");
    format!("{:039}", amount.map_or(0, |amount| amount.billionths().unwrap_or(i128::MAX).max(0)))
}

/// This annotation is older than the field `storageClassName`, and wins over it.
fn class_annotation(metadata: &ObjectMeta) -> Option<&str> {
    metadata.annotations.get("volume.beta.kubernetes.io/storage-class").map(String::as_str)
}

impl PersistentVolume {
    /// Empty if it has none.
    pub fn class(&self) -> &str {
        class_annotation(&self.metadata).unwrap_or(&self.spec.storage_class_name)
    }
}

impl PersistentVolumeClaim {
    /// `None` asks for the default class, and an empty name for no class.
    pub fn named_class(&self) -> Option<&str> {
        class_annotation(&self.metadata).or(self.spec.storage_class_name.as_deref())
    }

    pub fn class(&self) -> &str {
        self.named_class().unwrap_or_default()
    }
}
