//! A claim's side of a binding: finding a volume, or having one made.

use std::path::Path;

use jiff::Timestamp;
use kicksled_apiserver::registry::{Write, default_storage_class};
use kicksled_model::index::storage::{self, class as class_of, named_class};
use kicksled_model::json::{items, text};
use kicksled_model::views::{Pod, View};
use kicksled_model::well_known::{BOUND_BY_CONTROLLER, FOLDER_PROVISIONER, PROVISIONED_BY, STORAGE_CLASSES, VOLUMES};
use kicksled_model::{Quantity, index};
use kicksled_store::{Guard, Key, Prefix};
use serde_json::{Value, json};

use super::matching::FreeVolumes;
use super::{NAME, claimant};
use crate::machinery::events::Event;
use crate::machinery::references::object_reference;
use crate::machinery::writes::{put, update, update_status};
use crate::{Entry, Snapshot};

const KIND: &str = "PersistentVolumeClaim";
const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

/// Tells a provisioner that runs elsewhere that the claim is its to serve.
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";

pub(super) struct Claim<'a> {
    cluster: &'a Snapshot,
    entry: &'a Entry,
    tree: Value,
    now: Timestamp,
}

impl<'a> Claim<'a> {
    pub(super) fn new(cluster: &'a Snapshot, entry: &'a Entry, now: Timestamp) -> Self {
        Self { cluster, entry, tree: entry.value.view(), now }
    }

    pub(super) fn next_step(&self, folder: &Path) -> Option<Write> {
        let Some(name) = self.tree["spec"]["volumeName"].as_str() else { return self.look_for_volume(folder) };
        let volume = self.cluster.get(&Key::new(VOLUMES, "", name)).map(|entry| (entry, entry.value.view::<Value>()));
        let was_bound = !self.tree["metadata"]["annotations"][BIND_COMPLETED].is_null();
        match volume {
            Some((entry, volume)) if self.holds(&volume) => self.follow(entry, &volume),
            Some((entry, volume)) if self.may_take(&volume) && (was_bound || self.fits(entry, &volume)) => {
                Some(self.take(entry))
            }
            _ if was_bound => update_status(self.entry, |status| *status = json!({"phase": "Lost"})),
            _ => self.say("Warning", "FailedBinding", &format!("Volume {name} is missing, taken or does not fit")),
        }
    }

    fn look_for_volume(&self, folder: &Path) -> Option<Write> {
        if self.entry.value.is_deleting() {
            return None;
        }
        let reserved = self.reserved_volumes();
        if let Some((entry, volume)) = reserved.iter().find(|(_, volume)| self.holds(volume)) {
            return self.follow(entry, volume);
        }
        // Whoever reserved it has chosen it, whatever its class and labels.
        if let Some((entry, _)) =
            reserved.iter().find(|(it, volume)| self.may_take(volume) && self.has_room(it, volume))
        {
            return Some(self.take(entry));
        }
        let class = self.cluster.get(&Key::new(STORAGE_CLASSES, "", class_of(&self.tree)));
        let class: Value = class.map(|class| class.value.view()).unwrap_or_default();
        if waits_for_consumer(&class) && is_unused(self.cluster, &self.entry.key) {
            return self.say("Normal", "WaitForFirstConsumer", "The claim is bound once a Pod uses it");
        }
        match FreeVolumes::new(self.cluster).take_best(&self.tree) {
            Some(volume) => Some(self.take(volume)),
            None => self.provision(&class, folder),
        }
    }

    /// For the plan of its class. One that has a volume in store for it is left to its own plan.
    pub(super) fn take_unless_reserved(&self, free: &mut FreeVolumes<'_>) -> Option<Write> {
        let is_for_it = |(entry, volume): &(&Entry, Value)| {
            self.holds(volume) || self.may_take(volume) && self.has_room(entry, volume)
        };
        if self.reserved_volumes().iter().any(is_for_it) {
            return None;
        }
        free.take_best(&self.tree).map(|volume| self.take(volume))
    }

    fn provision(&self, class: &Value, folder: &Path) -> Option<Write> {
        let spec = &self.tree["spec"];
        let fail = |why: &str| self.say("Warning", "ProvisioningFailed", why);
        match (class_of(&self.tree), text(&class["provisioner"])) {
            ("", _) => match default_storage_class(self.cluster).filter(|_| named_class(&self.tree).is_none()) {
                // The claim is older than the default.
                Some(name) => Some(update(self.entry, |claim| claim["spec"]["storageClassName"] = name.into())),
                None => self.say("Normal", "FailedBinding", "No volume fits, and the claim has no class to make one"),
            },
            (name, "") => fail(&format!("There is no StorageClass {name}")),
            (_, FOLDER_PROVISIONER) if spec["volumeMode"] == "Block" => fail("A folder cannot be a block device"),
            (_, FOLDER_PROVISIONER) if !spec["dataSourceRef"].is_null() => {
                fail("A new folder cannot have a dataSource")
            }
            (_, FOLDER_PROVISIONER) if !spec["selector"].is_null() => fail("No volume fits the claim's selector"),
            (_, FOLDER_PROVISIONER) => self.make_folder_volume(class, folder),
            (_, other) if self.tree["metadata"]["annotations"][PROVISIONER] != other => {
                Some(update(self.entry, |claim| claim["metadata"]["annotations"][PROVISIONER] = other.into()))
            }
            (_, other) => {
                let message = format!("The claim waits for a volume from {other}, which kicksled does not run");
                self.say("Normal", "ExternalProvisioning", &message)
            }
        }
    }

