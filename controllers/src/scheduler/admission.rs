//! The kubelet's check of a Pod that it has not started. A Pod may name its node itself, or be bound by another
//! scheduler, so it may not fit. It then fails, with upstream's reason.

use jiff::Timestamp;
use kicksled_apiserver::registry::Write;
use kicksled_model::api::{Pod, Resource};
use kicksled_model::index::{self, host_ports};
use kicksled_model::views::PodSummary;
use kicksled_store::{Guard, Key, Prefix};

use super::eviction::{earliest_removal, is_untolerated};
use super::resources::NodeInfo;
use crate::framework::events::Event;
use crate::framework::references::controller;
use crate::framework::writes::{delete, edit_status};
use crate::node::fit::Needs;
use crate::{Entry, MAX_CONTAINER_PODS, Nodes, Plan, Snapshot};

/// What the kubelet does instead of starting the Pod, or `None` if the Pod is admitted.
pub(crate) fn refuse(cluster: &Snapshot, own: &Nodes, entry: &Entry, pod: &Pod, now: Timestamp) -> Option<Plan> {
    if pod.status.start_time.is_some() || entry.value.is_deleting() {
        return None;
    } else if is_untolerated(cluster, entry, pod) {
        return Some(Plan::nothing());
    }
    let (reason, message) = rejection(cluster, own, entry, pod)?;
    if let Some(due) = earliest_removal(pod).filter(|due| now < *due && !entry.value.owners().is_empty()) {
        return Some(Plan { requeue_at: Some(due), ..Plan::nothing() });
    }
    let event = Event { r#type: "Warning", reason: &reason, message: &message, source: "kubelet" };
    let event = event.once(cluster, Pod::KIND, entry, now).map(|it| it.guarded(Guard::unchanged(entry)));
    let deletions = delete_earlier_rejections(cluster, entry, &reason);
    let failure = edit_status(entry, |Pod { metadata, status, .. }: &mut Pod| {
        (status.phase, status.reason, status.message) = ("Failed".into(), reason, message);
        (status.start_time, status.observed_generation) = (Some(now), metadata.generation);
    });
    Some(Plan::of(event.into_iter().chain(failure).chain(deletions)))
}

/// A ReplicaSet replaces a failed Pod and keeps it, so those that a node rejects would pile up without limit. Other
/// owners delete their failed Pods, or count them.
fn delete_earlier_rejections(cluster: &Snapshot, entry: &Entry, reason: &str) -> Vec<Write> {
    let Some(owner) = controller(entry).filter(|it| matches!(&*it.kind, "ReplicaSet" | "ReplicationController")) else {
        return Vec::new();
    };
    let (pods, term) = (Prefix::scope(Pod::COLLECTION, entry.key.scope()), index::owned_by(&owner.uid));
    let siblings = || {
        cluster.with(&pods, &term).filter(|it| it.value.pod().node == entry.value.pod().node && !it.value.is_deleting())
    };
    // Replicas are rejected together, and it is enough that one of them does this.
    let first = siblings().find(|it| it.value.pod().occupies_node() && it.value.pod().start_time.is_none());
    if first.is_some_and(|first| first.key != entry.key) {
        return Vec::new();
    }
    let has_reason = |pod: &Entry| pod.value.field(&["status", "reason"]).as_deref() == Some(reason);
    siblings().filter(|it| it.value.pod().is_finished && has_reason(it)).map(|it| delete(it)).collect()
}

/// The reason and the message with which the node rejects the Pod, if it does.
fn rejection(cluster: &Snapshot, own: &Nodes, entry: &Entry, pod: &Pod) -> Option<(String, String)> {
    let node = cluster.get(&Key::new("nodes", "", &pod.spec.node_name))?;
    let failed = |check: &str, why: &str| (check.to_owned(), format!("Predicate {check} failed: {why}"));
    let (reason, why) = if let Some(lack) = lack_of_room(cluster, NodeInfo::new(cluster, own, node), entry) {
        lack
    } else if !Needs::of_spec(&pod.spec).selects(node) {
        failed("NodeAffinity", "node(s) didn't match Pod's node affinity/selector")
    } else if is_port_taken(cluster, entry, pod) {
        failed("NodePorts", "node(s) didn't have free ports for the requested pod ports")
    } else {
        return None;
    };
    Some((reason, format!("Pod was rejected: {why}")))
}

/// Pods that have started keep their room. The others are served in the order in which they were written.
fn comes_before(other: &Entry, pod: &Entry) -> bool {
    other.value.pod().start_time.is_some() || (other.revision < pod.revision && !other.value.is_deleting())
}

fn is_port_taken(cluster: &Snapshot, entry: &Entry, pod: &Pod) -> bool {
    host_ports::conflicting(pod, &pod.spec.node_name).any(|(_, term)| {
        cluster.with(&Prefix::collection(Pod::COLLECTION), &term).any(|other| comes_before(other, entry))
    })
}

fn lack_of_room(cluster: &Snapshot, mut node: NodeInfo, entry: &Entry) -> Option<(String, String)> {
    // A Pod that is over the limit on Pods of containers waits for its turn.
    let may_wait = node.has_machine_size && node.usage("pods").allocatable >= MAX_CONTAINER_PODS as i128;
    let first_lack = |node: &NodeInfo, pod: &PodSummary| {
        node.lacks(pod).find(|(resource, _)| !(may_wait && *resource == "pods")).map(|(it, n)| (it.to_owned(), n))
    };
    // The sums include the Pod itself. If there is room even with all the others, none of them need be read.
    let pod = entry.value.pod();
    node.add(pod, -1);
    let (resource, amount) = first_lack(&node, pod)?;
    if amount <= node.usage(&resource).allocatable {
        let others = cluster.with(&Prefix::collection(Pod::COLLECTION), &index::on_node(node.name()));
        let mut unstarted = Vec::from_iter(others.filter(|other| {
            other.key != entry.key && other.value.pod().occupies_node() && other.value.pod().start_time.is_none()
        }));
        unstarted.iter().for_each(|other| node.add(other.value.pod(), -1));
        unstarted.retain(|other| comes_before(other, entry));
        unstarted.sort_by_key(|other| other.revision);
        for other in unstarted {
            if first_lack(&node, other.value.pod()).is_none() {
                node.add(other.value.pod(), 1);
            }
        }
    }
    let (resource, amount) = first_lack(&node, pod)?;
    let usage = node.usage(&resource);
    let figures = format!("requested: {amount}, used: {}, capacity: {}", usage.requested, usage.allocatable);
    Some((format!("OutOf{resource}"), format!("Node didn't have enough resource: {resource}, {figures}")))
}
