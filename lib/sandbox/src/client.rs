//! The server's handle on the node process.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, waitpgid};
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_blocking;

use crate::inside::READY;
use crate::protocol::{Channel, Program, Request, Setup};
use crate::{
    ContainerSpec, Context, DiskUsage, Error, Folders, Inside, Process, SandboxSpec, Stdio, Streams, VolumeFile, net,
};

#[derive(Clone, Debug)]
pub struct Config {
    /// A binary whose `main` runs this crate's tasks.
    pub binary: PathBuf,
    pub folders: Folders,
    pub network: net::Config,
}

/// A request with the sockets for its answers, or `None` to stop.
type Outgoing = Option<(Request, Vec<OwnedFd>)>;

/// The node process ends, with all its containers, once every clone of this and every [`Process`] is dropped.
#[derive(Clone, Debug)]
pub struct NodeProcess {
    requests: mpsc::UnboundedSender<Outgoing>,
    /// Nothing is sent on it. It closes once the process has been waited for.
    running: watch::Receiver<()>,
    next_id: Arc<AtomicU64>,
    applies_limits: bool,
}

impl NodeProcess {
    pub async fn start(config: Config) -> Result<Self, Error> {
        let (control, theirs) = Channel::new()?;
        let (requests, queue) = mpsc::unbounded_channel();
        let (is_running, running) = watch::channel(());
        let (report, outcome) = tokio::sync::oneshot::channel();
        // This is a task of its own, so that the process is waited for even if the caller gives up.
        tokio::spawn(async move {
            let spawned = spawn_blocking(move || spawn(config, theirs)).await.unwrap_or_else(|error| Err(error.into()));
            let (mut child, setup) = match spawned {
                Ok(spawned) => spawned,
                Err(error) => return drop(report.send(Err(error.into()))),
            };
            _ = report.send(set_up(&control, &setup).await);
            // The helper exits at once, and leaves the node process as the only member of its group.
            let group = Pid::from_child(&child);
            let helper = spawn_blocking(move || child.wait());
            forward(control, queue).await;
            _ = helper.await;
            _ = spawn_blocking(move || retry_on_intr(|| waitpgid(group, WaitOptions::empty()))).await;
            drop(is_running);
        });
        let applies_limits = outcome.await.unwrap_or(Err(Error::Ended))?;
        Ok(Self { requests, running, next_id: Arc::default(), applies_limits })
    }

    /// Whether a part of the cgroup tree is delegated to the user.
    pub fn applies_limits(&self) -> bool {
        self.applies_limits
    }

    pub fn has_ended(&self) -> bool {
        self.requests.is_closed()
    }

    /// Returns once the node process and all its containers are gone.
    pub async fn ended(&self) {
        _ = self.running.clone().changed().await;
    }

    /// Kills every container, and waits until they are gone.
    pub async fn stop(&self) {
        _ = self.requests.send(None);
        self.ended().await;
    }

    pub async fn create_sandbox(&self, spec: SandboxSpec) -> Result<(), Error> {
        self.call(Request::CreateSandbox(spec)).await.map(drop)
    }

    /// Kills what still runs in a sandbox, and removes its folder. The sandbox need not exist.
    pub async fn remove_sandbox(&self, id: &str) -> Result<(), Error> {
        self.call(Request::RemoveSandbox(id.to_owned())).await.map(drop)
    }

    /// Replaces all the files of a projected volume at once. They are kept in memory.
    pub async fn write_volume(&self, sandbox: &str, name: &str, files: Vec<VolumeFile>) -> Result<(), Error> {
        self.call(Request::WriteVolume { sandbox: sandbox.to_owned(), name: name.to_owned(), files }).await.map(drop)
    }

    pub async fn disk_usage(&self, sandbox: &str) -> Result<DiskUsage, Error> {
        let (channel, theirs) = Channel::new()?;
        self.send(Request::Measure(sandbox.to_owned()), vec![theirs]);
        Ok(channel.answer().await?.0)
    }

    /// Returns once the container's command runs.
    pub async fn start_container(&self, spec: ContainerSpec) -> Result<(Process, Streams), Error> {
        let stdio = spec.stdio;
        self.run(Program::Container(Box::new(spec)), stdio).await
    }

