//! One run of a container, from its start to its exit: its output, hooks, probes and signals. A runtime starts the
//! process, and from there on all runtimes are alike.

mod console;
mod handlers;
mod inbox;
mod process;
pub(crate) mod supervised;
pub(crate) mod supervisor;
mod task;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use kicksled_model::api::{Container, ContainerStateWaiting};
use kicksled_store::lock;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

pub(crate) use self::console::Console;
use self::inbox::Inbox;
pub(crate) use self::process::{Launcher, Pipes, Process};
pub(crate) use self::task::{Request, Run};
use crate::Entry;
use crate::context::Context;

/// What a Pod's worker, its containers' tasks and the API's routes share.
pub(crate) struct RunningPod {
    pub context: Arc<Context>,
    /// The Pod, as it was when it got its address.
    pub entry: Arc<Entry>,
    pub address: Ipv4Addr,
    pub inbox: Inbox,
    /// Of each container's latest run, by the container's name.
    handles: Mutex<BTreeMap<String, Handle>>,
}

/// What `exec` and `attach` need of a run.
#[derive(Clone)]
pub(crate) struct Handle {
    /// `None` once the run has ended.
    pub launcher: Option<Launcher>,
    pub console: Arc<Console>,
}

impl RunningPod {
    pub(crate) fn new(context: Arc<Context>, entry: Arc<Entry>, address: Ipv4Addr) -> Self {
        Self { context, entry, address, inbox: Inbox::default(), handles: Mutex::default() }
    }

    pub(crate) fn handle(&self, container: &str) -> Option<Handle> {
        lock(&self.handles).get(container).cloned()
    }
}

/// A runtime's way to the tasks of its Pod's containers.
pub(crate) struct Runs {
    pub pod: Arc<RunningPod>,
    /// By the container's index.
    requests: BTreeMap<usize, UnboundedSender<Request>>,
}

impl Runs {
    pub(crate) fn new(pod: Arc<RunningPod>) -> Self {
        Self { pod, requests: BTreeMap::new() }
    }

    pub(crate) fn add(&mut self, index: usize, container: &Container) -> Run {
        let (sender, requests) = unbounded_channel();
        self.requests.insert(index, sender);
        Run { pod: self.pod.clone(), index, container: container.clone(), requests }
    }

    pub(crate) fn request(&self, index: usize, request: Request) {
        // This fails only if the process has exited, and then its task reports that.
        _ = self.requests.get(&index).map(|requests| requests.send(request));
    }
}

pub(crate) fn waiting(reason: &str, message: impl ToString) -> ContainerStateWaiting {
    ContainerStateWaiting { reason: reason.into(), message: message.to_string() }
}
