//! One node, and how much room it has. What its Pods request is a sum that the store keeps, so no Pod is read for it.

use std::collections::BTreeMap;

use kicksled_model::api::{Conditions, NodeSpec, NodeStatus};
use kicksled_model::index::scheduling::requested;
use kicksled_model::views::{PodSummary, resource_amount};
use kicksled_store::Guard;
use serde::Deserialize;

use crate::{Entry, Nodes, Snapshot};

/// What a simulated Pod does not use on a node that reports the machine's real size.
const MACHINE_RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pods"];

pub(super) struct NodeInfo<'a> {
    pub entry: &'a Entry,
    pub spec: NodeSpec,
    pub conditions: Conditions,
    /// Whether it is one of the cluster's own.
    pub is_ours: bool,
    pub has_machine_size: bool,
    /// How many Pods it has, whatever they use.
    pub pods: i128,
    usage: BTreeMap<String, Usage>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub allocatable: i128,
    pub requested: i128,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    spec: NodeSpec,
    status: NodeStatus,
}

impl<'a> NodeInfo<'a> {
    pub(super) fn new(cluster: &Snapshot, own: &Nodes, entry: &'a Entry) -> Self {
        let (Fields { spec, status }, is_ours) = (entry.value.view(), own.at(&entry.key).is_some());
        let sum = |resource: &str, is_simulated| cluster.sum(&requested(entry.key.name(), resource, is_simulated));
        let mut node = Self {
            entry,
            spec,
            conditions: status.conditions,
            is_ours,
            has_machine_size: is_ours && own.machine.is_some(),
            pods: sum("pods", false) + sum("pods", true),
            usage: BTreeMap::new(),
        };
        for (resource, quantity) in status.allocatable {
            let simulated = if node.is_free_if_simulated(&resource) { 0 } else { sum(&resource, true) };
            let allocatable = resource_amount(&resource, &quantity).into();
            let usage = Usage { allocatable, requested: sum(&resource, false) + simulated };
            node.usage.insert(resource, usage);
        }
        node
    }

    pub(super) fn name(&self) -> &'a str {
        self.entry.key.name()
    }

    pub(super) fn label(&self, key: &str) -> Option<&'a str> {
        self.entry.value.label(key)
    }

    /// A node has none of a resource that it does not report.
    pub(super) fn usage(&self, resource: &str) -> Usage {
        self.usage.get(resource).copied().unwrap_or_default()
    }

    fn is_free_if_simulated(&self, resource: &str) -> bool {
        self.has_machine_size && MACHINE_RESOURCES.contains(&resource)
    }

    /// What the Pod uses while it is on this node.
    pub(super) fn uses<'p>(&self, pod: &'p PodSummary) -> impl Iterator<Item = (&'p str, i128)> {
        let used = pod.requests().filter(|(resource, _)| !(pod.is_simulated && self.is_free_if_simulated(resource)));
        used.map(|(resource, amount)| (resource, amount.into()))
    }

    /// The resources of which too little is left for the Pod, each with how much it needs.
    pub(super) fn lacks<'p>(&self, pod: &'p PodSummary) -> impl Iterator<Item = (&'p str, i128)> {
        self.uses(pod).filter(|(resource, amount)| {
            let usage = self.usage(resource);
            usage.requested + amount > usage.allocatable
        })
    }

    /// Counts a Pod in, or with a negative `sign`, out.
    pub(super) fn add(&mut self, pod: &PodSummary, sign: i64) {
        self.pods += i128::from(sign);
        for (resource, amount) in Vec::from_iter(self.uses(pod)) {
            if let Some(usage) = self.usage.get_mut(resource) {
                usage.requested += amount * i128::from(sign);
            }
        }
    }

    /// Refuses the Pod's binding if Pods that the plan did not see have taken the room.
    pub(super) fn guards(&self, cluster: &Snapshot, pod: &PodSummary) -> Vec<Guard> {
        let guard = |(resource, _)| {
            let other_sum = cluster.sum(&requested(self.name(), resource, !pod.is_simulated));
            let limit =
                self.usage(resource).allocatable - if self.is_free_if_simulated(resource) { 0 } else { other_sum };
            Guard::AtMost(requested(self.name(), resource, pod.is_simulated).into(), limit.try_into().unwrap_or(0))
        };
        self.uses(pod).map(guard).collect()
    }
}
