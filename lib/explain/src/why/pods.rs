//! Some selected Pod runs on a node, and has an address. If none does, the one that has come furthest is explained.

use std::collections::BTreeMap;

use kicksled_controllers::{Obstacle, claim_obstacle, obstacles};
use kicksled_model::api::{DaemonSet, Event, Node, Pod, Resource};
use kicksled_store::{Key, Prefix};
use serde_json::json;

use super::{Candidate, Diagnosis, Finding, kubectl};
use crate::pod_state::PodState;
use crate::words::{count, some_of};
use crate::{Entry, workload};

impl Diagnosis<'_> {
    pub(super) fn pods(&self) -> Finding {
        if !self.service.selects_pods() {
            return Finding::skipped();
        }
        let (running, all) = (self.pods.iter().filter(|candidate| self.is_listed(candidate)).count(), self.pods.len());
        match (running, self.pods.first()) {
            (0, None) => self.never_made(),
            (0, Some(nearest)) => self.not_running(nearest).because(self.pods_by_state()),
            _ if running == all => Finding::ok(format!("{} running, with an address", count(all, "Pod"))),
            _ => Finding::note("SomePodsNotRunning", format!("{running} of {all} are running"))
                .because(self.pods_by_state()),
        }
    }

    /// Whether a Pod is in the slices, and there is hope that it takes traffic.
    pub(super) fn is_listed(&self, Candidate { pod, state, .. }: &Candidate<'_>) -> bool {
        let publishes_all = self.service.spec.publish_not_ready_addresses;
        let has_node = self.cluster.get(&node_key(&pod.spec.node_name)).is_some();
        let is_over = pod.is_finished() || (*state == PodState::Terminating && !pod.is_ready() && !publishes_all);
        !pod.status.pod_ip.is_empty() && !is_over && (has_node || publishes_all)
    }

    /// As in `ready: a, b; not scheduled: c`.
    pub(super) fn pods_by_state(&self) -> String {
        let mut names: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for candidate in &self.pods {
            names.entry(candidate.state).or_default().push(candidate.entry.key.name());
        }
        Vec::from_iter(names.iter().map(|(state, names)| format!("{}: {}", state.words(), some_of(names)))).join("; ")
    }

    /// The workloads whose Pods the Service would select, each with its kind. Owners come before what they own.
    pub(super) fn workloads(&self) -> Vec<(&Entry, &'static str)> {
        let all = workload::KINDS.iter().flat_map(|(kind, collection)| {
            self.cluster.under(&Prefix::scope(collection, self.key.scope())).map(|entry| (&**entry, *kind))
        });
        let fits = |(entry, _): &(&Entry, &str)| {
            let labels = workload::template(entry).metadata.labels;
            self.service.spec.selector.iter().all(|(key, value)| labels.get(key) == Some(value))
        };
        all.filter(fits).collect()
    }

    fn never_made(&self) -> Finding {
        let workloads = self.workloads();
        let Some((first, _)) = workloads.first() else { return Finding::skipped() };
        if let Some(finding) = workloads.iter().find_map(|(entry, kind)| self.blame(&kind.to_lowercase(), entry)) {
            return finding;
        }
        let source = kubectl::source_of(self.cluster, first);
        let none = |why: &str| Finding::broken("NoPods", format!("{} has no such Pods{why}", self.name_of(source)));
        let fits_no_node = || DaemonSet::read(&source.value).status.desired_number_scheduled == 0;
        if workload::replicas(source) == Some(0) {
            none(", since it is scaled to 0").fix("scale it up", [kubectl::on("scale", &source.key, &["--replicas=1"])])
        } else if workload::is_paused(source) {
            none(", since it is paused").fix("resume it", [kubectl::on("rollout resume", &source.key, &[])])
        } else if !workloads.iter().any(|(entry, _)| entry.key == source.key) {
            none(" any more, since its template has other labels now")
                .advise("change the selector to the template's labels")
        } else if source.key.collection() == DaemonSet::COLLECTION && fits_no_node() {
            let asked = workload::template(source).spec.node_selector;
            let asked = Vec::from_iter(asked.iter().map(|(key, value)| format!("{key}={value}")));
            let labels = Vec::from_iter(asked.iter().map(String::as_str));
            let node = self.explainer.nodes.list.first().filter(|_| !asked.is_empty());
            let command = node.map(|node| kubectl::on("label", &node_key(&node.name), &labels));
            none(", since no node fits its template")
                .with_evidence(asked.iter().map(|label| format!("its nodeSelector asks for {label}")))
                .fix("make a node fit, or change what the template asks for", command)
        } else {
            let finding = none("").with_evidence(workloads.iter().flat_map(|(entry, _)| self.warnings_about(entry)));
            finding.fix("remove what keeps it from making them", [kubectl::on("describe", &source.key, &[])])
        }
    }

    pub(super) fn not_running(&self, candidate: &Candidate<'_>) -> Finding {
        let Candidate { entry, pod, state } = candidate;
        let (name, node) = (entry.key.name(), &*pod.spec.node_name);
        match state {
            PodState::Unscheduled => self.unscheduled(candidate),
            PodState::Terminating | PodState::Finished => self.ended(candidate),
            _ if self.explainer.nodes.of(entry).is_some() => {
                let blamed = self.blame("kubelet", entry).or_else(|| self.blame("node", entry));
                blamed.unwrap_or_else(|| self.unready(candidate))
            }
            _ => {
                let ours = some_of(self.explainer.nodes.list.iter().map(|node| &node.name));
                let (reason, why) = match self.cluster.get(&node_key(node)) {
                    None => ("NoSuchNode", "does not exist"),
                    Some(_) => ("PodNotStarted", "kicksled does not run"),
                };
                let advice = "leave nodeName out, so that it is scheduled; or create that Node, and write the Pod's status yourself";
                Finding::broken(reason, format!("Pod {name} is bound to the node {node}, which {why}"))
                    .because(format!("kicksled runs {ours}"))
                    .fix(advice, self.remake(candidate, json!({"nodeName": null})))
            }
        }
    }

    fn unscheduled(&self, candidate @ Candidate { entry, pod, .. }: &Candidate<'_>) -> Finding {
        let unscheduled =
            |why: &str| Finding::broken("PodUnscheduled", format!("Pod {} has no node, since {why}", entry.key.name()));
        if !pod.spec.scheduling_gates.is_empty() {
            let command = kubectl::merge(&entry.key, &json!({"spec": {"schedulingGates": null}}));
            return unscheduled("it has scheduling gates").fix("remove them", [command]);
        } else if pod.spec.scheduler_name != "default-scheduler" {
            let commands = self.remake(candidate, json!({"schedulerName": null}));
            let finding = unscheduled(&format!("it waits for the scheduler {:?}", pod.spec.scheduler_name));
            return finding.fix("run that scheduler, or leave schedulerName out", commands);
        } else if let Some(finding) = self.blame("node", entry).or_else(|| self.blame("scheduler", entry)) {
            return finding;
        } else if let Some(why) = claim_obstacle(self.cluster, entry) {
            let advice = "create its claim, and a volume or a StorageClass for it; the Pod starts once it is bound";
            return unscheduled("it waits for a claim").because(why).advise(advice);
        }
        let nodes = self.cluster.under(&Prefix::collection(Node::COLLECTION));
        let nodes = nodes.filter(|node| Node::read(&node.value).is_ready());
        let easiest = nodes.map(|node| (node, obstacles(entry, node))).min_by_key(|(_, obstacles)| obstacles.len());
        let commands = easiest.iter().flat_map(|(node, obstacles)| {
            obstacles.iter().flat_map(|obstacle| match obstacle {
                Obstacle::Cordon => vec![kubectl::on("uncordon", &node.key, &[])],
                Obstacle::Taint(taint) => {
                    let removal = format!("{}:{}-", taint.key, taint.effect);
                    vec![kubectl::within("", "taint node", &[node.key.name(), &removal])]
                }
                Obstacle::Label(key, value) if node.value.label(key).is_none() => {
                    vec![kubectl::on("label", &node.key, &[&format!("{key}={value}")])]
                }
                // Other Pods may rely on the value that the node has.
                Obstacle::Label(key, _) => self.remake(candidate, json!({"nodeSelector": {key: null}})),
                Obstacle::Affinity => self.remake(candidate, json!({"affinity": null})),
            })
        });
        let finding = unscheduled("none fits it").with_evidence(why_not(pod, "PodScheduled"));
        finding.fix("make a node fit, or change what the Pod asks for", commands)
    }

    fn ended(&self, candidate @ Candidate { entry, pod, state }: &Candidate<'_>) -> Finding {
        let name = entry.key.name();
        let finding = if *state == PodState::Finished {
            Finding::broken("PodFinished", format!("Pod {name} has run to its end, and is {}", pod.status.phase))
                .because(format!("its restartPolicy is {}", pod.spec.restart_policy))
        } else {
            let held = match &pod.metadata.finalizers[..] {
                [] => "it stays until its containers have stopped".to_owned(),
                finalizers => format!("it stays only for its finalizers: {}", some_of(finalizers)),
            };
            Finding::broken("PodTerminating", format!("Pod {name} has been deleted, and serves no more")).because(held)
        };
        if !self.workloads().is_empty() {
            return self.never_made().and(finding);
        }
        // A Job's image is not a server's, so only the image of a Pod with no owner is suggested.
        let is_bare = entry.value.owners().is_empty();
        let command = if is_bare { self.run_another(candidate, false) } else { self.run_a_pod("IMAGE", false) };
        finding.fix("start another; a Deployment would do that by itself", [command])
    }

    /// The Warning Events about an object, each as its reason and its message.
    pub(super) fn warnings_about(&self, entry: &Entry) -> Vec<String> {
        let events = self.cluster.under(&Prefix::scope(Event::COLLECTION, entry.key.scope()));
        let named = events.filter(|event| event.key.name().starts_with(entry.key.name()));
        let is_own = |event: &Event| event.r#type == "Warning" && event.involved_object.uid == entry.value.uid();
        let own = named.map(|it| Event::read(&it.value)).filter(is_own);
        own.map(|it| format!("{}: {}", it.reason, it.message)).collect()
    }
}

/// What a condition that is not true says.
pub(super) fn why_not(pod: &Pod, r#type: &str) -> Option<String> {
    let condition = pod.status.conditions.get(r#type).filter(|it| it.status != "True")?;
    [&condition.message, &condition.reason].into_iter().find(|text| !text.is_empty()).cloned()
}

fn node_key(name: &str) -> Key {
    Key::new(Node::COLLECTION, "", name)
}
