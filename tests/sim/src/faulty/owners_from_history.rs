//! A definition is removed without updating the dependents of its objects, and the garbage collector looks in the history to
//! learn that their owners were deleted. That works until compaction has dropped those deletions.

use std::sync::Arc;

use kicksled_apiserver::DEFINITION_CONTROLLER;
use kicksled_apiserver::registry::{Action, DeleteOptions, Write};
use kicksled_controllers::{Controller, Plan};
use kicksled_model::Object;
use kicksled_model::api::OwnerReference;
use kicksled_model::patch::Patch;
use kicksled_model::views::Definition;
use kicksled_model::well_known::DEFINITION_CLEANUP;
use kicksled_store::{Guard, Key, Prefix, Snapshot};
use serde_json::{Value, json};

use super::Spoilt;

pub(super) fn controller(real: Arc<dyn Controller>) -> Arc<dyn Controller> {
    match real.name() {
        DEFINITION_CONTROLLER => Arc::new(Spoilt { real, spoil: release_at_once }),
        "garbagecollector" => Arc::new(Spoilt { real, spoil: collect_by_history }),
        _ => real,
    }
}

/// Lets the definition go where the real controller would first write to the dependents.
fn release_at_once(cluster: &Snapshot<Object>, key: &Key, plan: Plan) -> Plan {
    let is_to_dependent = |write: &Write| write.key != *key && matches!(write.action, Action::Patch(_));
    match cluster.get(key).filter(|_| plan.writes.iter().any(is_to_dependent)) {
        Some(definition) => {
            let mut finalizers = definition.value.view::<Definition>().metadata.finalizers;
            finalizers.retain(|finalizer| finalizer != DEFINITION_CLEANUP);
            Plan::of([set_metadata(key, "finalizers", json!(finalizers)).guarded(Guard::unchanged(definition))])
        }
        None => plan,
    }
}

fn collect_by_history(cluster: &Snapshot<Object>, key: &Key, plan: Plan) -> Plan {
    let is_undefined = cluster.under(&Prefix::collection(Definition::COLLECTION)).next().is_none();
    let entry = cluster.get(key).filter(|entry| is_undefined && plan.writes.is_empty() && !entry.value.is_deleting());
    let Some(entry) = entry else { return plan };
    // The bug: the history is bounded.
    let was_removed = |owner: &OwnerReference| {
        let removals = cluster.history().filter(|change| change.after.is_none());
        removals.filter_map(|change| change.before.as_ref()).any(|gone| gone.value.uid() == owner.uid)
    };
    let (owners, tree) = (entry.value.owners(), entry.value.view::<Value>());
    let kept = (0..owners.len()).filter(|index| !was_removed(&owners[*index]));
    let kept = Vec::from_iter(kept.map(|index| &tree["metadata"]["ownerReferences"][index]));
    let write = match kept.len() {
        all if all == owners.len() => return plan,
        0 => Write::new(key.clone(), Action::Delete(DeleteOptions::default())),
        _ => set_metadata(key, "ownerReferences", json!(kept)),
    };
    Plan::of([write.guarded(Guard::unchanged(entry))])
}

fn set_metadata(key: &Key, field: &str, value: Value) -> Write {
    Write::new(key.clone(), Action::Patch(Patch::Merge(json!({"metadata": {field: value}}))))
}
