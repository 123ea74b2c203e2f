//! CustomResourceDefinition. Its kinds are served by `crate::custom`.
//!
//! Upstream validates a definition in an older shape, and its errors name the fields of that. Clients match on those
//! names, so they are kept: what all versions have alike is reported once, as under `spec.validation`.

mod schema;
mod structure;
mod version;

use std::collections::HashSet;

use jiff::Timestamp;
use kicksled_model::conditions;
use kicksled_model::field_error::{FieldError, Reason};
use kicksled_model::names::{dns_1035_label, dns_subdomain};
use kicksled_model::well_known::DEFINITION_CLEANUP;
use serde_json::{Value, json};

use super::custom_object::kind_name;
use super::stored::EXTENSION;
use super::table::Column;
use super::{Strategy, webhook_configuration};
use crate::cursor::{Cursor, Edit};

/// The annotation without which no definition may be in one of Kubernetes' own groups.
pub(crate) const API_APPROVAL: &str = "api-approved.kubernetes.io";

pub(super) const STRATEGY: Strategy = Strategy {
    returns_deleted_object: true,
    plain_precondition_errors: true,
    default,
    prepare: |mut definition, _| note_storage_version(&mut definition),
    prepare_deletion,
    validate,
    validate_status: |definition, _| names(definition.at("status").at("acceptedNames")),
    columns: &[Column::NAME, Column::CREATED_AT],
    ..EXTENSION
};

fn default(mut definition: Edit) {
    if definition.get("status").at("storedVersions").is_empty() {
        note_storage_version(&mut definition);
    }
    let mut spec = definition.at("spec");
    spec.default("conversion", json!({"strategy": "None"}));
    spec.at("conversion").at("webhook").at("clientConfig").at("service").default("port", 443);
    let kind = spec.get("names").at("kind").str().to_owned();
    if !kind.is_empty() {
        spec.at("names").default("singular", kind.to_lowercase()).default("listKind", format!("{kind}List"));
    }
}

/// A version stays in the list until a user says that no object is left in it.
fn note_storage_version(definition: &mut Edit) {
    let storage = definition.get("spec").at("versions").items().find(|version| version.at("storage").is_true());
    let Some(name) = storage.map(|version| version.at("name").str().to_owned()) else { return };
    if definition.get("status").at("storedVersions").strs().all(|stored| stored != name) {
        definition.at("status").push("storedVersions", name);
    }
}

/// The generation is not raised, so that watches of the custom objects stay open and report their deletion.
fn prepare_deletion(definition: &mut Value, now: Timestamp) {
    let metadata = &mut definition["metadata"];
    metadata["generation"] = metadata["generation"].as_i64().map(|raised| raised - 1).into();
    metadata["deletionGracePeriodSeconds"] = Value::Null;
    let why = ("InstanceDeletionPending", "its objects are about to be deleted");
    conditions::set(&mut definition["status"], "Terminating", true, Some(why), now);
    match &mut definition["metadata"]["finalizers"] {
        Value::Array(held) if held.contains(&DEFINITION_CLEANUP.into()) => {}
        Value::Array(held) => held.push(DEFINITION_CLEANUP.into()),
        none => *none = json!([DEFINITION_CLEANUP]),
    }
}

fn validate(definition: Cursor, old: Option<Cursor>) {
    let (spec, name) = (definition.at("spec"), definition.at("metadata").at("name"));
    let (group, wanted) = (spec.at("group"), spec.at("names"));
    let why = "must be spec.names.plural, a dot, and spec.group";
    name.must(old.is_some() || name.str() == format!("{}.{}", wanted.at("plural").str(), group.str()), why);
    group.required().is(dns_subdomain).must(group.str().contains('.'), "should be a domain with at least one dot");
    spec.at("scope").required().one_of(&["Cluster", "Namespaced"]);
    for field in ["plural", "singular", "kind", "listKind"] {
        wanted.at(field).required();
    }
    names(wanted);
    let why = "cannot be true; set x-kubernetes-preserve-unknown-fields in a version's schema instead";
    spec.at("preserveUnknownFields").must(!spec.at("preserveUnknownFields").is_true(), why);

    versions(definition, old);
    conversion(definition);
    stored_versions(definition);
    approval(definition, old);
    if let Some(old) = old {
        group.immutable(old.at("spec").at("group"));
        wanted.at("plural").immutable(old.at("spec").at("names").at("plural"));
        if old.has_condition("Established") {
            spec.at("scope").immutable(old.at("spec").at("scope"));
            wanted.at("kind").immutable(old.at("spec").at("names").at("kind"));
        }
    }
}

