//! A Pod's phase and conditions, which follow from the state of its containers.

use jiff::Timestamp;
use kicksled_model::api::{Conditions, ContainerStatus, HostIP, Pod, PodStatus, VolumeMount, VolumeMountStatus};
use kicksled_model::well_known::TOO_MANY_PODS;

use super::inputs::Inputs;
use super::pod_lifecycle::Warning;
use super::{Node, PodRuntime, room};

/// The message of an ephemeral container in a Pod that is not made of containers.
pub const DEBUGGER_DID_NOT_RUN: &str =
    "this Pod runs no images, so this container did not run; try `kubectl exec` or `kicksled shell`";

/// What the kubelet has found out about a Pod.
#[derive(Default)]
pub(super) struct Report {
    /// With the init containers first.
    pub containers: Vec<ContainerStatus>,
    pub ephemeral_containers: Vec<ContainerStatus>,
    /// Whether its volumes can be mounted, so that it has an address or is to be given one.
    pub has_sandbox: bool,
    /// A reason and a message, if the Pod as a whole has failed.
    pub failure: Option<Warning>,
    /// When it will next change by itself.
    pub changes_at: Option<Timestamp>,
    /// The Events to write, of which most are warnings.
    pub warnings: Vec<Warning>,
}

impl Report {
    /// Gives the Pod a sandbox if it has none, or says which volume it is waiting for.
    pub(super) fn create_sandbox(&mut self, inputs: &Inputs) {
        if self.has_sandbox {
            return;
        }
        let missing = inputs.mount_failure();
        for waiting in self.containers.iter_mut().filter_map(|status| status.state.waiting.as_mut()) {
            waiting.message = missing.as_ref().map(|missing| missing.message.clone()).unwrap_or_default();
        }
        self.has_sandbox = missing.is_none();
        self.warnings.extend(missing.filter(|it| !it.is_expected).map(|it| ("FailedMount", it.message)));
    }

    /// Takes back a new sandbox if the cluster is full, or else stops saying that it is.
    pub(super) fn wait_for_room(&mut self, pod: &Pod, is_full: bool) {
        if is_full && self.has_sandbox {
            self.has_sandbox = false;
            return self.refuse(TOO_MANY_PODS, room::message());
        }
        let waiting = self.containers.iter_mut().filter_map(|status| status.state.waiting.as_mut());
        waiting.filter(|it| it.reason == TOO_MANY_PODS).for_each(|it| it.reason = pod.spec.creating_reason().into());
    }

    /// Says why this cluster does not start the Pod's containers.
    pub(super) fn refuse(&mut self, reason: &'static str, message: String) {
        let unfinished = self.containers.iter_mut().filter(|status| status.exit_code().is_none());
        unfinished.for_each(|status| status.wait(reason, &message));
        self.warnings.push((reason, message));
    }

    /// Fails the whole Pod, and ends each container that has not ended.
    pub(super) fn fail(&mut self, code: i32, (reason, message): (&'static str, &str), now: Timestamp) {
        let all = self.containers.iter_mut().chain(&mut self.ephemeral_containers);
        for status in all.filter(|status| status.exit_code().is_none()) {
            status.terminate(code, message, now);
        }
        self.failure = Some((reason, message.to_owned()));
    }

    pub(super) fn is_running(&self) -> bool {
        self.containers.iter().chain(&self.ephemeral_containers).any(ContainerStatus::is_running)
    }

    /// Moves the containers into the Pod's new status.
    pub(super) fn take_status(&mut self, pod: &Pod, node: &Node, runtime: PodRuntime, now: Timestamp) -> PodStatus {
        let mut status = pod.status.clone();
        status.phase = self.phase(pod).into();
        if let Some((reason, message)) = self.failure.clone() {
            (status.reason, status.message) = (reason.into(), message);
        }
        status.observed_generation = pod.metadata.generation;
        status.host_ip = node.address.to_string();
        status.host_ips = vec![HostIP { ip: status.host_ip.clone() }];
        self.set_conditions(pod, &mut status.conditions, now);

        for (container, status) in pod.spec.all_containers().zip(&mut self.containers) {
            status.resources = Some(container.resources.clone());
            status.allocated_resources = container.resources.requests.clone();
            if runtime == PodRuntime::Container {
                status.volume_mounts = container.volume_mounts.iter().map(mount_status).collect();
            }
            identify(status, &container.image, pod, runtime);
        }
        status.container_statuses = self.containers.split_off(pod.spec.init_containers.len());
        status.init_container_statuses = std::mem::take(&mut self.containers);
        for (container, status) in pod.spec.ephemeral_containers.iter().zip(&mut self.ephemeral_containers) {
            identify(status, &container.image, pod, runtime);
        }
        if !self.ephemeral_containers.is_empty() {
            status.ephemeral_container_statuses = std::mem::take(&mut self.ephemeral_containers);
        }
        for container in pod.spec.ephemeral_containers.iter().skip(status.ephemeral_container_statuses.len()) {
            let (name, image) = (container.name.clone(), container.image.clone());
            let mut debugger = ContainerStatus { name, image, ..ContainerStatus::default() };
            match runtime {
                PodRuntime::Container => debugger.wait("ContainerCreating", ""),
                // It fails at once, so that `kubectl debug` does not wait for it.
                _ => debugger.terminate(128, DEBUGGER_DID_NOT_RUN, now).reason = "StartError".into(),
            }
            status.ephemeral_container_statuses.push(debugger);
        }
        status.start_time.get_or_insert(now);
        status
    }

    /// The init containers that must end before the others start, or those that stay beside them.
    fn init<'a>(&'a self, pod: &'a Pod, sidecars: bool) -> impl Iterator<Item = &'a ContainerStatus> {
        let all = pod.spec.init_containers.iter().zip(&self.containers);
        all.filter(move |(spec, _)| spec.is_sidecar() == sidecars).map(|(_, status)| status)
    }

    fn main(&self, pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
        self.containers.iter().skip(pod.spec.init_containers.len())
    }

    fn phase(&self, pod: &Pod) -> &'static str {
        let has_failed = |status: &ContainerStatus| status.exit_code().is_some_and(|code| code != 0);
        // A finished Pod's status is written no more, so it must wait for the end of a debugger too.
        let has_stopped = !self.is_running();
        if self.failure.is_some() || (has_stopped && self.init(pod, false).any(has_failed)) {
            "Failed"
        } else if has_stopped && self.main(pod).all(|status| status.exit_code().is_some()) {
            if self.main(pod).any(has_failed) { "Failed" } else { "Succeeded" }
        } else if self.main(pod).all(ContainerStatus::has_ever_started) {
            "Running"
        } else {
            "Pending"
        }
    }

