//! What a child of the node process does between its fork and the container's command.
//!
//! It joins the sandbox's namespaces, puts the root together ([`rootfs`], [`volumes`]), makes its [`streams`], becomes
//! the container's [`user`], gives up [`capabilities`] and system calls ([`seccomp`]), and runs the command.

mod capabilities;
mod command;
mod host_path;
pub(super) mod one_id;
pub(super) mod rootfs;
mod seccomp;
mod streams;
mod user;
mod volumes;

use std::convert::Infallible;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use rustix::thread::{ThreadNameSpaceType, UnshareFlags, move_into_thread_name_spaces};
use serde::{Deserialize, Serialize};

use self::user::Account;
pub(super) use self::user::IdRange;
use super::cgroup::Cgroup;
use super::node::sandbox::{self, Sandbox};
use super::{files, send};
use crate::protocol::ProcessId;
use crate::{ContainerSpec, Context, Error, Stdio, sys};

/// What the node process keeps about a container.
pub(super) struct Container {
    pub spec: ContainerSpec,
    /// Holds its writable layer.
    pub folder: PathBuf,
    pub cgroup: Option<Cgroup>,
    shares_pids: bool,
    account: Option<Account>,
    /// Its mount namespace, if it shares its PIDs.
    pub mounts: Option<OwnedFd>,
    // The rest is for `one_id`.
    pub listener: Option<OwnedFd>,
    pub streams: Vec<OwnedFd>,
    pub dropped_to: Option<u32>,
    pub must_restart: bool,
}

/// A new container's report to the node process. It brings the descriptors that [`Container::record`] takes.
#[derive(Deserialize, Serialize)]
pub(super) struct Started {
    pub id: ProcessId,
    account: Account,
}

impl Container {
    pub(super) fn new(spec: ContainerSpec, folder: PathBuf, cgroup: Option<Cgroup>, shares_pids: bool) -> Self {
        let (account, mounts, listener, streams, dropped_to) = Default::default();
        Self { spec, folder, cgroup, shares_pids, account, mounts, listener, streams, dropped_to, must_restart: false }
    }

    pub(super) fn record(&mut self, report: Started, fds: Vec<OwnedFd>) {
        let mut fds = fds.into_iter();
        self.account = Some(report.account);
        self.mounts = self.shares_pids.then(|| fds.next()).flatten();
        self.listener = fds.next();
        self.streams = fds.collect();
    }

    pub(super) fn termination_message(&self) -> PathBuf {
        self.folder.join("termination-log")
    }
}

/// One command to run in a container. Its methods are for a forked child, and return only an exit code for a failure.
pub(super) struct Launch<'a> {
    pub container: &'a Container,
    pub ids: IdRange,
    pub command: &'a [String],
    pub stdio: Stdio,
    /// Where the server waits for the streams. A container that is started again keeps those that it had.
    pub start: Option<&'a OwnedFd>,
}

/// The id of a new container, and the socket for its [`Started`].
type Report<'a> = (ProcessId, &'a OwnedFd);

