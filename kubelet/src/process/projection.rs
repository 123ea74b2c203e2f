//! Makes a folder match the files that a [projected volume](crate::pod::projection) should have.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::folders;
use crate::pod::projection::Files;

/// Replaces `to` with a copy of a projected volume.
pub(super) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    folders::remove(to);
    folders::make(to)?;
    folders::names_in(from).try_for_each(|name| {
        let (from, to) = (from.join(&name), to.join(name));
        if from.symlink_metadata()?.is_dir() { copy(&from, &to) } else { fs::copy(from, to).map(drop) }
    })
}

/// A reader sees a file's old contents or its new ones, never a part.
pub(super) fn write(folder: &Path, files: &Files) -> io::Result<()> {
    remove_others(folder, files)?;
    for (path, (contents, mode)) in files {
        if !fs::read(path).is_ok_and(|found| found == *contents) {
            // No key may begin with two dots.
            let draft = folder.join("..draft");
            folders::make(path.parent().unwrap_or(folder))?;
            fs::write(&draft, contents)?;
            fs::set_permissions(&draft, Permissions::from_mode(*mode))?;
            fs::rename(draft, path)?;
        }
    }
    Ok(())
}

fn remove_others(folder: &Path, files: &Files) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.file_type()? {
            kind if kind.is_dir() => remove_others(&entry.path(), files)?,
            kind if kind.is_file() && !files.contains_key(&entry.path()) => fs::remove_file(entry.path())?,
            _ => {}
        }
    }
    Ok(())
}
