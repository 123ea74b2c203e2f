//! Binds PersistentVolumeClaims to PersistentVolumes, and provisions volumes that are folders.
//!
//! A binding is two pointers, and they cannot be written together. The volume's goes first, because that is where two
//! claims may race, and only one write to it can win. The claim then follows. Each step is read off the objects, so it
//! does not matter where the last plan stopped:
//!
//! | The volume names the claim | The claim names the volume | Next |
//! |---|---|---|
//! | no | | the [claim] picks a volume or has one made, and writes its uid there |
//! | yes | no | the claim takes the volume's name |
//! | yes | yes | both become `Bound` |
//! | yes | it has gone | the [volume] is `Released`, and its reclaim policy applies |
//!
//! No folder is touched here. The kubelet creates and removes them as these volumes come and go.

mod claim;
pub(crate) mod ephemeral;
pub(crate) mod matching;
mod protection;
mod standard;
mod volume;

use std::path::PathBuf;

use jiff::Timestamp;
use kicksled_model::api::{PersistentVolume, PersistentVolumeClaim, Pod, Resource};
use kicksled_model::index;
use kicksled_model::well_known::{CLAIMS, CONTROLLER_MANAGER, STORAGE_CLASSES, VOLUMES};
use kicksled_store::{Key, Prefix};

pub(crate) use self::ephemeral::EphemeralVolumes;
pub(crate) use self::protection::{ClaimProtection, VolumeProtection};
pub(crate) use self::standard::StandardClass;
use crate::{Controller, Entry, Plan, Snapshot, Watches};

const NAME: &str = "persistentvolume-binder";

pub(crate) struct Binder {
    /// Each provisioned volume is a folder in this one.
    pub folder: PathBuf,
}

impl Controller for Binder {
    fn name(&self) -> &'static str {
        NAME
    }

    fn watches(&self) -> Watches {
        Watches::default()
            .map(CLAIMS, affected_by_claim)
            .listed_at_start()
            .map(VOLUMES, affected_by_volume)
            .listed_at_start()
            .map(STORAGE_CLASSES, |cluster, class| [vec![class.key.clone()], claims_naming(cluster, "")].concat())
            .map(Pod::COLLECTION, |cluster, pod| {
                // A claim may be waiting for its first Pod.
                claims_used_by(pod).iter().flat_map(|claim| with_class_if_waiting(cluster, claim)).collect()
            })
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        if key.collection() == STORAGE_CLASSES {
            return Plan::of(matching::bind_class(cluster, key, now)).managed_by(CONTROLLER_MANAGER);
        }
        let Some(entry) = cluster.get(key) else { return Plan::nothing() };
        let step = match key.collection() {
            CLAIMS => claim::Claim::new(cluster, entry, now).next_step(&self.folder),
            _ => volume::next_step(cluster, entry, now),
        };
        Plan::of(step).managed_by(CONTROLLER_MANAGER)
    }
}

/// A claim's key, after that of its class if the claim could take a free volume now.
fn with_class_if_waiting(cluster: &Snapshot, key: &Key) -> Vec<Key> {
    let waiting = cluster.get(key).filter(|claim| claim.has_term(&index::naming_volume("")));
    let bindable = waiting.map(|claim| PersistentVolumeClaim::read(&claim.value)).filter(|claim| {
        !(claim::waits_for_consumer(cluster, claim.class()) && claim::is_unused(cluster, key))
            && matching::FreeVolumes::new(cluster).take_best(claim).is_some()
    });
    bindable.iter().map(|claim| matching::class_key(claim.class())).chain([key.clone()]).collect()
}

fn claims_used_by(pod: &Entry) -> Vec<Key> {
    // The summary spares most Pods being parsed.
    if !pod.value.pod().has_claims {
        return Vec::new();
    }
    Pod::read(&pod.value).claims_in_use().map(|name| Key::new(CLAIMS, pod.key.scope(), &name)).collect()
}

/// The key of the claim that a volume names, which may not exist.
fn claimant(volume: &PersistentVolume) -> Option<Key> {
    volume.spec.claim_ref.as_ref().map(|claim| Key::new(CLAIMS, &claim.namespace, &claim.name))
}

fn affected_by_claim(cluster: &Snapshot, Entry { key, .. }: &Entry) -> Vec<Key> {
    let reserved = cluster.with(&Prefix::collection(VOLUMES), &index::reserved_for(key.scope(), key.name()));
    with_class_if_waiting(cluster, key).into_iter().chain(reserved.map(|volume| volume.key.clone())).collect()
}

fn affected_by_volume(cluster: &Snapshot, Entry { key, value, .. }: &Entry) -> Vec<Key> {
    let volume = PersistentVolume::read(value);
    let interested = claimant(&volume).unwrap_or_else(|| matching::class_key(volume.class()));
    [vec![key.clone(), interested], claims_naming(cluster, key.name())].concat()
}

fn claims_naming(cluster: &Snapshot, volume: &str) -> Vec<Key> {
    cluster.with(&Prefix::collection(CLAIMS), &index::naming_volume(volume)).map(|claim| claim.key.clone()).collect()
}