impl Launch<'_> {
    /// Starts a container's main process.
    pub(super) fn create(&self, sandbox: &Sandbox, host_paths: &[PathBuf], report: Report) -> i32 {
        self.or_report(|| {
            let Container { spec, cgroup, streams, dropped_to, .. } = self.container;
            streams::adopt(streams)?;
            [sandbox.network.as_fd(), sandbox.ipc.as_fd(), sandbox.uts.as_fd()].iter().try_for_each(sandbox::join)?;
            self.close_others(Some(report))?;
            let mut namespaces = UnshareFlags::NEWNS;
            if let Some(cgroup) = cgroup {
                cgroup.join()?;
                namespaces |= UnshareFlags::NEWCGROUP;
            }
            sys::unshare(namespaces).context("cannot make a mount namespace")?;

            let root = rootfs::mount_layers(self.container)?;
            let account = Account::look_up(&root, &spec.user, sandbox.spec.fs_group, *dropped_to)?;
            rootfs::mount_system(self.container, self.ids)?;
            let mut read_only = volumes::mount_all(&root, self.container, sandbox, self.ids, host_paths)?;
            let folder = Path::new(&spec.working_dir);
            root.make(folder, true).context(format_args!("cannot make the working folder {}", folder.display()))?;
            // This comes last, since the place for one mount may have to be made in another.
            read_only.extend(spec.security.read_only_root.then_some(root.folder));
            read_only.into_iter().try_for_each(sys::make_read_only).context("cannot make a mount read-only")?;
            let mounts = self.container.shares_pids.then(|| sandbox::current_namespace("mnt")).transpose()?;
            files::pivot_root()?;
            self.run(account, None, Some(report), Vec::from_iter(mounts))
        })
    }

    /// Starts a process beside the container's main one.
    pub(super) fn join(&self, main: &OwnedFd) -> i32 {
        self.or_report(|| {
            let account = self.container.account.clone().ok_or(Error::System("the container is starting".into()))?;
            let mut namespaces = ThreadNameSpaceType::MOUNT
                | ThreadNameSpaceType::NETWORK
                | ThreadNameSpaceType::INTER_PROCESS_COMMUNICATION
                | ThreadNameSpaceType::HOST_NAME_AND_NIS_DOMAIN_NAME;
            if let Some(cgroup) = &self.container.cgroup {
                cgroup.join()?;
                namespaces |= ThreadNameSpaceType::CONTROL_GROUP;
            }
            move_into_thread_name_spaces(main.as_fd(), namespaces).context("cannot enter the container")?;
            sys::close_all_but(&Vec::from_iter(self.start.into_iter().chain([main]).map(AsFd::as_fd)))?;
            self.run(account, Some(main), None, Vec::new())
        })
    }

    /// No descriptor of the node process may be open in the container, where `/proc/self/fd` would lead to it.
    fn close_others(&self, report: Option<Report>) -> io::Result<()> {
        let kept = self.start.into_iter().chain(report.map(|(_, socket)| socket));
        sys::close_all_but(&Vec::from_iter(kept.map(AsFd::as_fd)))
    }

    fn run(
        &self,
        account: Account,
        main: Option<&OwnedFd>,
        report: Option<Report>,
        mut reported: Vec<OwnedFd>,
    ) -> Result<Infallible, Error> {
        let (spec, security) = (&self.container.spec, &self.container.spec.security);
        let capabilities = capabilities::of(security);
        rustix::process::setsid().context("cannot start a session")?;
        if let Some(start) = self.start {
            send(
                start,
                &Ok::<_, Error>(account.identity()),
                &streams::create(self.stdio, self.ids.outer(account.uid))?,
            )?;
        }
        if self.stdio == Stdio::Terminal {
            rustix::process::ioctl_tiocsctty(io::stdin()).context("cannot take the terminal")?;
        }
        account.assume(self.ids, main)?;
        std::env::set_current_dir(Path::new("/").join(&spec.working_dir)).map_err(|error| {
            Error::Command(format!("cannot enter the working folder {:?}: {error}", spec.working_dir))
        })?;

        // Without `no_new_privs`, only a process that still has its capabilities may add a filter.
        if !security.privileged && !security.seccomp_unconfined {
            sys::add_filter(&seccomp::default_filter(capabilities)?, false).context("cannot add the seccomp filter")?;
        }
        if self.ids.0 == 1
            && let Some(listener) = one_id::pretend(self.container, account.uid, report.is_some())?
        {
            reported.push(listener);
            reported.extend(streams::current()?);
        }
        if let Some((id, socket)) = report {
            send(socket, &Started { id, account: account.clone() }, &reported)?;
        }
        drop(reported);
        self.close_others(None)?;
        capabilities::keep_only(capabilities).context("cannot drop capabilities")?;
        if security.no_new_privs {
            rustix::thread::set_no_new_privs(true).context("cannot forbid new privileges")?;
        }
        rustix::process::umask(Mode::from(0o022));
        sys::reset_signals();
        Err(command::exec(self.command, &spec.env, &account.home, self.stdio))
    }

    fn or_report(&self, steps: impl FnOnce() -> Result<Infallible, Error>) -> i32 {
        let Err(error) = steps();
        match self.start {
            Some(start) => _ = send(start, &Err::<(), _>(error), &[]),
            None => eprintln!("kicksled: cannot start the container again as its user: {error}"),
        }
        128
    }
}
