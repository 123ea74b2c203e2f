//! Mounts a container's volumes, and the files that it shares with its sandbox.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags};

use super::{Container, IdRange};
use crate::linux::files::{self, Confined, file_name};
use crate::linux::node::root::{HOST, LINKED_VOLUMES, NODES, VOLUMES};
use crate::linux::node::sandbox::Sandbox;
use crate::{Context, Error, HostPathKind, Mount, Source, sys};

/// A file or folder that is open, and where it is to appear.
struct Bind<'a> {
    source: OwnedFd,
    target: &'a Path,
    access: Access,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Writable,
    ReadOnly,
    /// As upstream, a projected volume takes the mounts of other volumes, whose places must first be made in it.
    ReadOnlyLater,
}

/// Returns the mounts that the caller has yet to make read-only.
pub(super) fn mount_all(
    root: &Confined,
    container: &Container,
    sandbox: &Sandbox,
    ids: IdRange,
    host_paths: &[PathBuf],
) -> Result<Vec<OwnedFd>, Error> {
    let (spec, mut binds) = (&container.spec, Vec::new());
    let is_sealed = spec.security.read_only_root;
    for path in &spec.image_volumes {
        let folder = root.make(path.as_ref(), true).context(format_args!("cannot make the image's volume {path}"))?;
        if is_sealed && !spec.mounts.iter().any(|mount| Path::new(path).starts_with(&mount.target)) {
            binds.push(Bind { source: folder, target: path.as_ref(), access: Access::Writable });
        }
    }
    let like_root = if is_sealed { Access::ReadOnly } else { Access::Writable };
    let mut shared = vec![
        (sandbox.shm.clone(), "/dev/shm", Access::Writable),
        (sandbox.in_memory().join("hosts"), "/etc/hosts", Access::Writable),
        (sandbox.in_memory().join("hostname"), "/etc/hostname", like_root),
        (sandbox.in_memory().join("resolv.conf"), "/etc/resolv.conf", like_root),
    ];
    if let Some(path) = &spec.termination_message_path {
        files::write(container.termination_message(), b"", 0o666)?;
        shared.push((container.termination_message(), path, Access::Writable));
    }
    for (source, target, access) in shared {
        if spec.mounts.iter().all(|mount| Path::new("/").join(&mount.target) != Path::new(target)) {
            binds.push(Bind { source: files::open_path(source)?, target: target.as_ref(), access });
        }
    }
    for mount in &spec.mounts {
        let source = open(mount, sandbox, ids, host_paths)
            .map_err(|error| Error::Volume(format!("cannot prepare the volume for {}: {error}", mount.target)))?;
        let access = match mount.source {
            Source::Projected(_) => Access::ReadOnlyLater,
            _ if mount.read_only => Access::ReadOnly,
            _ => Access::Writable,
        };
        binds.push(Bind { source, target: mount.target.as_ref(), access });
    }

    // A mount comes after those above it, which would hide it.
    binds.sort_by_key(|bind| Path::new("/").join(bind.target).components().count());
    let mut read_only = Vec::new();
    for bind in binds {
        let mount = attach(root, &bind).context(format_args!("cannot mount {}", bind.target.display()))?;
        read_only.extend((bind.access == Access::ReadOnlyLater).then_some(mount));
    }
    Ok(read_only)
}

fn attach(root: &Confined, bind: &Bind) -> io::Result<OwnedFd> {
    let is_folder = files::type_of(&bind.source)? == FileType::Directory;
    let target = root.make(bind.target, is_folder)?;
    let [found, top] = [fs::fstat(&target)?, fs::fstat(&root.folder)?].map(|it| (it.st_dev, it.st_ino));
    if found == top {
        return Err(io::Error::other("it would cover the container's root"));
    }
    if is_folder != (files::type_of(&target)? == FileType::Directory) {
        let (volume, image) = if is_folder { ("folder", "file") } else { ("file", "folder") };
        return Err(io::Error::other(format!("the volume is a {volume}, but the container has a {image} there")));
    }
    let mount = files::clone_mount(&bind.source)?;
    if bind.access == Access::ReadOnly {
        sys::make_tree_read_only(&mount)?;
    }
    files::attach(&mount, target).map(|()| mount)
}

