//! Writes the volumes' folders as a tar archive, in the order of their paths.
//!
//! Processes may be writing meanwhile. A file is saved up to the length that it had when it was opened, and one that has
//! gone is left out. Sockets and devices hold no data, and are left out too.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Child;

use kicksled_kubelet::Folders;
use rustix::fs::{Mode, OFlags, SeekFrom, seek};
use rustix::io::Errno;
use tar::{Builder, EntryType, Header};

use super::helper;

/// A sparse file is saved empty, and followed by an entry of this type for each part that is not a hole. Its link is the
/// offset.
pub(super) const EXTENT: u8 = b'E';

/// The type of the last entry of a sparse file, or of one that shrank while it was read and was filled up with zeros.
/// Its link is the true length.
pub(super) const LENGTH: u8 = b'T';

/// The pax record with a time of modification, as `SECONDS.NANOSECONDS`.
pub(super) const MODIFIED: &str = "mtime";

/// The pax record on a volume's own folder that says that its owners are the containers' ids, and not the host's.
pub(super) const CONTAINER_IDS: &str = "KICKSLED.container-ids";

pub(super) struct Volumes {
    pub folders: Folders,
    /// In order.
    pub names: BTreeSet<String>,
}

impl Volumes {
    /// Fails if a file cannot be read. A backup that lacked it would be found out too late.
    pub(super) fn check(&self) -> io::Result<()> {
        self.for_each(helper::CHECK, |volume, helper| helper.map_or_else(|| volume.check(), helper::finish))
    }

    pub(super) fn pack(&self, output: &mut dyn Write) -> io::Result<()> {
        let mut packer = Packer::new(output);
        self.for_each(helper::PACK, |volume, helper| match helper {
            Some(helper) => helper::pack(helper, packer.archive.get_mut()),
            None => packer.add_volume(volume),
        })?;
        packer.archive.finish()
    }

    /// A volume that has the containers' ids comes with a helper that is doing the task.
    fn for_each(&self, task: &str, mut visit: impl FnMut(&Volume, Option<Child>) -> io::Result<()>) -> io::Result<()> {
        for name in &self.names {
            let folder = self.folders.volumes().join(name);
            let needs_helper = self.folders.has_container_ids(name) && folder.is_dir();
            let volume = Volume { name: name.into(), shown: folder.clone(), folder, has_container_ids: false };
            match needs_helper.then(|| helper::start(&self.folders.inside()?, task, &volume)).transpose() {
                Ok(helper) => visit(&volume, helper)?,
                // Where containers cannot run, the volume may only have been made ready for one. No owner is lost then.
                Err(why) => volume.check_is_users(&why).and_then(|()| visit(&volume, None))?,
            }
        }
        Ok(())
    }
}

pub(super) struct Volume {
    pub name: PathBuf,
    pub folder: PathBuf,
    /// Where the user finds the folder. For a helper, the folder itself is `/`.
    pub shown: PathBuf,
    pub has_container_ids: bool,
}

impl Volume {
    pub(super) fn check(&self) -> io::Result<()> {
        self.walk(|_, _, _| Ok(()))
    }

    fn check_is_users(&self, why: &io::Error) -> io::Result<()> {
        let user = rustix::process::geteuid().as_raw();
        self.walk(|_, metadata, _| match metadata.uid() == user {
            true => Ok(()),
            false => Err(io::Error::other(format!("it belongs to a container's user: {why}"))),
        })
    }

    /// Leaves out the end of the archive, since other volumes may follow.
    pub(super) fn pack_alone(&self, output: &mut dyn Write) -> io::Result<()> {
        // Dropping a `Builder` would write that end.
        ManuallyDrop::new(Packer::new(output)).add_volume(self)
    }

    /// Visits each file with its path in the archive.
    fn walk(&self, mut visit: impl FnMut(&Path, &Metadata, Contents) -> io::Result<()>) -> io::Result<()> {
        let mut pending = vec![PathBuf::new()];
        while let Some(path) = pending.pop() {
            // `join` would add a slash for the empty path.
            let within = |folder: &Path| PathBuf::from_iter(folder.iter().chain(&path));
            let visited = match open(&within(&self.folder), path.as_os_str().is_empty()) {
                Ok(Some((metadata, contents))) => {
                    if let Contents::Folder(names) = &contents {
                        pending.extend(names.iter().rev().map(|name| path.join(name)));
                    }
                    visit(&within(&self.name), &metadata, contents)
                }
                Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Err(error),
                _ => Ok(()),
            };
            let failed = |error: io::Error| format!("cannot save {:?}: {error}", within(&self.shown));
            visited.map_err(|error| io::Error::new(error.kind(), failed(error)))?;
        }
        Ok(())
    }
}

enum Contents {
    /// The names in it, in order.
    Folder(Vec<PathBuf>),
    File(File),
    Link(PathBuf),
    Fifo,
}

