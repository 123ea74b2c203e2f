//! The runtime of process Pods: each container is a process of the host, with the rights of whoever started the cluster.

pub(crate) mod environment;
mod identity;
mod projection;
pub(crate) mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use kicksled_controllers::pod_lifecycle::{CONFIG_ERROR, Event, Handler, Runtime, Signal};
use kicksled_model::api::{Container, ContainerStateWaiting};
use kicksled_store::Key;

use self::volumes::Mounts;
use crate::folders;
use crate::pod::environment::{expand, of_container};
use crate::pod::sources::Sources;
use crate::run::supervised::Host;
use crate::run::{Launcher, Process, Request, Runs, waiting};
use crate::worker::HostRuntime;

pub(crate) struct ProcessRuntime {
    runs: Runs,
    /// Of the running containers, by index.
    mounts: BTreeMap<usize, Mounts>,
}

impl ProcessRuntime {
    pub(crate) fn new(runs: Runs) -> Self {
        Self { runs, mounts: BTreeMap::new() }
    }

    fn folder(&self) -> PathBuf {
        self.runs.pod.context.folders.pods().join(self.runs.pod.entry.value.uid())
    }

    /// Makes a container's environment, mounts and command line.
    fn prepare(
        &self,
        sources: &Sources,
        container: &Container,
        mounts: &mut Mounts,
    ) -> Result<(Host, Vec<String>), String> {
        if container.command.is_empty() {
            return Err("a process Pod's container needs a `command`, since there is no image to supply one".to_owned());
        }
        let (pod, root) = (&self.runs.pod, mounts.root());
        let mut variables = environment::of_host(&root, pod.entry.key.name());
        variables.extend(environment::of_network(pod.address, pod.context.gateway, pod.entry.key.scope()));
        variables.extend(mounts.kubeconfig_variable());
        let variables = of_container(sources, container, variables)?;
        mounts.mount(sources, &variables)?;

        let words = container.command.iter().chain(&container.args).map(|word| expand(word, &variables));
        let words = words.collect::<Result<_, _>>()?;
        let folder = match &*container.working_dir {
            "" => root,
            path => volumes::working_folder(&root, &expand(path, &variables)?)?,
        };
        Ok((Host { variables, folder }, words))
    }
}

impl Runtime for ProcessRuntime {
    fn start(&mut self, index: usize) -> Result<(), ContainerStateWaiting> {
        let pod = self.runs.pod.clone();
        let cluster = pod.context.api.store.snapshot();
        let sources = Sources::new(&pod.context, &cluster, &pod.entry);
        let container = sources.pod.spec.all_containers().nth(index).expect("a Pod's containers never change");
        let mut mounts = Mounts::new(container, self.folder());
        if let Some(why) = mounts.missing(&sources) {
            return Err(waiting(sources.pod.spec.creating_reason(), why));
        }
        let (host, words) = self.prepare(&sources, container, &mut mounts).map_err(|why| waiting(CONFIG_ERROR, why))?;
        let run = self.runs.add(index, container);
        match host.start(&words) {
            Ok((process, pipes)) => drop(tokio::spawn(run.follow(Process::Host(process), pipes, Launcher::Host(host)))),
            // It does not quote the command, into which a Secret's value may have been expanded.
            Err(error) => run.fail(Event::Exited { code: 128, message: format!("cannot start its command: {error}") }),
        }
        self.mounts.insert(index, mounts);
        Ok(())
    }

    fn run(&mut self, index: usize, handler: Handler) {
        self.runs.request(index, Request::Run(handler));
    }

    fn signal(&mut self, index: usize, signal: Signal) {
        self.runs.request(index, Request::Signal(signal));
    }

    fn poll(&mut self) -> Option<(usize, Event)> {
        let (index, event) = self.runs.pod.inbox.next_event()?;
        if matches!(event, Event::Exited { .. }) {
            self.mounts.remove(&index);
        }
        Some((index, event))
    }
}

impl HostRuntime for ProcessRuntime {
    fn refresh(&mut self, changed: &BTreeSet<Key>) {
        let pod = &self.runs.pod;
        let cluster = pod.context.api.store.snapshot();
        let sources = Sources::new(&pod.context, &cluster, &pod.entry);
        for mounts in self.mounts.values_mut() {
            if let Err(why) = mounts.refresh(&sources, changed) {
                tracing::debug!("the volumes of {} stay as they were: {why}", pod.entry.key);
            }
        }
    }

    async fn remove(&mut self) {
        folders::remove(&self.folder());
    }
}
