//! PodDisruptionBudget: how many of some Pods may be evicted at once.

use std::collections::HashSet;

use kicksled_model::names::{path_segment, qualified_name};
use serde_json::Value;

use super::columns::reported;
use super::counts;
use crate::cursor::Cursor;
use crate::kinds::{Column, Strategy, labels, spec_changed};

pub(super) static STRATEGY: Strategy = Strategy {
    unconditional_update: false,
    generation: Some(spec_changed),
    name: path_segment,
    bare_finalizers: true,
    validate,
    validate_status,
    columns: &[
        Column::NAME,
        Column::new("Min Available", |budget, _| bound(budget.at("spec").at("minAvailable"))),
        Column::new("Max Unavailable", |budget, _| bound(budget.at("spec").at("maxUnavailable"))),
        Column::new("Allowed Disruptions", |budget, _| reported(budget, "disruptionsAllowed")).integer(),
        Column::AGE,
    ],
    ..Strategy::NONE
};

fn validate(budget: Cursor, _: Option<Cursor>) {
    let spec = budget.at("spec");
    let bounds = ["minAvailable", "maxUnavailable"].map(|name| spec.at(name).with(counts::bounded_share));
    spec.must(!bounds.into_iter().all(Cursor::is_set), "minAvailable and maxUnavailable exclude each other");
    spec.at("selector").with(labels::selector);
    spec.at("unhealthyPodEvictionPolicy").one_of(&["AlwaysAllow", "IfHealthyBudget"]);
}

fn validate_status(budget: Cursor, _: Cursor) {
    let status = budget.at("status");
    counts::not_negative(status, &["disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"]);
    let mut types = HashSet::new();
    for condition in status.at("conditions").items() {
        condition.at("type").is(qualified_name).distinct(&mut types);
        condition.at("status").one_of(&["False", "True", "Unknown"]);
        condition.at("observedGeneration").at_least(0);
        condition.at("lastTransitionTime").required();
        condition.at("reason").required().max_bytes(1 << 10);
        condition.at("message").max_bytes(32 << 10);
    }
}

fn bound(share: Cursor) -> Value {
    match share.value() {
        Value::Null => "N/A".into(),
        Value::Number(number) => number.to_string().into(),
        percentage => percentage.clone(),
    }
}
