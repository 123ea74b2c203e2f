//! ResourceQuota: limits on what the objects of a namespace may use in all. An admission plugin enforces them.

use std::collections::BTreeSet;

use kicksled_model::names::qualified_name;
use serde_json::Value;

use super::ratchet::ratchet;
use super::resources::{self, is_extended};
use super::{Column, Strategy};
use crate::cursor::Cursor;
use crate::resource_names::counted_collection;

const COMPUTE: [&str; 6] = ["cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];

/// The scopes that take no values.
const FLAG_SCOPES: [&str; 5] =
    ["Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "CrossNamespacePodAffinity"];

pub(super) static STRATEGY: Strategy = Strategy {
    returns_deleted_object: true,
    default: |mut quota| {
        resources::round_up(quota.at("spec").at("hard"));
        ["hard", "used"].into_iter().for_each(|list| resources::round_up(quota.at("status").at(list)));
    },
    validate,
    validate_status,
    columns: &[
        Column::NAME,
        Column::new("Request", |quota, _| usage(quota, false)),
        Column::new("Limit", |quota, _| usage(quota, true)),
        Column::AGE,
    ],
    ..Strategy::NONE
};

fn validate(quota: Cursor, old: Option<Cursor>) {
    ratchet(quota, old, |quota| validate_spec(quota.at("spec")));
    let scopes = quota.at("spec").at("scopes");
    if old.is_some_and(|old| BTreeSet::from_iter(scopes.strs()) != old.at("spec").at("scopes").strs().collect()) {
        scopes.invalid("field is immutable");
    }
}

fn validate_spec(spec: Cursor) {
    let (hard, scopes, expressions) =
        (spec.at("hard"), spec.at("scopes"), spec.at("scopeSelector").at("matchExpressions"));
    hard.entries().for_each(validate_amount);
    scopes.must(scopes.strs().all(is_scope), "unsupported scope");
    validate_scopes(scopes, scopes.strs(), hard);
    expressions.each(validate_expression);
    validate_scopes(expressions, expressions.items().map(|it| it.at("scopeName").str()), hard);
}

/// The controller must be able to report on any quota that is stored.
fn validate_status(quota: Cursor, old: Cursor) {
    let hard = quota.at("spec").at("hard");
    for list in ["hard", "used"] {
        for (name, amount) in quota.at("status").at(list).entries() {
            if amount.equals(hard.at(name)) || amount.equals(old.at("status").at(list).at(name)) {
                continue;
            } else if list == "used" && hard.at(name).is_set() {
                amount.must(amount.quantity().is_none_or(|it| !it.is_negative()), "must be greater than or equal to 0");
            } else {
                validate_amount((name, amount));
            }
        }
    }
}

/// Whether Kubernetes itself gives a quota this name, which then has no domain.
pub(super) fn is_standard(name: &str) -> bool {
    !name.contains('/') && counted_collection(name).is_some()
}

fn validate_amount((name, amount): (&str, Cursor)) {
    amount.part_is(name, qualified_name);
    if qualified_name(name).is_ok() && !name.contains('/') && !is_standard(name) {
        amount.invalid_part(
            name,
            "must be a standard resource for quota, such as pods or requests.cpu, or have a domain",
        );
    }
    let Some(quantity) = amount.quantity() else { return };
    amount.must(!quantity.is_negative(), "must be greater than or equal to 0");
    let is_legacy_count = name.starts_with("services.") || counted_collection(name) == Some(name);
    let is_count = is_legacy_count || (is_extended(name) && !name.starts_with("requests."));
    amount.must(!is_count || quantity.billionths().is_none_or(|it| it % 1_000_000_000 == 0), "must be an integer");
}

fn is_scope(scope: &str) -> bool {
    FLAG_SCOPES.contains(&scope) || matches!(scope, "PriorityClass" | "VolumeAttributesClass")
}

/// The scopes must leave room for an object, and each must cover all of the standard resources.
fn validate_scopes<'a>(field: Cursor, scopes: impl Iterator<Item = &'a str>, hard: Cursor) {
    let scopes = BTreeSet::from_iter(scopes.filter(|scope| is_scope(scope)));
    let has_opposite = |scope: &&str| scope.strip_prefix("Not").is_some_and(|opposite| scopes.contains(opposite));
    field.must(!scopes.iter().any(has_opposite), "conflicting scopes");
    let covers = |scope: &str, name: &str| match scope {
        "BestEffort" => name == "pods",
        "VolumeAttributesClass" => matches!(name, "persistentvolumeclaims" | "requests.storage"),
        _ => name == "pods" || COMPUTE.contains(&name),
    };
    for scope in &scopes {
        if let Some((name, _)) = hard.entries().find(|(name, _)| is_standard(name) && !covers(scope, name)) {
            field.invalid(format_args!("unsupported scope applied to resource: {scope} does not cover {name}"));
        }
    }
}

fn validate_expression(expression: Cursor) {
    let [scope, operator, values] = ["scopeName", "operator", "values"].map(|field| expression.at(field));
    scope.must(is_scope(scope.str()), "unsupported scope");
    operator.among(if FLAG_SCOPES.contains(&scope.str()) {
        &["Exists"]
    } else {
        &["In", "NotIn", "Exists", "DoesNotExist"]
    });
    values.required_if(matches!(operator.str(), "In" | "NotIn"));
    values.must(!matches!(operator.str(), "Exists" | "DoesNotExist"), "this operator takes no values");
}

/// What a quota's status says of either limits or everything else, as `pods: 1/3`.
fn usage(quota: Cursor, of_limits: bool) -> Value {
    let status = quota.at("status");
    let shown = status.at("hard").entries().filter(|(name, _)| name.starts_with("limits.") == of_limits);
    let used = |name| status.at("used").at(name).if_set().map_or("0", Cursor::str);
    Vec::from_iter(shown.map(|(name, most)| format!("{name}: {}/{}", used(name), most.str()))).join(", ").into()
}
