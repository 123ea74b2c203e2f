//! One container of a process Pod: prepared, started, probed, stopped and started again.

use std::future::pending;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::join;
use jiff::Timestamp;
use kicksled_controllers::ContainerStatus;
use kicksled_model::json::{items, text};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::environment::{self, Variables, expand};
use super::sources::Sources;
use super::supervised::{Mode, Process, supervised};
use super::volumes::{self, Mounts};
use super::{ProcessPod, StopSignal};
use crate::lock;
use crate::logs::Log;

/// How long the cluster may take to stop sending a Pod traffic, before the Pod is told to stop all the same.
const DRAIN: Duration = Duration::from_secs(1);

/// As upstream, SIGTERM is followed by this long even if a hook or another container has used up the grace period.
const LEAST_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) struct Container<'a> {
    pub pod: &'a ProcessPod,
    pub spec: &'a Value,
    pub index: usize,
    pub is_init: bool,
}

/// All that a container's processes have in common.
#[derive(Clone)]
pub(crate) struct Place {
    pub(super) variables: Variables,
    folder: PathBuf,
    /// Cancelled when the container's own process has ended, and so the others must.
    pub ended: CancellationToken,
}

impl Place {
    /// Reads nothing and writes nowhere, unless the caller says otherwise.
    pub(crate) fn command(&self, words: &[String], mode: Mode) -> Command {
        let mut command = supervised(words, mode);
        command.env_clear().envs(&self.variables).current_dir(&self.folder);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}

impl Container<'_> {
    pub(super) fn name(&self) -> &str {
        text(&self.spec["name"])
    }

    pub(super) fn is_sidecar(&self) -> bool {
        self.is_init && self.spec["restartPolicy"] == "Always"
    }

    fn policy(&self) -> &str {
        match text(&self.pod.spec["restartPolicy"]) {
            _ if self.is_sidecar() => "Always",
            "Always" if self.is_init => "OnFailure",
            policy => policy,
        }
    }

    pub(super) fn edit(&self, edit: impl FnOnce(&mut ContainerStatus)) {
        self.pod.post(|state| {
            if let Some(status) = state.iter_mut().nth(self.index) {
                edit(status);
            }
        });
    }

    /// A process that the status calls running ended with the cluster that started it.
    pub(super) fn recover(&self) {
        self.edit(|status| {
            if status.running_since().is_some() {
                status.exit(137, "the cluster stopped", self.policy(), Timestamp::now());
                if status.exit_code().is_none() {
                    status.wait("ContainerCreating", "");
                }
            }
        });
    }

    fn is_to_stop(&self, orders: &StopSignal) -> bool {
        if self.is_sidecar() { orders.sidecars_may_stop } else { orders.kill_at.is_some() }
    }

    async fn told_to_stop(&self) {
        drop(self.pod.orders.subscribe().wait_for(|orders| self.is_to_stop(orders)).await);
    }

    /// Waits until each init container before it has completed or, if it is a sidecar, started. False if it is told
    /// to stop first.
    async fn awaits_its_turn(&self) -> bool {
        let mut state = self.pod.state.subscribe();
        let is_done = |status: &ContainerStatus| status.exit_code() == Some(0) || status.started;
        tokio::select! {
            biased;
            () = self.told_to_stop() => false,
            _ = state.wait_for(|state| state.init.iter().take(self.index).all(is_done)) => true,
        }
    }

    /// Until it has ended for good, with this code, or is told to stop.
    pub(super) async fn run_in_turn(self) -> Option<i32> {
        if !self.awaits_its_turn().await {
            return None;
        }
        loop {
            let status = self.pod.status(self.index);
            if status.exit_code().is_some() {
                return status.exit_code();
            }
            let back_off = kicksled_controllers::sleep_until(status.retry_at().unwrap_or(Timestamp::MIN));
            let (words, place) = tokio::select! {
                biased;
                () = self.told_to_stop() => return None,
                prepared = async { back_off.await; self.prepared().await } => prepared,
            };
            let (code, message) = match self.run(&words, place).await {
                Ok(code) => (code, String::new()),
                // Not the command itself, into which a Secret's value may have been expanded.
                Err(error) => (128, format!("cannot start its command: {error}")),
            };
            let policy = if self.is_to_stop(&self.pod.orders.borrow()) { "Never" } else { self.policy() };
            self.edit(|status| status.exit(code, &message, policy, Timestamp::now()));
        }
    }

    /// Waits until all that it reads is there, and says meanwhile what is not.
    async fn prepared(&self) -> (Vec<String>, Place) {
        let mut orders = self.pod.orders.subscribe();
        loop {
            match self.prepare() {
                Ok(prepared) => return prepared,
                Err(why) if self.pod.status(self.index).waiting_for().1 == why => {}
                Err(why) => {
                    self.edit(|status| status.wait("CreateContainerConfigError", &why));
                    self.pod.warn("Failed", format!("Container {} cannot start: {why}", self.name()));
                }
            }
            // What is lacking may be on this machine, of which the log tells nothing.
            drop(timeout(Duration::from_secs(5), orders.changed()).await);
        }
    }

