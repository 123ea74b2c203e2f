//! The runtime of process Pods: each container is a process of the host, with the rights of whoever started the cluster.

mod container;
pub(crate) mod environment;
mod handlers;
mod identity;
mod projection;
pub(crate) mod sources;
pub(crate) mod supervised;
pub(crate) mod supervisor;
pub(crate) mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use kicksled_controllers::pod_lifecycle::{CONFIG_ERROR, Event, Handler, Runtime, Signal};
use kicksled_model::api::{Container, ContainerStateWaiting};
use kicksled_store::{Key, lock};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use self::container::{ContainerTask, Request};
use self::environment::expand;
use self::sources::Sources;
use self::supervised::Launcher;
use self::volumes::Mounts;
use crate::Entry;
use crate::context::Context;
use crate::folders;
use crate::worker::{HostRuntime, Inbox};

/// How to start another process in each running container, by the container's name.
pub(crate) type Launchers = Arc<Mutex<BTreeMap<String, Launcher>>>;

pub(crate) struct ProcessRuntime {
    context: Arc<Context>,
    /// The Pod, as it was when it got its address.
    entry: Arc<Entry>,
    address: Ipv4Addr,
    inbox: Arc<Inbox>,
    /// By the container's index.
    running: BTreeMap<usize, Running>,
    pub launchers: Launchers,
}

struct Running {
    requests: UnboundedSender<Request>,
    mounts: Mounts,
}

impl ProcessRuntime {
    pub(crate) fn new(context: Arc<Context>, entry: Arc<Entry>, address: Ipv4Addr, inbox: Arc<Inbox>) -> Self {
        Self { context, entry, address, inbox, running: BTreeMap::new(), launchers: Launchers::default() }
    }

    fn folder(&self) -> PathBuf {
        self.context.folders.pods().join(self.entry.value.uid())
    }

    /// Makes a container's environment, mounts and command line.
    fn prepare(&self, sources: &Sources, container: &Container, mounts: &mut Mounts) -> Result<ContainerTask, String> {
        if container.command.is_empty() {
            return Err("a process Pod's container needs a `command`, since there is no image to supply one".to_owned());
        }
        let (context, key, root) = (&self.context, &self.entry.key, mounts.root());
        let mut variables = environment::of_host(&root, key.name());
        variables.extend(environment::of_network(self.address, context.gateway, key.scope()));
        variables.extend(mounts.kubeconfig_variable());
        let variables = environment::of_container(sources, container, variables)?;
        mounts.mount(sources, &variables)?;

        let words = container.command.iter().chain(&container.args).map(|word| expand(word, &variables));
        let folder = match &*container.working_dir {
            "" => root,
            path => volumes::working_folder(&root, &expand(path, &variables)?)?,
        };
        Ok(ContainerTask {
            container: container.clone(),
            words: words.collect::<Result<_, _>>()?,
            launcher: Launcher { variables, folder, ended: CancellationToken::new() },
            log: context.logs.begin(&self.entry, &container.name),
            dialer: context.dialer.clone(),
            address: self.address,
        })
    }

    fn request(&self, index: usize, request: Request) {
        // This fails only if the process has exited, and then its task reports that.
        _ = self.running.get(&index).map(|running| running.requests.send(request));
    }
}

impl Runtime for ProcessRuntime {
    fn start(&mut self, index: usize) -> Result<(), ContainerStateWaiting> {
        let cluster = self.context.api.store.snapshot();
        let sources = Sources::new(&self.context, &cluster, &self.entry);
        let container = sources.pod.spec.all_containers().nth(index).expect("a Pod's containers never change");
        let waiting = |reason: &str, message| ContainerStateWaiting { reason: reason.into(), message };
        let mut mounts = Mounts::new(container, self.folder());
        if let Some(why) = mounts.missing(&sources) {
            return Err(waiting(sources.pod.spec.creating_reason(), why));
        }
        let task = self.prepare(&sources, container, &mut mounts).map_err(|why| waiting(CONFIG_ERROR, why))?;
        lock(&self.launchers).insert(container.name.clone(), task.launcher.clone());
        let ((requests, receiver), inbox) = (unbounded_channel(), self.inbox.clone());
        tokio::spawn(task.run(receiver, move |event| inbox.report(index, event)));
        self.running.insert(index, Running { requests, mounts });
        Ok(())
    }

    fn run(&mut self, index: usize, handler: Handler) {
        self.request(index, Request::Run(handler));
    }

    fn signal(&mut self, index: usize, signal: Signal) {
        self.request(index, Request::Signal(signal));
    }

    fn poll(&mut self) -> Option<(usize, Event)> {
        let (index, event) = lock(&self.inbox.events).pop_front()?;
        if matches!(event, Event::Exited { .. })
            && let Some(running) = self.running.remove(&index)
        {
            lock(&self.launchers).remove(&running.mounts.container);
        }
        Some((index, event))
    }
}

impl HostRuntime for ProcessRuntime {
    fn refresh(&mut self, changed: &BTreeSet<Key>) {
        let cluster = self.context.api.store.snapshot();
        let sources = Sources::new(&self.context, &cluster, &self.entry);
        for Running { mounts, .. } in self.running.values_mut() {
            if let Err(why) = mounts.refresh(&sources, changed) {
                tracing::debug!("the volumes of {} stay as they were: {why}", self.entry.key);
            }
        }
    }

    fn remove(self) {
        folders::remove(&self.folder());
    }
}
