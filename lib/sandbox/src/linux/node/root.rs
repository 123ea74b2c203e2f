//! The node process's own root: a file system in memory, with the few folders of the machine that containers need.
//!
//! Nothing else of the user's is mounted here, so even a fault in a container's mounts could not expose it.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use rustix::mount::{MountFlags, MountPropagationFlags, mount_change};

use crate::linux::files::{self, Confined};
use crate::{Context, Folders, sys};

pub(in crate::linux) const LAYERS: &str = "/layers";
pub(in crate::linux) const PODS: &str = "/pods";
pub(in crate::linux) const VOLUMES: &str = "/volumes";
/// The folders of the volumes that the user has replaced by links to folders elsewhere.
pub(in crate::linux) const LINKED_VOLUMES: &str = "/linked";
pub(in crate::linux) const NODES: &str = "/nodes";
/// Each allowed folder of the machine is at its own path below this.
pub(in crate::linux) const HOST: &str = "/host";
/// The part of each sandbox that is kept in memory.
pub(in crate::linux) const RUN: &str = "/run";
/// Where each container puts its root together, in a mount namespace of its own.
pub(in crate::linux) const NEW_ROOT: &str = "/rootfs";
/// An empty folder.
pub(in crate::linux) const EMPTY: &str = "/empty";
pub(in crate::linux) const CGROUPS: &str = "/cgroups";

/// A user namespace may not make devices, so these are the machine's own.
pub(in crate::linux) const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// Must be called in new mount, PID and network namespaces. It also takes the ids of the user namespace's root.
pub(super) fn enter(folders: &Folders, cgroups: Option<&Path>) -> io::Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).context("cannot change mounts")?;
    let own = [(&folders.layers, LAYERS), (&folders.pods, PODS), (&folders.volumes, VOLUMES), (&folders.nodes, NODES)];
    let mut wanted = Vec::from_iter(own.map(|(source, target)| (source.as_path(), PathBuf::from(target))));
    wanted.extend(DEVICES.map(|device| (Path::new(device), device.into())));
    wanted.extend(cgroups.map(|folder| (folder, CGROUPS.into())));
    let volumes = std::fs::read_dir(&folders.volumes)?.flatten().map(|entry| (entry.path(), entry.file_name()));
    let links = Vec::from_iter(volumes.filter(|(path, _)| path.is_symlink() && path.is_dir()));
    wanted.extend(links.iter().map(|(path, name)| (path.as_path(), Path::new(LINKED_VOLUMES).join(name))));
    for path in &folders.host_paths {
        wanted.push((path, Path::new(HOST).join(path.strip_prefix("/").map_err(io::Error::other)?)));
    }
    // The machine's root can reach its own folders only until it changes its ids.
    let clone = |(source, target)| Ok((files::clone_mount(files::open_path(source)?)?, target));
    let mounts: Vec<(OwnedFd, PathBuf)> = wanted.into_iter().map(clone).collect::<io::Result<_>>()?;
    crate::linux::become_root()?;

    // Any folder would do, since only this mount namespace sees it covered.
    files::mount_new("tmpfs", "/dev", MountFlags::empty(), "mode=755")?;
    std::env::set_current_dir("/dev")?;
    let root = Confined::as_root(".")?;
    for folder in [RUN, NEW_ROOT, EMPTY] {
        root.make(folder.as_ref(), true)?;
    }
    files::mount_new("tmpfs", &HOST[1..], MountFlags::empty(), "mode=755")?;
    let around_host_paths = files::open_path(&HOST[1..])?;
    for (mount, target) in mounts {
        files::attach(&mount, root.make(&target, files::type_of(&mount)? == FileType::Directory)?)?;
    }
    // Otherwise a link out of an allowed folder would lead to a new one here, whose files would be lost at the stop.
    sys::make_read_only(around_host_paths).context("cannot make a mount read-only, which needs Linux 5.12")?;
    files::mount_kernel_files("proc", MountFlags::empty())?;
    files::mount_kernel_files("sys", MountFlags::empty())?;
    files::pivot_root()
}
