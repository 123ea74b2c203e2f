//! The files of a database that is being replaced by a smaller copy of itself. sled reuses the space in its file, but
//! hardly ever gives any back.
//!
//! The copy is made in `sled.rewriting`, and synced. Then `sled` becomes `sled.replaced`, and the copy takes its name.
//! Nothing is written meanwhile, so after a crash either of the two holds every write.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

const DRAFT: &str = "rewriting";
const REPLACED: &str = "replaced";

/// Makes the folder for the copy.
pub(super) fn begin(database: &Path) -> io::Result<PathBuf> {
    let draft = database.with_extension(DRAFT);
    DirBuilder::new().mode(0o700).create(&draft).map(|()| draft)
}

/// Puts the copy in the database's place, durably.
pub(super) fn replace(database: &Path) -> io::Result<()> {
    fs::rename(database, database.with_extension(REPLACED))?;
    fs::rename(database.with_extension(DRAFT), database)?;
    File::open(database.with_file_name(""))?.sync_all()
}

/// Leaves one database, in its usual place, wherever a rewrite has stopped.
pub(super) fn clean_up(database: &Path) -> io::Result<()> {
    let replaced = database.with_extension(REPLACED);
    if replaced.exists() && !database.exists() {
        fs::rename(&replaced, database)?;
    }
    for folder in [replaced, database.with_extension(DRAFT)].iter().filter(|folder| folder.exists()) {
        for entry in fs::read_dir(folder)? {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            match is_sleds(name.as_ref()) {
                true if path.is_dir() => fs::remove_dir_all(path)?,
                true => fs::remove_file(path)?,
                // The user has put it there.
                false => fs::rename(path, database.join(name))?,
            }
        }
        fs::remove_dir(folder)?;
    }
    Ok(())
}

/// Whether sled gives this name to something in its folder.
pub(super) fn is_sleds(name: &Path) -> bool {
    let name = name.to_string_lossy();
    let number = name.strip_prefix("snap.").map(|rest| rest.trim_end_matches(".generating"));
    matches!(&*name, "db" | "conf" | "blobs")
        || number.is_some_and(|number| number.len() == 16 && number.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
