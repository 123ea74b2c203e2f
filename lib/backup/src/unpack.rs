//! Restores the volumes' folders from what [`pack`](super::pack) wrote, or from a file that only claims to be that.
//!
//! Nothing can be written outside them. Each entry must lie directly in a folder that an earlier entry has made, so no
//! path leads through a link, and each is created new.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, lchown, symlink};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use tar::{Archive, Entry, EntryType};

use super::pack::{CONTAINER_IDS, EXTENT, LENGTH, MODIFIED};

enum Kind {
    Folder,
    File,
    /// More of the file before it, at this offset.
    Extent(u64),
    /// Of the file before it.
    Length(u64),
    Link(PathBuf),
    HardLink(PathBuf),
    Fifo,
}

#[derive(Clone, Copy)]
struct Attributes {
    mode: u32,
    owner: (u32, u32),
    /// Whether the owner is as containers see it. That is so for a whole volume, or for none of it.
    has_container_ids: bool,
    modified: Timespec,
}

/// Reads every entry, and writes nothing. Returns the names of the volumes, and whether each has the containers' ids.
pub(super) fn check(input: impl Read) -> io::Result<Vec<(String, bool)>> {
    let volumes = walk(input, |_, _, _, _| Ok(()))?.into_iter().filter(|(path, _)| path.iter().count() == 1);
    Ok(volumes.map(|(path, it)| (path.to_string_lossy().into_owned(), it.has_container_ids)).collect())
}

/// Fills the volumes' folders in `root`, except those that a helper fills if there is one. The files are not synced.
pub(super) fn unpack_outside(input: impl Read, root: &Path, has_helper: bool) -> io::Result<()> {
    let is_mine = |attributes: &Attributes| !(has_helper && attributes.has_container_ids);
    // Outside, the containers' ids would name other users, and their 0 the host's root.
    let unowned = unpack(input, root, is_mine, |attributes| !attributes.has_container_ids)?;
    if unowned > 0 {
        tracing::warn!("{unowned} of the volumes' files now belong to you, since only root can give them their owners");
    }
    Ok(())
}

/// The helper's part. With one id, every file stays the user's, and every container sees it as its own.
pub(super) fn unpack_inside(input: impl Read) -> io::Result<()> {
    unpack(input, Path::new("/"), |attributes| attributes.has_container_ids, |_| true).map(drop)
}

/// Returns how many entries did not get their owners.
fn unpack(
    input: impl Read,
    root: &Path,
    is_wanted: impl Fn(&Attributes) -> bool,
    may_own: impl Fn(&Attributes) -> bool,
) -> io::Result<usize> {
    let (mut last_file, mut unowned) = (None::<File>, 0);
    let folders = walk(input, |relative, kind, attributes, data| {
        let path = root.join(relative);
        match kind {
            _ if !is_wanted(&attributes) || relative.iter().count() == 1 => return Ok(()),
            Kind::Folder => return DirBuilder::new().mode(0o700).create(path),
            Kind::HardLink(first) => return fs::hard_link(root.join(first), path),
            Kind::Extent(offset) => {
                let file = last_file.as_mut().ok_or(ErrorKind::InvalidData)?;
                return file.seek(SeekFrom::Start(*offset)).and_then(|_| io::copy(data, file)).map(drop);
            }
            Kind::Length(length) => last_file.take().map_or(Ok(()), |file| file.set_len(*length))?,
            Kind::File => {
                let file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
                io::copy(data, last_file.insert(file))?;
            }
            Kind::Link(target) => symlink(target, &path)?,
            Kind::Fifo => make_fifo(&path)?,
        }
        attributes.apply(&path, kind, may_own(&attributes), &mut unowned)
    })?;
    // Last, and from the inside out, since a mode may forbid writing, and each new entry changes its folder's time.
    for (relative, attributes) in folders.iter().rev().filter(|(_, attributes)| is_wanted(attributes)) {
        let path = root.join(relative);
        attributes.apply(&path, &Kind::Folder, may_own(attributes), &mut unowned).map_err(at(relative))?;
    }
    Ok(unowned)
}

