//! StorageClass: who makes the volumes for a claim that names it, and how.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;
use kicksled_model::names::qualified_name;
use kicksled_model::well_known::FOLDER_PROVISIONER;
use serde_json::Value;

use super::{Column, Strategy};
use crate::cursor::Cursor;

const MAX_PARAMETERS: usize = 512;
const MAX_PARAMETER_BYTES: usize = 256 << 10;

pub(super) static STRATEGY: Strategy = Strategy {
    returns_deleted_object: true,
    warning: |class| {
        let is_served = [FOLDER_PROVISIONER, "kubernetes.io/no-provisioner"].contains(&class.at("provisioner").str());
        (!is_served).then_some("kicksled's only provisioner is kicksled/folder, so it makes no volume from this class")
    },
    default: |mut class| _ = class.default("reclaimPolicy", "Delete").default("volumeBindingMode", "Immediate"),
    validate,
    columns: &[
        Column { cell: name, ..Column::NAME },
        Column::new("Provisioner", |class, _| class.at("provisioner").into()),
        Column::new("ReclaimPolicy", |class, _| class.at("reclaimPolicy").into()),
        Column::new("VolumeBindingMode", |class, _| class.at("volumeBindingMode").into()),
        Column::new("AllowVolumeExpansion", |class, _| class.at("allowVolumeExpansion").is_true().into()),
        Column::AGE,
    ],
    ..Strategy::NONE
};

fn validate(class: Cursor, old: Option<Cursor>) {
    class.at("provisioner").required().is(|name| qualified_name(&name.to_ascii_lowercase()));
    class.at("parameters").with(parameters);
    class.at("reclaimPolicy").unless_empty().one_of(&["Delete", "Retain"]);
    class.at("volumeBindingMode").one_of(&["Immediate", "WaitForFirstConsumer"]);
    let mut terms = HashSet::new();
    for term in class.at("allowedTopologies").items().map(|term| term.at("matchLabelExpressions")) {
        if !terms.insert(topology(term)) || term.is_empty() {
            term.duplicate("each term must select something that no other does");
        }
    }

    let Some(old) = old else { return };
    for field in ["parameters", "provisioner", "reclaimPolicy"] {
        class.at(field).unchanged(old.at(field), format_args!("updates to {field} are forbidden."));
    }
    class.at("volumeBindingMode").immutable(old.at("volumeBindingMode"));
}

pub(super) fn parameters(parameters: Cursor) {
    let bytes: usize = parameters.entries().map(|(key, value)| key.len() + value.str().len()).sum();
    if parameters.len() > MAX_PARAMETERS || bytes > MAX_PARAMETER_BYTES {
        parameters.too_long(MAX_PARAMETER_BYTES);
    }
    parameters.must(!parameters.at("").is_set(), "may not have an empty key");
}

/// Checks one term, and returns what it means: the values that each label may have.
fn topology(expressions: Cursor<'_>) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut keys = HashSet::new();
    let meaning = expressions.items().map(|expression| {
        let mut seen = HashSet::new();
        let values = expression.at("values").required().each(|value| _ = value.distinct(&mut seen));
        (expression.at("key").is(qualified_name).distinct(&mut keys).str(), values.strs().collect())
    });
    meaning.collect()
}

fn name(class: Cursor, _: Timestamp) -> Value {
    let (name, annotations) = (class.at("metadata").at("name").str(), class.at("metadata").at("annotations"));
    let marks = ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
    let is_default = marks.iter().any(|mark| annotations.at(mark).str() == "true");
    if is_default { format!("{name} (default)").into() } else { name.into() }
}
