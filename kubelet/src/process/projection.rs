//! The files of a volume that is made from objects: ConfigMaps, Secrets, a token, or the Pod itself. What the folder
//! should hold is worked out whole, and then the folder is made to match.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use kicksled_model::json::{items, text};
use serde_json::Value;

use super::identity;
use super::sources::Holder;
use super::volumes::{Mounts, within};
use crate::folders;

/// By path: the contents, and the mode.
pub(super) type Files = BTreeMap<PathBuf, (Vec<u8>, u32)>;

/// Adds the files of one of a volume's sources, each with a path below `folder`.
pub(super) fn project(
    Mounts { sources, context, .. }: &Mounts<'_>,
    source: &Value,
    default_mode: &Value,
    folder: &Path,
    files: &mut Files,
) -> Result<(), String> {
    let mut add = |path: &str, contents, mode: &Value| {
        let mode = mode.as_u64().or(default_mode.as_u64()).and_then(|mode| u32::try_from(mode).ok()).unwrap_or(0o644);
        within(folder, path).map(|path| _ = files.insert(path, (contents, mode)))
    };
    if let Some(projection) = source.get("serviceAccountToken") {
        add(text(&projection["path"]), identity::token(context, sources, projection)?.into(), &Value::Null)?;
    }
    for item in items(&source["downwardAPI"]["items"]) {
        add(text(&item["path"]), sources.downward(item, &Value::Null)?.into(), &item["mode"])?;
    }
    for (holder, field) in [(Holder::ConfigMap, "configMap"), (Holder::Secret, "secret")] {
        let Some(reference) = source.get(field) else { continue };
        let data = sources.data(holder, reference)?;
        for item in items(&reference["items"]) {
            match data.get(text(&item["key"])) {
                Some(contents) => add(text(&item["path"]), contents.clone(), &item["mode"])?,
                None if reference["optional"] == true => {}
                None => return Err(format!("a volume needs the key {} of its {field}, which lacks it", item["key"])),
            }
        }
        if reference["items"].is_null() {
            data.into_iter().try_for_each(|(key, contents)| add(&key, contents, &Value::Null))?;
        }
    }
    Ok(())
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
