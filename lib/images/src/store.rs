//! The store's folder, and how an image is found in it.
//!
//! ```text
//! names/HASH              a name, and the ID of its image
//! configs/ID              an image's config, which lists its layers' diff IDs
//! blobs/DIFF_ID           a verified layer, as it arrived
//! layers/MAPPING/DIFF_ID  that layer, unpacked for one mapping of user ids
//! work/                   whatever is unfinished
//! ```
//!
//! Everything is renamed into place when it is whole, and a name is written last. A shared lock on a config is a
//! *lease*, which keeps the image and its layers from being removed. Leases and names are made under a brief shared
//! lock on the store's folder, and removal decides under an exclusive one.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::helper::{Helper, Unpacker};
use crate::locks::{Lock, WorkFolder};
use crate::manifest::{self, Config, ConfigFile};
use crate::pull::Pulls;
use crate::reference::Version;
use crate::{Error, ErrorKind, Mirror, Reference};

/// The images that all of a user's clusters share. It is cheap to clone.
#[derive(Clone)]
pub struct Store {
    pub(crate) folder: Arc<Path>,
    unpacker: Arc<dyn Unpacker>,
    pub(crate) mirrors: Arc<[Mirror]>,
    pub(crate) pulls: Arc<Pulls>,
}

/// An image that is ready to run. It cannot be removed from the store until this and its clones are dropped.
#[derive(Clone, Debug)]
pub struct Image {
    /// The digest of its config.
    pub id: String,
    /// The name by which its registry gives exactly this image.
    pub repo_digest: Option<String>,
    pub config: Config,
    /// The names of folders in [`Store::layers_folder`], the lowest first, and none twice.
    pub layers: Vec<String>,
    /// The bytes of its layers, as they arrived.
    pub size: u64,
    _lease: Arc<Lock>,
}

/// What the store keeps for a name.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) name: String,
    pub(crate) id: Digest,
    pub(crate) repo_digest: Option<String>,
}

pub(crate) struct Lease {
    pub(crate) id: Digest,
    pub(crate) file: ConfigFile,
    lock: Lock,
}

impl Store {
    /// `kicksled/images` in the user's cache folder.
    pub fn default_folder() -> Option<PathBuf> {
        let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        Some(chosen.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("kicksled/images"))
    }

    /// Touches nothing until the store is used. `binary` is kicksled's, which is run to unpack layers.
    pub fn open(folder: PathBuf, binary: PathBuf) -> Self {
        Self::with_unpacker(folder, Arc::new(Helper::new(binary)))
    }

    pub(crate) fn with_unpacker(folder: PathBuf, unpacker: Arc<dyn Unpacker>) -> Self {
        Self { folder: folder.into(), unpacker, mirrors: Arc::default(), pulls: Arc::default() }
    }

    pub fn with_mirrors(self, mirrors: Vec<Mirror>) -> Self {
        Self { mirrors: mirrors.into(), ..self }
    }

    /// The image, if the store has it. No registry is asked.
    pub async fn find(&self, reference: &Reference) -> Result<Option<Image>, Error> {
        let reference = reference.clone();
        self.blocking(move |store| store.find_blocking(&reference)).await
    }

    pub(crate) fn find_blocking(&self, reference: &Reference) -> Result<Option<Image>, Error> {
        let Some((record, lease)) = self.lease_by_name(reference)? else { return Ok(None) };
        self.image(lease, record.repo_digest).map(Some)
    }

    pub(crate) fn image(&self, lease: Lease, repo_digest: Option<String>) -> Result<Image, Error> {
        let Lease { id, file, lock } = lease;
        let (layers, size) = (self.stack(&id, &file.rootfs.diff_ids)?, self.size(&file).unwrap_or_default());
        Ok(Image { id: id.to_string(), repo_digest, config: file.config, layers, size, _lease: Arc::new(lock) })
    }

    /// Leases the image that has the name, if it is whole.
    pub(crate) fn lease_by_name(&self, reference: &Reference) -> Result<Option<(Record, Lease)>, Error> {
        let Some(_lock) = if_found(Lock::shared(&self.folder))? else { return Ok(None) };
        let Some(record) = self.record(reference)? else { return Ok(None) };
        Ok(self.lease(&record.id)?.filter(|lease| self.size(&lease.file).is_some()).map(|lease| (record, lease)))
    }

