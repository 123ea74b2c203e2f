//! A Pod's phase and conditions, which follow from the state of its containers.

use jiff::Timestamp;
use kicksled_model::views::{Container, Pod};
use kicksled_model::{conditions, time};
use serde_json::{Value, json};

use super::{ContainerStatus, Containers, Node};

pub(super) struct Report<'a> {
    pub node: &'a Node,
    pub pod: &'a Pod,
    pub uid: &'a str,
    pub containers: &'a Containers,
    /// Whether its volumes are mounted, and it has an address.
    pub has_sandbox: bool,
    /// A reason and a message, if the Pod as a whole has failed.
    pub failure: Option<(&'a str, &'a str)>,
}

impl Report<'_> {
    pub(super) fn write(&self, status: &mut Value, now: Timestamp) {
        let Self { node, pod, containers, .. } = *self;
        status["phase"] = self.phase().into();
        if let Some((reason, message)) = self.failure {
            (status["reason"], status["message"]) = (reason.into(), message.into());
        }
        status["observedGeneration"] = pod.metadata.generation.into();
        (status["hostIP"], status["hostIPs"]) = (json!(node.address), json!([{"ip": node.address}]));
        if status["startTime"].is_null() {
            status["startTime"] = time::seconds(now).into();
        }

        // There is no image to debug with, so a debugger ends at once, and `kubectl debug` does not wait for it.
        let started = status["startTime"].as_str().and_then(|time| time.parse().ok()).unwrap_or(now);
        let debuggers = Vec::from_iter(pod.spec.ephemeral_containers.iter().map(|container| {
            let mut status = ContainerStatus::new(&container.name, "");
            status.exit(0, super::simulated::NOTHING_RAN, "Never", started);
            status
        }));
        for (field, specs, statuses) in [
            ("initContainerStatuses", &pod.spec.init_containers, &containers.init),
            ("containerStatuses", &pod.spec.containers, &containers.main),
            ("ephemeralContainerStatuses", &pod.spec.ephemeral_containers, &debuggers),
        ] {
            if !specs.is_empty() {
                status[field] = specs.iter().zip(statuses).map(|(spec, status)| self.describe(spec, status)).collect();
            }
        }
        self.set_conditions(status, now);
    }

    fn describe(&self, spec: &Container, status: &ContainerStatus) -> Value {
        let mut described = json!(status);
        (described["image"], described["imageID"]) = (json!(spec.image), json!(""));
        described["resources"] = spec.resources.clone().unwrap_or(json!({}));
        if status.has_ever_started() {
            let runtime = if self.pod.is_process() { "process" } else { "simulated" };
            described["containerID"] = format!("{runtime}://{}/{}", self.uid, spec.name).into();
        }
        described
    }

    /// The init containers that must end before the others start, or those that stay beside them.
    fn init(&self, sidecars: bool) -> impl Iterator<Item = &ContainerStatus> {
        let all = self.pod.spec.init_containers.iter().zip(&self.containers.init);
        all.filter(move |(spec, _)| spec.is_sidecar() == sidecars).map(|(_, status)| status)
    }

    fn phase(&self) -> &'static str {
        let main = || self.containers.main.iter();
        let has_failed = |status: &ContainerStatus| status.exit_code().is_some_and(|code| code != 0);
        let is_at_rest = self.containers.iter().all(|status| status.running_since().is_none());
        if self.failure.is_some() || (is_at_rest && self.init(false).any(has_failed)) {
            "Failed"
        } else if is_at_rest && main().all(|status| status.exit_code().is_some()) {
            if main().any(has_failed) { "Failed" } else { "Succeeded" }
        } else if main().all(ContainerStatus::has_ever_started) {
            "Running"
        } else {
            "Pending"
        }
    }

    fn set_conditions(&self, status: &mut Value, now: Timestamp) {
        let ended = match self.phase() {
            "Succeeded" => Some(("PodCompleted", "its containers have ended")),
            "Failed" => Some(("PodFailed", "a container has failed")),
            _ => None,
        };
        let uninitialized = self.init(false).any(|status| status.exit_code() != Some(0));
        let uninitialized =
            uninitialized.then_some(("ContainersNotInitialized", "an init container has not completed"));
        let unready = self.init(true).chain(&self.containers.main).filter(|status| !status.ready);
        let names = Vec::from_iter(unready.map(|status| &*status.name));
        let message = format!("containers with unready status: [{}]", names.join(" "));
        let unready = ended.or((!names.is_empty()).then_some(("ContainersNotReady", &*message)));
        let gated = (!self.pod.gates_are_open()).then_some(("ReadinessGatesNotReady", "a readiness gate is not True"));

        conditions::set(status, "PodReadyToStartContainers", self.has_sandbox && ended.is_none(), None, now);
        for (r#type, why_not) in [
            ("Initialized", uninitialized),
            ("Ready", unready.or(gated)),
            ("ContainersReady", unready),
            ("PodScheduled", None),
        ] {
            conditions::set(status, r#type, why_not.is_none(), why_not, now);
        }
    }
}
