//! Sandboxes: the namespaces and files that the containers of a Pod share.
//!
//! A namespace lasts as long as a descriptor of it, so a sandbox needs a process only if it shares its PIDs. A node is
//! a sandbox too, and a Pod that asks for a host's namespace gets that one's.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustix::mount::{MountFlags, UnmountFlags, unmount};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{UnshareFlags, move_into_link_name_space};

use super::{Node, answer, root};
use crate::inside::remove_tree;
use crate::linux::container::IdRange;
use crate::linux::files::{self, file_name};
use crate::{Context, Error, SandboxSpec, net, sys};

const IPC_SYSCTLS: [&str; 4] = ["kernel/shm", "kernel/msg", "kernel/sem", "fs/mqueue/"];

pub(in crate::linux) struct Sandbox {
    pub spec: SandboxSpec,
    pub network: net::Namespace,
    pub ipc: Rc<OwnedFd>,
    pub uts: Rc<OwnedFd>,
    /// What its containers see as `/dev/shm`.
    pub shm: PathBuf,
    pub pids: Option<Rc<SharedPids>>,
    /// A hash of each projected volume's files.
    pub projected: BTreeMap<String, u64>,
}

/// A PID namespace with a process 1 that only reaps orphans.
pub(in crate::linux) struct SharedPids {
    pub namespace: OwnedFd,
    pause: OwnedFd,
}

/// The node process's own namespaces, to which it returns after each visit to a sandbox's.
pub(super) struct Home {
    pids: OwnedFd,
    others: [OwnedFd; 3],
}

pub(in crate::linux) fn join(namespace: impl AsFd) -> io::Result<()> {
    move_into_link_name_space(namespace.as_fd(), None).context("cannot join a namespace")
}

pub(in crate::linux) fn current_namespace(kind: &str) -> io::Result<OwnedFd> {
    Ok(File::open(format!("/proc/self/ns/{kind}")).context("cannot open a namespace")?.into())
}

impl Home {
    pub(super) fn new() -> io::Result<Self> {
        let others = [current_namespace("net")?, current_namespace("ipc")?, current_namespace("uts")?];
        Ok(Self { pids: current_namespace("pid")?, others })
    }

    /// Forks into a PID namespace, or else as process 1 of a new one. It also returns that namespace.
    pub(super) fn fork(&self, pids: Option<BorrowedFd>, child: impl FnOnce() -> i32) -> io::Result<(Pid, OwnedFd)> {
        pids.map_or_else(|| sys::unshare(UnshareFlags::NEWPID).context("cannot make a PID namespace"), join)?;
        let forked = sys::fork(child).context("cannot fork");
        let forked = forked.and_then(|pid| Ok((pid, current_namespace("pid_for_children")?)));
        join(&self.pids).and(forked)
    }

    fn share_pids(&self) -> io::Result<Rc<SharedPids>> {
        let (pid, namespace) = self.fork(None, || {
            sys::ignore_children();
            // The containers can see this process, so it keeps nothing of the node process's.
            _ = (std::os::unix::fs::chroot(root::EMPTY), std::env::set_current_dir("/"));
            _ = (sys::close_all_but(&[]), rustix::thread::set_name(c"pause"));
            loop {
                rustix::event::pause();
            }
        })?;
        let pause = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty())?;
        Ok(Rc::new(SharedPids { namespace, pause }))
    }
}

impl Drop for SharedPids {
    fn drop(&mut self) {
        _ = rustix::process::pidfd_send_signal(&self.pause, Signal::KILL);
    }
}

impl Sandbox {
    pub(in crate::linux) fn in_memory(&self) -> PathBuf {
        Path::new(root::RUN).join(&self.spec.id)
    }

    pub(in crate::linux) fn on_disk(&self) -> PathBuf {
        Path::new(root::PODS).join(&self.spec.id)
    }

    /// Mounts a file system in memory, unless an earlier container has.
    pub(super) fn mount_memory(&self, name: &str, size_bytes: Option<u64>) -> io::Result<()> {
        let folder = self.in_memory().join("memory").join(file_name(name)?);
        if folder.exists() {
            return Ok(());
        }
        let size = size_bytes.map(|bytes| format!(",size={bytes}")).unwrap_or_default();
        files::mount_new("tmpfs", &folder, MountFlags::NODEV, &format!("mode=1777{size}"))
            .inspect_err(|_| _ = fs::remove_dir(&folder))
    }

    /// Moves the node process into the sandbox's namespaces. The caller must move it back.
    fn new(spec: SandboxSpec, network: net::Namespace, node: Option<&Self>, ids: IdRange) -> Result<Self, Error> {
        let namespace = |kind, flag, of_node: Option<&Rc<OwnedFd>>| match of_node {
            Some(shared) => Ok(shared.clone()),
            None => sys::unshare(flag).context("cannot make a namespace").and(current_namespace(kind)).map(Rc::new),
        };
        let (ipc_of, uts_of) = (node.filter(|_| spec.host_ipc), node.filter(|_| spec.address.is_none()));
        let ipc = namespace("ipc", UnshareFlags::NEWIPC, ipc_of.map(|node| &node.ipc))?;
        let uts = namespace("uts", UnshareFlags::NEWUTS, uts_of.map(|node| &node.uts))?;
        let hostname = uts_of.map_or(&spec.hostname, |node| &node.spec.hostname).clone();
        if uts_of.is_none() {
            rustix::system::sethostname(hostname.as_bytes())
                .context(format_args!("cannot set the host name {hostname:?}"))?;
        }
        join(&network)?;
        // As under containerd, any user may ping.
        fs::write("/proc/sys/net/ipv4/ping_group_range", format!("0 {}", ids.0 - 1)).context("cannot allow pings")?;
        spec.sysctls.iter().try_for_each(|(name, value)| set_sysctl(&spec, name, value))?;

        let folder = Path::new(root::RUN).join(&spec.id);
        files::make_folder(folder.join("memory"), 0o755)?;
        for (name, text) in
            [("hosts", &spec.hosts), ("resolv.conf", &spec.resolv_conf), ("hostname", &(hostname + "\n"))]
        {
            files::write(folder.join(name), text.as_bytes(), 0o644)?;
        }
        let shm = ipc_of.map_or(folder.join("memory/.shm"), |node| node.shm.clone());
        if ipc_of.is_none() {
            files::mount_new("tmpfs", &shm, MountFlags::NODEV | MountFlags::NOEXEC, "mode=1777,size=65536k")?;
        }
        Ok(Self { spec, network, ipc, uts, shm, pids: None, projected: BTreeMap::new() })
    }
}

