//! Gives each Pod on the cluster's nodes an address, keeps its status true, and lets it go once it has stopped.

use jiff::{SignedDuration, Timestamp};
use kicksled_apiserver::registry::Write;
use kicksled_model::index;
use kicksled_model::views::{self, Pod, View};
use kicksled_store::{Guard, Key, Prefix};
use serde_json::json;

use super::containers::BACKING_OFF;
use super::fit::Needs;
use super::simulated::{self, Script, Simulation};
use super::status::Report;
use super::{Containers, Node, Nodes, Processes};
use crate::machinery::addresses;
use crate::machinery::events::Event;
use crate::machinery::writes::{delete, delete_at_once, update_status};
use crate::{Controller, Entry, Plan, Snapshot};

const NAME: &str = "kubelet";
/// How long a Pod that has not started is left on a node that evicts it.
const UNWELCOME_STAY: SignedDuration = SignedDuration::from_secs(5);
const OVERDUE: (&str, &str) = ("DeadlineExceeded", "The Pod has run for longer than its activeDeadlineSeconds");

pub(crate) struct Kubelet(pub Nodes);

/// How a Pod is doing.
struct Progress {
    containers: Containers,
    changes_at: Option<Timestamp>,
    /// Why the Pod as a whole has failed.
    failure: Option<(&'static str, &'static str)>,
    /// Each a reason and a message.
    warnings: Vec<(&'static str, String)>,
}

impl Controller for Kubelet {
    fn name(&self) -> &'static str {
        NAME
    }

    fn starts_from(&self) -> Option<&[&str]> {
        Some(&[Pod::COLLECTION])
    }

    fn concerns(&self, cluster: &Snapshot, entry: &Entry) -> Vec<Key> {
        match self.0.at(&entry.key) {
            Some(node) if entry.value.view::<views::Node>().has_evicting_taint() => {
                let pods = cluster.with(&Prefix::collection(Pod::COLLECTION), &index::on_node(&node.name));
                pods.map(|pod| pod.key.clone()).collect()
            }
            _ => Vec::from_iter(self.0.of(entry).map(|_| entry.key.clone())),
        }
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
            return Plan { again_at: later, ..Plan::of(later.is_none().then_some(eviction)) };
        }
        let processes = self.0.processes.as_deref().filter(|it| pod.is_process() && it.are_allowed_in(key.scope()));
        let has_address = !pod.status.pod_ip.is_empty();
        let may_be_running = processes.is_some() && has_address && !pod.is_finished();
        if !may_be_running && pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0) {
            return Plan::of([delete_at_once(entry)]);
        }
        let Some(progress) = self.progress(entry, &pod, processes, now) else { return Plan::nothing() };
        let report = Report {
            node,
            pod: &pod,
            uid: entry.value.uid(),
            containers: &progress.containers,
            failure: progress.failure,
        };

        let write = if has_address || (pod.is_process() && processes.is_none()) {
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

        let greeting = (!has_address && !pod.is_process()).then(|| greeting(&pod));
        let warnings = progress.warnings.iter();
        let events = warnings.map(|(reason, message)| Event { r#type: "Warning", reason, message, source: NAME });
        let events = greeting.into_iter().chain(events).filter_map(|event| event.once(cluster, "Pod", entry, now));
        Plan { again_at: progress.changes_at, ..Plan::of(write.into_iter().chain(events)) }
    }
}

impl Kubelet {
    /// `None` if there is no more to be said of it, or nothing yet.
    fn progress(&self, entry: &Entry, pod: &Pod, processes: Option<&Processes>, now: Timestamp) -> Option<Progress> {
        if pod.is_finished() {
            return None;
        }
        let mut progress =
            Progress { containers: Containers::of(entry, pod), changes_at: None, failure: None, warnings: Vec::new() };
        let Progress { containers, changes_at, warnings, .. } = &mut progress;
        match processes {
            // The agent takes a Pod up once it has an address.
            Some(_) if pod.status.pod_ip.is_empty() => {}
            Some(processes) => {
                let posted = processes.of(entry.value.uid())?;
                *containers = posted.containers;
                warnings.extend(posted.warning);
            }
            // A deleted Pod that is still here is held by a finalizer. A server stops cleanly, but work is cut short.
            None if entry.value.is_deleting() => {
                simulated::stop(containers, if pod.spec.restart_policy == "Always" { 0 } else { 143 }, now)
            }
            None if pod.is_process() => {
                let message = format!(
                    "This Pod asks to run a process, which needs a cluster started with --allow-processes {}",
                    entry.key.scope()
                );
                containers.unfinished().for_each(|status| status.wait("ProcessesNotAllowed", &message));
                warnings.push(("ProcessesNotAllowed", message));
            }
            None => {
                let script = Script::of(&pod.metadata.annotations);
                let simulation = Simulation { pod, script: &script, missing_images: &self.0.missing_images, now };
                *changes_at = simulation.advance(containers);
                warnings.extend(script.mistakes.into_iter().map(|mistake| ("BadAnnotation", mistake)));
            }
        }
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
            _ => None,
        }));
        Some(progress)
    }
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
