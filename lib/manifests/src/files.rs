//! From the paths given to the manifests in them.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use kicksled_model::manifest::{self, Document};

use super::{Manifest, refuse};

/// Each path is a file, a folder, or `-` for standard input.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Manifest>, String> {
    let (mut manifests, mut errors) = (Vec::new(), Vec::new());
    for path in paths {
        let files = files_at(path).map_err(|error| errors.push(format!("cannot read {}: {error}", path.display())));
        for file in files.unwrap_or_default() {
            match read_file(&file) {
                Ok(found) => manifests.extend(found),
                Err(error) => errors.push(error),
            }
        }
    }
    refuse(errors).map(|()| manifests)
}

fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if path.is_dir() && path != "-" {
        files_in(path)
    } else if ["http:", "https:"].iter().any(|scheme| path.starts_with(scheme)) {
        Err(io::Error::other("URLs are not fetched; pipe it to `-f -`, or apply it with kubectl"))
    } else {
        Ok(vec![path.to_owned()])
    }
}

/// As with kubectl, subfolders are not searched. Hidden files are editors' and file managers' own.
fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.') && [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end)) && !file.is_dir()
    });
    files.sort();
    if files.is_empty() {
        return Err(io::Error::other("it holds no .yaml, .yml or .json file, and subfolders are not searched"));
    }
    Ok(files)
}

fn read_file(path: &Path) -> Result<Vec<Manifest>, String> {
    let (name, bytes) = if path == "-" {
        let mut bytes = Vec::new();
        ("standard input".to_owned(), io::stdin().read_to_end(&mut bytes).map(|_| bytes))
    } else {
        (path.display().to_string(), fs::read(path))
    };
    parse(&name, &bytes.map_err(|error| format!("cannot read {name}: {error}"))?)
}

pub(super) fn parse(name: &str, bytes: &[u8]) -> Result<Vec<Manifest>, String> {
    let documents = manifest::parse(bytes).map_err(|error| format!("{name}, {error}"))?;
    if documents.is_empty() {
        tracing::warn!("{name} holds no objects");
    }
    let located = |Document { place, value, duplicates, .. }| Manifest {
        location: format!("{name}, {place}"),
        value,
        duplicates,
        is_from_file: true,
        is_superseded: false,
    };
    Ok(documents.into_iter().map(located).collect())
}
