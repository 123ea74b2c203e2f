//! Gives each Pod on the cluster's nodes an address, keeps its status true, and lets it go once it has stopped.

use jiff::{SignedDuration, Timestamp};
use kicksled_apiserver::registry::Write;
use kicksled_model::index;
use kicksled_model::views::{self, Pod, View};
use kicksled_store::{Guard, Key, Prefix};
use serde_json::json;

use super::containers::BACKING_OFF;
use super::fit::Needs;
use super::inputs::{self, Inputs};
use super::simulated::{self, CONFIG_ERROR, Script, Simulation, TEST_DID_NOT_RUN};
use super::status::Report;
use super::{Containers, Node, Nodes, Processes};
use crate::machinery::addresses;
use crate::machinery::events::Event;
use crate::machinery::references::controller;
use crate::machinery::writes::{delete, delete_at_once, update_status};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

const NAME: &str = "kubelet";
/// How long a Pod that has not started is left on a node that evicts it.
const UNWELCOME_STAY: SignedDuration = SignedDuration::from_secs(5);
const OVERDUE: (&str, &str) = ("DeadlineExceeded", "The Pod has run for longer than its activeDeadlineSeconds");

pub(crate) struct Kubelet(pub Nodes);

/// How a Pod is doing.
struct Progress {
    containers: Containers,
    changes_at: Option<Timestamp>,
    /// Whether it has an address, or should be given one.
    has_sandbox: bool,
    /// Why the Pod as a whole has failed.
    failure: Option<(&'static str, &'static str)>,
    /// Each a reason and a message.
    warnings: Vec<(&'static str, String)>,
}

impl Controller for Kubelet {
    fn name(&self) -> &'static str {
        NAME
    }

    fn switch(&self) -> Option<&'static str> {
        Some("node")
    }

    fn watches(&self) -> Watches {
        let nodes = self.0.clone();
        let pods = move |cluster: &Snapshot, entry: &Entry| match nodes.at(&entry.key) {
            Some(node) if entry.value.view::<views::Node>().has_evicting_taint() => {
                let pods = cluster.with(&Prefix::collection(Pod::COLLECTION), &index::on_node(&node.name));
                pods.map(|pod| pod.key.clone()).collect()
            }
            _ => {
                let pods = inputs::waiting_for(cluster, entry).into_iter().chain([entry]);
                pods.filter(|pod| nodes.of(pod).is_some()).map(|pod| pod.key.clone()).collect()
            }
        };
        Watches::default()
            .map(Pod::COLLECTION, pods.clone())
            .listed_at_start()
            .map(views::Node::COLLECTION, pods.clone())
            .map_each(&inputs::COLLECTIONS, pods)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some((entry, node)) = cluster.get(key).and_then(|entry| Some((entry, self.0.of(entry)?))) else {
            return Plan::nothing();
        };
        let pod: Pod = entry.value.view();
        if let Some(eviction) = evict(cluster, node, entry) {
            // A template that names the node would otherwise have its Pod made and evicted as fast as can be.
            let created = entry.value.field(&["metadata", "creationTimestamp"]).and_then(|time| time.parse().ok());
            let due = created.filter(|_| pod.status.pod_ip.is_empty()).map(|it| simulated::after(it, UNWELCOME_STAY));
            let later = due.filter(|due| now < *due);
            return Plan { requeue_at: later, ..Plan::of(later.is_none().then_some(eviction)) };
        }
        let processes = self.0.processes.as_deref().filter(|it| pod.is_process() && it.are_allowed_in(key.scope()));
        let has_address = !pod.status.pod_ip.is_empty();
        // Like upstream's, it goes only once its status says that it has stopped. Clients wait to see that.
        if pod.is_finished() && pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0) {
            return Plan::of([delete_at_once(entry)]);
        }
        let Some(progress) = self.progress(cluster, entry, &pod, processes, now) else { return Plan::nothing() };
        let report = Report {
            node,
            pod: &pod,
            uid: entry.value.uid(),
            containers: &progress.containers,
            has_sandbox: progress.has_sandbox,
            failure: progress.failure,
        };

        let write = if has_address || !progress.has_sandbox {
            update_status(entry, |status| report.write(status, now))
        } else {
            let range = processes.map_or(self.0.simulated_range, |processes| processes.range);
            let Some((address, is_free)) = addresses::pick(cluster, range, entry) else {
                return addresses::none_left(cluster, range, ("Pod", entry), NAME, now);
            };
            let start = update_status(entry, |status| {
                (status["podIP"], status["podIPs"]) = (json!(address), json!([{"ip": address}]));
                report.write(status, now);
            });
            start.map(|write| write.guarded(is_free))
        };

        let greeting = (!has_address && progress.has_sandbox && !pod.is_process()).then(|| greeting(&pod));
        let warnings = progress.warnings.iter();
        let events = warnings.map(|(reason, message)| Event { r#type: "Warning", reason, message, source: NAME });
        let events = greeting.into_iter().chain(events).filter_map(|event| event.once(cluster, "Pod", entry, now));
        Plan { requeue_at: progress.changes_at, ..Plan::of(write.into_iter().chain(events)) }
    }
}

