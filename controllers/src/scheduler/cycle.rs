//! One pass over the queue, which binds each Pod, preempts for it, or says why it must wait.
//!
//! A Pod that fits nowhere stays in the queue. Its replicas would get the same answer, so they are not even parsed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kicksled_apiserver::registry::{Action, Subresource, Write};
use kicksled_model::api::{Pod, Resource};
use kicksled_model::index::host_ports;
use kicksled_model::index::scheduling::{NOMINATED, QUEUE};
use kicksled_model::views::{Digest, PodSummary};
use kicksled_store::{Guard, Key, Prefix};
use serde_json::json;

use super::eviction::disrupt;
use super::filter::{Filter, Incoming, Rejection, summarize};
use super::pod_gc::SCHEDULED_TO;
use super::preemption::{self, Candidate};
use super::score;
use super::state::{Count, State};
use super::volumes::{Claims, Obstacle, VolumeCache};
use crate::framework::events::Event;
use crate::framework::writes::edit_status;
use crate::{Entry, Nodes, Plan, PodRuntime, Snapshot};

/// A plan holds up its thread, and what it leaves is planned as soon as its writes have landed.
const MAX_PODS_PER_PLAN: usize = 256;

/// In a cluster with more Pods than this, a `Scheduled` Event for each would double the work.
const MAX_PODS_FOR_EVENTS: usize = 1000;

/// In a cluster of this many nodes or fewer, a message also names the taints and labels that are in the way.
const MAX_NODES_EXPLAINED: usize = 5;

struct Cycle<'a> {
    own: &'a Nodes,
    state: State<'a>,
    now: Timestamp,
    writes: Vec<Write>,
    /// The keys of the writes that depend on each other, and so land together or not at all.
    together: BTreeSet<Key>,
    /// By Pod, its `Scheduled` Event.
    events: BTreeMap<Key, Key>,
    bound: Vec<&'a Entry>,
    victims: BTreeSet<&'a Key>,
    /// The claims that the plan has chosen a volume or a node for, and those volumes.
    taken: BTreeSet<Key>,
    free_volumes: VolumeCache<'a>,
    /// By namespace and constraints, the last Pod that fitted nowhere.
    refused: BTreeMap<(&'a str, Digest), Refusal<'a>>,
}

struct Refusal<'a> {
    pod: &'a Entry,
    message: String,
    digest: Digest,
    depends_on_labels: bool,
}

pub(super) fn run(cluster: &Snapshot, own: &Nodes, now: Timestamp) -> Plan {
    let (writes, together, events, bound, victims, taken, free_volumes, refused) = Default::default();
    let mut cycle = Cycle {
        own,
        state: State::new(cluster, own),
        now,
        writes,
        together,
        events,
        bound,
        victims,
        taken,
        free_volumes,
        refused,
    };
    let mut nominees = Vec::from_iter(cluster.with(&Prefix::collection(Pod::COLLECTION), NOMINATED));
    nominees.sort_by_key(|pod| pod.value.pod().priority);
    let mut handled = 0;
    for (_, pod) in cluster.with_terms(QUEUE, None) {
        // A nominee's room is held against the Pods that are no more important.
        while let Some(nominee) = nominees.pop_if(|it| it.value.pod().priority >= pod.value.pod().priority) {
            if let Some(node) = cycle.state.find(&Pod::read(&nominee.value).status.nominated_node_name) {
                cycle.state.add(nominee, node, Count::NOMINATED);
            }
        }
        let before = cycle.writes.len();
        cycle.schedule(pod);
        handled += usize::from(cycle.writes.len() > before);
        if handled == MAX_PODS_PER_PLAN {
            break;
        }
    }
    let (together, single): (Vec<_>, Vec<_>) =
        cycle.writes.into_iter().partition(|it| cycle.together.contains(&it.key));
    Plan { events: cycle.events, ..Plan::of(single).and_together(together) }
}

impl<'a> Cycle<'a> {
    fn schedule(&mut self, entry: &'a Entry) {
        let (cluster, summary) = (self.state.cluster, entry.value.pod());
        let (class, is_replica) =
            ((entry.key.scope(), summary.constraints), !summary.has_claims && !summary.is_nominated);
        if let Some(refusal) = self.refused.get(&class).filter(|_| is_replica)
            && (!refusal.depends_on_labels || refusal.pod.value.labels().eq(entry.value.labels()))
        {
            if summary.unschedulable != Some(refusal.digest) {
                self.refuse(entry, &refusal.message.clone(), "", true);
            }
            return;
        }

        let mut pod = Incoming::new(cluster, entry);
        let nominated = self.state.find(&pod.status.nominated_node_name);
        if let Some(node) = nominated {
            self.state.add(entry, node, Count::NO_LONGER_NOMINATED);
        }
        pod.claims = match Claims::of(cluster, &pod, &self.taken, &mut self.free_volumes) {
            // The next plan sees what this one has chosen for another Pod of the same claim.
            Ok(claims) if claims.unbound().any(|claim| self.taken.contains(claim)) => return,
            Ok(claims) => claims,
            Err(Obstacle { message, is_expected }) => {
                let message = format!("0/{} nodes are available: {message}", self.state.nodes.len());
                return self.refuse(entry, &message, "", !is_expected);
            }
        };
        let filter = Filter::new(&mut self.state, &pod);
        let (mut feasible, mut rejections) = (Vec::new(), Vec::new());
        for node in 0..self.state.nodes.len() {
            match filter.check(&self.state, node) {
                Ok(()) => feasible.push(node),
                Err(rejection) => rejections.push(rejection),
            }
        }
        let prepared = nominated.filter(|node| feasible.contains(node));
        if let Some(node) = prepared.or_else(|| score::best(&mut self.state, &pod, &feasible)) {
            return self.bind(&pod, node);
        }

        let mut message = summarize(rejections.len(), rejections.iter().flat_map(|it| &it.reasons).map(|it| &**it));
        match preemption::find(&mut self.state, &pod, &rejections) {
            Ok(candidate) => self.preempt(entry, candidate, &message),
            Err(why) => {
                message += &format!(" preemption: {why}{}", self.explain(&pod));
                self.refuse(entry, &message, "", true);
                let depends_on_labels = rejections.iter().any(|it: &Rejection| it.depends_on_labels);
                let refusal = Refusal { pod: entry, digest: Digest::of(&*message), message, depends_on_labels };
                let is_typical = is_replica && pod.spec.resource_claims.is_empty();
                self.refused.extend(is_typical.then_some((class, refusal)));
            }
        }
    }

