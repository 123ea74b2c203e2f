//! One run of a container: a task that owns its process, copies its output, and runs its hooks and probes.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kicksled_controllers::pod_lifecycle::{Event, Handler, Signal};
use kicksled_model::api::Container;
use kicksled_proxy::Dialer;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::handlers;
use super::supervised::{Launcher, Mode, Process};
use super::supervisor::KILL_ALL;
use crate::logs::Log;
use crate::probes::Target;

/// For the rest of a process's output, once it has exited.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) enum Request {
    Run(Handler),
    Signal(Signal),
}

pub(super) struct ContainerTask {
    pub container: Container,
    pub words: Vec<String>,
    pub launcher: Launcher,
    pub log: Log,
    pub dialer: Dialer,
    pub address: Ipv4Addr,
}

impl ContainerTask {
    /// The last event that it reports is the exit.
    pub(super) async fn run(self, requests: UnboundedReceiver<Request>, report: impl Fn(Event)) {
        let exit = match self.run_process(requests, &report).await {
            Ok(code) => Event::Exited { code, message: String::new() },
            // It does not quote the command, into which a Secret's value may have been expanded.
            Err(error) => Event::Exited { code: 128, message: format!("cannot start its command: {error}") },
        };
        self.launcher.ended.cancel();
        self.log.close();
        report(exit);
    }

    async fn run_process(&self, mut requests: UnboundedReceiver<Request>, report: &impl Fn(Event)) -> io::Result<i32> {
        let Self { container, launcher, dialer, .. } = self;
        let (output, input) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(output.into())?;
        let mut process =
            Process(launcher.command(&self.words, Mode::Detached).stdout(input.try_clone()?).stderr(input).spawn()?);
        let copying = tokio::spawn(copy(output, self.log.clone()));
        let target = &Target { dialer, address: self.address, container };
        let (mut handlers, mut left_by_hooks) = (FuturesUnordered::new(), Vec::new());
        let code = loop {
            tokio::select! {
                code = process.wait() => break code,
                Some(request) = requests.recv() => match request {
                    Request::Run(it) => handlers.push(async move { (it, handlers::run(it, target, launcher).await) }),
                    Request::Signal(Signal::Terminate) => process.send(rustix::process::Signal::TERM),
                    Request::Signal(Signal::Kill) => process.send(KILL_ALL),
                },
                Some((handler, result)) = handlers.next() => {
                    let result = result.map(|left| left_by_hooks.extend(left)).map_err(|why| why.to_string());
                    report(Event::Finished(handler, result));
                }
            }
        };
        drop((handlers, left_by_hooks));
        // Whoever sees that it has exited must find all that it wrote.
        drop(timeout(OUTPUT_TIMEOUT, copying).await);
        code
    }
}

async fn copy(mut output: pipe::Receiver, log: Log) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(length @ 1..) = output.read(&mut buffer).await {
        log.write(&buffer[..length]);
    }
}