    fn prepare(&self) -> Result<(Vec<String>, Place), String> {
        if items(&self.spec["command"]).len() == 0 {
            return Err("a process Pod's container needs a `command`, since there is no image to supply one".to_owned());
        }
        let (pod, cluster) = (self.pod, self.pod.context.api.store.snapshot());
        let sources = Sources::new(&cluster, &pod.entry);
        let mounts = self.mounts(&sources);
        let root = mounts.root();
        let mut variables = environment::of_host(&root, pod.entry.key.name());
        variables.extend(environment::of_network(pod.address, pod.context.gateway, pod.entry.key.scope()));
        variables.extend(mounts.kubeconfig_variable());
        let variables = environment::of_container(&sources, self.spec, variables)?;
        mounts.make(&variables)?;

        let words = items(&self.spec["command"]).chain(items(&self.spec["args"]));
        let words = words.map(|word| expand(text(word), &variables)).collect::<Result<_, _>>()?;
        let folder = match self.spec["workingDir"].as_str() {
            Some(path) => volumes::working_folder(&root, &expand(path, &variables)?)?,
            None => root,
        };
        Ok((words, Place { variables, folder, ended: CancellationToken::new() }))
    }

    async fn run(&self, words: &[String], place: Place) -> io::Result<i32> {
        let (output, input) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(output.into())?;
        let mut process =
            Process::spawn(place.command(words, Mode::Detached).stdout(input.try_clone()?).stderr(input))?;
        let log = self.pod.context.logs.begin(&self.pod.entry, self.name());
        let copying = tokio::spawn(copy(output, log));
        lock(&self.pod.places).insert(self.name().to_owned(), place.clone());
        self.edit(|status| status.start(Timestamp::now()));

        let stopped = async {
            tokio::select! {
                () = self.told_to_stop() => drop(self.pod.context.api.store.settled(DRAIN).await),
                why = self.until_unhealthy(&place) => self.pod.warn("Unhealthy", why),
                () = self.keep_files_fresh(&place) => {}
            }
        };
        let code = tokio::select! {
            code = process.wait() => code,
            () = stopped => self.stop(&mut process, &place).await,
        };
        lock(&self.pod.places).remove(self.name());
        place.ended.cancel();
        // So that whoever sees it ended finds all that it wrote.
        drop(timeout(DRAIN, copying).await);
        code
    }

    /// The hook, SIGTERM and SIGKILL, each unless the process has ended by then.
    async fn stop(&self, process: &mut Process, place: &Place) -> io::Result<i32> {
        self.edit(|status| status.ready = false);
        let began = Instant::now();
        tokio::select! {
            code = process.wait() => return code,
            outcome = self.hook("preStop", place) => outcome.unwrap_or_else(|why| self.pod.warn("FailedPreStopHook", why)),
            () = self.out_of_time(began) => {}
        }
        process.terminate();
        tokio::select! {
            code = process.wait() => code,
            _ = join(self.out_of_time(began), sleep(LEAST_GRACE)) => process.kill().await,
        }
    }

    /// If its whole Pod is stopping, that has set the time, and may yet bring it forward.
    async fn out_of_time(&self, began: Instant) {
        let mut orders = self.pod.orders.subscribe();
        loop {
            let kill_at = orders.borrow_and_update().kill_at.unwrap_or(began + self.pod.grace());
            tokio::select! {
                () = sleep_until(kill_at) => return,
                _ = orders.changed() => {}
            }
        }
    }

    /// Never returns. If a source has gone, its files stay as they were.
    async fn keep_files_fresh(&self, place: &Place) {
        let mut orders = self.pod.orders.subscribe();
        loop {
            tokio::select! {
                changed = orders.changed() => if changed.is_err() { break },
                () = kicksled_controllers::sleep_until(Timestamp::now() + super::identity::RENEWAL) => {}
            }
            let cluster = self.pod.context.api.store.snapshot();
            if let Err(why) = self.mounts(&Sources::new(&cluster, &self.pod.entry)).make(&place.variables) {
                tracing::debug!("the volumes of {} stay as they were: {why}", self.pod.entry.key);
            }
        }
        pending().await
    }

    fn mounts<'a>(&'a self, sources: &'a Sources<'a>) -> Mounts<'a> {
        Mounts { sources, container: self.spec, context: &self.pod.context, pod: self.pod.folder() }
    }
}

async fn copy(mut output: pipe::Receiver, log: Log) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(length @ 1..) = output.read(&mut buffer).await {
        log.write(&buffer[..length]);
    }
    log.close();
}
