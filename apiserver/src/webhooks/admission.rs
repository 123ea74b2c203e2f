//! What admission webhooks make of a request. Mutating ones are asked in turn, by the names of their configurations,
//! and validating ones all at once.

use std::sync::Arc;

use kicksled_cel::Facts;
use kicksled_model::json::{items, text};
use kicksled_model::patch::Patch;
use kicksled_model::schema::Schema;
use kicksled_model::well_known::{MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use kicksled_model::{Object, conform};
use kicksled_store::{Key, Prefix, Snapshot};
use serde_json::{Value, json};

use super::{Call, Hook, Replies, Reply, review};
use crate::access::Rights;
use crate::registry::{NAMESPACES, Registry};
use crate::{ApiError, Kind, Stop, User};

/// One request, as webhooks are told of it. An object that it does not have is null.
pub(crate) struct Admission<'a> {
    pub registry: &'a Registry,
    pub snapshot: &'a Snapshot<Object>,
    pub replies: &'a Replies,
    pub kind: &'a Kind,
    pub key: &'a Key,
    pub user: &'a User,
    pub operation: Operation<'a>,
    pub warnings: &'a mut Vec<String>,
}

/// What a request does to its object.
pub(crate) struct Operation<'a> {
    /// `CREATE`, `UPDATE`, `DELETE` or `CONNECT`.
    pub name: &'static str,
    /// Empty for the whole object.
    pub subresource: &'a str,
    pub dry_run: bool,
    /// Such as its `CreateOptions`.
    pub options: Value,
}

/// After a first round of mutation: the webhooks that may want a second, each with the object as it left it.
#[derive(Default)]
pub(crate) struct Asked(Option<Vec<(Arc<Hook>, Value)>>);

/// A webhook that is to be called, in some version of the request's kind.
struct Invocation {
    hook: Arc<Hook>,
    /// `None` for the request's own.
    view: Option<Arc<Kind>>,
    call: Call,
}

