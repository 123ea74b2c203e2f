//! The small files beside the database, which say what it cannot say about itself.
//!
//! - `lock` is held while the store is open.
//! - `format` names the format, and is read before anything else is touched. It is written last of all in a new
//!   folder, so where it exists, a database and a mark must exist too.
//! - `mark` holds the newest revision that anyone may have been told of. A damaged database can fall back to an
//!   earlier state that is whole in itself, and only the mark shows that.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{OpenError, format};
use crate::Revision;

const MIN_FREE_BYTES: usize = 256 << 10;

const NO_MARK: &str =
    "the file `mark` is lost, so lost writes could go unnoticed; deleting `store/format` accepts that";

pub(super) struct Folder {
    path: PathBuf,
    mark: File,
    /// As it was when the folder was opened.
    pub marked: Revision,
    /// Whether the folder's first opening has yet to finish.
    pub is_new: bool,
    _lock: File,
}

impl Folder {
    pub(super) fn open(path: &Path) -> Result<Self, OpenError> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let lock = open_private(&path.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse,
            TryLockError::Error(error) => error.into(),
        })?;
        let is_new = match fs::read(path.join("format")) {
            Ok(text) => check_format(&text).map(|()| false)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => true,
            Err(error) => return Err(error.into()),
        };
        let marked = match read_mark(path)? {
            Some(revision) => revision,
            None if is_new => Revision::default(),
            None => return Err(OpenError::Damaged(NO_MARK.into())),
        };
        Ok(Self { path: path.to_owned(), mark: open_private(&path.join("mark"))?, marked, is_new, _lock: lock })
    }

    /// It is better to refuse at once than to start, and fail at the first write.
    pub(super) fn check_room(&self) -> io::Result<()> {
        let path = self.path.join("kicksled-space-check");
        let written = open_private(&path)?.write_all(&vec![0; MIN_FREE_BYTES]);
        written.and(fs::remove_file(path))
    }

    /// Declares that the folder now holds a database.
    pub(super) fn establish(&self) -> io::Result<()> {
        self.mark.sync_all()?;
        let draft = self.path.join("format.new");
        let mut file = open_private(&draft)?;
        writeln!(file, "{}", format::VERSION)?;
        file.sync_all()?;
        fs::rename(draft, self.path.join("format"))?;
        // The folder and its parent may both be new, and a file is only as durable as the names that lead to it.
        let path = self.path.canonicalize()?;
        path.ancestors().take(3).filter_map(|folder| File::open(folder).ok()).try_for_each(|folder| folder.sync_all())
    }

    /// Not synced: the mark may lag the database, but must never lead it.
    pub(super) fn set_mark(&self, revision: Revision) -> io::Result<()> {
        self.mark.write_all_at(&format::encode_mark(revision), 0)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Err(error) = self.mark.sync_data() {
            tracing::warn!("cannot sync {}: {error}", self.path.join("mark").display());
        }
    }
}

/// Whether a folder is a store, even a damaged or half-made one, or holds nothing. Any other is somebody else's.
pub fn is_store_or_empty(path: &Path) -> bool {
    let has = |name| path.join(name).is_file();
    // The lock is made first, and then the mark. One of them may have been lost since.
    let has_lock = fs::metadata(path.join("lock")).is_ok_and(|lock| lock.is_file() && lock.len() == 0);
    let count = fs::read_dir(path).map(|entries| entries.take(2).count());
    count.is_ok_and(|count| count == usize::from(has_lock))
        || has_lock && has("mark")
        || has("sled/db") && (has("format") || has("mark"))
}

fn read_mark(folder: &Path) -> io::Result<Option<Revision>> {
    match fs::read(folder.join("mark")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => Ok(read?.first_chunk().and_then(format::decode_mark)),
    }
}

fn check_format(text: &[u8]) -> Result<(), OpenError> {
    match String::from_utf8_lossy(text).trim().parse() {
        Ok(format::VERSION) => Ok(()),
        Ok(version) if version > format::VERSION => Err(OpenError::NewerFormat(version)),
        _ => Err(OpenError::Damaged("the file `format` names no format".into())),
    }
}

fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)
}
