//! The nodes and their Pods, as a snapshot has them and as one plan then changes them.
//!
//! Rules about other Pods ask how many Pods of some set each node has. A plan counts each set once, through the index,
//! and then keeps the counts up to date as it places Pods.

use std::collections::{BTreeMap, BTreeSet};

use kicksled_apiserver::registry::selected;
use kicksled_model::api::{Node, Pod, Resource};
use kicksled_model::index::scheduling::WITH_POD_AFFINITY;
use kicksled_model::index::{self, host_ports};
use kicksled_model::selector::LabelSelector;
use kicksled_model::views::Digest;
use kicksled_store::{Key, Prefix};

use super::affinity::Terms;
use super::resources::NodeInfo;
use super::volumes;
use crate::framework::references::controller;
use crate::{Entry, Nodes, Snapshot};

/// Some of the cluster's Pods.
#[derive(Clone, Default, PartialEq)]
pub(super) struct PodSet {
    /// `None` for all.
    pub namespaces: Option<BTreeSet<String>>,
    pub selector: LabelSelector,
    /// The uid of their controller.
    pub owner: Option<String>,
    pub skips_terminating: bool,
}

impl PodSet {
    pub(super) fn contains(&self, pod: &Entry) -> bool {
        self.namespaces.as_ref().is_none_or(|names| names.contains(pod.key.scope()))
            && self.selector.matches(|key| pod.value.label(key))
            && self.owner.as_ref().is_none_or(|uid| controller(pod).is_some_and(|owner| owner.uid == *uid))
            && !(self.skips_terminating && pod.value.is_deleting())
    }

    /// All of its Pods, and perhaps others.
    fn candidates<'a>(&self, cluster: &'a Snapshot) -> Vec<&'a Entry> {
        let within = |prefix: Prefix| match &self.owner {
            Some(uid) => cluster.with(&prefix, &index::owned_by(uid)).map(|pod| &**pod).collect(),
            None => selected(cluster, &prefix, &self.selector),
        };
        match &self.namespaces {
            Some(names) => names.iter().flat_map(|name| within(Prefix::scope(Pod::COLLECTION, name))).collect(),
            None => within(Prefix::collection(Pod::COLLECTION)),
        }
    }
}

/// A number of Pods. A nominated Pod keeps others away, but may never arrive, so nothing may depend on it.
#[derive(Clone, Copy, Default)]
pub(super) struct Count {
    pub bound: i64,
    pub nominated: i64,
}

impl Count {
    pub(super) const BOUND: Self = Self { bound: 1, nominated: 0 };
    pub(super) const UNBOUND: Self = Self { bound: -1, nominated: 0 };
    pub(super) const NOMINATED: Self = Self { bound: 0, nominated: 1 };
    pub(super) const NO_LONGER_NOMINATED: Self = Self { bound: 0, nominated: -1 };

    pub(super) fn total(self) -> i64 {
        self.bound + self.nominated
    }

    pub(super) fn add(&mut self, other: Self) {
        (self.bound, self.nominated) = (self.bound + other.bound, self.nominated + other.nominated);
    }
}

/// By a node's place in [`State::nodes`].
pub(super) type Counts = BTreeMap<usize, Count>;

