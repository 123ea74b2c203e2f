//! What to do next for a Pod, as a pure function of its spec, its observed state and the time.

use jiff::Timestamp;
use kicksled_model::api::PodSpec;

use super::prober::plus_seconds;
use super::runtime::{Handler, ProbeKind, Signal};
use super::starts::Start;
use super::state::{Hook, PodState, Run};

/// As upstream, SIGKILL follows SIGTERM no sooner than this, even if the grace period has been used up.
const MIN_GRACE_SECONDS: i64 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Start,
    CancelStart,
    Run(Handler),
    Signal(Signal),
    /// Reports a waiting container as terminated, because its Pod has ended.
    Abandon,
}

#[derive(Default)]
pub struct Next {
    /// Each with the index of its container.
    pub actions: Vec<(usize, Action)>,
    /// When more is due, even if nothing happens meanwhile.
    pub due_at: Option<Timestamp>,
}

pub fn next_actions(spec: &PodSpec, observed: &PodState, now: Timestamp) -> Next {
    let (mut actions, mut clock) = (Vec::new(), Clock { now, due_at: None });
    let last_running = observed.containers.iter().rposition(|container| container.is_active());
    let is_initialized = observed.initialized == spec.init_containers.len();
    // As upstream, a postStart hook holds up the containers after its own.
    let mut awaits_hook = false;
    let first_ephemeral = spec.init_containers.len() + spec.containers.len();
    let containers = spec.all_containers().chain(&spec.ephemeral_containers);

    for (index, (container, state)) in containers.zip(&observed.containers).enumerate() {
        let (status, run) = (&state.status, &state.run);
        let mut act = |action| actions.push((index, action));
        if status.is_running() {
            let own_kill_at = run.kill_at.filter(|_| run.stop_at.is_none_or(|time| clock.has_reached(time)));
            let kill_at = observed.kill_at.into_iter().chain(own_kill_at).min();
            if let Some(kill_at) = kill_at {
                // Sidecars stop last, in the reverse of their order, so that each outlives whatever relies on it.
                let is_needed = container.is_sidecar() && observed.kill_at.is_some() && last_running > Some(index);
                next_to_stop(run, kill_at, is_needed, &mut clock).into_iter().for_each(&mut act);
            } else if run.post_start == Hook::Pending {
                act(Action::Run(Handler::PostStart));
            }
            awaits_hook |= run.post_start != Hook::Done;
            // A container that is stopping may still serve, so its readiness probe goes on.
            let probes: &[_] = match (status.started == Some(true), kill_at) {
                (true, None) => &[ProbeKind::Liveness, ProbeKind::Readiness],
                (true, Some(_)) => &[ProbeKind::Readiness],
                (false, None) if run.post_start == Hook::Done => &[ProbeKind::Startup],
                (false, _) => &[],
            };
            for &kind in probes {
                if run.probers[kind as usize].due_at.is_some_and(|due| clock.has_reached(due)) {
                    act(Action::Run(Handler::Probe(kind)));
                }
            }
        } else if state.is_active() {
            if state.start == Start::InProgress && (observed.kill_at.is_some() || state.has_other_image(container)) {
                act(Action::CancelStart);
            }
            awaits_hook |= container.lifecycle.post_start.is_some();
        } else if status.exit_code().is_some() || observed.has_failed_to_initialize {
            // As upstream, the containers after a failed init container are shown as waiting for ever.
        } else if observed.kill_at.is_some() {
            if last_running.is_none() {
                act(Action::Abandon);
            }
        } else if (index >= first_ephemeral || ((is_initialized || index <= observed.initialized) && !awaits_hook))
            && !state.cannot_start
            && state.restart_at().max(state.retry_at()).is_none_or(|due| clock.has_reached(due))
        {
            act(Action::Start);
            awaits_hook |= container.lifecycle.post_start.is_some();
        }
    }
    Next { actions, due_at: clock.due_at }
}

/// The preStop hook, then SIGTERM, then SIGKILL. SIGTERM waits for the hook, and for as long as another container needs
/// this one, but not beyond the grace period.
fn next_to_stop(run: &Run, kill_at: Timestamp, is_needed: bool, clock: &mut Clock) -> Option<Action> {
    match run.last_signal {
        Some((Signal::Kill, _)) => None,
        Some((Signal::Terminate, at)) => {
            clock.has_reached(kill_at.max(plus_seconds(at, MIN_GRACE_SECONDS))).then_some(Action::Signal(Signal::Kill))
        }
        None if clock.has_reached(kill_at) => Some(Action::Signal(Signal::Terminate)),
        None if run.pre_stop == Hook::Pending => Some(Action::Run(Handler::PreStop)),
        None => (run.pre_stop == Hook::Done && !is_needed).then_some(Action::Signal(Signal::Terminate)),
    }
}

/// Remembers the earliest future time that it was asked about.
struct Clock {
    now: Timestamp,
    due_at: Option<Timestamp>,
}

impl Clock {
    fn has_reached(&mut self, time: Timestamp) -> bool {
        if self.now < time {
            self.due_at = Some(self.due_at.map_or(time, |earlier| earlier.min(time)));
        }
        self.now >= time
    }
}