fn open(mount: &Mount, sandbox: &Sandbox, ids: IdRange, host_paths: &[PathBuf]) -> io::Result<OwnedFd> {
    let writable = |folder: PathBuf| {
        files::make_folder(&folder, 0o777)?;
        let folder = fs::open(folder, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
        if let Some(group) = sandbox.spec.fs_group.filter(|_| !mount.read_only) {
            give_to_group(&folder, ids.outer(group)).context("cannot apply fsGroup")?;
        }
        io::Result::Ok(folder)
    };
    let volume = match &mount.source {
        Source::Projected(name) => files::open_path(sandbox.in_memory().join("projected").join(file_name(name)?)),
        Source::Memory { name, .. } => writable(sandbox.in_memory().join("memory").join(file_name(name)?)),
        Source::EmptyDir(name) => writable(sandbox.on_disk().join("volumes").join(file_name(name)?)),
        Source::Claim(name) => writable(claim_folder(file_name(name)?)?),
        Source::HostPath { path, kind } => open_host_path(path.as_ref(), *kind, sandbox, host_paths),
    }?;
    match &*mount.sub_path {
        "" => Ok(volume),
        path => Confined::as_volume(volume)?.make(path.as_ref(), true).context(format_args!("the subPath {path:?}")),
    }
}

fn claim_folder(name: &str) -> io::Result<PathBuf> {
    let [linked, own] = [LINKED_VOLUMES, VOLUMES].map(|folder| Path::new(folder).join(name));
    match linked.exists() {
        true => Ok(linked),
        false if own.is_symlink() => Err(io::Error::other(
            "its folder is a link that led nowhere when the first container started: restart the cluster",
        )),
        false => Ok(own),
    }
}

/// Follows upstream's policy `OnRootMismatch`: a folder that has the group already is not walked again.
fn give_to_group(folder: &OwnedFd, group: u32) -> io::Result<()> {
    let found = fs::fstat(folder)?;
    if found.st_gid == group && found.st_mode & 0o2000 != 0 { Ok(()) } else { give_tree(folder, group) }
}

/// Another container may be changing the tree, so it is walked by descriptors, and no link is followed.
fn give_tree(file: &OwnedFd, group: u32) -> io::Result<()> {
    let (mode, path) = (fs::fstat(file)?.st_mode, format!("/proc/self/fd/{}", file.as_raw_fd()));
    let added = match FileType::from_raw_mode(mode) {
        FileType::Symlink => return Ok(()),
        FileType::Directory => 0o2770,
        _ => 0o660,
    };
    if added != 0o660 {
        for entry in std::fs::read_dir(&path)? {
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            match fs::openat(file, entry?.file_name(), flags, Mode::empty()) {
                Err(rustix::io::Errno::NOENT) => {}
                child => give_tree(&child?, group)?,
            }
        }
    }
    fs::chownat(file, "", None, Some(Gid::from_raw(group)), AtFlags::EMPTY_PATH)?;
    Ok(fs::chmod(path, Mode::from_raw_mode(mode | added))?)
}

fn open_host_path(path: &Path, kind: HostPathKind, sandbox: &Sandbox, allowed: &[PathBuf]) -> io::Result<OwnedFd> {
    let is_real = allowed.iter().any(|folder| path.starts_with(folder));
    let root = if is_real { PathBuf::from(HOST) } else { Path::new(NODES).join(file_name(&sandbox.spec.node_name)?) };
    files::make_folder(&root, 0o755)?;
    let root = Confined::as_root(root)?;
    if !is_real {
        // Pods expect these of any machine. Each step fails if it has been done before.
        _ = fs::mkdirat(&root.folder, "tmp", Mode::from(0o1777));
        _ = add_setting(&root, "hosts", b"127.0.0.1\tlocalhost\n::1\tlocalhost\n");
        _ = add_setting(&root, "resolv.conf", sandbox.spec.resolv_conf.as_bytes());
    }
    let (found, wanted, name) = match kind {
        HostPathKind::Any => return root.make(path, true),
        HostPathKind::DirectoryOrCreate => (root.make(path, true), FileType::Directory, "directory"),
        HostPathKind::FileOrCreate => (root.make(path, false), FileType::RegularFile, "file"),
        HostPathKind::Directory => (root.open(path, OFlags::PATH), FileType::Directory, "directory"),
        HostPathKind::File => (root.open(path, OFlags::PATH), FileType::RegularFile, "file"),
        HostPathKind::Socket => (root.open(path, OFlags::PATH), FileType::Socket, "socket file"),
        HostPathKind::CharDevice => (root.open(path, OFlags::PATH), FileType::CharacterDevice, "character device"),
        HostPathKind::BlockDevice => (root.open(path, OFlags::PATH), FileType::BlockDevice, "block device"),
    };
    found.ok().filter(|found| files::type_of(found).is_ok_and(|it| it == wanted)).ok_or_else(|| {
        let hint = if is_real { "" } else { " in the node's own folder; a real one needs --allow-host-paths" };
        io::Error::other(format!("hostPath type check failed: {} is not a {name}{hint}", path.display()))
    })
}

fn add_setting(node: &Confined, name: &str, text: &[u8]) -> io::Result<usize> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(rustix::io::write(fs::openat(node.make("etc".as_ref(), true)?, name, flags, Mode::from(0o644))?, text)?)
}
