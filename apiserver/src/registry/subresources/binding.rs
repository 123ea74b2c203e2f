//! The `binding` subresource, by which a scheduler gives a Pod its node.

use kicksled_model::conditions;
use serde_json::Value;

use crate::cursor::{FieldError, Reason};
use crate::registry::{Preparation, Prepared, meta};
use crate::{ApiError, Stop};

impl Preparation<'_> {
    /// Assigns a Pod to a node. No other write may, so this one skips the Pod's validation.
    pub(super) fn bind(mut self, binding: Value) -> Result<Prepared, Stop> {
        let mut binding = self.decode_request("v1", "Binding", binding)?;
        self.admit(&mut binding, None)?;
        let refuse = |field, reason, why| self.invalid(FieldError::worded(field, reason, None, why));
        if binding["target"]["kind"].as_str().is_some_and(|kind| kind != "Node") {
            return Err(refuse("target.kind", Reason::NotSupported, "a Pod is bound to a Node").into());
        }
        let node = binding["target"]["name"].as_str().ok_or_else(|| refuse("target.name", Reason::Required, ""))?;
        let current = self.current()?;
        self.check_preconditions(current, meta(&binding, "uid"), meta(&binding, "resourceVersion"))?;

        let mut pod = self.read(current)?;
        let name = self.key().name();
        let conflict = |why: &str| ApiError::conflict_on("", "pods/binding", name, &format!("pod {name} {why}"));
        if let Some(node) = pod["spec"]["nodeName"].as_str() {
            return Err(conflict(&format!("is already assigned to node {node:?}")).into());
        } else if current.value.is_deleting() {
            return Err(conflict("is being deleted, cannot be assigned to a host").into());
        } else if !pod["spec"]["schedulingGates"].is_null() {
            return Err(conflict("has non-empty .spec.schedulingGates").into());
        }
        pod["spec"]["nodeName"] = node.into();
        for (name, value) in binding["metadata"]["annotations"].as_object().into_iter().flatten() {
            pod["metadata"]["annotations"][name] = value.clone();
        }
        conditions::set(&mut pod["status"], "PodScheduled", true, None, self.now);
        self.prune(&mut pod)?;
        self.store(current.key.clone(), pod)
    }
}
