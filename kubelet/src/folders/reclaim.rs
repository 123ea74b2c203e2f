//! Removes the folders of volumes and Pods that have gone. One rule decides, at a start and after each write: a folder
//! goes if its marker says `Delete` and there is no volume of its name.
//!
//! It runs in the store's writer, so it needs no controller and cannot fall behind. A marker turns to `Retain` before
//! that policy is written, and to `Delete` only after. So a crash in between loses nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::{fs, io};

use kicksled_model::Object;
use kicksled_model::api::{PersistentVolume, Pod, Resource};
use kicksled_model::well_known::{FOLDER_PROVISIONER, PROVISIONED_BY, VOLUMES};
use kicksled_store::{Change, CommitHook, Key, Prefix, lock};

use super::containers::{give, make_for_containers};
use super::{Folders, Policy, is_numbered, make, names_in, remove_tree};
use crate::{Entry, Snapshot};

/// With 16 hexadecimal digits, the name of a folder that is being removed.
const TRASH_PREFIX: &str = ".kicksled-trash-";

pub struct Reclaimer {
    folders: Folders,
    /// The Pods that have a folder from an earlier run and no processes in this one, by uid. A Pod that runs removes
    /// its own folder, once its processes have ended.
    idle_pods: BTreeSet<String>,
    /// The thread that empties the trash, so that no write waits for that. It is started when it is first needed.
    remover: Option<(mpsc::Sender<PathBuf>, JoinHandle<()>)>,
}

impl Reclaimer {
    /// Makes the folders agree with the snapshot. `will_run` says whether the kubelet will run a process Pod.
    pub fn start(folders: Folders, cluster: &Snapshot, will_run: impl Fn(&Entry) -> bool) -> Self {
        let mut new = Self::new(folders);
        let pods = new.folders.pods();
        new.folders.left_in_trash().into_iter().for_each(|folder| new.remove_later(folder));

        let volumes = cluster.under(&Prefix::collection(VOLUMES)).map(|volume| volume.key.name().to_owned());
        for name in BTreeSet::from_iter(volumes.chain(new.folders.made_volumes())) {
            new.update(&name, cluster.get(&Key::new(VOLUMES, "", &name)).map(|volume| &volume.value));
        }

        let mut unused = BTreeSet::from_iter(names_in(&pods).filter(|name| is_pod_folder(&pods, name)));
        if !unused.is_empty() {
            for pod in cluster.under(&Prefix::collection(Pod::COLLECTION)) {
                new.idle_pods.extend(unused.take(pod.value.uid()).filter(|_| !will_run(pod)));
            }
        }
        unused.iter().for_each(|name| new.discard(&pods.join(name)));
        new
    }

    fn new(folders: Folders) -> Self {
        Self { folders, idle_pods: BTreeSet::new(), remover: None }
    }

    /// Makes one folder agree with the volume of its name.
    fn update(&mut self, name: &str, volume: Option<&Object>) {
        let folders = self.folders.clone();
        let (mut policies, folder) = (lock(&folders.policies), folders.volumes().join(name));
        let updated = folders.marker(name).and_then(|marker| {
            let Some(volume) = volume else {
                policies.remove(name);
                // A link that has taken the folder's place is the user's.
                if marker == Some(Policy::Delete) && is_folder(&folder) {
                    self.discard(&folder);
                }
                let is_stale = marker.is_some() && !is_folder(&folder);
                let forget = || folders.unmark_container_ids(name).and(fs::remove_file(folders.markers().join(name)));
                return if is_stale { forget() } else { Ok(()) };
            };
            let policy = policy(volume);
            policies.insert(name.to_owned(), policy);
            if fs::symlink_metadata(&folder).is_err() {
                let host_path = PersistentVolume::read(volume).spec.host_path;
                let is_wanted = host_path.is_some_and(|source| folder.as_os_str() == &*source.path);
                if is_wanted { folders.make_volume(name, policy).map(drop) } else { Ok(()) }
            } else if marker.is_some() || is_provisioned(name, volume) {
                folders.mark(name, policy)
            } else {
                Ok(())
            }
        });
        if let Err(error) = updated {
            tracing::warn!("cannot make or remove {}: {error}", folder.display());
        }
    }

    /// Frees the folder's name at once.
    fn discard(&mut self, folder: &Path) {
        let (trash, name) = (self.folders.trash(), format!("{TRASH_PREFIX}{:016x}", fastrand::u64(..)));
        let move_to = |path: PathBuf| fs::rename(folder, &path).map(|()| path);
        // One that is read-only, or on another file system, can still be renamed where it is.
        let moved = make(&trash).and_then(|()| move_to(trash.join(&name)));
        match moved.or_else(|_| move_to(folder.with_file_name(&name))) {
            Ok(moved) => self.remove_later(moved),
            Err(_) => self.folders.remove(folder),
        }
    }

    fn remove_later(&mut self, folder: PathBuf) {
        if self.remover.is_none() {
            let ((sender, trash), folders) = (mpsc::channel::<PathBuf>(), self.folders.clone());
            let thread = thread::Builder::new().spawn(move || trash.iter().for_each(|folder| folders.remove(&folder)));
            self.remover = thread.ok().map(|thread| (sender, thread));
        }
        if self.remover.as_ref().is_none_or(|(sender, _)| sender.send(folder.clone()).is_err()) {
            self.folders.remove(&folder);
        }
    }
}

