//! What a definition asks of writes to its objects: each goes by the definition as it is when the write lands, and
//! nothing is created under one that is being deleted.

use std::sync::Arc;

use kicksled_model::Object;
use kicksled_store::Snapshot;
use serde_json::Value;

use super::{Action, Preparation, Registry, meta};
use crate::cursor::{FieldError, Reason};
use crate::{ApiError, Kind};

impl Registry {
    /// The request's kind as the snapshot has it, which for a built-in kind never changes.
    pub(super) fn as_defined(&self, snapshot: &Snapshot<Object>, asked: &Arc<Kind>) -> Result<Arc<Kind>, ApiError> {
        if asked.as_custom().is_none() {
            return Ok(asked.clone());
        }
        let mut versions = self.catalog.at(snapshot).views_of(asked).into_iter();
        let is_it =
            |it: &Arc<Kind>| it.api_version == asked.api_version && it.resource.namespaced == asked.resource.namespaced;
        versions.find(is_it).ok_or_else(ApiError::no_such_path)
    }
}

impl Preparation<'_> {
    /// A built-in object may leave its type to the path, but a custom one must state it.
    pub(super) fn check_type(&self, body: &Value) -> Result<(), ApiError> {
        let kind = self.kind;
        if kind.as_custom().is_none() {
            return Ok(());
        }
        let types = [("apiVersion", &*kind.api_version), ("kind", &kind.resource.kind)];
        let Some((field, wanted)) = types.into_iter().find(|(field, wanted)| body[field] != *wanted) else {
            return Ok(());
        };
        let is_patch = matches!(self.request.write.action, Action::Patch(_));
        if body[field].is_string() && (field == "kind" || is_patch) {
            let error =
                FieldError::worded(field, Reason::Invalid, Some(&body[field]), format_args!("must be {wanted}"));
            return Err(ApiError::invalid(&kind.resource, meta(body, "name"), &[error]));
        }
        Err(ApiError::bad_request(format!("{field} is {}, but this path takes {wanted:?}", body[field])))
    }

    pub(super) fn check_still_defined(&self, name: &str) -> Result<(), ApiError> {
        if self.kind.as_custom().is_some_and(|custom| custom.definition().value.is_deleting()) {
            let why = "create not allowed while custom resource definition is terminating";
            return Err(ApiError::forbidden(&self.kind.resource, name, why));
        }
        Ok(())
    }
}
