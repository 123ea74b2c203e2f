//! A workload's Pod template, and the selector that must find the Pods made from it.
//!
//! A workload whose selector missed its own Pods would make more of them for ever.

use kicksled_model::selector::LabelSelector;

use crate::cursor::{Cursor, Edit};
use crate::kinds::{labels, pod};

pub(super) const MISMATCH: &str = "`selector` does not match template `labels`";

pub(super) fn prepare(mut workload: Edit, _: Option<Cursor>) {
    pod::prepare_template(workload.at("spec").at("template"));
}

/// A workload that has no labels takes those of its Pods.
pub(super) fn default_labels(workload: &mut Edit) {
    let labels = workload.get("spec").at("template").at("metadata").at("labels").value().clone();
    workload.make("metadata").default("labels", labels);
}

/// The selector of a workload that keeps its Pods running. Returns whether it is well formed.
pub(super) fn narrow_selector(spec: Cursor) -> bool {
    let selector = spec.at("selector");
    selector.must(!selector.is_empty(), "must not be empty, since it would select every Pod");
    selects_own_pods(spec)
}

/// The same, where upstream also blames the selector as a whole for being absent or malformed.
pub(super) fn required_selector(spec: Cursor) -> bool {
    let selector = spec.at("selector");
    selector.present("");
    let is_well_formed = narrow_selector(spec);
    selector.must(is_well_formed, "is not a valid label selector");
    is_well_formed
}

/// Returns whether the selector is well formed.
pub(super) fn selects_own_pods(spec: Cursor) -> bool {
    let (selector, labels) = (spec.at("selector"), spec.at("template").at("metadata").at("labels"));
    let is_well_formed = selector.passes(labels::selector);
    if is_well_formed && !selects(selector, |key| labels.value().get(key)?.as_str()) {
        labels.invalid(MISMATCH);
    }
    is_well_formed
}

/// An absent selector selects nothing, and an empty one everything.
pub(super) fn selects<'a>(selector: Cursor, label: impl Fn(&str) -> Option<&'a str>) -> bool {
    LabelSelector::from_field(selector.value()).is_some_and(|selector| selector.matches(label))
}

/// The template of Pods that are meant to run until they are replaced.
pub(super) fn long_running(template: Cursor) {
    pod::validate_template(template, &[]);
    never_ends(template);
}

pub(super) fn never_ends(template: Cursor) {
    template.at("spec").at("restartPolicy").one_of(&["Always"]);
    template.at("spec").at("activeDeadlineSeconds").only_if(false, "only a Job's Pods may have a deadline");
}
