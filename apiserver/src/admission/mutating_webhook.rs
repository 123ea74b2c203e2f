//! Calls the mutating webhooks one after another, and applies their patches.

use std::sync::Arc;

use kicksled_model::json::text;
use kicksled_model::patch::Patch;
use kicksled_model::schema::Schema;
use kicksled_model::well_known::MUTATING_WEBHOOKS;
use kicksled_model::{conform, fields};
use serde_json::Value;

use super::webhook::{Hook, Invocation, configured, verdict};
use super::{Attributes, Context, Plugin};
use crate::{ApiError, Stop};

/// What the first round of mutation leaves for the second.
#[derive(Default)]
pub(super) struct Reinvocation {
    /// A webhook has changed the object.
    pub is_needed: bool,
    /// The webhooks that ask to be called again if the object changes, each with the object as it left it.
    hooks: Option<Vec<(Arc<Hook>, Option<Value>)>>,
}

pub(super) struct MutatingAdmissionWebhook;

impl Plugin for MutatingAdmissionWebhook {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.has_webhooks
    }

    fn mutate(&self, request: &Attributes<'_>, object: &mut Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        if request.is_own(object) {
            // A webhook sees what other plugins have added with its defaults, and without nulls.
            let schema = request.kind.schema();
            conform(schema, object).map_err(ApiError::internal)?;
            request.kind.strategy.default(object, schema);
            conform(schema, object).map_err(ApiError::internal)?;
        }
        let hooks = cx.reinvocation.hooks.replace(Vec::new()).unwrap_or_else(|| {
            configured(cx.hooks, cx.unguarded, MUTATING_WEBHOOKS).into_iter().map(|hook| (hook, None)).collect()
        });
        let (managed_fields, mut is_changed) = (object["metadata"]["managedFields"].clone(), false);
        for (hook, last_seen) in hooks {
            if last_seen.as_ref() == Some(object) {
                continue;
            }
            let Some(invocation) = request.invocation(&hook, object, cx)? else { continue };
            if let Some(patch) = verdict(&hook, cx.replies.to_one(&invocation.call)?, true, cx)? {
                let name = &hook.endpoint.name;
                let prefix = format!("Internal error occurred: the patch from webhook {name:?} cannot be applied: ");
                let patched = apply_patch(request, invocation, patch, cx);
                let patched = patched.map_err(|stop| stop.map_denial(|error| error.prefixed(&prefix)))?;
                is_changed |= patched != *object;
                *object = patched;
            }
            if hook.is_reinvoked {
                cx.reinvocation.hooks.get_or_insert_default().push((hook, Some(object.clone())));
            }
        }
        if is_changed && !fields::has_sound_record(object) {
            cx.warnings.push("a mutating webhook has spoilt metadata.managedFields, which is put back".to_owned());
            object["metadata"]["managedFields"] = managed_fields;
        }
        cx.reinvocation.is_needed |= is_changed;
        Ok(())
    }
}

/// The result is fitted to its schema and defaulted, as a client's own body is.
fn apply_patch(
    request: &Attributes<'_>,
    mut invocation: Invocation,
    operations: Value,
    cx: &Context<'_>,
) -> Result<Value, Stop> {
    let (mut shown, view) = (invocation.call.request["object"].take(), invocation.view.as_deref());
    if shown.is_null() {
        return Err(ApiError::internal("a delete has no object").into());
    }
    let (types, kind) = (["apiVersion", "kind"].map(|field| shown[field].clone()), view.unwrap_or(request.kind));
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
    kind.strategy.default(&mut shown, schema);
    request.kind.reshape(kind, shown, cx.replies)
}