fn names(names: Cursor) {
    let (kind, list_kind) = (names.at("kind").unless_empty(), names.at("listKind").unless_empty());
    names.at("plural").unless_empty().is(dns_1035_label);
    names.at("singular").is(dns_1035_label);
    names.at("shortNames").each_is(dns_1035_label);
    names.at("categories").each_is(dns_1035_label);
    kind.is(kind_name);
    list_kind.is(kind_name).must(!list_kind.equals(kind), "may not be the same as kind");
}

fn versions(definition: Cursor, old: Option<Cursor>) {
    let versions = definition.at("spec").at("versions");
    let distinct: HashSet<_> = versions.items().map(|version| version.at("name").str()).collect();
    versions.must(distinct.len() == versions.len(), "must contain unique version names");
    if versions.items().filter(|version| version.at("storage").is_true()).count() != 1 {
        versions.invalid("must have exactly one version marked as storage version");
    }
    for version in versions.items() {
        version.at("name").is(dns_1035_label);
        version.at("schema").at("openAPIV3Schema").present("");
        let warning = version.at("deprecationWarning");
        let is_printable = (1..=256).contains(&warning.str().len()) && !warning.str().contains(char::is_control);
        warning.must(version.at("deprecated").is_true(), "can only be set for deprecated versions");
        warning.must(is_printable, "must be from 1 to 256 bytes of printable text");
    }
    if let Some(first) = versions.items().next() {
        first.at("name").unless_empty().under("spec.version", |name| _ = name.is(dns_1035_label));
    }
    version::validate_all(versions, old.map(|old| old.at("spec").at("versions")));
}

fn conversion(definition: Cursor) {
    let conversion = definition.at("spec").at("conversion");
    let (client, versions) =
        (conversion.at("webhook").at("clientConfig"), conversion.at("webhook").at("conversionReviewVersions"));
    let has_webhook = conversion.at("strategy").required().one_of(&["None", "Webhook"]).str() == "Webhook";
    let validate = |field: Cursor, rules: fn(Cursor)| match has_webhook {
        true => rules(field),
        false => _ = field.only_if(false, "may be given only if the strategy is Webhook"),
    };
    client.under("spec.conversion.webhookClientConfig", |it| validate(it, webhook_configuration::client));
    versions
        .under("spec.conversion.conversionReviewVersions", |it| validate(it, webhook_configuration::review_versions));
}

fn stored_versions(definition: Cursor) {
    let (stored, versions) = (definition.at("status").at("storedVersions"), definition.at("spec").at("versions"));
    let mut storage = versions.items().filter(|version| version.at("storage").is_true());
    let has_storage = storage.all(|version| stored.strs().any(|name| name == version.at("name").str()));
    stored.expected().must(has_storage, "must have the storage version");
    let why =
        "must stay in spec.versions until its objects have been written anew, and it has been taken off this list";
    stored.each(|name| _ = name.must(versions.find("name", name.str()).is_some(), why));
}

fn approval(definition: Cursor, old: Option<Cursor>) {
    let group = definition.at("spec").at("group").str();
    let is_protected = ["k8s.io", "kubernetes.io"].iter().any(|own| format!(".{group}").ends_with(&format!(".{own}")));
    let [approval, former] =
        [Some(definition), old].map(|it| Some(it?.at("metadata").at("annotations").at(API_APPROVAL).str()));
    let Some(approval) = approval.filter(|_| is_protected && approval != former) else { return };
    let is_link = approval.parse().is_ok_and(|uri: axum::http::Uri| uri.scheme().is_some() && uri.host().is_some());
    if !is_link && !approval.starts_with("unapproved") {
        let reason = if approval.is_empty() { Reason::Required } else { Reason::Invalid };
        let why = "Kubernetes' own groups need this to be the URL of their approval, or to begin with \"unapproved\"";
        definition.include(FieldError::worded(format!("metadata.annotations[{API_APPROVAL}]"), reason, None, why));
    }
}
