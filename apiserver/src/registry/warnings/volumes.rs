//! Warnings about a Pod's volumes, claims and PersistentVolumes.

use std::collections::BTreeMap;
use std::ops::Bound;

use kicksled_model::field_error::abridged;

use super::{annotation, scheduling};
use crate::cursor::Cursor;

const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
const CLASS_ADVICE: &str = r#"deprecated since v1.8; use "storageClassName" attribute instead"#;

/// Each source whose driver upstream has removed, with the minor releases that deprecated it and removed it.
const REMOVED_SOURCES: [(&str, u8, u8); 8] = [
    ("photonPersistentDisk", 11, 16),
    ("scaleIO", 16, 22),
    ("flocker", 22, 25),
    ("storageos", 22, 25),
    ("quobyte", 22, 25),
    ("glusterfs", 25, 26),
    ("cephfs", 28, 31),
    ("rbd", 28, 31),
];

/// How many of the paths within a path are reported.
const MAX_OVERLAPS: usize = 10;

pub(super) fn of_pod(volumes: Cursor) {
    for volume in volumes.items() {
        removed_sources(volume);
        volume.at("gitRepo").warn_if_set("deprecated in v1.11, and disabled by default in v1.33+");
        claim_spec(volume.at("ephemeral").at("volumeClaimTemplate").at("spec"));
    }
    volumes.items().for_each(overlapping_paths);
}

pub(super) fn claim(claim: Cursor) {
    annotation(claim, CLASS_ANNOTATION).warn_if_set(CLASS_ADVICE);
    claim_spec(claim.at("spec"));
}

pub(super) fn claim_spec(spec: Cursor) {
    if let Some(resources) = spec.at("resources").if_set() {
        ["requests", "limits"].into_iter().for_each(|bound| whole_bytes(resources.at(bound).at("storage")));
    }
}

pub(super) fn persistent_volume(volume: Cursor) {
    let spec = volume.at("spec");
    annotation(volume, CLASS_ANNOTATION).warn_if_set(CLASS_ADVICE);
    annotation(volume, "volume.beta.kubernetes.io/mount-options")
        .warn_if_set(r#"deprecated since v1.31; use "mountOptions" attribute instead"#);
    if spec.at("persistentVolumeReclaimPolicy").str() == "Recycle" {
        spec.at("persistentVolumeReclaimPolicy").warn(
            "The Recycle reclaim policy is deprecated. Instead, the recommended approach is to use dynamic provisioning.",
        );
    }
    scheduling::node_selector(spec.at("nodeAffinity").at("required"));
    removed_sources(spec);
}

/// `100m` of memory is a tenth of a byte, and was surely meant to be `100M`.
pub(super) fn whole_bytes(amount: Cursor) {
    let billionths = amount.quantity().and_then(|quantity| quantity.billionths());
    if billionths.is_some_and(|billionths| billionths % 1_000_000_000 != 0) {
        amount.warn(format_args!("fractional byte value {:?} is invalid, must be an integer", amount.str()));
    }
}

fn removed_sources(holder: Cursor) {
    for (source, deprecated, removed) in REMOVED_SOURCES {
        holder.at(source).warn_if_set(format_args!("deprecated in v1.{deprecated}, non-functional in v1.{removed}+"));
    }
}

/// Warns of each file whose path is that of an earlier one, or leads through it, or is on the way to it.
fn overlapping_paths(volume: Cursor) {
    let (name, mut files) = (volume.at("name").str(), Vec::new());
    let mut description = "Projected".to_owned();
    if let Some((source, paths)) = source_files(volume, "secretName") {
        description = source;
        files.extend(paths.map(|path| (path, String::new())));
    }
    for source in volume.at("projected").at("sources").items() {
        if source.is_empty() {
            volume.warn_without_path(format_args!("volume {name:?} (Projected) has no sources provided"));
        } else if let Some(token) = source.at("serviceAccountToken").if_set() {
            files.push((token.at("path").str(), " (ServiceAccountToken)".to_owned()));
        } else if let Some((source, paths)) = source_files(source, "name") {
            files.extend(paths.map(|path| (path, format!(" ({source})"))));
        }
    }
    let mut earlier: BTreeMap<&str, String> = BTreeMap::new();
    for (path, source) in files {
        let path = path.trim_end_matches('/');
        let above = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        let folder = format!("{path}/");
        let below = earlier
            .range::<str, _>((Bound::Included(&*folder), Bound::Unbounded))
            .map(|(other, _)| *other)
            .take_while(|other| other.starts_with(&folder));
        for other in above.chain(below.take(MAX_OVERLAPS)) {
            if let Some(its_source) = earlier.get(other) {
                volume.warn_without_path(format_args!(
                    "volume {name:?} ({description}): overlapping paths: {path:?}{source} with {other:?}{its_source}"
                ));
            }
        }
        earlier.entry(path).or_insert(source);
    }
}

/// The name of the source that a volume or a projection has, and the paths that it lists.
fn source_files<'a>(holder: Cursor<'a>, secret_name: &'a str) -> Option<(String, impl Iterator<Item = &'a str>)> {
    let (name, source) = if let Some(source) = holder.at("configMap").if_set() {
        (format!("ConfigMap {:?}", abridged(source.at("name").str())), source)
    } else if let Some(source) = holder.at("secret").if_set() {
        (format!("Secret {:?}", abridged(source.at(secret_name).str())), source)
    } else {
        ("DownwardAPI".to_owned(), holder.at("downwardAPI").if_set()?)
    };
    Some((name, source.at("items").items().map(|item| item.at("path").str())))
}
