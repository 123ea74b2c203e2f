//! The files of a volume that is made from objects: ConfigMaps, Secrets, a token, or the Pod itself. What the folder
//! should hold is worked out whole, and then the folder is made to match.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use kicksled_model::api::VolumeProjection;

use super::identity;
use super::sources::Sources;
use crate::folders;

/// By path: the contents, and the mode.
pub(super) type Files = BTreeMap<PathBuf, (Vec<u8>, u32)>;

/// The files of all of a volume's sources, each with a path below `folder`.
pub(super) fn files(
    sources: &Sources,
    projections: &[VolumeProjection],
    default_mode: Option<i32>,
    folder: &Path,
) -> Result<Files, String> {
    let mut files = Files::new();
    let mut add = |path: &str, contents, mode: Option<i32>| {
        let mode = mode.or(default_mode).map_or(0o644, i32::unsigned_abs);
        within(folder, path).map(|path| _ = files.insert(path, (contents, mode)))
    };
    for source in projections {
        if let Some(projection) = &source.service_account_token {
            add(&projection.path, identity::token(sources, projection)?.into(), None)?;
        }
        for item in source.downward_api.iter().flat_map(|projection| &projection.items) {
            let resource = item.resource_field_ref.as_ref().map(|it| sources.resource(it, None)).transpose()?;
            let value = resource.or_else(|| item.field_ref.as_ref().map(|it| sources.field(it)));
            add(&item.path, value.unwrap_or_default().into(), item.mode)?;
        }
        let config_map = source.config_map.as_ref().map(|it| (sources.config_map(&it.name), &it.items));
        let secret = source.secret.as_ref().map(|it| (sources.secret(&it.name), &it.items));
        for (data, items) in config_map.into_iter().chain(secret) {
            for item in items {
                data.get(&item.key).map_or(Ok(()), |contents| add(&item.path, contents.clone(), item.mode))?;
            }
            if items.is_empty() {
                data.into_iter().try_for_each(|(key, contents)| add(&key, contents, None))?;
            }
        }
    }
    Ok(files)
}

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

/// A manifest's path, absolute or not, as one below a folder.
pub(super) fn within(folder: &Path, path: &str) -> Result<PathBuf, String> {
    Path::new(path).components().try_fold(folder.to_owned(), |below, component| match component {
        Component::Normal(name) => Ok(below.join(name)),
        Component::ParentDir => Err(format!("the path {path:?} may not contain `..`")),
        _ => Ok(below),
    })
}
