//! A container's volumes: where each mount comes from, and which files a projected volume has.

use std::fmt::Display;
use std::path::Path;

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
        let sub_path = sub_path_of(mount, variables)?;
        // A variable may have brought in the `..` that validation refuses.
        projection::within(Path::new(""), &sub_path)?;
        Ok(Mount {
            source: source(sources, volume)?,
            sub_path,
            target: Path::new("/").join(&mount.mount_path).to_string_lossy().into_owned(),
            read_only: mount.read_only || volume.persistent_volume_claim.as_ref().is_some_and(|claim| claim.read_only),
        })
    });
    mounts.collect()
}

fn source(sources: &Sources, volume: &Volume) -> Result<Source, String> {
    let name = volume.name.clone();
    match volume {
        Volume { persistent_volume_claim: Some(claim), .. } => of_claim(sources, &claim.claim_name),
        Volume { host_path: Some(source), .. } => Ok(host_path(&source.path, &source.r#type)),
        Volume { empty_dir: Some(source), .. } if source.medium == "Memory" => {
            Ok(Source::Memory { name, size_bytes: source.size_limit.as_ref().and_then(|size| units(size, "1")) })
        }
        Volume { empty_dir: Some(_), .. } | Volume { ephemeral: Some(_), .. } => Ok(Source::EmptyDir(name)),
        _ if volume.projections().is_some() => Ok(Source::Projected(name)),
        _ => Err(format!("volume {name:?} is of a type that needs a storage driver; use a claim or an emptyDir")),
    }
}

/// A PersistentVolume that names a path of the node is that path. Any other is a folder of the cluster's own.
fn of_claim(sources: &Sources, claim: &str) -> Result<Source, String> {
    let (name, folders) = (sources.get::<PersistentVolumeClaim>(claim).spec.volume_name, &sources.context.folders);
    let entry = sources.cluster.get(&Key::new(PersistentVolume::COLLECTION, "", &name));
    let foreign = entry.filter(|entry| !is_provisioned(&name, &entry.value));
    let spec = foreign.map(|entry| PersistentVolume::read(&entry.value).spec).unwrap_or_default();
    match (spec.host_path, spec.local) {
        (Some(source), _) if folders.volumes().join(&name) != Path::new(&source.path) => {
            Ok(host_path(&source.path, &source.r#type))
        }
        (_, Some(source)) => Ok(host_path(&source.path, "")),
        _ => match folders.volume_for_containers(&name) {
            Ok(_) => Ok(Source::Claim(name)),
            Err(error) => Err(format!("cannot make the folder of {name}: {error}")),
        },
    }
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
