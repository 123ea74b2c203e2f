//! A copy of a folder's files, kept while something that may damage them runs.
//!
//! sled cannot read a database without recovering it, and takes the first damaged byte for the end of the log: it
//! overwrites everything after it. One flipped bit would then cost every later write, beyond any repair. So a
//! database that is refused gets its files back.
//!
//! The copy lives for milliseconds, and unless it is needed it is never synced.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::rewrite::is_sleds;

pub(super) struct SafetyCopy {
    original: PathBuf,
    copy: PathBuf,
}

impl SafetyCopy {
    pub(super) fn of(original: &Path) -> io::Result<Self> {
        let spare = Self { original: original.to_owned(), copy: original.with_extension("spare") };
        // A killed process may have left one, and perhaps only half of it.
        spare.discard()?;
        DirBuilder::new().mode(0o700).create(&spare.copy)?;
        for name in file_names(original)? {
            fs::copy(original.join(&name), spare.copy.join(&name))?;
        }
        Ok(spare)
    }

    pub(super) fn put_back(self) -> io::Result<()> {
        let kept = file_names(&self.copy)?;
        for name in &kept {
            File::open(self.copy.join(name))?.sync_all()?;
            fs::rename(self.copy.join(name), self.original.join(name))?;
        }
        let mut added = file_names(&self.original)?.into_iter().filter(|name| !kept.contains(name));
        added.try_for_each(|name| fs::remove_file(self.original.join(name)))
    }

    fn discard(&self) -> io::Result<()> {
        if self.copy.exists() { fs::remove_dir_all(&self.copy) } else { Ok(()) }
    }
}

impl Drop for SafetyCopy {
    fn drop(&mut self) {
        if let Err(error) = self.discard() {
            tracing::warn!("cannot remove {}: {error}", self.copy.display());
        }
    }
}

/// The plain files that sled has in a folder. One that does not exist has none.
pub(super) fn file_names(folder: &Path) -> io::Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    let names = entries.iter().filter(|entry| entry.path().is_file()).map(|entry| PathBuf::from(entry.file_name()));
    Ok(names.filter(|name| is_sleds(name)).collect())
}
