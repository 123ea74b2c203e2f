//! Some running Pod is ready. If none is, the kubelet's own account of the first says why.

use kicksled_controllers::{CONTAINERS_UNAVAILABLE, PodRuntime};
use kicksled_model::api::{ContainerStatus, Pod};
use kicksled_model::well_known::{SIMULATED_RUNTIME, TOO_MANY_PODS};
use kicksled_store::Key;
use serde_json::{Map, Value, json};

use super::pods::why_not;
use super::{Candidate, Diagnosis, Finding, kubectl};
use crate::pod_state::PodState;
use crate::words::{count, labels};

/// The annotations by which a simulated Pod is told to be slow, unready or failing.
const SCRIPTING: [&str; 4] = ["kicksled/ready", "kicksled/start-delay", "kicksled/run-for", "kicksled/exit-code"];

impl<'a> Diagnosis<'a> {
    pub(super) fn readiness(&self) -> Finding {
        let listed = Vec::from_iter(self.pods.iter().filter(|candidate| self.is_listed(candidate)));
        let Some(first) = listed.first() else { return Finding::skipped() };
        let ready = listed.iter().filter(|candidate| candidate.state == PodState::Ready).count();
        let summary = format!("{ready} of {} ready", count(listed.len(), "Pod"));
        if let Some(finding) = self.only_unready_have_the_port() {
            finding.because(self.pods_by_state())
        } else if ready == listed.len() {
            Finding::ok(summary)
        } else if self.service.spec.publish_not_ready_addresses {
            Finding::ok(format!("{summary}, and publishNotReadyAddresses sends traffic to all"))
        } else if ready > 0 {
            Finding::note("SomePodsUnready", summary).because(self.pods_by_state())
        } else if !self.taking_traffic().is_empty() {
            Finding::note("OnlyTerminating", "none is ready, so terminating Pods take the traffic until they stop")
        } else {
            self.blame("kubelet", first.entry).unwrap_or_else(|| self.unready(first)).because(self.pods_by_state())
        }
    }

    /// As in a rollout that is stuck: the Service is right for the new Pods, and they are what must be fixed.
    fn only_unready_have_the_port(&self) -> Option<Finding> {
        let takers = Some(self.taking_traffic()).filter(|takers| !takers.is_empty() && !self.service.is_headless())?;
        let (port, candidate) = self.each_port().find_map(|it| {
            let serves =
                |found: &Candidate<'_>| it.is_served_by(found.entry, &found.pod, |_, pod| self.is_simulated(pod));
            let mut coming =
                self.pods.iter().filter(|it| it.state > PodState::Ready && it.state < PodState::Terminating);
            let found = coming.find(|found| serves(found) && !takers.iter().any(|taker| serves(taker)));
            Some((it.port(), found?))
        })?;
        let finding = if self.is_listed(candidate) { self.unready(candidate) } else { self.not_running(candidate) };
        Some(finding.because(format!("the Pods that are ready lack the targetPort of port {port}")))
    }

    pub(super) fn is_simulated(&self, pod: &Pod) -> bool {
        self.explainer.nodes.runtime_of(pod) == PodRuntime::Simulated
    }

