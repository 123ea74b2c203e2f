//! Warnings about Pods, and the kinds that hold a template for them.

use kicksled_model::names::dns_label;

use super::{pod, volumes};
use crate::cursor::Cursor;

/// Does nothing for other kinds. An update is warned of its template only if it changes the generation.
pub(super) fn any(kind: &str, object: Cursor, old: Option<Cursor>) {
    let generation = |object: Cursor| object.at("metadata").at("generation").int();
    let is_changed = old.is_none_or(|old| generation(old) != generation(object));
    let name_is_used_in = |place| {
        if old.is_none() {
            name(object, place);
        }
    };
    match kind {
        "pods" if old.is_none() => {
            name_is_used_in("the Pod's hostname");
            pod::spec_and_metadata(object);
        }
        "podtemplates" if is_changed => template(object.at("template")),
        "deployments.apps" | "replicasets.apps" | "replicationcontrollers" if is_changed => {
            name_is_used_in(POD_NAMES);
            template(object.at("spec").at("template"));
        }
        "daemonsets.apps" => {
            let new = object.at("spec").at("template");
            if !old.is_some_and(|old| old.at("spec").at("template").equals(new)) {
                template(new);
            }
        }
        "statefulsets.apps" => stateful_set(object.at("spec"), is_changed),
        "jobs.batch" if is_changed => {
            name_is_used_in(POD_NAMES);
            job(object.at("spec"));
        }
        "cronjobs.batch" if is_changed => {
            name_is_used_in(POD_NAMES);
            job(object.at("spec").at("jobTemplate").at("spec"));
        }
        _ => {}
    }
}

const POD_NAMES: &str = "Pod names and hostnames";

fn name(object: Cursor, place: &str) {
    let name = object.at("metadata").at("name");
    if dns_label(name.str()).is_err() {
        let faults = [
            (name.str().len() > 63).then_some("must be no more than 63 characters"),
            name.str().contains('.').then_some("must not contain dots"),
        ];
        name.warn(format_args!(
            "this is used in {place}, which can result in surprising behavior; a DNS label is recommended: [{}]",
            Vec::from_iter(faults.into_iter().flatten()).join(" ")
        ));
    }
}

fn template(template: Cursor) {
    pod::spec_and_metadata(template);
    pod::app_armor_annotations(template);
}

fn stateful_set(spec: Cursor, is_changed: bool) {
    if is_changed {
        template(spec.at("template"));
    }
    for claim in spec.at("volumeClaimTemplates").items() {
        // Upstream's path leaves this step out.
        claim.at("spec").renamed(|path| path.trim_end_matches(".spec").to_owned(), volumes::claim_spec);
    }
    if spec.at("revisionHistoryLimit").int() < 0 {
        spec.at("revisionHistoryLimit")
            .warn("a negative value retains all historical revisions; a value >= 0 is recommended");
    }
}

fn job(spec: Cursor) {
    let is_indexed = spec.at("completionMode").str() == "Indexed";
    if is_indexed && spec.at("completions").int() > 100_000 && spec.at("parallelism").int() > 10_000 {
        spec.warn(
            "In Indexed Jobs with a number of completions higher than 10^5 and a parallelism higher than 10^4, \
             Kubernetes might not be able to track completedIndexes when a big number of indexes fail",
        );
    }
    template(spec.at("template"));
}
