//! Whether a Pod may run on a node. The scheduler, the kubelet and DaemonSets all ask here, so they agree.

use std::collections::BTreeMap;
use std::fmt;

use kicksled_model::views::{self, Taint};
use serde::Deserialize;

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
    Needs::of_pod(pod).obstacles_on(node, &node.value.view())
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cordon => write!(f, "is cordoned"),
            Self::Taint(Taint { key, value, effect }) => {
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

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Terms>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terms {
    node_selector_terms: Option<Vec<Term>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

impl Needs {
    pub(crate) fn of_pod(pod: &Entry) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Pod {
            spec: Needs,
        }
        pod.value.view::<Pod>().spec
    }

    /// Why a new Pod cannot go to this node, to follow "a node that".
    pub(crate) fn obstacle(&self, node: &Entry) -> Option<String> {
        self.obstacle_on(node, &node.value.view())
    }

    pub(super) fn obstacle_on(&self, entry: &Entry, node: &views::Node) -> Option<String> {
        self.obstacles_on(entry, node).first().map(Obstacle::to_string)
    }

    fn obstacles_on(&self, entry: &Entry, node: &views::Node) -> Vec<Obstacle> {
        let cordon = Taint { key: CORDON.to_owned(), value: String::new(), effect: "NoSchedule".to_owned() };
        let mut all = Vec::from_iter((node.spec.unschedulable && !self.tolerates(&cordon)).then_some(Obstacle::Cordon));
        let taints = node.spec.taints.iter().filter(|it| it.effect != "PreferNoSchedule" && !self.tolerates(it));
        all.extend(taints.cloned().map(Obstacle::Taint));
        let lacking = self.node_selector.iter().filter(|(key, value)| entry.value.label(key) != Some(value));
        all.extend(lacking.map(|(key, value)| Obstacle::Label(key.clone(), value.clone())));
        let is_met = |terms: &Terms| terms.node_selector_terms.iter().flatten().any(|term| term.matches(entry));
        all.extend(self.affinity.node_affinity.required.iter().filter(|it| !is_met(it)).map(|_| Obstacle::Affinity));
        all
    }

    /// The first of the node's taints with one of these effects that the Pod does not put up with.
    pub(super) fn untolerated<'a>(&self, node: &'a views::Node, effects: &[&str]) -> Option<&'a Taint> {
        node.spec.taints.iter().find(|taint| effects.contains(&&*taint.effect) && !self.tolerates(taint))
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|Toleration { key, operator, value, effect }| {
            (key.is_empty() || *key == taint.key)
                && (effect.is_empty() || *effect == taint.effect)
                && (operator == "Exists" || *value == taint.value)
        })
    }
}

impl Term {
    /// A term that requires nothing matches nothing. The only field that one can name is the node's name.
    fn matches(&self, node: &Entry) -> bool {
        !(self.match_expressions.is_empty() && self.match_fields.is_empty())
            && self.match_expressions.iter().all(|wanted| wanted.is_met_by(node.value.label(&wanted.key)))
            && self.match_fields.iter().all(|wanted| wanted.is_met_by(Some(node.key.name())))
    }
}

impl Requirement {
    fn is_met_by(&self, found: Option<&str>) -> bool {
        let is_listed = self.values.iter().any(|value| Some(&**value) == found);
        let order = || Some(found?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match &*self.operator {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => found.is_some(),
            "DoesNotExist" => found.is_none(),
            "Gt" => order().is_some_and(|order| order.is_gt()),
            "Lt" => order().is_some_and(|order| order.is_lt()),
            _ => false,
        }
    }
}
