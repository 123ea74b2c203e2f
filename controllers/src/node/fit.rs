//! Whether a Pod may run on a node. The scheduler, the kubelet and DaemonSets all ask here, so they agree.

use std::collections::BTreeMap;
use std::fmt;

use kicksled_model::api::{
    Affinity, Node, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Resource, Taint, Toleration,
};
use serde::Deserialize;

use super::SpecOnly;
use crate::Entry;

/// A cordon keeps Pods off as this taint would, so a Pod that tolerates it may come all the same.
const CORDON: &str = "node.kubernetes.io/unschedulable";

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
    Needs::of_pod(pod).obstacles_on(node, &Node::read(&node.value))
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
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Needs {
    node_selector: BTreeMap<String, String>,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
}

impl Needs {
    pub(crate) fn of_pod(pod: &Entry) -> Self {
        pod.value.view::<SpecOnly<Self>>().spec
    }

    /// The first thing that keeps a new Pod off this node.
    pub(crate) fn obstacle(&self, node: &Entry) -> Option<Obstacle> {
        self.obstacles_on(node, &Node::read(&node.value)).into_iter().next()
    }

    pub(super) fn obstacles_on(&self, entry: &Entry, node: &Node) -> Vec<Obstacle> {
        let cordon = Taint { key: CORDON.to_owned(), effect: "NoSchedule".to_owned(), ..Taint::default() };
        let mut all = Vec::from_iter((node.spec.unschedulable && !self.tolerates(&cordon)).then_some(Obstacle::Cordon));
        let taints = node.spec.taints.iter().filter(|it| it.effect != "PreferNoSchedule" && !self.tolerates(it));
        all.extend(taints.cloned().map(Obstacle::Taint));
        let lacking = self.node_selector.iter().filter(|(key, value)| entry.value.label(key) != Some(value));
        all.extend(lacking.map(|(key, value)| Obstacle::Label(key.clone(), value.clone())));
        let required = &self.affinity.node_affinity.required_during_scheduling_ignored_during_execution;
        let is_met = |selector: &NodeSelector| selector.node_selector_terms.iter().any(|term| matches(term, entry));
        all.extend(required.iter().filter(|it| !is_met(it)).map(|_| Obstacle::Affinity));
        all
    }

    pub(super) fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|Toleration { key, operator, value, effect, .. }| {
            (key.is_empty() || *key == taint.key)
                && (effect.is_empty() || *effect == taint.effect)
                && (operator == "Exists" || *value == taint.value)
        })
    }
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
