//! A ValidatingAdmissionPolicy can repeat its parameters in a message. So whoever chooses them must be allowed to read them.
//!
//! This is not in the kind's strategy, since it looks up other kinds in the catalog.

use kicksled_model::json::text;
use kicksled_model::schema::Resource;
use kicksled_store::Key;
use serde_json::Value;

use crate::access::{Attributes, Rights};
use crate::cursor::{FieldError, Reason};
use crate::kinds::{ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS};
use crate::{ApiError, Catalog};

pub(super) fn check(
    rights: Rights,
    resource: &Resource,
    key: &Key,
    new: &Value,
    old: Option<&Value>,
) -> Result<(), ApiError> {
    match key.collection() {
        ADMISSION_POLICIES => authorize_policy(rights, resource, new, old),
        ADMISSION_POLICY_BINDINGS => authorize_binding(rights, resource, new, old),
        _ => Ok(()),
    }
}

fn authorize_policy(rights: Rights, resource: &Resource, new: &Value, old: Option<&Value>) -> Result<(), ApiError> {
    let kind = &new["spec"]["paramKind"];
    if kind.is_null() || old.is_some_and(|old| old["spec"]["paramKind"] == *kind) || may(rights, "get", kind, "*", "*")
    {
        return Ok(());
    }
    let (name, api_version) = (text(&kind["kind"]), text(&kind["apiVersion"]));
    let what = format!("all objects of the referenced paramKind (kind={name}, apiVersion={api_version})");
    let why = format!("user {:?} must have \"get\" permission on {what}", rights.user.name);
    Err(forbidden_field(resource, new, "spec.paramKind", &why))
}

fn authorize_binding(rights: Rights, resource: &Resource, new: &Value, old: Option<&Value>) -> Result<(), ApiError> {
    let (params, policy) = (&new["spec"]["paramRef"], &new["spec"]["policyName"]);
    if params.is_null()
        || old.is_some_and(|old| old["spec"]["paramRef"] == *params && old["spec"]["policyName"] == *policy)
    {
        return Ok(());
    }
    let policy = rights.snapshot.get(&Key::new(ADMISSION_POLICIES, "", text(policy)));
    let policy: Value = policy.map(|entry| entry.value.view()).unwrap_or_default();
    let verb = if params["name"].is_null() { "list" } else { "get" };
    if may(rights, verb, &policy["spec"]["paramKind"], text(&params["namespace"]), text(&params["name"])) {
        return Ok(());
    }
    let advice = if policy.is_null() { "; create the policy first, so that its paramKind is known" } else { "" };
    let user = &rights.user.name;
    let why = format!("user {user:?} does not have {verb:?} permission on the object referenced by paramRef{advice}");
    Err(forbidden_field(resource, new, "spec.paramRef", &why))
}

/// What is not known of the parameters' kind could come to be anything, so it needs the right to everything.
fn may(rights: Rights, verb: &str, param_kind: &Value, namespace: &str, name: &str) -> bool {
    let api_version = text(&param_kind["apiVersion"]);
    let group = if param_kind.is_null() { "*" } else { api_version.split_once('/').map_or("", |(group, _)| group) };
    let kind = Catalog::builtin().at(rights.snapshot).by_type(api_version, text(&param_kind["kind"]));
    let plural = kind.as_ref().map_or("*", |kind| &kind.resource.plural);
    rights.reason_for(&Attributes::new(verb, group, plural, namespace, name)).is_some()
}

fn forbidden_field(resource: &Resource, object: &Value, field: &str, why: &str) -> ApiError {
    let error = FieldError::worded(field, Reason::Forbidden, None, why);
    ApiError::invalid(resource, text(&object["metadata"]["name"]), &[error])
}
