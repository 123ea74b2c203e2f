//! Deletes the Pods that do not tolerate a `NoExecute` taint of their node, or no longer do.
//!
//! The time at which a Pod must go follows from the taint's `timeAdded`. So it survives a restart, and removing the
//! taint cancels it.

use jiff::{SignedDuration, Timestamp};
use kicksled_apiserver::registry::{Action, DeleteOptions, Write};
use kicksled_model::api::{Node, Pod, Resource, Taint};
use kicksled_model::index::{self, scheduling::EVICTING};
use kicksled_store::{Guard, Key, Prefix};

use crate::framework::events::Event;
use crate::node::fit::tolerates;
use crate::node::is_ours;
use crate::{Controller, Entry, Plan, Snapshot, Watches};

const NAME: &str = "taint-eviction";

const REMOVAL_DELAY: SignedDuration = SignedDuration::from_secs(5);

pub(crate) struct TaintEviction;

impl Controller for TaintEviction {
    fn name(&self) -> &'static str {
        NAME
    }

    fn switch(&self) -> Option<&'static str> {
        Some("node")
    }

    fn watches(&self) -> Watches {
        Watches::default()
            .map(Node::COLLECTION, |cluster, node| {
                let pods = cluster.with(&Prefix::collection(Pod::COLLECTION), &index::on_node(node.key.name()));
                if node.has_term(EVICTING) { pods.map(|pod| pod.key.clone()).collect() } else { Vec::new() }
            })
            .listed_at_start()
            .map(Pod::COLLECTION, |cluster, pod| Vec::from_iter(evicting_node(cluster, pod).map(|_| pod.key.clone())))
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let found = cluster.get(key).and_then(|entry| Some((entry, evicting_node(cluster, entry)?)));
        let Some((entry, node)) = found else { return Plan::nothing() };
        let pod = Pod::read(&entry.value);
        let Some(due) = eviction_time(&pod, node) else { return Plan::nothing() };
        // On somebody else's node, a Pod may be in use although nothing has written its status.
        let may_wait = is_ours(node) || !entry.value.owners().is_empty();
        let due = due.max(earliest_removal(&pod).filter(|_| may_wait).unwrap_or(due));
        if now < due {
            return Plan { requeue_at: Some(due), ..Plan::nothing() };
        }
        let message = format!("Marking for deletion Pod {}/{}", key.scope(), key.name());
        let event = Event { r#type: "Normal", reason: "TaintManagerEviction", message: &message, source: NAME };
        let event = event.once(cluster, Pod::KIND, entry, now).map(|it| it.guarded(Guard::unchanged(entry)));
        let eviction = disrupt(entry, "DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint");
        Plan::of(event.into_iter().chain([eviction])).provided(&Guard::unchanged(node))
    }
}

/// Deletes a Pod, and says in its `DisruptionTarget` condition that it was not to blame.
pub(super) fn disrupt(pod: &Entry, reason: &str, message: &str) -> Write {
    let options = DeleteOptions { disruption: Some((reason.into(), message.into())), ..DeleteOptions::default() };
    Write::new(pod.key.clone(), Action::Delete(options)).guarded(Guard::unchanged(pod))
}

/// A Pod that named its node itself, and has not started, is left there for a while. A template that names a node which
/// will not run it would otherwise have its Pod made and removed as fast as can be.
pub(super) fn earliest_removal(pod: &Pod) -> Option<Timestamp> {
    let is_new = pod.status.start_time.is_none() && !pod.has_condition("PodScheduled");
    pod.metadata.creation_timestamp.filter(|_| is_new).map(|created| after(created, REMOVAL_DELAY))
}

/// Whether a Pod may not stay on its node for any time at all, so that its kubelet should not start it.
pub(super) fn is_untolerated(cluster: &Snapshot, entry: &Entry, pod: &Pod) -> bool {
    evicting_node(cluster, entry).and_then(|node| eviction_time(pod, node)) == Some(Timestamp::MIN)
}

/// The node of a Pod that has not been deleted, if it has a `NoExecute` taint.
fn evicting_node<'a>(cluster: &'a Snapshot, pod: &Entry) -> Option<&'a Entry> {
    let node = cluster.get(&Key::new(Node::COLLECTION, "", &pod.value.pod().node))?;
    (node.has_term(EVICTING) && !pod.value.is_deleting()).then_some(node)
}

/// `None` if the Pod may stay for ever.
fn eviction_time(pod: &Pod, node: &Entry) -> Option<Timestamp> {
    let scheduled = pod.status.conditions.get("PodScheduled").and_then(|it| it.last_transition_time);
    let arrived = scheduled.or(pod.metadata.creation_timestamp).unwrap_or_default();
    let time = |taint: &Taint| {
        let Some(toleration) = pod.spec.tolerations.iter().find(|it| tolerates(it, taint)) else {
            return Some(Timestamp::MIN);
        };
        match toleration.toleration_seconds? {
            ..=0 => Some(Timestamp::MIN),
            // Stored times are rounded down to the second.
            seconds => {
                Some(after(taint.time_added?.max(arrived), SignedDuration::from_secs(seconds.saturating_add(1))))
            }
        }
    };
    Node::read(&node.value).spec.taints.iter().filter(|taint| taint.effect == "NoExecute").filter_map(time).min()
}

fn after(time: Timestamp, delay: SignedDuration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}
