//! Refuses a write that would take a namespace over a ResourceQuota, and otherwise adds it to the quota's usage.
//!
//! As upstream, the plugin reads only a quota's status. The controller `resourcequota` copies the limits there, and
//! lowers the usage when objects go. So a quota has no effect under envtest until a test writes its status.
//!
//! The addition joins the request's transaction, and is [rebased](Write::rebased): the store's writer checks it again
//! against the newest usage. Of 250 Pods that were all admitted with room for 100, exactly 100 land, in one batch.

mod pod;
mod usage;

use kicksled_model::api::{Json, Resource, ResourceQuota as Quota, ResourceQuotaStatus};
use kicksled_model::patch::Patch;
use kicksled_store::{Guard, Prefix};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::usage::Usage;
use super::resource_list::{ResourceList, excess, sum};
use super::{Attributes, Context, Operation, Plugin, Stop};
use crate::ApiError;
use crate::write::{Action, Subresource, Write};

pub(super) struct ResourceQuota;

impl Plugin for ResourceQuota {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        let collection = request.kind.collection();
        match (request.operation, request.subresource) {
            (Operation::Create, "") => request.kind.resource.namespaced && collection != "events",
            (Operation::Update, "" | "resize") => Usage::can_change(collection),
            (Operation::Update, "status") => collection == "persistentvolumeclaims",
            _ => false,
        }
    }

    fn validate(&self, request: &Attributes<'_>, object: &Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        // A plain update of a Pod can do no more than move it into the scope `Terminating`.
        let has_deadline = |pod: &Value| !pod["spec"]["activeDeadlineSeconds"].is_null();
        if request.is(Operation::Update, "pods") && has_deadline(object) == has_deadline(request.old) {
            return Ok(());
        }
        let (collection, prefix) = (request.kind.collection(), Prefix::scope(Quota::COLLECTION, request.key.scope()));
        let mut quotas = cx.unguarded.under(&prefix).peekable();
        // A quota's index term has its limits and scopes, and not its usage.
        cx.guards.push(Guard::same_terms(cx.unguarded, prefix.clone()));
        if quotas.peek().is_none() {
            return Ok(());
        }
        let read = |object| Usage::of_tree(collection, object).map_err(ApiError::internal);
        let (new, old) = (read(object)?, (!request.old.is_null()).then(|| read(request.old)).transpose()?);
        // A status reports what has happened already, so it is counted and never refused.
        let is_enforced = request.subresource != "status";

        for entry in quotas {
            let (name, Quota { spec, status, .. }) = (entry.key.name(), Quota::read(&entry.value));
            if !new.is_in_scope(&spec) {
                continue;
            }
            let refuse = |why: String| request.forbid(object, &why);
            new.check_specified(&status.hard).map_err(|why| refuse(format!("failed quota: {name}: {why}")))?;
            let requested = growth(&new, old.as_ref().filter(|old| old.is_in_scope(&spec)), &status.hard);
            if requested.is_empty() {
                continue;
            }
            let used = charge(name, &status, &requested, is_enforced).map_err(refuse)?;
            let patch = Patch::Merge(json!({"status": {"used": used.to_json()}}));
            let (write, name) = (Write::new(entry.key.clone(), Action::Patch(patch)), name.to_owned());
            cx.write(write.to(Subresource::Status).rebased(move |_, quota| {
                let status = ResourceQuotaStatus::deserialize(&quota["status"]).ok()?;
                quota["status"]["used"] = charge(&name, &status, &requested, is_enforced).ok()?.to_json();
                Some(())
            }));
        }
        Ok(())
    }
}

/// How much more the object uses than before, of each limited resource. Only the controller ever lowers the usage.
fn growth(new: &Usage, old: Option<&Usage>, hard: &ResourceList) -> ResourceList {
    let limited = new.amounts.iter().filter(|(name, _)| hard.contains_key(*name));
    let grown = limited.map(|(name, amount)| match old.and_then(|old| old.amounts.get(name)) {
        Some(before) => (name.clone(), excess(amount, before)),
        None => (name.clone(), amount.clone()),
    });
    grown.filter(|(_, amount)| !amount.is_zero()).collect()
}

/// The quota's usage once `requested` has been added, or upstream's words for why it cannot be.
fn charge(
    quota: &str,
    ResourceQuotaStatus { hard, used }: &ResourceQuotaStatus,
    requested: &ResourceList,
    is_enforced: bool,
) -> Result<ResourceList, String> {
    let unknown = Vec::from_iter(requested.keys().filter(|name| !used.contains_key(*name)).cloned());
    if !unknown.is_empty() {
        return Err(format!("status unknown for quota: {quota}, resources: {}", unknown.join(",")));
    }
    let (mut total, mut exceeded) = (used.clone(), Vec::new());
    for (name, amount) in requested {
        let total = total.entry(name.clone()).or_default();
        *total = sum(total, amount);
        exceeded.extend(hard.get(name).filter(|hard| is_enforced && *total > **hard).map(|_| name));
    }
    if exceeded.is_empty() {
        return Ok(total);
    }
    let [requested, used, hard] = [requested, used, hard]
        .map(|list| Vec::from_iter(exceeded.iter().map(|name| format!("{name}={}", list[*name]))).join(","));
    Err(format!("exceeded quota: {quota}, requested: {requested}, used: {used}, limited: {hard}"))
}
