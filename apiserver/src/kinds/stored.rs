//! The kinds that are only stored.
//!
//! Charts and operators bring these along, and must be able to create them and read them back. Only their metadata and
//! their types are checked. Where a user would expect something to come of one, its warning says that nothing will.

use kicksled_model::names::path_segment;
use serde_json::Value;

use super::{Column, Selectable, Strategy, resources, spec_changed};
use crate::cursor::{Cursor, Edit};

pub(super) fn strategy(group: &str, plural: &str) -> Option<&'static Strategy> {
    Some(match (group, plural) {
        ("", "limitranges") => &LIMIT_RANGE,
        ("", "resourcequotas") => &RESOURCE_QUOTA,
        ("apiregistration.k8s.io", "apiservices") => &API_SERVICE,
        ("flowcontrol.apiserver.k8s.io", "flowschemas") => &FLOW_SCHEMA,
        ("flowcontrol.apiserver.k8s.io", "prioritylevelconfigurations") => &PRIORITY_LEVEL,
        ("node.k8s.io", "runtimeclasses") => &RUNTIME_CLASS,
        ("resource.k8s.io", "deviceclasses") => &DEVICE_CLASS,
        ("resource.k8s.io", "resourceclaims" | "resourceclaimtemplates") => &DEVICE_CLAIM,
        ("resource.k8s.io", "resourceslices") => &RESOURCE_SLICE,
        ("storage.k8s.io", "csidrivers") => &CSI_DRIVER,
        ("storage.k8s.io", "csinodes") => &CSI_NODE,
        ("storage.k8s.io", "csistoragecapacities") => &CSI_CAPACITY,
        ("storage.k8s.io", "volumeattachments") => &VOLUME_ATTACHMENT,
        ("storage.k8s.io", "volumeattributesclasses") => &ATTRIBUTES_CLASS,
        _ => return None,
    })
}

/// What the kinds that extend the API have in common.
pub(super) const EXTENSION: Strategy =
    Strategy { unconditional_update: false, bare_finalizers: true, generation: Some(spec_changed), ..Strategy::NONE };

const LIMIT_RANGE: Strategy = Strategy {
    creates_on_update: true,
    warning: |_| Some("kicksled does not apply a LimitRange: Pods get neither its defaults nor its limits"),
    default: |mut range| range.at("spec").each("limits").for_each(default_limit),
    columns: &[Column::NAME, Column::CREATED_AT],
    ..Strategy::NONE
};

const RESOURCE_QUOTA: Strategy = Strategy {
    returns_deleted_object: true,
    warning: |_| Some("kicksled does not enforce a ResourceQuota, or count what is used"),
    default: |mut quota| resources::round_up(quota.at("spec").at("hard")),
    columns: &[
        Column::NAME,
        Column::new("Request", |quota, _| usage(quota, false)),
        Column::new("Limit", |quota, _| usage(quota, true)),
        Column::AGE,
    ],
    ..Strategy::NONE
};

const API_SERVICE: Strategy = Strategy {
    name: path_segment,
    generation: None,
    warning: |_| Some("kicksled stores an APIService, but passes no requests on to it"),
    default: |mut service| _ = service.at("spec").at("service").default("port", 443),
    columns: &[
        Column::NAME,
        Column::new("Service", |api, _| {
            let name = |service: Cursor| format!("{}/{}", service.at("namespace").str(), service.at("name").str());
            api.at("spec").at("service").if_set().map_or("Local".to_owned(), name).into()
        }),
        Column::new("Available", |api, _| {
            let available = api.at("status").at("conditions").find("type", "Available");
            available.map_or("Unknown", |condition| condition.at("status").str()).into()
        }),
        Column::AGE,
    ],
    ..EXTENSION
};

const PRIORITY_LEVEL: Strategy = Strategy {
    generation: Some(spec_changed),
    warning: |_| Some("kicksled does not sort requests into flows or priority levels"),
    ..Strategy::NONE
};

const FLOW_SCHEMA: Strategy = Strategy {
    default: |mut schema| _ = schema.at("spec").default_if_empty("matchingPrecedence", 1000),
    ..PRIORITY_LEVEL
};

