//! StatefulSet: Pods that each keep a number, a host name and their own claims.

use kicksled_model::names::dns_label;

use super::{columns, counts, template};
use crate::cursor::{Cursor, Edit};
use crate::kinds::{Column, Strategy, claim, pod, spec_changed};

pub(super) static STRATEGY: Strategy = Strategy {
    generation: Some(spec_changed),
    // The name begins each Pod's host name.
    name: dns_label,
    default,
    prepare: |mut set, old| {
        set.at("spec").at("updateStrategy").at("rollingUpdate").remove("maxUnavailable");
        template::prepare(set, old);
    },
    validate,
    validate_status,
    columns: &[Column::NAME, columns::READY, Column::AGE, columns::CONTAINERS, columns::IMAGES],
    ..Strategy::NONE
};

fn default(mut set: Edit) {
    let mut spec = set.make("spec");
    spec.default("replicas", 1).default("revisionHistoryLimit", 10).default("podManagementPolicy", "OrderedReady");
    spec.make("persistentVolumeClaimRetentionPolicy").default("whenDeleted", "Retain").default("whenScaled", "Retain");
    pod::default_template(spec.make("template"));
    for mut claim in spec.each("volumeClaimTemplates") {
        claim.set("apiVersion", "v1").set("kind", "PersistentVolumeClaim");
        claim::default_spec(claim.make("spec"));
        claim.make("status").default("phase", "Pending");
    }
    let mut strategy = spec.make("updateStrategy");
    if strategy.get("type").is_empty() {
        strategy.set("type", "RollingUpdate").make("rollingUpdate");
    }
    if strategy.get("type").str() == "RollingUpdate" {
        strategy.at("rollingUpdate").default("partition", 0);
    }
}

fn validate(set: Cursor, old: Option<Cursor>) {
    let spec = set.at("spec");
    counts::not_negative(spec, &["replicas", "minReadySeconds"]);
    spec.at("ordinals").at("start").at_least(0);
    spec.at("podManagementPolicy").among(&["OrderedReady", "Parallel"]);
    strategy(spec.at("updateStrategy"));
    for event in ["whenDeleted", "whenScaled"] {
        spec.at("persistentVolumeClaimRetentionPolicy").at(event).one_of(&["Retain", "Delete"]);
    }
    let claims = spec.at("volumeClaimTemplates").items();
    if template::required_selector(spec) {
        let names: Vec<_> = claims.clone().map(|claim| claim.at("metadata").at("name").str()).collect();
        pod::validate_template(spec.at("template"), &names);
    }
    template::never_ends(spec.at("template"));

    if let Some(old) = old {
        return keeps_identities(spec, old.at("spec"));
    }
    spec.at("serviceName").unless_empty().is(dns_label);
    for claim in claims {
        // The name is also that of the Pod's volume.
        claim.at("metadata").at("name").required().is(dns_label);
        claim::validate_spec(claim.at("spec"));
    }
}

fn strategy(strategy: Cursor) {
    let rolling = strategy.at("rollingUpdate");
    match strategy.at("type").str() {
        "OnDelete" => rolling.must(false, "is only for the type RollingUpdate"),
        "RollingUpdate" => rolling.at("partition").at_least(0),
        _ => strategy.must(false, "its type must be RollingUpdate or OnDelete"),
    };
}

fn keeps_identities(spec: Cursor, old: Cursor) {
    let mut changed = vec!["selector", "serviceName", "volumeClaimTemplates", "podManagementPolicy"];
    changed.retain(|field| !spec.at(field).equals(old.at(field)));
    // Operators search for the first words, and answer them by making the StatefulSet anew.
    let why = "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', \
               'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden";
    spec.only_if(changed.is_empty(), format_args!("{why}, and this one changes {}", changed.join(", ")));
}

fn validate_status(set: Cursor, old: Cursor) {
    let status = set.at("status");
    counts::replicas(status);
    counts::parts_of(status, "replicas", &["currentReplicas", "updatedReplicas"]);
    counts::never_falls(status.at("collisionCount"), old.at("status").at("collisionCount"));
}
