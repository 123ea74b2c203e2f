//! Turns a layer's tar archive into a folder that overlayfs can stack.
//!
//! A layer deletes a lower layer's file `x` with an entry `.wh.x`, which overlayfs wants as the device 0:0. It hides a
//! whole folder's lower content with `.wh..wh..opq`, which overlayfs wants as an attribute of the folder.
//!
//! The kernel resolves each entry's folder as if the layer were the root, and the last name is never followed.
//! So no link leads outside the layer.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, ResolveFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;
use tar::EntryType;

use crate::Error;
use crate::archive::{self, Entry, damaged};
use crate::error::invalid;
use crate::layers::{IMPLIES_FOLDERS, OPAQUE};

/// The id that a container runs as when its own is beyond the user namespace's.
const SPARE_ID: u32 = 65533;
const NO_FOLLOW: AtFlags = AtFlags::SYMLINK_NOFOLLOW;
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

pub(crate) fn unpack(archive: &mut dyn Read, folder: &Path) -> Result<(), Error> {
    let mut layer = Layer { root: File::open(folder)?.into(), folders: BTreeMap::new() };
    archive::for_each_entry(archive, |path, entry| layer.add(path, entry))?;
    Ok(layer.finish()?)
}

struct Layer {
    root: OwnedFd,
    /// A folder's mode and time are set last, since writing in it needs the one and changes the other.
    folders: BTreeMap<PathBuf, (Mode, Timestamps)>,
}

impl Layer {
    fn add(&mut self, path: &Path, entry: &mut Entry) -> Result<(), Error> {
        // The root's own entry is of no use, since an overlay's root is that of its writable layer.
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        let kind = entry.header().entry_type();
        if matches!(kind, EntryType::Char | EntryType::Block | EntryType::XGlobalHeader) && !is_whiteout(name) {
            return Ok(());
        }
        let parent = self.make_folders(parent)?;
        match name.as_bytes().strip_prefix(b".wh.") {
            Some(b".wh..opq") => return Ok(make_opaque(&parent)?),
            Some(b"" | b"." | b"..") => return Err(invalid("the whiteout names no file")),
            Some(hidden) => return Ok(white_out(&parent, OsStr::from_bytes(hidden))?),
            None => {}
        }
        let attributes = Attributes::of(entry)?;
        if archive::is_folder(entry) {
            let folder = make_folder(&parent, name)?;
            let mode = attributes.set_owner(&parent, name)?;
            attributes.set_extended(&folder)?;
            self.folders.insert(path.to_owned(), (mode, attributes.times));
            return Ok(());
        }
        let target = entry.link_name().map_err(damaged)?.unwrap_or_default().into_owned();
        match kind {
            EntryType::Link => self.link(&archive::normalize(&target)?, &parent, name),
            EntryType::Symlink => {
                replacing(&parent, name, || fs::symlinkat(&target, &parent, name))?;
                attributes.set_owner(&parent, name)?;
                Ok(attributes.set_times(&parent, name)?)
            }
            EntryType::Fifo => {
                replacing(&parent, name, || fs::mknodat(&parent, name, FileType::Fifo, Mode::RUSR, 0))?;
                let mode = attributes.set_owner(&parent, name)?;
                fs::chmodat(&parent, name, mode, AtFlags::empty()).map_err(io::Error::from)?;
                Ok(attributes.set_times(&parent, name)?)
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = replacing(&parent, name, || fs::openat(&parent, name, flags, Mode::RUSR | Mode::WUSR))?;
                let file = File::from(file);
                archive::copy_entry(entry, &file)?;
                // The owner comes first, since a change of owner clears the setuid bit and the capabilities.
                let mode = attributes.set_owner(&parent, name)?;
                attributes.set_extended(&file)?;
                fs::fchmod(&file, mode).map_err(io::Error::from)?;
                Ok(attributes.set_times(&parent, name)?)
            }
            _ => Err(invalid(format!("the entry has the unknown type {:?}", char::from(kind.as_byte())))),
        }
    }

    fn open_folder(&self, path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        let (path, rules) = (Path::new(".").join(path), ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS);
        loop {
            match fs::openat2(&self.root, &path, FOLDER | flags, Mode::empty(), rules) {
                // A rename anywhere on the machine makes the kernel doubt a link's `..`.
                Err(Errno::AGAIN) => {}
                opened => return opened,
            }
        }
    }

    /// An archive need not list a file's folders.
    fn make_folders(&self, path: &Path) -> io::Result<OwnedFd> {
        let mut missing = Vec::new();
        let mut existing = path;
        let mut folder = loop {
            match (self.open_folder(existing, OFlags::empty()), existing.parent().zip(existing.file_name())) {
                (Err(Errno::NOENT | Errno::NOTDIR), Some((parent, name))) => {
                    missing.push(name);
                    existing = parent;
                }
                (opened, _) => break opened?,
            }
        };
        for name in missing.into_iter().rev() {
            if fs::statat(&folder, name, NO_FOLLOW).is_ok_and(|stat| type_of(&stat) != FileType::CharacterDevice) {
                return Err(invalid(format!("{name:?} is not a folder of this layer")).into());
            }
            folder = make_folder(&folder, name)?;
            fs::fsetxattr(&self.root, IMPLIES_FOLDERS, b"y", XattrFlags::empty())?;
        }
        Ok(folder)
    }

