//! The kinds that storage drivers bring along or write. No driver runs here, so they are validated and have no effect.

use std::collections::{HashMap, HashSet};

use kicksled_model::names::{dns_subdomain, qualified_name};

use super::ratchet::ratchet;
use super::table::{joined, or};
use super::{Column, Strategy, labels, storage_class};
use crate::cursor::{Cursor, Edit};

const MAX_NODE_ID_BYTES: usize = 256;
const MAX_ERROR_BYTES: usize = 1024;

const SHARED: Strategy = Strategy { unconditional_update: false, returns_deleted_object: true, ..Strategy::NONE };

pub(super) static DRIVER_STRATEGY: Strategy = Strategy {
    default: default_driver,
    // Its feature gate is off by default.
    prepare: |mut driver, _| _ = driver.at("spec").remove("nodeAllocatableUpdatePeriodSeconds"),
    validate: |driver, old| {
        ratchet(driver, old, validate_driver);
        immutable(driver.at("spec"), old.map(|old| old.at("spec")), &["attachRequired", "volumeLifecycleModes"]);
    },
    columns: &[
        Column::NAME,
        Column::new("AttachRequired", |driver, _| driver.at("spec").at("attachRequired").into()).boolean(),
        Column::new("PodInfoOnMount", |driver, _| driver.at("spec").at("podInfoOnMount").into()).boolean(),
        Column::new("StorageCapacity", |driver, _| driver.at("spec").at("storageCapacity").into()).boolean(),
        Column::new("TokenRequests", |driver, _| {
            let audiences = |requests: Cursor| joined(requests.items().map(|request| request.at("audience").str()));
            driver.at("spec").at("tokenRequests").if_set().map_or("<unset>".to_owned(), audiences).into()
        }),
        Column::new("RequiresRepublish", |driver, _| driver.at("spec").at("requiresRepublish").into()).boolean(),
        Column::new("Modes", |driver, _| or(joined(driver.at("spec").at("volumeLifecycleModes").strs()), "<none>")),
        Column::AGE,
    ],
    ..SHARED
};

pub(super) static NODE_STRATEGY: Strategy = Strategy {
    validate: |node, old| {
        ratchet(node, old, validate_node);
        keep_drivers(node, old);
    },
    columns: &[
        Column::NAME,
        Column::new("Drivers", |node, _| node.at("spec").at("drivers").len().into()).integer(),
        Column::AGE,
    ],
    ..SHARED
};

pub(super) static CAPACITY_STRATEGY: Strategy = Strategy {
    returns_deleted_object: false,
    validate: |capacity, old| {
        ratchet(capacity, old, validate_capacity);
        immutable(capacity, old, &["nodeTopology", "storageClassName"]);
    },
    columns: &[Column::NAME, Column::CREATED_AT],
    ..SHARED
};

pub(super) static ATTACHMENT_STRATEGY: Strategy = Strategy {
    warning: |_| Some("kicksled does not attach volumes"),
    validate: |attachment, old| {
        ratchet(attachment, old, validate_attachment);
        immutable(attachment, old, &["spec"]);
    },
    validate_status: |attachment, old| ratchet(attachment, Some(old), validate_attachment_status),
    columns: &[
        Column::NAME,
        Column::new("Attacher", |attachment, _| attachment.at("spec").at("attacher").into()),
        Column::new("PV", |attachment, _| attachment.at("spec").at("source").at("persistentVolumeName").str().into()),
        Column::new("Node", |attachment, _| attachment.at("spec").at("nodeName").into()),
        Column::new("Attached", |attachment, _| attachment.at("status").at("attached").into()).boolean(),
        Column::AGE,
    ],
    ..SHARED
};

pub(super) static ATTRIBUTES_CLASS_STRATEGY: Strategy = Strategy {
    unconditional_update: true,
    validate: |class, old| {
        ratchet(class, old, |class| {
            class.at("driverName").required().is(|name| qualified_name(&name.to_ascii_lowercase()));
            class.at("parameters").required().with(storage_class::parameters);
        });
        let Some(old) = old else { return };
        for field in ["driverName", "parameters"] {
            class.at(field).unchanged(old.at(field), format_args!("updates to {field} are forbidden."));
        }
    },
    columns: &[Column::NAME, Column::new("DriverName", |class, _| class.at("driverName").into()), Column::AGE],
    ..SHARED
};

