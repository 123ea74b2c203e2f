//! Binds waiting Pods to nodes, or says why not.
//!
//! Pods that were planned one by one from the same snapshot would all see the same emptiest node, and all go there. So
//! a key is a *group*, which is the Pods of one controller, or those of a namespace that have none, and one plan
//! spreads all of a group's waiting Pods over the nodes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kicksled_apiserver::registry::{Action, Subresource, Write};
use kicksled_model::api::{Node, Pod, Resource};
use kicksled_model::index::{self, host_ports};
use kicksled_model::views::PodSummary;
use kicksled_model::well_known::STORAGE_CLASSES;
use kicksled_store::{Guard, Key, Prefix};
use serde_json::json;

use super::fit::Needs;
use super::inputs::{self, Inputs, Missing};
use super::{Nodes, PodRuntime};
use crate::framework::events::Event;
use crate::framework::references::controller;
use crate::framework::writes::edit_status;
use crate::{Controller, Entry, Plan, Snapshot, Watches};

/// A plan holds up its thread, and what it leaves is planned as soon as its writes have landed.
const MAX_PODS_PER_PLAN: usize = 256;

pub(crate) struct Scheduler(pub Nodes);

struct Candidate<'a> {
    entry: &'a Entry,
    node: Node,
    /// How many of the group it has.
    load: usize,
}

impl Controller for Scheduler {
    fn name(&self) -> &'static str {
        "scheduler"
    }

    fn switch(&self) -> Option<&'static str> {
        Some("node")
    }

    fn watches(&self) -> Watches {
        let nodes = self.0.clone();
        let groups = move |cluster: &Snapshot, entry: &Entry| {
            if nodes.at(&entry.key).is_some() || entry.key.collection() == STORAGE_CLASSES {
                let waiting = cluster.with(&Prefix::collection(Pod::COLLECTION), &index::on_node(""));
                return waiting.map(|pod| group(pod)).collect();
            }
            let mut pods = Vec::from_iter(inputs::waiting_for(cluster, entry).into_iter().chain([entry]));
            if holds_host_ports(entry) {
                pods.extend(cluster.with(&Prefix::collection(Pod::COLLECTION), host_ports::WAITING).map(|pod| &**pod));
            }
            pods.into_iter().filter(|pod| is_waiting(pod)).map(group).collect()
        };
        Watches::default()
            .map(Node::COLLECTION, groups.clone())
            .listed_at_start()
            .map_each(&[Pod::COLLECTION, STORAGE_CLASSES], groups.clone())
            .map_each(&inputs::COLLECTIONS, groups)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let members_on = |node: &str| {
            let mut terms = vec![index::on_node(node)];
            terms.extend((!key.name().is_empty()).then(|| index::owned_by(key.name())));
            let namespace = Prefix::scope(Pod::COLLECTION, key.scope());
            let found = cluster.with_rarest(&namespace, terms.clone());
            Vec::from_iter(found.into_iter().filter(|pod| pod.has_term(&terms[0]) && group(pod) == *key))
        };
        let waiting = members_on("");
        // Until the nodes have registered, there is nothing to say about them.
        let registered: Option<Vec<_>> = self.0.list.iter().map(|node| cluster.get(&node.key())).collect();
        let Some(registered) = registered.filter(|_| !waiting.is_empty()) else { return Plan::nothing() };

        let has_choice = registered.len() > 1;
        let load = |node: &Entry| members_on(node.key.name()).iter().filter(|pod| !pod.value.is_deleting()).count();
        let mut candidates = Vec::from_iter(registered.into_iter().map(|entry| Candidate {
            entry,
            node: Node::read(&entry.value),
            load: if has_choice { load(entry) } else { 0 },
        }));
        // Ties go to the first, which must not be the same node for every group.
        let turn = crc32fast::hash(key.name().as_bytes()) as usize % candidates.len().max(1);
        candidates.rotate_left(turn);

        let waiting = waiting.into_iter().filter(|pod| is_waiting(pod));
        let writes =
            waiting.map(|pod| place(cluster, &self.0, pod, &mut candidates, now)).filter(|writes| !writes.is_empty());
        Plan::of(writes.take(MAX_PODS_PER_PLAN).flatten())
    }
}

/// No object has this key. Its name is the uid of the Pod's controller, or empty.
fn group(pod: &Entry) -> Key {
    Key::new("groups", pod.key.scope(), controller(pod).map_or("", |owner| &owner.uid))
}

