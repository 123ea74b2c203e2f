//! Subresources: writes that may change only a part of an object.
//!
//! Most take the whole object as their body, and all but their part is put back from the stored one. The
//! others, such as [`scale`], have a body of another kind and a module of their own. Either way, what follows is a write
//! like any other. The rest of the registry names none that belongs to one kind.

mod binding;
mod eviction;
pub(super) mod scale;

use serde_json::Value;

use super::{Preparation, Prepared, Subresource};
use crate::cursor::FieldError;
use crate::kinds::SubresourceStrategy;
use crate::{ApiError, Stop};

const NAMES: [(Subresource, &str); 8] = [
    (Subresource::Status, "status"),
    (Subresource::Scale, "scale"),
    (Subresource::Binding, "binding"),
    (Subresource::Eviction, "eviction"),
    (Subresource::EphemeralContainers, "ephemeralcontainers"),
    (Subresource::Resize, "resize"),
    (Subresource::Finalize, "finalize"),
    (Subresource::Approval, "approval"),
];

impl Subresource {
    /// The subresource of this name, if it is served.
    pub(crate) fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(_, known)| *known == name).map(|(subresource, _)| *subresource)
    }

    /// The resource and the subresource that an older path stands for. Such a path names its object in the body alone.
    pub(crate) fn of_alias(group: &str, resource: &str) -> Option<(&'static str, Self)> {
        ((group, resource) == ("", "bindings")).then_some(("pods", Self::Binding))
    }

    /// Empty for the object itself.
    pub(super) fn name(self) -> &'static str {
        NAMES.iter().find(|(subresource, _)| *subresource == self).map_or("", |(_, name)| name)
    }
}

impl Preparation<'_> {
    pub(super) fn post_to_subresource(self, body: Value) -> Result<Prepared, Stop> {
        match self.subresource() {
            Subresource::Binding => self.bind(body),
            Subresource::Eviction => self.evict(body),
            other => Err(ApiError::method_not_allowed(format!("{} cannot be created", other.name())).into()),
        }
    }

    /// Puts back whatever a write to this subresource may not change.
    pub(super) fn reset_fields(&self, mut new: Value, old: &Value) -> Value {
        if let Some(strategy) = self.subresource_strategy() {
            let mut kept = old.clone();
            strategy.take(&mut kept, &new, self.kind.schema());
            kept["metadata"]["managedFields"] = new["metadata"]["managedFields"].take();
            return kept;
        }
        if self.subresource() == Subresource::Status {
            let mut kept = old.clone();
            (kept["metadata"], kept["status"]) = (new["metadata"].take(), new["status"].take());
            return kept;
        }
        if self.kind.has_status() {
            copy_status(&mut new, old);
        }
        new
    }

    /// The top-level fields that a write to this subresource cannot change, and so never comes to own.
    pub(super) fn ignored_fields(&self) -> &'static [&'static str] {
        match self.subresource() {
            Subresource::Status if self.subresource_strategy().is_some() => &["spec", "metadata"],
            Subresource::Status | Subresource::Approval => &["spec"],
            _ if self.kind.has_status() => &["status"],
            _ => &[],
        }
    }

    pub(super) fn validate(&mut self, new: &Value, old: Option<&Value>) -> Vec<FieldError> {
        let (strategy, schema, is_status) =
            (self.kind.strategy, self.kind.schema(), self.subresource() == Subresource::Status);
        let mut errors = match (self.subresource_strategy(), old) {
            (Some(strategy), Some(old)) => strategy.validate(new, old, schema),
            (None, Some(old)) if is_status => strategy.validate_status(new, old, schema),
            _ => strategy.validate(new, old, schema),
        };
        if let Some(custom) = self.kind.as_custom() {
            errors.extend(custom.validate(new, old, is_status, &mut self.warnings));
        }
        errors
    }

    fn subresource_strategy(&self) -> Option<&'static SubresourceStrategy> {
        self.kind.strategy.subresources.iter().find(|strategy| strategy.name == self.subresource().name())
    }
}

/// A status that is absent stays so, since to a custom kind null may be a value.
pub(super) fn copy_status(object: &mut Value, from: &Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
        fields.extend(from.get("status").map(|status| ("status".to_owned(), status.clone())));
    }
}
