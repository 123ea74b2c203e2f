//! Topology spread constraints, and the spreading of a workload that gives none.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use kicksled_model::api::{Node, Pod, TopologySpreadConstraint};

use super::affinity::pod_set;
use super::filter::{Incoming, Rejection};
use super::resources::NodeInfo;
use super::state::{Count, PodSet, State};
use crate::Entry;
use crate::framework::references::controller;

const MISMATCH: &str = "node(s) didn't match pod topology spread constraints";
const MISSING_LABEL: &str = "node(s) didn't match pod topology spread constraints (missing required label)";

/// Upstream's topology keys and skews for a workload's Pods.
const DEFAULTS: [(&str, i32); 2] = [("kubernetes.io/hostname", 3), (Node::ZONE_LABEL, 5)];

pub(super) struct Constraint {
    pub pods: PodSet,
    spec: TopologySpreadConstraint,
}

/// A Pod's constraints that say `DoNotSchedule`, and its others.
pub(super) fn constraints(entry: &Entry, pod: &Pod) -> (Vec<Constraint>, Vec<Constraint>) {
    let namespaces = || Some(BTreeSet::from([entry.key.scope().to_owned()]));
    let given = pod.spec.topology_spread_constraints.iter().map(|spec| Constraint {
        pods: PodSet { skips_terminating: true, ..pod_set(&spec.label_selector, namespaces()) },
        spec: spec.clone(),
    });
    let workload = controller(entry).filter(|_| pod.spec.topology_spread_constraints.is_empty());
    let defaults = workload.into_iter().flat_map(|owner| {
        DEFAULTS.map(|(key, max_skew)| Constraint {
            pods: PodSet {
                namespaces: namespaces(),
                owner: Some(owner.uid.clone()),
                skips_terminating: true,
                ..PodSet::default()
            },
            spec: TopologySpreadConstraint { topology_key: key.into(), max_skew, ..Default::default() },
        })
    });
    given.chain(defaults).partition(|it| it.spec.when_unsatisfiable == "DoNotSchedule")
}

fn has_keys(node: &NodeInfo, constraints: &[Constraint]) -> bool {
    constraints.iter().all(|it| node.label(&it.spec.topology_key).is_some())
}

impl Constraint {
    /// How many of its Pods each domain has. Only nodes count that have the keys of `all`, and that its policies allow.
    fn domains<'a>(&self, state: &mut State<'a>, pod: &Incoming, all: &[Constraint]) -> BTreeMap<&'a str, Count> {
        let (counts, mut domains) = (state.count(slice::from_ref(&self.pods)), BTreeMap::<_, Count>::new());
        for (index, node) in state.nodes.iter().enumerate() {
            if let Some(domain) = node.label(&self.spec.topology_key)
                && has_keys(node, all)
                && (self.spec.node_affinity_policy == "Ignore" || pod.needs.selects(node.entry))
                && (self.spec.node_taints_policy != "Honor" || pod.needs.untolerated(&node.spec).next().is_none())
            {
                domains.entry(domain).or_default().add(counts.get(&index).copied().unwrap_or_default());
            }
        }
        domains
    }
}

/// For each topology key, the domains that have too many Pods to take this one.
pub(super) struct Required<'a>(Vec<(String, BTreeSet<&'a str>)>);

impl<'a> Required<'a> {
    pub(super) fn new(state: &mut State<'a>, pod: &Incoming) -> Self {
        let full = pod.required_spread.iter().map(|constraint @ Constraint { pods, spec }| {
            let domains = constraint.domains(state, pod, &pod.required_spread);
            let has_enough = domains.len() as i64 >= spec.min_domains.unwrap_or(1).into();
            let fewest = domains.values().map(|count| count.bound).min().filter(|_| has_enough).unwrap_or(0);
            let most = fewest + i64::from(spec.max_skew) - i64::from(pods.contains(pod.entry));
            let full = domains.into_iter().filter(|(_, count)| count.total() > most);
            (spec.topology_key.clone(), full.map(|(domain, _)| domain).collect())
        });
        Self(full.collect())
    }

    pub(super) fn check(&self, node: &NodeInfo) -> Result<(), Rejection> {
        self.0.iter().try_for_each(|(key, full)| match node.label(key) {
            None => Err(Rejection::unresolvable(MISSING_LABEL)),
            Some(domain) if full.contains(domain) => Err(Rejection::resolvable(MISMATCH).depending_on_labels()),
            Some(_) => Ok(()),
        })
    }
}

/// A score from 0 to 1 for each of these nodes, by upstream's formula. It is highest where the fewest Pods are.
pub(super) fn scores(state: &mut State, pod: &Incoming, nodes: &[usize]) -> Vec<f64> {
    // A node needs the keys of a Pod's own constraints, but not those of the defaults.
    let needed = if pod.spec.topology_spread_constraints.is_empty() { &[][..] } else { &pod.preferred_spread };
    let mut costs = Vec::from_iter(nodes.iter().map(|node| has_keys(&state.nodes[*node], needed).then_some(0.0)));
    for constraint @ Constraint { spec, .. } in &pod.preferred_spread {
        let domains = constraint.domains(state, pod, needed);
        let weight = (domains.len() as f64 + 2.0).ln();
        for (node, cost) in nodes.iter().zip(&mut costs) {
            if let (Some(domain), Some(cost)) = (state.nodes[*node].label(&spec.topology_key), cost) {
                let count = domains.get(domain).map_or(0, |count| count.total());
                *cost += count as f64 * weight + f64::from(spec.max_skew) - 1.0;
            }
        }
    }
    let lowest = costs.iter().flatten().copied().fold(f64::MAX, f64::min);
    let highest = costs.iter().flatten().copied().fold(1.0, f64::max);
    costs.into_iter().map(|cost| cost.map_or(0.0, |cost| 1.0 - (cost - lowest) / highest)).collect()
}
