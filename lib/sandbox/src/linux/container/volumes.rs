//! Mounts a container's volumes, and the files that it shares with its sandbox.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags};

use super::{Container, IdRange, host_path};
use crate::linux::files::{self, Confined, file_name};
use crate::linux::node::root::{LINKED_VOLUMES, VOLUMES};
use crate::linux::node::sandbox::Sandbox;
use crate::{Context, Error, Mount, Source, sys};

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
    let target = if is_folder { target } else { link_of_key(root, bind.target).unwrap_or(target) };
    let mount = files::clone_mount(&bind.source)?;
    if bind.access == Access::ReadOnly {
        sys::make_tree_read_only(&mount)?;
    }
    files::attach(&mount, target).map(|()| mount)
}

/// A key of a projected volume is a link to a file that each update replaces. A mount over the key must cover the link,
/// or it would go with that file.
fn link_of_key(root: &Confined, path: &Path) -> Option<OwnedFd> {
    let link = root.open(path, OFlags::PATH | OFlags::NOFOLLOW).ok()?;
    fs::readlinkat(&link, "", Vec::new()).ok()?.as_bytes().starts_with(b"..data/").then_some(link)
}

fn open(mount: &Mount, sandbox: &Sandbox, ids: IdRange, host_paths: &[PathBuf]) -> io::Result<OwnedFd> {
    let is_read_only_claim = mount.read_only && matches!(mount.source, Source::Claim(_));
    let writable = |folder: PathBuf| {
        files::make_folder(&folder, 0o777)?;
        let folder = fs::open(folder, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
        if let Some(group) = sandbox.spec.fs_group.filter(|_| !is_read_only_claim) {
            give_to_group(&folder, ids.outer(group), sandbox).context("cannot apply fsGroup")?;
        }
        io::Result::Ok(folder)
    };
    let volume = match &mount.source {
        Source::Projected(name) => files::open_path(sandbox.in_memory().join("projected").join(file_name(name)?)),
        Source::Memory { name, .. } => writable(sandbox.in_memory().join("memory").join(file_name(name)?)),
        Source::EmptyDir(name) => writable(sandbox.on_disk().join("volumes").join(file_name(name)?)),
        Source::Claim(name) => writable(claim_folder(file_name(name)?)?),
        Source::HostPath { path, kind } => host_path::open(path.as_ref(), *kind, &sandbox.spec, host_paths),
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

/// As upstream, this happens once for a Pod, and then owners and modes are its containers' business.
fn give_to_group(folder: &OwnedFd, group: u32, sandbox: &Sandbox) -> io::Result<()> {
    let found = fs::fstat(folder)?;
    let marker = sandbox.in_memory().join(format!("group-{}-{}", found.st_dev, found.st_ino));
    let mut marker = File::options().write(true).create(true).truncate(false).open(marker)?;
    // Containers start side by side, and none may run before the walk is over.
    marker.lock()?;
    let is_skipped = sandbox.spec.skips_matching_volumes && found.st_gid == group && found.st_mode & 0o2770 == 0o2770;
    if marker.metadata()?.len() == 0 && !is_skipped {
        give_tree(folder, group)?;
    }
    marker.write_all(b".")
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
