//! The files of a volume that is made from objects: ConfigMaps, Secrets, a token, or the Pod itself.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use kicksled_model::api::VolumeProjection;

use super::sources::Sources;
use super::token::token;

/// By path: the contents, and the mode.
pub(crate) type Files = BTreeMap<PathBuf, (Vec<u8>, u32)>;

/// The files of all of a volume's sources, each with a path below `folder`.
pub(crate) fn files(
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
            add(&projection.path, token(sources, projection)?.into(), None)?;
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

/// A manifest's path, absolute or not, as one below a folder.
pub(crate) fn within(folder: &Path, path: &str) -> Result<PathBuf, String> {
    Path::new(path).components().try_fold(folder.to_owned(), |below, component| match component {
        Component::Normal(name) => Ok(below.join(name)),
        Component::ParentDir => Err(format!("the path {path:?} may not contain `..`")),
        _ => Ok(below),
    })
}