impl Kubelet {
    /// `None` if there is no more to be said of it, or nothing yet.
    fn progress(
        &self,
        cluster: &Snapshot,
        entry: &Entry,
        pod: &Pod,
        processes: Option<&Processes>,
        now: Timestamp,
    ) -> Option<Progress> {
        if pod.is_finished() {
            return None;
        }
        let (containers, has_sandbox) = (Containers::of(entry, pod), !pod.status.pod_ip.is_empty());
        let mut progress = Progress { containers, changes_at: None, has_sandbox, failure: None, warnings: Vec::new() };
        match processes {
            Some(processes) if has_sandbox => {
                let posted = processes.of(entry.value.uid())?;
                progress.containers = posted.containers;
                progress.warnings.extend(posted.warning);
            }
            // A server stops cleanly, but work is cut short.
            _ if entry.value.is_deleting() => simulated::stop(
                &mut progress.containers,
                if pod.spec.restart_policy == "Always" { 0 } else { 143 },
                now,
            ),
            // The agent takes a Pod up once it has an address.
            Some(_) => progress.has_sandbox = true,
            None if pod.is_process() => {
                let message = format!(
                    "This Pod asks to run a process, which needs a cluster started with --allow-processes {}",
                    entry.key.scope()
                );
                progress.containers.unfinished().for_each(|status| status.wait("ProcessesNotAllowed", &message));
                progress.warnings.push(("ProcessesNotAllowed", message));
            }
            None => self.simulate(cluster, entry, pod, &mut progress, now),
        }
        let Progress { containers, changes_at, warnings, .. } = &mut progress;
        let placed = simulated::placed_at(pod, now);
        let deadline =
            pod.spec.active_deadline_seconds.map(|it| simulated::after(placed, SignedDuration::from_secs(it)));
        if deadline.is_some_and(|deadline| deadline <= now) {
            // The agent stops the processes of a Pod that has finished.
            containers.unfinished().for_each(|status| status.exit(137, OVERDUE.1, "Never", now));
            warnings.push((OVERDUE.0, OVERDUE.1.to_owned()));
            progress.failure = Some(OVERDUE);
            return Some(progress);
        }
        *changes_at = changes_at.iter().copied().chain(deadline).min();
        warnings.extend(containers.iter().filter_map(|status| match status.waiting_for() {
            (BACKING_OFF, _) => Some(("BackOff", format!("Container {} keeps exiting", status.name))),
            ("ImagePullBackOff", why) => Some(("BackOff", format!("Container {} {why}", status.name))),
            (CONFIG_ERROR, why) => Some(("Failed", format!("Error: {why}"))),
            _ => None,
        }));
        Some(progress)
    }

    fn simulate(&self, cluster: &Snapshot, entry: &Entry, pod: &Pod, progress: &mut Progress, now: Timestamp) {
        let (inputs, script) = (Inputs::of(cluster, entry), Script::of(&pod.metadata.annotations));
        progress.warnings.extend(script.mistakes.iter().map(|mistake| ("BadAnnotation", mistake.clone())));
        if !progress.has_sandbox {
            let missing = inputs.mount_failure();
            for status in progress.containers.iter_mut().filter(|status| !status.has_ever_started()) {
                let reason = status.waiting_for().0.to_owned();
                status.wait(&reason, missing.as_ref().map_or("", |missing| &missing.message));
            }
            if let Some(missing) = missing {
                return progress.warnings.extend((!missing.is_expected).then_some(("FailedMount", missing.message)));
            }
            progress.has_sandbox = true;
        }
        if !script.has_exit_code() && is_chart_test(cluster, entry) {
            progress.containers.unfinished().for_each(|status| status.exit(1, TEST_DID_NOT_RUN.1, "Never", now));
            progress.failure = Some(TEST_DID_NOT_RUN);
            return progress.warnings.push((TEST_DID_NOT_RUN.0, TEST_DID_NOT_RUN.1.to_owned()));
        }
        let (missing_images, config_errors) = (&self.0.missing_images, inputs.config_errors());
        let simulation = Simulation { pod, script: &script, missing_images, config_errors, now };
        progress.changes_at = simulation.advance(&mut progress.containers);
    }
}

/// Whether `helm test` takes the Pod's success, or its Job's, for a test that has passed.
fn is_chart_test(cluster: &Snapshot, pod: &Entry) -> bool {
    let judged = match controller(pod) {
        Some(owner) if owner.kind == "Job" => cluster.get(&Key::new("jobs.batch", pod.key.scope(), &owner.name)),
        // A failed Pod of any other workload would only be replaced, without end.
        Some(_) => return false,
        None => None,
    };
    judged.map(|job| &**job).into_iter().chain([pod]).any(|entry| {
        let hooks = entry.value.field(&["metadata", "annotations", "helm.sh/hook"]).unwrap_or_default().to_lowercase();
        hooks.split(',').any(|hook| matches!(hook.trim(), "test" | "test-success"))
    })
}

/// Deletes a Pod that does not tolerate one of its node's `NoExecute` taints.
fn evict(cluster: &Snapshot, node: &Node, pod: &Entry) -> Option<Write> {
    let entry = cluster.get(&node.key()).filter(|_| !pod.value.is_deleting())?;
    let node = Some(entry.value.view()).filter(views::Node::has_evicting_taint)?;
    Needs::of_pod(pod).untolerated(&node, &["NoExecute"])?;
    Some(delete(pod).guarded(Guard::unchanged(entry)))
}

fn greeting(pod: &Pod) -> Event<'static> {
    let message = match &*pod.spec.restart_policy {
        "Always" => "This Pod is simulated: its image does not run, and a stand-in answers HTTP on its ports",
        _ => "This Pod is simulated: it ends by itself, and nothing ran",
    };
    Event { r#type: "Normal", reason: "Simulated", message, source: NAME }
}
