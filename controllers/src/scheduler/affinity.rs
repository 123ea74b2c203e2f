//! Pod affinity and anti-affinity. The terms of the Pods that are on nodes already count as well as the new Pod's own.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use kicksled_model::api::{self, Json, Pod, PodAffinityTerm, WeightedPodAffinityTerm};
use kicksled_model::selector::LabelSelector;
use kicksled_store::Prefix;

use super::filter::Rejection;
use super::resources::NodeInfo;
use super::state::{Counts, PodSet, State};
use crate::{Entry, Snapshot};

struct Term {
    pods: PodSet,
    topology_key: String,
}

/// One Pod's terms. The API server has already turned `matchLabelKeys` into a part of each selector.
pub(super) struct Terms {
    affinity: Vec<Term>,
    anti_affinity: Vec<Term>,
    /// The weights of anti-affinity are negative.
    preferred: Vec<(Term, i64)>,
}

/// The Pods of these namespaces that a selector selects. An absent selector selects none.
pub(super) fn pod_set(selector: &Option<api::LabelSelector>, namespaces: Option<BTreeSet<String>>) -> PodSet {
    match compile(selector) {
        Some(selector) => PodSet { namespaces, selector, ..PodSet::default() },
        None => PodSet { namespaces: Some(BTreeSet::new()), ..PodSet::default() },
    }
}

fn compile(selector: &Option<api::LabelSelector>) -> Option<LabelSelector> {
    LabelSelector::from_field(&selector.as_ref()?.to_json())
}

impl Term {
    fn new(cluster: &Snapshot, namespace: &str, term: &PodAffinityTerm) -> Self {
        let listed = term.namespaces.iter().cloned();
        let namespaces = match compile(&term.namespace_selector) {
            None if term.namespaces.is_empty() => Some([namespace.to_owned()].into()),
            None => Some(listed.collect()),
            Some(selector) if selector.is_empty() => None,
            Some(selector) => {
                let all = Prefix::collection("namespaces");
                let selected = kicksled_apiserver::registry::selected(cluster, &all, &selector);
                Some(listed.chain(selected.iter().map(|it| it.key.name().to_owned())).collect())
            }
        };
        Self { pods: pod_set(&term.label_selector, namespaces), topology_key: term.topology_key.clone() }
    }
}

impl Terms {
    pub(super) fn of(cluster: &Snapshot, pod: &Pod) -> Self {
        let near = pod.spec.affinity.pod_affinity.clone().unwrap_or_default();
        let far = pod.spec.affinity.pod_anti_affinity.clone().unwrap_or_default();
        let term = |term: &PodAffinityTerm| Term::new(cluster, &pod.metadata.namespace, term);
        let weighted = |terms: &[WeightedPodAffinityTerm], sign: i64| {
            Vec::from_iter(terms.iter().map(|it| (term(&it.pod_affinity_term), sign * i64::from(it.weight))))
        };
        let mut preferred = weighted(&near.preferred_during_scheduling_ignored_during_execution, 1);
        preferred.extend(weighted(&far.preferred_during_scheduling_ignored_during_execution, -1));
        Self {
            affinity: near.required_during_scheduling_ignored_during_execution.iter().map(term).collect(),
            anti_affinity: far.required_during_scheduling_ignored_during_execution.iter().map(term).collect(),
            preferred,
        }
    }

    /// The Pods that this one must be near.
    pub(super) fn required_sets(&self) -> impl Iterator<Item = &PodSet> {
        self.affinity.iter().map(|term| &term.pods)
    }
}

/// A number for each value of some labels. A node gets the total of those that it has.
#[derive(Default)]
pub(super) struct Weights<'a>(BTreeMap<String, BTreeMap<&'a str, i64>>);

impl<'a> Weights<'a> {
    fn add(&mut self, state: &State<'a>, term: &Term, counts: &Counts, weight: i64) {
        let domains = self.0.entry(term.topology_key.clone()).or_default();
        for (domain, count) in state.by_domain(counts, &term.topology_key) {
            *domains.entry(domain).or_default() += count.total() * weight;
        }
    }

    pub(super) fn of(&self, node: &NodeInfo) -> i64 {
        self.0.iter().filter_map(|(key, domains)| domains.get(node.label(key)?)).sum()
    }
}

/// Where a Pod must be, and where it may not.
pub(super) struct Required<'a> {
    /// Each label that a node must have, with the values that will do, or `None` if any will.
    near: Vec<(String, Option<BTreeSet<&'a str>>)>,
    avoided: Weights<'a>,
    repelling: Weights<'a>,
}

impl<'a> Required<'a> {
    pub(super) fn new(state: &mut State<'a>, pod: &Entry, terms: &Terms) -> Self {
        let (mut near, mut avoided, mut repelling) = (Vec::new(), Weights::default(), Weights::default());
        if !terms.affinity.is_empty() {
            // As upstream, only a Pod that matches all of the terms satisfies any.
            let counts = state.count(&Vec::from_iter(terms.required_sets().cloned()));
            let occupied = |term: &Term| {
                let domains = state.by_domain(&counts, &term.topology_key).into_iter();
                BTreeSet::from_iter(domains.filter(|(_, count)| count.bound > 0).map(|(domain, _)| domain))
            };
            let domains = Vec::from_iter(terms.affinity.iter().map(occupied));
            // Pods that want to be near each other could otherwise never start.
            let is_first = domains.iter().all(BTreeSet::is_empty) && terms.required_sets().all(|set| set.contains(pod));
            let keys = terms.affinity.iter().map(|term| term.topology_key.clone());
            near.extend(keys.zip(domains.into_iter().map(|domains| (!is_first).then_some(domains))));
        }
        for term in &terms.anti_affinity {
            let counts = state.count(slice::from_ref(&term.pods));
            avoided.add(state, term, &counts, 1);
        }
        for (theirs, counts) in state.affinities.values() {
            for term in theirs.anti_affinity.iter().filter(|term| term.pods.contains(pod)) {
                repelling.add(state, term, counts, 1);
            }
        }
        Self { near, avoided, repelling }
    }

    pub(super) fn check(&self, node: &NodeInfo) -> Result<(), Rejection> {
        let is_near = |(key, domains): &(String, Option<BTreeSet<&str>>)| {
            node.label(key).is_some_and(|domain| domains.as_ref().is_none_or(|it| it.contains(domain)))
        };
        let rejection = if !self.near.iter().all(is_near) {
            Rejection::unresolvable("node(s) didn't match pod affinity rules")
        } else if self.avoided.of(node) > 0 {
            Rejection::resolvable("node(s) didn't match pod anti-affinity rules")
        } else if self.repelling.of(node) > 0 {
            Rejection::resolvable("node(s) didn't satisfy existing pods anti-affinity rules")
        } else {
            return Ok(());
        };
        Err(rejection.depending_on_labels())
    }
}

/// How much a Pod, and the Pods that are there, would like it to be in each domain.
pub(super) fn preferences<'a>(state: &mut State<'a>, pod: &Entry, terms: &Terms) -> Weights<'a> {
    let mut weights = Weights::default();
    for (term, weight) in &terms.preferred {
        let counts = state.count(slice::from_ref(&term.pods));
        weights.add(state, term, &counts, *weight);
    }
    for (theirs, counts) in state.affinities.values() {
        let preferred = theirs.preferred.iter().map(|(term, weight)| (term, *weight));
        for (term, weight) in preferred.chain(theirs.affinity.iter().map(|term| (term, 1))) {
            if term.pods.contains(pod) {
                weights.add(state, term, counts, weight);
            }
        }
    }
    weights
}
