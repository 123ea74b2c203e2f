//! Prevents privilege escalation through RBAC.
//!
//! Whoever may write roles or bindings could otherwise give themselves everything. So they may hand out only what they
//! hold already, unless they have the verb `escalate` or `bind` on that role.

use kicksled_model::json::text;
use kicksled_model::schema::Resource;
use kicksled_model::well_known::ROLES;
use kicksled_store::Key;
use serde_json::Value;

use crate::access::{Attributes, Rights, Rule, TooComplex, role_of};
use crate::{ApiError, StatusReason};

/// The most missing rights that an error names.
const MAX_NAMED: usize = 5;

pub(super) fn check_role(
    rights: Rights<'_>,
    resource: &Resource,
    key: &Key,
    new: &Value,
    old: Option<&Value>,
) -> Result<(), ApiError> {
    // The name is the path's, so a create cannot be allowed by name.
    let escalate = Attributes::new("escalate", &resource.group, &resource.plural, key.scope(), key.name());
    if is_garbage_collection(new, old) || rights.reason_for(&escalate).is_some() {
        return Ok(());
    }
    // A role that aggregates others could come to hold anything.
    let aggregates = [new].into_iter().chain(old).any(|role| !role["aggregationRule"].is_null());
    let granted = if aggregates { Rule::everything().into() } else { Rule::all_of(new) };
    check_held(rights, &granted, key.scope())
        .map_err(|why| ApiError::forbidden(resource, text(&new["metadata"]["name"]), &why))
}

pub(super) fn check_binding(
    rights: Rights<'_>,
    resource: &Resource,
    key: &Key,
    new: &Value,
    old: Option<&Value>,
) -> Result<(), ApiError> {
    let role = role_of(new, key.scope());
    let plural = if role.collection() == ROLES { "roles" } else { "clusterroles" };
    let bind = Attributes::new("bind", &resource.group, plural, key.scope(), role.name());
    if is_garbage_collection(new, old) || rights.reason_for(&bind).is_some() {
        return Ok(());
    }
    let Some(role) = rights.snapshot.get(&role) else {
        let why = format!("{} {:?} not found; create the role before its binding", role.collection(), role.name());
        return Err(ApiError::new(StatusReason::NotFound, why));
    };
    check_held(rights, &Rule::all_of(&role.value.view()), key.scope())
        .map_err(|why| ApiError::forbidden(resource, text(&new["metadata"]["name"]), &why))
}

fn check_held(rights: Rights<'_>, granted: &[Rule], namespace: &str) -> Result<(), String> {
    let gaps = rights.lacking(granted, namespace).map_err(|TooComplex| {
        "its rules are too many to compare with the user's own; split the role, or have the verb escalate or bind"
    })?;
    if gaps.is_empty() {
        return Ok(());
    }
    let named = Vec::from_iter(gaps.iter().take(MAX_NAMED).map(as_rule)).join("\n");
    let groups = Vec::from_iter(rights.user.groups.iter().map(|group| format!("{group:?}"))).join(" ");
    let phrase = "is attempting to grant RBAC permissions not currently held";
    Err(format!("user {:?} (groups=[{groups}]) {phrase}:\n{named}", rights.user.name))
}

/// A right that is lacking, in the form of upstream's refusal.
fn as_rule(gap: &Attributes) -> String {
    let Attributes { verb, group, name, .. } = gap;
    if let Some(path) = &gap.path {
        return format!("{{NonResourceURLs:[{path:?}], Verbs:[{verb:?}]}}");
    }
    let names = if name.is_empty() { String::new() } else { format!("ResourceNames:[{name:?}], ") };
    format!("{{APIGroups:[{group:?}], Resources:[{:?}], {names}Verbs:[{verb:?}]}}", gap.full_resource())
}

/// Whether only owners and finalizers differ, which a garbage collector must be able to edit without holding the rights.
fn is_garbage_collection(new: &Value, old: Option<&Value>) -> bool {
    let rest = |object: &Value| {
        let mut object = object.clone();
        for field in ["ownerReferences", "finalizers", "managedFields", "resourceVersion"] {
            object["metadata"][field] = Value::Null;
        }
        object
    };
    old.is_some_and(|old| rest(new) == rest(old))
}
