//! A claim's side of a binding: finding a volume, or having one made.

use std::path::Path;

use jiff::Timestamp;
use kicksled_apiserver::registry::{Write, default_storage_class};
use kicksled_model::api::{
    HostPathVolumeSource, Lookup, PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimStatus, Pod, Resource,
    StorageClass, Stored,
};
use kicksled_model::index::{self, storage};
use kicksled_model::well_known::{BOUND_BY_CONTROLLER, FOLDER_PROVISIONER, PROVISIONED_BY, VOLUMES};
use kicksled_store::{Guard, Key, Prefix};

use super::matching::FreeVolumes;
use super::{NAME, claimant};
use crate::framework::events::Event;
use crate::framework::references::reference_to;
use crate::framework::writes::{create, edit, edit_status};
use crate::{Entry, Snapshot};

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

/// Tells a provisioner that runs elsewhere that the claim is its to serve.
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";

type Volume<'a> = Stored<'a, PersistentVolume>;

pub(super) struct Claim<'a> {
    cluster: &'a Snapshot,
    entry: &'a Entry,
    object: PersistentVolumeClaim,
    now: Timestamp,
}

impl<'a> Claim<'a> {
    pub(super) fn new(cluster: &'a Snapshot, entry: &'a Entry, now: Timestamp) -> Self {
        Self { cluster, entry, object: Resource::read(&entry.value), now }
    }

    pub(super) fn next_step(&self, folder: &Path) -> Option<Write> {
        let name = &self.object.spec.volume_name;
        if name.is_empty() {
            return self.look_for_volume(folder);
        }
        let was_bound = self.object.metadata.annotations.contains_key(BIND_COMPLETED);
        match self.cluster.find("", name) {
            Some(volume) if self.holds(&volume) => self.bind_to(&volume),
            Some(volume) if self.may_take(&volume) && (was_bound || self.fits(&volume)) => {
                Some(self.take(volume.entry))
            }
            _ if was_bound => edit_status(self.entry, |claim: &mut PersistentVolumeClaim| {
                claim.status = PersistentVolumeClaimStatus { phase: "Lost".into(), ..Default::default() };
            }),
            _ => self.event("Warning", "FailedBinding", &format!("Volume {name} is missing, taken or does not fit")),
        }
    }

    fn look_for_volume(&self, folder: &Path) -> Option<Write> {
        if self.entry.value.is_deleting() {
            return None;
        }
        let reserved = self.reserved_volumes();
        if let Some(volume) = reserved.iter().find(|volume| self.holds(volume)) {
            return self.bind_to(volume);
        }
        // Whoever reserved it has chosen it, whatever its class and labels.
        if let Some(volume) = reserved.iter().find(|volume| self.may_take(volume) && self.has_room(volume)) {
            return Some(self.take(volume.entry));
        }
        if waits_for_consumer(self.cluster, self.object.class()) && is_unused(self.cluster, &self.entry.key) {
            return self.event("Normal", "WaitForFirstConsumer", "The claim is bound once a Pod uses it");
        }
        match FreeVolumes::new(self.cluster).take_best(&self.object) {
            Some(volume) => Some(self.take(volume)),
            None => self.provision(folder),
        }
    }

    /// For the plan of its class. One that has a volume reserved for it is left to its own plan.
    pub(super) fn take_unless_reserved(&self, free: &mut FreeVolumes<'_>) -> Option<Write> {
        let is_for_it = |volume: &Volume| self.holds(volume) || self.may_take(volume) && self.has_room(volume);
        if self.reserved_volumes().iter().any(is_for_it) {
            return None;
        }
        free.take_best(&self.object).map(|volume| self.take(volume))
    }

    fn provision(&self, folder: &Path) -> Option<Write> {
        let (spec, name) = (&self.object.spec, self.object.class());
        let class: StorageClass = self.cluster.find("", name).map(|class| class.object).unwrap_or_default();
        let fail = |why: &str| self.event("Warning", "ProvisioningFailed", why);
        match (name, &*class.provisioner) {
            ("", _) => match default_storage_class(self.cluster).filter(|_| self.object.named_class().is_none()) {
                // The claim is older than the default.
                Some(name) => Some(self.edit(|claim| claim.spec.storage_class_name = Some(name))),
                None => self.event("Normal", "FailedBinding", "No volume fits, and the claim has no class to make one"),
            },
            (name, "") => fail(&format!("There is no StorageClass {name}")),
            (_, FOLDER_PROVISIONER) if spec.volume_mode == "Block" => fail("A folder cannot be a block device"),
            (_, FOLDER_PROVISIONER) if spec.data_source_ref.is_some() => fail("A new folder cannot have a dataSource"),
            (_, FOLDER_PROVISIONER) if spec.selector.is_some() => fail("No volume fits the claim's selector"),
            (_, FOLDER_PROVISIONER) => self.make_folder_volume(class, folder),
            (_, other) if self.object.metadata.annotations.get(PROVISIONER).is_none_or(|it| it != other) => {
                Some(self.edit(|claim| claim.metadata.annotations.extend([(PROVISIONER.into(), other.into())])))
            }
            (_, other) => {
                let message = format!("The claim waits for a volume from {other}, which kicksled does not run");
                self.event("Normal", "ExternalProvisioning", &message)
            }
        }
    }

