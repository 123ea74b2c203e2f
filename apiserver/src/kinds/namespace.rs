//! Namespace: Active until it is deleted, then Terminating until its `spec.finalizers` are gone.

use kicksled_model::names::{dns_label, qualified_name};
use serde_json::json;

use super::metadata::owned_finalizer;
use super::{Column, Selectable, Strategy, SubresourceStrategy};
use crate::cursor::{Cursor, Edit};

/// The collection of Namespaces.
pub const NAMESPACES: &str = "namespaces";

/// The namespaces that every cluster has.
pub const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

pub(super) static STRATEGY: Strategy = Strategy {
    has_own_finalizers: |namespace| !namespace["spec"]["finalizers"].is_null(),
    plain_precondition_errors: true,
    prepare_deletion: |namespace, _| {
        namespace["metadata"]["deletionGracePeriodSeconds"] = serde_json::Value::Null;
        namespace["status"]["phase"] = "Terminating".into();
    },
    name: dns_label,
    returns_deleted_object: true,
    permanent: &["default", "kube-system", "kube-public"],
    default,
    prepare,
    validate,
    validate_status,
    subresources: &[SubresourceStrategy {
        name: "finalize",
        take: |mut namespace, sent| _ = namespace.make("spec").copy("finalizers", sent.at("spec")),
        validate: |namespace, old| validate(namespace, Some(old)),
    }],
    selectable: &[Selectable::string("status.phase", &["status", "phase"])],
    columns: &[
        Column::NAME,
        Column::new("Status", |namespace, _| namespace.at("status").at("phase").str().into()),
        Column::AGE,
    ],
    ..Strategy::NONE
};

fn default(mut namespace: Edit) {
    namespace.make("status").default("phase", "Active");
    // Selectors see only labels, so this is what lets one pick a namespace by name.
    if let Some(name) = namespace.get("metadata").at("name").if_set().map(|name| name.value().clone()) {
        namespace.at("metadata").make("labels").set("kubernetes.io/metadata.name", name);
    }
}

fn prepare(mut namespace: Edit, old: Option<Cursor>) {
    if let Some(old) = old {
        namespace.make("spec").copy("finalizers", old.at("spec"));
        return;
    }
    if !namespace.get("spec").at("finalizers").strs().any(|finalizer| finalizer == "kubernetes") {
        namespace.make("spec").push("finalizers", "kubernetes");
    }
    namespace.set("status", json!({"phase": "Active"}));
}

fn validate(namespace: Cursor, _: Option<Cursor>) {
    let finalizers = namespace.at("spec").at("finalizers");
    for finalizer in finalizers.strs() {
        finalizers.part_is(finalizer, |name| qualified_name(name).and(owned_finalizer(name)));
    }
}

fn validate_status(namespace: Cursor, _: Cursor) {
    let is_deleted = namespace.at("metadata").at("deletionTimestamp").is_set();
    namespace.at("status").at("phase").among(if is_deleted { &["Terminating"] } else { &["Active"] });
}
