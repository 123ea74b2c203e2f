//! The folders that containers use, and who owns what is in them.
//!
//! A container's root is the user, or on a cluster that root started, a subordinate id. Its other users are subordinate
//! ids too, whose private files the user can neither read nor delete. That is left to a helper process, which runs
//! [inside](Inside) a user namespace with the containers' ids.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use kicksled_sandbox::{Ids, Inside};

use super::{Folders, Policy, make};

/// The nodes' own files may be a PersistentVolume's data. So their folder is kept, saved and deleted like that of a
/// retained volume, under a name that no volume can have.
const NODES: &str = ".nodes";

/// What the node process opens when it starts.
pub(crate) struct NodeFolders {
    pub pods: PathBuf,
    pub volumes: PathBuf,
    /// Holds a folder for each node, by its name, which is that node's `/` for a `hostPath`.
    pub nodes: PathBuf,
}

impl Folders {
    /// Makes the folders, which only the containers' root may enter.
    pub(crate) fn for_node_process(&self) -> io::Result<NodeFolders> {
        let (pods, volumes, nodes) = (self.pods(), self.volumes(), self.ensure_volume(NODES, Policy::Retain)?);
        [&pods, &volumes, &nodes].into_iter().try_for_each(|folder| make_for_containers(folder))?;
        self.mark_container_ids(NODES)?;
        Ok(NodeFolders { pods, volumes, nodes })
    }

    /// Makes a Pod's folder. Its `containers` is how a later start tells it from a folder of the user's.
    pub(crate) fn pod_for_containers(&self, uid: &str) -> io::Result<PathBuf> {
        let folder = self.pods().join(uid);
        make(&folder.join("containers"))
            .and_then(|()| give(&folder))
            .and_then(|()| give(&folder.join("containers")))?;
        Ok(folder)
    }

    /// The folder of a PersistentVolume. When a container first mounts one that kicksled made, it becomes writable by
    /// any user, as other provisioners' are. From then on its owner and mode are the containers' business.
    pub(crate) fn volume_for_containers(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.volume(name)?;
        if !self.has_container_ids(name) {
            // The folder around it keeps the host's other users out.
            make_for_containers(&self.volumes())?;
            if self.marker(name)?.is_some() && !folder.is_symlink() {
                give(&folder)?;
                fs::set_permissions(&folder, PermissionsExt::from_mode(0o777))?;
            }
            self.mark_container_ids(name)?;
        }
        Ok(folder)
    }

    /// Whether a container has mounted the volume, so that its files have the containers' ids and not the host's.
    pub fn has_container_ids(&self, name: &str) -> bool {
        self.container_markers().join(name).exists()
    }

    /// Fails if there is no binary to run as a helper.
    pub fn inside(&self) -> io::Result<Inside> {
        let none = || io::Error::new(ErrorKind::Unsupported, "this cluster was not given kicksled's binary");
        Inside::new(self.binary.as_deref().ok_or_else(none)?)
    }

    /// Removes a folder that kicksled made, whoever owns what is in it. It may take long, so it is blocking work.
    pub(crate) fn remove(&self, folder: &Path) {
        super::warn_unless_removed(folder, remove_tree(folder, self.binary.as_deref()));
    }

    pub(super) fn container_markers(&self) -> PathBuf {
        self.root.join("store/folders/mounted")
    }

    pub(super) fn mark_container_ids(&self, name: &str) -> io::Result<()> {
        make(&self.container_markers())?;
        let path = self.container_markers().join(name);
        File::options().write(true).create(true).truncate(true).mode(0o600).open(path).map(drop)
    }

    pub(super) fn unmark_container_ids(&self, name: &str) -> io::Result<()> {
        if self.has_container_ids(name) { fs::remove_file(self.container_markers().join(name)) } else { Ok(()) }
    }
}

/// Starts a helper only if something in the folder is beyond the user's own rights. A folder that is gone is no error.
pub(super) fn remove_tree(folder: &Path, binary: Option<&Path>) -> io::Result<()> {
    let removed = fs::remove_dir_all(folder).or_else(|_| unlock(folder).and_then(|()| fs::remove_dir_all(folder)));
    match (removed, binary) {
        (Err(_), _) if !folder.exists() => Ok(()),
        (Err(_), Some(binary)) => Inside::new(binary)?.remove(folder),
        (removed, _) => removed,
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

/// The user may have made it first, with a mode that would show the containers' files to everyone.
pub(super) fn make_for_containers(folder: &Path) -> io::Result<()> {
    make(folder)?;
    fs::set_permissions(folder, PermissionsExt::from_mode(0o700))?;
    give(folder)
}

/// Hands a folder to the containers' root, who is another user only if the host's root owns it.
pub(super) fn give(folder: &Path) -> io::Result<()> {
    if fs::metadata(folder)?.uid() == 0 { Ids::detect().give(folder) } else { Ok(()) }
}