/// A volume itself may be a link to a folder elsewhere. No link within one is followed.
fn open(path: &Path, is_volume: bool) -> io::Result<Option<(Metadata, Contents)>> {
    let metadata = if is_volume { fs::metadata(path) } else { fs::symlink_metadata(path) }?;
    let contents = match metadata.file_type() {
        kind if kind.is_dir() => {
            let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().into()));
            let mut names = names.collect::<io::Result<Vec<PathBuf>>>()?;
            names.sort();
            Contents::Folder(names)
        }
        _ if is_volume => return Ok(None),
        kind if kind.is_file() => {
            // A link or a FIFO may have taken its place since.
            let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
            let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
            let metadata = file.metadata()?;
            return Ok(metadata.is_file().then_some((metadata, Contents::File(file))));
        }
        kind if kind.is_symlink() => Contents::Link(fs::read_link(path)?),
        kind if kind.is_fifo() => Contents::Fifo,
        _ => return Ok(None),
    };
    Ok(Some((metadata, contents)))
}

struct Packer<'a> {
    archive: Builder<&'a mut dyn Write>,
    /// By device and inode, the first path of each file that has several.
    linked: HashMap<(u64, u64), PathBuf>,
}

impl<'a> Packer<'a> {
    fn new(output: &'a mut dyn Write) -> Self {
        Self { archive: Builder::new(output), linked: HashMap::new() }
    }

    fn add_volume(&mut self, volume: &Volume) -> io::Result<()> {
        volume.walk(|path, metadata, contents| {
            if !volume.has_container_ids || path != volume.name {
                return self.add(path, metadata, contents);
            }
            self.archive.append_pax_extensions([(MODIFIED, modified(metadata).as_bytes()), (CONTAINER_IDS, b"1")])?;
            self.archive.append_data(&mut header(EntryType::Directory, metadata), path, io::empty())
        })
    }

    fn add(&mut self, path: &Path, metadata: &Metadata, contents: Contents) -> io::Result<()> {
        let header = |kind| header(kind, metadata);
        if !metadata.is_dir() && metadata.nlink() > 1 {
            let first = self.linked.entry((metadata.dev(), metadata.ino())).or_insert_with(|| path.to_owned());
            if first != path {
                return self.archive.append_link(&mut header(EntryType::Link), path, first);
            }
        }
        self.add_time(metadata)?;
        match contents {
            Contents::Folder(_) => self.archive.append_data(&mut header(EntryType::Directory), path, io::empty()),
            Contents::Fifo => self.archive.append_data(&mut header(EntryType::Fifo), path, io::empty()),
            Contents::Link(target) => {
                let mut header = header(EntryType::Symlink);
                // `append_link` would normalise a short target, such as `a//b`.
                match header.set_link_name_literal(target.as_os_str().as_bytes()) {
                    Ok(()) => self.archive.append_data(&mut header, path, io::empty()),
                    Err(_) => self.archive.append_link(&mut header, path, target),
                }
            }
            Contents::File(file) => self.add_file(path, metadata, &file),
        }
    }

    /// Of the entry that follows.
    fn add_time(&mut self, metadata: &Metadata) -> io::Result<()> {
        self.archive.append_pax_extensions([(MODIFIED, modified(metadata).as_bytes())])
    }

    fn add_file(&mut self, path: &Path, metadata: &Metadata, mut file: &File) -> io::Result<()> {
        let length = metadata.len();
        let is_sparse = metadata.blocks().saturating_mul(512) < length;
        let (mut entry, mut range) = (header(EntryType::Regular, metadata), 0..if is_sparse { 0 } else { length });
        let true_length = loop {
            let size = range.end - range.start;
            let mut data = file.take(size);
            entry.set_size(size);
            self.archive.append_data(&mut entry, path, data.by_ref().chain(io::repeat(0)).take(size))?;
            if data.limit() > 0 {
                break range.end - data.limit();
            } else if !is_sparse {
                return Ok(());
            }
            let Some(next) = next_extent(file, range.end..length)? else { break length.min(file.metadata()?.len()) };
            (entry, range) = (header(EntryType::new(EXTENT), metadata), next);
            entry.set_link_name(range.start.to_string())?;
            file.seek(io::SeekFrom::Start(range.start))?;
        };
        self.add_time(metadata)?;
        self.archive.append_link(&mut header(EntryType::new(LENGTH), metadata), path, true_length.to_string())
    }
}

fn modified(metadata: &Metadata) -> String {
    format!("{}.{:09}", metadata.mtime(), metadata.mtime_nsec())
}

fn header(kind: EntryType, metadata: &Metadata) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(0);
    header.set_mode(metadata.mode() & 0o7777);
    header.set_uid(metadata.uid().into());
    header.set_gid(metadata.gid().into());
    header.set_mtime(metadata.mtime().try_into().unwrap_or(0));
    header
}

/// The first part of the range that is not a hole.
fn next_extent(file: &File, within: Range<u64>) -> io::Result<Option<Range<u64>>> {
    let extent = seek(file, SeekFrom::Data(within.start))
        .and_then(|start| Ok(start..seek(file, SeekFrom::Hole(start))?.min(within.end)));
    match extent {
        Err(Errno::NXIO) => Ok(None),
        found => Ok(Some(found?).filter(|extent| !extent.is_empty())),
    }
}