    /// The Pods that traffic would go to, if they have the port.
    pub(super) fn taking_traffic(&self) -> Vec<&Candidate<'a>> {
        let listed = self.pods.iter().filter(|candidate| self.is_listed(candidate));
        listed.filter(|it| it.pod.is_ready() || self.service.spec.publish_not_ready_addresses).collect()
    }

    pub(super) fn unready(&self, candidate: &Candidate<'_>) -> Finding {
        let Candidate { entry, pod, .. } = candidate;
        let (key, source) = (&entry.key, &kubectl::source_of(self.cluster, entry).key);
        let containers = pod.container_statuses();
        let waiting = containers.iter().map(|status| (&*status.name, status.waiting_for()));
        let waiting = Vec::from_iter(waiting.filter(|(_, (reason, _))| !reason.is_empty()));
        let waits_for = |wanted: &str| waiting.iter().find(|(_, (reason, _))| *reason == wanted).map(|(name, _)| name);
        let waits = waiting.iter().map(|(name, (reason, why))| format!("container {name} waits: {reason} {why}"));
        let finding = Finding::broken("PodUnready", format!("Pod {} is not ready", key.name()))
            .with_evidence(why_not(pod, "Ready"))
            .with_evidence(waits.map(|line| line.trim_end().to_owned()))
            .with_evidence(self.warnings_about(entry).into_iter().filter(|it| !it.starts_with(CONTAINERS_UNAVAILABLE)));

        let script = Vec::from_iter(pod.metadata.annotations.iter().filter(|(key, _)| SCRIPTING.contains(&&***key)));
        let gates = pod.spec.readiness_gates.iter().map(|gate| &*gate.condition_type);
        let closed = Vec::from_iter(gates.filter(|gate| !pod.has_condition(gate)));
        let simulated = || self.remake(candidate, json!({"runtimeClassName": SIMULATED_RUNTIME}));
        if self.explainer.nodes.of(entry).is_none() {
            let node = &pod.spec.node_name;
            let advice = format!("the node {node} is not kicksled's, so the Pod's Ready condition is yours to set");
            finding.fix(advice, [set_conditions(candidate, ["Ready"])])
        } else if waits_for(CONTAINERS_UNAVAILABLE).is_some() {
            let advice = "run `kicksled doctor` and make the fix that it prints; or have the Pod simulated, as --runtime simulated does for all";
            finding.fix(advice, simulated())
        } else if waits_for(TOO_MANY_PODS).is_some() {
            finding.fix("ask for fewer Pods, or have these simulated", simulated())
        } else if let Some((container, _)) = pod.spec.all_containers().zip(&containers).find(|(_, it)| it.lacks_image())
        {
            let set = |key: &Key| kubectl::on("set image", key, &[&format!("{}=IMAGE", container.name)]);
            let commands = if source == key { vec![set(key)] } else { self.renew(candidate, set) };
            let other_ways = match self.is_simulated(pod) {
                true => "",
                false => {
                    "; a private one needs imagePullSecrets, and one of your own needs `kicksled image load`, and a tag or an imagePullPolicy that does not always pull"
                }
            };
            let finding = finding.because(format!("the image {} cannot be pulled", container.image));
            finding.fix(format!("use an image that can be pulled{other_ways}"), commands)
        } else if containers.iter().any(ContainerStatus::is_pulling) {
            finding.advise("wait until its image has been pulled")
        } else if waits_for("CreateContainerConfigError").is_some()
            || waiting.iter().any(|(_, (_, why))| why.starts_with("MountVolume"))
        {
            finding.advise("give the container what it waits for; it starts by itself once that is there")
        } else if waits_for("ProcessesNotAllowed").is_some() {
            let advice = format!("start the cluster with --allow-processes {}, or have the Pod simulated", key.scope());
            finding.fix(advice, simulated())
        } else if !self.is_simulated(pod) && waits_for("ContainerCreating").is_some() {
            finding.fix(
                "wait while its container is created; its Events say how far that is",
                [kubectl::on("describe", key, &[])],
            )
        } else if !closed.is_empty() && pod.has_condition("ContainersReady") {
            let advice = "start whatever sets the conditions of its readiness gates, or set them yourself";
            finding.fix(advice, [set_conditions(candidate, closed)])
        } else if !script.is_empty() && self.is_simulated(pod) {
            let removal = Map::from_iter(script.iter().map(|(name, _)| ((*name).clone(), Value::Null)));
            let patch = json!({"metadata": {"annotations": removal}});
            let in_template = |source: &Key| kubectl::merge(source, &json!({"spec": {"template": patch}}));
            let in_workload = if source == key { Vec::new() } else { self.renew(candidate, in_template) };
            finding
                .because(format!("it is simulated, and its annotations ask for this: {}", labels(script)))
                .fix("take those annotations off", [kubectl::merge(key, &patch)].into_iter().chain(in_workload))
        } else {
            let advice = "make its program stay up and pass its readiness probe, which goes to the Pod's address; its log may say why it does not";
            finding.fix(advice, [kubectl::on("logs", key, &["--all-containers"])])
        }
    }
}

fn set_conditions<'a>(candidate: &Candidate<'_>, types: impl IntoIterator<Item = &'a str>) -> String {
    let conditions = Vec::from_iter(types.into_iter().map(|r#type| json!({"type": r#type, "status": "True"})));
    let patch = json!({"status": {"conditions": conditions}}).to_string();
    kubectl::on("patch", &candidate.entry.key, &["--subresource", "status", "-p", &patch])
}
