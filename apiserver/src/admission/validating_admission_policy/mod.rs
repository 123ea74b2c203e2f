//! ValidatingAdmissionPolicy: rules in CEL that are checked inside the API server.
//!
//! A `policy` has the rules. It does nothing until a `binding` says where they apply, with which parameters, and what
//! a failure leads to: a refusal, a warning or a line in the log. As with webhooks, none of this is guarded, so a
//! change to a policy, a binding or a parameter applies to the requests that come after it.

mod binding;
mod policy;
mod type_check;

use std::sync::Arc;

use kicksled_cel::Facts;
use kicksled_model::Object;
use kicksled_store::{Entry, Key, Prefix, Snapshot};
use serde_json::{Value, json};

use self::binding::Binding;
use self::policy::{Failure, Policy};
pub use self::type_check::expression_warnings;
use super::webhook::View;
use super::{Attributes, Context, Plugin, Stop};
use crate::access::Rights;
use crate::derived::Derived;
use crate::kinds::{ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS, NAMESPACES};
use crate::{ApiError, Catalog, StatusReason};

pub(super) struct ValidatingAdmissionPolicy;

/// The policies and bindings that have been compiled, each once for each of its versions.
pub(super) struct Policies {
    policies: Derived<Policy>,
    bindings: Derived<Binding>,
}

impl Default for Policies {
    fn default() -> Self {
        Self {
            policies: Derived::by(|entry| valid(entry).iter().filter_map(Policy::new).collect()),
            bindings: Derived::by(|entry| valid(entry).iter().map(Binding::new).collect()),
        }
    }
}

/// A data directory may hold policies and bindings that were stored without validation. Those must not stop every write.
fn valid(entry: &Arc<Entry<Object>>) -> Option<Value> {
    let (kind, object) = (Catalog::builtin().by_collection(entry.key.collection())?, entry.value.view());
    let Some(error) = kind.strategy.validate(&object, None, kind.schema()).into_iter().next() else {
        return Some(object);
    };
    tracing::warn!(
        "{kind} {:?} is ignored until it is corrected: {}: {:?}",
        entry.key.name(),
        error.field,
        error.message
    );
    None
}

impl Plugin for ValidatingAdmissionPolicy {
    /// Policies and bindings are exempt, so that a broken one can always be removed.
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.has_webhooks && ![ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS].contains(&request.kind.collection())
    }

    fn validate(&self, request: &Attributes<'_>, object: &Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        let (snapshot, compiled) = (cx.unguarded, cx.policies);
        // Every binding is evaluated before a denial counts, so that no warning is lost.
        let mut denials = Vec::new();
        for entry in snapshot.under(&Prefix::collection(ADMISSION_POLICY_BINDINGS)) {
            let [binding] = &*compiled.bindings.of(snapshot, entry) else { continue };
            let Some(entry) = snapshot.get(&Key::new(ADMISSION_POLICIES, "", &binding.policy)) else { continue };
            let [policy] = &*compiled.policies.of(snapshot, entry) else { continue };
            if let Some(view) = policy.filter.select(request, object, cx)
                && binding.filter.select(request, object, cx).is_some()
            {
                denials.extend(apply(policy, binding, request, object, &view, cx)?);
            }
        }
        let Some((_, Failure { message, reason })) = denials.into_iter().min_by(|a, b| a.0.cmp(&b.0)) else {
            return Ok(());
        };
        let refusal = ApiError::forbidden(&request.kind.resource, request.name(object), &message);
        let (code, reason) = (ApiError::new(reason, "").code(), format!("{reason:?}"));
        Err(refusal.with_code(code).with("reason", reason.into()).with_causes([json!({"message": message})]).into())
    }
}

/// Gives the warnings of one binding, and returns its first denial with the name of its policy.
fn apply(
    policy: &Policy,
    binding: &Binding,
    request: &Attributes<'_>,
    object: &Value,
    view: &View,
    cx: &mut Context<'_>,
) -> Result<Option<(String, Failure)>, Stop> {
    let subject = format!("ValidatingAdmissionPolicy '{}' with binding '{}'", binding.policy, binding.name);
    let deny = |failure: Failure| {
        let message = format!("{subject} denied request: {}", failure.message);
        (binding.policy.clone(), Failure { message, ..failure })
    };
    let inputs = binding.params(&policy.param_kind, request.namespace(object), cx);
    let (all_params, review) = match inputs.and_then(|it| Ok((it, request.review(object, view.as_deref(), cx)?))) {
        Ok(inputs) => inputs,
        Err(Stop::Denied(why)) => return Ok(policy.error(format!("failed to configure binding: {why}")).map(deny)),
        Err(stop) => return Err(stop),
    };
    let snapshot = cx.unguarded;
    let authorize = |spec: &Value| Rights::review(snapshot, spec).is_ok_and(|reason| reason.is_some());
    let facts =
        Facts { object: &review["object"], old_object: &review["oldObject"], request: &review, authorize: &authorize };
    let namespace = namespace_object(snapshot, request.key.scope());
    let audit = |line: String| {
        let (kind, namespace, name) = (request.kind, request.key.scope(), request.name(object));
        tracing::info!("audit: {kind} {namespace}/{name}: {}", line.replace(char::is_control, " "));
    };

    let mut denial = None;
    for params in &all_params {
        let outcome = policy.evaluate(facts, params, &namespace);
        for failure in outcome.failures {
            let notice = format!("Validation failed for {subject}: {}", failure.message);
            cx.warnings.extend(binding.takes("Warn").then(|| notice.replace(char::is_control, " ")));
            if binding.takes("Audit") {
                audit(notice);
            }
            denial = denial.or(binding.takes("Deny").then_some(failure));
        }
        outcome.annotations.iter().for_each(|(key, value)| audit(format!("{}/{key}={value:?}", binding.policy)));
        denial = denial.or(outcome.annotation_error);
    }
    Ok(denial.map(deny))
}

/// Null for a request that is in no namespace, as one about a Namespace itself is not.
fn namespace_object(snapshot: &Snapshot<Object>, name: &str) -> Value {
    let Some(entry) = snapshot.get(&Key::new(NAMESPACES, "", name)) else { return Value::Null };
    let mut namespace: Value = entry.value.view();
    namespace["metadata"]["resourceVersion"] = entry.revision.to_string().into();
    namespace
}

/// The `reason` of a validation.
fn reason_named(name: &str) -> StatusReason {
    match name {
        "Forbidden" => StatusReason::Forbidden,
        "RequestEntityTooLarge" => StatusReason::RequestEntityTooLarge,
        _ => StatusReason::Invalid,
    }
}
