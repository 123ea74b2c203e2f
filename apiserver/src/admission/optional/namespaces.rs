//! The optional plugins that deal with a missing namespace.

use kicksled_store::Key;
use serde_json::{Value, json};

use crate::admission::{Attributes, Context, Operation, Plugin, Stop};
use crate::kinds::NAMESPACES;
use crate::write::{Action, Write};

/// Creates a namespace along with its first object.
pub(in crate::admission) struct NamespaceAutoProvision;

impl Plugin for NamespaceAutoProvision {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.operation == Operation::Create && request.kind.resource.namespaced && !request.dry_run
    }

    fn mutate(&self, request: &Attributes<'_>, _: &mut Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        let key = Key::new(NAMESPACES, "", request.key.scope());
        if cx.get(&key).is_none() {
            cx.write(Write::new(key.clone(), Action::Create(json!({"metadata": {"name": key.name()}}))));
        }
        Ok(())
    }
}

/// Refuses any write in a namespace that does not exist.
pub(in crate::admission) struct NamespaceExists;

impl Plugin for NamespaceExists {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.operation != Operation::Connect && request.kind.resource.namespaced
    }

    fn mutate(&self, request: &Attributes<'_>, _: &mut Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        cx.namespace(request).map(drop)
    }
}
