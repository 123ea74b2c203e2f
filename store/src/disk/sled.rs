//! The log in sled. This is the only module that knows sled, and most of it makes up for what sled 0.34 leaves
//! undone: it does not sync, it can panic on a damaged file, and it can recover one without saying what it dropped.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::panic::{self, AssertUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::folder::Folder;
use super::format::{self, CHUNK_BYTES, SUMMARY_KEY, Summary};
use super::rewrite::{self, is_sleds};
use super::safety_copy::{SafetyCopy, file_names};
use super::{Batch, Contents, Disk, OpenError, is_lack_of_room};
use crate::Revision;

/// sled lets go of its own lock a few milliseconds after it is dropped.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// A scan ignores the cache's limit. Past this size, it pays to open the database afresh after reading it.
const REOPEN_ABOVE_BYTES: usize = 16 << 20;

/// To give back less than this is not worth a rewrite.
const MIN_SHRINK_BYTES: usize = 4 << 20;

/// How many times the size of its values a database may be at a start before it is rewritten. A new one is smaller.
const MAX_OVERHEAD: usize = 2;

/// What a record is taken to need besides its value.
const RECORD_BYTES: usize = 256;

struct SledDisk {
    path: PathBuf,
    db: sled::Db,
    /// Our own handle to sled's data file.
    file: File,
    summary: Summary,
    /// The number of chunks in each record that has more than one.
    long_records: BTreeMap<Revision, u32>,
    /// The size of the records' values.
    value_bytes: usize,
    /// The most that has been [needed](Self::needed_bytes) since the file was last written afresh.
    peak_bytes: usize,
    /// Last, so that its lock is the last thing to go.
    folder: Folder,
}

/// Opens the log in a folder, making both if need be, and reads it. What is returned is whole, and what is refused as
/// damaged is left as it was found, given room for a copy.
pub fn open(path: &Path) -> Result<(Box<dyn Disk>, Contents), OpenError> {
    let folder = Folder::open(path)?;
    let path = path.join("sled");
    rewrite::clean_up(&path)?;
    let (db, summary, found) = with_safety_copy(&path, || read(&path, &folder))?;
    let head = Revision(summary.head);

    let file = File::open(path.join("db"))?;
    let value_bytes = found.records.iter().flat_map(|record| &record.value).map(|value| value.len()).sum();
    let peak_bytes = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX) / MAX_OVERHEAD;
    let long_records = found.long_records;
    let mut disk = SledDisk { path: path.clone(), db, file, summary, long_records, value_bytes, peak_bytes, folder };
    let contents = Contents { records: found.records, head, compacted: Revision(summary.compacted) };
    // A killed process may have left its last batch in the page cache only, and it is about to be shown.
    disk.write(&Batch { head, compacted: contents.compacted, ..Batch::default() })?;
    if disk.can_shrink() {
        disk.shrink()?;
    }
    disk.folder.check_room()?;
    make_private(&path)?;
    File::open(&path)?.sync_all()?;
    if disk.folder.is_new {
        if head > Revision(0) {
            tracing::warn!("the file `format` was missing, so the log is taken as it is, up to revision {head}");
        }
        disk.folder.establish()?;
    }
    Ok((Box::new(disk), contents))
}

impl Disk for SledDisk {
    fn write(&mut self, batch: &Batch<'_>) -> io::Result<()> {
        let mut changes = sled::Batch::default();
        for record in &batch.append {
            let encoded = format::encode(record);
            for (index, chunk) in (0..).zip(encoded.chunks(CHUNK_BYTES)) {
                changes.insert(&format::chunk_key(record.revision, index), chunk);
                if index > 0 {
                    self.long_records.insert(record.revision, index + 1);
                }
            }
            self.summary.add(record.revision);
            self.value_bytes += record.value.map_or(0, <[u8]>::len);
        }
        for &revision in &batch.remove {
            for index in 0..self.long_records.remove(&revision).unwrap_or(1) {
                changes.remove(&format::chunk_key(revision, index));
            }
            self.summary.remove(revision);
        }
        self.value_bytes = self.value_bytes.saturating_sub(batch.removed_bytes);
        self.peak_bytes = self.peak_bytes.max(self.needed_bytes());
        (self.summary.head, self.summary.compacted) = (batch.head.0, batch.compacted.0);
        changes.insert(&SUMMARY_KEY, format::seal(&self.summary));

        without_panic(|| self.db.apply_batch(changes).and_then(|()| self.db.flush()))?;
        // On Linux, `flush` only starts the write-back. The sync is what reaches the device.
        self.file.sync_data()?;
        self.folder.set_mark(batch.head)
    }

