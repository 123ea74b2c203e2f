//! The life of a Pod's containers, written once for every runtime.
//!
//! ```text
//! waiting --start--> running --exit--> terminated
//!    ^                  |
//!    +--- back-off -----+   if its restart policy says so
//! ```
//!
//! [`next_actions`] decides, a [`Runtime`] does as it is told, and a [`PodState`] records what came of it. [`sync`]
//! joins the three. A container is named by its index, with the init containers first and the ephemeral ones last. The
//! scripts in `testscripts/` walk through the rules.

mod actions;
mod prober;
mod runtime;
mod starts;
mod state;

use jiff::{SignedDuration, Timestamp};
use kicksled_model::api::{Pod, PodSpec};

pub use self::actions::{Action, Next, next_actions};
pub use self::runtime::{CONFIG_ERROR, Created, Event, Handler, ProbeKind, Runtime, Signal};
use self::starts::Start;
use self::state::container_at;
pub(super) use self::state::{BACKING_OFF, EVICTED};
pub use self::state::{PodState, Warning};
use super::simulated::after;

/// When a Pod is stopped for having run for its `activeDeadlineSeconds`.
pub fn active_deadline(pod: &Pod, now: Timestamp) -> Option<Timestamp> {
    let length = SignedDuration::from_secs(pod.spec.active_deadline_seconds?);
    Some(after(pod.status.start_time.unwrap_or(now), length))
}

/// Takes in what the runtime has seen, and does all that is due. Returns the time at which more is due. It must also
/// be called when the runtime has an event, or when a container that could not start may now be able to.
pub fn sync<R: Runtime>(spec: &PodSpec, state: &mut PodState, runtime: &mut R, now: Timestamp) -> Option<Timestamp> {
    state.containers.iter_mut().for_each(|container| container.cannot_start = false);
    loop {
        while let Some((index, event)) = runtime.poll() {
            state.observe(spec, index, event, now);
        }
        if R::RUNS_IMAGES {
            state.follow_spec(spec, now);
        }
        let Next { actions, due_at } = next_actions(spec, state, now);
        if actions.is_empty() {
            return due_at;
        }
        for (index, action) in actions {
            if R::RUNS_IMAGES && matches!(action, Action::Run(Handler::PreStop) | Action::Signal(_)) {
                state.warn("Killing", format!("Stopping container {}", container_at(spec, index).name));
            }
            match action {
                Action::Start => match runtime.start(index) {
                    Ok(()) if R::RUNS_IMAGES => state.record_starting(spec, index),
                    Ok(()) => state.record_start(spec, index, now),
                    Err(waiting) => state.record_refusal(index, &waiting),
                },
                Action::CancelStart => {
                    state.containers[index].start = Start::Cancelled;
                    runtime.cancel_start(index);
                }
                Action::Run(handler) => {
                    state.record_run(index, handler);
                    runtime.run(index, handler);
                }
                Action::Signal(signal) => {
                    state.containers[index].run.last_signal = Some((signal, now));
                    runtime.signal(index, signal);
                }
                Action::Abandon => {
                    state.containers[index].status.terminate(137, "it was not running when its Pod ended", now);
                }
            }
        }
    }
}
