//! Subresources: writes that may change only a part of an object.
//!
//! Most take the whole object as their body, and all but their part is put back from the stored one. The
//! others, such as [`scale`](super::scale), have a body of another kind. Either way, what follows is a write like any
//! other.

use serde_json::Value;

use super::Attempt;
use crate::cursor::FieldError;
use crate::kinds::SubresourceStrategy;

/// What a write is addressed to: the object, or one of its subresources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subresource {
    /// The object itself, apart from its status.
    None,
    Status,
    /// A workload's count of replicas.
    Scale,
    /// A Pod's node, which is set once.
    Binding,
    /// A Pod's deletion.
    Eviction,
    /// A Pod's debugging containers.
    EphemeralContainers,
    /// A Pod's CPU and memory.
    Resize,
    /// A Namespace's `spec.finalizers`.
    Finalize,
    /// Whether a CertificateSigningRequest is approved.
    Approval,
}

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

    /// Empty for the whole.
    pub(super) fn name(self) -> &'static str {
        NAMES.iter().find(|(subresource, _)| *subresource == self).map_or("", |(_, name)| name)
    }
}

impl Attempt<'_> {
    /// Puts back whatever the written part may not change.
    pub(super) fn confine(&self, mut new: Value, old: &Value) -> Value {
        if let Some(rules) = self.part_rules() {
            let mut kept = old.clone();
            rules.take(&mut kept, &new, self.kind.schema());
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

    /// The top-level fields that the written part cannot change, and so never comes to own.
    pub(super) fn out_of_reach(&self) -> &'static [&'static str] {
        match self.subresource() {
            Subresource::Status if self.part_rules().is_some() => &["spec", "metadata"],
            Subresource::Status | Subresource::Approval => &["spec"],
            _ if self.kind.has_status() => &["status"],
            _ => &[],
        }
    }

    pub(super) fn validate(&self, new: &Value, old: Option<&Value>) -> Vec<FieldError> {
        let (rules, schema, is_status) =
            (self.kind.rules, self.kind.schema(), self.subresource() == Subresource::Status);
        let mut errors = match (self.part_rules(), old) {
            (Some(rules), Some(old)) => rules.validate(new, old, schema),
            (None, Some(old)) if is_status => rules.validate_status(new, old, schema),
            _ => rules.validate(new, old, schema),
        };
        errors.extend(self.kind.as_custom().into_iter().flat_map(|custom| custom.validate(new, old, is_status)));
        errors
    }

    fn part_rules(&self) -> Option<&'static SubresourceStrategy> {
        self.kind.rules.parts.iter().find(|rules| rules.name == self.subresource().name())
    }
}

/// A status that is absent stays so, since to a custom kind null may be a value.
pub(super) fn copy_status(object: &mut Value, from: &Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
        fields.extend(from.get("status").map(|status| ("status".to_owned(), status.clone())));
    }
}