    /// Once a third has gone. So all the copying comes to at most twice what has been deleted.
    fn can_shrink(&self) -> bool {
        self.peak_bytes.saturating_sub(self.needed_bytes()) > (self.peak_bytes / 3).max(MIN_SHRINK_BYTES)
    }

    fn shrink(&mut self) -> io::Result<()> {
        self.peak_bytes = self.needed_bytes();
        // The user has put it somewhere else, and there it stays.
        if self.path.is_symlink() {
            return Ok(());
        }
        if let Err(error) = rewrite::begin(&self.path).and_then(|draft| self.copy_to(&draft)) {
            tracing::warn!("cannot rewrite {} to give back the space of deleted objects: {error}", self.path.display());
            return rewrite::clean_up(&self.path);
        }
        rewrite::replace(&self.path)?;
        self.db = open_database(&self.path).map_err(io::Error::other)?;
        self.file = File::open(self.path.join("db"))?;
        rewrite::clean_up(&self.path)?;
        make_private(&self.path)?;
        File::open(&self.path)?.sync_all()
    }
}

impl SledDisk {
    fn needed_bytes(&self) -> usize {
        self.value_bytes + self.summary.count as usize * RECORD_BYTES
    }

    /// Makes a new database with the same contents, durably.
    fn copy_to(&self, draft: &Path) -> io::Result<()> {
        let copy = open_database(draft).map_err(io::Error::other)?;
        without_panic(|| {
            self.db.iter().try_for_each(|pair| pair.and_then(|(key, value)| copy.insert(key, value)).map(drop))?;
            copy.flush()
        })?;
        drop(copy);
        // sled may have met damage in the original, and passed over it.
        let found = scan(&open_database(draft).map_err(io::Error::other)?).map_err(io::Error::other)?;
        if found.summary != Some(self.summary) || !self.summary.describes(&found.records) {
            return Err(io::Error::other("the copy is incomplete"));
        }
        file_names(draft)?.iter().try_for_each(|name| File::open(draft.join(name))?.sync_all())?;
        File::open(draft)?.sync_all()
    }
}

/// A database that has failed is not written to again, so nobody meets what a panic has left half done.
fn without_panic<T>(work: impl FnOnce() -> sled::Result<T>) -> io::Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| io::Error::other("sled gave up"))?.map_err(plain)
}

/// What a scan of the database has read.
#[derive(Default)]
struct Found {
    summary: Option<Summary>,
    records: Vec<super::Record>,
    long_records: BTreeMap<Revision, u32>,
    bytes: usize,
}

/// Lets sled read the files at `path`, and undoes what it did to them if they prove to be damaged.
fn with_safety_copy<T>(path: &Path, read: impl FnOnce() -> Result<T, OpenError> + UnwindSafe) -> Result<T, OpenError> {
    // A disk with no room for the copy must still open, since deleting objects may be the way to make room.
    let copy = SafetyCopy::of(path).inspect_err(|error| tracing::debug!("cannot copy {}: {error}", path.display()));
    let outcome =
        panic::catch_unwind(read).unwrap_or_else(|_| Err(OpenError::Damaged("sled gave up while reading it".into())));
    if matches!(outcome, Err(OpenError::Damaged(_)))
        && let Err(error) = copy.and_then(SafetyCopy::put_back)
    {
        tracing::warn!("cannot put {} back as it was found: {error}", path.display());
    }
    outcome
}

