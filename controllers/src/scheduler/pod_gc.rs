//! Fails and deletes the Pods of a Node that has been deleted, since no kubelet will.
//!
//! Tests often bind a Pod to a node that has never existed, and write its status themselves. Such a Pod is left alone.
//! So a Node's Pods are collected when its deletion is seen, and at any other time only if the scheduler bound them.

use jiff::Timestamp;
use kicksled_apiserver::registry::Write;
use kicksled_model::api::{Node, Pod, Resource};
use kicksled_model::index;
use kicksled_store::{Guard, Key, Prefix};

use crate::framework::writes::{delete_at_once, edit_status};
use crate::{Controller, Entry, Nodes, Plan, Snapshot, Watches};

/// The annotation by which the scheduler records that it bound a Pod to somebody else's Node, which therefore existed.
pub(super) const SCHEDULED_TO: &str = "kicksled/scheduled-to";

pub(crate) struct PodCollector(pub Nodes);

impl Controller for PodCollector {
    fn name(&self) -> &'static str {
        "podgc"
    }

    fn switch(&self) -> Option<&'static str> {
        Some("node")
    }

    fn watches(&self) -> Watches {
        let own = self.0.clone();
        let lost_node = move |cluster: &Snapshot, pod: &Entry| {
            let name = &*pod.value.pod().node;
            let key = (!name.is_empty() && own.of(pod).is_none()).then(|| Key::new(Node::COLLECTION, "", name));
            let was_scheduled = || pod.value.field(&["metadata", "annotations", SCHEDULED_TO]).as_deref() == Some(name);
            Vec::from_iter(key.filter(|key| cluster.get(key).is_none() && was_scheduled()))
        };
        Watches::of(Node::COLLECTION).map(Pod::COLLECTION, lost_node).listed_at_start()
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        // One of the cluster's own nodes registers again at once.
        if cluster.get(key).is_some() || self.0.at(key).is_some() {
            return Plan::nothing();
        }
        let pods = cluster.with(&Prefix::collection(Pod::COLLECTION), &index::on_node(key.name()));
        let plan = Plan::of(pods.filter_map(|pod| next_step(pod, now))).provided(&Guard::Absent(key.clone()));
        // The writes lead back to this key only for Pods that the scheduler bound.
        Plan { requeue_at: (!plan.writes.is_empty()).then_some(Timestamp::MIN), ..plan }
    }
}

/// A Job counts a Pod only once it has finished, so that comes first.
fn next_step(pod: &Entry, now: Timestamp) -> Option<Write> {
    if pod.value.pod().is_finished {
        let is_lingering = Pod::read(&pod.value).metadata.deletion_grace_period_seconds != Some(0);
        return is_lingering.then(|| delete_at_once(pod));
    }
    edit_status(pod, |Pod { status, .. }: &mut Pod| {
        status.phase = "Failed".into();
        status.conditions.set("DisruptionTarget", true, Some(("DeletionByPodGC", "PodGC: node no longer exists")), now);
    })
}
