//! Backups, which `kicksled snapshot` writes: a cluster saved at one revision with the files of its volumes, and the copies that start from it.
//!
//! A copy has the same objects, with their uids and revisions, but [addresses and folders](relocation) of its own. The
//! credentials are not saved. The files are streamed both ways, so they may be larger than the memory.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

mod file;
mod helper;
mod pack;
pub mod relocation;
mod unpack;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use axum::Router;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use futures_util::stream;
use kicksled_apiserver::{ApiError, StatusReason};
use kicksled_kubelet::{Folders, Restore};
use kicksled_model::Object;
use kicksled_model::well_known::VOLUMES;
use kicksled_store::disk::Contents;
use kicksled_store::disk::archive::{self, Archive};
use kicksled_store::{Prefix, Snapshot, Store};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

pub use self::file::write;
pub use self::helper::run_task;
use self::pack::Volumes;
pub use self::relocation::Setting;

pub const PATH: &str = "/kicksled/v1/snapshot";

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Saver {
    pub store: Store<Object>,
    pub setting: Setting,
    pub folders: Folders,
}

impl Saver {
    pub fn write_to(&self, output: &mut dyn Write) -> io::Result<()> {
        let cluster = self.store.snapshot();
        let (note, volumes) = (serde_json::json!(self.setting).to_string(), self.volumes(&cluster));
        archive::write(output, &cluster, note.as_bytes(), |attachment| volumes.pack(attachment))
    }

    /// The folder of each volume, and those that have been retained.
    fn volumes(&self, cluster: &Snapshot<Object>) -> Volumes {
        let names = cluster.under(&Prefix::collection(VOLUMES)).map(|volume| volume.key.name().to_owned());
        let names = BTreeSet::from_iter(names.chain(self.folders.made_volumes()));
        Volumes { folders: self.folders.clone(), names }
    }

    pub fn routes(self) -> Router {
        let save = async move || {
            // Once the answer has begun, it can only be cut off, with no reason given.
            let saver = self.clone();
            let checked = spawn_blocking(move || saver.volumes(&saver.store.snapshot()).check()).await;
            checked.map_err(io::Error::from).flatten().map_err(|it| ApiError::new(StatusReason::InternalError, it))?;

            let (sender, mut chunks) = mpsc::channel(4);
            spawn_blocking(move || {
                let written = self.write_to(&mut BufWriter::with_capacity(BUFFER_BYTES, Chunks(&sender)));
                if let Some(error) = written.err().filter(|_| !sender.is_closed()) {
                    tracing::warn!("a snapshot has failed: {error}");
                    drop(sender.blocking_send(Err(error)));
                }
            });
            let body = Body::from_stream(stream::poll_fn(move |context| chunks.poll_recv(context)));
            Ok::<_, ApiError>(([(CONTENT_TYPE, "application/octet-stream")], body))
        };
        Router::new().route(PATH, get(save))
    }
}

/// The body of an answer. A write waits for the client.
struct Chunks<'a>(&'a mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for Chunks<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(bytes.to_vec())).map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A snapshot that has been read to its end, and found whole and safe.
pub struct Backup {
    pub setting: Setting,
    contents: Contents,
    files: BackupFiles,
}

pub struct BackupFiles {
    path: PathBuf,
    /// The name of each, and whether it has the containers' ids.
    volumes: Vec<(String, bool)>,
    input: BufReader<File>,
    /// Where the tar archive is in the input.
    archive: Range<u64>,
}

impl Backup {
    pub fn read(path: &Path) -> Result<Self, String> {
        let unreadable = |why: io::Error| format!("cannot read the snapshot {}: {why}", path.display());
        let read = archive::read(open_seekable(path).map_err(unreadable)?);
        let Archive { note, contents, mut attachment } = read.map_err(|why| format!("{} {why}", path.display()))?;
        let damaged = format!("{} is damaged", path.display());
        let setting = serde_json::from_slice(&note).map_err(|why| format!("{damaged}: {why}"))?;

        // A volume's name becomes that of a folder.
        let mut volumes = contents.records.iter().map(|record| &record.key).filter(|key| key.collection() == VOLUMES);
        if let Some(key) = volumes.find(|key| matches!(key.name(), "" | "." | "..") || key.name().contains('/')) {
            return Err(format!("{damaged}: {:?} cannot be the name of a volume", key.name()));
        }
        let (start, length) = (attachment.get_mut().stream_position().map_err(unreadable)?, attachment.limit());
        let volumes = unpack::check(&mut attachment).map_err(|why| format!("{damaged}: {why}"))?;
        let (input, archive) = (attachment.into_inner(), start..start + length);
        Ok(Self { setting, contents, files: BackupFiles { path: path.to_owned(), volumes, input, archive } })
    }

    /// The objects, as they must be in another setting, and the files.
    pub fn moved_to(mut self, new: &Setting) -> Result<(Contents, BackupFiles), String> {
        for record in &mut self.contents.records {
            let Some(stored) = &mut record.value else { continue };
            let moved = relocation::moved(&record.key, stored, &self.setting, new);
            let attempt = format_args!("{} cannot be started: {}", self.files.path.display(), record.key);
            if let Some(bytes) = moved.map_err(|why| format!("{attempt}: {why}"))? {
                *stored = bytes.into();
            }
        }
        Ok((self.contents, self.files))
    }
}

impl BackupFiles {
    /// The folders go again unless the result is kept.
    pub fn restore(mut self, folders: &Folders, is_durable: bool) -> Result<Restore, String> {
        let (restore, root) = (Restore::begin(folders.clone()), folders.volumes());
        let unpacked = self.unpack(folders, &restore);
        let synced = unpacked.and_then(|()| if is_durable && root.exists() { sync_files(&root) } else { Ok(()) });
        synced.map_err(|why| format!("cannot restore the volumes of {}: {why}", self.path.display())).map(|()| restore)
    }

    fn unpack(&mut self, folders: &Folders, restore: &Restore) -> io::Result<()> {
        let root = folders.volumes();
        for (name, _) in &self.volumes {
            restore.make_volume(name).map_err(unpack::at(name.as_ref()))?;
        }
        let for_containers = Vec::from_iter(self.volumes.iter().filter(|(_, is)| *is).map(|(name, _)| name));
        let start_helper = || helper::start_unpacking(&folders.inside()?, &restore.volumes_for_helper()?);
        // A machine that cannot run containers can still open the snapshot, and read the files.
        let warn = |why| tracing::warn!("the containers' files cannot keep their owners: {why}");
        let helper = (!for_containers.is_empty()).then(start_helper).and_then(|helper| helper.map_err(warn).ok());
        let has_helper = helper.is_some();
        if let Some(helper) = helper {
            for_containers.iter().try_for_each(|name| restore.give_to_containers(name))?;
            helper::unpack(helper, self.read_archive()?)?;
        }
        unpack::unpack_outside(self.read_archive()?, &root, has_helper)
    }

    fn read_archive(&mut self) -> io::Result<impl Read> {
        self.input.seek(SeekFrom::Start(self.archive.start))?;
        Ok(self.input.by_ref().take(self.archive.end - self.archive.start))
    }
}

/// A snapshot is read more than once, so one that comes through a pipe is first put in a file with no name.
fn open_seekable(path: &Path) -> io::Result<File> {
    let mut file = File::open(path)?;
    if file.metadata()?.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    if file.stream_position().is_ok() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut file, &mut copy).map(|_| copy)
}

/// One call for the whole file system is far quicker than one for each file.
fn sync_files(folder: &Path) -> io::Result<()> {
    let folder = File::open(folder)?;
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(&folder)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    folder.sync_all()
}
