//! Plays the scripts in `src/node/pod_lifecycle/testscripts` against a runtime that only records what it is told.
//!
//! | Command | What happens, before the Pod is synced |
//! |---|---|
//! | `pod` | a new Pod has the spec in the indented YAML below |
//! | `pod with images` | the same, on a runtime that runs images, whose starts take time |
//! | `started CONTAINER`, `not-started CONTAINER REASON`, `start-error CONTAINER` | its start ends so |
//! | `lose-sandbox` | its runtime finds that its sandbox has gone |
//! | `change` | the Pod's spec becomes the YAML below |
//! | `exit CONTAINER CODE` | its process exits |
//! | `pass CONTAINER HANDLER`, `fail CONTAINER HANDLER` | a hook or a probe that was running ends so |
//! | `wait DURATION` | the clock moves |
//! | `delete SECONDS` | the Pod is deleted, with this grace period |
//! | `restart` | the cluster restarts, and remembers only the statuses |
//!
//! Lines that start with `>` are the expected output. `REWRITE=1 cargo test --test pod_lifecycle` writes them afresh.

use std::collections::VecDeque;
use std::{env, fs};

use jiff::{SignedDuration, Timestamp};
use kicksled_controllers::pod_lifecycle::{Created, Event, Handler, PodState, Runtime, Signal, sync};
use kicksled_model::api::{ContainerStateWaiting, ContainerStatus, Pod};
use kicksled_model::yaml;

#[derive(Default)]
struct FakeRuntime<const RUNS_IMAGES: bool> {
    calls: Vec<(usize, String)>,
    handlers: Vec<(usize, Handler)>,
    events: VecDeque<(usize, Event)>,
}

impl<const RUNS_IMAGES: bool> Runtime for FakeRuntime<RUNS_IMAGES> {
    const RUNS_IMAGES: bool = RUNS_IMAGES;

    fn cancel_start(&mut self, index: usize) {
        self.calls.push((index, "cancel the start of".into()));
    }

    fn start(&mut self, index: usize) -> Result<(), ContainerStateWaiting> {
        self.calls.push((index, "start".into()));
        Ok(())
    }

    fn run(&mut self, index: usize, handler: Handler) {
        self.calls.push((index, format!("run {} in", name_of(handler))));
        self.handlers.push((index, handler));
    }

    fn signal(&mut self, index: usize, signal: Signal) {
        self.calls.push((index, format!("send {signal:?} to")));
    }

    fn poll(&mut self) -> Option<(usize, Event)> {
        self.events.pop_front()
    }
}

fn name_of(handler: Handler) -> String {
    if let Handler::Probe(kind) = handler { format!("{kind:?}") } else { format!("{handler:?}") }
}

fn describe(status: &ContainerStatus) -> String {
    let state = match (status.exit_code(), status.waiting_for()) {
        (Some(code), _) => format!("terminated with {code}"),
        (None, ("", _)) => format!("running and {}", if status.ready { "ready" } else { "not ready" }),
        (None, (reason, _)) => format!("waiting: {reason}"),
    };
    format!("{} is {state}", status.name)
}

#[derive(Default)]
struct Player<const RUNS_IMAGES: bool> {
    pod: Pod,
    state: PodState,
    runtime: FakeRuntime<RUNS_IMAGES>,
    now: Timestamp,
}

impl<const RUNS_IMAGES: bool> Player<RUNS_IMAGES> {
    /// Returns the runtime's calls, the statuses that changed, the new warnings, and when more is due.
    fn execute(&mut self, command: &str, body: &str) -> Option<Vec<String>> {
        let spec = || serde_json::from_value(yaml::parse(body.as_bytes()).ok()?.value).ok();
        if command == "change" {
            self.pod.spec = spec()?;
        } else if command.starts_with("pod") {
            *self = Self::default();
            self.pod.spec = spec()?;
            self.state = PodState::new(&self.pod.spec, self.pod.container_statuses(), self.now);
        }
        let Self { pod: Pod { spec, .. }, state, runtime, now } = self;
        let names = Vec::from_iter(spec.all_containers().chain(&spec.ephemeral_containers).map(|it| &*it.name));
        let index_of = |name| names.iter().position(|known| *known == name);
        let before = Vec::from_iter(state.statuses().map(describe));
        match Vec::from_iter(command.split(' '))[..] {
            ["pod" | "change"] | ["pod", "with", "images"] => {}
            ["started", name] => runtime.events.push_back((index_of(name)?, Event::Started(Created::default()))),
            ["not-started", name, reason] => {
                let waiting = ContainerStateWaiting { reason: reason.into(), message: String::new() };
                runtime.events.push_back((index_of(name)?, Event::NotStarted(waiting)));
            }
            ["lose-sandbox"] => runtime.events.push_back((0, Event::SandboxLost)),
            ["start-error", name] => {
                let event = Event::StartError(Created::default(), "no such command".into());
                runtime.events.push_back((index_of(name)?, event));
            }
            ["exit", name, code] => {
                let event = Event::Exited { code: code.parse().ok()?, message: String::new() };
                runtime.events.push_back((index_of(name)?, event));
            }
            [verb @ ("pass" | "fail"), name, wanted] => {
                let is_it = |&(index, handler): &_| index_of(name) == Some(index) && name_of(handler) == wanted;
                let (index, handler) = runtime.handlers.remove(runtime.handlers.iter().position(is_it)?);
                let result = if verb == "pass" { Ok(()) } else { Err("no answer".into()) };
                runtime.events.push_back((index, Event::Finished(handler, result)));
            }
            ["wait", duration] => *now += duration.parse::<SignedDuration>().ok()?,
            ["delete", seconds] => state.stop(seconds.parse().ok()?, *now),
            ["restart"] => {
                *state = PodState::recovered(spec, state.statuses().cloned().collect(), *now);
                if RUNS_IMAGES {
                    state.initialize_again(spec);
                }
            }
            _ => return None,
        }
        let due_at = sync(spec, state, runtime, *now);
        let calls = runtime.calls.drain(..).map(|(index, call)| format!("{call} {}", names[index]));
        let mut output = Vec::from_iter(calls.chain(state.statuses().map(describe).filter(|it| !before.contains(it))));
        output.extend(state.warnings.drain(..).map(|(reason, message)| format!("Event {reason}: {message}")));
        output.extend(due_at.map(|time| format!("more is due in {:#}", time.duration_since(*now))));
        Some(output)
    }
}

#[test]
fn each_script_gives_the_output_that_it_shows() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/node/pod_lifecycle/testscripts");
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let (script, mut result) = (fs::read_to_string(&path).unwrap(), String::new());
        let (mut plain, mut with_images) = (Player::<false>::default(), Player::<true>::default());
        let mut runs_images = false;
        let mut lines = script.split_inclusive('\n').filter(|line| !line.starts_with('>')).peekable();
        while let Some(line) = lines.next() {
            let body = String::from_iter(std::iter::from_fn(|| lines.next_if(|line| line.starts_with(' '))));
            result.extend([line, &body]);
            if !line.starts_with(['#', '\n']) {
                let command = line.trim();
                if command.starts_with("pod") {
                    runs_images = command == "pod with images";
                }
                let output =
                    if runs_images { with_images.execute(command, &body) } else { plain.execute(command, &body) };
                let output = output.unwrap_or_else(|| panic!("{path:?} cannot {line}"));
                result.extend(output.iter().map(|line| format!("> {line}\n")));
            }
        }
        match env::var_os("REWRITE") {
            Some(_) => fs::write(path, result).unwrap(),
            None => assert!(result == script, "{path:?} now gives:\n{result}"),
        }
    }
}
