//! The kinds that are only stored: those of dynamic resource allocation.
//!
//! Charts and operators bring these along, and must be able to create them and read them back. Only their metadata and
//! their types are checked. Where a user would expect something to come of one, its warning says that nothing will.

use super::{Column, Selectable, Strategy, spec_changed};
use crate::cursor::Edit;

pub(super) fn strategy(group: &str, plural: &str) -> Option<&'static Strategy> {
    Some(match (group, plural) {
        ("resource.k8s.io", "deviceclasses") => &DEVICE_CLASS,
        ("resource.k8s.io", "resourceclaims") => &DEVICE_CLAIM,
        ("resource.k8s.io", "resourceclaimtemplates") => &DEVICE_CLAIM_TEMPLATE,
        ("resource.k8s.io", "resourceslices") => &RESOURCE_SLICE,
        _ => return None,
    })
}

/// What the kinds that extend the API have in common.
pub(super) const EXTENSION: Strategy =
    Strategy { unconditional_update: false, bare_finalizers: true, generation: Some(spec_changed), ..Strategy::NONE };

const DEVICE_CLASS: Strategy =
    Strategy { returns_deleted_object: true, generation: Some(spec_changed), ..Strategy::NONE };

const DEVICE_CLAIM: Strategy = Strategy {
    returns_deleted_object: true,
    warning: |_| Some("kicksled does not allocate devices"),
    default: |mut claim| default_claim(claim.at("spec")),
    ..Strategy::NONE
};

const DEVICE_CLAIM_TEMPLATE: Strategy =
    Strategy { default: |mut template| default_claim(template.at("spec").at("spec")), ..DEVICE_CLAIM };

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

fn default_claim(mut spec: Edit) {
    let default_amount = |mut wanted: Edit| {
        if wanted.default_if_empty("allocationMode", "ExactCount").get("allocationMode").str() == "ExactCount" {
            wanted.default_if_empty("count", 1);
        }
    };
    for mut request in spec.at("devices").each("requests") {
        default_amount(request.at("exactly"));
        request.each("firstAvailable").for_each(default_amount);
    }
}