const RUNTIME_CLASS: Strategy = Strategy {
    creates_on_update: true,
    unconditional_update: false,
    bare_finalizers: true,
    columns: &[Column::NAME, Column::new("Handler", |class, _| class.at("handler").into()), Column::AGE],
    ..Strategy::NONE
};

const DEVICE_CLASS: Strategy =
    Strategy { returns_deleted_object: true, generation: Some(spec_changed), ..Strategy::NONE };

const DEVICE_CLAIM: Strategy = Strategy {
    returns_deleted_object: true,
    warning: |_| Some("kicksled does not allocate devices"),
    ..Strategy::NONE
};

const RESOURCE_SLICE: Strategy = Strategy {
    selectable: &[
        Selectable::string("spec.nodeName", &["spec", "nodeName"]),
        Selectable::string("spec.driver", &["spec", "driver"]),
    ],
    columns: &[
        Column::NAME,
        Column::new("Node", |slice, _| slice.at("spec").at("nodeName").str().into()),
        Column::new("Driver", |slice, _| slice.at("spec").at("driver").into()),
        Column::new("Pool", |slice, _| slice.at("spec").at("pool").at("name").into()),
        Column::AGE,
    ],
    ..DEVICE_CLASS
};

/// What the kinds that storage drivers write have in common.
const CSI: Strategy = Strategy { unconditional_update: false, returns_deleted_object: true, ..Strategy::NONE };

const CSI_DRIVER: Strategy = Strategy { default: default_driver, ..CSI };

const CSI_NODE: Strategy = Strategy {
    columns: &[
        Column::NAME,
        Column::new("Drivers", |node, _| node.at("spec").at("drivers").len().into()).integer(),
        Column::AGE,
    ],
    ..CSI
};

const CSI_CAPACITY: Strategy =
    Strategy { returns_deleted_object: false, columns: &[Column::NAME, Column::CREATED_AT], ..CSI };

const VOLUME_ATTACHMENT: Strategy = Strategy {
    warning: |_| Some("kicksled does not attach volumes"),
    columns: &[
        Column::NAME,
        Column::new("Attacher", |attachment, _| attachment.at("spec").at("attacher").into()),
        Column::new("PV", |attachment, _| attachment.at("spec").at("source").at("persistentVolumeName").str().into()),
        Column::new("Node", |attachment, _| attachment.at("spec").at("nodeName").into()),
        Column::new("Attached", |attachment, _| attachment.at("status").at("attached").into()).boolean(),
        Column::AGE,
    ],
    ..CSI
};

const ATTRIBUTES_CLASS: Strategy = Strategy {
    unconditional_update: true,
    columns: &[Column::NAME, Column::new("DriverName", |class, _| class.at("driverName").into()), Column::AGE],
    ..CSI
};

/// A container's default limit falls back on the maximum, and its default request on that limit or else the minimum.
fn default_limit(mut limit: Edit) {
    for list in ["max", "min", "default", "defaultRequest", "maxLimitRequestRatio"] {
        resources::round_up(limit.at(list));
    }
    if limit.get("type").str() == "Container" {
        for (list, fallback) in [("default", "max"), ("defaultRequest", "default"), ("defaultRequest", "min")] {
            let Value::Object(amounts) = limit.get(fallback).into() else { continue };
            for (name, amount) in amounts {
                limit.make(list).default(&name, amount);
            }
        }
    }
}

fn default_driver(mut driver: Edit) {
    let mut spec = driver.at("spec");
    spec.default("attachRequired", true).default("fsGroupPolicy", "ReadWriteOnceWithFSType");
    spec.default("volumeLifecycleModes", ["Persistent"]);
    for flag in ["podInfoOnMount", "storageCapacity", "requiresRepublish", "seLinuxMount"] {
        spec.default(flag, false);
    }
}

/// What a quota's status says of either limits or everything else, as `pods: 1/3`.
fn usage(quota: Cursor, of_limits: bool) -> Value {
    let status = quota.at("status");
    let shown = status.at("hard").entries().filter(|(name, _)| name.starts_with("limits.") == of_limits);
    let used = |name| status.at("used").at(name).if_set().map_or("0", Cursor::str);
    Vec::from_iter(shown.map(|(name, most)| format!("{name}: {}/{}", used(name), most.str()))).join(", ").into()
}
