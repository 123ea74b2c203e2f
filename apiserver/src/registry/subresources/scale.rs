//! The `scale` subresource: one shape for the count of replicas, wherever a kind keeps it.
//!
//! No Scale is stored. It is made from its object to be read, and to write one is to update that object.

use kicksled_model::patch::Patch;
use kicksled_store::Revision;
use serde_json::{Value, json};

use crate::kinds::selector_text;
use crate::registry::decode::builtin_schema;
use crate::registry::save::refuse_patch;
use crate::registry::{Action, Preparation, Prepared, meta};
use crate::{ApiError, Kind, Stop};

impl Preparation<'_> {
    pub(in crate::registry) fn scale(mut self) -> Result<Prepared, Stop> {
        let current = self.current()?;
        let old = self.read(current)?;
        let old_scale = scale_of(self.kind, &old, Some(current.revision));
        let patched = |patch: &Patch| {
            let mut scale = old_scale.clone();
            patch.apply(&mut scale, builtin_schema("autoscaling/v1", "Scale")?).map_err(refuse_patch).map(|()| scale)
        };
        let scale = match &self.request.write.action {
            Action::Patch(patch) => patched(patch)?,
            Action::Apply { config, .. } => patched(&Patch::Merge(config.clone()))?,
            Action::Replace(scale) => scale.clone(),
            _ => return Err(ApiError::method_not_allowed("a scale can only be read, replaced or patched").into()),
        };
        let mut scale = self.decode_request("autoscaling/v1", "Scale", scale)?;
        let lacks_count = !has_replicas(self.kind, &old) && scale["spec"]["replicas"].is_null();
        if lacks_count && matches!(self.request.write.action, Action::Patch(_)) {
            let why = "the object has no count of replicas yet, so the patch must give one";
            return Err(ApiError::bad_request(why).into());
        }
        self.check_preconditions(current, meta(&scale, "uid"), meta(&scale, "resourceVersion"))?;
        self.mutate_admission(&mut scale, Some(&old_scale))?;

        let mut new = old.clone();
        let wanted = with_replicas(self.kind, scale["spec"]["replicas"].as_i64().unwrap_or(0).into());
        Patch::Merge(wanted).apply(&mut new, self.kind.schema()).map_err(refuse_patch)?;
        self.validate_admission(&scale_of(self.kind, &new, Some(current.revision)), Some(&old_scale))?;
        if let Action::Apply { config, force } = &self.request.write.action {
            new["metadata"]["managedFields"] = self.apply_scale(&old, config, *force)?;
        }
        self.update(current, &old, new)
    }
}

/// An object as its `scale` subresource shows it.
pub(crate) fn scale_of(kind: &Kind, object: &Value, revision: Option<Revision>) -> Value {
    let [wanted, existing, selector] =
        scale_paths(kind).map(|path| object.pointer(&path.replace('.', "/")).filter(|_| !path.is_empty()));
    let mut scale = json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {}, "spec": {}});
    for field in ["name", "namespace", "uid", "creationTimestamp"] {
        object["metadata"].get(field).into_iter().for_each(|value| scale["metadata"][field] = value.clone());
    }
    scale["metadata"]["resourceVersion"] = revision.map(|revision| revision.to_string()).into();
    if let Some(wanted) = wanted.and_then(Value::as_i64).filter(|&wanted| wanted != 0) {
        scale["spec"]["replicas"] = wanted.into();
    }
    scale["status"] = json!({"replicas": existing.and_then(Value::as_i64).unwrap_or(0)});
    if let Some(selector) = selector {
        scale["status"]["selector"] = selector.as_str().map_or_else(|| selector_text(selector), str::to_owned).into();
    }
    scale
}

/// Whether an object has the count that `scale` sets, as a built-in one always does.
pub(crate) fn has_replicas(kind: &Kind, object: &Value) -> bool {
    object.pointer(&scale_paths(kind)[0].replace('.', "/")).is_some()
}

/// An object of the kind that has nothing but the count that `scale` sets.
pub(in crate::registry) fn with_replicas(kind: &Kind, replicas: Value) -> Value {
    scale_paths(kind)[0].rsplit('.').filter(|name| !name.is_empty()).fold(replicas, |inner, name| json!({name: inner}))
}

fn scale_paths(kind: &Kind) -> [&str; 3] {
    kind.as_custom().map_or([".spec.replicas", ".status.replicas", ".spec.selector"], |custom| custom.scale_paths())
}
