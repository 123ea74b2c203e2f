//! The runtime of simulated Pods. By default their containers start at once and are ready or, in a Pod that is to run
//! once, complete. Annotations on the Pod make them slow, unready or failing.

use std::collections::{BTreeMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use kicksled_model::api::{ContainerStateWaiting, ContainerStatus, Lifecycle, Pod, PodSpec};
use wildmatch::WildMatch;

use super::Inputs;
use super::pod_lifecycle::{self, CONFIG_ERROR, Event, Handler, PodState, Runtime, Signal, Warning};
use super::status::Report;

const NOTHING_RAN: &str = "simulated: nothing ran";
pub(super) const IMAGE_MISSING: &str = "ImagePullBackOff";

/// The reason and the message of a chart's test that was only simulated. Reporting it as passed would be wrong.
pub(crate) const TEST_DID_NOT_RUN: (&str, &str) = (
    "TestDidNotRun",
    "This test is simulated, so nothing ran; to script its result, give its Pod the annotation kicksled/exit-code",
);

/// What a Pod's annotations ask for.
#[derive(Default, PartialEq)]
pub(super) struct Script {
    start_delay: Option<SignedDuration>,
    run_for: Option<SignedDuration>,
    pub exit_code: Option<u8>,
    ready: Option<bool>,
}

impl Script {
    /// An annotation that cannot be read is ignored, with a warning.
    pub(super) fn of(annotations: &BTreeMap<String, String>, warnings: &mut Vec<Warning>) -> Self {
        const DURATION: &str = "a duration such as 5s or 1m30s";
        let mut script = Self::default();
        let duration = |text: &str| text.parse().ok().filter(|duration: &SignedDuration| !duration.is_negative());
        for (key, text) in annotations {
            let (is_read, wanted) = match &**key {
                "kicksled/start-delay" => (store(&mut script.start_delay, duration(text)), DURATION),
                "kicksled/run-for" => (store(&mut script.run_for, duration(text)), DURATION),
                "kicksled/exit-code" => (store(&mut script.exit_code, text.parse().ok()), "from 0 to 255"),
                "kicksled/ready" => (store(&mut script.ready, text.parse().ok()), "true or false"),
                _ => continue,
            };
            if !is_read {
                warnings.push(("BadAnnotation", format!("The annotation {key} is ignored, since it is not {wanted}")));
            }
        }
        script
    }
}

/// Says whether there was a value to store.
fn store<T>(field: &mut Option<T>, value: Option<T>) -> bool {
    *field = value;
    field.is_some()
}

/// In a plan nothing runs, so there is nothing to probe, and nowhere to run a hook.
pub(super) fn remove_handlers(spec: &mut PodSpec) {
    for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
        (container.startup_probe, container.liveness_probe, container.readiness_probe) = (None, None, None);
        container.lifecycle = Lifecycle::default();
    }
}

/// It lasts for one plan, since all that it needs to remember is in the Pod's status.
struct SimulatedRuntime<'a> {
    pod: &'a Pod,
    script: &'a Script,
    missing_images: &'a [String],
    /// Why a container's environment cannot be made, by its name.
    config_errors: BTreeMap<&'a str, String>,
    now: Timestamp,
    events: VecDeque<(usize, Event)>,
    /// The times at which a container is to start or exit.
    timers: Vec<Timestamp>,
}

/// Brings the report's containers up to now, and notes when they will next change.
pub(super) fn simulate(
    pod: &Pod,
    script: &Script,
    missing_images: &[String],
    inputs: &Inputs,
    report: &mut Report,
    now: Timestamp,
) {
    let (config_errors, events, timers) = (inputs.config_errors(), VecDeque::new(), Vec::new());
    let mut runtime = SimulatedRuntime { pod, script, missing_images, config_errors, now, events, timers };
    let (spec, is_deleting) = (&pod.spec, pod.metadata.deletion_timestamp.is_some());
    for (index, status) in report.containers.iter_mut().enumerate().filter(|_| !is_deleting) {
        match (status.running_since(), runtime.pull(index)) {
            (Some(since), Ok(())) => runtime.schedule_exit(index, since),
            // Its image has been changed to one that is missing.
            (Some(_), Err(waiting)) => status.wait(&waiting.reason, &waiting.message),
            (None, _) => {}
        }
    }
    let mut state = PodState::new(spec, std::mem::take(&mut report.containers), now);
    if is_deleting {
        state.stop(pod.metadata.deletion_grace_period_seconds.unwrap_or(0), now);
    }
    let due_at = pod_lifecycle::sync(spec, &mut state, &mut runtime, now);
    report.containers = state.into_statuses();
    for status in report.containers.iter_mut().skip(spec.init_containers.len()).filter(|status| status.is_running()) {
        status.ready = script.ready.unwrap_or(true);
    }
    report.changes_at = runtime.timers.into_iter().chain(due_at).min();
}

