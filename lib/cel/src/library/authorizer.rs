//! Lets a webhook's condition ask what the requester may do: `authorizer.group('').resource('pods').check('get')`.
//!
//! Each method fills in one more field of a SubjectAccessReview's spec, and `check` hands that to the server.

use std::sync::Arc;

use kicksled_model::names;
use serde_json::Value;

use super::{Call, Function, ONE, method};
use crate::cost::CostModel;
use crate::meter::{Error, Result};
use crate::value::Val;

const ON_RESOURCE: &str = "resourceAttributes";
const ON_PATH: &str = "nonResourceAttributes";
const NARROW: &str = "ResourceCheck, string -> ResourceCheck";
/// As upstream. It leaves room for two checks in an expression.
const CHECK: CostModel = CostModel::Fixed(350_000);

pub(super) const TABLE: &[Function] = &[
    method("serviceAccount", "Authorizer, string, string -> Authorizer", ONE, service_account),
    method("path", "Authorizer, string -> PathCheck", ONE, |call| {
        require(call, "path")?;
        fill(call, "PathCheck", &[ON_PATH, "path"])
    }),
    method("group", "Authorizer, string -> GroupCheck", ONE, |call| fill(call, "GroupCheck", &[ON_RESOURCE, "group"])),
    method("resource", "GroupCheck, string -> ResourceCheck", ONE, |call| {
        require(call, "resource")?;
        narrow(call, &[ON_RESOURCE, "resource"])
    }),
    method("subresource", NARROW, ONE, |call| narrow(call, &[ON_RESOURCE, "subresource"])),
    method("namespace", NARROW, ONE, |call| narrow(call, &[ON_RESOURCE, "namespace"])),
    method("name", NARROW, ONE, |call| narrow(call, &[ON_RESOURCE, "name"])),
    method("fieldSelector", NARROW, ONE, |call| narrow(call, &[ON_RESOURCE, "fieldSelector", "rawSelector"])),
    method("labelSelector", NARROW, ONE, |call| narrow(call, &[ON_RESOURCE, "labelSelector", "rawSelector"])),
    method("check", "PathCheck, string -> Decision", CHECK, |call| check(call, ON_PATH)),
    method("check", "ResourceCheck, string -> Decision", CHECK, |call| check(call, ON_RESOURCE)),
    method("allowed", "Decision -> bool", ONE, |call| Ok(matches!(call.arguments, [Val::Decision(true)]).into())),
    // The server's authorizer cannot fail, and gives no reasons.
    method("errored", "Decision -> bool", ONE, |_| Ok(false.into())),
    method("error", "Decision -> string", ONE, |_| Ok("".into())),
    method("reason", "Decision -> string", ONE, |_| Ok("".into())),
];

/// `authorizer` and `authorizer.requestResource`, for an AdmissionRequest.
pub(crate) fn authorizers<'a>(request: &Value) -> [Val<'a>; 2] {
    let copy = |fields: &[(&str, &Value)]| {
        let mut copy = Value::Object(serde_json::Map::new());
        fields.iter().filter(|(_, value)| !value.is_null()).for_each(|&(name, value)| copy[name] = value.clone());
        copy
    };
    let (user, resource) = (&request["userInfo"], &request["resource"]);
    let who = copy(&[
        ("user", &user["username"]),
        ("groups", &user["groups"]),
        ("uid", &user["uid"]),
        ("extra", &user["extra"]),
    ]);
    let mut what = who.clone();
    what[ON_RESOURCE] = copy(&[
        ("group", &resource["group"]),
        ("resource", &resource["resource"]),
        ("subresource", &request["subResource"]),
        ("namespace", &request["namespace"]),
        ("name", &request["name"]),
    ]);
    [Val::Review("Authorizer", Arc::new(who)), Val::Review("ResourceCheck", Arc::new(what))]
}

fn service_account<'a>(call: &Call<'a, '_>) -> Result<Val<'a>> {
    let (namespace, name) = (call.text(1)?, call.text(2)?);
    names::dns_subdomain(name).map_err(|_| "Invalid service account name")?;
    names::dns_label(namespace).map_err(|_| "Invalid service account namespace")?;
    let groups = ["system:serviceaccounts".to_owned(), format!("system:serviceaccounts:{namespace}")];
    let who = serde_json::json!({"user": names::account_user(namespace, name), "groups": groups});
    Ok(Val::Review("Authorizer", Arc::new(who)))
}

fn require(call: &Call, what: &str) -> Result<()> {
    if call.text(1)?.trim().is_empty() { Err(format!("{what} must not be empty").into()) } else { Ok(()) }
}

/// The receiver's spec, with the argument at a path.
fn spec_with(call: &Call, path: &[&str]) -> Result<Value> {
    let Val::Review(_, spec) = &call.arguments[0] else { return Err(Error::NoOverload) };
    let mut spec = Value::clone(spec);
    *path.iter().fold(&mut spec, |object, name| &mut object[name]) = call.text(1)?.into();
    call.meter.charge_work(spec.to_string().len())?;
    Ok(spec)
}

fn fill<'a>(call: &Call<'a, '_>, type_name: &'static str, path: &[&str]) -> Result<Val<'a>> {
    Ok(Val::Review(type_name, Arc::new(spec_with(call, path)?)))
}

fn narrow<'a>(call: &Call<'a, '_>, path: &[&str]) -> Result<Val<'a>> {
    fill(call, "ResourceCheck", path)
}

fn check<'a>(call: &Call<'a, '_>, attributes: &str) -> Result<Val<'a>> {
    Ok(Val::Decision((call.authorize)(&spec_with(call, &[attributes, "verb"])?)))
}
