//! Keeps storage from going while it is in use. Each claim and volume carries a finalizer, which is removed once the
//! object has been deleted and nothing needs it.

use jiff::Timestamp;
use kicksled_model::api::{Lookup, PersistentVolume, PersistentVolumeClaim, Pod, Resource, Stored};
use kicksled_model::index;
use kicksled_model::well_known::{CLAIM_PROTECTION, CLAIMS, VOLUME_PROTECTION, VOLUMES};
use kicksled_store::{Guard, Key, Prefix};

use super::{claims_used_by, ephemeral};
use crate::framework::writes::{edit, remove_finalizer};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

/// A claim is needed by the Pods that use it, and could be running.
pub(crate) struct ClaimProtection;

impl Controller for ClaimProtection {
    fn name(&self) -> &'static str {
        "pvc-protection"
    }

    fn watches(&self) -> Watches {
        Watches::of(CLAIMS).map(Pod::COLLECTION, |_, pod| claims_used_by(pod))
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let Some(claim) = cluster.read::<PersistentVolumeClaim>(key) else { return Plan::nothing() };
        let (pods, term) = (Prefix::scope(Pod::COLLECTION, key.scope()), index::using_claim(key.name()));
        let is_deleting = claim.entry.value.is_deleting();
        let is_needed =
            is_deleting && cluster.with(&pods, &term).any(|pod| may_use(&Pod::read(&pod.value), claim.entry));
        let (plan, is_unused) = (protect(&claim, CLAIM_PROTECTION, is_needed), Guard::NothingWith(pods, term));
        if is_deleting && is_unused.holds(cluster) { plan.provided(&is_unused) } else { plan }
    }
}

/// A Pod whose ephemeral volume finds its name taken by another's claim is waiting for that claim to go.
fn may_use(pod: &Pod, claim: &Entry) -> bool {
    let mut named = pod.spec.volumes.iter().flat_map(|volume| &volume.persistent_volume_claim);
    named.any(|source| source.claim_name == claim.key.name()) || ephemeral::not_owned(claim, pod).is_none()
}

/// A volume is needed while it is bound to a claim.
pub(crate) struct VolumeProtection;

impl Controller for VolumeProtection {
    fn name(&self) -> &'static str {
        "pv-protection"
    }

    fn watches(&self) -> Watches {
        Watches::of(VOLUMES)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let Some(volume) = cluster.read::<PersistentVolume>(key) else { return Plan::nothing() };
        protect(&volume, VOLUME_PROTECTION, volume.status.phase == "Bound")
    }
}

fn protect<T: Resource>(Stored { entry, object }: &Stored<T>, finalizer: &str, is_needed: bool) -> Plan {
    match (entry.value.is_deleting(), object.metadata().finalizers.iter().any(|found| found == finalizer)) {
        (true, true) if !is_needed => Plan::of([remove_finalizer(entry, finalizer)]),
        (false, false) => Plan::of([edit(entry, |it: &mut T| it.metadata_mut().finalizers.push(finalizer.into()))]),
        _ => Plan::nothing(),
    }
}