    fn bind(&mut self, pod: &Incoming<'a>, index: usize) {
        let (cluster, entry, node) = (self.state.cluster, pod.entry, &self.state.nodes[index]);
        let summary = entry.value.pod();
        let mut guards = vec![Guard::unchanged(entry), Guard::unchanged(node.entry)];
        guards.extend(node.guards(cluster, summary));
        let ports = host_ports::conflicting(pod, node.name());
        guards.extend(ports.map(|(_, term)| Guard::NothingWith(Prefix::collection(Pod::COLLECTION), term)));

        let volumes = pod.claims.writes(node.entry);
        self.taken.extend(pod.claims.unbound().chain(volumes.iter().map(|write| &write.key)).cloned());
        let sets = Vec::from_iter(pod.depends_on());
        let relied_on = self.bound.iter().filter(|other| sets.iter().any(|set| set.contains(other)));
        let needed = Vec::from_iter(relied_on.map(|other| &other.key).chain(volumes.iter().map(|write| &write.key)));
        if !needed.is_empty() {
            self.together.extend(needed.into_iter().chain([&entry.key]).cloned());
        }
        self.writes.extend(volumes);

        let mut binding =
            json!({"metadata": {"name": entry.key.name()}, "target": {"kind": "Node", "name": node.name()}});
        if !node.is_ours {
            binding["metadata"]["annotations"][SCHEDULED_TO] = node.name().into();
        }
        let binding = Write::new(entry.key.clone(), Action::Create(binding)).to(Subresource::Binding);
        self.writes.push(guards.into_iter().fold(binding, Write::guarded));

        // A simulated Pod gets an Event from its kubelet at once, and needs no other unless it has had to wait.
        let is_simulated = node.is_ours && self.own.runtime_of(pod) == PodRuntime::Simulated;
        if (!is_simulated || summary.unschedulable.is_some()) && cluster.count(Pod::COLLECTION) <= MAX_PODS_FOR_EVENTS {
            let message =
                format!("Successfully assigned {}/{} to {}", entry.key.scope(), entry.key.name(), node.name());
            let event = self.event(entry, "Normal", "Scheduled", &message);
            self.events.extend(event.iter().map(|event| (entry.key.clone(), event.key.clone())));
            self.writes.extend(event);
        }
        self.state.add(entry, index, Count::BOUND);
        self.bound.push(entry);
    }

    /// Deletes the victims, and holds their room for the Pod.
    fn preempt(&mut self, pod: &'a Entry, Candidate { node, victims, .. }: Candidate<'a>, message: &str) {
        let name = self.state.nodes[node].name();
        let why = format!("{}: preempting to accommodate a higher priority pod", PodSummary::DEFAULT_SCHEDULER);
        for victim in victims {
            if self.victims.insert(&victim.key) {
                let told = format!("Preempted by pod {} on node {name}", pod.value.uid());
                let event =
                    self.event(victim, "Normal", "Preempted", &told).map(|it| it.guarded(Guard::unchanged(victim)));
                let writes = event.into_iter().chain([disrupt(victim, "PreemptionByScheduler", &why)]);
                self.writes.extend(writes.map(|write| write.guarded(Guard::unchanged(pod))));
            }
        }
        self.refuse(pod, message, name, true);
        self.state.add(pod, node, Count::NOMINATED);
    }

    /// Says in a Pod's conditions, and perhaps in an Event, why no node can take it.
    fn refuse(&mut self, pod: &Entry, message: &str, nominated_node: &str, warns: bool) {
        let write = edit_status(pod, |Pod { metadata, status, .. }: &mut Pod| {
            let condition = status.conditions.set("PodScheduled", false, Some(("Unschedulable", message)), self.now);
            condition.observed_generation = metadata.generation;
            status.nominated_node_name = nominated_node.into();
        });
        let event = (warns && write.is_some()).then(|| self.event(pod, "Warning", "FailedScheduling", message));
        self.writes.extend(write.into_iter().chain(event.flatten()));
    }

    /// Upstream's reasons do not say which taint or label is in the way.
    fn explain(&self, pod: &Incoming) -> String {
        let nodes = self.state.nodes.iter().filter(|_| self.state.nodes.len() <= MAX_NODES_EXPLAINED);
        let obstacles =
            nodes.filter_map(|node| Some((node.name(), pod.needs.obstacles_on(node.entry, &node.spec).next()?)));
        obstacles.map(|(node, obstacle)| format!(" The node {node} {obstacle}.")).collect()
    }

    fn event(&self, pod: &Entry, r#type: &str, reason: &str, message: &str) -> Option<Write> {
        let event = Event { r#type, reason, message, source: PodSummary::DEFAULT_SCHEDULER };
        event.once(self.state.cluster, Pod::KIND, pod, self.now)
    }
}
