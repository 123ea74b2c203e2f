//! Binds waiting Pods to Ready nodes, or says why not, and takes Pods off nodes that they may not stay on.
//!
//! The [`Scheduler`] has one key, and each plan is one [pass](cycle) over the queue in order of priority. So no two
//! plans can give away the same room. Within a plan, each Pod sees where the Pods before it have been put.
//!
//! | Module | Its job |
//! |---|---|
//! | [`cycle`] | takes Pods from the queue, and makes the writes |
//! | [`state`], [`resources`] | know the nodes and what is on them, with the plan's own decisions |
//! | [`filter`], [`score`] | find the nodes that a Pod fits on, and the best of those |
//! | [`affinity`], [`spread`], [`volumes`], [`devices`] | hold the rules that involve other Pods, or claims |
//! | [`preemption`] | makes room by deleting Pods of lower priority |
//! | [`admission`] | is the kubelet's own check, for a Pod that came to its node in any way |
//! | [`taints`], [`eviction`], [`pod_gc`] | are controllers of their own |

pub(crate) mod admission;
mod affinity;
mod cycle;
mod devices;
mod eviction;
mod filter;
mod pod_gc;
mod preemption;
mod resources;
mod score;
mod spread;
mod state;
mod taints;
mod volumes;

use jiff::Timestamp;
use kicksled_model::api::{Node, Pod};
use kicksled_model::index::scheduling::{QUEUE, is_queued};
use kicksled_model::well_known::{CLAIMS, STORAGE_CLASSES, VOLUMES};
use kicksled_store::Key;

pub(crate) use self::eviction::TaintEviction;
pub(crate) use self::pod_gc::PodCollector;
pub(crate) use self::taints::ConditionTaints;
pub use self::volumes::claim_obstacle;
use crate::{Controller, Entry, Nodes, Plan, Snapshot, Watches};

pub(crate) struct Scheduler(pub Nodes);

impl Controller for Scheduler {
    fn name(&self) -> &'static str {
        "scheduler"
    }

    fn switch(&self) -> Option<&'static str> {
        Some("node")
    }

    fn watches(&self) -> Watches {
        Watches::default()
            .map(Pod::COLLECTION, queue_for_pod)
            .when(may_affect_queue)
            .map(Node::COLLECTION, queue)
            .listed_at_start()
            .map_each(&["namespaces", CLAIMS, VOLUMES, STORAGE_CLASSES, devices::DEVICE_CLAIMS], queue)
    }

    fn plan(&self, cluster: &Snapshot, _: &Key, now: Timestamp) -> Plan {
        // Until the nodes have registered, there is nothing to say about them.
        if !has_queue(cluster) || cluster.count(Node::COLLECTION) == 0 {
            return Plan::nothing();
        }
        cycle::run(cluster, &self.0, now)
    }
}

fn has_queue(cluster: &Snapshot) -> bool {
    cluster.with_terms(QUEUE, None).next().is_some()
}

/// The scheduler's one key, which no object has, if any Pod is waiting.
fn queue(cluster: &Snapshot, _: &Entry) -> Vec<Key> {
    Vec::from_iter(has_queue(cluster).then(|| Key::new("queues", "", "pods")))
}

fn queue_for_pod(cluster: &Snapshot, pod: &Entry) -> Vec<Key> {
    if is_queued(&pod.value) || pod.value.pod().occupies_node() { queue(cluster, pod) } else { Vec::new() }
}

/// Most updates are to the status of a running Pod, and cannot help one that waits.
fn may_affect_queue(old: &Entry, new: &Entry) -> bool {
    let facts = |entry: &Entry| {
        let pod = entry.value.pod();
        (pod.is_finished, pod.is_simulated, pod.constraints, entry.value.is_deleting())
    };
    old.value.pod().node.is_empty() || facts(old) != facts(new) || !old.value.labels().eq(new.value.labels())
}
