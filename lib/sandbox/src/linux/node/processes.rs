//! The node process's children: starting, signalling and reaping them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions, WaitStatus};

use super::sandbox::remove_in_child;
use super::{Node, root};
use crate::linux::cgroup::Cgroup;
use crate::linux::container::{Container, Launch, Started, one_id};
use crate::linux::send;
use crate::protocol::{ProcessId, Program};
use crate::{ContainerSpec, Error, Exit, Limits, Source, Stdio, sys};

/// Upstream's limit.
const MAX_TERMINATION_MESSAGE: u64 = 4096;

pub(super) struct Running {
    pub pid: Pid,
    pub sandbox: String,
    /// Its PID namespace.
    pids: OwnedFd,
    /// Where the server waits for its exit.
    exit: OwnedFd,
    /// `None` for a process that was started beside a container's main one.
    pub container: Option<Container>,
}

impl Node {
    pub(super) fn start(
        &mut self,
        id: ProcessId,
        program: Program,
        start: &OwnedFd,
        exit: OwnedFd,
    ) -> Result<(), Error> {
        let running = match program {
            Program::Container(spec) => {
                let container = self.prepare(id, *spec)?;
                let (pid, pids) = self.fork_container(id, &container, Some(start))?;
                Running { pid, pids, exit, sandbox: container.spec.sandbox.clone(), container: Some(container) }
            }
            Program::Exec { container, command, stdio } => {
                let (pid, pids, sandbox) = self.fork_exec(container, &command, stdio, start)?;
                Running { pid, pids, exit, sandbox, container: None }
            }
        };
        self.running.insert(id, running);
        Ok(())
    }

    /// Makes what has to outlast the container's own mount namespace.
    fn prepare(&self, id: ProcessId, spec: ContainerSpec) -> Result<Container, Error> {
        let sandbox = self.sandbox(&spec.sandbox)?;
        for mount in &spec.mounts {
            if let Source::Memory { name, size_bytes } = &mount.source {
                sandbox.mount_memory(name, *size_bytes)?;
            }
        }
        let name = format!("{}-{id}", self.instance);
        let cgroup = (self.applies_limits && spec.limits != Limits::default())
            .then(|| Cgroup::create(Path::new(root::CGROUPS), &format!("kicksled-{name}"), spec.limits));
        let shares_pids = sandbox.pids.is_some() || spec.target.is_some();
        Ok(Container::new(spec, sandbox.on_disk().join("containers").join(name), cgroup.transpose()?, shares_pids))
    }

    fn fork_container(
        &self,
        id: ProcessId,
        container: &Container,
        start: Option<&OwnedFd>,
    ) -> Result<(Pid, OwnedFd), Error> {
        let ContainerSpec { sandbox, target, command, stdio, .. } = &container.spec;
        let sandbox = self.sandbox(sandbox)?;
        let is_named = |it: &&Running, name: &str| it.container.as_ref().is_some_and(|it| it.spec.name == name);
        let pids = match target {
            None => sandbox.pids.as_ref().map(|shared| shared.namespace.as_fd()),
            Some(name) => {
                let found = self.running.values().find(|it| it.sandbox == sandbox.spec.id && is_named(it, name));
                let missing = || Error::Config(format!("the target container {name:?} is not running"));
                Some(found.ok_or_else(missing)?.pids.as_fd())
            }
        };
        let launch = Launch { container, ids: self.ids, command, stdio: *stdio, start };
        Ok(self.home.fork(pids, || launch.create(sandbox, &self.host_paths, (id, &self.reports.1)))?)
    }

    fn fork_exec(
        &self,
        id: ProcessId,
        command: &[String],
        stdio: Stdio,
        start: &OwnedFd,
    ) -> Result<(Pid, OwnedFd, String), Error> {
        let found = self.running.get(&id).and_then(|main| Some((main, main.container.as_ref()?)));
        let (main, container) = found.ok_or_else(|| Error::System("the container is not running".to_owned()))?;
        // It has not been waited for, so its id cannot be another process's.
        let pidfd = process::pidfd_open(main.pid, PidfdFlags::empty()).map_err(io::Error::from)?;
        let launch = Launch { container, ids: self.ids, command, stdio, start: Some(start) };
        let (pid, pids) = self.home.fork(Some(main.pids.as_fd()), || launch.join(&pidfd))?;
        Ok((pid, pids, main.sandbox.clone()))
    }

