//! PodTemplate: the description of a Pod, with no Pod.

use super::table::{Column, of_containers, selector};
use super::{Strategy, pod};

pub(super) static STRATEGY: Strategy = Strategy {
    returns_deleted_object: true,
    generation: Some(|new, old| new["template"] != old["template"]),
    default: |mut object| pod::default_template(object.make("template")),
    prepare: |mut object, _| pod::prepare_template(object.at("template")),
    validate: |object, _| pod::validate_template(object.at("template"), &[]),
    columns: &[
        Column::NAME,
        Column::new("Containers", |object, _| of_containers(object, "name")),
        Column::new("Images", |object, _| of_containers(object, "image")),
        Column::new("Pod Labels", |object, _| selector(object.at("template").at("metadata").at("labels"))),
    ],
    ..Strategy::NONE
};
