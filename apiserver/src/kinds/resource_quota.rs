//! ResourceQuota: limits on what the objects of a namespace may use in all. An admission plugin enforces them.

use std::collections::BTreeSet;

use kicksled_model::names::qualified_name;
use serde_json::Value;

use super::resources::{self, is_extended};
use super::{Column, Strategy};
use crate::admission::counted_collection;
use crate::cursor::Cursor;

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

/// An update may keep what was stored before quotas were validated.
fn validate(quota: Cursor, old: Option<Cursor>) {
    let (spec, old) = (quota.at("spec"), old.map(|old| old.at("spec")));
    let is_new = |(name, amount): &(&str, Cursor)| old.is_none_or(|old| !old.at("hard").at(name).equals(*amount));
    spec.at("hard").entries().filter(is_new).for_each(validate_amount);

    let (scopes, expressions) = (spec.at("scopes"), spec.at("scopeSelector").at("matchExpressions"));
    let names = |old: Option<Cursor>| {
        let is_added = |name: &&str| old.is_none_or(|old| !old.at("hard").at(name).is_set());
        Vec::from_iter(spec.at("hard").entries().map(|(name, _)| name).filter(is_added))
    };
    let listed = BTreeSet::from_iter(scopes.strs());
    scopes.must(old.is_none_or(|old| listed == old.at("scopes").strs().collect()), "field is immutable");
    scopes_suit(scopes, &listed, &names(old));
    if old.is_none() {
        scopes.must(listed.iter().all(|scope| is_scope(scope)), "unsupported scope");
        scopes_agree(scopes, &listed);
    }

    let selected = expressions.items().map(|it| it.at("scopeName").str()).collect();
    let unchanged = old.filter(|old| spec.at("scopeSelector").equals(old.at("scopeSelector")));
    scopes_suit(expressions, &selected, &names(unchanged));
    if unchanged.is_none() {
        scopes_agree(expressions, &selected);
        expressions.each(validate_expression);
    }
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

fn scopes_suit(field: Cursor, scopes: &BTreeSet<&str>, resources: &[&str]) {
    let suits = |scope: &str, name: &str| match scope {
        "BestEffort" => name == "pods",
        "VolumeAttributesClass" => matches!(name, "persistentvolumeclaims" | "requests.storage"),
        _ => name == "pods" || COMPUTE.contains(&name),
    };
    for scope in scopes.iter().filter(|scope| is_scope(scope)) {
        if let Some(name) = resources.iter().find(|name| is_standard(name) && !suits(scope, name)) {
            field.invalid(format_args!("unsupported scope applied to resource: {scope} does not cover {name}"));
        }
    }
}

fn scopes_agree(field: Cursor, scopes: &BTreeSet<&str>) {
    let has_opposite = |scope: &&str| scope.strip_prefix("Not").is_some_and(|opposite| scopes.contains(opposite));
    field.must(!scopes.iter().any(has_opposite), "conflicting scopes");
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