    fn set_conditions(&self, pod: &Pod, conditions: &mut Conditions, now: Timestamp) {
        let ended = match self.phase(pod) {
            "Succeeded" => Some(("PodCompleted", "its containers have ended")),
            "Failed" => Some(("PodFailed", "a container has failed")),
            _ => None,
        };
        let has_main_started = self.main(pod).any(ContainerStatus::has_ever_started);
        let incomplete = pod.spec.init_containers.iter().zip(&self.containers).filter(|(spec, status)| {
            if spec.is_sidecar() {
                status.started != Some(true) && !has_main_started
            } else {
                status.exit_code() != Some(0)
            }
        });
        let names = Vec::from_iter(incomplete.map(|(spec, _)| &*spec.name));
        let message = format!("containers with incomplete status: [{}]", names.join(" "));
        let uninitialized = (!names.is_empty()).then_some(("ContainersNotInitialized", &*message));
        let unready = self.init(pod, true).chain(self.main(pod)).filter(|status| !status.ready);
        let names = Vec::from_iter(unready.map(|status| &*status.name));
        let message = format!("containers with unready status: [{}]", names.join(" "));
        let unready = ended.or((!names.is_empty()).then_some(("ContainersNotReady", &*message)));
        let gated = (!pod.gates_are_open()).then_some(("ReadinessGatesNotReady", "a readiness gate is not True"));

        let no_room =
            self.containers.iter().map(ContainerStatus::waiting_for).find(|(reason, _)| *reason == TOO_MANY_PODS);
        let mut set = |r#type, holds, why| {
            conditions.set(r#type, holds, why, now).observed_generation = pod.metadata.generation;
        };
        set("PodReadyToStartContainers", self.has_sandbox && ended.is_none(), no_room);
        for (r#type, why_not) in [
            ("Initialized", uninitialized),
            ("Ready", unready.or(gated)),
            ("ContainersReady", unready),
            ("PodScheduled", None),
        ] {
            set(r#type, why_not.is_none(), why_not);
        }
    }
}

/// Fills in a container's image and ID. The worker of real containers knows better which image is running, and may
/// give each run an ID of its own.
fn identify(status: &mut ContainerStatus, image: &str, pod: &Pod, runtime: PodRuntime) {
    let is_real = runtime == PodRuntime::Container;
    if !(is_real && status.has_ever_started()) || status.image.is_empty() {
        status.image = image.to_owned();
    }
    if status.has_ever_started() && (!is_real || status.container_id.is_empty()) {
        status.container_id = format!("{}://{}/{}", runtime.scheme(), pod.metadata.uid, status.name);
    }
}

fn mount_status(mount: &VolumeMount) -> VolumeMountStatus {
    let is_recursive = matches!(mount.recursive_read_only.as_deref(), Some("Enabled" | "IfPossible"));
    VolumeMountStatus {
        name: mount.name.clone(),
        mount_path: mount.mount_path.clone(),
        read_only: mount.read_only,
        recursive_read_only: mount.read_only.then(|| if is_recursive { "Enabled" } else { "Disabled" }.to_owned()),
    }
}
