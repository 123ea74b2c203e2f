//! Whether a node's labels and taints suit a Pod. The scheduler, the kubelet and DaemonSets all ask here, so they agree.

use std::collections::BTreeMap;
use std::fmt;

use kicksled_model::api::{
    NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, NodeSpec, PodSpec, Taint, Toleration,
};

use super::SpecOnly;
use crate::Entry;

/// A cordon keeps Pods off as this taint would, so a Pod that tolerates it may come all the same.
pub(crate) const CORDON: &str = "node.kubernetes.io/unschedulable";

/// Something about a node that keeps a new Pod off it.
pub enum Obstacle {
    Cordon,
    Taint(Taint),
    /// A key and a value that it lacks.
    Label(String, String),
    Affinity,
}

/// All that keeps a Pod off a node; empty if it fits.
pub fn obstacles(pod: &Entry, node: &Entry) -> Vec<Obstacle> {
    Needs::of_spec(&spec_of(pod)).obstacles_on(node, &spec_of(node)).collect()
}

fn spec_of<T: Default + serde::de::DeserializeOwned>(entry: &Entry) -> T {
    entry.value.view::<SpecOnly<T>>().spec
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cordon => write!(f, "is cordoned"),
            Self::Taint(Taint { key, value, effect, .. }) => {
                write!(f, "has the taint {key}={value}:{effect}, which the Pod does not tolerate")
            }
            Self::Label(key, value) => {
                write!(f, "lacks the label {key}={value}, which the Pod's nodeSelector asks for")
            }
            Self::Affinity => write!(f, "does not match the Pod's node affinity"),
        }
    }
}

/// What a Pod's spec asks of its node.
pub(crate) struct Needs {
    node_selector: BTreeMap<String, String>,
    affinity: NodeAffinity,
    tolerations: Vec<Toleration>,
}

impl Needs {
    pub(crate) fn of_spec(spec: &PodSpec) -> Self {
        let (node_selector, tolerations) = (spec.node_selector.clone(), spec.tolerations.clone());
        Self { node_selector, affinity: spec.affinity.node_affinity.clone(), tolerations }
    }

    /// The first thing that keeps a new Pod off this node.
    pub(crate) fn obstacle(&self, node: &Entry) -> Option<Obstacle> {
        self.obstacles_on(node, &spec_of(node)).next()
    }

    pub(crate) fn obstacles_on(&self, node: &Entry, spec: &NodeSpec) -> impl Iterator<Item = Obstacle> {
        let cordon = self.is_cordoned_off(spec).then_some(Obstacle::Cordon);
        let taints = self.untolerated(spec).filter(|taint| !(spec.unschedulable && taint.key == CORDON));
        cordon.into_iter().chain(taints.cloned().map(Obstacle::Taint)).chain(self.mismatches(node))
    }

    pub(crate) fn is_cordoned_off(&self, node: &NodeSpec) -> bool {
        node.unschedulable
            && !self.tolerates(&Taint { key: CORDON.into(), effect: "NoSchedule".into(), ..Taint::default() })
    }

    /// The taints that keep the Pod off a node.
    pub(crate) fn untolerated<'a>(&self, node: &'a NodeSpec) -> impl Iterator<Item = &'a Taint> {
        // A cordon's taint is removed a moment after the cordon.
        let current =
            node.taints.iter().filter(|it| node.unschedulable || it.key != CORDON || it.effect != "NoSchedule");
        current.filter(|it| it.effect != "PreferNoSchedule" && !self.tolerates(it))
    }

    /// How many taints would rather the Pod went elsewhere.
    pub(crate) fn taints_to_avoid(&self, node: &NodeSpec) -> i64 {
        node.taints.iter().filter(|it| it.effect == "PreferNoSchedule" && !self.tolerates(it)).count() as i64
    }

    /// Whether a node meets the node selector and the required node affinity.
    pub(crate) fn selects(&self, node: &Entry) -> bool {
        self.mismatches(node).next().is_none()
    }

    fn mismatches(&self, node: &Entry) -> impl Iterator<Item = Obstacle> {
        let lacking = self.node_selector.iter().filter(|(key, value)| node.value.label(key) != Some(value));
        let required = self.affinity.required_during_scheduling_ignored_during_execution.iter();
        let unmet = required.filter(|selector| !is_selected_by(selector, node)).map(|_| Obstacle::Affinity);
        lacking.map(|(key, value)| Obstacle::Label(key.clone(), value.clone())).chain(unmet)
    }

    /// The total weight of the preferred terms that a node meets.
    pub(crate) fn preference_for(&self, node: &Entry) -> i64 {
        let preferred = self.affinity.preferred_during_scheduling_ignored_during_execution.iter();
        preferred.filter(|term| matches(&term.preference, node)).map(|term| i64::from(term.weight)).sum()
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| tolerates(toleration, taint))
    }
}

pub(crate) fn tolerates(Toleration { key, operator, value, effect, .. }: &Toleration, taint: &Taint) -> bool {
    (key.is_empty() || *key == taint.key)
        && (effect.is_empty() || *effect == taint.effect)
        && (operator == "Exists" || *value == taint.value)
}

pub(crate) fn is_selected_by(selector: &NodeSelector, node: &Entry) -> bool {
    selector.node_selector_terms.iter().any(|term| matches(term, node))
}

/// A term that requires nothing matches nothing. The only field that one can name is the node's name.
fn matches(term: &NodeSelectorTerm, node: &Entry) -> bool {
    !(term.match_expressions.is_empty() && term.match_fields.is_empty())
        && term.match_expressions.iter().all(|wanted| is_met_by(wanted, node.value.label(&wanted.key)))
        && term.match_fields.iter().all(|wanted| is_met_by(wanted, Some(node.key.name())))
}

fn is_met_by(wanted: &NodeSelectorRequirement, found: Option<&str>) -> bool {
    let is_listed = wanted.values.iter().any(|value| Some(&**value) == found);
    let order = || Some(found?.parse::<i64>().ok()?.cmp(&wanted.values.first()?.parse().ok()?));
    match &*wanted.operator {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => found.is_some(),
        "DoesNotExist" => found.is_none(),
        "Gt" => order().is_some_and(|order| order.is_gt()),
        "Lt" => order().is_some_and(|order| order.is_lt()),
        _ => false,
    }
}