    fn make_folder_volume(&self, class: &Value, folder: &Path) -> Option<Write> {
        let (key, spec) = (Key::new(VOLUMES, "", &format!("pvc-{}", self.entry.value.uid())), &self.tree["spec"]);
        if self.cluster.get(&key).is_some() {
            return self.say("Warning", "ProvisioningFailed", &format!("The name {} is taken", key.name()));
        }
        let write = put(&key, None, |volume| {
            volume["metadata"]["annotations"][PROVISIONED_BY] = FOLDER_PROVISIONER.into();
            volume["spec"] = json!({
                "capacity": {"storage": spec["resources"]["requests"]["storage"]},
                "accessModes": spec["accessModes"],
                "claimRef": self.reference(),
                "storageClassName": class["metadata"]["name"],
                "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
                "hostPath": {"path": folder.join(key.name()).to_string_lossy(), "type": "DirectoryOrCreate"},
            });
        });
        Some(self.as_only_volume(write))
    }

    fn take(&self, volume: &Entry) -> Write {
        let write = update(volume, |volume| {
            if claimant(volume).is_none() {
                volume["metadata"]["annotations"][BOUND_BY_CONTROLLER] = "yes".into();
            }
            volume["spec"]["claimRef"] = self.reference();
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

    /// Catches up with a volume that it holds.
    fn follow(&self, entry: &Entry, volume: &Value) -> Option<Write> {
        let is_chosen = self.tree["spec"]["volumeName"].is_null();
        if is_chosen || self.tree["metadata"]["annotations"][BIND_COMPLETED].is_null() {
            let write = update(self.entry, |claim| {
                claim["spec"]["volumeName"] = entry.key.name().into();
                claim["metadata"]["annotations"][BIND_COMPLETED] = "yes".into();
                if is_chosen {
                    claim["metadata"]["annotations"][BOUND_BY_CONTROLLER] = "yes".into();
                }
            });
            return Some(write.guarded(Guard::unchanged(entry)));
        }
        update_status(self.entry, |status| {
            // Once it is bound, the capacity is for whoever resizes the volume to report.
            if status["phase"] != "Bound" {
                (status["phase"], status["capacity"]) = ("Bound".into(), volume["spec"]["capacity"].clone());
            }
            status["accessModes"] = volume["spec"]["accessModes"].clone();
        })
    }

    fn holds(&self, volume: &Value) -> bool {
        self.is_named_by(volume) && volume["spec"]["claimRef"]["uid"] == self.entry.value.uid()
    }

    /// Whether the volume is free, or reserved by name. One with another uid holds the data of an earlier claim.
    fn may_take(&self, volume: &Value) -> bool {
        (claimant(volume).is_none() || self.is_named_by(volume)) && volume["spec"]["claimRef"]["uid"].is_null()
    }

    fn is_named_by(&self, volume: &Value) -> bool {
        claimant(volume).is_some_and(|key| key == self.entry.key)
    }

    fn fits(&self, entry: &Entry, volume: &Value) -> bool {
        self.has_room(entry, volume) && class_of(volume) == class_of(&self.tree)
    }

    fn has_room(&self, entry: &Entry, volume: &Value) -> bool {
        let (offered, asked) = (&volume["spec"], &self.tree["spec"]);
        !entry.value.is_deleting()
            && size(&offered["capacity"]) >= size(&asked["resources"]["requests"])
            && offered["volumeMode"] == asked["volumeMode"]
            && items(&asked["accessModes"]).all(|mode| items(&offered["accessModes"]).any(|other| other == mode))
    }

    fn reserved_volumes(&self) -> Vec<(&'a Entry, Value)> {
        let term = index::reserved_for(self.entry.key.scope(), self.entry.key.name());
        self.cluster.with(&Prefix::collection(VOLUMES), &term).map(|entry| (&**entry, entry.value.view())).collect()
    }

    fn reference(&self) -> Value {
        object_reference("v1", KIND, self.entry)
    }

    fn say(&self, r#type: &str, reason: &str, message: &str) -> Option<Write> {
        Event { r#type, reason, message, source: NAME }.once(self.cluster, KIND, self.entry, self.now)
    }
}

pub(super) fn waits_for_consumer(class: &Value) -> bool {
    class["volumeBindingMode"] == "WaitForFirstConsumer"
}

pub(super) fn is_unused(cluster: &Snapshot, claim: &Key) -> bool {
    cluster.with(&Prefix::scope(Pod::COLLECTION, claim.scope()), &index::using_claim(claim.name())).next().is_none()
}

fn size(resources: &Value) -> Option<Quantity> {
    text(&resources["storage"]).parse().ok()
}
