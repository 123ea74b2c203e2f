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
use kicksled_model::Owner;
use kicksled_model::json::{items, text};
use kicksled_model::well_known::CLAIMS;
use kicksled_store::Key;
use serde_json::{Value, json};

use super::identity;
use crate::Entry;
use crate::machinery::references::{controller, owner_reference};
use crate::machinery::writes::update;
use crate::workloads::family::set_owner;
use crate::workloads::{Draft, Workload};

/// Each template, and where its claim for this number would be.
pub(super) fn of<'a>(set: &'a Workload, ordinal: i64) -> impl Iterator<Item = (&'a Value, Key)> {
    items(&set.spec["volumeClaimTemplates"]).map(move |template| {
        let name = format!("{}-{}", text(&template["metadata"]["name"]), identity::name(set, ordinal));
        (template, set.neighbour(CLAIMS, &name))
    })
}

/// Whether the claims of an earlier Pod with this number have yet to go. The new one must not start on them.
pub(super) fn are_leaving(set: &Workload, ordinal: i64) -> bool {
    let pod = identity::name(set, ordinal);
    let is_earlier_pod = |owner: &Owner| owner.kind == "Pod" && owner.name == pod;
    let mut claims = of(set, ordinal).filter_map(|(_, key)| set.cluster.get(&key));
    claims.any(|claim| claim.value.is_deleting() || controller(claim).is_some_and(is_earlier_pod))
}

pub(super) fn create(set: &Workload, ordinal: i64, draft: &mut Draft) -> Result<(), String> {
    let pod = identity::name(set, ordinal);
    for write in rehearse(set, ordinal, draft)? {
        let message = format!("create Claim {} Pod {pod} in StatefulSet {} success", write.key.name(), set.name());
        draft.write_with_event(write, "SuccessfulCreate", &message);
    }
    Ok(())
}

/// The writes that create those that are missing.
pub(super) fn rehearse(set: &Workload, ordinal: i64, draft: &Draft) -> Result<Vec<Write>, String> {
    let missing = of(set, ordinal).filter(|(_, key)| set.cluster.get(key).is_none());
    let writes = missing.map(|(template, key)| {
        let mut claim = set.child_from(template);
        let metadata = &mut claim["metadata"];
        metadata["name"] = key.name().into();
        for (label, value) in set.spec["selector"]["matchLabels"].as_object().into_iter().flatten() {
            metadata["labels"][label] = value.clone();
        }
        if !deletes(set, "whenDeleted") {
            metadata["ownerReferences"] = json!([]);
        }
        draft.rehearse(CLAIMS, claim).map(|(write, _)| write)
    });
    writes.collect()
}

/// The writes that give a Pod's claims the owner that the policy asks for.
pub(super) fn set_owners(set: &Workload, ordinal: i64, pod: &Entry, is_wanted: bool) -> Vec<Write> {
    // The garbage collector would take the reference off again, or delete the claim before its time.
    if pod.value.is_deleting() && !is_wanted {
        return Vec::new();
    }
    let owner = match !is_wanted && deletes(set, "whenScaled") {
        true => Some(owner_reference("v1", "Pod", pod)),
        false => deletes(set, "whenDeleted").then(|| set.reference()),
    };
    let ours = [set.entry.value.uid(), pod.value.uid()];
    let claims = of(set, ordinal).filter_map(|(_, key)| set.cluster.get(&key));
    let wrong = claims.filter(|claim| {
        let is_anothers = controller(claim).is_some_and(|other| !ours.contains(&&*other.uid));
        let found = claim.value.owners().iter().map(|it| &*it.uid).filter(|uid| ours.contains(uid));
        !claim.value.is_deleting() && !is_anothers && !found.eq(owner.as_ref().map(|it| text(&it["uid"])))
    });
    let is_ours = |reference: &Value| ours.contains(&text(&reference["uid"]));
    wrong.map(|claim| update(claim, |tree| set_owner(tree, is_ours, owner.clone()))).collect()
}

fn deletes(set: &Workload, when: &str) -> bool {
    set.spec["persistentVolumeClaimRetentionPolicy"][when] == "Delete"
}
