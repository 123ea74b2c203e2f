//! Paths that an image or a Pod has chosen, and the steps of mounting.
//!
//! Such a path is only ever opened by the kernel's `openat2`, which keeps every link and `..` within a given folder.
//! What is mounted is then the open descriptor, so nothing can be swapped between the check and the use.

use std::ffi::CString;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags, StatVfsMountFlags};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};

use crate::Context;

/// A folder that paths cannot lead out of.
pub(super) struct Confined {
    pub folder: OwnedFd,
    resolve: ResolveFlags,
    /// Of the folders that are made in it.
    mode: Mode,
}

impl Confined {
    /// Absolute links start at the folder, as they would if it were the root.
    pub(super) fn as_root(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self { folder: open_path(path)?, resolve: ResolveFlags::IN_ROOT, mode: Mode::from(0o755) })
    }

    /// A link that would lead outside is an error. New folders get the volume's own mode.
    pub(super) fn as_volume(folder: OwnedFd) -> io::Result<Self> {
        Ok(Self { mode: Mode::from_raw_mode(fs::fstat(&folder)?.st_mode), folder, resolve: ResolveFlags::BENEATH })
    }

    pub(super) fn open(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let resolve = self.resolve | ResolveFlags::NO_MAGICLINKS;
        loop {
            match fs::openat2(&self.folder, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve) {
                // Something on the machine was renamed or mounted during the walk.
                Err(Errno::AGAIN) => {}
                Err(Errno::XDEV) => return Err(io::Error::other("it leads out of its volume")),
                result => return Ok(result?),
            }
        }
    }

    /// Opens a path, and first makes it as a folder or an empty file if it is missing, even behind a link.
    pub(super) fn make(&self, path: &Path, is_folder: bool) -> io::Result<OwnedFd> {
        self.make_within(path, is_folder, 255)
    }

    fn make_within(&self, path: &Path, is_folder: bool, steps: u8) -> io::Result<OwnedFd> {
        match self.open(path, OFlags::PATH) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => return result,
        }
        let (above, steps) = (path.parent().ok_or(Errno::NOENT)?, steps.checked_sub(1).ok_or(Errno::LOOP)?);
        let parent = self.make_within(above, true, steps)?;
        let Some(name) = path.file_name() else { return self.open(path, OFlags::PATH) };
        if let Ok(link) = fs::readlinkat(&parent, name, Vec::new()) {
            return self.make_within(&above.join(std::ffi::OsStr::from_bytes(link.as_bytes())), is_folder, steps);
        }
        let made = match is_folder {
            true => fs::mkdirat(&parent, name, self.mode),
            false => fs::mknodat(&parent, name, FileType::RegularFile, Mode::from(0o644), 0),
        };
        match made {
            Ok(()) | Err(Errno::EXIST) => self.open(path, OFlags::PATH),
            Err(error) => Err(error.into()),
        }
    }
}

/// For the node process's own paths.
pub(super) fn open_path(path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    let path = path.as_ref();
    fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        .context(format_args!("cannot open {}", path.display()))
}

pub(super) fn type_of(file: impl AsFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(fs::fstat(file)?.st_mode))
}

/// Checks that a name from the server is one step of a path.
pub(super) fn file_name(name: &str) -> io::Result<&str> {
    let is_plain = !["", ".", ".."].contains(&name) && !name.contains('/');
    is_plain.then_some(name).ok_or_else(|| io::Error::other(format!("{name:?} is not a file name")))
}

/// Makes a folder and those above it. Helpers clear their umask, so the mode is exact.
pub(super) fn make_folder(path: impl AsRef<Path>, mode: u32) -> io::Result<()> {
    use std::os::unix::fs::DirBuilderExt;
    let made = std::fs::DirBuilder::new().recursive(true).mode(mode).create(&path);
    made.context(format_args!("cannot make {}", path.as_ref().display()))
}

/// For the node process's own paths.
pub(super) fn write(path: impl AsRef<Path>, content: &[u8], mode: u32) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::CLOEXEC;
    let file = fs::open(path.as_ref(), flags, Mode::from(mode)).map_err(io::Error::from);
    let written = file.and_then(|file| std::fs::File::from(file).write_all(content));
    written.context(format_args!("cannot write {}", path.as_ref().display()))
}

/// A bind mount of an open file or folder, which is not yet attached anywhere.
pub(super) fn clone_mount(source: impl AsFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    Ok(mount::open_tree(source, "", flags | OpenTreeFlags::AT_EMPTY_PATH)?)
}

pub(super) fn attach(mount: impl AsFd, target: impl AsFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(mount, "", target, "", flags)?)
}

/// Mounts a new file system on a folder, which is made if it is missing, and must not be a link.
pub(super) fn mount_new(kind: &str, target: impl AsRef<Path>, flags: MountFlags, options: &str) -> io::Result<()> {
    let target = target.as_ref();
    let mount = || {
        if fs::mkdirat(CWD, target, Mode::from(0o755)).is_err() && !target.symlink_metadata()?.is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        io::Result::Ok(mount::mount(kind, target, kind, flags | MountFlags::NOSUID, &*CString::new(options)?)?)
    };
    mount().context(format_args!("cannot mount {kind} on {}", Path::new("/").join(target).display()))
}

/// Mounts `proc` or `sys` in the current folder. The kernel allows that only if one like it is wholly visible already.
pub(super) fn mount_kernel_files(folder: &str, mut flags: MountFlags) -> io::Result<()> {
    let visible = fs::statvfs(Path::new("/").join(folder))?.f_flag;
    let like = [
        (StatVfsMountFlags::NOATIME, MountFlags::NOATIME),
        (StatVfsMountFlags::NODIRATIME, MountFlags::NODIRATIME),
        (StatVfsMountFlags::RDONLY, MountFlags::RDONLY),
    ];
    flags.extend(like.into_iter().filter(|(found, _)| visible.contains(*found)).map(|(_, flag)| flag));
    let kind = if folder == "sys" { "sysfs" } else { folder };
    mount_new(kind, folder, flags | MountFlags::NODEV | MountFlags::NOEXEC, "")
}

/// Makes the current folder the root, and drops every mount outside it.
pub(super) fn pivot_root() -> io::Result<()> {
    rustix::process::pivot_root(".", ".")
        .and_then(|()| mount::unmount(".", UnmountFlags::DETACH))
        .and_then(|()| rustix::process::chdir("/"))
        .context("cannot change the root")
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_leads_out_of_a_root_or_a_volume() {
        let outside = tempfile::tempdir().unwrap();
        let inside = outside.path().join("inside");
        std::fs::create_dir(&inside).unwrap();
        for (link, target) in [("up", "../../made"), ("absolute", "/run/deep"), ("loop", "loop"), ("near", "far")] {
            symlink(target, inside.join(link)).unwrap();
        }
        let volume = Confined::as_volume(open_path(&inside).unwrap()).unwrap();
        for path in ["up/a", "absolute", "../a", "/a"] {
            assert_eq!(volume.make(path.as_ref(), true).unwrap_err().to_string(), "it leads out of its volume");
        }
        volume.make("near/a".as_ref(), true).unwrap();
        assert!(inside.join("far/a").is_dir());

        let root = Confined::as_root(&inside).unwrap();
        root.make("/up/file".as_ref(), false).unwrap();
        root.make("/absolute/../a".as_ref(), true).unwrap();
        assert!(inside.join("made/file").is_file() && inside.join("run/a").is_dir());
        assert!(root.make("/loop/a".as_ref(), true).is_err());
        assert_eq!(std::fs::read_dir(outside.path()).unwrap().count(), 1);
    }
}
