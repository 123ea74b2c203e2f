//! What the two webhook plugins share: which webhooks match a request, the review that each is sent, and what its
//! answer means.

mod filter;
mod hook;

use std::sync::Arc;

use kicksled_cel::Facts;
use kicksled_model::Object;
use kicksled_model::json::{items, text};
use kicksled_model::well_known::{MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use kicksled_store::{Prefix, Snapshot};
use serde_json::{Value, json};

pub(super) use self::filter::{Conditions, Filter, View};
pub(super) use self::hook::Hook;
use super::{Attributes, Context, Operation};
use crate::access::Rights;
use crate::derived::Derived;
use crate::kinds::{ADMISSION_POLICY_BINDINGS, NAMESPACES};
use crate::webhooks::{Call, Reply, review};
use crate::{ApiError, Kind, Stop, User};

/// The compiled webhooks of each configuration.
pub(super) type Hooks = Derived<Arc<Hook>>;

/// A webhook that is to be called, in some version of the request's kind.
pub(super) struct Invocation {
    pub view: View,
    pub call: Call,
}

/// Whether the cluster has any webhook or policy that might see a request about this kind.
pub(crate) fn allows_webhooks(snapshot: &Snapshot<Object>, kind: &Kind) -> bool {
    snapshot.count(ADMISSION_POLICY_BINDINGS) > 0
        || snapshot.count(MUTATING_WEBHOOKS) + snapshot.count(VALIDATING_WEBHOOKS) > 0 && !is_exempt(kind)
}

/// No webhook sees the kinds that configure admission, so that a broken one can always be removed.
fn is_exempt(kind: &Kind) -> bool {
    kind.resource.group == "admissionregistration.k8s.io"
}

impl Attributes<'_> {
    /// `None` if the request is not for this webhook.
    pub(super) fn invocation(&self, hook: &Hook, object: &Value, cx: &Context<'_>) -> Result<Option<Invocation>, Stop> {
        let Some(view) = hook.filter.select(self, object, cx).filter(|_| !is_exempt(self.kind)) else {
            return Ok(None);
        };
        let request = self.review(object, view.as_deref(), cx)?;
        let authorize = |spec: &Value| Rights::review(cx.unguarded, spec).is_ok_and(|reason| reason.is_some());
        let (new, old_object) = (&request["object"], &request["oldObject"]);
        let facts = Facts { object: new, old_object, request: &request, authorize: &authorize };
        match hook.conditions_hold(facts) {
            Ok(true) => Ok(Some(Invocation { call: Call::new(&hook.endpoint, request), view })),
            Err(why) if !hook.fails_open => {
                Err(ApiError::forbidden(&self.kind.resource, self.name(object), &why).into())
            }
            Err(why) => Ok(hook.failed(&why)?),
            Ok(false) => Ok(None),
        }
    }

    /// The `request` of an AdmissionReview.
    pub(super) fn review(&self, object: &Value, view: Option<&Kind>, cx: &Context<'_>) -> Result<Value, Stop> {
        let shown = |tree: &Value| match view {
            Some(view) if self.is_own(tree) => view.reshape(self.kind, tree.clone(), cx.replies),
            _ => Ok(tree.clone()),
        };
        let type_of = |object: &Value, old: &Value| {
            let tree = if object.is_null() { old } else { object };
            let (group, version) = text(&tree["apiVersion"]).split_once('/').unwrap_or(("", text(&tree["apiVersion"])));
            json!({"group": group, "version": version, "kind": tree["kind"]})
        };
        let resource_of = |kind: &Kind| json!({"group": kind.resource.group, "version": kind.resource.version, "resource": kind.resource.plural});
        let Self { old, subresource, dry_run, .. } = *self;
        let (shown, shown_old) = (shown(object)?, shown(old)?);
        let user = self.user.cloned().unwrap_or_else(|| User::of_controller(self.writer));
        let mut request = json!({
            "kind": type_of(&shown, &shown_old), "resource": resource_of(view.unwrap_or(self.kind)),
            "subResource": subresource, "requestKind": type_of(object, old), "requestResource": resource_of(self.kind),
            "requestSubResource": subresource, "name": self.name(object), "namespace": self.namespace(object),
            "operation": self.operation.name(), "userInfo": user, "dryRun": dry_run, "options": (self.options)(),
        });
        (request["object"], request["oldObject"]) = (shown, shown_old);
        for pointer in ["/userInfo", ""] {
            if let Some(Value::Object(fields)) = request.pointer_mut(pointer) {
                fields.retain(|_, field| field != "" && *field != json!({}) && *field != json!([]));
            }
        }
        Ok(request)
    }

    /// Whether a tree is of the request's kind, and not something about it, such as a Scale.
    pub(super) fn is_own(&self, tree: &Value) -> bool {
        tree["apiVersion"] == self.kind.api_version && tree["kind"] == *self.kind.resource.kind
    }

    pub(super) fn name<'a>(&'a self, object: &'a Value) -> &'a str {
        let is_new = self.operation == Operation::Create && self.subresource.is_empty();
        object["metadata"]["name"].as_str().unwrap_or(if is_new { "" } else { self.key.name() })
    }

    pub(super) fn namespace<'a>(&'a self, object: &'a Value) -> &'a str {
        if self.kind.collection() == NAMESPACES { self.name(object) } else { self.key.scope() }
    }
}

/// The webhooks of a collection of configurations, in the order of the configurations' names.
pub(super) fn configured(hooks: &Hooks, snapshot: &Snapshot<Object>, collection: &str) -> Vec<Arc<Hook>> {
    let configurations = snapshot.under(&Prefix::collection(collection));
    configurations.flat_map(|entry| hooks.of(snapshot, entry).to_vec()).collect()
}

/// The patch that an answer brings, if any; or the refusal.
pub(super) fn verdict(
    hook: &Hook,
    reply: &Reply,
    may_patch: bool,
    cx: &mut Context<'_>,
) -> Result<Option<Value>, ApiError> {
    let response = match reply {
        Reply::Skipped => return Ok(None),
        Reply::Failure(why) => return hook.failed(why),
        Reply::Response(response) => response,
    };
    let is_strict = hook.endpoint.review_version.ends_with("/v1");
    let patch = match review::patch(response, may_patch, is_strict) {
        Ok(patch) => patch,
        Err(why) => return hook.failed(&why),
    };
    let warnings = items(&response["warnings"]).map(text).filter(|warning| !warning.contains(char::is_control));
    cx.warnings.extend(warnings.map(str::to_owned));
    if response["allowed"] != true {
        return Err(ApiError::denied(&hook.endpoint.name, &response["status"]));
    }
    let operations = patch.map_or(Ok(None), |patch| review::operations(&patch, response, is_strict));
    operations.inspect(|_| hook.note_success()).or_else(|why| hook.failed(&why))
}
