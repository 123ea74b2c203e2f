//! A StatefulSet's claims: one for each template and number, made with the Pod and kept after it.
//!
//! Nothing here deletes one. The retention policy only chooses a claim's owner, and the garbage collector does the
//! rest:
//!
//! | Policy | The claim belongs to |
//! |---|---|
//! | `whenScaled: Delete` | its Pod, once that is no longer wanted |
//! | `whenDeleted: Delete` | otherwise, the StatefulSet |
//! | `Retain` | nobody |

use kicksled_apiserver::registry::Write;
use kicksled_model::api::{ObjectMeta, OwnerReference, PersistentVolumeClaim, Pod};
use kicksled_model::well_known::CLAIMS;
use kicksled_store::Key;

use super::{Set, identity};
use crate::Entry;
use crate::framework::references::{controller, controller_reference};
use crate::framework::writes::edit_owners_or_finalizers;
use crate::workloads::Draft;

/// Each template, and where its claim for this number would be.
pub(super) fn of<'a>(set: &'a Set, ordinal: i64) -> impl Iterator<Item = (&'a PersistentVolumeClaim, Key)> {
    set.spec.volume_claim_templates.iter().map(move |template| {
        let name = format!("{}-{}", template.metadata.name, identity::name(set.workload, ordinal));
        (template, set.workload.key_in(CLAIMS, &name))
    })
}

/// Whether the claims of an earlier Pod with this number have yet to go. The new one must not start on them.
pub(super) fn are_being_deleted(set: &Set, ordinal: i64) -> bool {
    let pod = identity::name(set.workload, ordinal);
    let is_earlier_pod = |owner: &OwnerReference| owner.kind == "Pod" && owner.name == pod;
    let mut claims = of(set, ordinal).filter_map(|(_, key)| set.workload.cluster.get(&key));
    claims.any(|claim| claim.value.is_deleting() || controller(claim).is_some_and(is_earlier_pod))
}

pub(super) fn create(set: &Set, ordinal: i64, draft: &mut Draft) -> Result<(), String> {
    let (name, pod) = (set.workload.name(), identity::name(set.workload, ordinal));
    for write in dry_run(set, ordinal, draft)? {
        let message = format!("create Claim {} Pod {pod} in StatefulSet {name} success", write.key.name());
        draft.write_with_event(write, "SuccessfulCreate", &message);
    }
    Ok(())
}

/// The writes that create those that are missing.
pub(super) fn dry_run(set: &Set, ordinal: i64, draft: &Draft) -> Result<Vec<Write>, String> {
    let claims = of(set, ordinal).map(|(_, key)| key).zip(&set.workload.shared.volume_claim_templates);
    let writes = claims.filter(|(key, _)| set.workload.cluster.get(key).is_none()).map(|(key, template)| {
        let mut claim = set.workload.child_from::<PersistentVolumeClaim>(template);
        claim.metadata.name = key.name().into();
        claim.metadata.labels.extend(set.spec.selector.match_labels.clone());
        if set.spec.persistent_volume_claim_retention_policy.when_deleted != "Delete" {
            claim.metadata.owner_references.clear();
        }
        let write = set.workload.creation(&claim);
        draft.dry_run(&write).map(|_| write)
    });
    writes.collect()
}

/// The writes that give a Pod's claims the owner that the policy asks for.
pub(super) fn set_owners(set: &Set, ordinal: i64, pod: &Entry, is_wanted: bool) -> Vec<Write> {
    // The garbage collector would take the reference off again, or delete the claim before its time.
    if pod.value.is_deleting() && !is_wanted {
        return Vec::new();
    }
    let policy = &set.spec.persistent_volume_claim_retention_policy;
    let owner = match !is_wanted && policy.when_scaled == "Delete" {
        true => Some(controller_reference::<Pod>(pod)),
        false => (policy.when_deleted == "Delete").then(|| set.workload.reference()),
    };
    let ours = [set.workload.entry.value.uid(), pod.value.uid()];
    let claims = of(set, ordinal).filter_map(|(_, key)| set.workload.cluster.get(&key));
    let wrong = claims.filter(|claim| {
        let is_anothers = controller(claim).is_some_and(|other| !ours.contains(&&*other.uid));
        let found = claim.value.owners().iter().map(|it| &*it.uid).filter(|uid| ours.contains(uid));
        !claim.value.is_deleting() && !is_anothers && !found.eq(owner.as_ref().map(|it| &*it.uid))
    });
    let set_owner = |metadata: &mut ObjectMeta| {
        metadata.owner_references.retain(|reference| !ours.contains(&&*reference.uid));
        metadata.owner_references.extend(owner.clone());
    };
    wrong.map(|claim| edit_owners_or_finalizers(claim, set_owner)).collect()
}
