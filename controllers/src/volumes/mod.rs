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
mod matching;
mod protection;
mod standard;
mod volume;

use std::path::PathBuf;

use jiff::Timestamp;
use kicksled_model::api::{PersistentVolume, PersistentVolumeClaim, Pod, Resource};
use kicksled_model::index;
use kicksled_model::well_known::{CLAIMS, CONTROLLER_MANAGER, STORAGE_CLASSES, VOLUMES};
use kicksled_store::{Key, Prefix};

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
            .map(CLAIMS, affected_by)
            .listed_at_start()
            .map(VOLUMES, affected_by)
            .listed_at_start()
            .map_each(&[STORAGE_CLASSES, Pod::COLLECTION], affected_by)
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

/// The key of a claim's class, if the claim could take a free volume now.
fn class_if_waiting(cluster: &Snapshot, key: &Key) -> Vec<Key> {
    let waiting = cluster.get(key).filter(|claim| claim.has_term(&index::naming_volume("")));
    let Some(claim) = waiting.map(|claim| PersistentVolumeClaim::read(&claim.value)) else { return Vec::new() };
    let class = matching::class_key(claim.class());
    let needs_consumer = claim::waits_for_consumer(cluster, claim.class());
    let may_bind = !(needs_consumer && claim::is_unused(cluster, key));
    Vec::from_iter((may_bind && matching::FreeVolumes::new(cluster).take_best(&claim).is_some()).then_some(class))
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

/// The claims, volumes and classes whose plans depend on an object.
fn affected_by(cluster: &Snapshot, entry: &Entry) -> Vec<Key> {
    let (key, claims) = (&entry.key, Prefix::collection(CLAIMS));
    let with = |prefix: &Prefix, term: String| Vec::from_iter(cluster.with(prefix, &term).map(|it| it.key.clone()));
    match key.collection() {
        CLAIMS => {
            let reserved = with(&Prefix::collection(VOLUMES), index::reserved_for(key.scope(), key.name()));
            [class_if_waiting(cluster, key), vec![key.clone()], reserved].concat()
        }
        VOLUMES => {
            let volume = PersistentVolume::read(&entry.value);
            let interested = claimant(&volume).unwrap_or_else(|| matching::class_key(volume.class()));
            [vec![key.clone(), interested], with(&claims, index::naming_volume(key.name()))].concat()
        }
        STORAGE_CLASSES => [vec![key.clone()], with(&claims, index::naming_volume(""))].concat(),
        // A claim may be waiting for its first Pod.
        Pod::COLLECTION => {
            let with_class = |claim| [class_if_waiting(cluster, &claim), vec![claim]].concat();
            claims_used_by(entry).into_iter().flat_map(with_class).collect()
        }
        _ => Vec::new(),
    }
}