pub(super) struct State<'a> {
    pub cluster: &'a Snapshot,
    /// In the order of their names.
    pub nodes: Vec<NodeInfo<'a>>,
    /// The Pods that have Pod affinity or anti-affinity. Those with the same terms in one namespace are read once.
    pub affinities: BTreeMap<(&'a str, Digest), (Terms, Counts)>,
    /// How the plan differs from the snapshot, by Pod and node.
    changes: BTreeMap<(&'a Key, usize), (&'a Entry, Count)>,
    /// The same for the holders of host ports and claims, by namespace and index term.
    holders: BTreeMap<(&'a str, String), i64>,
    counted: Vec<(Vec<PodSet>, Counts)>,
}

impl<'a> State<'a> {
    pub(super) fn new(cluster: &'a Snapshot, own: &Nodes) -> Self {
        let nodes = cluster.under(&Prefix::collection(Node::COLLECTION)).map(|node| NodeInfo::new(cluster, own, node));
        let (affinities, changes, holders, counted) = Default::default();
        let mut state = Self { cluster, nodes: nodes.collect(), affinities, changes, holders, counted };
        for pod in cluster.with(&Prefix::collection(Pod::COLLECTION), WITH_POD_AFFINITY) {
            if let Some(node) = state.find(&pod.value.pod().node) {
                state.add_affinity(pod, node, Count::BOUND);
            }
        }
        state
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.nodes.binary_search_by(|node| node.name().cmp(name)).ok()
    }

    /// Puts a Pod on a node, or takes it off, for the rest of the plan.
    pub(super) fn add(&mut self, pod: &'a Entry, node: usize, count: Count) {
        let summary = pod.value.pod();
        self.nodes[node].add(summary, count.total());
        self.add_affinity(pod, node, count);
        for (_, counts) in self.counted.iter_mut().filter(|(sets, _)| sets.iter().all(|set| set.contains(pod))) {
            counts.entry(node).or_default().add(count);
        }
        let (_, change) = self.changes.entry((&pod.key, node)).or_insert((pod, Count::default()));
        change.add(count);
        if (change.bound, change.nominated) == (0, 0) {
            self.changes.remove(&(&pod.key, node));
        }
        if summary.has_host_ports || summary.has_claims {
            let typed = Pod::read(&pod.value);
            let ports = host_ports::held(&typed, self.nodes[node].name()).into_iter().map(|term| ("", term));
            let claims = volumes::claim_names(&typed).map(|(name, _)| (pod.key.scope(), index::using_claim(&name)));
            ports.chain(claims).for_each(|held| *self.holders.entry(held).or_default() += count.total());
        }
    }

    fn add_affinity(&mut self, pod: &'a Entry, node: usize, count: Count) {
        let Some(digest) = pod.value.pod().pod_affinity else { return };
        let read = || (Terms::of(self.cluster, &Pod::read(&pod.value)), Counts::new());
        let (_, counts) = self.affinities.entry((pod.key.scope(), digest)).or_insert_with(read);
        counts.entry(node).or_default().add(count);
    }

    /// Whether an unfinished Pod has this term of a host port, or in a namespace, of a claim.
    pub(super) fn is_held(&self, namespace: Option<&'a str>, term: String) -> bool {
        let pods = namespace.map_or(Prefix::collection(Pod::COLLECTION), |it| Prefix::scope(Pod::COLLECTION, it));
        let holders = self.cluster.with(&pods, &term).filter(|pod| !pod.value.pod().is_finished).count() as i64;
        holders + self.holders.get(&(namespace.unwrap_or_default(), term)).unwrap_or(&0) > 0
    }

    /// How many Pods each node has that are in all of these sets.
    pub(super) fn count(&mut self, sets: &[PodSet]) -> Counts {
        if let Some((_, counts)) = self.counted.iter().find(|(counted, _)| counted == sets) {
            return counts.clone();
        }
        let stored = sets.iter().take(1).flat_map(|set| set.candidates(self.cluster));
        let stored = stored.filter(|pod| pod.value.pod().occupies_node());
        let stored = stored.filter_map(|pod| Some((pod, self.find(&pod.value.pod().node)?, Count::BOUND)));
        let changed = self.changes.iter().map(|((_, node), (pod, count))| (*pod, *node, *count));
        let mut counts = Counts::new();
        for (_, node, count) in stored.chain(changed).filter(|(pod, ..)| sets.iter().all(|set| set.contains(pod))) {
            counts.entry(node).or_default().add(count);
        }
        self.counted.push((sets.to_vec(), counts.clone()));
        counts
    }

    /// Adds up the counts of the nodes that have the same value of a label, which is called a domain.
    pub(super) fn by_domain(&self, counts: &Counts, key: &str) -> BTreeMap<&'a str, Count> {
        let mut domains: BTreeMap<_, Count> = BTreeMap::new();
        for (node, count) in counts {
            if let Some(domain) = self.nodes[*node].label(key) {
                domains.entry(domain).or_default().add(*count);
            }
        }
        domains
    }
}
