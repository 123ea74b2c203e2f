//! PersistentVolume: a piece of storage that a claim may be bound to. Most of its sources are those of a Pod's volume.

use jiff::Timestamp;
use kicksled_model::names::{dns_label, dns_subdomain};
use serde_json::Value;

use super::table::Column;
use super::{Strategy, claim, file_path, pod, resources};
use crate::cursor::{Cursor, Edit, Member};

pub(super) static STRATEGY: Strategy = Strategy {
    returns_deleted_object: true,
    default,
    prepare,
    prepare_status,
    validate,
    columns: &[
        Column::NAME,
        Column::new("Capacity", |volume, _| volume.at("spec").at("capacity").at("storage").into()),
        Column::new("Access Modes", |volume, _| claim::short_modes(volume.at("spec").at("accessModes"))),
        Column::new("Reclaim Policy", |volume, _| volume.at("spec").at(RECLAIM_POLICY).into()),
        claim::STATUS,
        Column::new("Claim", claimant),
        claim::CLASS,
        claim::ATTRIBUTES_CLASS,
        Column::new("Reason", |volume, _| volume.at("status").at("reason").str().into()),
        Column::AGE,
        claim::VOLUME_MODE,
    ],
    ..Strategy::NONE
};

const RECLAIM_POLICY: &str = "persistentVolumeReclaimPolicy";
const PHASE_TIME: &str = "lastPhaseTransitionTime";

/// In upstream's order, which decides the source that is blamed when there are two.
const SOURCES: &str = "hostPath gcePersistentDisk awsElasticBlockStore glusterfs flocker nfs rbd quobyte cephfs iscsi \
    cinder fc flexVolume azureFile vsphereVolume photonPersistentDisk portworxVolume azureDisk scaleIO local \
    storageos csi";

/// The sources that a Pod does not have, or has in another form.
const OWN_SOURCES: [Member; 2] =
    [("local", |local| _ = local.at("path").required().is(file_path::without_backsteps)), ("csi", csi)];

fn sources() -> impl Iterator<Item = Member> {
    let known = || OWN_SOURCES.into_iter().chain(pod::VOLUME_SOURCES);
    SOURCES.split(' ').filter_map(move |wanted| known().find(|(name, _)| *name == wanted))
}

fn default(mut volume: Edit) {
    volume.at("status").default("phase", "Pending");
    let mut spec = volume.at("spec");
    spec.default(RECLAIM_POLICY, "Retain").default("volumeMode", "Filesystem");
    resources::round_up(spec.at("capacity"));
    pod::default_storage(spec);
}

fn prepare(mut volume: Edit, old: Option<Cursor>) {
    if old.is_none() {
        let created = Value::from(volume.get("metadata").at("creationTimestamp"));
        volume.at("status").set(PHASE_TIME, created);
    }
}

fn prepare_status(mut volume: Edit, old: Cursor) {
    let (mut status, old) = (volume.at("status"), old.at("status"));
    if status.get("phase").equals(old.at("phase")) {
        status.default(PHASE_TIME, old.at(PHASE_TIME));
    }
}

fn validate(volume: Cursor, old: Option<Cursor>) {
    let spec = volume.at("spec").exactly_one("volume type", sources());
    claim::access_modes(spec.at("accessModes"));
    let capacity = spec.at("capacity");
    capacity.required().entries().for_each(|(_, size)| claim::above_zero(size));
    if capacity.len() != 1 || !capacity.at("storage").is_set() {
        capacity.unsupported("must have storage, and nothing else");
    }
    let policy = spec.at(RECLAIM_POLICY).one_of(&["Delete", "Recycle", "Retain"]);
    let host_path = spec.at("hostPath").at("path").str();
    let is_root = host_path.starts_with('/') && host_path.split('/').all(|part| matches!(part, "" | "."));
    policy.only_if(!is_root || policy.str() != "Recycle", "recycling the hostPath / would erase the whole node");
    spec.at("storageClassName").is(dns_subdomain);
    spec.at("volumeMode").one_of(&["Block", "Filesystem"]);
    if let Some(attributes) = spec.at("volumeAttributesClassName").if_set() {
        attributes.required().is(dns_subdomain);
        spec.at("csi").required();
    }
    match spec.at("nodeAffinity") {
        affinity if affinity.at("required").is_set() => pod::node_selector(affinity.at("required")),
        affinity if affinity.is_set() => affinity.at("required").missing(""),
        affinity if spec.at("local").is_set() => affinity.missing("a local volume must say which nodes have it"),
        _ => {}
    }
    if let Some(old) = old {
        validate_update(spec, old.at("spec"));
    }
}

fn validate_update(spec: Cursor, old: Cursor) {
    // A volume that was made before its driver could expand volumes may be given the secret for that.
    let gains_only_secret = |source: Cursor| {
        let mut source = Value::from(source);
        source.as_object_mut().map(|fields| fields.remove("controllerExpandSecretRef"));
        source == *old.at("csi").value()
    };
    for (name, _) in sources() {
        let source = spec.at(name);
        if !(source.equals(old.at(name)) || name == "csi" && gains_only_secret(source)) {
            source.forbidden("spec.persistentvolumesource is immutable after creation");
        }
    }
    spec.at("volumeMode").immutable(old.at("volumeMode"));
    if old.at("nodeAffinity").is_set() {
        spec.at("nodeAffinity").immutable(old.at("nodeAffinity"));
    }
    if old.at("volumeAttributesClassName").is_set() && !spec.at("volumeAttributesClassName").is_set() {
        spec.at("volumeAttributesClassName").forbidden("may not be removed once it is set");
    }
}

fn csi(source: Cursor) {
    source.at("driver").max_bytes(63).is(|driver| dns_subdomain(&driver.to_ascii_lowercase())).required();
    source.at("volumeHandle").required();
    let secrets =
        ["controllerPublishSecretRef", "controllerExpandSecretRef", "nodePublishSecretRef", "nodeExpandSecretRef"];
    for secret in secrets.into_iter().filter_map(|name| source.at(name).if_set()) {
        secret.at("name").required().is(dns_subdomain);
        secret.at("namespace").required().is(dns_label);
    }
}

fn claimant(volume: Cursor, _: Timestamp) -> Value {
    let claim = volume.at("spec").at("claimRef").if_set();
    claim.map(|claim| format!("{}/{}", claim.at("namespace").str(), claim.at("name").str())).unwrap_or_default().into()
}
