//! A data directory: the log in `store/`, and the cluster's [`identity`].
//! The node agent adds [folders](kicksled_agent::Folders) for Pods and volumes.

mod identity;

use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use kicksled_apiserver::registry::decode_stored;
use kicksled_model::Object;
use kicksled_store::disk::{self, Contents, Disk, Nowhere, OpenError};
use kicksled_store::{Retention, Writer};

use self::identity::IDENTITY_FILE;
pub(super) use self::identity::Identity;
use super::addresses::Block;
use crate::Error;
use crate::error::Context;

const STORE: &str = "store";

pub(super) struct Opened {
    pub log: Log,
    pub making: Option<Making>,
    pub identity: Identity,
    pub block: Block,
}

/// A new directory's store. Making it is mostly waiting for syncs, and it will be empty, so the start goes on meanwhile.
pub(super) struct Making {
    path: PathBuf,
    thread: Option<JoinHandle<Result<DiskAndContents, OpenError>>>,
}

type DiskAndContents = (Box<dyn Disk>, Contents);

/// What the store will start from.
pub(super) struct Log {
    path: PathBuf,
    disk: Box<dyn Disk>,
    contents: Contents,
}

/// Takes the directory's lock, and reads it. With no directory, a new cluster that keeps nothing.
pub(super) fn open(path: Option<&Path>, is_passing: bool) -> Result<Opened, Error> {
    let mut making = None;
    let opened = match path {
        Some(path) if path.join(STORE).exists() => disk::open(&path.join(STORE)),
        // The identity is saved after the store has been made, so this is a loss and not a first start.
        Some(path) if path.join(IDENTITY_FILE).exists() => Err(OpenError::Damaged("its folder `store` is gone".into())),
        _ => {
            making = path.map(Making::start).transpose()?;
            Ok((Box::new(Nowhere) as Box<dyn Disk>, Contents::default()))
        }
    };
    let shown = path.unwrap_or(Path::new(""));
    let (disk, contents) = opened.map_err(|error| refusal(shown, &error))?;
    let log = Log { path: shown.to_owned(), disk, contents };

    let old = path.filter(|_| making.is_none());
    if let Some(identity) = old.map(|path| Identity::load(path, log.has_objects())).transpose()?.flatten() {
        return Ok(Opened { log, making, block: Block::again(identity.block), identity });
    }
    let block = Block::any(path.is_some() && !is_passing)?;
    Ok(Opened { log, making, identity: Identity::new(block.range())?, block })
}

impl Making {
    fn start(path: &Path) -> Result<Self, Error> {
        let store = path.join(STORE);
        let thread = thread::Builder::new().spawn(move || disk::open(&store)).context("cannot start a thread")?;
        Ok(Self { path: path.to_owned(), thread: Some(thread) })
    }

    pub(super) fn finish(mut self) -> Result<Box<dyn Disk>, Error> {
        let made = self.thread.take().and_then(|thread| thread.join().ok());
        match made.ok_or_else(|| Error::new(format!("cannot make a store in {}", self.path.display())))? {
            Ok((disk, contents)) if contents.head.0 == 0 && !self.path.join(IDENTITY_FILE).exists() => Ok(disk),
            // Another cluster has got there first.
            Ok(_) => Err(refusal(&self.path, &OpenError::InUse)),
            Err(error) => Err(refusal(&self.path, &error)),
        }
    }
}

/// A start that has been refused for some other reason must not go on holding the lock.
impl Drop for Making {
    fn drop(&mut self) {
        drop(self.thread.take().map(JoinHandle::join));
    }
}

impl Log {
    pub(super) fn load(self) -> Result<Writer<Object>, Error> {
        Writer::load(self.disk, self.contents, decode_stored, Retention::default())
            .map_err(|error| refusal(&self.path, &error))
    }

    /// Starts from a snapshot instead. Nothing is on the disk until the writer is told to fill it.
    pub(super) fn load_from(self, contents: Contents) -> Result<Writer<Object>, Error> {
        if self.has_objects() {
            let advice = "start it without the snapshot, or choose a new directory";
            return Err(Error::new(format!(
                "the data directory {} holds a cluster already; {advice}",
                self.path.display()
            )));
        }
        Writer::load(self.disk, contents, decode_stored, Retention::default())
            .map_err(|error| Error::new(format!("the snapshot {error}")))
    }

    fn has_objects(&self) -> bool {
        self.contents.head.0 > 0
    }
}

/// Stands in for the data directory of a cluster that keeps nothing. It is made only if a Pod or a volume needs it.
pub(super) struct Scratch(pub PathBuf);

impl Scratch {
    pub(super) fn new() -> Result<Self, Error> {
        let secret = ring::rand::generate(&ring::rand::SystemRandom::new()).context("cannot name a folder")?;
        Ok(Self(std::env::temp_dir().join(format!("kicksled-{:016x}", u64::from_ne_bytes(secret.expose())))))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        kicksled_agent::Folders::new(self.0.clone()).remove_all();
    }
}

fn refusal(directory: &Path, error: &OpenError) -> Error {
    let advice = match error {
        OpenError::InUse => {
            "; add to that one with `kubectl apply -f`, or start another with --ephemeral or --data-dir"
        }
        _ => "",
    };
    Error::new(format!("the data directory {} {error}{advice}", directory.display()))
}