/// Sets it in the caller's namespaces.
fn set_sysctl(spec: &SandboxSpec, name: &str, value: &str) -> Result<(), Error> {
    // The first separator decides. The other then stands for a dot, as in the name of a device.
    let is_dotted = name.chars().find(|it| ['.', '/'].contains(it)) == Some('.');
    let path = if is_dotted {
        name.split('.').map(|it| it.replace('/', ".")).collect::<Vec<_>>().join("/")
    } else {
        name.to_owned()
    };
    let is_own = (path.starts_with("net/") && spec.address.is_some())
        || (IPC_SYSCTLS.iter().any(|prefix| path.starts_with(prefix)) && !spec.host_ipc);
    if !is_own || path.contains("..") {
        return Err(Error::Config(format!("the sysctl {name:?} is not in a namespace of the Pod's own")));
    }
    let set = fs::write(format!("/proc/sys/{path}"), value);
    set.map_err(|error| Error::Config(format!("cannot set the sysctl {name:?} to {value:?}: {error}")))
}

/// Removes trees in a child, since they may be large.
pub(super) fn remove_in_child(paths: Vec<PathBuf>) {
    if !paths.is_empty() {
        // What is left goes with the sandbox, and a failure is reported then.
        _ = sys::fork(|| {
            sys::close_all_but(&[]).and(paths.iter().try_for_each(|it| remove_tree(it))).map_or(1, |()| 0)
        });
    }
}

pub(super) fn entries(folder: PathBuf) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

impl Node {
    pub(super) fn sandbox(&self, id: &str) -> Result<&Sandbox, Error> {
        self.sandboxes.get(id).ok_or_else(|| Error::System(format!("there is no sandbox {id:?}")))
    }

    pub(super) fn create_sandbox(&mut self, spec: SandboxSpec) -> Result<(), Error> {
        if self.sandboxes.contains_key(file_name(&spec.id)?) {
            return Ok(());
        }
        let node_id = format!(".node-{}", file_name(&spec.node_name)?);
        if (spec.address.is_none() || spec.host_ipc || spec.host_pid) && !self.sandboxes.contains_key(&node_id) {
            let (id, hostname) = (node_id.clone(), spec.node_name.chars().take(64).collect());
            let of_node = SandboxSpec { id, hostname, address: None, sysctls: Vec::new(), ..spec.clone() };
            let node = self.new_sandbox(of_node, None)?;
            self.sandboxes.insert(node_id.clone(), node);
        }
        let pids = match self.sandboxes.get_mut(&node_id).filter(|_| spec.host_pid) {
            Some(Sandbox { pids: Some(pids), .. }) => Some(pids.clone()),
            Some(node) => Some(node.pids.insert(self.home.share_pids()?).clone()),
            None => spec.share_pids.then(|| self.home.share_pids()).transpose()?,
        };
        let sandbox = Sandbox { pids, ..self.new_sandbox(spec, self.sandboxes.get(&node_id))? };
        // The writable layers of an earlier run of the cluster.
        remove_in_child(entries(sandbox.on_disk().join("containers")));
        self.sandboxes.insert(sandbox.spec.id.clone(), sandbox);
        Ok(())
    }

    fn new_sandbox(&self, spec: SandboxSpec, node: Option<&Sandbox>) -> Result<Sandbox, Error> {
        let network = self.hub.attach(spec.address.unwrap_or(spec.node_address)).context("cannot make a network")?;
        let sandbox = Sandbox::new(spec, network, node, self.ids);
        self.home.others.iter().try_for_each(join)?;
        sandbox
    }

    pub(super) fn remove_sandbox(&mut self, id: String, socket: OwnedFd) {
        self.sandboxes.remove(&id);
        for process in self.running.values().filter(|process| process.sandbox == id) {
            _ = kill_process(process.pid, Signal::KILL);
        }
        self.removals.push((id, socket));
    }

    /// Removes the files of the sandboxes in which nothing can write any more.
    pub(super) fn finish_removals(&mut self) {
        let is_idle = |(id, _): &mut (String, OwnedFd)| self.running.values().all(|process| process.sandbox != *id);
        for (id, socket) in self.removals.extract_if(.., is_idle) {
            let remove = || {
                sys::close_all_but(&[socket.as_fd()])?;
                let folder = Path::new(root::RUN).join(file_name(&id)?);
                entries(folder.join("memory")).iter().try_for_each(|it| unmount(it, UnmountFlags::DETACH))?;
                remove_tree(&folder).and(remove_tree(&Path::new(root::PODS).join(&id)))
            };
            let forked = sys::fork(|| {
                answer(
                    &socket,
                    remove().context("cannot remove the Pod's files").map(|()| Vec::new()).map_err(Error::from),
                );
                0
            });
            if let Err(error) = forked {
                answer(&socket, Err(error.into()));
            }
        }
    }
}