fn immutable(new: Cursor, old: Option<Cursor>, fields: &[&'static str]) {
    let Some(old) = old else { return };
    for field in fields {
        new.at(field).immutable(old.at(field));
    }
}

/// Where another object names a driver.
pub(super) fn driver_name(name: Cursor) {
    name.required().max_bytes(63).is(|name| dns_subdomain(&name.to_ascii_lowercase()));
}

fn default_driver(mut driver: Edit) {
    let mut spec = driver.at("spec");
    spec.default("attachRequired", true).default("fsGroupPolicy", "ReadWriteOnceWithFSType");
    spec.default("volumeLifecycleModes", ["Persistent"]);
    for flag in ["podInfoOnMount", "storageCapacity", "requiresRepublish", "seLinuxMount"] {
        spec.default(flag, false);
    }
}

fn validate_driver(driver: Cursor) {
    let (spec, mut audiences) = (driver.at("spec"), HashSet::new());
    spec.at("fsGroupPolicy").one_of(&["File", "None", "ReadWriteOnceWithFSType"]);
    spec.at("volumeLifecycleModes").each(|mode| _ = mode.one_of(&["Persistent", "Ephemeral"]));
    for request in spec.at("tokenRequests").items() {
        request.at("audience").distinct(&mut audiences);
        request.at("expirationSeconds").in_range(600..=1 << 32);
    }
}

fn validate_node(node: Cursor) {
    let mut names = HashSet::new();
    for driver in node.at("spec").at("drivers").items() {
        driver_name(driver.at("name").distinct(&mut names));
        let id = driver.at("nodeID").required();
        id.must(id.str().len() <= MAX_NODE_ID_BYTES, format_args!("must be {MAX_NODE_ID_BYTES} characters or less"));
        driver.at("allocatable").at("count").at_least(0);
        let mut keys = HashSet::new();
        driver.at("topologyKeys").each(|key| _ = key.required().is(qualified_name).distinct(&mut keys));
    }
}

/// Drivers may come and go, but not change.
fn keep_drivers(node: Cursor, old: Option<Cursor>) {
    let known = old.into_iter().flat_map(|old| old.at("spec").at("drivers").items());
    let known = HashMap::<_, _>::from_iter(known.map(|driver| (driver.at("name").str(), driver)));
    for driver in node.at("spec").at("drivers").items() {
        immutable(driver, known.get(driver.at("name").str()).copied(), &["nodeID", "topologyKeys", "allocatable"]);
    }
}

fn validate_capacity(capacity: Cursor) {
    capacity.at("nodeTopology").with(labels::selector);
    capacity.at("storageClassName").expected().is(dns_subdomain);
    let amount = capacity.at("capacity");
    amount.must(amount.quantity().is_none_or(|it| !it.is_negative()), "must be greater than or equal to 0");
}

fn validate_attachment(attachment: Cursor) {
    let (spec, source) = (attachment.at("spec"), attachment.at("spec").at("source"));
    driver_name(spec.at("attacher"));
    spec.at("nodeName").expected().is(dns_subdomain);
    let why = "must specify exactly one of inlineVolumeSpec and persistentVolumeName";
    match (source.at("persistentVolumeName").if_set(), source.at("inlineVolumeSpec").if_set()) {
        (None, None) => source.missing(why),
        (Some(_), Some(_)) => source.forbidden(why),
        (Some(name), None) => _ = name.required().is(dns_subdomain),
        (None, Some(volume)) => {
            volume.at("accessModes").required();
            volume.at("csi").present("").with(|csi| driver_name(csi.at("driver")));
        }
    }
}

fn validate_attachment_status(attachment: Cursor) {
    for error in ["attachError", "detachError"].map(|name| attachment.at("status").at(name)) {
        error.at("message").max_bytes(MAX_ERROR_BYTES);
    }
}