    /// A descriptor from inside the Pod network, such as a new socket of a Pod.
    pub async fn open(&self, request: net::Request) -> io::Result<OwnedFd> {
        let mut fds = self.call(Request::Open(request)).await.map_err(io::Error::other)?;
        fds.pop().ok_or_else(|| rustix::io::Errno::MFILE.into())
    }

    /// Replaces the rules by which the hub refuses connections, all at once.
    pub async fn set_firewall(&self, lists: Vec<Vec<net::Rule>>) -> Result<(), Error> {
        self.call(Request::SetFirewall(lists)).await.map(drop)
    }

    pub(crate) async fn run(&self, program: Program, stdio: Stdio) -> Result<(Process, Streams), Error> {
        let ((start, their_start), (exit, their_exit)) = (Channel::new()?, Channel::new()?);
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.send(Request::Start(id, program), vec![their_start, their_exit]);
        let mut process = Process::new(self.clone(), id, exit);
        let mut fds;
        (process.identity, fds) = match start.answer().await {
            Err(Error::Ended) if !self.has_ended() => Err(Error::System("the process was killed as it started".into())),
            answer => answer.map(|(identity, fds)| (identity, fds.into_iter())),
        }?;
        match start.answer::<()>().await {
            Ok(_) | Err(Error::Ended) => {}
            Err(error) => return Err(error),
        }
        // The system leaves out the descriptors that this process has no room for.
        let mut next = || fds.next().ok_or(rustix::io::Errno::MFILE).context("cannot receive a process's streams");
        let streams = match stdio {
            Stdio::Terminal => Streams::Terminal(next()?),
            Stdio::Output => Streams::Pipes { stdout: next()?, stderr: next()?, stdin: None },
            Stdio::InputAndOutput => Streams::Pipes { stdout: next()?, stderr: next()?, stdin: Some(next()?) },
        };
        Ok((process, streams))
    }

    /// If the node process has ended, the sockets are closed, which tells whoever waits on them.
    pub(crate) fn send(&self, request: Request, sockets: Vec<OwnedFd>) {
        _ = self.requests.send(Some((request, sockets)));
    }

    async fn call(&self, request: Request) -> Result<Vec<OwnedFd>, Error> {
        let (channel, theirs) = Channel::new()?;
        self.send(request, vec![theirs]);
        channel.answer().await.map(|((), fds)| fds)
    }
}

fn spawn(Config { binary, mut folders, network }: Config, control: OwnedFd) -> io::Result<(Child, Setup)> {
    let inside = Inside::new(binary)?;
    for folder in [&mut folders.layers, &mut folders.pods, &mut folders.volumes, &mut folders.nodes] {
        std::fs::create_dir_all(&folder).context(format_args!("cannot make {}", folder.display()))?;
        *folder = folder.canonicalize()?;
        inside.ids().give(folder)?;
    }
    for path in &mut folders.host_paths {
        *path = std::path::absolute(&path)?;
    }
    // In a group of its own, it does not get the terminal's Ctrl-C before the server has stopped the Pods.
    let child = inside.start(inside.command("node", Path::new("")).stdin(control).process_group(0))?;
    Ok((child, Setup { folders, network, id_count: inside.ids().count(), is_root: inside.ids().is_root() }))
}

async fn set_up(control: &Channel, setup: &Setup) -> Result<bool, Error> {
    control.send(&READY, &[]).await?;
    control.send(setup, &[]).await?;
    Ok(control.answer().await?.0)
}

/// Sends requests until either side is done. Closing the socket then ends the node process.
async fn forward(control: Channel, mut queue: mpsc::UnboundedReceiver<Outgoing>) {
    loop {
        let outgoing = tokio::select! {
            outgoing = queue.recv() => outgoing.flatten(),
            _ = control.answer::<()>() => None,
        };
        let Some((request, sockets)) = outgoing else { return };
        if let Err(error) = control.send(&request, &sockets).await {
            let refusal = Err::<(), _>(Error::System(format!("cannot reach the node process: {error}")));
            _ = sockets.first().map(|socket| crate::platform::send(socket, &refusal, &[]));
        }
    }
}
