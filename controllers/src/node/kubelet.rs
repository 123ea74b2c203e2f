//! Gives each Pod on the cluster's nodes an address, keeps its status true, and removes it once it has stopped.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use jiff::Timestamp;
use kicksled_apiserver::registry::Write;
use kicksled_model::api::{self, ContainerStatus, Pod, PodIP, Resource};
use kicksled_model::index;
use kicksled_store::{Guard, Key, Prefix};

use super::inputs::{self, Inputs};
use super::pod_lifecycle::{BACKING_OFF, CONFIG_ERROR, EVICTED, Warning, active_deadline};
use super::simulated::{IMAGE_MISSING, Script, TEST_DID_NOT_RUN, remove_handlers, simulate};
use super::status::Report;
use super::{CONTAINER_PODS, CONTAINERS_UNAVAILABLE, HUB_ADDRESS, Node, Nodes, PodRuntime, room};
use crate::framework::addresses;
use crate::framework::events::{Event, at_position};
use crate::framework::references::controller;
use crate::framework::writes::{delete_at_once, write_status};
use crate::scheduler::admission;
use crate::{Controller, Entry, Plan, Snapshot, Watches};

const NAME: &str = "kubelet";
const DEADLINE_EXCEEDED: (&str, &str) =
    ("DeadlineExceeded", "Pod was active on the node longer than the specified deadline");
const OS_NOT_SUPPORTED: (&str, &str) =
    ("PodOSNotSupported", "Pod was rejected: Failed to admit pod as the OS field doesn't match node OS");
/// An Event with any other reason is a Warning.
const NORMAL_REASONS: [&str; 6] = ["Simulated", "Pulling", "Pulled", "Created", "Started", "Killing"];

pub(crate) struct Kubelet(pub Nodes);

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
            Some(node) if api::Node::read(&entry.value).has_evicting_taint() => {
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
            .map(Pod::COLLECTION, room::next_in_line)
            .map(api::Node::COLLECTION, pods.clone())
            .map_each(&inputs::COLLECTIONS, pods)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some((entry, node)) = cluster.get(key).and_then(|entry| Some((entry, self.0.of(entry)?))) else {
            return Plan::nothing();
        };
        let mut pod = Pod::read(&entry.value);
        let has_address = !pod.status.pod_ip.is_empty();
        if pod.is_finished() {
            // As upstream, a deleted Pod goes only once its status says that it has stopped. Clients wait to see that.
            let is_deleted = pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0);
            return Plan::of(is_deleted.then(|| delete_at_once(entry)));
        }
        if let Some(refusal) = admission::refuse(cluster, &self.0, entry, &pod, now) {
            return refusal;
        }
        remove_handlers(&mut pod.spec);
        let runtime = self.0.runtime_of(&pod);
        let Some(mut report) = self.report(cluster, entry, &pod, runtime, now) else { return Plan::nothing() };
        let needs_address = report.has_sandbox && (!has_address || self.has_become_simulated(&pod, runtime, node));
        let mut status = report.take_status(&pod, node, runtime, now);
        let mut guard = None;
        if needs_address {
            let address;
            (address, guard) = match self.address_for(cluster, entry, &pod, node) {
                Ok(found) => found,
                Err(range) => return addresses::none_left(cluster, range, ("Pod", entry), NAME, now),
            };
            (status.pod_ip, status.pod_ips) = (address.to_string(), vec![PodIP { ip: address.to_string() }]);
            report.warnings.splice(..0, runtime_notice(&pod, runtime));
        }
        // Only the statuses are compared, which spares a copy of the rest.
        let [before, after] = [pod.status, status].map(|status| Pod { status, ..Pod::default() });
        let write = write_status(entry, &before, &after);
        let has_room = (needs_address && runtime == PodRuntime::Container).then(room::guard);
        let write = write.map(|write| guard.into_iter().chain(has_room).fold(write, Write::guarded));

        let events = report.warnings.iter().map(|(reason, message)| {
            let r#type = if NORMAL_REASONS.contains(reason) { "Normal" } else { "Warning" };
            Event { r#type, reason, message, source: NAME }
        });
        let events =
            events.enumerate().filter_map(|(at, event)| event.once(cluster, "Pod", entry, at_position(now, at)));
        Plan { requeue_at: report.changes_at, ..Plan::of(write.into_iter().chain(events)) }
    }
}

impl Kubelet {
    /// Whether it still has the address for containers that never started.
    fn has_become_simulated(&self, pod: &Pod, runtime: PodRuntime, node: &Node) -> bool {
        let is_for_containers = |address: Ipv4Addr| {
            !self.0.simulated_range.contains(&address) && (CONTAINER_PODS.contains(&address) || address == node.address)
        };
        runtime == PodRuntime::Simulated
            && pod.status.pod_ip.parse().is_ok_and(is_for_containers)
            && !pod.container_statuses().iter().any(ContainerStatus::has_ever_started)
    }

    /// With the guard that keeps it free. The error is the range that is full.
    fn address_for(
        &self,
        cluster: &Snapshot,
        entry: &Entry,
        pod: &Pod,
        node: &Node,
    ) -> Result<(Ipv4Addr, Option<Guard>), Ipv4Net> {
        let range = match (self.0.runtime_of(pod), &self.0.process_pods) {
            (PodRuntime::Container, _) if pod.spec.host_network => return Ok((node.address, None)),
            (PodRuntime::Container, _) => CONTAINER_PODS,
            (PodRuntime::Process, Some(processes)) => processes.range,
            _ => self.0.simulated_range,
        };
        let is_reserved =
            |address| range == CONTAINER_PODS && (address == HUB_ADDRESS || self.0.reports.holds(address));
        let (address, is_free) = addresses::pick_except(cluster, range, entry, is_reserved).ok_or(range)?;
        Ok((address, Some(is_free)))
    }

