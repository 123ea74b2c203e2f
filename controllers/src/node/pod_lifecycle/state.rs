//! What has been observed of a Pod's containers. All that must outlive the cluster is in their statuses, so a simulated
//! Pod needs no memory between two plans, and a cluster that restarts carries on from there.

use std::mem::take;

use jiff::{SignedDuration, Timestamp};
use kicksled_model::api::{Container, ContainerStatus, PodSpec, ResourceRequirements};

use super::prober::{Prober, plus_seconds};
use super::runtime::{Event, Handler, ProbeKind, Signal};
use super::starts::{Start, start_again};

pub(crate) const BACKING_OFF: &str = "CrashLoopBackOff";
/// The reason of the Event that says why a Pod is being evicted, and then of its failure.
pub(crate) const EVICTED: &str = "Evicted";
const MAX_BACK_OFF_SECONDS: i64 = 300;
/// A container that has run for this long is restarted as promptly as the first time.
const BACK_OFF_RESET: SignedDuration = SignedDuration::from_mins(10);
/// A simulated Pod has only its status, which has no field for the back-off. So where a run has no ID of its own,
/// `lastState` has this in its place, followed by the seconds.
const BACK_OFF_ID: &str = "back-off://";
const MAX_WARNINGS: usize = 32;

/// The reason and the message of an Event. Its reason tells whether it is Normal or a Warning.
pub type Warning = (&'static str, String);

#[derive(Default)]
pub struct PodState {
    pub(super) containers: Vec<ContainerState>,
    /// How many init containers have completed or, if they are sidecars, started.
    pub(super) initialized: usize,
    pub(super) has_failed_to_initialize: bool,
    /// The end of the grace period, once the whole Pod is stopping.
    pub(super) kill_at: Option<Timestamp>,
    /// The latest, without repeats.
    pub warnings: Vec<Warning>,
}

#[derive(Default)]
pub(super) struct ContainerState {
    pub status: ContainerStatus,
    /// Whether the runtime has refused to start it during this sync.
    pub cannot_start: bool,
    pub start: Start,
    /// How many starts in a row have ended with no container.
    pub failed_starts: u32,
    /// What its latest start was given, if the runtime runs images.
    pub image: Option<String>,
    pub resources: ResourceRequirements,
    /// The seconds of back-off that followed its last run, unless only its status knows them.
    pub back_off: Option<i64>,
    pub run: Run,
}

/// One run of a container, from its start to its exit.
#[derive(Default)]
pub(super) struct Run {
    pub post_start: Hook,
    pub pre_stop: Hook,
    /// By [`ProbeKind`].
    pub probers: [Prober; 3],
    /// The end of the grace period, once this container alone is stopping, as when a probe or a hook has failed.
    pub kill_at: Option<Timestamp>,
    /// The start of that grace period, unless it starts at once.
    pub stop_at: Option<Timestamp>,
    has_failed_probe: bool,
    /// Whether it is being stopped because its spec has changed.
    pub is_outdated: bool,
    /// If its exit code does not say all.
    pub exit_reason: Option<&'static str>,
    pub last_signal: Option<(Signal, Timestamp)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Hook {
    Pending,
    Running,
    /// Also if the container has no such hook.
    #[default]
    Done,
}

impl PodState {
    pub fn new(spec: &PodSpec, statuses: Vec<ContainerStatus>, now: Timestamp) -> Self {
        let containers = statuses.into_iter().map(|status| ContainerState { status, ..ContainerState::default() });
        let mut state = Self { containers: containers.collect(), ..Self::default() };
        state.advance(spec, now);
        state
    }

    pub fn statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.containers.iter().map(|container| &container.status)
    }

    pub fn into_statuses(self) -> Vec<ContainerStatus> {
        self.containers.into_iter().map(|container| container.status).collect()
    }

    /// Begins to stop the Pod. A grace period can be shortened later, but not extended.
    pub fn stop(&mut self, grace_seconds: i64, now: Timestamp) {
        self.kill_at = Some(plus_seconds(now, grace_seconds).min(self.kill_at.unwrap_or(Timestamp::MAX)));
    }

    pub fn is_stopping(&self) -> bool {
        self.kill_at.is_some()
    }

    /// Whether the runtime refused to start some container at the last sync.
    pub fn is_blocked(&self) -> bool {
        self.containers.iter().any(|container| container.cannot_start)
    }

    /// Whether any container runs, or is being started.
    pub fn is_active(&self) -> bool {
        self.containers.iter().any(ContainerState::is_active)
    }

    pub(super) fn record_start(&mut self, spec: &PodSpec, index: usize, now: Timestamp) {
        let (container, state) = (container_at(spec, index), &mut self.containers[index]);
        let hook = |exists| if exists { Hook::Pending } else { Hook::Done };
        let kinds = [ProbeKind::Startup, ProbeKind::Liveness, ProbeKind::Readiness];
        state.status.start(now);
        state.run = Run {
            post_start: hook(container.lifecycle.post_start.is_some()),
            pre_stop: hook(container.lifecycle.pre_stop.is_some()),
            probers: kinds.map(|kind| Prober::new(kind, container, now)),
            ..Run::default()
        };
        if state.run.post_start == Hook::Done && container.startup_probe.is_none() {
            self.mark_started(spec, index, now);
        }
    }

    pub(super) fn record_run(&mut self, index: usize, handler: Handler) {
        let run = &mut self.containers[index].run;
        match handler {
            Handler::PostStart => run.post_start = Hook::Running,
            Handler::PreStop => run.pre_stop = Hook::Running,
            Handler::Probe(kind) => run.probers[kind as usize].due_at = None,
        }
    }

    pub(super) fn observe(&mut self, spec: &PodSpec, index: usize, event: Event, now: Timestamp) {
        let (container, run) = (container_at(spec, index), &mut self.containers[index].run);
        let name = &container.name;
        match event {
            Event::Progress(message) => self.containers[index].status.wait(spec.creating_reason(), &message),
            Event::Started(created) => self.record_created(spec, index, created, None, now),
            Event::StartError(created, why) => self.record_created(spec, index, created, Some(why), now),
            Event::NotStarted(waiting) => self.record_failed_start(index, &waiting, now),
            Event::SandboxLost => self.initialize_again(spec),
            Event::Evicted(_) if self.kill_at.is_some() => {}
            Event::Evicted(why) => {
                self.stop(0, now);
                self.warn(EVICTED, why);
            }
            Event::Notice((reason, message)) => self.warn(reason, message),
            Event::OutOfMemory => run.exit_reason = Some("OOMKilled"),
            Event::Exited { code, message } => self.record_exit(spec, index, code, &message, now),
            Event::Finished(Handler::Probe(kind), result) => self.record_probe(spec, index, kind, result, now),
            Event::Finished(Handler::PostStart, Ok(())) => {
                run.post_start = Hook::Done;
                if container.startup_probe.is_none() {
                    self.mark_started(spec, index, now);
                }
            }
            Event::Finished(Handler::PostStart, Err(why)) => {
                (run.post_start, run.kill_at) = (Hook::Done, Some(plus_seconds(now, grace_seconds(spec))));
                self.warn("FailedPostStartHook", format!("The postStart hook of {name} failed: {why}"));
            }
            Event::Finished(Handler::PreStop, result) => {
                run.pre_stop = Hook::Done;
                if let Err(why) = result {
                    self.warn("FailedPreStopHook", format!("The preStop hook of {name} failed: {why}"));
                }
            }
        }
    }

    fn record_probe(
        &mut self,
        spec: &PodSpec,
        index: usize,
        kind: ProbeKind,
        result: Result<(), String>,
        now: Timestamp,
    ) {
        let (container, ContainerState { status, run, .. }) = (container_at(spec, index), &mut self.containers[index]);
        let (Some(probe), prober, name) = (kind.of(container), &mut run.probers[kind as usize], &container.name) else {
            return;
        };
        let is_decided = prober.record(probe, result.is_ok(), now);
        if is_decided && kind == ProbeKind::Readiness {
            status.ready = result.is_ok();
        }
        match (kind, result) {
            (ProbeKind::Startup, Ok(())) => self.mark_started(spec, index, now),
            (ProbeKind::Readiness, Err(why)) if !prober.is_early(probe) => {
                self.warn("Unhealthy", format!("Readiness probe failed: container {name}: {why}"));
            }
            (ProbeKind::Startup | ProbeKind::Liveness, Err(why)) if is_decided && self.kill_at.is_none() => {
                let grace = probe.termination_grace_period_seconds.unwrap_or(grace_seconds(spec));
                (run.kill_at, run.has_failed_probe) = (Some(plus_seconds(now, grace)), true);
                self.warn("Unhealthy", format!("{kind:?} probe failed: container {name} is stopped: {why}"));
            }
            _ => {}
        }
    }

    fn mark_started(&mut self, spec: &PodSpec, index: usize, now: Timestamp) {
        let status = &mut self.containers[index].status;
        let serves = !(must_complete(spec, index) || is_ephemeral(spec, index));
        (status.started, status.ready) = (Some(true), serves && container_at(spec, index).readiness_probe.is_none());
        self.advance(spec, now);
    }

    pub(super) fn record_exit(&mut self, spec: &PodSpec, index: usize, code: i32, message: &str, now: Timestamp) {
        let last_back_off = self.containers[index].back_off_seconds();
        let ContainerState { status, run, image, back_off, .. } = &mut self.containers[index];
        // As upstream, a failed probe counts as a failure whatever the exit code is, but a failed hook does not.
        let run = take(run);
        let has_failed = run.has_failed_probe || code != 0;
        let has_run_long = status.running_since().is_some_and(|since| now.duration_since(since) >= BACK_OFF_RESET);
        let seconds = if has_run_long { 1 } else { (2 * last_back_off).clamp(1, MAX_BACK_OFF_SECONDS) };
        let backs_off = self.kill_at.is_none() && !run.is_outdated && is_restarted(spec, index, has_failed);
        let id =
            if backs_off && image.is_none() { format!("{BACK_OFF_ID}{seconds}") } else { status.container_id.clone() };
        let terminated = status.terminate(code, message, now);
        terminated.container_id = id;
        if let Some(reason) = run.exit_reason {
            terminated.reason = reason.into();
        }
        if backs_off {
            *back_off = Some(seconds);
            status.last_state = take(&mut status.state);
            let name = &status.name;
            let message = format!("back-off {seconds}s restarting failed container={name}, which exited with {code}");
            status.wait(BACKING_OFF, &message);
        } else if self.kill_at.is_none() && run.is_outdated {
            // As upstream, whatever its restart policy is.
            start_again(status, "ContainerCreating");
        } else {
            status.ready = code == 0 && must_complete(spec, index);
        }
        self.advance(spec, now);
    }

    /// Moves past the init containers that are done, and stops the Pod once only sidecars are left to run.
    fn advance(&mut self, spec: &PodSpec, now: Timestamp) {
        let (init, rest) = self.containers.split_at(spec.init_containers.len());
        let mut main = rest.iter().take(spec.containers.len());
        let mut has_failed = false;
        for (container, state) in spec.init_containers.iter().zip(init).skip(self.initialized) {
            let (is_sidecar, code) = (container.is_sidecar(), state.status.exit_code());
            if !(if is_sidecar { state.status.started == Some(true) } else { code == Some(0) }) {
                has_failed = !is_sidecar && code.is_some();
                break;
            }
            self.initialized += 1;
        }
        if !self.is_stopping() && (has_failed || main.all(|state| state.status.exit_code().is_some())) {
            self.has_failed_to_initialize = has_failed;
            self.stop(grace_seconds(spec), now);
        }
    }

    pub(super) fn warn(&mut self, reason: &'static str, message: String) {
        if !self.warnings.iter().any(|(_, known)| *known == message) {
            self.warnings.drain(..self.warnings.len().saturating_sub(MAX_WARNINGS - 1));
            self.warnings.push((reason, message));
        }
    }
}

impl ContainerState {
    /// The end of its back-off, if it is in one.
    pub(super) fn restart_at(&self) -> Option<Timestamp> {
        let last = self.status.last_state.terminated.as_ref().filter(|_| self.status.waiting_for().0 == BACKING_OFF)?;
        Some(plus_seconds(last.finished_at?, self.back_off_seconds()))
    }

    fn back_off_seconds(&self) -> i64 {
        let last = self.status.last_state.terminated.as_ref();
        let written = || last?.container_id.strip_prefix(BACK_OFF_ID)?.parse::<u16>().ok().map(i64::from);
        self.back_off.or_else(written).unwrap_or(0)
    }
}

pub(super) fn is_restarted(spec: &PodSpec, index: usize, has_failed: bool) -> bool {
    match &*spec.restart_policy {
        _ if is_ephemeral(spec, index) => false,
        _ if container_at(spec, index).is_sidecar() => true,
        "Always" => has_failed || !must_complete(spec, index),
        policy => has_failed && policy == "OnFailure",
    }
}

/// Whether it is an init container that must exit before the next one starts.
pub(super) fn must_complete(spec: &PodSpec, index: usize) -> bool {
    spec.init_containers.get(index).is_some_and(|container| !container.is_sidecar())
}

fn is_ephemeral(spec: &PodSpec, index: usize) -> bool {
    index >= spec.init_containers.len() + spec.containers.len()
}

pub(super) fn container_at(spec: &PodSpec, index: usize) -> &Container {
    let mut all = spec.all_containers().chain(&spec.ephemeral_containers);
    all.nth(index).expect("no container is ever removed from a Pod")
}

pub(super) fn grace_seconds(spec: &PodSpec) -> i64 {
    spec.termination_grace_period_seconds.unwrap_or(0)
}
