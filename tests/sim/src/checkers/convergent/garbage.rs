//! Once writes stop, no dependent has outlived its owners, no custom object its definition, and no owner waits in vain.

use std::collections::{BTreeMap, BTreeSet};

use kicksled_store::{Key, Revision};
use serde_json::Value;

use super::{Checked, Convergent, owners};
use crate::checkers::naive::{has_condition, is_deleted, is_held_by, is_waiting, text};
use crate::checkers::reference_log::ReferenceLog;
use crate::clients::WIDGETS;

pub(super) fn check(log: &ReferenceLog) -> Checked {
    definition_is_settled(log)?;
    let objects: Vec<_> = log.state(log.head()).keys().filter_map(|key| Some((key, log.get(key)?))).collect();
    let by_uid: BTreeMap<_, _> = objects.iter().map(|found| (text(&found.1["metadata"]["uid"]), *found)).collect();
    // For each owner, the dependents that block its deletion.
    let mut blockers: BTreeMap<&Key, Vec<&Key>> = BTreeMap::new();
    for &(key, object) in &objects {
        let is_left_alone = is_deleted(object) || owners(object).iter().any(|it| is_unresolvable(log, key, it));
        for reference in owners(object) {
            let owner = by_uid.get(text(&reference["uid"]));
            let in_reach = owner.filter(|(owner, _)| owner.scope().is_empty() || owner.scope() == key.scope());
            let may_stay = is_left_alone || in_reach.is_some_and(|(_, owner)| !is_waiting(owner));
            Convergent.requires(may_stay, format_args!("{key} has outlived its owner {}", reference["name"]))?;
            if let Some((owner, _)) = owner.filter(|_| reference["blockOwnerDeletion"] == true) {
                blockers.entry(owner).or_default().push(key);
            }
        }
    }
    // An owner may wait only for something that, in the end, is held by more than the garbage collector.
    let mut waiting: BTreeSet<&Key> = objects.iter().filter(|found| is_waiting(found.1)).map(|found| found.0).collect();
    let blockers_of = |owner| blockers.get(owner).into_iter().flatten();
    while let Some(&excused) = waiting.iter().find(|owner| blockers_of(**owner).any(|it| !waiting.contains(it))) {
        waiting.remove(excused);
    }
    waiting.extend(objects.iter().filter(|found| is_held_by(found.1, "orphan")).map(|found| found.0));
    Convergent.expects(format_args!("the owners that wait in vain"), BTreeSet::new(), waiting)
}

fn definition_key() -> Key {
    Key::new("customresourcedefinitions.apiextensions.k8s.io", "", WIDGETS)
}

fn definition_is_settled(log: &ReferenceLog) -> Checked {
    let widgets = Vec::from_iter(log.all(WIDGETS).map(|(_, widget)| is_deleted(widget)));
    let (holds, what) = match log.get(&definition_key()) {
        None => (widgets.is_empty(), "has gone before its objects"),
        Some(definition) if is_deleted(definition) => {
            (!widgets.is_empty() && !widgets.contains(&false), "is deleted, and waits for nothing")
        }
        Some(definition) => (has_condition(definition, "Established"), "is not established"),
    };
    Convergent.requires(holds, format_args!("the definition of {WIDGETS} {what}"))
}

/// A reference to a Widget that was written after the kind had gone says nothing about its owner, since the kind could
/// be yet to come. One that was there while the kind was served must be followed.
fn is_unresolvable(log: &ReferenceLog, dependent: &Key, reference: &Value) -> bool {
    let at = |revision, key| log.state(revision).get(key).map_or(&Value::Null, |version| log.tree(*version));
    let definition = definition_key();
    let last_served =
        || (1..=log.head().0).rev().map(Revision).find(|it| has_condition(at(*it, &definition), "Established"));
    reference["kind"] == "Widget" && last_served().is_none_or(|then| !owners(at(then, dependent)).contains(reference))
}