impl SimulatedRuntime<'_> {
    /// In a pattern, `*` stands for any text and `?` for any one character.
    fn pull(&self, index: usize) -> Result<(), ContainerStateWaiting> {
        let image = self.pod.spec.all_containers().nth(index).map_or("", |container| &container.image);
        self.missing_images.iter().find(|pattern| WildMatch::new(pattern).matches(image)).map_or(Ok(()), |pattern| {
            waiting(IMAGE_MISSING, format!("cannot pull {image:?}, since it matches --missing-image {pattern}"))
        })
    }

    fn schedule_exit(&mut self, index: usize, since: Timestamp) {
        let (script, spec) = (self.script, &self.pod.spec);
        let (end, code) = match (spec.init_containers.get(index), script.run_for) {
            (Some(init), _) if init.is_sidecar() => return,
            (Some(_), _) => (self.now, None),
            (None, Some(length)) => (after(since, length), script.exit_code),
            (None, None) if script.exit_code.is_some() || spec.restart_policy != "Always" => {
                (self.now, script.exit_code)
            }
            (None, None) => return,
        };
        if self.now < end { self.timers.push(end) } else { self.exit(index, code.unwrap_or(0).into()) }
    }

    fn exit(&mut self, index: usize, code: i32) {
        self.events.push_back((index, Event::Exited { code, message: NOTHING_RAN.into() }));
    }
}

impl Runtime for SimulatedRuntime<'_> {
    fn start(&mut self, index: usize) -> Result<(), ContainerStateWaiting> {
        self.pull(index)?;
        let Pod { spec, status, .. } = self.pod;
        let main = index.checked_sub(spec.init_containers.len());
        let is_first = |main| !status.container_statuses.get(main).is_some_and(ContainerStatus::has_ever_started);
        let delay = self.script.start_delay.filter(|_| main.is_some_and(is_first));
        let due = delay.map(|delay| after(status.start_time.unwrap_or(self.now), delay));
        if let Some(due) = due.filter(|due| self.now < *due) {
            self.timers.push(due);
            return waiting(spec.creating_reason(), String::new());
        }
        if let Some(error) = spec.all_containers().nth(index).and_then(|it| self.config_errors.get(&*it.name)) {
            return waiting(CONFIG_ERROR, error.clone());
        }
        self.schedule_exit(index, self.now);
        Ok(())
    }

    fn run(&mut self, index: usize, handler: Handler) {
        self.events.push_back((index, Event::Finished(handler, Ok(()))));
    }

    /// A server stops cleanly, but work is cut short.
    fn signal(&mut self, index: usize, _: Signal) {
        let is_cut_short = self.pod.metadata.deletion_timestamp.is_some() && self.pod.spec.restart_policy != "Always";
        self.exit(index, if is_cut_short { 143 } else { 0 });
    }

    fn poll(&mut self) -> Option<(usize, Event)> {
        self.events.pop_front()
    }
}

fn waiting(reason: &str, message: String) -> Result<(), ContainerStateWaiting> {
    Err(ContainerStateWaiting { reason: reason.into(), message })
}

/// A status keeps whole seconds, so counting from the next one makes a wait no shorter than was asked for.
pub(super) fn after(start: Timestamp, length: SignedDuration) -> Timestamp {
    let start = Timestamp::from_second(start.as_second() + i64::from(!length.is_zero()));
    start.and_then(|start| start.checked_add(length)).unwrap_or(Timestamp::MAX)
}
