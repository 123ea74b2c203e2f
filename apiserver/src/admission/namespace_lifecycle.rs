//! Refuses to create an object in a namespace that is missing or being deleted.

use serde_json::{Value, json};

use super::fields::meta;
use super::{Attributes, Context, Operation, Plugin};
use crate::{ApiError, Stop};

pub(super) struct NamespaceLifecycle;

impl Plugin for NamespaceLifecycle {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.operation == Operation::Create && request.subresource.is_empty() && request.kind.resource.namespaced
    }

    fn mutate(&self, request: &Attributes<'_>, object: &mut Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        let name = request.key.scope();
        if cx.namespace(request)?.is_none_or(|namespace| !namespace.is_deleting()) {
            return Ok(());
        }
        let why = format!("unable to create new content in namespace {name} because it is being terminated");
        let message = format!("namespace {name} is being terminated");
        let cause = json!({"reason": "NamespaceTerminating", "field": "metadata.namespace", "message": message});
        let object = object["metadata"]["name"].as_str().unwrap_or(meta(object, "generateName"));
        Err(ApiError::forbidden(&request.kind.resource, object, &why).with_causes([cause]).into())
    }
}
