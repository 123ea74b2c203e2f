//! DaemonSet: one Pod on every node.

use super::columns::{self, reported};
use super::{counts, template};
use crate::cursor::{Cursor, Edit};
use crate::kinds::table::selector;
use crate::kinds::{Column, Strategy, pod, spec_changed};

/// Counts the changes to the template. It was a field in an older version of the API.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

pub(super) static STRATEGY: Strategy = Strategy {
    generation: Some(spec_changed),
    default,
    prepare,
    validate,
    validate_status,
    columns: &[
        Column::NAME,
        Column::new("Desired", |set, _| reported(set, "desiredNumberScheduled")).integer(),
        Column::new("Current", |set, _| reported(set, "currentNumberScheduled")).integer(),
        Column::new("Ready", |set, _| reported(set, "numberReady")).integer(),
        Column::new("Up-to-date", |set, _| reported(set, "updatedNumberScheduled")).integer(),
        Column::new("Available", |set, _| reported(set, "numberAvailable")).integer(),
        Column::new("Node Selector", |set, _| selector(set.at("spec").at("template").at("spec").at("nodeSelector"))),
        Column::AGE,
        columns::CONTAINERS,
        columns::IMAGES,
        columns::SELECTOR,
    ],
    ..Strategy::NONE
};

fn default(mut set: Edit) {
    let mut spec = set.make("spec");
    pod::default_template(spec.default("revisionHistoryLimit", 10).make("template"));
    let mut strategy = spec.make("updateStrategy");
    if strategy.default("type", "RollingUpdate").get("type").str() == "RollingUpdate" {
        strategy.make("rollingUpdate").default("maxUnavailable", 1);
    }
    strategy.at("rollingUpdate").default("maxUnavailable", 0).default("maxSurge", 0);
}

fn prepare(mut set: Edit, old: Option<Cursor>) {
    pod::prepare_template(set.at("spec").at("template"));
    let counted = old.unwrap_or(set.read()).at("metadata").at("annotations").at(TEMPLATE_GENERATION);
    let is_changed = old.is_some_and(|old| !set.get("spec").at("template").equals(old.at("spec").at("template")));
    let generation = counted.str().parse().unwrap_or(1_i64).max(1).saturating_add(is_changed.into());
    set.at("metadata").make("annotations").set(TEMPLATE_GENERATION, generation.to_string());
}

fn validate(set: Cursor, old: Option<Cursor>) {
    let spec = set.at("spec");
    counts::not_negative(spec, &["minReadySeconds", "revisionHistoryLimit"]);
    template::narrow_selector(spec);
    template::long_running(spec.at("template"));
    let strategy = spec.at("updateStrategy");
    match strategy.at("type").str() {
        "OnDelete" => {}
        "RollingUpdate" => rolling_update(strategy.at("rollingUpdate")),
        _ => strategy.unsupported("its type must be RollingUpdate or OnDelete"),
    }
    if let Some(old) = old {
        spec.at("selector").immutable(old.at("spec").at("selector"));
    }
}

/// A node's new Pod starts either after its old one stops, or before.
fn rolling_update(rolling: Cursor) {
    let [unavailable, surge] = ["maxUnavailable", "maxSurge"].map(|name| rolling.at(name).with(counts::bounded_share));
    match (counts::is_zero(unavailable), counts::is_zero(surge)) {
        (false, false) => surge.invalid("must be 0 unless maxUnavailable is"),
        (true, true) => unavailable.missing("may not be 0 if maxSurge is"),
        _ => {}
    }
}

fn validate_status(set: Cursor, old: Cursor) {
    let status = set.at("status");
    counts::not_negative(status, &["currentNumberScheduled", "desiredNumberScheduled", "updatedNumberScheduled"]);
    counts::not_negative(status, &["numberMisscheduled", "numberReady", "numberAvailable", "numberUnavailable"]);
    status.at("observedGeneration").at_least(0);
    counts::never_falls(status.at("collisionCount"), old.at("status").at("collisionCount"));
}