fn read(path: &Path, folder: &Folder) -> Result<(sled::Db, Summary, Found), OpenError> {
    let mut db = open_database(path)?;
    let found = scan(&db)?;
    let summary = match found.summary {
        Some(summary) => summary,
        None if folder.is_new => Summary::default(),
        None => return Err(OpenError::Damaged("its log is gone".into())),
    };
    let (head, mark) = (Revision(summary.head), folder.marked);
    if !summary.describes(&found.records) {
        return Err(OpenError::Damaged("records are missing from its log, or deleted ones are back".into()));
    }
    if head < mark {
        return Err(OpenError::Damaged(format!("its log ends at revision {head}, but {mark} was written")));
    }
    if found.bytes > REOPEN_ABOVE_BYTES {
        drop(db);
        db = open_database(path)?;
    }
    Ok((db, summary, found))
}

fn scan(db: &sled::Db) -> Result<Found, OpenError> {
    let (mut found, mut sealed) = (Found::default(), Vec::new());
    let mut chunks = db.iter().peekable();
    while let Some((key, first)) = chunks.next().transpose()? {
        let revision = format::revision_of(&key).unwrap_or_default();
        let unreadable = || OpenError::Damaged(format!("the record of revision {revision} fails its checksum"));
        if key == SUMMARY_KEY {
            found.summary = Some(format::unseal(&first).ok_or_else(unreadable)?);
            continue;
        }
        sealed.clear();
        sealed.extend_from_slice(&first);
        while let Some(Ok((_, more))) =
            chunks.next_if(|next| next.as_ref().is_ok_and(|(key, _)| format::revision_of(key) == Some(revision)))
        {
            sealed.extend_from_slice(&more);
            *found.long_records.entry(revision).or_insert(1) += 1;
        }
        found.bytes += sealed.len();
        let record = format::decode(&sealed).filter(|record| record.revision == revision);
        found.records.push(record.ok_or_else(unreadable)?);
    }
    Ok(found)
}

fn open_database(path: &Path) -> Result<sled::Db, OpenError> {
    // A kill or a full disk can leave these half written, which later openings would take for damage. One is the
    // draft of a snapshot, and the other holds only the settings below. sled writes both again.
    for name in file_names(path)? {
        if name.extension().is_some_and(|extension| extension == "generating") || name == Path::new("conf") {
            fs::remove_file(path.join(name))?;
        }
    }
    let began = Instant::now();
    loop {
        // Values are served from memory and every batch is synced, so sled needs no cache and no timer.
        match sled::Config::new().path(path).cache_capacity(1 << 20).flush_every_ms(None).open() {
            Err(sled::Error::Io(error)) if error.to_string().contains("could not acquire lock") => {
                if began.elapsed() > LOCK_TIMEOUT {
                    return Err(OpenError::InUse);
                }
                std::thread::sleep(Duration::from_millis(1));
            }
            opened => return Ok(opened?),
        }
    }
}

/// sled creates its files with whatever mode the umask allows.
fn make_private(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if is_sleds(entry.file_name().as_ref()) {
            let mode = if entry.path().is_dir() { 0o700 } else { 0o600 };
            fs::set_permissions(entry.path(), Permissions::from_mode(mode))?;
        }
    }
    Ok(())
}

/// An error from one of sled's threads arrives with its kind, but with a dump of its fields for a message.
fn plain(error: sled::Error) -> io::Error {
    let error = io::Error::from(error);
    if is_lack_of_room(&error) { error.kind().into() } else { error }
}

impl From<sled::Error> for OpenError {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) if error.raw_os_error().is_some() || is_lack_of_room(&error) => error.into(),
            sled::Error::Corruption { .. } => Self::Damaged("a part of its log cannot be read".into()),
            other => Self::Damaged(format!("sled says: {other}")),
        }
    }
}