impl Admission<'_> {
    /// Whether any webhook might care about a write to this kind. Those that configure admission are exempt, so that a
    /// broken webhook can always be removed.
    pub(crate) fn is_possible(snapshot: &Snapshot<Object>, kind: &Kind) -> bool {
        snapshot.count(MUTATING_WEBHOOKS) + snapshot.count(VALIDATING_WEBHOOKS) > 0
            && kind.resource.group != "admissionregistration.k8s.io"
    }

    /// Whether any webhook's rules name the deletion of this kind's objects, in any version.
    pub(crate) fn may_review_deletes(registry: &Registry, snapshot: &Snapshot<Object>, kind: &Kind) -> bool {
        let views = registry.catalog().at(snapshot).views_of(kind);
        let mut all = [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS].into_iter().flat_map(|it| hooks(registry, snapshot, it));
        all.any(|hook| views.iter().any(|view| hook.names("DELETE", &view.resource, "")))
    }

    /// One round. Says whether the object has changed.
    pub(crate) fn mutate(&mut self, object: &mut Value, old: &Value, asked: &mut Asked) -> Result<bool, Stop> {
        let hooks = match asked.0.take() {
            None => Vec::from_iter(
                hooks(self.registry, self.snapshot, MUTATING_WEBHOOKS).into_iter().map(|hook| (hook, None)),
            ),
            Some(again) => again.into_iter().map(|(hook, left)| (hook, Some(left))).collect(),
        };
        let (mut has_changed, again) = (false, asked.0.insert(Vec::new()));
        for (hook, left) in hooks {
            // A second round is only for a webhook whose object has changed since it last saw it.
            if left.as_ref() == Some(object) {
                continue;
            }
            let Some(Invocation { hook, view, call }) = self.invoke(hook, object, old)? else { continue };
            let shown = call.request["object"].clone();
            if let Some(patch) = self.verdict(&hook, self.replies.to_one(call)?, true)? {
                let patched = self
                    .patched(shown, patch, view.as_deref())
                    .map_err(|stop| stop.map_denial(|error| error.blaming(&hook.endpoint.name)))?;
                has_changed |= patched != *object;
                *object = patched;
            }
            again.extend(hook.is_reinvoked.then(|| (hook, object.clone())));
        }
        Ok(has_changed)
    }

    pub(crate) fn validate(&mut self, object: &Value, old: &Value) -> Result<(), Stop> {
        let (mut invoked, mut calls) = (Vec::new(), Vec::new());
        for hook in hooks(self.registry, self.snapshot, VALIDATING_WEBHOOKS) {
            if let Some(Invocation { hook, call, .. }) = self.invoke(hook, object, old)? {
                invoked.push(hook);
                calls.push(call);
            }
        }
        let replies = self.replies.to(calls)?;
        // All are heard before any refusal counts, so that no warning is lost.
        let verdicts =
            Vec::from_iter(invoked.iter().zip(replies).map(|(hook, reply)| self.verdict(hook, reply, false)));
        Ok(verdicts.into_iter().try_for_each(|verdict| verdict.map(drop))?)
    }

    /// `None` if the request is not for this webhook.
    fn invoke(&self, hook: Arc<Hook>, object: &Value, old: &Value) -> Result<Option<Invocation>, Stop> {
        if !hook.selects_either([object, old]) || !self.is_in_its_namespaces(&hook, object) {
            return Ok(None);
        }
        let is_named = |kind: &Kind| hook.names(self.operation.name, &kind.resource, self.operation.subresource);
        let mut view = None;
        if !is_named(self.kind) {
            if hook.takes_equivalents {
                let views = self.registry.catalog().at(self.snapshot).views_of(self.kind);
                view = views.into_iter().find(|view| is_named(view));
            }
            if view.is_none() {
                return Ok(None);
            }
        }
        let request = self.request(object, old, view.as_deref())?;
        let authorize = |spec: &Value| Rights::review(self.snapshot, spec).is_ok_and(|reason| reason.is_some());
        let facts = Facts {
            object: &request["object"],
            old_object: &request["oldObject"],
            request: &request,
            authorize: &authorize,
        };
        match hook.conditions_hold(&facts) {
            Ok(true) => Ok(Some(Invocation { call: Call::new(&hook.endpoint, request), hook, view })),
            Err(why) if !hook.fails_open => Err(ApiError::forbidden(self.kind, self.name(object), &why).into()),
            Err(why) => Ok(failed(&hook, &why).map(|()| None)?),
            Ok(false) => Ok(None),
        }
    }

    /// A Namespace is in itself, and other objects that have none are in all.
    fn is_in_its_namespaces(&self, hook: &Hook, object: &Value) -> bool {
        if self.kind.collection() == NAMESPACES && self.operation.subresource.is_empty() && !object.is_null() {
            return hook.selects_namespace(|key| object["metadata"]["labels"][key].as_str());
        }
        let namespace = self.snapshot.get(&Key::new(NAMESPACES, "", self.namespace(object)));
        namespace.is_none_or(|namespace| hook.selects_namespace(|key| namespace.value.label(key)))
    }

    fn request(&self, object: &Value, old: &Value, view: Option<&Kind>) -> Result<Value, Stop> {
        let shown = |tree: &Value| match view {
            Some(view) if self.is_own(tree) => view.reshape(self.kind, tree.clone(), self.replies),
            _ => Ok(tree.clone()),
        };
        let type_of = |object: &Value, old: &Value| {
            let tree = if object.is_null() { old } else { object };
            let (group, version) = text(&tree["apiVersion"]).split_once('/').unwrap_or(("", text(&tree["apiVersion"])));
            json!({"group": group, "version": version, "kind": tree["kind"]})
        };
        let resource_of = |kind: &Kind| json!({"group": kind.resource.group, "version": kind.resource.version, "resource": kind.resource.plural});
        let (shown, shown_old) = (shown(object)?, shown(old)?);
        let Operation { name: operation, subresource, dry_run, options } = &self.operation;
        let mut request = json!({
            "kind": type_of(&shown, &shown_old), "resource": resource_of(view.unwrap_or(self.kind)),
            "subResource": subresource, "requestKind": type_of(object, old), "requestResource": resource_of(self.kind),
            "requestSubResource": subresource, "name": self.name(object), "namespace": self.namespace(object),
            "operation": operation, "userInfo": self.user, "dryRun": dry_run, "options": options,
        });
        (request["object"], request["oldObject"]) = (shown, shown_old);
        for pointer in ["/userInfo", ""] {
            if let Some(Value::Object(fields)) = request.pointer_mut(pointer) {
                fields.retain(|_, field| field != "" && *field != json!({}) && *field != json!([]));
            }
        }
        Ok(request)
    }

    /// The patch that an answer brings, if any; or the refusal.
    fn verdict(&mut self, hook: &Hook, reply: &Reply, may_patch: bool) -> Result<Option<Value>, ApiError> {
        let response = match reply {
            Reply::Skipped => return Ok(None),
            Reply::Failure(why) => return failed(hook, why).map(|()| None),
            Reply::Response(response) => response,
        };
        let is_strict = hook.endpoint.review_version.ends_with("/v1");
        let patch = match review::patch(response, may_patch, is_strict) {
            Ok(patch) => patch,
            Err(why) => return failed(hook, &why).map(|()| None),
        };
        let warnings = items(&response["warnings"]).map(text).filter(|warning| !warning.contains(char::is_control));
        self.warnings.extend(warnings.map(str::to_owned));
        if response["allowed"] != true {
            return Err(ApiError::denied(&hook.endpoint.name, &response["status"]));
        }
        let operations = patch.map_or(Ok(None), |patch| review::operations(&patch, response, is_strict));
        operations.inspect(|_| hook.note_success()).or_else(|why| failed(hook, &why).map(|()| None))
    }

    /// The result is fitted to its schema and defaulted, as a client's own body is.
    fn patched(&self, mut shown: Value, operations: Value, view: Option<&Kind>) -> Result<Value, Stop> {
        if shown.is_null() {
            return Err(ApiError::internal("a delete has no object").into());
        }
        let (types, kind) = (["apiVersion", "kind"].map(|field| shown[field].clone()), view.unwrap_or(self.kind));
        let is_own = types[1] == *kind.resource.kind;
        let other = || Schema::builtin(text(&types[0]), text(&types[1]));
        let schema = if is_own { Some(kind.schema()) } else { other() }
            .ok_or_else(|| ApiError::internal("this object cannot be changed"))?;
        Patch::Json(operations).apply(&mut shown, schema).map_err(ApiError::internal)?;
        if !shown.is_object() || [&shown["apiVersion"], &shown["kind"]] != [&types[0], &types[1]] {
            return Err(ApiError::internal("it may not change the object's apiVersion or kind").into());
        }
        conform(schema, &mut shown).map_err(ApiError::internal)?;
        if !is_own {
            return Ok(shown);
        }
        kind.rules.default(&mut shown, schema);
        self.kind.reshape(kind, shown, self.replies)
    }

    /// Whether a tree is of the request's kind, and not something about it, such as a Scale.
    fn is_own(&self, tree: &Value) -> bool {
        tree["apiVersion"] == self.kind.api_version && tree["kind"] == *self.kind.resource.kind
    }

    fn name<'a>(&'a self, object: &'a Value) -> &'a str {
        let is_new = self.operation.name == "CREATE" && self.operation.subresource.is_empty();
        object["metadata"]["name"].as_str().unwrap_or(if is_new { "" } else { self.key.name() })
    }

    fn namespace<'a>(&'a self, object: &'a Value) -> &'a str {
        if self.kind.collection() == NAMESPACES { self.name(object) } else { self.key.scope() }
    }
}

fn hooks(registry: &Registry, snapshot: &Snapshot<Object>, collection: &str) -> Vec<Arc<Hook>> {
    let configurations = snapshot.under(&Prefix::collection(collection));
    configurations.flat_map(|entry| registry.hooks.of(snapshot, entry).to_vec()).collect()
}

/// A webhook has given no usable answer. Its `failurePolicy` says whether the request goes on.
fn failed(hook: &Hook, why: &str) -> Result<(), ApiError> {
    let name = &hook.endpoint.name;
    if hook.fails_open {
        hook.log_ignored_failure(why);
        return Ok(());
    }
    Err(ApiError::internal(format!("Internal error occurred: failed calling webhook {name:?}: {why}")))
}