impl CommitHook<Object> for Reclaimer {
    fn before(&mut self, changes: &[&Change<Object>]) -> io::Result<()> {
        let volumes = changes.iter().filter(|change| change.key.collection() == VOLUMES).flat_map(|it| &it.after);
        for volume in volumes.filter(|volume| policy(&volume.value) == Policy::Retain) {
            let (name, mut policies) = (volume.key.name(), lock(&self.folders.policies));
            policies.insert(name.to_owned(), Policy::Retain);
            if self.folders.marker(name)?.is_some() {
                self.folders.mark(name, Policy::Retain)?;
            }
        }
        Ok(())
    }

    fn after(&mut self, changes: &[&Change<Object>]) {
        for change in changes {
            match (change.key.collection(), &change.before, &change.after) {
                (VOLUMES, _, volume) => self.update(change.key.name(), volume.as_ref().map(|volume| &volume.value)),
                (Pod::COLLECTION, Some(pod), None) if self.idle_pods.remove(pod.value.uid()) => {
                    self.discard(&self.folders.pods().join(pod.value.uid()));
                }
                _ => {}
            }
        }
    }
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.remover.take() {
            drop(sender);
            drop(thread.join());
        }
    }
}

impl Folders {
    /// Removes every folder that kicksled made, whatever its reclaim policy. The cluster must not be running.
    pub fn remove_all(&self) -> io::Result<()> {
        let (pods, volumes) = (self.pods(), self.volumes());
        let made = names_in(&pods).filter(|name| is_pod_folder(&pods, name)).map(|name| pods.join(name));
        // A link that has taken a folder's place is the user's.
        let made = made.chain(self.made_volumes().map(|name| volumes.join(name)).filter(|it| is_folder(it)));
        // The markers go last, since only they say whose the volumes are.
        let own = [self.trash(), self.container_markers(), self.markers()];
        for folder in Vec::from_iter(made.chain(self.left_in_trash()).chain(own)) {
            let failed = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", folder.display()));
            remove_tree(&folder, self.binary.as_deref()).map_err(failed)?;
        }
        // Each stays if the user has something in it.
        for folder in [pods, volumes, self.root.join("store/folders")] {
            _ = fs::remove_dir(folder);
        }
        Ok(())
    }

    /// The folders whose removal a stop has interrupted.
    fn left_in_trash(&self) -> Vec<PathBuf> {
        let mut found = Vec::from_iter(names_in(&self.trash()).map(|name| self.trash().join(name)));
        for parent in [self.volumes(), self.pods()] {
            let is_trash = |name: &String| is_numbered(name, TRASH_PREFIX, 16);
            found.extend(names_in(&parent).filter(is_trash).map(|name| parent.join(name)));
        }
        found
    }
}

/// The folders that a snapshot's files are unpacked into, in a cluster that has no objects yet. They are marked
/// `Delete`, so unless they are [kept](Self::keep), they go when this is dropped, or after a kill at the next start.
pub struct Restore {
    folders: Folders,
    is_kept: bool,
}

impl Restore {
    pub fn begin(folders: Folders) -> Self {
        let new = Self { folders, is_kept: false };
        // An earlier attempt may have been killed.
        new.undo();
        new
    }

    pub fn make_volume(&self, name: &str) -> io::Result<PathBuf> {
        self.folders.make_volume(name, Policy::Delete)
    }

    /// The folder of all the volumes, made ready for a helper that has the containers' ids.
    pub fn volumes_for_helper(&self) -> io::Result<PathBuf> {
        make_for_containers(&self.folders.volumes()).map(|()| self.folders.volumes())
    }

    /// Hands a new volume to that helper.
    pub fn give_to_containers(&self, name: &str) -> io::Result<()> {
        give(&self.folders.volumes().join(name)).and_then(|()| self.folders.mark_container_ids(name))
    }

    /// To be called once the objects are durable. A folder that has no volume among them had been retained.
    pub fn keep(mut self, cluster: &Snapshot) -> io::Result<()> {
        self.is_kept = true;
        let has_no_volume = |name: &String| cluster.get(&Key::new(VOLUMES, "", name)).is_none();
        self.folders.made_volumes().filter(has_no_volume).try_for_each(|name| self.folders.mark(&name, Policy::Retain))
    }

    fn undo(&self) {
        let mut reclaimer = Reclaimer::new(self.folders.clone());
        Vec::from_iter(self.folders.made_volumes()).iter().for_each(|name| reclaimer.update(name, None));
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        if !self.is_kept {
            self.undo();
        }
    }
}

/// Whether the volume is one that kicksled provisioned. Its name holds a uid, so no folder of the user's can have had
/// it first. This is all that there is to go by in a data directory that is older than the markers.
pub fn is_provisioned(name: &str, volume: &Object) -> bool {
    volume.field(&["metadata", "annotations", PROVISIONED_BY]).as_deref() == Some(FOLDER_PROVISIONER)
        && name.strip_prefix("pvc-").is_some_and(is_uid)
}

fn policy(volume: &Object) -> Policy {
    let policy = PersistentVolume::read(volume).spec.persistent_volume_reclaim_policy;
    if policy == "Delete" { Policy::Delete } else { Policy::Retain }
}

/// Whether it has both the name and the layout of the folder of a Pod or a swap.
fn is_pod_folder(pods: &Path, name: &str) -> bool {
    let folder = pods.join(name);
    (is_uid(name) || is_numbered(name, "swap-", 16)) && !folder.is_symlink() && folder.join("containers").is_dir()
}

fn is_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_dir())
}

fn is_uid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.split('-').all(|part| is_numbered(part, "", part.len()))
}
