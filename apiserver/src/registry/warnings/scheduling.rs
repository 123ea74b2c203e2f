//! Warnings about choosing nodes: deprecated labels, and terms that can match nothing.

use kicksled_model::names::label_value;

use crate::cursor::Cursor;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub(super) fn node_choice(spec: Cursor) {
    for (key, entry) in spec.at("nodeSelector").entries() {
        deprecated_label(key).into_iter().for_each(|advice| entry.warn(advice));
    }
    let affinity = spec.at("affinity").at("nodeAffinity");
    node_selector(affinity.at(REQUIRED));
    for preferred in affinity.at(PREFERRED).items() {
        for expression in preferred.at("preference").at("matchExpressions").items() {
            label_key(expression.at("key"));
            for value in expression.at("values").items() {
                if let Err(why) = label_value(value.str()) {
                    value.warn(format_args!("{} is invalid, {why}", value.str()));
                }
            }
        }
    }
    for constraint in spec.at("topologySpreadConstraints").items() {
        label_key(constraint.at("topologyKey"));
        pod_selector(constraint);
    }
}

pub(super) fn pod_affinity(spec: Cursor) {
    for affinity in ["podAffinity", "podAntiAffinity"].map(|field| spec.at("affinity").at(field)) {
        affinity.at(REQUIRED).items().for_each(pod_selector);
        affinity.at(PREFERRED).items().for_each(|weighted| pod_selector(weighted.at("podAffinityTerm")));
    }
}

pub(super) fn node_selector(selector: Cursor) {
    let expressions = selector.at("nodeSelectorTerms").items().flat_map(|term| term.at("matchExpressions").items());
    expressions.for_each(|expression| label_key(expression.at("key")));
}

pub(super) fn topology_selector(selector: Cursor) {
    selector.at("matchExpressions").items().for_each(|expression| label_key(expression.at("key")));
    for (key, entry) in selector.at("matchLabels").entries() {
        deprecated_label(key).into_iter().for_each(|advice| entry.warn(advice));
    }
}

pub(super) fn runtime_class(class: Cursor) {
    let selector = class.at("scheduling").at("nodeSelector");
    selector.entries().filter_map(|(key, _)| deprecated_label(key)).for_each(|advice| selector.warn(advice));
}

pub(super) fn storage_class(class: Cursor) {
    let expressions = class.at("allowedTopologies").items().flat_map(|term| term.at("matchLabelExpressions").items());
    for key in expressions.map(|expression| expression.at("key")) {
        deprecated_label(key.str()).into_iter().for_each(|advice| key.warn(advice));
    }
}

fn pod_selector(term: Cursor) {
    if !term.at("labelSelector").is_set() {
        term.at("labelSelector").warn("a null labelSelector results in matching no pod");
    }
}

fn label_key(key: Cursor) {
    if let Some(advice) = deprecated_label(key.str()) {
        key.warn(format_args!("{} is {advice}", key.str()));
    }
}

fn deprecated_label(key: &str) -> Option<String> {
    let replaced = |minor: u8, by: &str| format!("deprecated since v1.{minor}; use {by:?} instead");
    Some(match key {
        "beta.kubernetes.io/arch" => replaced(14, "kubernetes.io/arch"),
        "beta.kubernetes.io/os" => replaced(14, "kubernetes.io/os"),
        "beta.kubernetes.io/instance-type" => replaced(17, "node.kubernetes.io/instance-type"),
        "failure-domain.beta.kubernetes.io/region" => replaced(17, "topology.kubernetes.io/region"),
        "failure-domain.beta.kubernetes.io/zone" => replaced(17, "topology.kubernetes.io/zone"),
        "app.kubernetes.io/created-by" => "deprecated since v1.9".into(),
        "scheduler.alpha.kubernetes.io/preferAvoidPods" => {
            "deprecated since v1.22; use Taints and Tolerations instead".into()
        }
        "node-role.kubernetes.io/master" => r#"use "node-role.kubernetes.io/control-plane" instead"#.into(),
        _ => return None,
    })
}
