//! ReplicaSet: a number of like Pods. ReplicationController is its forerunner, whose selector is a plain map of labels.

use super::columns::{self, reported};
use super::{counts, template};
use crate::cursor::{Cursor, Edit};
use crate::kinds::{Column, Propagation, Selectable, Strategy, pod, spec_changed};

pub(super) static STRATEGY: Strategy = Strategy {
    default: |mut set| pod::default_template(set.make("spec").default("replicas", 1).make("template")),
    prepare_status: |mut set, _| _ = set.at("status").remove("terminatingReplicas"),
    validate,
    ..SHARED
};

pub(super) static CONTROLLER_STRATEGY: Strategy = Strategy {
    propagation: Propagation::Orphan,
    default: default_controller,
    validate: validate_controller,
    selectable: &[Selectable { name: "status.replicas", path: &["status", "replicas"], absent: "0" }],
    ..SHARED
};

const SHARED: Strategy = Strategy {
    generation: Some(spec_changed),
    prepare: template::prepare,
    validate_status: |set, _| {
        counts::replicas(set.at("status"));
        counts::parts_of(set.at("status"), "replicas", &["fullyLabeledReplicas"]);
    },
    columns: &[
        Column::NAME,
        Column::new("Desired", |set, _| set.at("spec").at("replicas").int().into()).integer(),
        Column::new("Current", |set, _| reported(set, "replicas")).integer(),
        Column::new("Ready", |set, _| reported(set, "readyReplicas")).integer(),
        Column::AGE,
        columns::CONTAINERS,
        columns::IMAGES,
        columns::SELECTOR,
    ],
    ..Strategy::NONE
};

fn validate(set: Cursor, old: Option<Cursor>) {
    let spec = set.at("spec");
    counts::not_negative(spec, &["replicas", "minReadySeconds"]);
    if template::required_selector(spec) {
        template::long_running(spec.at("template"));
    }
    if let Some(old) = old {
        spec.at("selector").immutable(old.at("spec").at("selector"));
    }
}

fn default_controller(mut controller: Edit) {
    template::default_labels(&mut controller);
    let mut spec = controller.make("spec");
    let labels = spec.get("template").at("metadata").at("labels").value().clone();
    spec.default("replicas", 1).default("selector", labels);
    pod::default_template(spec.at("template"));
}

fn validate_controller(controller: Cursor, _: Option<Cursor>) {
    let spec = controller.at("spec");
    counts::not_negative(spec, &["replicas", "minReadySeconds"]);
    let selector = spec.at("selector").required();
    spec.at("template").required().with(|template| {
        let labels = template.at("metadata").at("labels");
        if !selector.entries().all(|(key, value)| labels.at(key).equals(value)) {
            labels.invalid(template::MISMATCH);
        }
        template::long_running(template);
    });
}