    /// `None` if the Pod's worker has yet to report.
    fn report(
        &self,
        cluster: &Snapshot,
        entry: &Entry,
        pod: &Pod,
        runtime: PodRuntime,
        now: Timestamp,
    ) -> Option<Report> {
        let has_address = !pod.status.pod_ip.is_empty();
        let mut report = Report { containers: pod.container_statuses(), has_sandbox: has_address, ..Report::default() };
        let inputs = Inputs::of(cluster, pod);
        let has_worker = self.0.has_worker(pod);
        match runtime {
            _ if has_worker && has_address => {
                let count = report.containers.len();
                (report.containers, report.warnings) = self.0.reports.of(entry.value.uid())?;
                report.ephemeral_containers = report.containers.split_off(count.min(report.containers.len()));
            }
            // No real container runs, so there is none to wait for.
            _ if entry.value.is_deleting() => simulate(pod, &Script::default(), &[], &inputs, &mut report, now),
            PodRuntime::Container if pod.spec.os.as_ref().is_some_and(|os| os.name != "linux") => {
                report.fail(128, OS_NOT_SUPPORTED, now);
            }
            // Its worker starts once it has an address.
            _ if has_worker => {
                report.create_sandbox(&inputs);
                report.wait_for_room(pod, runtime == PodRuntime::Container && room::left(cluster) == 0);
            }
            PodRuntime::Process => {
                let flag = format!("--allow-processes {}", entry.key.scope());
                let message = format!("This Pod asks to run a process, which needs a cluster started with {flag}");
                report.refuse("ProcessesNotAllowed", message);
            }
            PodRuntime::Container => {
                let why = self.0.container_obstacle.as_deref().unwrap_or_default();
                let message = format!("containers cannot run here: {why}. Or give the Pod runtimeClassName: simulated");
                report.refuse(CONTAINERS_UNAVAILABLE, message);
            }
            PodRuntime::Simulated => {
                let script = Script::of(&pod.metadata.annotations, &mut report.warnings);
                report.create_sandbox(&inputs);
                if report.has_sandbox && script.exit_code.is_none() && is_chart_test(cluster, entry, pod) {
                    report.fail(1, TEST_DID_NOT_RUN, now);
                } else if report.has_sandbox {
                    simulate(pod, &script, &self.0.missing_images, &inputs, &mut report, now);
                }
            }
        }
        match active_deadline(pod, now) {
            // Its worker is stopping the containers, and the Pod has not failed until they have exited.
            Some(deadline) if deadline <= now && has_worker && has_address && report.is_running() => {
                report.warnings.push((DEADLINE_EXCEEDED.0, DEADLINE_EXCEEDED.1.to_owned()));
            }
            Some(deadline) if deadline <= now => report.fail(137, DEADLINE_EXCEEDED, now),
            deadline => report.changes_at = report.changes_at.into_iter().chain(deadline).min(),
        }
        let eviction = report.warnings.iter().position(|(reason, _)| *reason == EVICTED && !report.is_running());
        if let Some((reason, message)) = eviction.map(|index| report.warnings.remove(index)) {
            report.fail(137, (reason, &message), now);
        }
        report.warnings.extend(report.failure.clone());
        report.warnings.extend(report.containers.iter().filter_map(|status| match status.waiting_for() {
            (BACKING_OFF, _) => {
                Some(("BackOff", format!("Back-off restarting failed container {}, which keeps exiting", status.name)))
            }
            (IMAGE_MISSING, why) if !has_worker => Some(("BackOff", format!("Container {} {why}", status.name))),
            (CONTAINERS_UNAVAILABLE, why) if has_worker => Some((CONTAINERS_UNAVAILABLE, why.to_owned())),
            (CONFIG_ERROR, why) => Some(("Failed", format!("Error: {why}"))),
            _ => None,
        }));
        Some(report)
    }
}

/// Whether `helm test` takes the Pod's success, or its Job's, for a test that has passed.
fn is_chart_test(cluster: &Snapshot, entry: &Entry, pod: &Pod) -> bool {
    let job = match controller(entry) {
        Some(owner) if owner.kind == "Job" => cluster.get(&Key::new("jobs.batch", entry.key.scope(), &owner.name)),
        // A failed Pod of any other workload would only be replaced, without end.
        Some(_) => return false,
        None => None,
    };
    let of_job = job.and_then(|job| job.value.field(&["metadata", "annotations", "helm.sh/hook"]));
    let hooks = of_job.iter().chain(pod.metadata.annotations.get("helm.sh/hook")).flat_map(|list| list.split(','));
    hooks.map(|hook| hook.trim().to_lowercase()).any(|hook| hook == "test" || hook == "test-success")
}

/// Says that a Pod is simulated, or that it is not although its annotations expect that.
fn runtime_notice(pod: &Pod, runtime: PodRuntime) -> Option<Warning> {
    let is_scripted = || Script::of(&pod.metadata.annotations, &mut Vec::new()) != Script::default();
    let (reason, message) = match (runtime, &*pod.spec.restart_policy) {
        (PodRuntime::Simulated, "Always") => {
            ("Simulated", "This Pod is simulated: its image does not run, and a stand-in answers HTTP on its ports")
        }
        (PodRuntime::Simulated, _) => ("Simulated", "This Pod is simulated: it ends by itself, and nothing ran"),
        (PodRuntime::Container, _) if is_scripted() => (
            "BadAnnotation",
            "This Pod runs its images, so its kicksled/ annotations are ignored; they need runtimeClassName: simulated",
        ),
        _ => return None,
    };
    Some((reason, message.to_owned()))
}
