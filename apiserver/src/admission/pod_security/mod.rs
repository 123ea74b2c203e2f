//! Pod security: holds the Pods of a namespace to the standard that its labels name.
//!
//! A namespace names a `level` for each of three modes. A Pod that breaks the `enforce` level is refused, one that
//! breaks the `warn` level gets a warning, and one that breaks the `audit` level is logged. A workload's template is
//! never refused, since only its Pods run. The checks themselves are in `baseline` and `restricted`.

mod baseline;
mod level;
mod pod;
mod restricted;

use std::collections::{BTreeMap, HashSet};

use kicksled_model::json::items;
use kicksled_store::{Key, Prefix};
use serde_json::Value;

use self::level::{Level, Modes, Standard};
use super::{Attributes, CONTAINER_LISTS, Context, Operation, Plugin, Stop, meta};
use crate::ApiError;
use crate::kinds::NAMESPACES;

/// How many existing Pods are checked when a namespace's level is raised, as upstream.
const MAX_CHECKED_PODS: usize = 3000;

pub(super) struct PodSecurity;

impl Plugin for PodSecurity {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        let collection = request.kind.collection();
        matches!(request.operation, Operation::Create | Operation::Update)
            && matches!(request.subresource, "" | "ephemeralcontainers")
            && (collection == NAMESPACES || path_to_pod(collection).is_some())
    }

    fn validate(&self, request: &Attributes<'_>, object: &Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        let Some(path) = path_to_pod(request.kind.collection()) else { return check_namespace(request, object, cx) };
        let Some(namespace) = cx.get(&Key::new(NAMESPACES, "", request.key.scope())) else { return Ok(()) };
        let (modes, _) = Modes::from_labels(|key| namespace.value.label(key));
        let Some(pod) = object.pointer(path) else { return Ok(()) };
        let is_pod = path.is_empty();
        if is_pod && request.operation == Operation::Update && images(pod).eq(images(request.old)) {
            return Ok(());
        }
        if let Some(violations) = modes.audit.describe_violations(pod) {
            let (kind, name) = (request.kind, meta(object, "name"));
            tracing::info!("audit: {kind} {}/{name} would violate {}", request.key.scope(), one_line(&violations));
        }
        if is_pod && let Some(violations) = modes.enforce.describe_violations(pod) {
            return Err(request.forbid(object, &format!("violates {violations}")));
        }
        cx.warnings.extend(modes.warn.describe_violations(pod).map(|it| format!("would violate {}", one_line(&it))));
        Ok(())
    }
}

/// Where an object of this collection has a Pod's metadata and spec.
fn path_to_pod(collection: &str) -> Option<&'static str> {
    Some(match collection {
        "pods" => "",
        "podtemplates" => "/template",
        "replicationcontrollers" | "replicasets.apps" | "deployments.apps" => "/spec/template",
        "statefulsets.apps" | "daemonsets.apps" | "jobs.batch" => "/spec/template",
        "cronjobs.batch" => "/spec/jobTemplate/spec/template",
        _ => return None,
    })
}

/// An update that leaves these alone runs no new code, so a Pod from before a stricter level can still be relabelled.
fn images(pod: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS.iter().flat_map(|list| items(&pod["spec"][list])).map(|container| &container["image"])
}

/// Violations repeat some of the user's text.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn check_namespace(request: &Attributes<'_>, namespace: &Value, cx: &mut Context<'_>) -> Result<(), Stop> {
    let [(new, errors), (old, old_errors)] =
        [namespace, request.old].map(|it| Modes::from_labels(|key| it["metadata"]["labels"][key].as_str()));
    if errors.iter().any(|error| !old_errors.contains(error)) {
        return Err(ApiError::invalid(&request.kind.resource, meta(namespace, "name"), &errors).into());
    }
    let (new, old) = (new.enforce, old.enforce);
    let may_be_stricter = new.level > old.level || (new.level > Level::Privileged && new.version != old.version);
    if request.operation == Operation::Update && may_be_stricter {
        warn_of_existing_pods(request.key.name(), new, cx);
    }
    Ok(())
}

/// They keep running, but would not be replaced. Pods that break the same checks share one warning.
fn warn_of_existing_pods(namespace: &str, standard: Standard, cx: &mut Context<'_>) {
    let mut pods = Vec::from_iter(cx.unguarded.under(&Prefix::scope("pods", namespace)));
    if pods.len() > MAX_CHECKED_PODS {
        // Replicas are alike, so one Pod of each owner comes first.
        let mut owners = HashSet::new();
        pods.sort_by_cached_key(|pod| {
            pod.value.owners().first().is_some_and(|owner| !owners.insert(owner.uid.clone()))
        });
        cx.warnings.push(format!(
            "new PodSecurity enforce level only checked against the first {MAX_CHECKED_PODS} of {} existing pods",
            pods.len()
        ));
    }
    let mut by_reasons = BTreeMap::<String, Vec<&str>>::new();
    for pod in pods.into_iter().take(MAX_CHECKED_PODS) {
        let reasons = Vec::from_iter(standard.violations(&pod.value.view()).iter().map(|violation| violation.reason));
        if !reasons.is_empty() {
            by_reasons.entry(reasons.join(", ")).or_default().push(pod.key.name());
        }
    }
    let mut warnings = Vec::from_iter(by_reasons.iter().map(|(reasons, names)| match names.len() - 1 {
        0 => format!("{}: {reasons}", names[0]),
        1 => format!("{} (and 1 other pod): {reasons}", names[0]),
        others => format!("{} (and {others} other pods): {reasons}", names[0]),
    }));
    warnings.sort_unstable();
    if !warnings.is_empty() {
        let level = format!("the new PodSecurity enforce level \"{standard}\"");
        cx.warnings.push(format!("existing pods in namespace {namespace:?} violate {level}"));
    }
    cx.warnings.extend(warnings);
}
