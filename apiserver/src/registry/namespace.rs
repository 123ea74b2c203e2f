//! What namespaces ask of other writes: nothing is created in one that is missing or on its way out, and one goes
//! only once it has been emptied.

use kicksled_store::{Guard, Key};
use serde_json::{Value, json};

use super::Attempt;
use crate::ApiError;

/// The collection of Namespaces.
pub const NAMESPACES: &str = "namespaces";

/// The namespaces that every cluster has.
pub const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

impl Attempt<'_> {
    /// Checks that an object may be created in the request's namespace, and that this stays so until it has been.
    pub(super) fn enter_namespace(&mut self, object: &str) -> Result<(), ApiError> {
        if !self.kind.resource.namespaced {
            return Ok(());
        }
        let name = self.key().scope();
        let Some(namespace) = self.snapshot.get(&Key::new(NAMESPACES, "", name)) else {
            return Err(self.registry.catalog.not_found(NAMESPACES, name));
        };
        if namespace.value.is_deleting() {
            let why = format!("unable to create new content in namespace {name} because it is being terminated");
            let message = format!("namespace {name} is being terminated");
            let cause = json!({"reason": "NamespaceTerminating", "field": "metadata.namespace", "message": message});
            return Err(ApiError::forbidden(self.kind, object, &why).with_cause(cause));
        }
        self.guards.push(Guard::unchanged(namespace));
        Ok(())
    }

    /// A Namespace has a second list of finalizers, in its spec.
    pub(super) fn namespace_is_held(&self, object: &Value) -> bool {
        self.kind.collection() == NAMESPACES && !object["spec"]["finalizers"].is_null()
    }
}
