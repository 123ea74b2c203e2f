//! The runtime of container Pods: each container runs its image, in a sandbox that the [node process](Node) keeps.
//!
//! This module does a start's quick part, which reads the cluster, and [`start`] the rest. [`spec`] and [`names`]
//! translate a Pod into what `kicksled_sandbox` takes, and do no I/O.

mod disk_limits;
mod image;
mod names;
mod node;
mod sandbox;
mod spec;
mod start;
#[cfg(test)]
mod tests;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kicksled_controllers::pod_lifecycle::{CONFIG_ERROR, Event, Handler, Runtime, Signal};
use kicksled_model::api::ContainerStateWaiting;
use kicksled_store::Key;
use tokio_util::sync::CancellationToken;

use self::image::Images;
pub use self::node::ContainerSettings;
pub(crate) use self::node::Node;
use self::sandbox::Sandbox;
use self::start::Start;
use crate::pod::environment::{Variables, of_container};
use crate::pod::sources::{self, Sources};
use crate::run::{Request, Runs, waiting};
use crate::worker::HostRuntime;

pub(crate) struct ContainerRuntime {
    runs: Runs,
    images: Arc<Images>,
    sandbox: Arc<Sandbox>,
    /// Each cancels the latest start of a container, by its index.
    starts: BTreeMap<usize, CancellationToken>,
}

impl ContainerRuntime {
    pub(crate) fn new(runs: Runs, node: Arc<Node>) -> Self {
        let images = Arc::new(Images::new(node.settings.images.clone()));
        Self { sandbox: Arc::new(Sandbox::new(runs.pod.clone(), node)), images, runs, starts: BTreeMap::new() }
    }
}

impl Runtime for ContainerRuntime {
    const RUNS_IMAGES: bool = true;

    fn start(&mut self, index: usize) -> Result<(), ContainerStateWaiting> {
        let pod = self.runs.pod.clone();
        let cluster = pod.context.api.store.snapshot();
        let sources = Sources::new(&pod.context, &cluster, &pod.entry);
        let spec = &sources.pod.spec;
        let creating = |why| waiting(spec.creating_reason(), why);
        let container = spec.all_containers().chain(&spec.ephemeral_containers).nth(index);
        let container = container.ok_or_else(|| creating("its Pod has gone".to_owned()))?;
        // A volume that has been filled keeps its files if its source goes.
        let mut unfilled = container.volume_mounts.iter().filter(|mount| !self.sandbox.has_volume(&mount.name));
        if let Some(why) = unfilled.find_map(|mount| sources.inputs().volume_failure(&mount.name)) {
            return Err(creating(why));
        }
        let config_error = |why| waiting(CONFIG_ERROR, why);
        let variables = of_container(&sources, container, Variables::new()).map_err(config_error)?;
        let mounts = volumes::mounts(&sources, container, &variables).map_err(config_error)?;

        let cancelled = CancellationToken::new();
        self.starts.insert(index, cancelled.clone());
        let (run, pull_secrets) = (self.runs.add(index, container), image::pull_secrets(&sources));
        let (images, sandbox) = (self.images.clone(), self.sandbox.clone());
        let start = Start { pod: sources.pod, variables, mounts, pull_secrets, images, sandbox, cancelled };
        tokio::spawn(start.run(run));
        Ok(())
    }

    fn cancel_start(&mut self, index: usize) {
        self.starts.remove(&index).iter().for_each(CancellationToken::cancel);
    }

    fn run(&mut self, index: usize, handler: Handler) {
        self.runs.request(index, Request::Run(handler));
    }

    fn signal(&mut self, index: usize, signal: Signal) {
        self.runs.request(index, Request::Signal(signal));
    }

    fn poll(&mut self) -> Option<(usize, Event)> {
        self.runs.pod.inbox.next_event().or_else(|| self.sandbox.is_newly_lost().then_some((0, Event::SandboxLost)))
    }
}

impl HostRuntime for ContainerRuntime {
    fn refresh(&mut self, changed: &BTreeSet<Key>) {
        let pod = &self.runs.pod;
        let cluster = pod.context.api.store.snapshot();
        let pod = Sources::new(&pod.context, &cluster, &pod.entry).pod;
        let is_stale = |volume: &&_| sources::of_volume(&pod, volume).iter().any(|key| changed.contains(key));
        let stale = Vec::from_iter(pod.spec.volumes.iter().filter(is_stale).map(|volume| volume.name.clone()));
        if !stale.is_empty() {
            tokio::spawn(self.sandbox.clone().refresh(stale));
        }
    }

    async fn release(&mut self) {
        self.sandbox.remove().await;
    }

    /// As upstream, a Pod's files go as soon as it has ended, so nothing is left by now.
    async fn remove(&mut self) {}
}
