//! Lists the store's images, and removes them. What has a lease is never removed.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde::Serialize;

use crate::digest::{Digest, is_hex};
use crate::locks::{Lock, WorkFolder};
use crate::store::{Record, children, if_found, read_record};
use crate::{Error, ErrorKind, Reference, Store};

/// One name of an image, or an image that has lost its last name to a newer one.
#[derive(Debug, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub name: Option<String>,
    pub id: String,
    pub repo_digest: Option<String>,
    /// The bytes of its layers, as they arrived.
    pub size: u64,
    pub in_use: bool,
}

impl Store {
    pub fn list(&self) -> Result<Vec<Listed>, Error> {
        let Some(_lock) = if_found(Lock::exclusive(&self.folder))? else { return Ok(Vec::new()) };
        let (records, mut listed) = (self.records()?, Vec::new());
        for id in self.ids()? {
            let Some(size) = self.lease(&id)?.and_then(|lease| self.size(&lease.file)) else { continue };
            let in_use = self.is_leased(&id)?;
            let row = |name, repo_digest| Listed { name, id: id.to_string(), repo_digest, size, in_use };
            let own = records.iter().filter(|record| record.id == id);
            let rows = Vec::from_iter(own.map(|record| row(Some(record.name.clone()), record.repo_digest.clone())));
            listed.extend(if rows.is_empty() { vec![row(None, None)] } else { rows });
        }
        listed.sort();
        Ok(listed)
    }

    /// Removes a name, and its image if that has no other. Given an ID, or at least 12 digits of one, it removes
    /// the image with all its names. Returns the names.
    pub fn remove(&self, name_or_id: &str) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        self.remove_images(|| {
            let (id, records) = self.identify(name_or_id)?;
            let is_last = self.records()?.iter().all(|other| other.id != id || records.contains(other));
            if is_last && self.is_leased(&id)? {
                return Err(ErrorKind::InUse.error(format!("a container is using {name_or_id}; delete its Pod first")));
            }
            for record in records {
                fs::remove_file(self.record_path(&record.name))?;
                names.push(record.name);
            }
            Ok(Vec::from_iter(is_last.then_some(id)))
        })?;
        Ok(names)
    }

    /// Removes what unfinished pulls have left, and the images that no container uses: those with no name, or all.
    /// Returns how many images it removed.
    pub fn prune(&self, all: bool) -> Result<usize, Error> {
        self.remove_images(|| {
            let named = BTreeSet::from_iter(self.records()?.into_iter().map(|record| record.id));
            let mut unused = Vec::new();
            for id in self.ids()? {
                if (all || !named.contains(&id)) && !self.is_leased(&id)? {
                    unused.push(id);
                }
            }
            Ok(unused)
        })
    }

    /// Removes the work folders of processes that were killed.
    pub(crate) fn remove_leftovers(&self) -> Result<(), Error> {
        for path in children(&self.work_folders())? {
            // Dropping it removes it. One that cannot be removed must not stop all other work.
            if let Err(error) = WorkFolder::try_new(self, &name_of(&path)) {
                tracing::warn!("cannot remove {}: {error}", path.display());
            }
        }
        Ok(())
    }

    /// Removes the images that `choose` returns, and all that no other image needs.
    fn remove_images(&self, choose: impl FnOnce() -> Result<Vec<Digest>, Error>) -> Result<usize, Error> {
        self.create()?;
        self.remove_leftovers()?;
        let lock = Lock::exclusive(&self.folder)?;
        let chosen = choose()?;
        for id in &chosen {
            if_found(fs::remove_file(self.config_path(id)))?;
        }
        for path in children(&self.folder.join("names"))? {
            if !read_record(&path)?.is_some_and(|record| self.config_path(&record.id).exists()) {
                fs::remove_file(path)?;
            }
        }
        let mut needed = BTreeSet::new();
        for id in self.ids()? {
            let layers = self.lease(&id)?.into_iter().flat_map(|lease| lease.file.rootfs.diff_ids);
            // An image's extra top layer has its ID for a name.
            needed.extend(layers.chain([id]).map(|layer| layer.hex().to_owned()));
        }
        let unneeded = |folder: PathBuf| {
            children(&folder).map(|paths| paths.into_iter().filter(|path| !needed.contains(&name_of(path))))
        };
        // The blobs go first, which makes room on a full disk for the next step.
        unneeded(self.folder.join("blobs"))?.try_for_each(fs::remove_file)?;
        // A layer leaves in one step. Its files are deleted once others can use the store again.
        let trash = WorkFolder::unique(self)?;
        for mapping in children(&self.folder.join("layers"))? {
            for layer in unneeded(mapping.clone())? {
                fs::rename(&layer, trash.path.join(format!("{}-{}", name_of(&mapping), name_of(&layer))))?;
            }
        }
        drop(lock);
        trash.remove()?;
        Ok(chosen.len())
    }

    /// The image that a user means, and those of its names that are meant.
    fn identify(&self, text: &str) -> Result<(Digest, Vec<Record>), Error> {
        let reference = text.parse::<Reference>();
        if let Ok(reference) = &reference
            && let Some(record) = self.record(reference)?
        {
            return Ok((record.id.clone(), vec![record]));
        }
        let digits = text.strip_prefix("sha256:").unwrap_or(text);
        let is_id = digits.len() >= 12 && is_hex(digits);
        let Some(id) = self.ids()?.into_iter().find(|id| is_id && id.hex().starts_with(digits)) else {
            let name = if is_id { text.to_owned() } else { reference?.to_string() };
            return Err(ErrorKind::NotFound.error(format!("there is no image {name}; see `kicksled image list`")));
        };
        let records = self.records()?.into_iter().filter(|record| record.id == id).collect();
        Ok((id, records))
    }

    fn ids(&self) -> Result<Vec<Digest>, Error> {
        let paths = children(&self.folder.join("configs"))?;
        Ok(paths.iter().filter_map(|path| format!("sha256:{}", name_of(path)).parse().ok()).collect())
    }

    /// The caller has locked the store exclusively, so no new lease is taken.
    fn is_leased(&self, id: &Digest) -> Result<bool, Error> {
        Ok(matches!(if_found(Lock::try_exclusive(&self.config_path(id)))?, Some(None)))
    }
}

fn name_of(path: &std::path::Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
