//! Mount points, which are symbolic links. One that lies within a shared volume is in that volume, so several containers
//! may need it at once, as in a rollout. It leads to the newest one's target, and passes to another's when that ends.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use kicksled_store::lock;

/// The users of each link, oldest first, by its real path.
#[derive(Clone, Default)]
pub(crate) struct Links(Arc<Mutex<BTreeMap<PathBuf, Vec<LinkUser>>>>);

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
    user: LinkUser,
}

impl Links {
    /// The parent must exist. A file or a folder that is in the way is renamed, until the link's last user has ended.
    pub(crate) fn add(&self, path: &Path, user: LinkUser) -> io::Result<Link> {
        let path = path.parent().unwrap_or(path).canonicalize()?.join(path.file_name().unwrap_or_default());
        let mut links = lock(&self.0);
        if links.get(&path).into_iter().flatten().any(|other| other.pod == user.pod && other.source != user.source) {
            return Err(io::Error::other(
                "it is within a shared volume, where another container has mounted something else",
            ));
        }
        let is_within = |other: &LinkUser| other.target.canonicalize().is_ok_and(|target| path.starts_with(target));
        if user.target.canonicalize().is_ok_and(|target| target == path) {
            // A subPath that is mounted at its own place in its volume needs no link.
            return Ok(Link { links: self.clone(), path, user });
        }
        match (fs::read_link(&path), sibling(&path, "covered")) {
            // Another Pod's link may also be left from a cluster that was killed, or whose data directory has moved.
            (Ok(current), _) if current.is_absolute() && current.iter().any(|part| part == "volumes") => {}
            (Ok(_), _) => return Err(io::Error::other("the volume has a link of its own there")),
            (Err(_), _) if !path.exists() => {}
            // The other Pod's writes would go to this one's volume, and be deleted with that.
            _ if links.values().flatten().any(|other| other.pod != user.pod && is_within(other)) => {
                return Err(io::Error::other("it would hide files of a claim that another running Pod has mounted"));
            }
            (Err(_), covered) if covered.exists() => {
                return Err(io::Error::other(format!("both it and {} exist; remove one", covered.display())));
            }
            (Err(_), covered) => fs::rename(&path, covered)?,
        }
        point(&path, &user.target)?;
        links.entry(path.clone()).or_default().push(user.clone());
        Ok(Link { links: self.clone(), path, user })
    }
}

impl Link {
    fn release(&self) -> io::Result<()> {
        let (mut links, path) = (lock(&self.links.0), &self.path);
        let mut users = links.remove(path).unwrap_or_default();
        if let Some(index) = users.iter().position(|user| *user == self.user) {
            users.remove(index);
        }
        // The process may have put something of its own there, which stays.
        let is_ours = fs::read_link(path).is_ok_and(|current| current == self.user.target);
        if let Some(next) = users.last().map(|user| user.target.clone()) {
            links.insert(path.clone(), users);
            return if is_ours { point(path, &next) } else { Ok(()) };
        }
        if is_ours {
            fs::remove_file(path)?;
        }
        let covered = sibling(path, "covered");
        if covered.exists() && path.symlink_metadata().is_err() { fs::rename(covered, path) } else { Ok(()) }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Err(error) = self.release() {
            tracing::warn!("cannot unmount {}: {error}", self.path.display());
        }
    }
}

/// A reader finds the old target or the new one, and never none.
fn point(path: &Path, target: &Path) -> io::Result<()> {
    let draft = sibling(path, &format!("{:08x}", fastrand::u32(..)));
    symlink(target, &draft)?;
    fs::rename(draft, path)
}

fn sibling(path: &Path, suffix: &str) -> PathBuf {
    path.with_file_name(format!(".{}.{suffix}", path.file_name().unwrap_or_default().display()))
}
