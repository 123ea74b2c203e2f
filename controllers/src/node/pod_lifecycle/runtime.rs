//! The boundary between deciding and doing. Every effect on the machine is behind [`Runtime`].

use kicksled_model::api::{Container, ContainerStateWaiting, Probe};

/// The reason of a container whose environment or mounts cannot be made.
pub const CONFIG_ERROR: &str = "CreateContainerConfigError";

/// Runs the containers of one Pod, and decides nothing. No method waits: what takes time ends in an [`Event`].
pub trait Runtime {
    /// An error says what the container is waiting for. It is tried again at the next [`sync`](super::sync).
    fn start(&mut self, index: usize) -> Result<(), ContainerStateWaiting>;

    /// Begins a hook or a probe of a running container. A probe fails once its `timeoutSeconds` have passed.
    fn run(&mut self, index: usize, handler: Handler);

    fn signal(&mut self, index: usize, signal: Signal);

    /// The oldest event that has not been taken, with its container. No event of a run may follow that run's exit.
    fn poll(&mut self) -> Option<(usize, Event)>;
}

#[derive(Debug)]
pub enum Event {
    Exited {
        code: i32,
        message: String,
    },
    /// A hook or a probe has passed, or says why it failed.
    Finished(Handler, Result<(), String>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Terminate,
    Kill,
}

/// A hook or a probe.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handler {
    PostStart,
    PreStop,
    Probe(ProbeKind),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProbeKind {
    Startup,
    Liveness,
    Readiness,
}

impl ProbeKind {
    pub fn of(self, container: &Container) -> Option<&Probe> {
        match self {
            Self::Startup => container.startup_probe.as_ref(),
            Self::Liveness => container.liveness_probe.as_ref(),
            Self::Readiness => container.readiness_probe.as_ref(),
        }
    }
}
