//! The node process: it answers the server's requests, and forks containers.
//!
//! It has one thread, so that it can fork, which is much faster than running the binary again. Each request takes a
//! millisecond or two at most. Whatever takes longer, such as mounting a container's root or removing its files, is
//! done by a child, side by side with the others.

mod processes;
mod projected;
pub(super) mod root;
pub(super) mod sandbox;
mod usage;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::Mode;
use rustix::io::retry_on_intr;
use rustix::process::{self, DumpableBehavior, Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::thread::UnshareFlags;

use self::processes::Running;
use self::sandbox::{Home, Sandbox};
use super::container::{IdRange, Started};
use super::{cgroup, receive, send, socket_pair};
use crate::net::Hub;
use crate::protocol::{ProcessId, Request, Setup};
use crate::{Context, Error, sys};

pub(super) const NAMESPACES: UnshareFlags = UnshareFlags::NEWNS
    .union(UnshareFlags::NEWPID)
    .union(UnshareFlags::NEWNET)
    .union(UnshareFlags::NEWIPC)
    .union(UnshareFlags::NEWUTS);

/// Containers inherit this limit, and some programs allocate memory in proportion to it.
const MAX_DESCRIPTORS: u64 = 1 << 20;

struct Node {
    hub: Hub,
    home: Home,
    ids: IdRange,
    host_paths: Vec<PathBuf>,
    /// Differs from that of every other node process, earlier ones too.
    instance: String,
    applies_limits: bool,
    sandboxes: BTreeMap<String, Sandbox>,
    running: BTreeMap<ProcessId, Running>,
    /// Sandboxes whose last processes have yet to end, and where to say that they are removed.
    removals: Vec<(String, OwnedFd)>,
    /// Each new container sends a [`Started`] into the second, and it is read from the first.
    reports: (OwnedFd, OwnedFd),
}

/// The helper's task. Only a new process can be process 1 of the new PID namespace, so the helper makes one, as the
/// server's child, and exits.
pub(super) fn run() -> io::Result<()> {
    sys::close_all_but(&[])?;
    sys::reset_signals();
    let Some((setup, _)) = receive::<Setup>(&io::stdin())? else { return Ok(()) };
    let report = |error: &io::Error| eprintln!("kicksled: the node process failed: {error}");
    let started = sys::unshare(NAMESPACES)
        .context("cannot make namespaces")
        .and_then(|()| sys::fork_sibling(|| serve(setup).inspect_err(report).map_or(1, |()| 0)));
    started.map(drop).or_else(|error| send(&io::stdin(), &Err::<bool, _>(Error::from(error)), &[]))
}

fn serve(setup: Setup) -> io::Result<()> {
    let control = io::stdin().as_fd().try_clone_to_owned()?;
    let node = Node::new(setup).map_err(Error::from);
    send(&control, &node.as_ref().map(|node| node.applies_limits), &[])?;
    let Ok(mut node) = node else { return Ok(()) };
    let result = node.serve(&control);
    // The kernel would kill them anyway, but a cgroup can be removed only once it is empty. This is `kill -1`,
    // which is safe only for process 1 of a PID namespace of its own.
    if process::getpid().is_init() {
        _ = process::kill_process_group(Pid::INIT, Signal::KILL);
    }
    while process::wait(WaitOptions::empty()).is_ok() {}
    result
}

/// If the server no longer waits for an answer, there is nobody to tell.
fn answer(socket: &OwnedFd, result: Result<Vec<OwnedFd>, Error>) {
    _ = send(socket, &result.as_ref().map(drop), result.as_deref().unwrap_or_default());
}

impl Node {
    fn new(Setup { folders, network, id_count, is_root }: Setup) -> io::Result<Self> {
        process::umask(Mode::empty());
        let most = process::getrlimit(Resource::Nofile).maximum.map(|allowed| allowed.min(MAX_DESCRIPTORS));
        process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
        // Where the machine's root runs the cluster, nothing is delegated to the ids that this process takes.
        let cgroups = cgroup::delegated(0).filter(|_| !is_root);
        root::enter(&folders, cgroups.as_deref())?;
        rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
        sys::leave_session_keyring();
        // No container, however privileged, can now trace this process or a fork of it, or look at it through /proc.
        // That would take a capability in the namespace in which it was executed, which is the server's.
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let reports = socket_pair()?;
        rustix::io::ioctl_fionbio(&reports.0, true)?;
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        Ok(Self {
            hub: Hub::new(&network)?,
            home: Home::new()?,
            ids: IdRange(id_count),
            host_paths: folders.host_paths,
            instance: format!("{:x}", now.as_nanos()),
            applies_limits: cgroups.is_some(),
            sandboxes: BTreeMap::new(),
            running: BTreeMap::new(),
            removals: Vec::new(),
            reports,
        })
    }

    /// Returns when the server has closed its socket.
    fn serve(&mut self, control: &OwnedFd) -> io::Result<()> {
        let children = sys::watch_children()?;
        loop {
            let (watched, listeners): (Vec<_>, Vec<_>) = self.listeners().unzip();
            let all = [control, &children, &self.reports.0].into_iter().chain(listeners);
            let mut polled = Vec::from_iter(all.map(|fd| PollFd::new(fd, PollFlags::IN)));
            retry_on_intr(|| poll(&mut polled, None))?;
            let ready = Vec::from_iter(polled.iter().map(PollFd::revents));

            for (id, events) in watched.into_iter().zip(&ready[3..]).filter(|(_, events)| !events.is_empty()) {
                self.answer_call(id, events.contains(PollFlags::IN));
            }
            // A container reports before its command runs, so this comes before its exit, or a request about it.
            while let Ok(Some((report, fds))) = receive::<Started>(&self.reports.0) {
                self.record(report, fds);
            }
            if !ready[1].is_empty() {
                rustix::io::read(&children, &mut [0; 128])?;
                self.reap();
            }
            if !ready[0].is_empty() {
                match receive(control) {
                    Ok(Some((request, sockets))) => self.handle(request, sockets),
                    Ok(None) => return Ok(()),
                    // Its sockets are closed, so that request fails, and the containers run on.
                    Err(error) => eprintln!("kicksled: the node process cannot read a request: {error}"),
                }
            }
            self.finish_removals();
        }
    }

    fn handle(&mut self, request: Request, sockets: Vec<OwnedFd>) {
        let mut sockets = sockets.into_iter();
        let done = |result: Result<(), Error>| result.map(|()| Vec::new());
        match (request, sockets.next(), sockets.next()) {
            (Request::Signal(id, signal), ..) => self.signal(id, signal),
            (Request::Open(what), Some(socket), _) => {
                answer(&socket, self.hub.open(what).map(|fd| vec![fd]).map_err(Error::from));
            }
            (Request::SetFirewall(lists), Some(socket), _) => {
                answer(&socket, done(self.hub.set_firewall(&lists).map_err(Error::from)));
            }
            (Request::CreateSandbox(spec), Some(socket), _) => answer(&socket, done(self.create_sandbox(spec))),
            (Request::RemoveSandbox(id), Some(socket), _) => self.remove_sandbox(id, socket),
            (Request::WriteVolume { sandbox, name, files }, Some(socket), _) => {
                answer(&socket, done(self.write_volume(&sandbox, &name, &files)));
            }
            (Request::Measure(id), Some(socket), _) => {
                if let Err(error) = self.measure(&id, &socket) {
                    answer(&socket, Err(error));
                }
            }
            (Request::Start(id, program), Some(socket), Some(exit)) => {
                if let Err(error) = self.start(id, program, &socket, exit) {
                    answer(&socket, Err(error));
                }
            }
            // There was no room for the descriptors. The server sees them closed.
            _ => {}
        }
    }
}
