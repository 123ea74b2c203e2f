//! Mount points, which are symbolic links. One that lies within a shared volume is in that volume, so several containers
//! may need it at once, as in a rollout. It leads to the newest one's target, and passes to another's when that ends.
//!
//! A volume may hold the user's links too, so ours are listed in a record at its top. The record is written before a
//! link is made, and travels with the volume, so it also identifies the links that a kill or a snapshot has left there.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use kicksled_store::lock;

/// It holds a JSON list of each link's path within the volume and its target, and exists only while there are any.
const RECORD: &str = ".kicksled-mounts";

/// The users of each link, oldest first, by its real path.
type Users = BTreeMap<PathBuf, Vec<LinkUser>>;

#[derive(Clone, Default)]
pub(crate) struct Links(Arc<Mutex<Users>>);

#[derive(Clone, PartialEq)]
pub(crate) struct LinkUser {
    /// The Pod's folder.
    pub pod: PathBuf,
    /// The volume's name and the path within it.
    pub source: PathBuf,
    pub target: PathBuf,
}

/// Dropping it unmounts.
pub(crate) struct Link {
    links: Links,
    path: PathBuf,
    /// The shared volume that it is in.
    volume: Option<PathBuf>,
    user: LinkUser,
}

impl Links {
    /// Unmounts what a volume's record lists and no container uses. Returns the volume's real path.
    pub(crate) fn remove_stale(&self, volume: &Path) -> io::Result<PathBuf> {
        let (volume, links) = (volume.canonicalize()?, lock(&self.0));
        let Ok(record) = fs::read(volume.join(RECORD)) else { return Ok(volume) };
        for (path, target) in serde_json::from_slice::<Vec<(PathBuf, PathBuf)>>(&record).unwrap_or_default() {
            let path = real_path(&volume.join(path)).ok();
            if let Some(path) = path.filter(|path| path.starts_with(&volume) && !links.contains_key(path)) {
                unmount(&path, &target)?;
            }
        }
        write_record(&volume, &links).map(|()| volume)
    }

    /// The parent must exist. `shared` has the real paths of the volumes that the link may lie in.
    pub(crate) fn add(&self, path: &Path, user: LinkUser, shared: &[PathBuf]) -> io::Result<Link> {
        let path = real_path(path)?;
        let volume = shared.iter().find(|volume| path.starts_with(volume)).cloned();
        let mut links = lock(&self.0);
        // A subPath that is mounted at its own place in its volume needs no link.
        if user.target.canonicalize().is_ok_and(|target| target == path) {
            return Ok(Link { links: self.clone(), path, volume, user });
        }
        let must_cover = make_room(&path, &user, &links)?;
        links.entry(path.clone()).or_default().push(user.clone());
        let recorded = volume.iter().try_for_each(|volume| write_record(volume, &links));
        let covered =
            recorded.and_then(|()| must_cover.then(|| fs::rename(&path, sibling(&path, "covered"))).transpose());
        let made = covered.and_then(|_| replace(&path, |draft| symlink(&user.target, draft)));
        drop(links);
        // After a failure this is dropped, which undoes the rest.
        let link = Link { links: self.clone(), path, volume, user };
        made.map(|()| link)
    }
}

/// Fails if the link may not be made. Returns whether a file or a folder is in the way, which must then be kept under
/// another name until the link's last user has ended.
fn make_room(path: &Path, user: &LinkUser, links: &Users) -> io::Result<bool> {
    if user.pod.join("containers").canonicalize().is_ok_and(|own| path.starts_with(own)) {
        // An earlier run of the container has left whatever is there. As upstream, only volumes outlast a run.
        if fs::remove_file(path).is_err() {
            super::remove(path);
        }
        return Ok(false);
    }
    let mut others = links.get(path).into_iter().flatten();
    let is_within = |other: &LinkUser| other.target.canonicalize().is_ok_and(|target| path.starts_with(target));
    let covered = sibling(path, "covered");
    Err(io::Error::other(match fs::read_link(path) {
        _ if others.clone().any(|other| other.pod == user.pod && other.source != user.source) => {
            "it is within a shared volume, where another container has mounted something else".to_owned()
        }
        Ok(target) if target == user.target || others.any(|other| other.target == target) => return Ok(false),
        Ok(target) if is_pods_volume(&target, user) => return Ok(false),
        Ok(_) => "the volume has a link of its own there".to_owned(),
        Err(_) if !path.exists() => return Ok(false),
        // The other Pod's writes would go to this one's volume, and be deleted with that.
        Err(_) if links.values().flatten().any(|other| other.pod != user.pod && is_within(other)) => {
            "it would hide files of a claim that another running Pod has mounted".to_owned()
        }
        Err(_) if covered.exists() => format!("both it and {} exist; remove one", covered.display()),
        Err(_) => return Ok(true),
    }))
}

/// Whether a target is in this cluster's `pods/UID/volumes`, which only mounts lead to. A data directory that is older
/// than the records has nothing else to identify its links by.
fn is_pods_volume(target: &Path, user: &LinkUser) -> bool {
    let within_pods = user.pod.parent().and_then(|pods| target.strip_prefix(pods).ok());
    within_pods.and_then(|path| path.iter().nth(1)).is_some_and(|name| name == "volumes")
}

impl Link {
    fn release(&self) -> io::Result<()> {
        let (mut links, path) = (lock(&self.links.0), &self.path);
        let mut users = links.remove(path).unwrap_or_default();
        if let Some(index) = users.iter().position(|user| *user == self.user) {
            users.remove(index);
        }
        if let Some(next) = users.last().map(|user| user.target.clone()) {
            links.insert(path.clone(), users);
            if leads_to(path, &self.user.target) {
                replace(path, |draft| symlink(next, draft))?;
            }
        } else {
            unmount(path, &self.user.target)?;
        }
        self.volume.iter().try_for_each(|volume| write_record(volume, &links))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Err(error) = self.release() {
            tracing::warn!("cannot unmount {}: {error}", self.path.display());
        }
    }
}

/// Removes a link, and puts back what it covered. The process may have put something of its own there, which stays.
fn unmount(path: &Path, target: &Path) -> io::Result<()> {
    if leads_to(path, target) {
        fs::remove_file(path)?;
    }
    let covered = sibling(path, "covered");
    if covered.exists() && path.symlink_metadata().is_err() { fs::rename(covered, path) } else { Ok(()) }
}

fn write_record(volume: &Path, links: &Users) -> io::Result<()> {
    let within = links.iter().filter_map(|(path, users)| Some((path.strip_prefix(volume).ok()?, users)));
    let listed = Vec::from_iter(within.flat_map(|(path, users)| users.iter().map(move |user| (path, &user.target))));
    match volume.join(RECORD) {
        record if !listed.is_empty() => replace(&record, |draft| fs::write(draft, serde_json::to_vec(&listed)?)),
        record if record.exists() => fs::remove_file(record),
        _ => Ok(()),
    }
}

/// A reader finds the old file or the new one, and never none.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let draft = sibling(path, &format!("{:08x}", fastrand::u32(..)));
    make(&draft).and_then(|()| fs::rename(draft, path))
}

fn leads_to(path: &Path, target: &Path) -> bool {
    fs::read_link(path).is_ok_and(|current| current == target)
}

/// Resolves the links among a path's parents, but not the path itself.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    Ok(path.parent().unwrap_or(path).canonicalize()?.join(path.file_name().unwrap_or_default()))
}

fn sibling(path: &Path, suffix: &str) -> PathBuf {
    path.with_file_name(format!(".{}.{suffix}", path.file_name().unwrap_or_default().display()))
}
