//! Server-side apply, and the record of who set which field that it relies on. The merging is
//! [`kicksled_model::fields`]; here is where it fits into a write.

use std::collections::BTreeMap;
use std::fmt::Display;

use kicksled_model::conform;
use kicksled_model::fields::{self, ApplyError, Conflict, Manager};
use kicksled_model::schema::Resource;
use serde_json::{Value, json};

use super::subresources::scale::with_replicas;
use super::versions::Converter;
use super::{Action, Preparation, Prepared, Subresource, meta};
use crate::{ApiError, StatusReason, Stop};

impl Preparation<'_> {
    pub(super) fn apply(mut self, config: &Value, force: bool) -> Result<Prepared, Stop> {
        let (api_version, kind) = (&*self.kind.api_version, &*self.kind.resource.kind);
        if config["apiVersion"] != api_version || config["kind"] != kind {
            let why = format!("invalid object type: this path takes apiVersion {api_version:?} and kind {kind:?}");
            return Err(ApiError::bad_request(why).into());
        }
        if !config["metadata"]["managedFields"].is_null() {
            return Err(ApiError::bad_request("metadata.managedFields must be nil").into());
        }
        // So that a wrong type is described as in any other write, and so is an unknown field in a manifest file.
        if self.request.user.is_some() {
            conform(self.kind.schema(), &mut config.clone()).map_err(|error| self.schema_mismatch(config, error))?;
        } else {
            self.fit(api_version, kind, self.kind.schema(), &mut config.clone()).map_err(ApiError::bad_request)?;
        }

        self.check_valid(self.key(), self.kind.as_custom().map_or_else(Vec::new, |it| it.null_errors(config.clone())))?;

        let current =
            if self.subresource() == Subresource::None { self.snapshot.get(self.key()) } else { Some(self.current()?) };
        let old = current.map(|current| self.read(current)).transpose()?;
        // The cluster's own applies are of manifests, which kubectl would have sent as creates or patches.
        let apply = if self.request.user.is_some() { fields::apply } else { fields::apply_allowing_repeats };
        let merged = self.as_manager(|manager| apply(self.kind.schema(), old.as_ref(), config, manager, force))?;
        let merged = merged.map_err(|error| self.refuse_apply(config, error))?;
        let new = self.decode(merged).map_err(ApiError::bad_request)?;
        self.check_name(&new)?;
        match current.zip(old) {
            Some((current, old)) => self.update_patched(current, &old, new),
            None => self.create_at_path(new),
        }
    }

    /// The workload's `managedFields` after a Scale is applied to it, which states at most its count of replicas.
    pub(super) fn apply_scale(&self, workload: &Value, scale: &Value, force: bool) -> Result<Value, Stop> {
        let config = match &scale["spec"]["replicas"] {
            Value::Null => json!({}),
            replicas => with_replicas(self.kind, replicas.clone()),
        };
        let merged =
            self.as_manager(|manager| fields::apply(self.kind.schema(), Some(workload), &config, manager, force))?;
        let merged = merged.map_err(|error| self.refuse_apply(scale, error))?;
        Ok(merged["metadata"]["managedFields"].clone())
    }

    /// Gives the writer the fields that it has changed. An apply has done that already.
    ///
    /// What the cluster creates for itself is not tracked until somebody applies it. Nobody shares those objects, and
    /// the record would double their size.
    pub(super) fn record_fields(&self, old: Option<&Value>, new: &mut Value) -> Result<(), Stop> {
        let is_applied = matches!(self.request.write.action, Action::Apply { .. });
        if is_applied || (old.is_none() && self.request.user.is_none()) {
            return Ok(());
        }
        match self.as_manager(|manager| fields::record_update(self.kind.schema(), old, new, manager)) {
            // The record is not worth failing an update for. Fields that were not converted are matched by name.
            Err(Stop::Denied(error)) => {
                tracing::warn!("the managed fields of {} may be out of date: {error}", self.key());
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// The work's result is dropped if it needed a conversion that has failed, or has yet to be asked for.
    fn as_manager<T>(&self, work: impl FnOnce(&Manager<'_>) -> T) -> Result<T, Stop> {
        let converter = Converter::new(self);
        let result = work(&Manager {
            name: self.request.write.manager.unwrap_or(&self.request.origin.writer),
            api_version: &self.kind.api_version,
            subresource: self.subresource().name(),
            now: self.now,
            ignored: self.ignored_fields(),
            versions: converter.may_rename().then_some(&converter),
        });
        converter.into_stop().map_or(Ok(result), Err)
    }

    /// The client is at fault, but this is upstream's code for a configuration that does not fit its schema.
    fn schema_mismatch(&self, config: &Value, why: impl Display) -> ApiError {
        let Resource { group, version, kind, .. } = &self.kind.resource;
        let (namespace, name) = (meta(config, "namespace"), meta(config, "name"));
        let object = format!("{namespace}/{name}; {group}/{version}, Kind={kind}");
        ApiError::new(StatusReason::Unknown, format!("failed to create typed patch object ({object}): {why}"))
    }

    fn refuse_apply(&self, config: &Value, error: ApplyError) -> ApiError {
        let ApplyError::Conflicts(conflicts) = error else { return self.schema_mismatch(config, error) };
        let causes = conflicts.iter().map(|Conflict { field, manager }| {
            json!({"reason": "FieldManagerConflict", "field": field, "message": format!("conflict with {manager}")})
        });
        ApiError::new(StatusReason::Conflict, describe(&conflicts)).with_causes(causes)
    }
}

fn describe(conflicts: &[Conflict]) -> String {
    if let [Conflict { field, manager }] = conflicts {
        return format!("Apply failed with 1 conflict: conflict with {manager}: {field}");
    }
    let mut by_manager = BTreeMap::new();
    for Conflict { field, manager } in conflicts {
        *by_manager.entry(manager).or_insert_with(|| format!("conflicts with {manager}:")) += &format!("\n- {field}");
    }
    format!("Apply failed with {} conflicts: {}", conflicts.len(), Vec::from_iter(by_manager.into_values()).join("\n"))
}
