//! What may change in a Pod that exists. Very little: a workload replaces its Pods instead of editing them.

use std::collections::{BTreeSet, HashSet};

use super::scheduling::REQUIRED;
use crate::cursor::Cursor;

pub(super) fn validate(spec: Cursor, old: Cursor) {
    let is_resized = |list: &&str| spec.at(list).len() != old.at(list).len();
    if let Some(list) = ["containers", "initContainers"].into_iter().find(is_resized) {
        return spec.at(list).forbidden("pod updates may not add or remove containers");
    }
    deadline_only_shortens(spec.at("activeDeadlineSeconds"), old.at("activeDeadlineSeconds"));
    tolerations_only_grow(spec.at("tolerations"), old.at("tolerations"));
    gates_only_open(spec.at("schedulingGates"), old.at("schedulingGates"));
    // Until its scheduling gates are removed, a Pod has not been considered for any node, so its choice of nodes may
    // still narrow.
    let is_gated = old.at("schedulingGates").is_set();
    if is_gated {
        nodes_only_narrow(spec, old);
    }

    let may_change = |field: &&str| {
        let (now, before) = (spec.at(field), old.at(field));
        match *field {
            "activeDeadlineSeconds" | "tolerations" | "schedulingGates" => true,
            "containers" | "initContainers" => {
                now.items().zip(before.items()).all(|(a, b)| differ_only_in(a, b, "image"))
            }
            "nodeSelector" => is_gated,
            "affinity" => is_gated && differ_only_in(now, before, "nodeAffinity"),
            _ => false,
        }
    };
    let mut refused = Vec::from_iter(BTreeSet::from_iter(spec.changed_fields(old)));
    refused.retain(|field| !may_change(field));
    let why = "pod updates may not change fields other than `spec.containers[*].image`,\
               `spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` and scheduling gates";
    spec.only_if(refused.is_empty(), format_args!("{why}, and this one changes {}", refused.join(", ")));
}

fn differ_only_in(now: Cursor, before: Cursor, field: &str) -> bool {
    now.changed_fields(before).all(|changed| changed == field)
}

fn deadline_only_shortens(deadline: Cursor, old: Cursor) {
    if old.is_set() && (!deadline.is_set() || deadline.int() > old.int()) {
        deadline.invalid("may only be shortened");
    }
}

fn tolerations_only_grow(tolerations: Cursor, old: Cursor) {
    fn identity(toleration: Cursor<'_>) -> [&str; 4] {
        ["key", "operator", "value", "effect"].map(|field| toleration.at(field).str())
    }
    let kept: HashSet<_> = tolerations.items().map(identity).collect();
    if !old.items().all(|toleration| kept.contains(&identity(toleration))) {
        tolerations.forbidden("an existing toleration may change only its tolerationSeconds");
    }
}

fn gates_only_open(gates: Cursor, old: Cursor) {
    let had: HashSet<_> = old.items().map(|gate| gate.at("name").str()).collect();
    for name in gates.items().map(|gate| gate.at("name")) {
        name.only_if(had.contains(name.str()), "gates may only be removed");
    }
}

fn nodes_only_narrow(spec: Cursor, old: Cursor) {
    let selector = spec.at("nodeSelector");
    if !old.at("nodeSelector").entries().all(|(key, value)| selector.at(key).equals(value)) {
        selector.invalid("may only be added to");
    }
    let [terms, old_terms] =
        [spec, old].map(|spec| spec.at("affinity").at("nodeAffinity").at(REQUIRED).at("nodeSelectorTerms"));
    if old_terms.is_set() && terms.len() != old_terms.len() {
        return terms.invalid("may not gain or lose terms");
    }
    for (term, old) in terms.items().zip(old_terms.items()) {
        let begins_as_before = |field| {
            let (now, before) = (term.at(field), old.at(field));
            now.len() >= before.len() && now.items().zip(before.items()).all(|(now, before)| now.equals(before))
        };
        term.must(begins_as_before("matchExpressions") && begins_as_before("matchFields"), "may only be added to");
    }
}
