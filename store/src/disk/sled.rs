//! The log in sled. This is the only module that knows sled, and most of it makes up for what sled 0.34 leaves
//! undone: it does not sync, it can panic on a damaged file, and it can recover one without saying what it dropped.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::panic::{self, AssertUnwindSafe, UnwindSafe};
use std::path::Path;
use std::time::{Duration, Instant};

use super::folder::Folder;
use super::format::{self, CHUNK_BYTES, SUMMARY_KEY, Summary};
use super::spare::{Spare, file_names};
use super::{Batch, Contents, Disk, OpenError, is_lack_of_room};
use crate::Revision;

/// sled lets go of its own lock a few milliseconds after it is dropped.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// A scan ignores the cache's limit. Past this size, it pays to open the database afresh after reading it.
const REOPEN_ABOVE_BYTES: usize = 16 << 20;

struct SledDisk {
    db: sled::Db,
    /// Our own handle to sled's data file.
    file: File,
    summary: Summary,
    /// The number of chunks in each record that has more than one.
    long_records: BTreeMap<Revision, u32>,
    /// Last, so that its lock is the last thing to go.
    folder: Folder,
}

/// Opens the log in a folder, making both if need be, and reads it. What is returned is whole, and what is refused as
/// damaged is left as it was found, given room for a copy.
pub fn open(path: &Path) -> Result<(Box<dyn Disk>, Contents), OpenError> {
    let folder = Folder::open(path)?;
    let path = path.join("sled");
    let (db, summary, found) = with_a_spare(&path, || read(&path, &folder))?;
    let head = Revision(summary.head);

    let file = File::open(path.join("db"))?;
    let mut disk = SledDisk { db, file, summary, long_records: found.long_records, folder };
    let contents = Contents { records: found.records, head, compacted: Revision(summary.compacted) };
    // A killed process may have left its last batch in the page cache only, and it is about to be shown.
    disk.write(&Batch { head, compacted: contents.compacted, ..Batch::default() })?;
    disk.folder.check_room()?;
    make_private(&path)?;
    File::open(&path)?.sync_all()?;
    if disk.folder.is_new() {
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
        }
        for &revision in &batch.remove {
            for index in 0..self.long_records.remove(&revision).unwrap_or(1) {
                changes.remove(&format::chunk_key(revision, index));
            }
            self.summary.remove(revision);
        }
        (self.summary.head, self.summary.compacted) = (batch.head.0, batch.compacted.0);
        changes.insert(&SUMMARY_KEY, format::seal(&self.summary));

        // Nothing is written after a failure, so nobody meets what a panic has left half done.
        let apply = AssertUnwindSafe(|| self.db.apply_batch(changes).and_then(|()| self.db.flush()));
        panic::catch_unwind(apply).map_err(|_| io::Error::other("sled gave up"))?.map_err(plain)?;
        // On Linux, `flush` only starts the write-back. The sync is what reaches the device.
        self.file.sync_data()?;
        self.folder.set_mark(batch.head)
    }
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
fn with_a_spare<T>(path: &Path, read: impl FnOnce() -> Result<T, OpenError> + UnwindSafe) -> Result<T, OpenError> {
    // A disk with no room for the copy must still open, since deleting objects may be the way to make room.
    let spare = Spare::of(path).inspect_err(|error| tracing::debug!("cannot copy {}: {error}", path.display()));
    let outcome =
        panic::catch_unwind(read).unwrap_or_else(|_| Err(OpenError::Damaged("sled gave up while reading it".into())));
    if matches!(outcome, Err(OpenError::Damaged(_)))
        && let Err(error) = spare.and_then(Spare::put_back)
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
        None if folder.is_new() => Summary::default(),
        None => return Err(OpenError::Damaged("its log is gone".into())),
    };
    let (head, mark) = (Revision(summary.head), folder.mark());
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
                if began.elapsed() > LOCK_PATIENCE {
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
    fs::read_dir(folder)?.try_for_each(|file| match file?.path() {
        path if path.is_dir() => make_private(&path),
        path => fs::set_permissions(path, Permissions::from_mode(0o600)),
    })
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
