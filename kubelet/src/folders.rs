//! Where Pods and volumes keep their files. Every path here is built from a uid or a validated name, so no manifest can
//! lead outside.
//!
//! ```text
//! pods/UID/volumes/NAME        an emptyDir, or the files of a ConfigMap or a Secret
//! pods/UID/containers/NAME     stands for a process's `/`, with a link at each mount path
//! volumes/NAME                 a PersistentVolume
//! volumes/.nodes/NAME          a node's own files, which are what a container's `hostPath` means
//! store/folders/volumes/NAME   says that kicksled made that folder, and whether it goes with its volume
//! store/folders/mounted/NAME   says that a container has mounted that volume
//! store/folders/trash          folders that are being removed
//! ```
//!
//! The user may keep files of their own anywhere among these, and only what kicksled made is ever [removed](reclaim).

mod containers;
mod links;
mod reclaim;
mod temporary;

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use kicksled_store::lock;

use self::containers::remove_tree;
pub(crate) use self::links::{Link, LinkUser, Links};
pub use self::reclaim::{Reclaimer, Restore, is_provisioned};
pub use self::temporary::TemporaryFolder;

/// Nothing is made until it is needed.
#[derive(Clone)]
pub struct Folders {
    root: PathBuf,
    /// For a cluster that keeps nothing: the root, once it has been made.
    temporary: Option<Arc<Mutex<Option<TemporaryFolder>>>>,
    /// Of each PersistentVolume, as of the newest write.
    policies: Arc<Mutex<BTreeMap<String, Policy>>>,
    pub(crate) links: Links,
    /// kicksled's own, which is run again to work on [containers'](containers) files.
    binary: Option<PathBuf>,
}

/// What becomes of a folder when its volume has gone.
#[derive(Clone, Copy, PartialEq)]
enum Policy {
    Delete,
    Retain,
}

/// The text of a marker for [`Policy::Delete`]. With any other, as after a crash or damage, the folder is retained.
const DELETE: &[u8] = b"Delete\n";

impl Folders {
    /// What it may add to a data directory, besides its markers in the store's folder.
    pub const NAMES: [&str; 2] = ["pods", "volumes"];

    /// `root` must be absolute.
    pub fn new(root: PathBuf) -> Self {
        Self { root, temporary: None, policies: Arc::default(), links: Links::default(), binary: None }
    }

    /// Without it, files that belong to a container's users can be neither removed nor saved.
    pub fn with_binary(self, binary: Option<PathBuf>) -> Self {
        Self { binary, ..self }
    }

    /// For a cluster that keeps nothing.
    pub fn temporary() -> io::Result<Self> {
        Ok(Self { temporary: Some(Arc::default()), ..Self::new(TemporaryFolder::new_path()?) })
    }

    /// Removes everything if the folders are temporary, and otherwise nothing.
    pub fn remove_if_temporary(&self) {
        drop(self.temporary.as_ref().and_then(|root| lock(root).take()));
    }

    /// Holds a folder for each PersistentVolume, by its name.
    pub fn volumes(&self) -> PathBuf {
        self.root.join("volumes")
    }

    /// The names of the volumes' folders that kicksled made, with those that have been retained.
    pub fn made_volumes(&self) -> impl Iterator<Item = String> + use<> {
        names_in(&self.markers())
    }

    pub(crate) fn pods(&self) -> PathBuf {
        self.root.join("pods")
    }

    /// To be called before anything is made in it.
    pub(crate) fn make_root(&self) -> io::Result<()> {
        if let Some(mut root) = self.temporary.as_deref().map(lock).filter(|root| root.is_none()) {
            self.root.parent().map_or(Ok(()), make)?;
            *root = Some(TemporaryFolder::at(self.root.clone(), self.binary.clone())?);
        }
        Ok(())
    }

    /// The folder of a PersistentVolume, which is made if it is missing.
    pub(crate) fn volume(&self, name: &str) -> io::Result<PathBuf> {
        let policies = lock(&self.policies);
        let policy = policies.get(name).ok_or_else(|| io::Error::other("there is no such PersistentVolume"))?;
        self.ensure_volume(name, *policy)
    }

    fn ensure_volume(&self, name: &str, policy: Policy) -> io::Result<PathBuf> {
        match self.make_volume(name, policy) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(self.volumes().join(name)),
            made => made,
        }
    }

    /// Fails if something has the name already, which then does not become kicksled's.
    fn make_volume(&self, name: &str, policy: Policy) -> io::Result<PathBuf> {
        let folder = self.volumes().join(name);
        if fs::symlink_metadata(&folder).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.make_root()?;
        self.unmark_container_ids(name)?;
        self.mark(name, policy)?;
        make(&folder).map(|()| folder)
    }

    fn markers(&self) -> PathBuf {
        self.root.join("store/folders/volumes")
    }

    fn trash(&self) -> PathBuf {
        self.root.join("store/folders/trash")
    }

    /// `None` unless kicksled made the volume's folder.
    fn marker(&self, name: &str) -> io::Result<Option<Policy>> {
        match fs::read(self.markers().join(name)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            text => Ok(Some(if text? == DELETE { Policy::Delete } else { Policy::Retain })),
        }
    }

    /// Only a change from `Delete` is synced, since no other can lose data if a power cut undoes it.
    fn mark(&self, name: &str, policy: Policy) -> io::Result<()> {
        let old = self.marker(name)?;
        if old == Some(policy) {
            return Ok(());
        }
        make(&self.markers())?;
        let path = self.markers().join(name);
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        match policy {
            Policy::Delete => file.write_all(DELETE),
            Policy::Retain if old.is_some() => file.sync_all(),
            Policy::Retain => Ok(()),
        }
    }
}

/// With its parents, all for the owner alone.
pub(crate) fn make(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// For a folder that no container has written to.
pub(crate) fn remove(folder: &Path) {
    warn_unless_removed(folder, remove_tree(folder, None));
}

fn warn_unless_removed(folder: &Path, removed: io::Result<()>) {
    if let Err(error) = removed {
        tracing::warn!("cannot remove {}: {error}", folder.display());
    }
}

/// The names in a folder that may not be there.
pub(crate) fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}

/// Whether a name is this prefix and so many hexadecimal digits.
fn is_numbered(name: &str, prefix: &str, digits: usize) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.len() == digits && rest.bytes().all(|it| it.is_ascii_hexdigit()))
}