/// Visits each entry that is safe, and fails at any other. Returns the folders.
fn walk(
    input: impl Read,
    mut visit: impl FnMut(&Path, &Kind, Attributes, &mut dyn Read) -> io::Result<()>,
) -> io::Result<BTreeMap<PathBuf, Attributes>> {
    let (mut folders, mut last, mut is_in_file) = (BTreeMap::<_, Attributes>::new(), PathBuf::new(), false);
    for entry in Archive::new(input).entries()? {
        let mut entry = entry?;
        // With a slash or a dot left at its end, the path of a link would be followed.
        let path = PathBuf::from_iter(entry.path()?.components());
        let (kind, mut attributes) = describe(&mut entry).map_err(at(&path))?;
        let volume_of = |path: &Path| folders.get(Path::new(path.iter().next()?)).map(|it| it.has_container_ids);
        attributes.has_container_ids = volume_of(&path).unwrap_or(attributes.has_container_ids);
        let is_plain = |path: &Path| path.components().all(|part| matches!(part, Component::Normal(_)));
        let is_inside = |path: &Path| is_plain(path) && path.parent().is_some_and(|it| folders.contains_key(it));
        let is_safe = match &kind {
            Kind::Extent(_) | Kind::Length(_) => path == last && is_in_file,
            // The order rules out a second entry with one path.
            _ if path <= last => false,
            Kind::Folder if path.iter().count() == 1 => is_plain(&path) && path.to_str().is_some(),
            Kind::HardLink(first) if volume_of(first) != volume_of(&path) => false,
            Kind::HardLink(first) => is_inside(&path) && is_inside(first) && *first < path,
            _ => is_inside(&path),
        };
        if !is_safe {
            return Err(at(&path)(io::Error::other("it is out of place, or leads outside the volumes")));
        }
        visit(&path, &kind, attributes, &mut entry).map_err(at(&path))?;
        is_in_file = matches!(kind, Kind::File | Kind::Extent(_));
        if matches!(kind, Kind::Folder) {
            folders.insert(path.clone(), attributes);
        }
        last = path;
    }
    Ok(folders)
}

fn describe(entry: &mut Entry<'_, impl Read>) -> io::Result<(Kind, Attributes)> {
    let invalid = |what: &str| io::Error::other(format!("its {what} is not valid"));
    let link = entry.link_name()?.map(|link| link.into_owned()).ok_or_else(|| invalid("link"));
    let number = |link: PathBuf| link.to_string_lossy().parse().map_err(|_| invalid("position"));
    let kind = match entry.header().entry_type() {
        EntryType::Directory => Kind::Folder,
        EntryType::Regular => Kind::File,
        EntryType::Symlink => Kind::Link(link?),
        EntryType::Link => Kind::HardLink(link?.components().collect()),
        EntryType::Fifo => Kind::Fifo,
        other if other.as_byte() == EXTENT => Kind::Extent(number(link?)?),
        other if other.as_byte() == LENGTH => Kind::Length(number(link?)?),
        _ => return Err(invalid("type")),
    };
    let records = Vec::from_iter(entry.pax_extensions()?.into_iter().flatten().flatten());
    let has_container_ids = records.iter().any(|record| record.key() == Ok(CONTAINER_IDS));
    let exact = records.iter().find(|record| record.key() == Ok(MODIFIED)).and_then(|record| {
        let (seconds, nanoseconds) = record.value().ok()?.split_once('.')?;
        Some(Timespec { tv_sec: seconds.parse().ok()?, tv_nsec: nanoseconds.parse().ok()? })
    });
    let header = entry.header();
    let whole_seconds = Timespec { tv_sec: header.mtime()?.try_into().map_err(|_| invalid("time"))?, tv_nsec: 0 };
    let id = |id: u64| id.try_into().map_err(|_| invalid("owner"));
    let owner = (id(header.uid()?)?, id(header.gid()?)?);
    Ok((
        kind,
        Attributes {
            mode: header.mode()? & 0o7777,
            owner,
            has_container_ids,
            modified: exact.unwrap_or(whole_seconds),
        },
    ))
}

impl Attributes {
    /// `unowned` counts the entries whose owner could not be set.
    fn apply(mut self, path: &Path, kind: &Kind, may_own: bool, unowned: &mut usize) -> io::Result<()> {
        const SET_IDS: u32 = 0o6000;
        let (user, group) = self.owner;
        match if may_own { lchown(path, Some(user), Some(group)) } else { Err(ErrorKind::PermissionDenied.into()) } {
            // The second is the answer in a user namespace that does not have the owner.
            Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::InvalidInput) => {
                *unowned += usize::from(!matches!(kind, Kind::Length(_)));
                // They would lend this user's rights to a program that was to have another's.
                self.mode &= if matches!(kind, Kind::Folder) { !0 } else { !SET_IDS };
            }
            owned => owned?,
        }
        if !matches!(kind, Kind::Link(_)) {
            fs::set_permissions(path, Permissions::from_mode(self.mode))?;
        }
        let times = Timestamps { last_access: self.modified, last_modification: self.modified };
        Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

#[cfg(target_os = "linux")]
fn make_fifo(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::mkfifoat(CWD, path, rustix::fs::Mode::RUSR)?)
}

#[cfg(not(target_os = "linux"))]
fn make_fifo(_: &Path) -> io::Result<()> {
    Err(io::Error::other("kicksled restores a FIFO only on Linux"))
}

pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{path:?}: {error}"))
}
