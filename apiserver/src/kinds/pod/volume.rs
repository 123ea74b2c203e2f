//! A Pod's volumes. Each has exactly one source, and each source its own rules.

use std::collections::{HashMap, HashSet};

use kicksled_model::names::{dns_label, dns_subdomain};

use super::env::{FILE_FIELDS, field_reference, resource_reference};
use crate::cursor::{Cursor, Member};
use crate::kinds::csi::driver_name;
use crate::kinds::{claim, file_path, labels, metadata};

/// In upstream's order, which decides the source that is blamed when there are two. Of the drivers for particular
/// storage systems, most of them long removed, only the fields that must be there are checked.
pub(in crate::kinds) const SOURCES: [Member; 29] = [
    ("emptyDir", empty_dir),
    ("hostPath", host_path),
    ("gitRepo", |source| _ = needs(source, &["repository"]).at("directory").is(file_path::descending)),
    ("gcePersistentDisk", |source| _ = needs(source, &["pdName"]).at("partition").in_range(0..=255)),
    ("awsElasticBlockStore", |source| _ = needs(source, &["volumeID"]).at("partition").in_range(0..=255)),
    ("secret", |source| files(needs(source, &["secretName"]), key_file)),
    ("nfs", nfs),
    ("iscsi", |source| _ = needs(source, &["targetPortal", "iqn"]).at("lun").in_range(0..=255)),
    ("glusterfs", |source| _ = needs(source, &["endpoints", "path"])),
    ("flocker", |_| {}),
    ("persistentVolumeClaim", |source| _ = needs(source, &["claimName"])),
    ("rbd", |source| _ = needs(source, &["monitors", "image"])),
    ("cinder", |source| _ = needs(source, &["volumeID"])),
    ("cephfs", |source| _ = needs(source, &["monitors"])),
    ("quobyte", |source| _ = needs(source, &["registry", "volume"])),
    ("downwardAPI", |source| files(source, downward_file)),
    ("fc", fibre_channel),
    ("flexVolume", |source| _ = needs(source, &["driver"])),
    ("configMap", |source| files(needs(source, &["name"]), key_file)),
    ("azureFile", |source| _ = needs(source, &["secretName", "shareName"])),
    ("vsphereVolume", |source| _ = needs(source, &["volumePath"])),
    ("photonPersistentDisk", |source| _ = needs(source, &["pdID"])),
    ("portworxVolume", |source| _ = needs(source, &["volumeID"])),
    ("azureDisk", |source| _ = needs(source, &["diskName", "diskURI"])),
    ("storageos", |source| _ = needs(source, &["volumeName"])),
    ("projected", projected),
    ("scaleIO", |source| _ = needs(source, &["gateway", "system", "volumeName"])),
    ("csi", csi),
    ("ephemeral", ephemeral),
];

/// Returns the volumes that containers may mount, by name: the valid ones, each with whether it is a claim.
pub(super) fn validate_all(volumes: Cursor<'_>) -> HashMap<&str, bool> {
    let mut valid = HashMap::new();
    for volume in volumes.items() {
        let name = volume.at("name");
        let is_valid = volume.passes(|volume| {
            volume.exactly_one("volume type", SOURCES);
            name.required().is(dns_label);
            name.unique(!valid.contains_key(name.str()), "");
        });
        if is_valid {
            valid.insert(name.str(), volume.at("persistentVolumeClaim").is_set() || volume.at("ephemeral").is_set());
        }
    }
    valid
}

fn needs<'a>(source: Cursor<'a>, fields: &[&'static str]) -> Cursor<'a> {
    for field in fields {
        source.at(field).required();
    }
    source
}

fn empty_dir(source: Cursor) {
    let limit = source.at("sizeLimit");
    limit.only_if(limit.quantity().is_none_or(|size| !size.is_negative()), "may not be negative");
}

fn host_path(source: Cursor) {
    const TYPES: &[&str] =
        &["", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket"];
    source.at("path").required().is(file_path::without_backsteps);
    source.at("type").one_of(TYPES);
}

fn nfs(source: Cursor) {
    let path = needs(source, &["server", "path"]).at("path");
    path.must(path.str().starts_with('/'), "must be an absolute path");
}

fn fibre_channel(source: Cursor) {
    let (targets, ids) = (source.at("targetWWNs"), source.at("wwids"));
    targets.required_if(ids.is_empty()).must(ids.is_empty(), "excludes wwids");
    if targets.is_set() {
        source.at("lun").in_range(0..=255).present("must be given with targetWWNs");
    }
}

fn mode(mode: Cursor) {
    mode.must((0..=0o777).contains(&mode.int()), "must be a file mode, from 0 to 0777 in octal (511 in decimal)");
}

/// A source whose `items` are files.
fn files(source: Cursor, file: fn(Cursor)) {
    source.at("defaultMode").with(mode);
    source.at("items").each(file);
}

fn key_file(file: Cursor) {
    file.at("key").required();
    file.at("path").required().is(file_path::projected);
    file.at("mode").with(mode);
}

fn downward_file(file: Cursor) {
    file.at("path").required().is(file_path::projected);
    file.at("mode").with(mode);
    match (file.at("fieldRef").if_set(), file.at("resourceFieldRef").if_set()) {
        (Some(field), None) => field_reference(field, FILE_FIELDS),
        (None, Some(resource)) => resource_reference(needs(resource, &["containerName"])),
        (Some(_), Some(_)) => file.invalid("may not have both a fieldRef and a resourceFieldRef"),
        (None, None) => file.missing("needs a fieldRef or a resourceFieldRef"),
    }
}

fn projected(volume: Cursor) {
    volume.at("defaultMode").with(mode);
    let mut paths = HashSet::new();
    for source in volume.at("sources").items() {
        source.only_if(source.len() <= 1, "may not specify more than one source");
        let keyed = [source.at("secret"), source.at("configMap")];
        for keyed in keyed.into_iter().filter_map(Cursor::if_set) {
            needs(keyed, &["name"]).at("items").each(key_file);
        }
        let downward = source.at("downwardAPI").at("items").each(downward_file);
        if let Some(token) = source.at("serviceAccountToken").if_set() {
            token.at("expirationSeconds").in_range(10 * 60..=1 << 32);
            token.at("path").required().is(file_path::projected);
        }
        let files = keyed.into_iter().flat_map(|keyed| keyed.at("items").items()).chain(downward.items());
        for path in files.map(|file| file.at("path").str()).filter(|path| !path.is_empty()) {
            if !paths.insert(path) {
                volume.invalid_part(path, "two files have this path");
            }
        }
    }
}

fn csi(source: Cursor) {
    driver_name(source.at("driver"));
    source.at("nodePublishSecretRef").with(|secret| _ = secret.at("name").required().is(dns_subdomain));
}

fn ephemeral(source: Cursor) {
    let Some(template) = source.at("volumeClaimTemplate").required().if_set() else { return };
    for (field, value) in template.at("metadata").entries() {
        match field {
            "labels" => labels::validate(value),
            "annotations" => metadata::annotations(value),
            _ => _ = value.only_if(false, "a claim's template has only labels and annotations"),
        }
    }
    claim::validate_spec(template.at("spec"));
}