    pub(super) fn record(&mut self, report: Started, fds: Vec<OwnedFd>) {
        if let Some(container) = self.running.get_mut(&report.id).and_then(|it| it.container.as_mut()) {
            container.record(report, fds);
        }
    }

    /// These fail only if the process has ended.
    pub(super) fn signal(&mut self, id: ProcessId, signal: i32) {
        let Some(running) = self.running.get_mut(&id) else { return };
        _ = sys::kill(running.pid, signal);
        match &mut running.container {
            Some(container) => container.must_restart = false,
            // A probe that has timed out must not leave its children behind.
            None if signal == Signal::KILL.as_raw() => _ = process::kill_process_group(running.pid, Signal::KILL),
            None => {}
        }
    }

    /// The seccomp listeners of the containers that start as root with one id.
    pub(super) fn listeners(&self) -> impl Iterator<Item = (ProcessId, &OwnedFd)> {
        self.running.iter().filter_map(|(id, it)| Some((*id, it.container.as_ref()?.listener.as_ref()?)))
    }

    pub(super) fn answer_call(&mut self, id: ProcessId, has_call: bool) {
        let Some(Running { pid, container: Some(container), .. }) = self.running.get_mut(&id) else { return };
        let Some(listener) = container.listener.take().filter(|_| has_call) else { return };
        if let Some(uid) = one_id::answer_call(&listener, *pid) {
            (container.dropped_to, container.must_restart) = (Some(uid), true);
            _ = process::kill_process(*pid, Signal::KILL);
        }
        container.listener = Some(listener);
    }

    pub(super) fn reap(&mut self) {
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            let ended = self.running.extract_if(.., |_, running| running.pid == pid).next();
            if let Some((id, running)) = ended {
                self.finish(id, running, status);
            }
        }
    }

    fn finish(&mut self, id: ProcessId, mut running: Running, status: WaitStatus) {
        let code = status.exit_status().unwrap_or(128 + status.terminating_signal().unwrap_or(0));
        let mut exit = Exit { code, ..Exit::default() };
        if let Some(container) = &mut running.container {
            if let Some(mounts) = container.mounts.take() {
                kill_all_in(&mounts);
            }
            if std::mem::take(&mut container.must_restart) {
                match self.fork_container(id, container, None) {
                    Ok((pid, pids)) => {
                        // The new process has its own copies, and the server must see them close when that ends.
                        container.streams.clear();
                        self.running.insert(id, Running { pid, pids, ..running });
                        return;
                    }
                    Err(error) => exit.message = error.to_string(),
                }
            }
            exit.oom_killed = container.cgroup.as_ref().is_some_and(Cgroup::was_oom_killed);
            exit.message += &tail(&container.termination_message()).unwrap_or_default();
            remove_in_child(vec![container.folder.clone()]);
        }
        _ = send(&running.exit, &Ok::<_, Error>(exit), &[]);
    }
}

fn tail(path: &Path) -> io::Result<String> {
    let (mut file, mut text) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_TERMINATION_MESSAGE)))?;
    file.take(MAX_TERMINATION_MESSAGE).read_to_end(&mut text)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// Where PIDs are shared, a container's other processes do not end with its main one. Their mount namespace tells
/// which they are.
fn kill_all_in(mounts: &OwnedFd) {
    let wanted = rustix::fs::fstat(mounts).map(|it| it.st_ino).ok();
    let is_member =
        |pid: &i32| rustix::fs::stat(format!("/proc/{pid}/ns/mnt")).is_ok_and(|it| Some(it.st_ino) == wanted);
    let mut killed = BTreeSet::new();
    // One may fork while the list is read, so it is read until it has nothing new.
    loop {
        let all =
            fs::read_dir("/proc").into_iter().flatten().filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok());
        let found = Vec::from_iter(all.filter(is_member).filter(|pid| killed.insert(*pid)).filter_map(Pid::from_raw));
        if found.is_empty() {
            return;
        }
        found.into_iter().for_each(|pid| _ = process::kill_process(pid, Signal::KILL));
    }
}