    /// The caller has locked the store. A config that is damaged counts as missing, so the next pull replaces it.
    pub(crate) fn lease(&self, id: &Digest) -> Result<Option<Lease>, Error> {
        let Some(mut lock) = if_found(Lock::shared(&self.config_path(id)))? else { return Ok(None) };
        let mut bytes = Vec::new();
        lock.0.read_to_end(&mut bytes)?;
        let file = id.check(&bytes).and_then(|()| manifest::parse("the config", &bytes));
        Ok(file.ok().map(|file| Lease { id: id.clone(), file, lock }))
    }

    /// The size of an image's layers, if the store has them all.
    pub(crate) fn size(&self, file: &ConfigFile) -> Option<u64> {
        let layers = BTreeSet::from_iter(&file.rootfs.diff_ids);
        layers.into_iter().map(|layer| Some(self.blob_path(layer).metadata().ok()?.len())).sum()
    }

    pub(crate) fn record(&self, reference: &Reference) -> Result<Option<Record>, Error> {
        let name = reference.to_string();
        match (read_record(&self.record_path(&name))?, &reference.version) {
            (None, Version::Digest(_)) => {
                Ok(self.records()?.into_iter().find(|record| record.repo_digest.as_ref() == Some(&name)))
            }
            (record, _) => Ok(record),
        }
    }

    pub(crate) fn records(&self) -> Result<Vec<Record>, Error> {
        children(&self.folder.join("names"))?.iter().filter_map(|path| read_record(path).transpose()).collect()
    }

    /// Stores and leases the config of a new image, whose layers are then safe to add.
    pub(crate) fn add_config(&self, work: &WorkFolder, bytes: &[u8], layers: usize) -> Result<Lease, Error> {
        let (id, file) = (Digest::of(bytes), manifest::parse::<ConfigFile>("the config", bytes)?);
        file.check(layers)?;
        // The lock is exclusive so that no file is replaced which another process has just leased.
        let _lock = Lock::exclusive(&self.folder)?;
        if let Some(lease) = self.lease(&id)? {
            return Ok(lease);
        }
        write_whole(work, &self.config_path(&id), bytes)?;
        Ok(Lease { lock: Lock::shared(&self.config_path(&id))?, id, file })
    }

    /// The caller has leased the image, and added its layers.
    pub(crate) fn add_record(&self, work: &WorkFolder, record: &Record) -> Result<(), Error> {
        let _lock = Lock::shared(&self.folder)?;
        write_whole(work, &self.record_path(&record.name), &serde_json::to_vec(record).map_err(io::Error::from)?)
    }

    /// Makes the store's folders. They are private, since a layer may have a setuid program that belongs to the user.
    pub(crate) fn create(&self) -> Result<(), Error> {
        let make = |name| {
            let path = self.folder.join(name);
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            io::Result::Ok(rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?)
        };
        ["names", "configs", "blobs", "layers", "work"].into_iter().try_for_each(make).map_err(|error| {
            let folder = self.folder.display();
            ErrorKind::Store.error(format!("cannot write in the image store {folder}: {error}; set XDG_CACHE_HOME"))
        })
    }

    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let store = self.clone();
        tokio::task::spawn_blocking(move || work(&store)).await.map_err(io::Error::from)?
    }

    pub(crate) fn unpacker(&self) -> &dyn Unpacker {
        &*self.unpacker
    }

    pub(crate) fn record_path(&self, name: &str) -> PathBuf {
        self.folder.join("names").join(Digest::of(name.as_bytes()).hex())
    }

    pub(crate) fn config_path(&self, id: &Digest) -> PathBuf {
        self.folder.join("configs").join(id.hex())
    }

    pub(crate) fn blob_path(&self, diff_id: &Digest) -> PathBuf {
        self.folder.join("blobs").join(diff_id.hex())
    }

    pub(crate) fn work_folders(&self) -> PathBuf {
        self.folder.join("work")
    }
}

/// A record that is damaged counts as missing.
pub(crate) fn read_record(path: &Path) -> Result<Option<Record>, Error> {
    Ok(if_found(fs::read(path))?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

fn write_whole(work: &WorkFolder, path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let mut file = tempfile::NamedTempFile::new_in(&work.path)?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop).map_err(io::Error::from)?)
}

pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// What is in a folder, if that exists.
pub(crate) fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    if_found(fs::read_dir(folder))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}
