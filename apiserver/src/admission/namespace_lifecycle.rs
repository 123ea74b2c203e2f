//! Refuses to create an object in a namespace that is missing or being deleted.

use kicksled_store::Key;
use serde_json::{Value, json};

use super::fields::meta;
use super::{Attributes, Context, Operation, Plugin};
use crate::kinds::NAMESPACES;
use crate::{ApiError, Stop};

pub(super) struct NamespaceLifecycle;

impl Plugin for NamespaceLifecycle {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.operation == Operation::Create && request.subresource.is_empty() && request.kind.resource.namespaced
    }

    fn mutate(&self, request: &Attributes<'_>, object: &mut Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        let name = request.key.scope();
        let namespace =
            cx.get(&Key::new(NAMESPACES, "", name)).ok_or_else(|| cx.catalog.not_found(NAMESPACES, name))?;
        if !namespace.value.is_deleting() {
            return Ok(());
        }
        let why = format!("unable to create new content in namespace {name} because it is being terminated");
        let message = format!("namespace {name} is being terminated");
        let cause = json!({"reason": "NamespaceTerminating", "field": "metadata.namespace", "message": message});
        let object = object["metadata"]["name"].as_str().unwrap_or(meta(object, "generateName"));
        Err(ApiError::forbidden(&request.kind.resource, object, &why).with_causes([cause]).into())
    }
}