    fn make_folder_volume(&self, class: StorageClass, folder: &Path) -> Option<Write> {
        let (key, spec) = (Key::new(VOLUMES, "", &format!("pvc-{}", self.entry.value.uid())), &self.object.spec);
        if self.cluster.get(&key).is_some() {
            return self.event("Warning", "ProvisioningFailed", &format!("The name {} is taken", key.name()));
        }
        let mut volume = PersistentVolume::default();
        volume.metadata.annotations.insert(PROVISIONED_BY.into(), FOLDER_PROVISIONER.into());
        volume.spec.capacity.extend(spec.resources.requests.clone().remove_entry("storage"));
        volume.spec.access_modes = spec.access_modes.clone();
        volume.spec.claim_ref = Some(reference_to::<PersistentVolumeClaim>(self.entry));
        volume.spec.storage_class_name = class.metadata.name;
        volume.spec.persistent_volume_reclaim_policy = class.reclaim_policy;
        let path = folder.join(key.name()).to_string_lossy().into();
        volume.spec.host_path = Some(HostPathVolumeSource { path, r#type: "DirectoryOrCreate".into() });
        Some(self.as_only_volume(create(&key, &volume)))
    }

    fn take(&self, volume: &Entry) -> Write {
        let write = edit(volume, |volume: &mut PersistentVolume| {
            if volume.spec.claim_ref.replace(reference_to::<PersistentVolumeClaim>(self.entry)).is_none() {
                volume.metadata.annotations.insert(BOUND_BY_CONTROLLER.into(), "yes".into());
            }
        });
        self.as_only_volume(write)
    }

    /// Its own plan and that of its class may each have found it a volume, and only the first may land.
    fn as_only_volume(&self, write: Write) -> Write {
        let holds_none = Guard::NothingWith(Prefix::collection(VOLUMES), storage::held_by(self.entry.value.uid()));
        let write = write.guarded(Guard::unchanged(self.entry));
        // A claim that names its volume takes it even if it has been given another.
        if holds_none.holds(self.cluster) { write.guarded(holds_none) } else { write }
    }

    /// Completes the claim's side of the binding, for a volume that names it.
    fn bind_to(&self, volume: &Volume) -> Option<Write> {
        let is_chosen = self.object.spec.volume_name.is_empty();
        if is_chosen || !self.object.metadata.annotations.contains_key(BIND_COMPLETED) {
            let write = self.edit(|claim| {
                claim.spec.volume_name = volume.metadata.name.clone();
                claim.metadata.annotations.insert(BIND_COMPLETED.into(), "yes".into());
                if is_chosen {
                    claim.metadata.annotations.insert(BOUND_BY_CONTROLLER.into(), "yes".into());
                }
            });
            return Some(write.guarded(Guard::unchanged(volume.entry)));
        }
        edit_status(self.entry, |PersistentVolumeClaim { status, .. }| {
            // Once it is bound, the capacity is for whoever resizes the volume to report.
            if status.phase != "Bound" {
                (status.phase, status.capacity) = ("Bound".into(), volume.spec.capacity.clone());
                status.current_volume_attributes_class_name = volume.spec.volume_attributes_class_name.clone();
            }
            status.access_modes = volume.spec.access_modes.clone();
        })
    }

    fn holds(&self, volume: &Volume) -> bool {
        self.is_named_by(volume, self.entry.value.uid())
    }

    /// Whether the volume is free, or reserved by name. One with another uid holds the data of an earlier claim.
    fn may_take(&self, volume: &Volume) -> bool {
        volume.spec.claim_ref.is_none() || self.is_named_by(volume, "")
    }

    fn is_named_by(&self, volume: &Volume, uid: &str) -> bool {
        claimant(volume).is_some_and(|key| key == self.entry.key)
            && volume.spec.claim_ref.iter().all(|it| it.uid == uid)
    }

    fn fits(&self, volume: &Volume) -> bool {
        self.has_room(volume) && volume.class() == self.object.class()
    }

    fn has_room(&self, volume: &Volume) -> bool {
        let (offered, asked) = (&volume.spec, &self.object.spec);
        !volume.entry.value.is_deleting()
            && offered.capacity.get("storage") >= asked.resources.requests.get("storage")
            && offered.volume_mode == asked.volume_mode
            && asked.access_modes.iter().all(|mode| offered.access_modes.contains(mode))
    }

    fn reserved_volumes(&self) -> Vec<Volume<'a>> {
        let term = index::reserved_for(self.entry.key.scope(), self.entry.key.name());
        self.cluster.with(&Prefix::collection(VOLUMES), &term).map(|entry| Stored::new(entry)).collect()
    }

    fn edit(&self, change: impl FnOnce(&mut PersistentVolumeClaim)) -> Write {
        edit(self.entry, change)
    }

    fn event(&self, r#type: &str, reason: &str, message: &str) -> Option<Write> {
        let event = Event { r#type, reason, message, source: NAME };
        event.once(self.cluster, PersistentVolumeClaim::KIND, self.entry, self.now)
    }
}

pub(super) fn waits_for_consumer(cluster: &Snapshot, class: &str) -> bool {
    cluster.find::<StorageClass>("", class).is_some_and(|class| class.volume_binding_mode == "WaitForFirstConsumer")
}

pub(super) fn is_unused(cluster: &Snapshot, claim: &Key) -> bool {
    cluster.with(&Prefix::scope(Pod::COLLECTION, claim.scope()), &index::using_claim(claim.name())).next().is_none()
}
