//! A container's volumes: where each mount comes from, and which files a projected volume has.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use kicksled_model::api::{Container, PersistentVolume, PersistentVolumeClaim, PodSpec, Resource, Volume};
use kicksled_sandbox::{HostPathKind, Mount, Source, VolumeFile};
use kicksled_store::Key;

use super::spec::{id, units};
use crate::folders::is_provisioned;
use crate::pod::environment::{Variables, sub_path_of};
use crate::pod::projection;
use crate::pod::sources::Sources;

pub(super) fn mounts(sources: &Sources, container: &Container, variables: &Variables) -> Result<Vec<Mount>, String> {
    if let Some(device) = container.volume_devices.first() {
        return Err(format!("volume {:?} is a block device, which a container without root cannot have", device.name));
    }
    let mounts = container.volume_mounts.iter().map(|mount| {
        let volume = sources.volume(&mount.name)?;
        let (source, within) = match sources.inputs().claim_name(volume) {
            Some(claim) => of_claim(sources, &claim)?,
            None => (source(volume)?, PathBuf::new()),
        };
        // A variable may have brought in the `..` that validation refuses.
        let sub_path = projection::within(&within, &sub_path_of(mount, variables)?)?;
        Ok(Mount {
            source,
            sub_path: sub_path.to_string_lossy().into_owned(),
            target: Path::new("/").join(&mount.mount_path).to_string_lossy().into_owned(),
            read_only: mount.read_only || volume.persistent_volume_claim.as_ref().is_some_and(|claim| claim.read_only),
        })
    });
    mounts.collect()
}

fn source(volume: &Volume) -> Result<Source, String> {
    let name = volume.name.clone();
    match volume {
        Volume { host_path: Some(source), .. } => Ok(host_path(&source.path, &source.r#type)),
        Volume { empty_dir: Some(source), .. } if source.medium == "Memory" => {
            Ok(Source::Memory { name, size_bytes: source.size_limit.as_ref().and_then(|size| units(size, "1")) })
        }
        Volume { empty_dir: Some(_), .. } => Ok(Source::EmptyDir(name)),
        _ if volume.projections().is_some() => Ok(Source::Projected(name)),
        _ => Err(format!("volume {name:?} is of a type that needs a storage driver; use a claim or an emptyDir")),
    }
}

/// With the path within it. A PersistentVolume is a folder of the cluster's own, unless it names some other path.
fn of_claim(sources: &Sources, claim: &str) -> Result<(Source, PathBuf), String> {
    let (name, folders) = (sources.get::<PersistentVolumeClaim>(claim).spec.volume_name, &sources.context.folders);
    let find = |name: &str| sources.cluster.get(&Key::new(PersistentVolume::COLLECTION, "", name));
    let foreign = find(&name).filter(|entry| !is_provisioned(&name, &entry.value));
    let spec = foreign.map(|entry| PersistentVolume::read(&entry.value).spec).unwrap_or_default();
    let named = spec.host_path.map(|it| (it.path, it.r#type)).or(spec.local.map(|it| (it.path, String::new())));
    let (mut folder, mut within) = (name.clone(), PathBuf::new());
    if let Some((path, r#type)) = named {
        let mut parts = Path::new(&path).strip_prefix(folders.volumes()).unwrap_or(Path::new("")).iter();
        // Naming another volume's folder is how the data of a retained volume is used again.
        let first = parts.next().and_then(|first| first.to_str());
        match first.filter(|first| *first == name || folders.made_volumes().any(|made| made == *first)) {
            Some(first) => (folder, within) = (first.to_owned(), parts.collect()),
            None => return Ok((host_path(&path, &r#type), within)),
        }
    }
    // A retained folder is there already, and may have outlived its own PersistentVolume.
    if folder == name || find(&folder).is_some() {
        folders.volume_for_containers(&folder).map_err(|error| format!("cannot make the folder of {name}: {error}"))?;
    }
    Ok((Source::Claim(folder), within))
}

fn host_path(path: &str, r#type: &str) -> Source {
    let kind = match r#type {
        "DirectoryOrCreate" => HostPathKind::DirectoryOrCreate,
        "Directory" => HostPathKind::Directory,
        "FileOrCreate" => HostPathKind::FileOrCreate,
        "File" => HostPathKind::File,
        "Socket" => HostPathKind::Socket,
        "CharDevice" => HostPathKind::CharDevice,
        "BlockDevice" => HostPathKind::BlockDevice,
        _ => HostPathKind::Any,
    };
    Source::HostPath { path: path.to_owned(), kind }
}

pub(super) fn files(sources: &Sources, name: &str) -> Result<Vec<VolumeFile>, String> {
    if let Some(why) = sources.inputs().volume_failure(name) {
        return Err(why);
    }
    let (projections, mode) = sources.volume(name)?.projections().unwrap_or_default();
    let files =
        projection::files(sources, &projections, mode, Path::new("")).map_err(|why| mount_failure(name, why))?;
    let tokens = Vec::from_iter(projections.iter().flat_map(|source| &source.service_account_token));
    let (user, has_group) = (only_user(&sources.pod.spec), sources.pod.spec.security_context.fs_group.is_some());
    let files = files.into_iter().map(|(path, (content, mode))| {
        // As upstream, a token is kept from other users if the Pod says who is to read it.
        let is_private = (user.is_some() || has_group) && tokens.iter().any(|token| Path::new(&token.path) == path);
        let (mode, owner) = if is_private { (0o600, user) } else { (mode, None) };
        VolumeFile { path: path.to_string_lossy().into_owned(), content, mode, owner }
    });
    Ok(files.collect())
}

/// The user that all of a Pod's containers run as, if it names one.
fn only_user(spec: &PodSpec) -> Option<u32> {
    let mut users =
        spec.all_containers().map(|it| it.security_context.run_as_user.or(spec.security_context.run_as_user));
    let first = users.next()?;
    first.filter(|_| users.all(|user| user == first)).map(id)
}

pub(super) fn mount_failure(volume: &str, why: impl Display) -> String {
    format!("MountVolume.SetUp failed for volume {volume:?} : {why}")
}
