//! Host paths. The host is the Pod's node, which is a folder, except for the real folders that the user has allowed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags};

use crate::linux::files::{self, Confined, file_name};
use crate::linux::node::root::{HOST, NEW_ROOT, NODES};
use crate::{HostPathKind, SandboxSpec};

pub(super) fn open(path: &Path, kind: HostPathKind, sandbox: &SandboxSpec, allowed: &[PathBuf]) -> io::Result<OwnedFd> {
    let is_real = allowed.iter().any(|folder| path.starts_with(folder));
    let root = match is_real {
        true => Confined::as_root(HOST),
        // The container's own, with their masks. Under `hostPID` and `hostNetwork`, they show the node's namespaces.
        false if path.starts_with("/proc") || path.starts_with("/sys") => Confined::as_root(NEW_ROOT),
        false => node_folder(sandbox),
    }?;
    let make = |is_folder| {
        root.make(path, is_folder).map_err(|error| match error.kind() {
            ErrorKind::ReadOnlyFilesystem if is_real => {
                io::Error::other(format!("{} leads out of --allow-host-paths, or is read-only", path.display()))
            }
            _ => error,
        })
    };
    let existing = || root.open(path, OFlags::PATH).ok();
    let (found, wanted, name) = match kind {
        HostPathKind::Any => return make(true),
        HostPathKind::DirectoryOrCreate => (Some(make(true)?), FileType::Directory, "directory"),
        HostPathKind::FileOrCreate => (Some(make(false)?), FileType::RegularFile, "file"),
        HostPathKind::Directory => (existing(), FileType::Directory, "directory"),
        HostPathKind::File => (existing(), FileType::RegularFile, "file"),
        HostPathKind::Socket => (existing(), FileType::Socket, "socket file"),
        HostPathKind::CharDevice => (existing(), FileType::CharacterDevice, "character device"),
        HostPathKind::BlockDevice => (existing(), FileType::BlockDevice, "block device"),
    };
    found.filter(|found| files::type_of(found).is_ok_and(|it| it == wanted)).ok_or_else(|| {
        let hint = if is_real { "" } else { " in the node's own folder; a real one needs --allow-host-paths" };
        io::Error::other(format!("hostPath type check failed: {} is not a {name}{hint}", path.display()))
    })
}

/// It has the files that manifests expect of any machine.
fn node_folder(sandbox: &SandboxSpec) -> io::Result<Confined> {
    let folder = Path::new(NODES).join(file_name(&sandbox.node_name)?);
    files::make_folder(&folder, 0o755)?;
    let (node, mut hasher) = (Confined::as_root(folder)?, DefaultHasher::new());
    sandbox.node_name.hash(&mut hasher);
    // Each step fails if it has been done before, or if a Pod has put something else there.
    _ = (fs::mkdirat(&node.folder, "tmp", Mode::from(0o1777)), node.make("var/log".as_ref(), true));
    for (name, content) in [
        ("hosts", b"127.0.0.1\tlocalhost\n::1\tlocalhost\n".to_vec()),
        ("resolv.conf", sandbox.resolv_conf.clone().into()),
        ("machine-id", format!("{0:016x}{0:016x}\n", hasher.finish()).into()),
        ("timezone", b"Etc/UTC\n".to_vec()),
        ("localtime", utc_zone_file()),
    ] {
        _ = add_setting(&node, name, &content);
    }
    Ok(node)
}

fn add_setting(node: &Confined, name: &str, text: &[u8]) -> io::Result<usize> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(rustix::io::write(fs::openat(node.make("etc".as_ref(), true)?, name, flags, Mode::from(0o644))?, text)?)
}

/// By RFC 8536: no transitions, one type of local time and its name of four bytes, given twice, and then the rule.
fn utc_zone_file() -> Vec<u8> {
    let counts = [0, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    let block = [b"TZif2".as_slice(), &[0; 15], &counts, &[0; 6], b"UTC\0"].concat();
    [&block, &block, b"\nUTC0\n".as_slice()].concat()
}
