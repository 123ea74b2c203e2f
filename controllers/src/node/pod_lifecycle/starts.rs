//! The rules for starts that take time, and for what makes a container start again besides its own exit: a new image,
//! a resize, or a restart of the cluster.

use std::mem::take;

use jiff::Timestamp;
use kicksled_model::api::{Container, ContainerStateWaiting, ContainerStatus, PodSpec};

use super::prober::plus_seconds;
use super::runtime::Created;
use super::state::{BACKING_OFF, ContainerState, PodState, container_at, grace_seconds, is_restarted, must_complete};

/// The pause after a failed start doubles up to this. A pull has a longer back-off of its own, which does not keep a
/// start from finding an image that has been loaded meanwhile.
const MAX_RETRY_SECONDS: i64 = 8;

/// A container runs on for this long after its spec has changed. Upstream takes about as long to report the restart,
/// and clients that change a Pod and read it back rely on finding it as it was.
const OUTDATED_SECONDS: i64 = 2;

/// How far a waiting container's start has come.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Start {
    #[default]
    None,
    InProgress,
    Cancelled,
    Failed {
        retry_at: Timestamp,
    },
}

impl ContainerState {
    fn waiting(spec: &PodSpec, container: &Container) -> Self {
        let mut status = ContainerStatus { name: container.name.clone(), ..ContainerStatus::default() };
        status.wait(spec.creating_reason(), "");
        Self { status, ..Self::default() }
    }

    pub(super) fn is_active(&self) -> bool {
        self.status.is_running() || matches!(self.start, Start::InProgress | Start::Cancelled)
    }

    pub(super) fn has_other_image(&self, container: &Container) -> bool {
        self.image.as_ref().is_some_and(|image| *image != container.image)
    }

    /// Whether an amount has changed that its `resizePolicy` says it cannot take while it runs.
    fn must_restart_to_resize(&self, container: &Container) -> bool {
        let (old, new) = (&self.resources, &container.resources);
        let strict = container.resize_policy.iter().filter(|policy| policy.restart_policy == "RestartContainer");
        let mut names = strict.map(|policy| &policy.resource_name);
        self.status.is_running()
            && names.any(|it| old.limits.get(it) != new.limits.get(it) || old.requests.get(it) != new.requests.get(it))
    }

    pub(super) fn retry_at(&self) -> Option<Timestamp> {
        if let Start::Failed { retry_at } = self.start { Some(retry_at) } else { None }
    }
}

impl PodState {
    /// Like [`new`](Self::new), for real containers: those that the statuses call running ended with the cluster that
    /// started them. That was no fault of theirs, so they do not back off.
    pub fn recovered(spec: &PodSpec, mut statuses: Vec<ContainerStatus>, now: Timestamp) -> Self {
        for (index, status) in statuses.iter_mut().enumerate().filter(|(_, status)| status.is_running()) {
            status.terminate(137, "the cluster stopped", now);
            if is_restarted(spec, index, true) {
                start_again(status, "ContainerCreating");
            }
        }
        Self::new(spec, statuses, now)
    }

    /// For a Pod whose sandbox has been lost. As upstream, its init containers run again, since what they prepared may
    /// have been in the sandbox's network or in its memory.
    pub fn initialize_again(&mut self, spec: &PodSpec) {
        let mut main = self.containers.iter().skip(spec.init_containers.len()).take(spec.containers.len());
        let will_start = spec.restart_policy != "Never" || main.any(|state| !state.status.has_ever_started());
        if self.is_stopping() || !will_start {
            return;
        }
        self.initialized = 0;
        for (index, state) in self.containers.iter_mut().enumerate() {
            if must_complete(spec, index) && state.status.exit_code().is_some() {
                start_again(&mut state.status, spec.creating_reason());
            }
        }
    }

    /// Takes in the changes that a Pod's containers allow: a new ephemeral container, a new image, and a resize.
    pub(super) fn follow_spec(&mut self, spec: &PodSpec, now: Timestamp) {
        let containers = spec.all_containers().chain(&spec.ephemeral_containers);
        for (index, container) in containers.enumerate() {
            let Some(state) = self.containers.get_mut(index) else {
                self.containers.push(ContainerState::waiting(spec, container));
                continue;
            };
            if !(state.has_other_image(container) || state.must_restart_to_resize(container)) || self.kill_at.is_some()
            {
                continue;
            }
            if !state.is_active() {
                // The old image's failures say nothing about the new one.
                (state.image, state.start, state.failed_starts) = (None, Start::None, 0);
                if state.status.waiting_for().0 == BACKING_OFF {
                    state.status.wait("ContainerCreating", "");
                }
            } else if state.status.is_running() && !state.run.is_outdated {
                state.run.is_outdated = true;
                if state.run.kill_at.is_none() {
                    let stop_at = plus_seconds(now, OUTDATED_SECONDS);
                    (state.run.stop_at, state.run.kill_at) =
                        (Some(stop_at), Some(plus_seconds(stop_at, grace_seconds(spec))));
                }
                self.warn("Killing", format!("Container {} definition changed, will be restarted", container.name));
            }
        }
    }

    pub(super) fn record_refusal(&mut self, index: usize, waiting: &ContainerStateWaiting) {
        let state = &mut self.containers[index];
        state.cannot_start = true;
        state.status.wait(&waiting.reason, &waiting.message);
    }

    /// The status stays as it is, so that a start that takes milliseconds costs no write.
    pub(super) fn record_starting(&mut self, spec: &PodSpec, index: usize) {
        let (container, state) = (container_at(spec, index), &mut self.containers[index]);
        (state.start, state.image) = (Start::InProgress, Some(container.image.clone()));
        state.resources = container.resources.clone();
    }

    pub(super) fn record_failed_start(&mut self, index: usize, waiting: &ContainerStateWaiting, now: Timestamp) {
        let state = &mut self.containers[index];
        if take(&mut state.start) == Start::InProgress {
            let seconds = 2_i64.saturating_pow(state.failed_starts).min(MAX_RETRY_SECONDS);
            state.failed_starts = state.failed_starts.saturating_add(1);
            state.start = Start::Failed { retry_at: plus_seconds(now, seconds) };
            state.status.wait(&waiting.reason, &waiting.message);
        }
    }

    /// `error` says why its command could not be run.
    pub(super) fn record_created(
        &mut self,
        spec: &PodSpec,
        index: usize,
        created: Created,
        error: Option<String>,
        now: Timestamp,
    ) {
        let (name, state) = (&container_at(spec, index).name, &mut self.containers[index]);
        (state.start, state.failed_starts) = (Start::None, 0);
        (state.status.container_id, state.status.image_id) = (created.container_id, created.image_id);
        state.status.user = created.user;
        state.status.image = state.image.clone().unwrap_or_default();
        self.warn("Created", format!("Created container: {name}"));
        let Some(error) = error else {
            self.warn("Started", format!("Started container {name}"));
            return self.record_start(spec, index, now);
        };
        self.warn("Failed", format!("Error: {error}"));
        let state = &mut self.containers[index];
        state.status.start(now);
        state.run.exit_reason = Some("StartError");
        self.record_exit(spec, index, 128, &error, now);
    }
}

/// Makes a container that has ended wait for another run, with no back-off.
pub(super) fn start_again(status: &mut ContainerStatus, reason: &str) {
    status.last_state = take(&mut status.state);
    status.wait(reason, "");
}
