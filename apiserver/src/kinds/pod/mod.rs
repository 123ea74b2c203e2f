//! Pod: containers that run together.
//!
//! A Pod's spec is also part of every workload, as a template. So the rules come in two layers: those of the spec,
//! in the modules below, and the few here that hold only for a Pod that is to run. A template leaves the latter open,
//! to be settled when a Pod is made from it.

mod columns;
mod container;
mod defaults;
mod env;
mod probe;
mod scheduling;
mod security;
mod spec;
mod status;
mod subresources;
mod update;
mod volume;

use kicksled_model::{Quantity, index};
use serde_json::Value;

use super::strategy::{Selectable, is_owned_by_stateful_set, spec_changed};
use super::{Strategy, labels, metadata};
use crate::cursor::{Cursor, Edit};

// What a PersistentVolume has in common with a Pod.
pub(super) use {
    defaults::storage as default_storage,
    scheduling::{node_selector, toleration},
    volume::SOURCES as VOLUME_SOURCES,
};

/// The lists of a spec that hold containers.
const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

pub(super) static STRATEGY: Strategy = Strategy {
    indexed_field: Some(("spec.nodeName", index::on_node)),
    is_recreated: is_owned_by_stateful_set,
    returns_deleted_object: true,
    generation: Some(spec_changed),
    grace_period: Some(grace_period),
    default: defaults::pod,
    prepare,
    prepare_status: status::prepare,
    validate,
    validate_status: status::validate,
    subresources: subresources::STRATEGIES,
    columns: columns::COLUMNS,
    selectable: &[
        Selectable::string("spec.nodeName", &["spec", "nodeName"]),
        Selectable::string("spec.host", &["spec", "nodeName"]),
        Selectable::string("spec.restartPolicy", &["spec", "restartPolicy"]),
        Selectable::string("spec.schedulerName", &["spec", "schedulerName"]),
        Selectable::string("spec.serviceAccountName", &["spec", "serviceAccountName"]),
        Selectable { name: "spec.hostNetwork", path: &["spec", "hostNetwork"], absent: "false" },
        Selectable::string("status.phase", &["status", "phase"]),
        Selectable::string("status.podIP", &["status", "podIP"]),
        // A list has no value to compare, so as upstream this is empty for every Pod.
        Selectable::string("status.podIPs", &["status", "podIPs"]),
        Selectable::string("status.nominatedNodeName", &["status", "nominatedNodeName"]),
    ],
    ..Strategy::NONE
};

/// The grace period lets containers stop, so it is 0 for a Pod that has none running.
fn grace_period(pod: &Value, requested: Option<i64>) -> i64 {
    let has_ended = matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
    match requested.or(pod["spec"]["terminationGracePeriodSeconds"].as_i64()).unwrap_or_default() {
        _ if has_ended || pod["spec"]["nodeName"].is_null() => 0,
        ..0 => 1,
        seconds => seconds,
    }
}

/// The containers that a Pod starts with: all but the ephemeral ones.
pub(super) fn containers(spec: Cursor<'_>) -> impl Iterator<Item = Cursor<'_>> {
    spec.at("containers").items().chain(spec.at("initContainers").items())
}

/// Whether an init container keeps running beside the others.
fn is_sidecar(container: Cursor) -> bool {
    container.at("restartPolicy").str() == "Always"
}

/// The most of a resource that the containers ask for at any one time, if any asks. An init container runs beside
/// only the sidecars that came before it.
fn total_request(spec: Cursor, name: &str) -> Option<Quantity> {
    let (mut running, mut peak) = (None::<Quantity>, None);
    let init = spec.at("initContainers").items().map(|container| (container, is_sidecar(container)));
    for (container, stays) in init.chain(spec.at("containers").items().map(|container| (container, true))) {
        let Some(request) = container.at("resources").at("requests").at(name).quantity() else { continue };
        let together = Some(running.as_ref().map_or(Some(request.clone()), |running| running.checked_add(&request))?);
        if stays {
            running.clone_from(&together);
        }
        peak = peak.max(together);
    }
    peak
}

pub(super) fn default_template(mut template: Edit) {
    defaults::spec(template.make("spec"));
}

pub(super) fn prepare_template(mut template: Edit) {
    defaults::drop_disabled(template.at("spec"));
}

/// The template's Pods will also get a volume for each of the `claims`.
pub(super) fn validate_template(template: Cursor, claims: &[&str]) {
    template.at("metadata").at("labels").with(labels::validate);
    template.at("metadata").at("annotations").with(metadata::annotations);
    template.at("spec").at("ephemeralContainers").only_if(false, "ephemeral containers are added to a running Pod");
    spec::validate(template, claims);
}

fn prepare(mut pod: Edit, old: Option<Cursor>) {
    defaults::drop_disabled(pod.at("spec"));
    if old.is_none() {
        scheduling::resolve_label_keys(&mut pod);
        security::adopt_app_armor_annotations(&mut pod);
        status::start(&mut pod);
    }
}

fn validate(pod: Cursor, old: Option<Cursor>) {
    let spec = pod.at("spec");
    spec::validate(pod, &[]);
    for image in containers(spec).map(|container| container.at("image")) {
        image.must(image.str() == image.str().trim(), "must not have leading or trailing whitespace");
    }
    match old {
        Some(old) => update::validate(spec, old.at("spec")),
        None => {
            spec.at("ephemeralContainers").only_if(false, "cannot be set on create");
            spec.at("nodeName").only_if(spec.at("schedulingGates").is_empty(), "must wait for the scheduling gates");
        }
    }
}
