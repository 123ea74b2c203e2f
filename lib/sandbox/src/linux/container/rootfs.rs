//! A container's root: the image's layers under a writable one, and `/proc`, `/sys` and `/dev`.

use std::collections::BTreeSet;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, io};

use rustix::mount::{MountFlags, mount, mount_bind};

use super::{Container, IdRange};
use crate::linux::files::{self, Confined, file_name};
use crate::linux::node::root::{DEVICES, EMPTY, LAYERS, NEW_ROOT};
use crate::{Context, sys};

/// Upstream's defaults. They tell of the machine, and not of the container.
const MASKED: [&str; 12] = [
    "proc/acpi",
    "proc/asound",
    "proc/interrupts",
    "proc/kcore",
    "proc/keys",
    "proc/latency_stats",
    "proc/sched_debug",
    "proc/scsi",
    "proc/timer_list",
    "proc/timer_stats",
    "sys/devices/virtual/powercap",
    "sys/firmware",
];
const READ_ONLY: [&str; 5] = ["proc/bus", "proc/fs", "proc/irq", "proc/sys", "proc/sysrq-trigger"];

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("dev/fd", "/proc/self/fd"),
    ("dev/stdin", "/proc/self/fd/0"),
    ("dev/stdout", "/proc/self/fd/1"),
    ("dev/stderr", "/proc/self/fd/2"),
    ("dev/ptmx", "pts/ptmx"),
];

/// Mounts the root, and makes it the current folder.
pub(super) fn mount_layers(container: &Container) -> io::Result<Confined> {
    // The kernel refuses a layer twice. Its upper place is the one that counts.
    let mut seen = BTreeSet::new();
    let names = container.spec.layers.iter().rev().filter(|name| seen.insert(*name));
    let mut layers = names.map(|name| Ok(Path::new(LAYERS).join(file_name(name)?))).collect::<io::Result<Vec<_>>>()?;
    if layers.is_empty() {
        layers.push(EMPTY.into());
    }
    // A volatile mount leaves a mark in its work folder, so a second start needs another.
    let work = container.folder.join(if container.dropped_to.is_some() { "work-again" } else { "work" });
    // This makes the sandbox's folder too. Other users of the machine must not reach a setuid program in it.
    files::make_folder(&container.folder, 0o700)?;
    overlay(&layers, &container.folder.join("upper"), &work, NEW_ROOT.as_ref())?;
    env::set_current_dir(NEW_ROOT)?;
    Confined::as_root(".")
}

/// The layers are given from the top down. This changes the current folder.
pub(in crate::linux) fn overlay(layers: &[PathBuf], upper: &Path, work: &Path, target: &Path) -> io::Result<()> {
    [upper, work].iter().try_for_each(|folder| files::make_folder(folder, 0o755))?;
    // The options must fit in one page. Named by their descriptors, the kernel's 500 layers do.
    let folders = [upper, work].into_iter().chain(layers.iter().map(PathBuf::as_path));
    let opened = folders.map(files::open_path).collect::<io::Result<Vec<_>>>()?;
    let names = Vec::from_iter(opened.iter().map(|fd| fd.as_raw_fd().to_string()));
    env::set_current_dir("/proc/self/fd")?;
    // Without `volatile`, each unmount would sync the whole disk, for a layer that is then removed.
    let (upper, work, lower) = (&names[0], &names[1], names[2..].join(":"));
    let options = format!("userxattr,volatile,index=off,upperdir={upper},workdir={work},lowerdir={lower}");
    mount("overlay", target, "overlay", MountFlags::empty(), &*std::ffi::CString::new(options)?).context(
        "cannot mount an overlay, which needs Linux 5.12, and its folders on a local file system that is not an overlay",
    )
}

/// These come before any volume, and each is a new file system, so no path here passes through a link of the image.
pub(super) fn mount_system(container: &Container, ids: IdRange) -> io::Result<()> {
    let security = &container.spec.security;
    files::mount_kernel_files("proc", MountFlags::empty())?;
    files::mount_kernel_files("sys", if security.privileged { MountFlags::empty() } else { MountFlags::RDONLY })?;
    if let Some(cgroup) = &container.cgroup {
        // Runtimes such as Java's size themselves by the limits that they find here.
        bind_read_only(&cgroup.0, "sys/fs/cgroup")?;
    }
    files::mount_new("tmpfs", "dev", MountFlags::empty(), "mode=755,size=65536k")?;
    for device in DEVICES {
        files::write(&device[1..], b"", 0o666)?;
        mount_bind(device, &device[1..]).context(format_args!("cannot mount {device}"))?;
    }
    DEVICE_LINKS.iter().try_for_each(|(link, target)| symlink(target, link))?;
    let terminals = format!("newinstance,ptmxmode=0666,mode=0620,gid={}", ids.outer(5));
    files::mount_new("devpts", "dev/pts", MountFlags::NOEXEC, &terminals)?;
    files::mount_new("mqueue", "dev/mqueue", MountFlags::NOEXEC | MountFlags::NODEV, "")?;
    if security.privileged || security.unmasked_proc {
        return Ok(());
    }
    for path in MASKED.iter().filter(|path| Path::new(path).exists()) {
        bind_read_only(if Path::new(path).is_dir() { EMPTY } else { "/dev/null" }.as_ref(), path)?;
    }
    READ_ONLY.iter().filter(|path| Path::new(path).exists()).try_for_each(|path| bind_read_only(path.as_ref(), path))
}

fn bind_read_only(source: &Path, target: &str) -> io::Result<()> {
    let bind = || {
        let mount = files::clone_mount(files::open_path(source)?)?;
        sys::make_read_only(&mount)?;
        files::attach(mount, files::open_path(target)?)
    };
    bind().context(format_args!("cannot protect /{target}"))
}
