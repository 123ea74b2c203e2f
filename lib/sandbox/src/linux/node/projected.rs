//! Projected volumes, in upstream's layout, which lets all the files change at once:
//!
//! ```text
//! token -> ..data/token
//! ..data -> ..5f3a
//! ..5f3a/token
//! ```

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Component, Path};
use std::{fs, io};

use super::Node;
use crate::inside::remove_tree;
use crate::linux::container::IdRange;
use crate::linux::files::{self, file_name};
use crate::{Error, VolumeFile};

impl Node {
    pub(super) fn write_volume(&mut self, id: &str, name: &str, files: &[VolumeFile]) -> Result<(), Error> {
        let (sandbox, mut hasher) = (self.sandbox(id)?, DefaultHasher::new());
        files.hash(&mut hasher);
        let version = hasher.finish();
        // Writing the same files again would empty a folder that is mounted as a subPath.
        if sandbox.projected.get(name) == Some(&version) {
            return Ok(());
        }
        let (staged, volume) = (sandbox.in_memory().join("staged"), sandbox.in_memory().join("projected"));
        let (volume, group) = (volume.join(file_name(name)?), sandbox.spec.fs_group.map(|it| self.ids.outer(it)));
        stage(&staged, files, group, self.ids)
            .and_then(|()| make_folder(&volume, 0o777, group))
            .and_then(|()| publish(&staged, &volume, &format!("..{version:x}")))
            .map_err(|error| Error::Volume(format!("cannot write the volume {name:?}: {error}")))?;
        self.sandboxes.get_mut(id).and_then(|sandbox| sandbox.projected.insert(name.to_owned(), version));
        Ok(())
    }
}

/// With a group, what is made in the folder belongs to that group too.
fn make_folder(path: &Path, mode: u32, group: Option<u32>) -> io::Result<()> {
    files::make_folder(path, mode)?;
    chown(path, None, group)?;
    fs::set_permissions(path, fs::Permissions::from_mode(mode | group.map_or(0, |_| 0o2000)))
}

/// The files are written where no container can see them, and so none can put a link in their way.
fn stage(folder: &Path, files: &[VolumeFile], group: Option<u32>, ids: IdRange) -> io::Result<()> {
    remove_tree(folder)?;
    make_folder(folder, 0o755, group)?;
    for file in files {
        let is_inside = |step| matches!(step, Component::Normal(_) | Component::CurDir);
        if file.path.starts_with("..") || !Path::new(&file.path).components().all(is_inside) {
            return Err(io::Error::other(format!("the path {:?} leads out of it", file.path)));
        }
        let path = folder.join(&file.path);
        files::make_folder(path.parent().unwrap_or(folder), 0o755)?;
        files::write(&path, &file.content, file.mode & 0o777 | group.map_or(0, |_| 0o440))?;
        chown(&path, file.owner.map(|owner| ids.outer(owner)), None)?;
    }
    Ok(())
}

fn publish(staged: &Path, volume: &Path, version: &str) -> io::Result<()> {
    let names = |folder| fs::read_dir(folder)?.map(|it| Ok(it?.file_name())).collect::<io::Result<BTreeSet<_>>>();
    let (new, old) = (names(staged)?, names(volume)?);
    fs::rename(staged, volume.join(version))?;
    symlink(version, staged)?;
    fs::rename(staged, volume.join("..data"))?;
    for name in new.difference(&old) {
        symlink(Path::new("..data").join(name), volume.join(name))?;
    }
    // Anything else is the place of another volume's mount.
    let is_ours =
        |path: &Path| path.is_symlink() || path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b".."));
    let stale = old.difference(&new).filter(|name| *name != "..data").map(|name| volume.join(name));
    stale.filter(|path| is_ours(path)).try_for_each(|path| remove_tree(&path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(path: &str, content: &str) -> VolumeFile {
        VolumeFile { path: path.into(), content: content.into(), mode: 0o600, owner: None }
    }

    #[test]
    fn replaces_files_and_drops_those_that_have_gone() {
        let folder = tempfile::tempdir().unwrap();
        let (staged, volume) = (folder.path().join("staged"), folder.path().join("volume"));
        fs::create_dir_all(volume.join("mounted")).unwrap();
        for (version, files) in
            [("..1", [file("a", "1"), file("b/c", "1")]), ("..2", [file("b/c", "2"), file("d", "2")])]
        {
            stage(&staged, &files, None, IdRange(1)).and_then(|()| publish(&staged, &volume, version)).unwrap();
        }
        let names = BTreeSet::from_iter(fs::read_dir(&volume).unwrap().map(|it| it.unwrap().file_name()));
        assert_eq!(Vec::from_iter(names), ["..2", "..data", "b", "d", "mounted"]);
        assert_eq!(fs::read_to_string(volume.join("b/c")).unwrap(), "2");
        for path in ["../a", "/a", "a/../../b", "..data"] {
            assert!(stage(&staged, &[file(path, "")], None, IdRange(1)).is_err(), "{path}");
        }
    }
}
