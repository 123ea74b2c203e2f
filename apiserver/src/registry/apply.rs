//! Server-side apply, and the record of who set which field that it relies on. The merging is
//! [`kicksled_model::fields`]; here is where it fits into a write.

use kicksled_model::fields::{self, ApplyError, Conflict, Manager};
use serde_json::{Value, json};

use super::scale::with_replicas;
use super::{Action, Attempt, Part, Prepared};
use crate::ApiError;

impl<'a> Attempt<'a> {
    pub(super) fn apply(mut self, config: &Value, force: bool) -> Result<Prepared, ApiError> {
        let (api_version, kind) = (&*self.kind.api_version, &*self.kind.resource.kind);
        if config["apiVersion"] != api_version || config["kind"] != kind {
            let why = format!("an object applied to this path must give apiVersion {api_version:?} and kind {kind:?}");
            return Err(ApiError::bad_request(why));
        }
        if !config["metadata"]["managedFields"].is_null() {
            return Err(ApiError::bad_request("metadata.managedFields must be nil: leave it out of what you apply"));
        }
        // So that a wrong field or type is described as in any other write.
        self.fit(api_version, kind, self.kind.schema(), &mut config.clone()).map_err(misfit)?;

        self.check_valid(
            self.key(),
            self.kind.as_custom().map_or_else(Vec::new, |it| it.faulty_nulls(config.clone())),
        )?;

        let current = if self.part() == Part::Whole { self.snapshot.get(self.key()) } else { Some(self.current()?) };
        let old = current.map(|current| self.read(current)).transpose()?;
        let merged = fields::apply(self.kind.schema(), old.as_ref(), config, &self.manager(), force).map_err(refuse)?;
        let new = self.decode(merged).map_err(ApiError::bad_request)?;
        self.check_name(&new)?;
        match current.zip(old) {
            Some((current, old)) => self.update_patched(current, &old, new),
            None => self.create_at_path(new),
        }
    }

    /// The workload's `managedFields` after a Scale is applied to it, which states at most its count of replicas.
    pub(super) fn apply_scale(&self, workload: &Value, scale: &Value, force: bool) -> Result<Value, ApiError> {
        let config = match &scale["spec"]["replicas"] {
            Value::Null => json!({}),
            replicas => with_replicas(self.kind, replicas.clone()),
        };
        let merged =
            fields::apply(self.kind.schema(), Some(workload), &config, &self.manager(), force).map_err(refuse)?;
        Ok(merged["metadata"]["managedFields"].clone())
    }

    /// Gives the writer the fields that it has changed. An apply has done that already.
    ///
    /// What the cluster creates for itself is not tracked until somebody applies it. Nobody shares those objects, and
    /// the record would double their size.
    pub(super) fn record_fields(&self, old: Option<&Value>, new: &mut Value) {
        let is_applied = matches!(self.request.write.action, Action::Apply { .. });
        if !is_applied && (old.is_some() || self.request.user.is_some()) {
            fields::record_update(self.kind.schema(), old, new, &self.manager());
        }
    }

    fn manager(&self) -> Manager<'a> {
        Manager {
            name: self.request.write.manager.unwrap_or(&self.request.origin.writer),
            api_version: &self.kind.api_version,
            subresource: self.part().name(),
            now: self.now,
            ignored: self.out_of_reach(),
        }
    }
}

/// The client is at fault, but this is upstream's code for a configuration that does not fit its schema.
fn misfit(why: String) -> ApiError {
    ApiError::new(500, "", why)
}

fn refuse(error: ApplyError) -> ApiError {
    let ApplyError::Conflicts(conflicts) = error else { return misfit(error.to_string()) };
    let each: Vec<String> =
        conflicts.iter().map(|Conflict { field, manager, .. }| format!("conflict with {manager}: {field}")).collect();
    let plural = if each.len() == 1 { "" } else { "s" };
    let causes = conflicts.iter().map(|Conflict { field, manager, .. }| {
        json!({"reason": "FieldManagerConflict", "field": field, "message": format!("conflict with {manager}")})
    });
    ApiError::new(409, "Conflict", format!("Apply failed with {} conflict{plural}: {}", each.len(), each.join("\n")))
        .with_causes(causes)
}
