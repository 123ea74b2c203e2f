//! Keeps storage from going while it is in use. Each claim and volume carries a finalizer, which is removed once the
//! object has been deleted and nothing needs it.

use jiff::Timestamp;
use kicksled_model::index;
use kicksled_model::views::{PartialObjectMetadata, Pod, View};
use kicksled_model::well_known::{CLAIM_PROTECTION, CLAIMS, VOLUME_PROTECTION, VOLUMES};
use kicksled_store::{Guard, Key, Prefix};

use super::claims_used_by;
use crate::machinery::writes::{remove_finalizer, update};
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
        let Some(claim) = cluster.get(key) else { return Plan::nothing() };
        let is_unused = Guard::NothingWith(Prefix::scope(Pod::COLLECTION, key.scope()), index::using_claim(key.name()));
        let plan = protect(claim, CLAIM_PROTECTION, !is_unused.holds(cluster));
        if claim.value.is_deleting() { plan.provided(&is_unused) } else { plan }
    }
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
        let Some(volume) = cluster.get(key) else { return Plan::nothing() };
        let is_bound = volume.value.field(&["status", "phase"]).is_some_and(|phase| phase == "Bound");
        protect(volume, VOLUME_PROTECTION, is_bound)
    }
}

fn protect(entry: &Entry, finalizer: &str, is_needed: bool) -> Plan {
    let mut finalizers = entry.value.view::<PartialObjectMetadata>().metadata.finalizers;
    match (entry.value.is_deleting(), finalizers.iter().any(|found| found == finalizer)) {
        (true, true) if !is_needed => Plan::of([remove_finalizer(entry, finalizer)]),
        (false, false) => {
            finalizers.push(finalizer.to_owned());
            Plan::of([update(entry, |object| object["metadata"]["finalizers"] = finalizers.into())])
        }
        _ => Plan::nothing(),
    }
}
