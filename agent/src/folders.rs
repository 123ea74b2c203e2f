//! Where Pods and volumes keep their files. Every path here is built from a uid or a validated name, so no manifest can
//! lead outside.
//!
//! ```text
//! pods/UID/volumes/NAME        an emptyDir, or the files of a ConfigMap or a Secret
//! pods/UID/containers/NAME     stands for a container's `/`, with a link at each mount path
//! volumes/NAME                 a PersistentVolume
//! ```

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Nothing is made until it is needed.
#[derive(Clone)]
pub struct Folders {
    root: PathBuf,
}

impl Folders {
    /// `root` must be absolute.
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    /// Holds a folder for each PersistentVolume, by its name.
    pub fn volumes(&self) -> PathBuf {
        self.root.join("volumes")
    }

    /// For a cluster that keeps nothing.
    pub fn remove_all(&self) {
        remove(&self.root);
    }

    pub(crate) fn pods(&self) -> PathBuf {
        self.root.join("pods")
    }
}

/// With its parents, all for the owner alone.
pub(crate) fn make(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

pub(crate) fn remove(folder: &Path) {
    let removed = fs::remove_dir_all(folder).or_else(|_| unlock(folder).and_then(|()| fs::remove_dir_all(folder)));
    if let Err(error) = removed
        && folder.exists()
    {
        tracing::warn!("cannot remove {}: {error}", folder.display());
    }
}

/// Some programs make their folders read-only, as Go does its module cache. Links are not followed.
fn unlock(path: &Path) -> io::Result<()> {
    if !fs::symlink_metadata(path)?.is_dir() {
        return Ok(());
    }
    fs::set_permissions(path, PermissionsExt::from_mode(0o700))?;
    fs::read_dir(path)?.try_for_each(|entry| unlock(&entry?.path()))
}

/// The names in a folder that may not be there.
pub(crate) fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}
