//! An eviction is a deletion that a PodDisruptionBudget may refuse.
//!
//! Upstream first takes one from the budget's status, then deletes, and must repair the count if the deletion fails.
//! Here it is one commit. It names as many healthy Pods as the budget demands, and lands only if none of them has
//! changed. So of two evictions that each rely on the other's Pod, one loses the race and is decided again.

use kicksled_model::Object;
use kicksled_model::api::{Pod, Resource};
use kicksled_model::json::{items, text};
use kicksled_model::selector::LabelSelector;
use kicksled_model::well_known::BUDGETS;
use kicksled_store::{Entry, Guard, Prefix};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cursor::{FieldError, Reason};
use crate::registry::{DeleteOptions, Preparation, Prepared, Request, may_select, meta, selected};
use crate::{ApiError, StatusReason, Stop};

/// An option that a delete ignores, and an eviction refuses.
const UNSAFE_DELETE: &str = "ignoreStoreReadErrorWithClusterBreakingPotential";

impl Preparation<'_> {
    pub(super) fn evict(mut self, mut eviction: Value) -> Result<Prepared, Stop> {
        // The two versions are alike, and some clients still send the old one.
        if eviction["apiVersion"] == "policy/v1beta1" {
            eviction["apiVersion"] = "policy/v1".into();
        }
        if meta(&eviction, "name") != self.key().name() {
            return Err(ApiError::bad_request("name in URL does not match name in Eviction object").into());
        }
        let mut eviction = self.decode_request("policy/v1", "Eviction", eviction)?;
        if eviction["deleteOptions"][UNSAFE_DELETE] == true {
            let field = format!("deleteOptions.{UNSAFE_DELETE}");
            let error =
                FieldError::worded(field, Reason::Invalid, Some(&true.into()), "can not be set for pod eviction");
            return Err(ApiError::invalid_fields("policy", "Eviction", self.key().name(), &[error]).into());
        }
        let dry_runs = Vec::from_iter(items(&eviction["deleteOptions"]["dryRun"]).map(text));
        self.dry_run |= Request::asks_for_dry_run("DeleteOptions", &dry_runs)?;
        self.admit(&mut eviction, None)?;
        let options = eviction["deleteOptions"].take();
        let options = Option::<DeleteOptions>::deserialize(options).map_err(ApiError::bad_request)?.unwrap_or_default();
        options.check()?;

        let current = self.current()?;
        self.check_budget(current)?;
        let pod = self.read(current)?;
        let disruption = Some(("EvictionByEvictionAPI".into(), "Eviction API: evicting".into()));
        self.check_delete_preconditions(&options)?;
        self.delete_as(pod, &DeleteOptions { disruption, ..options })
    }

    fn check_budget(&mut self, entry: &Entry<Object>) -> Result<(), ApiError> {
        let pod = Pod::read(&entry.value);
        if entry.value.is_deleting() || pod.is_finished() || pod.status.phase == "Pending" {
            return Ok(());
        }
        let mut budgets = may_select(self.snapshot, BUDGETS, entry).into_iter().filter_map(|budget| {
            let selector = LabelSelector::of(&budget.value)?;
            selector.matches(|key| entry.value.label(key)).then_some((budget, selector))
        });
        let Some((stored, selector)) = budgets.next() else { return Ok(()) };
        if budgets.next().is_some() {
            let why =
                "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
            return Err(ApiError::new(StatusReason::Unknown, why));
        }

        let budget: Value = stored.value.view();
        let count = |field: &str| budget["status"][field].as_i64().unwrap_or(0);
        let desired = count("desiredHealthy");
        // To lose a Pod that is not ready harms nothing, provided that the others are doing their job.
        let is_harmless = desired > 0 && count("currentHealthy") >= desired;
        if !pod.is_ready() && (is_harmless || budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow") {
            return Ok(());
        }
        let refuse = |why: String| {
            let why = format!("The disruption budget {} {why}", stored.key.name());
            let cause = json!({"reason": "DisruptionBudget", "message": why});
            let message = "Cannot evict pod as it would violate the pod's disruption budget.";
            Err(ApiError::new(StatusReason::TooManyRequests, message).with_causes([cause]))
        };
        if Some(count("observedGeneration")) < budget["metadata"]["generation"].as_i64() {
            return refuse("is still being processed by the server.".to_owned());
        }

        // From the last, since `kubectl drain` begins with the first.
        let others = selected(self.snapshot, &Prefix::scope(Pod::COLLECTION, entry.key.scope()), &selector);
        let others = others.into_iter().rev().filter(|other| other.key != entry.key && !other.value.is_deleting());
        let needed = usize::try_from(desired).unwrap_or(0);
        let staying: Vec<_> = others.filter(|other| other.value.pod().is_ready).take(needed).collect();
        if count("disruptionsAllowed") == 0 || staying.len() < needed {
            let healthy = staying.len() + usize::from(pod.is_ready());
            return refuse(format!("needs {desired} healthy pods and has {healthy} currently"));
        }
        self.guards.extend(staying.into_iter().map(Guard::unchanged));
        self.guards.push(Guard::same(stored));
        Ok(())
    }
}
