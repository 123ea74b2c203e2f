//! The boundary between deciding and doing. Every effect on the machine is behind [`Runtime`].

use kicksled_model::api::{Container, ContainerStateWaiting, ContainerUser, Probe};

use super::state::Warning;

/// The reason of a container whose environment or mounts cannot be made.
pub const CONFIG_ERROR: &str = "CreateContainerConfigError";

/// Runs the containers of one Pod, and decides nothing. No method waits: what takes time ends in an [`Event`].
pub trait Runtime {
    /// Whether containers are made from their images. Then a start takes time and ends in an event, a changed image
    /// restarts its container, and ephemeral containers run.
    const RUNS_IMAGES: bool = false;

    /// An error says what the container is waiting for. It is tried again at the next [`sync`](super::sync).
    fn start(&mut self, index: usize) -> Result<(), ContainerStateWaiting>;

    /// Gives up a start that has not ended. It still ends in an event, which may be that the container has started.
    fn cancel_start(&mut self, _index: usize) {}

    /// Begins a hook or a probe of a running container. A probe fails once its `timeoutSeconds` have passed.
    fn run(&mut self, index: usize, handler: Handler);

    fn signal(&mut self, index: usize, signal: Signal);

    /// The oldest event that has not been taken, with its container. No event of a run may follow that run's exit.
    fn poll(&mut self) -> Option<(usize, Event)>;
}

#[derive(Debug)]
pub enum Event {
    /// How far a start has come, such as the progress of a pull.
    Progress(String),
    /// A start has ended, and the container runs.
    Started(Created),
    /// A start has ended with a container whose command could not be run. That counts as a run that failed.
    StartError(Created, String),
    /// A start has ended with no container, and is tried again later.
    NotStarted(ContainerStateWaiting),
    /// The Pod's namespaces and its volumes in memory have gone. This is about no container in particular.
    SandboxLost,
    /// The Pod must end, for the cause that is given. This is about no container in particular either.
    Evicted(String),
    /// Something for the Pod's Events.
    Notice(Warning),
    /// The exit that follows was the kernel's doing, at the container's memory limit.
    OutOfMemory,
    Exited {
        code: i32,
        message: String,
    },
    /// A hook or a probe has passed, or says why it failed.
    Finished(Handler, Result<(), String>),
}

/// What one run of a container was made from, as its status shows it.
#[derive(Clone, Debug, Default)]
pub struct Created {
    pub container_id: String,
    pub image_id: String,
    pub user: Option<ContainerUser>,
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
