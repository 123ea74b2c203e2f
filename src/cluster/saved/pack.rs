//! Writes the volumes' folders as a tar archive, in the order of their paths.
//!
//! Processes may be writing meanwhile. A file is saved up to the length that it had when it was opened, and one that has
//! gone is left out. Sockets and devices hold no data, and are left out too.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use tar::{Builder, EntryType, Header};

/// The type of an entry that follows a file which shrank while it was read, and was filled up with zeros. Its link is
/// the true length.
pub(super) const TRUNCATION: u8 = b'T';

/// The pax record with a time of modification, as `SECONDS.NANOSECONDS`.
pub(super) const MODIFIED: &str = "mtime";

/// Some of the folders in `root`.
pub(super) struct Volumes {
    pub root: PathBuf,
    /// In order.
    pub names: Vec<String>,
}

impl Volumes {
    /// Fails if a file cannot be read. A backup that lacked it would be found out too late.
    pub(super) fn check(&self) -> io::Result<()> {
        self.walk(|_, _, _| Ok(()))
    }

    pub(super) fn pack(&self, output: &mut dyn Write) -> io::Result<()> {
        let mut packer = Packer { archive: Builder::new(output), linked: HashMap::new() };
        self.walk(|path, metadata, contents| packer.add(path, metadata, contents))?;
        packer.archive.finish()
    }

    fn walk(&self, mut visit: impl FnMut(&Path, &Metadata, Contents) -> io::Result<()>) -> io::Result<()> {
        let mut pending = Vec::from_iter(self.names.iter().rev().map(PathBuf::from));
        while let Some(path) = pending.pop() {
            let whole = self.root.join(&path);
            let visited = match open(&whole, path.iter().count() == 1) {
                Ok(Some((metadata, contents))) => {
                    if let Contents::Folder(names) = &contents {
                        pending.extend(names.iter().rev().map(|name| path.join(name)));
                    }
                    visit(&path, &metadata, contents)
                }
                Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Err(error),
                _ => Ok(()),
            };
            visited.map_err(|error| io::Error::new(error.kind(), format!("cannot save {whole:?}: {error}")))?;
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

impl Packer<'_> {
    fn add(&mut self, path: &Path, metadata: &Metadata, contents: Contents) -> io::Result<()> {
        let header = |kind| {
            let mut header = Header::new_gnu();
            header.set_entry_type(kind);
            header.set_size(0);
            header.set_mode(metadata.mode() & 0o7777);
            header.set_uid(metadata.uid().into());
            header.set_gid(metadata.gid().into());
            header.set_mtime(metadata.mtime().try_into().unwrap_or(0));
            header
        };
        if !metadata.is_dir() && metadata.nlink() > 1 {
            let first = self.linked.entry((metadata.dev(), metadata.ino())).or_insert_with(|| path.to_owned());
            if first != path {
                return self.archive.append_link(&mut header(EntryType::Link), path, first);
            }
        }
        let modified = format!("{}.{:09}", metadata.mtime(), metadata.mtime_nsec());
        self.archive.append_pax_extensions([(MODIFIED, modified.as_bytes())])?;
        match contents {
            Contents::Folder(_) => self.archive.append_data(&mut header(EntryType::Directory), path, io::empty()),
            Contents::Fifo => self.archive.append_data(&mut header(EntryType::Fifo), path, io::empty()),
            Contents::Link(target) => {
                let mut header = header(EntryType::Symlink);
                // `append_link` would tidy a short target, such as `a//b`.
                match header.set_link_name_literal(target.as_os_str().as_bytes()) {
                    Ok(()) => self.archive.append_data(&mut header, path, io::empty()),
                    Err(_) => self.archive.append_link(&mut header, path, target),
                }
            }
            Contents::File(file) => {
                let (mut regular, length) = (header(EntryType::Regular), metadata.len());
                let mut data = file.take(length);
                regular.set_size(length);
                self.archive.append_data(&mut regular, path, data.by_ref().chain(io::repeat(0)).take(length))?;
                if data.limit() == 0 {
                    return Ok(());
                }
                let read = (length - data.limit()).to_string();
                self.archive.append_link(&mut header(EntryType::new(TRUNCATION)), path, read)
            }
        }
    }
}