fn is_waiting(entry: &Entry) -> bool {
    let pod = (entry.key.collection() == Pod::COLLECTION && !entry.value.is_deleting()).then(|| entry.value.pod());
    pod.is_some_and(|pod| pod.node.is_empty() && pod.is_schedulable && !pod.is_finished)
}

fn holds_host_ports(entry: &Entry) -> bool {
    let pod = (entry.key.collection() == Pod::COLLECTION).then(|| entry.value.pod());
    pod.is_some_and(|pod| pod.has_host_ports && !pod.node.is_empty())
}

/// Each of a Pod's host ports, with a guard that it is free on a node. Only containers really take one.
fn free_host_ports(nodes: &Nodes, pod: &Entry, node: &Entry) -> Vec<(i32, Guard)> {
    let pod = pod.value.pod().has_host_ports.then(|| Pod::read(&pod.value));
    let Some(pod) = pod.filter(|pod| nodes.runtime_of(pod) == PodRuntime::Container) else { return Vec::new() };
    let terms = host_ports::conflicting(&pod, node.key.name());
    terms.map(|(port, term)| (port, Guard::NothingWith(Prefix::collection(Pod::COLLECTION), term))).collect()
}

/// Binds a Pod to the emptiest node that it fits, or says what keeps it off each.
fn place(
    cluster: &Snapshot,
    nodes: &Nodes,
    pod: &Entry,
    candidates: &mut [Candidate<'_>],
    now: Timestamp,
) -> Vec<Write> {
    let total = candidates.len();
    if pod.value.pod().has_claims
        && let Some(missing) = Inputs::of(cluster, &Pod::read(&pod.value)).claim_obstacle()
    {
        return refuse(cluster, pod, total, missing, now);
    }
    let needs = Needs::of_pod(pod);
    let mut obstacles: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    let mut fitting = Vec::new();
    for candidate in candidates {
        let (entry, node) = (candidate.entry, &candidate.node);
        let taken = free_host_ports(nodes, pod, entry).into_iter().find(|(_, is_free)| !is_free.holds(cluster));
        let taken =
            taken.map(|(port, _)| format!("has no free ports for the Pod, since another has its hostPort {port}"));
        match needs.obstacles_on(entry, &node.spec).next().map(|it| it.to_string()).or(taken) {
            _ if !node.is_ready() => obstacles.entry("is not Ready".to_owned()).or_default().push(entry.key.name()),
            Some(obstacle) => obstacles.entry(obstacle).or_default().push(entry.key.name()),
            None => fitting.push(candidate),
        }
    }
    let is_avoided =
        |node: &Node| node.spec.taints.iter().any(|it| it.effect == "PreferNoSchedule" && !needs.tolerates(it));
    let chosen = fitting.into_iter().min_by_key(|candidate| (is_avoided(&candidate.node), candidate.load));
    if let Some(Candidate { entry: node, load, .. }) = chosen {
        *load += 1;
        let binding =
            json!({"metadata": {"name": pod.key.name()}, "target": {"kind": "Node", "name": node.key.name()}});
        let bind = Write::new(pod.key.clone(), Action::Create(binding)).to(Subresource::Binding);
        let bind = free_host_ports(nodes, pod, node).into_iter().fold(bind, |bind, (_, is_free)| bind.guarded(is_free));
        return vec![bind.guarded(Guard::unchanged(pod)).guarded(Guard::unchanged(node))];
    }

    let reasons = Vec::from_iter(obstacles.iter().map(|(obstacle, nodes)| match nodes[..] {
        [only] => format!("node {only} {obstacle}"),
        _ => format!("each of {} nodes {obstacle}", nodes.len()),
    }));
    refuse(cluster, pod, total, reasons.join("; ").into(), now)
}

/// Says in a Pod's conditions, and in an Event, why none of the nodes can take it.
fn refuse(cluster: &Snapshot, pod: &Entry, nodes: usize, missing: Missing, now: Timestamp) -> Vec<Write> {
    let message = format!("0/{nodes} nodes are available: {}", missing.message);
    let why = Some(("Unschedulable", &*message));
    let Some(write) = edit_status(pod, |pod: &mut Pod| _ = pod.status.conditions.set("PodScheduled", false, why, now))
    else {
        return Vec::new();
    };
    let source = PodSummary::DEFAULT_SCHEDULER;
    let event = Event { r#type: "Warning", reason: "FailedScheduling", message: &message, source };
    [write].into_iter().chain(event.once(cluster, "Pod", pod, now).filter(|_| !missing.is_expected)).collect()
}
