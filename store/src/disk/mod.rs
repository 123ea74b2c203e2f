//! Where the log is kept.
//!
//! The disk holds nothing but the log: one [`Record`] for each revision that still matters. There is no second table
//! of current values to keep in step with it. It is read once, at start; after that it is only written.

pub mod archive;
mod folder;
mod format;
mod rewrite;
mod safety_copy;
mod sled;

use std::io;
use std::time::SystemTime;

use bytes::Bytes;

pub use self::folder::is_store_or_empty;
pub use self::sled::open;
use crate::{Entry, Key, Origin, Revision};

/// What the writer makes its changes durable on.
pub trait Disk: Send {
    /// Applies all of the batch or none of it, and returns only when that would survive a power cut.
    fn write(&mut self, batch: &Batch<'_>) -> io::Result<()>;

    /// Whether much of the space that it takes is no longer needed.
    fn can_shrink(&self) -> bool {
        false
    }

    /// Gives that space back, and loses nothing in a crash. After an error, it can no longer be written to.
    fn shrink(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Keeps nothing, for a store that is not meant to outlive its process.
pub struct NullDisk;

impl Disk for NullDisk {
    fn write(&mut self, _: &Batch<'_>) -> io::Result<()> {
        Ok(())
    }
}

/// One change as it is stored. The value before it is in an earlier record.
#[derive(Clone, Debug)]
pub struct Record<B = Bytes> {
    pub revision: Revision,
    pub key: Key,
    /// `None` for a deletion.
    pub value: Option<B>,
    pub origin: Origin,
    pub time: SystemTime,
}

impl<'a> Record<&'a [u8]> {
    /// An entry that is older than the history, so that nobody will ask who wrote it or when.
    pub(crate) fn of<V: AsRef<[u8]>>(entry: &'a Entry<V>) -> Self {
        let (revision, key, value) = (entry.revision, entry.key.clone(), Some(entry.value.as_ref()));
        Self { revision, key, value, origin: Origin::new(""), time: SystemTime::UNIX_EPOCH }
    }
}

/// What one write to disk does: new records come, and those that compaction has freed go.
#[derive(Debug, Default)]
pub struct Batch<'a> {
    pub append: Vec<Record<&'a [u8]>>,
    /// Applied after `append`, whose records it may name.
    pub remove: Vec<Revision>,
    /// The size of those records' values.
    pub removed_bytes: usize,
    /// Kept apart from the records, since compaction may remove the newest of them.
    pub head: Revision,
    pub compacted: Revision,
}

/// All that a disk holds.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// Oldest first.
    pub records: Vec<Record>,
    pub head: Revision,
    pub compacted: Revision,
}

/// Each message reads on from the name of the folder.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    #[error("is in use by a cluster that is running")]
    InUse,
    #[error("has format {0}, and this program reads only up to format {known}; use a newer release", known = format::VERSION)]
    NewerFormat(u32),
    #[error("is damaged ({0}); restore it from a backup, or move it aside to start afresh")]
    Damaged(String),
    #[error("has no room to write in ({0}); free some space, and start again")]
    Full(io::ErrorKind),
    #[error("cannot be used: {0}")]
    Io(#[source] io::Error),
}

impl From<io::Error> for OpenError {
    fn from(error: io::Error) -> Self {
        if is_lack_of_room(&error) { Self::Full(error.kind()) } else { Self::Io(error) }
    }
}

fn is_lack_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge)
}
