//! Deployment: interchangeable Pods, replaced a few at a time when their template changes.

use super::columns::{self, reported};
use super::{counts, template};
use crate::cursor::{Cursor, Edit};
use crate::kinds::{Column, Strategy, pod, spec_changed};

pub(super) static STRATEGY: Strategy = Strategy {
    // A Deployment's annotations are copied to its ReplicaSets, so they are part of what it asks for.
    generation: Some(|new, old| {
        spec_changed(new, old) || new["metadata"]["annotations"] != old["metadata"]["annotations"]
    }),
    default,
    prepare: template::prepare,
    prepare_status: |mut deployment, old| {
        deployment.at("metadata").copy("labels", old.at("metadata"));
        deployment.at("status").remove("terminatingReplicas");
    },
    validate,
    validate_status,
    columns: &[
        Column::NAME,
        columns::READY,
        Column::new("Up-to-date", |deployment, _| reported(deployment, "updatedReplicas")),
        Column::new("Available", |deployment, _| reported(deployment, "availableReplicas")),
        Column::AGE,
        columns::CONTAINERS,
        columns::IMAGES,
        columns::SELECTOR,
    ],
    ..Strategy::NONE
};

fn default(mut deployment: Edit) {
    let mut spec = deployment.make("spec");
    spec.default("replicas", 1).default("revisionHistoryLimit", 10).default("progressDeadlineSeconds", 600);
    pod::default_template(spec.make("template"));
    let mut strategy = spec.make("strategy");
    if strategy.default("type", "RollingUpdate").get("type").str() == "RollingUpdate" {
        strategy.make("rollingUpdate").default("maxUnavailable", "25%").default("maxSurge", "25%");
    }
}

fn validate(deployment: Cursor, old: Option<Cursor>) {
    let spec = deployment.at("spec");
    counts::not_negative(spec, &["replicas", "minReadySeconds", "revisionHistoryLimit", "progressDeadlineSeconds"]);
    if template::required_selector(spec) {
        template::long_running(spec.at("template"));
    }
    strategy(spec.at("strategy"));
    let deadline = spec.at("progressDeadlineSeconds");
    deadline.must(deadline.int() > spec.at("minReadySeconds").int(), "must be greater than minReadySeconds");
    if let Some(old) = old {
        spec.at("selector").immutable(old.at("spec").at("selector"));
    }
}

fn strategy(strategy: Cursor) {
    let rolling = strategy.at("rollingUpdate");
    match strategy.at("type").str() {
        "Recreate" => _ = rolling.only_if(false, "may not be specified when strategy `type` is 'Recreate'"),
        "RollingUpdate" => {
            let surge = rolling.at("maxSurge").with(counts::share);
            let unavailable = rolling.at("maxUnavailable").with(counts::bounded_share);
            unavailable.must(!counts::is_zero(unavailable) || !counts::is_zero(surge), "may not be 0 if maxSurge is");
        }
        _ => strategy.unsupported("its type must be Recreate or RollingUpdate"),
    }
}

fn validate_status(deployment: Cursor, old: Cursor) {
    let status = deployment.at("status");
    counts::replicas(status);
    counts::parts_of(status, "replicas", &["updatedReplicas"]);
    status.at("unavailableReplicas").at_least(0);
    counts::never_falls(status.at("collisionCount"), old.at("status").at("collisionCount"));
}
