//! The task that owns a container's process, copies its output, and runs its hooks and probes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kicksled_controllers::pod_lifecycle::{Event, Handler, Signal};
use kicksled_model::api::Container;
use kicksled_sandbox::Exit;
use kicksled_store::lock;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::{Console, Handle, Launcher, Pipes, Process, RunningPod, handlers};
use crate::probes::Target;

/// For the rest of a process's output, once it has exited.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);
/// As upstream, how much of its log stands in for a failed container's termination message.
const MAX_MESSAGE_LINES: usize = 80;
const MAX_MESSAGE_BYTES: usize = 2 << 10;

pub(crate) enum Request {
    Run(Handler),
    Signal(Signal),
}

pub(crate) struct Run {
    pub pod: Arc<RunningPod>,
    pub index: usize,
    pub container: Container,
    pub(super) requests: UnboundedReceiver<Request>,
}

impl Run {
    pub(crate) fn report(&self, event: Event) {
        self.pod.inbox.report(self.index, event);
    }

    /// Ends a run whose command could not be started, and leaves it an empty log.
    pub(crate) fn fail(self, event: Event) {
        self.pod.context.logs.begin(&self.pod.entry, &self.container.name).close();
        self.report(event);
    }

    /// From this call on, the container has a log and takes `exec`. The last event that the future reports is the exit.
    pub(crate) fn follow(mut self, process: Process, pipes: Pipes, launcher: Launcher) -> impl Future<Output = ()> {
        let log = self.pod.context.logs.begin(&self.pod.entry, &self.container.name);
        let (console, copying) = Console::new(&self.container, pipes, log.clone());
        self.publish(Handle { launcher: Some(launcher.clone()), console: console.clone() });
        async move {
            let copying = tokio::spawn(copying);
            let Exit { code, oom_killed, mut message } = self.until_exit(process, launcher).await;
            // Whoever sees that it has exited must find all that it wrote.
            drop(timeout(OUTPUT_TIMEOUT, copying).await);
            console.ended.cancel();
            self.publish(Handle { launcher: None, console });
            log.close();
            if code != 0 && message.is_empty() && self.container.termination_message_policy == "FallbackToLogsOnError" {
                message = log.tail(MAX_MESSAGE_LINES, MAX_MESSAGE_BYTES);
            }
            if oom_killed {
                self.report(Event::OutOfMemory);
            }
            self.report(Event::Exited { code, message });
        }
    }

    fn publish(&self, handle: Handle) {
        lock(&self.pod.handles).insert(self.container.name.clone(), handle);
    }

    async fn until_exit(&mut self, mut process: Process, launcher: Launcher) -> Exit {
        let Self { pod, index, container, requests } = self;
        let node = match &launcher {
            Launcher::Container { node, .. } => pod.context.nodes.of(&pod.entry).map(|own| (node, own.address)),
            Launcher::Host(_) => None,
        };
        let (target, launcher) =
            (&Target { dialer: &pod.context.dialer, address: pod.address, container, node }, &launcher);
        let (mut handlers, mut left_by_hooks) = (FuturesUnordered::new(), Vec::new());
        loop {
            tokio::select! {
                exit = process.wait() => return exit,
                Some(request) = requests.recv() => match request {
                    Request::Run(it) => handlers.push(async move { (it, handlers::run(it, target, launcher).await) }),
                    Request::Signal(signal) => process.signal(signal),
                },
                Some((handler, result)) = handlers.next() => {
                    let result = result.map(|left| left_by_hooks.extend(left)).map_err(|why| why.to_string());
                    pod.inbox.report(*index, Event::Finished(handler, result));
                }
            }
        }
    }
}