    fn link(&self, target: &Path, parent: &OwnedFd, name: &OsStr) -> Result<(), Error> {
        let link = || {
            let (folder, file) = target.parent().zip(target.file_name()).ok_or(Errno::NOENT)?;
            let folder = self.open_folder(folder, OFlags::empty())?;
            replacing(parent, name, || fs::linkat(&folder, file, parent, name, AtFlags::empty()))
        };
        link().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => invalid(format!("the hard link's target {target:?} is not in this layer")),
            _ => error.into(),
        })
    }

    fn finish(self) -> io::Result<()> {
        for (path, (mode, times)) in self.folders.iter().rev() {
            match self.open_folder(path, OFlags::NOFOLLOW) {
                // A later entry has replaced it.
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {}
                folder => {
                    let folder = folder?;
                    fs::fchmod(&folder, *mode)?;
                    fs::futimens(&folder, times)?;
                }
            }
        }
        Ok(())
    }
}

fn is_whiteout(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b".wh.")
}

fn type_of(stat: &fs::Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

fn open_child(parent: &OwnedFd, name: &OsStr) -> rustix::io::Result<OwnedFd> {
    fs::openat(parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty())
}

fn make_opaque(folder: &OwnedFd) -> io::Result<()> {
    Ok(fs::fsetxattr(folder, OPAQUE, b"y", XattrFlags::empty())?)
}

/// A whiteout hides only what lower layers have under that name.
fn white_out(parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
    match fs::mknodat(parent, name, FileType::CharacterDevice, Mode::empty(), 0) {
        Err(Errno::EXIST) => open_child(parent, name).map_or(Ok(()), |folder| make_opaque(&folder)),
        made => Ok(made?),
    }
}

/// Keeps a folder that is there. One that replaces a whiteout or a file goes on hiding what is below.
fn make_folder(parent: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    let found = open_child(parent, name);
    let is_new = match found {
        Err(Errno::NOENT) => true,
        Err(Errno::NOTDIR | Errno::LOOP) => false,
        _ => return Ok(found?),
    };
    let mode = Mode::from_raw_mode(0o755);
    replacing(parent, name, || fs::mkdirat(parent, name, mode))?;
    let folder = open_child(parent, name)?;
    // The user's umask has no say in an image.
    fs::fchmod(&folder, mode)?;
    if !is_new {
        make_opaque(&folder)?;
    }
    Ok(folder)
}

/// Of two entries with one name, the later one counts.
fn replacing<T>(parent: &OwnedFd, name: &OsStr, make: impl Fn() -> rustix::io::Result<T>) -> io::Result<T> {
    match make() {
        Err(Errno::EXIST) => remove(parent, name).and_then(|()| Ok(make()?)),
        made => Ok(made?),
    }
}

fn remove(parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
    let Ok(folder) = open_child(parent, name) else { return Ok(fs::unlinkat(parent, name, AtFlags::empty())?) };
    for child in fs::Dir::read_from(&folder)? {
        let child = child?;
        let child = OsStr::from_bytes(child.file_name().to_bytes());
        if child != "." && child != ".." {
            remove(&folder, child)?;
        }
    }
    Ok(fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}

struct Attributes {
    owner: Option<Uid>,
    group: Option<Gid>,
    mode: Mode,
    times: Timestamps,
    extended: Vec<(String, Vec<u8>)>,
}

impl Attributes {
    fn of(entry: &mut Entry) -> Result<Self, Error> {
        let mut extended = Vec::new();
        // The tar crate cannot parse a value that has a newline byte, so such an attribute is left out.
        for record in entry.pax_extensions().map_err(damaged)?.into_iter().flatten().flatten() {
            let name = record.key().unwrap_or_default().strip_prefix("SCHILY.xattr.").unwrap_or_default();
            // With overlayfs' own attributes, an image could make one file stand for another.
            if name == "security.capability" || (name.starts_with("user.") && !name.starts_with("user.overlay.")) {
                extended.push((name.to_owned(), record.value_bytes().to_owned()));
            }
        }
        // Go reads a blank field as zero, and some tools write them.
        let header = entry.header();
        let id = |id: io::Result<u64>| u32::try_from(id.unwrap_or(0)).ok().filter(|id| *id != u32::MAX);
        let time = Timespec { tv_sec: header.mtime().unwrap_or(0).try_into().unwrap_or(0), tv_nsec: 0 };
        Ok(Self {
            owner: id(header.uid()).map(Uid::from_raw),
            group: id(header.gid()).map(Gid::from_raw),
            mode: Mode::from_raw_mode(header.mode().unwrap_or(0) & 0o7777),
            times: Timestamps { last_access: time, last_modification: time },
            extended,
        })
    }

    /// Returns the mode to set. An id that the user namespace lacks becomes the spare one, or root if there is only one
    /// id, and its setuid or setgid bit is dropped.
    fn set_owner(&self, parent: &OwnedFd, name: &OsStr) -> io::Result<Mode> {
        let set = |owner: Option<Uid>, group: Option<Gid>| match fs::chownat(parent, name, owner, group, NO_FOLLOW) {
            Err(Errno::INVAL | Errno::PERM) => Ok(false),
            result => result.map(|()| owner.is_some() || group.is_some()),
        };
        let mut mode = self.mode;
        if !set(self.owner, None)? {
            set(Some(Uid::from_raw(SPARE_ID)), None)?;
            mode.remove(Mode::SUID);
        }
        if !set(None, self.group)? {
            set(None, Some(Gid::from_raw(SPARE_ID)))?;
            mode.remove(Mode::SGID);
        }
        Ok(mode)
    }

    fn set_extended(&self, file: impl std::os::fd::AsFd) -> io::Result<()> {
        for (name, value) in &self.extended {
            match fs::fsetxattr(&file, name, value, XattrFlags::empty()) {
                // As under containerd, an attribute that cannot be had here does not fail the image.
                Err(Errno::NOTSUP | Errno::PERM | Errno::INVAL | Errno::TOOBIG) => {}
                set => set?,
            }
        }
        Ok(())
    }

    fn set_times(&self, parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
        Ok(fs::utimensat(parent, name, &self.times, NO_FOLLOW)?)
    }
}
