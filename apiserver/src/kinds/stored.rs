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
        ("resource.k8s.io", "deviceclasses") => &DEVICE_CLASS,
        ("resource.k8s.io", "resourceclaims" | "resourceclaimtemplates") => &DEVICE_CLAIM,
        ("resource.k8s.io", "resourceslices") => &RESOURCE_SLICE,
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

/// What a quota's status says of either limits or everything else, as `pods: 1/3`.
fn usage(quota: Cursor, of_limits: bool) -> Value {
    let status = quota.at("status");
    let shown = status.at("hard").entries().filter(|(name, _)| name.starts_with("limits.") == of_limits);
    let used = |name| status.at("used").at(name).if_set().map_or("0", Cursor::str);
    Vec::from_iter(shown.map(|(name, most)| format!("{name}: {}/{}", used(name), most.str()))).join(", ").into()
}
