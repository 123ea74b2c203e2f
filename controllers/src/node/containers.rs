//! The life of a container, which is the same whether it is simulated or real:
//!
//! ```text
//! waiting --start--> running --exit--> terminated
//!    ^                  |
//!    +--- back-off -----+   if its restart policy says so
//! ```
//!
//! All that there is to remember is in the Pod's status, so a cluster that restarts carries on from there.

use jiff::{SignedDuration, Timestamp};
use kicksled_model::time;
use kicksled_model::views::{Container, Pod};
use serde::{Deserialize, Serialize};

use crate::Entry;

pub(super) const BACKING_OFF: &str = "CrashLoopBackOff";
/// In the message, what comes before the length of the back-off. A status has no other place for that.
const PAUSE: &str = "is restarted after ";
const MAX_BACK_OFF: SignedDuration = SignedDuration::from_mins(5);
/// A container that has run for this long is restarted as promptly as the first time.
const GOOD_RUN: SignedDuration = SignedDuration::from_mins(10);

/// One for each container of a Pod's spec, in the same order.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Containers {
    #[serde(rename = "initContainerStatuses")]
    pub init: Vec<ContainerStatus>,
    #[serde(rename = "containerStatuses")]
    pub main: Vec<ContainerStatus>,
}

/// One container's entry in its Pod's status.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub ready: bool,
    /// Running, and past its startup probe.
    pub started: bool,
    restart_count: i32,
    state: State,
    last_state: State,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<Waiting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    running: Option<Running>,
    #[serde(skip_serializing_if = "Option::is_none")]
    terminated: Option<Terminated>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Waiting {
    reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Running {
    started_at: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terminated {
    exit_code: i32,
    reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    started_at: Option<String>,
    finished_at: Option<String>,
}

impl Containers {
    /// As the Pod's status has them. One that it does not mention has yet to start.
    pub fn of(entry: &Entry, pod: &Pod) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Stored {
            status: Containers,
        }
        let Containers { init, main } = entry.value.view::<Stored>().status;
        let reason = if pod.spec.init_containers.is_empty() { "ContainerCreating" } else { "PodInitializing" };
        let align = |containers: &[Container], known: Vec<ContainerStatus>| {
            let mut known = known.into_iter();
            let status_of = |container: &Container| {
                let known = known.next().filter(|status| status.name == container.name);
                known.unwrap_or_else(|| ContainerStatus::new(&container.name, reason))
            };
            containers.iter().map(status_of).collect()
        };
        Self { init: align(&pod.spec.init_containers, init), main: align(&pod.spec.containers, main) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init.iter().chain(&self.main)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut ContainerStatus> {
        self.init.iter_mut().chain(&mut self.main)
    }

    /// Those that have not ended for good.
    pub(super) fn unfinished(&mut self) -> impl Iterator<Item = &mut ContainerStatus> {
        self.iter_mut().filter(|status| status.exit_code().is_none())
    }
}

impl ContainerStatus {
    pub(super) fn new(name: &str, reason: &str) -> Self {
        let mut status = Self { name: name.to_owned(), ..Self::default() };
        status.wait(reason, "");
        status
    }

    pub fn wait(&mut self, reason: &str, message: &str) {
        let waiting = Waiting { reason: reason.to_owned(), message: message.to_owned() };
        self.enter(State { waiting: Some(waiting), ..State::default() });
    }

    pub fn start(&mut self, now: Timestamp) {
        self.restart_count = self.restart_count.saturating_add(self.has_ended_before().into());
        self.enter(State { running: Some(Running { started_at: Some(time::seconds(now)) }), ..State::default() });
    }

    /// `policy` is `Always`, `OnFailure` or `Never`.
    pub fn exit(&mut self, exit_code: i32, message: &str, policy: &str, now: Timestamp) {
        let terminated = Terminated {
            exit_code,
            reason: if exit_code == 0 { "Completed" } else { "Error" }.to_owned(),
            message: message.to_owned(),
            started_at: Some(time::seconds(self.running_since().unwrap_or(now))),
            finished_at: Some(time::seconds(now)),
        };
        let ended = State { terminated: Some(terminated), ..State::default() };
        if policy == "Always" || (policy == "OnFailure" && exit_code != 0) {
            let pause = self.next_pause(now).as_secs();
            self.last_state = ended;
            self.wait(BACKING_OFF, &format!("it exited with {exit_code}, and {PAUSE}{pause}s"));
        } else {
            self.enter(ended);
        }
    }

    fn enter(&mut self, state: State) {
        (self.state, self.ready, self.started) = (state, false, false);
    }

    /// A second at first, and then twice the pause that came before the run that is ending.
    fn next_pause(&self, now: Timestamp) -> SignedDuration {
        let started = self.running_since().filter(|started| now.duration_since(*started) < GOOD_RUN);
        let ended_before = self.last_state.terminated.as_ref().and_then(|last| parse(&last.finished_at));
        let last = started.zip(ended_before).map_or(0, |(started, ended)| started.duration_since(ended).as_secs());
        // A pause may have been drawn out, by a cluster that was stopped meanwhile.
        let doublings =
            last.checked_ilog2().map_or(0, |log| log + 1).min(self.restart_count.clamp(0, 16).unsigned_abs());
        SignedDuration::from_secs(1 << doublings).min(MAX_BACK_OFF)
    }

    /// The end of its back-off, if it is in one.
    pub fn retry_at(&self) -> Option<Timestamp> {
        let (BACKING_OFF, message) = self.waiting_for() else { return None };
        let pause: SignedDuration = message.split_once(PAUSE)?.1.parse().ok()?;
        parse(&self.last_state.terminated.as_ref()?.finished_at)?.checked_add(pause).ok()
    }

    /// The reason and the message; empty unless it is waiting.
    pub fn waiting_for(&self) -> (&str, &str) {
        self.state.waiting.as_ref().map_or(("", ""), |waiting| (&waiting.reason, &waiting.message))
    }

    pub fn running_since(&self) -> Option<Timestamp> {
        parse(&self.state.running.as_ref()?.started_at)
    }

    /// `None` unless it has ended for good.
    pub fn exit_code(&self) -> Option<i32> {
        self.state.terminated.as_ref().map(|terminated| terminated.exit_code)
    }

    /// Whether it has exited, and been or will be restarted.
    pub fn has_ended_before(&self) -> bool {
        self.last_state.terminated.is_some()
    }

    pub fn has_ever_started(&self) -> bool {
        self.state.waiting.is_none() || self.has_ended_before()
    }
}

fn parse(time: &Option<String>) -> Option<Timestamp> {
    time.as_ref()?.parse().ok()
}
