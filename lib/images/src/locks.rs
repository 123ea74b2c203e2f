//! File locks, by which several processes share the store. The kernel releases those of a process that is killed.

use std::fs::{self, File, TryLockError};
use std::io;
use std::io::ErrorKind::{AlreadyExists, NotFound};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Store;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A lock on a file or a folder, held until it is dropped.
#[derive(Debug)]
pub(crate) struct Lock(pub(crate) File);

impl Lock {
    pub(crate) fn shared(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        file.lock_shared().map(|()| Self(file))
    }

    pub(crate) fn exclusive(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        file.lock().map(|()| Self(file))
    }

    pub(crate) fn try_exclusive(path: &Path) -> io::Result<Option<Self>> {
        let file = File::open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started has a copy of the descriptor.
        if let Err(error) = self.0.unlock() {
            tracing::warn!("cannot release a lock in the image store: {error}");
        }
    }
}

/// A locked folder for unfinished work, which is removed when it is dropped. Its name says what the work is, so only
/// one process does it. One that nobody has locked was left by a process that was killed.
pub(crate) struct WorkFolder {
    pub(crate) path: PathBuf,
    store: Store,
    lock: Lock,
}

impl WorkFolder {
    pub(crate) fn try_new(store: &Store, name: &str) -> io::Result<Option<Self>> {
        let path = store.work_folders().join(name);
        let locked = || {
            fs::create_dir_all(&path)?;
            let Some(lock) = Lock::try_exclusive(&path)? else { return Ok(None) };
            // Its last holder may have removed it between the opening and the locking.
            io::Result::Ok((lock.0.metadata()?.ino() == path.metadata()?.ino()).then_some(lock))
        };
        match locked() {
            Err(error) if matches!(error.kind(), NotFound | AlreadyExists) && store.work_folders().is_dir() => Ok(None),
            lock => Ok(lock?.map(|lock| Self { path, store: store.clone(), lock })),
        }
    }

    /// Polls, so that a pull can be cancelled while it waits for another.
    pub(crate) async fn wait_for(store: &Store, name: &str) -> io::Result<Self> {
        loop {
            match Self::try_new(store, name)? {
                Some(folder) => return Ok(folder),
                None => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    pub(crate) fn block_for(store: &Store, name: &str) -> io::Result<Self> {
        loop {
            match Self::try_new(store, name)? {
                Some(folder) => return Ok(folder),
                None => std::thread::sleep(POLL_INTERVAL),
            }
        }
    }

    /// For work that nobody shares.
    pub(crate) fn unique(store: &Store) -> io::Result<Self> {
        Self::block_for(store, &format!("{:032x}", fastrand::u128(..)))
    }

    /// Removes it at once, for a caller who must know whether that worked.
    pub(crate) fn remove(&self) -> io::Result<()> {
        // Once it is gone, another process may make a new folder under its name.
        if self.lock.0.metadata()?.ino() != self.path.metadata().map_or(0, |found| found.ino()) {
            return Ok(());
        }
        self.store.unpacker().remove(&self.path)
    }
}

impl Drop for WorkFolder {
    fn drop(&mut self) {
        if let Err(error) = self.remove() {
            tracing::warn!("cannot remove {}: {error}", self.path.display());
        }
    }
}
