//! Where a Pod may run: selectors, affinity, tolerations and spread.

use std::collections::{HashMap, HashSet};

use kicksled_model::names::{dns_label, dns_subdomain, label_value, qualified_name};
use serde_json::{Value, json};

use crate::cursor::{Cursor, Edit};
use crate::kinds::labels;
use crate::kinds::node::TAINT_EFFECTS;

pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const POD_AFFINITIES: [&str; 2] = ["podAffinity", "podAntiAffinity"];

pub(super) fn validate(spec: Cursor) {
    spec.at("nodeName").is(dns_subdomain);
    spec.at("nodeSelector").with(labels::validate);
    spec.at("priorityClassName").is(dns_subdomain);
    spec.at("preemptionPolicy").with(|policy| _ = policy.required().one_of(&["PreemptLowerPriority", "Never"]));
    spec.at("tolerations").each(toleration);
    spec.at("topologySpreadConstraints").with(spread_constraints);
    spec.at("affinity").at("nodeAffinity").with(node_affinity);
    for affinity in POD_AFFINITIES.map(|name| spec.at("affinity").at(name)) {
        affinity.at(REQUIRED).each(pod_term);
        for preference in affinity.at(PREFERRED).items() {
            preference.at("weight").in_range(1..=100);
            preference.at("podAffinityTerm").with(pod_term);
        }
    }
    let mut gates = HashSet::new();
    for gate in spec.at("schedulingGates").items() {
        let name = gate.at("name").str();
        gate.part_is(name, qualified_name);
        gate.unique(gates.insert(name), "this gate is listed already");
    }
}

pub(in crate::kinds) fn toleration(toleration: Cursor) {
    let (operator, value, effect) = (toleration.at("operator"), toleration.at("value"), toleration.at("effect"));
    operator.one_of(&["Equal", "Exists"]);
    effect.one_of(TAINT_EFFECTS);
    if toleration.at("key").is(qualified_name).is_empty() && operator.str() != "Exists" {
        operator.invalid("must be Exists when there is no key");
    }
    match (operator.str(), label_value(value.str())) {
        ("" | "Equal", Err(why)) => operator.invalid_part(value.str(), format_args!("compares a value, which {why}")),
        ("Exists", _) if value.is_set() => operator.invalid("takes no value"),
        _ => {}
    }
    if toleration.at("tolerationSeconds").is_set() && effect.str() != "NoExecute" {
        effect.invalid("must be NoExecute when there are tolerationSeconds");
    }
}

pub(in crate::kinds) fn node_selector(selector: Cursor) {
    for term in selector.at("nodeSelectorTerms").required().each(node_term).items() {
        for requirement in term.at("matchExpressions").items() {
            requirement.at("values").each_is(label_value);
        }
    }
}

fn node_affinity(affinity: Cursor) {
    affinity.at(REQUIRED).with(node_selector);
    for preference in affinity.at(PREFERRED).items() {
        preference.at("weight").in_range(1..=100);
        preference.at("preference").with(node_term);
    }
}

fn node_term(term: Cursor) {
    let needs_one_value = |requirement: Cursor| {
        if requirement.at("values").len() != 1 {
            requirement.at("values").missing("this operator takes exactly one value");
        }
    };
    for requirement in term.at("matchExpressions").items() {
        requirement.at("key").is(qualified_name);
        labels::values_suit_operator(requirement);
        let operator = requirement.at("operator").among(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
        if matches!(operator.str(), "Gt" | "Lt") {
            needs_one_value(requirement);
        }
    }
    for requirement in term.at("matchFields").items() {
        if requirement.at("key").among(&["metadata.name"]).str() == "metadata.name" {
            requirement.at("values").each_is(dns_subdomain);
        }
        if matches!(requirement.at("operator").among(&["In", "NotIn"]).str(), "In" | "NotIn") {
            needs_one_value(requirement);
        }
    }
}

fn pod_term(term: Cursor) {
    term.at("topologyKey").is(qualified_name).required();
    term.at("labelSelector").with(labels::selector);
    term.at("namespaceSelector").with(labels::selector);
    term.at("namespaces").each_is(dns_label);
    label_keys(term, "matchLabelKeys");
    label_keys(term, "mismatchLabelKeys");
    let mismatched: HashSet<_> = term.at("mismatchLabelKeys").strs().collect();
    for key in term.at("matchLabelKeys").items() {
        key.must(!mismatched.contains(key.str()), "is in mismatchLabelKeys too");
    }
}

fn spread_constraints(constraints: Cursor) {
    let mut seen = HashSet::new();
    for constraint in constraints.items().rev() {
        constraint.at("maxSkew").at_least(1);
        let key = constraint.at("topologyKey").required().str();
        let action = constraint.at("whenUnsatisfiable").one_of(&["DoNotSchedule", "ScheduleAnyway"]).str();
        constraint.unique(seen.insert((key, action)), "a later constraint has this topologyKey and whenUnsatisfiable");
        constraint.at("minDomains").at_least(1).must(action == "DoNotSchedule", "applies only to DoNotSchedule");
        constraint.at("nodeAffinityPolicy").one_of(&["Honor", "Ignore"]);
        constraint.at("nodeTaintsPolicy").one_of(&["Honor", "Ignore"]);
        constraint.at("labelSelector").with(labels::selector);
        label_keys(constraint, "matchLabelKeys");
    }
}

fn label_keys(term: Cursor, field: &'static str) {
    let (keys, selector) = (term.at(field), term.at("labelSelector"));
    keys.only_if(selector.is_set(), "needs a labelSelector").each_is(qualified_name);
    if field != "matchLabelKeys" || keys.is_empty() {
        return;
    }
    // One mention of a key may be the one that `resolve_label_keys` made.
    let mut mentions = HashMap::<_, usize>::new();
    let required = selector.at("matchExpressions").items().map(|requirement| requirement.at("key").str());
    for key in selector.at("matchLabels").entries().map(|(key, _)| key).chain(required) {
        *mentions.entry(key).or_default() += 1;
    }
    for key in keys.items() {
        key.must(mentions.get(key.str()).is_none_or(|&count| count < 2), "is in the labelSelector too");
    }
}

/// `matchLabelKeys` means "with the same value as this Pod has". A new Pod's labels are known, so it becomes part of
/// the selector, and a later change of label does not change which Pods it is placed with.
pub(super) fn resolve_label_keys(pod: &mut Edit) {
    if !pod.get("spec").at("affinity").is_set() && !pod.get("spec").at("topologySpreadConstraints").is_set() {
        return;
    }
    let labels = Value::from(pod.get("metadata").at("labels"));
    let resolve = |term: &mut Edit, field: &'static str, operator: &str| {
        let requirement = |key| Some(json!({"key": key, "operator": operator, "values": [labels.get(key)?]}));
        for requirement in term.get(field).strs().filter_map(requirement).collect::<Vec<_>>() {
            term.at("labelSelector").push("matchExpressions", requirement);
        }
    };
    let resolve_both = |mut term: Edit| {
        resolve(&mut term, "matchLabelKeys", "In");
        resolve(&mut term, "mismatchLabelKeys", "NotIn");
    };
    let mut spec = pod.at("spec");
    for name in POD_AFFINITIES {
        spec.at("affinity").at(name).each(REQUIRED).for_each(resolve_both);
        for mut preference in spec.at("affinity").at(name).each(PREFERRED) {
            resolve_both(preference.at("podAffinityTerm"));
        }
    }
    for mut constraint in spec.each("topologySpreadConstraints") {
        resolve(&mut constraint, "matchLabelKeys", "In");
    }
}
