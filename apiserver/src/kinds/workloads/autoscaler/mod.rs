//! HorizontalPodAutoscaler: how many replicas a workload should have, given what its Pods measure.

mod metrics;
pub(super) mod v1;

use kicksled_model::names::path_segment;
use serde_json::{Value, json};

use super::columns::reported;
use super::counts;
use crate::cursor::{Cursor, Edit};
use crate::kinds::{Column, Strategy};

pub(super) static STRATEGY: Strategy = Strategy { default, validate, ..SHARED };

/// What both versions have.
const SHARED: Strategy = Strategy {
    warning: |_| Some("kicksled stores this HorizontalPodAutoscaler, but nothing acts on it: nothing will be scaled"),
    validate_status: |scaler, _| counts::not_negative(scaler.at("status"), &["currentReplicas", "desiredReplicas"]),
    columns: &[
        Column::NAME,
        Column::new("Reference", |scaler, _| {
            let target = scaler.at("spec").at("scaleTargetRef");
            format!("{}/{}", target.at("kind").str(), target.at("name").str()).into()
        }),
        Column::new("Targets", |scaler, _| metrics::summary(scaler)),
        Column::new("MinPods", |scaler, _| scaler.at("spec").at("minReplicas").int().to_string().into()),
        Column::new("MaxPods", |scaler, _| scaler.at("spec").at("maxReplicas").int().into()),
        Column::new("Replicas", |scaler, _| reported(scaler, "currentReplicas")),
        Column::AGE,
    ],
    ..Strategy::NONE
};

fn cpu_metric(percentage: Value) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": percentage});
    json!({"type": "Resource", "resource": {"name": "cpu", "target": target}})
}

fn default(mut scaler: Edit) {
    for annotation in v1::ANNOTATIONS {
        scaler.at("metadata").at("annotations").remove(annotation);
    }
    let mut spec = scaler.make("spec");
    spec.default("minReplicas", 1).default("metrics", vec![cpu_metric(80.into())]);

    let policy = |unit, value| json!({"type": unit, "value": value, "periodSeconds": 15});
    let mut behavior = spec.at("behavior");
    behavior.make("scaleUp").default("stabilizationWindowSeconds", 0);
    for (direction, policies) in
        [("scaleUp", vec![policy("Pods", 4), policy("Percent", 100)]), ("scaleDown", vec![policy("Percent", 100)])]
    {
        behavior.make(direction).default("selectPolicy", "Max").default("policies", policies).remove("tolerance");
    }
}

fn validate(scaler: Cursor, _: Option<Cursor>) {
    let spec = scaler.at("spec");
    bounds_and_target(spec);
    metrics_and_behavior(spec);
    let outlives_pods = spec.at("metrics").items().any(|it| matches!(it.at("type").str(), "Object" | "External"));
    spec.at("metrics").only_if(outlives_pods || spec.at("minReplicas").int() != 0, "no Pods would be left to measure");
}

fn bounds_and_target(spec: Cursor) {
    let (least, most) = (spec.at("minReplicas").at_least(1), spec.at("maxReplicas").at_least(1));
    most.must(most.int() >= least.int(), "must be greater than or equal to minReplicas");
    let target = spec.at("scaleTargetRef");
    reference(target);
    // No other kind of the core group can be scaled.
    let has_group = target.at("apiVersion").str().split_once('/').is_some_and(|(group, _)| !group.is_empty());
    if !has_group && target.at("kind").str() != "ReplicationController" {
        target.at("apiVersion").invalid("must name a group, as apps/v1 does");
    }
}

fn reference(object: Cursor) {
    object.at("kind").required().is(path_segment);
    object.at("name").required().is(path_segment);
    let version = object.at("apiVersion");
    version.must(version.str().matches('/').count() <= 1, "must be VERSION or GROUP/VERSION");
}

fn metrics_and_behavior(spec: Cursor) {
    spec.at("metrics").each(metrics::validate);
    for rules in ["scaleUp", "scaleDown"].into_iter().filter_map(|way| spec.at("behavior").at(way).if_set()) {
        rules.at("stabilizationWindowSeconds").in_range(0..=3600);
        rules.at("selectPolicy").one_of(&["Disabled", "Max", "Min"]);
        for policy in rules.at("policies").required().items() {
            policy.at("type").one_of(&["Percent", "Pods"]);
            policy.at("value").at_least(1);
            policy.at("periodSeconds").in_range(1..=1800);
        }
    }
}
