//! What the server asks of the node process, and what it gets back.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The only folders of the machine that the node process can see. Those that are missing are made.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Folders {
    /// Holds the unpacked layers of images.
    pub layers: PathBuf,
    /// Holds a folder for each sandbox, with its containers' writable layers and its empty directories.
    pub pods: PathBuf,
    /// Holds a folder for each persistent volume.
    pub volumes: PathBuf,
    /// Holds a folder for each node, which stands for that node's own disk.
    pub nodes: PathBuf,
    /// The real folders that a [`Source::HostPath`] may lead into. They must exist.
    pub host_paths: Vec<PathBuf>,
}

/// What the containers of one Pod share.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct SandboxSpec {
    /// A file name, such as the Pod's UID.
    pub id: String,
    pub node_name: String,
    pub node_address: Ipv4Addr,
    /// Without an address, the sandbox has its node's network and host name.
    pub address: Option<Ipv4Addr>,
    pub hostname: String,
    pub host_ipc: bool,
    pub host_pid: bool,
    pub share_pids: bool,
    /// Names and values. Only those of the sandbox's own network and IPC namespaces can be set.
    pub sysctls: Vec<(String, String)>,
    /// The text of `/etc/hosts`.
    pub hosts: String,
    /// The text of `/etc/resolv.conf`.
    pub resolv_conf: String,
    /// The group that is given every volume, except host paths. Every container belongs to it.
    pub fs_group: Option<u32>,
    /// Whether a volume whose top folder has that group already is left as it is.
    pub skips_matching_volumes: bool,
}

/// A file of a projected volume.
#[derive(Clone, Debug, Deserialize, Hash, PartialEq, Serialize)]
pub struct VolumeFile {
    /// Relative to the volume.
    pub path: String,
    pub content: Vec<u8>,
    pub mode: u32,
    /// The user that owns it, if not root.
    pub owner: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ContainerSpec {
    /// The id of its sandbox.
    pub sandbox: String,
    pub name: String,
    /// Names within [`Folders::layers`], lowest first.
    pub layers: Vec<String>,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// A later value of a name wins. `PATH` and `HOME` are added if they are missing.
    pub env: Vec<(String, String)>,
    /// It is made if it is missing. Empty means `/`.
    pub working_dir: String,
    pub user: User,
    /// In any order.
    pub mounts: Vec<Mount>,
    /// The image's `VOLUME`s. Each that no mount covers stays writable even if the root is read-only.
    pub image_volumes: Vec<String>,
    pub security: Security,
    pub limits: Limits,
    /// Where the container may write the text of [`Exit::message`].
    pub termination_message_path: Option<String>,
    /// Another container of the sandbox, whose processes this one is to see.
    pub target: Option<String>,
    pub stdio: Stdio,
}

/// Who a container's processes run as.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct User {
    /// The image's `USER`: empty, `user` or `user:group`, by name or by number.
    pub of_image: String,
    /// Outranks all of `of_image`.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub groups: Vec<u32>,
    /// Leaves out the groups that the image's `/etc/group` gives the user.
    pub strict_groups: bool,
    /// Refuses to start as root.
    pub non_root: bool,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Security {
    /// Changes to the default capabilities, such as `NET_ADMIN`, `CAP_NET_ADMIN` or `ALL`.
    pub add_capabilities: Vec<String>,
    pub drop_capabilities: Vec<String>,
    /// Every capability of the user namespace, with no masked paths and no seccomp filter.
    pub privileged: bool,
    pub no_new_privs: bool,
    pub read_only_root: bool,
    pub seccomp_unconfined: bool,
    pub unmasked_proc: bool,
}

/// These apply only if [`NodeProcess::applies_limits`](crate::NodeProcess::applies_limits).
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Limits {
    pub memory_bytes: Option<u64>,
    pub cpu_millis: Option<u64>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Mount {
    pub source: Source,
    /// Empty for the whole volume. A missing folder is made.
    pub sub_path: String,
    /// The path in the container.
    pub target: String,
    pub read_only: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Source {
    /// What [`NodeProcess::write_volume`](crate::NodeProcess::write_volume) wrote by this name. It is always read-only.
    Projected(String),
    /// An empty directory of the sandbox, on disk.
    EmptyDir(String),
    /// An empty directory of the sandbox, in memory.
    Memory { name: String, size_bytes: Option<u64> },
    /// A folder within [`Folders::volumes`].
    Claim(String),
    /// The real path if it is within [`Folders::host_paths`], and otherwise that path in the node's folder.
    HostPath { path: String, kind: HostPathKind },
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum HostPathKind {
    /// Whatever is there, or else a new folder.
    Any,
    DirectoryOrCreate,
    Directory,
    FileOrCreate,
    File,
    Socket,
    CharDevice,
    BlockDevice,
}

/// Which streams a process gets.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub enum Stdio {
    /// Pipes for its output and errors. Its input is empty.
    #[default]
    Output,
    /// Pipes for all three.
    InputAndOutput,
    Terminal,
}

/// The server's ends of a process's streams. They are in blocking mode.
#[derive(Debug)]
pub enum Streams {
    Pipes {
        stdin: Option<OwnedFd>,
        stdout: OwnedFd,
        stderr: OwnedFd,
    },
    /// The master side.
    Terminal(OwnedFd),
}

/// Who a process runs as, once its [`User`] has been looked up in the image.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// The bytes that a sandbox has on disk.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct DiskUsage {
    /// In each [`Source::EmptyDir`], by its name.
    pub volumes: BTreeMap<String, u64>,
    /// In each running container's writable layer, by the container's name.
    pub containers: BTreeMap<String, u64>,
}

/// How a process ended.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Exit {
    /// 128 and the signal's number, if a signal ended it.
    pub code: i32,
    pub oom_killed: bool,
    /// The end of a container's termination message file.
    pub message: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize, thiserror::Error)]
pub enum Error {
    /// The container may not run as it is described, or its user is not in its image.
    #[error("{0}")]
    Config(String),
    /// A volume is not there, or is not what it should be.
    #[error("{0}")]
    Volume(String),
    /// Everything was ready, but the command could not be run.
    #[error("{0}")]
    Command(String),
    /// The system refused a step.
    #[error("{0}")]
    System(String),
    #[error("the node process, which runs the containers, has ended")]
    Ended,
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::System(error.to_string())
    }
}

/// The result of one check of the machine.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Finding {
    /// Such as `user namespaces`.
    pub subject: String,
    pub status: Status,
    /// What was found.
    pub detail: String,
    /// What to do about it, in one or more lines. It is empty if all is well.
    pub fix: String,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Status {
    Ok,
    /// Containers run, but something is missing.
    Limited,
    /// Containers cannot run.
    Failed,
}
