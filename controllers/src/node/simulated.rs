//! How a simulated Pod's containers behave. By default they start at once and are ready, or in a Pod that is to run
//! once, complete. Annotations on the Pod make them slow, unready or failing.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use kicksled_model::views::{Container, Pod};

use super::{ContainerStatus, Containers};

pub(super) const NOTHING_RAN: &str = "simulated: nothing ran";
pub(super) const CONFIG_ERROR: &str = "CreateContainerConfigError";

/// The reason and the message of a chart's test that was only simulated. To pass it would be a lie.
pub(crate) const TEST_DID_NOT_RUN: (&str, &str) = (
    "TestDidNotRun",
    "This test is simulated, so nothing ran; to script its result, give its Pod the annotation kicksled/exit-code",
);

/// What a Pod's annotations ask for.
#[derive(Default)]
pub(super) struct Script {
    start_delay: Option<SignedDuration>,
    run_for: Option<SignedDuration>,
    exit_code: Option<u8>,
    ready: Option<bool>,
    /// The annotations that could not be read, and are passed over.
    pub mistakes: Vec<String>,
}

impl Script {
    pub(super) fn has_exit_code(&self) -> bool {
        self.exit_code.is_some()
    }

    pub(super) fn of(annotations: &BTreeMap<String, String>) -> Self {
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
                script.mistakes.push(format!("The annotation {key} is ignored, since it is not {wanted}"));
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

pub(super) struct Simulation<'a> {
    pub pod: &'a Pod,
    pub script: &'a Script,
    pub missing_images: &'a [String],
    /// Why a container's environment cannot be made, by its name.
    pub config_errors: BTreeMap<&'a str, String>,
    pub now: Timestamp,
}

impl Simulation<'_> {
    /// Brings the containers up to now, and says when they will next change.
    pub(super) fn advance(&self, containers: &mut Containers) -> Option<Timestamp> {
        let spec = &self.pod.spec;
        for (container, status) in spec.init_containers.iter().zip(&mut containers.init) {
            if status.exit_code().is_none() {
                self.pull(container, status)?;
                if status.running_since().is_none() {
                    self.start(status)?;
                }
                if !container.is_sidecar() {
                    status.exit(0, NOTHING_RAN, "Never", self.now);
                }
                (status.started, status.ready) = (container.is_sidecar(), true);
            }
        }
        let main = spec.containers.iter().zip(&mut containers.main);
        let next = main.filter_map(|(container, status)| self.run(container, status)).min();
        if containers.main.iter().all(|status| status.exit_code().is_some()) {
            stop(containers, 0, self.now);
        }
        next
    }

    /// Brings one main container up to now, and says when it will next change.
    fn run(&self, container: &Container, status: &mut ContainerStatus) -> Option<Timestamp> {
        let (script, now, policy) = (self.script, self.now, &*self.pod.spec.restart_policy);
        if status.exit_code().is_some() {
            return None;
        }
        self.pull(container, status)?;
        if status.running_since().is_none() {
            let placed = placed_at(self.pod, now);
            let first = script.start_delay.filter(|_| !status.has_ever_started()).map(|delay| after(placed, delay));
            if let Some(due) = status.retry_at().or(first).filter(|due| now < *due) {
                return Some(due);
            }
            self.start(status)?;
        }
        (status.started, status.ready) = (true, script.ready.unwrap_or(true));
        let end = match script.run_for {
            Some(length) => after(status.running_since()?, length),
            None if script.exit_code.is_some() || policy != "Always" => now,
            None => return None,
        };
        if now < end {
            return Some(end);
        }
        status.exit(script.exit_code.unwrap_or(0).into(), NOTHING_RAN, policy, now);
        status.retry_at()
    }

    /// `None` if the container must wait for a ConfigMap or a Secret.
    fn start(&self, status: &mut ContainerStatus) -> Option<()> {
        let error = self.config_errors.get(&*status.name);
        match error {
            Some(error) => status.wait(CONFIG_ERROR, error),
            None => status.start(self.now),
        }
        error.is_none().then_some(())
    }

    /// `None` if the container must wait for its image.
    fn pull(&self, container: &Container, status: &mut ContainerStatus) -> Option<()> {
        let Some(pattern) = self.missing_images.iter().find(|pattern| matches(pattern, &container.image)) else {
            return Some(());
        };
        let message = format!("cannot pull {:?}, since it matches --missing-image {pattern}", container.image);
        status.wait("ImagePullBackOff", &message);
        None
    }
}

/// Ends whatever has not ended, with this code. What never ran counts as killed.
pub(super) fn stop(containers: &mut Containers, code: i32, now: Timestamp) {
    for status in containers.unfinished() {
        status.exit(if status.running_since().is_some() { code } else { 137 }, NOTHING_RAN, "Never", now);
    }
}

/// When the kubelet first reported on the Pod, which is now if it has yet to.
pub(super) fn placed_at(pod: &Pod, now: Timestamp) -> Timestamp {
    pod.status.start_time.as_ref().and_then(|time| time.parse().ok()).unwrap_or(now)
}

/// A status keeps whole seconds, so counting from the next one makes a wait no shorter than was asked for.
pub(super) fn after(start: Timestamp, length: SignedDuration) -> Timestamp {
    let start = Timestamp::from_second(start.as_second() + i64::from(!length.is_zero()));
    start.and_then(|start| start.checked_add(length)).unwrap_or(Timestamp::MAX)
}

/// In a pattern, `*` stands for any text and `?` for any one character.
fn matches(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatch::new(pattern).matches(text)
}
