//! A DaemonSet keeps one Pod on each node that its template fits.
//!
//! A plan sorts the Pods by node, and looks at each node alone: does it need a Pod, or have one too many? Only the
//! [update](rolling) looks at them together, to limit how many change at once. The scheduler still does the binding;
//! a Pod's [placement] leaves it one choice.

mod placement;
mod rolling;

use std::collections::BTreeMap;

use kicksled_model::api::{DaemonSet, Node, Pod};
use kicksled_store::Prefix;

use self::placement::Placement;
use super::counts::{after, count, count32};
use super::draft::MAX_BATCH;
use super::history::{REVISION_LABEL, REVISIONS};
use super::owned_pod::OwnedPod;
use super::{Draft, Kind};
use crate::Entry;

pub(super) static DAEMON_SET: Kind = Kind {
    also_watches: |watches| {
        watches.map(Node::COLLECTION, |cluster, node| DAEMON_SET.all_in_namespace_of(cluster, node))
    },
    ..Kind::new::<DaemonSet>("daemonset", &[Pod::COLLECTION, REVISIONS], |draft| draft.run(plan))
};

struct Daemon<'a> {
    pod: OwnedPod<'a>,
    is_updated: bool,
    is_available: bool,
}

/// What the DaemonSet has and wants on one node, which may have been deleted.
#[derive(Default)]
struct NodeState<'a> {
    should_start: bool,
    /// A `NoSchedule` taint keeps new Pods away, and leaves the others be.
    may_stay: bool,
    /// Oldest first.
    daemons: Vec<Daemon<'a>>,
}

#[derive(Default)]
struct Changes<'a> {
    start_on: Vec<&'a str>,
    delete: Vec<&'a Entry>,
}

fn plan(set: &mut DaemonSet, draft: &mut Draft) -> Option<()> {
    let history = draft.history(REVISION_LABEL, &mut set.status.collision_count, &mut set.status.conditions)?;
    let hash = history.latest.entry.value.label(REVISION_LABEL).unwrap_or_default();
    let owned = draft.adopt_and_release(Pod::COLLECTION, &mut |_| true)?;
    let placement = Placement::new(set, draft.workload, hash);
    let nodes = pods_by_node(&placement, &owned, hash, draft);
    report(set, &nodes);
    if draft.workload.is_deleting() {
        return Some(());
    }
    draft.truncate_history(&history, &owned.iter().filter_map(|pod| pod.value.label(REVISION_LABEL)).collect());

    let mut changes = Changes::default();
    let bounds = rolling::Bounds::of(set, count(nodes.values().filter(|state| state.should_start)));
    for (node, state) in &nodes {
        state.reconcile(node, bounds.is_surging(), &mut changes, draft);
    }
    if changes.delete.is_empty() {
        bounds.roll(&nodes, &mut changes);
    }
    changes.delete.into_iter().take(MAX_BATCH).for_each(|pod| draft.delete("Pod", pod));
    let created = draft.create_pods(owned.len(), changes.start_on.into_iter().map(|node| placement.pod_for(node)));
    draft.report_creation(&mut set.status.conditions, created);
    Some(())
}

fn pods_by_node<'a>(
    placement: &Placement,
    pods: &[&'a Entry],
    hash: &str,
    draft: &mut Draft,
) -> BTreeMap<String, NodeState<'a>> {
    let entries = draft.workload.cluster.under(&Prefix::collection(Node::COLLECTION));
    let mut nodes: BTreeMap<_, _> =
        entries.map(|node| (node.key.name().to_owned(), placement.node_state(node))).collect();
    let mut pods: Vec<_> = pods.iter().map(|pod| OwnedPod::new(pod)).collect();
    pods.retain(|pod| !(pod.is_finished && pod.is_deleting()));
    pods.sort_by_key(|pod| (pod.node.is_empty(), pod.metadata().creation_timestamp));
    for pod in pods {
        let Some(node) = placement::node_of(&pod) else { continue };
        let is_updated = pod.entry.value.label(REVISION_LABEL) == Some(hash);
        let is_available = draft.is_available(&pod);
        nodes.entry(node).or_default().daemons.push(Daemon { pod, is_updated, is_available });
    }
    nodes
}

impl<'a> NodeState<'a> {
    fn reconcile(&self, node: &'a str, is_surging: bool, changes: &mut Changes<'a>, draft: &mut Draft) {
        if self.should_start && self.daemons.is_empty() {
            changes.start_on.push(node);
        }
        // During a surge a node has two Pods, one old and one updated.
        let mut kept = Vec::new();
        for Daemon { pod, is_updated, .. } in self.daemons.iter().filter(|daemon| !daemon.pod.is_deleting()) {
            let role = is_surging && self.should_start && *is_updated;
            let should_delete = if pod.is_finished {
                // Otherwise a node that fails every Pod at once would be sent new ones as fast as they can be made.
                pod.metadata().creation_timestamp.is_none_or(|created| draft.has_reached(after(created, 1)))
            } else {
                let is_spare = kept.contains(&role);
                kept.push(role);
                is_spare || !self.may_stay
            };
            changes.delete.extend(should_delete.then_some(pod.entry));
        }
    }
}

/// The status counts nodes, and judges each by its oldest Pod.
fn report(DaemonSet { metadata, status, .. }: &mut DaemonSet, nodes: &BTreeMap<String, NodeState>) {
    let wanted = || nodes.values().filter(|state| state.should_start);
    let daemons = || wanted().filter_map(|state| state.daemons.first());
    let misscheduled = nodes.values().filter(|state| !state.should_start && !state.daemons.is_empty());
    status.observed_generation = metadata.generation;
    status.desired_number_scheduled = count32(wanted());
    status.current_number_scheduled = count32(daemons());
    status.updated_number_scheduled = count32(daemons().filter(|daemon| daemon.is_updated));
    status.number_misscheduled = count32(misscheduled);
    status.number_ready = count32(daemons().filter(|daemon| daemon.pod.is_ready));
    status.number_available = count32(daemons().filter(|daemon| daemon.is_available));
    status.number_unavailable = status.desired_number_scheduled - status.number_available;
}
