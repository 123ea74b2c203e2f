//! Tells users that a write of a controller was not admitted, whether a plugin or a webhook refused it.

use jiff::Timestamp;
use kicksled_apiserver::admission::ADMISSION_POLICIES;
use kicksled_apiserver::registry::{NAMESPACES, Registry, Request};
use kicksled_apiserver::{ApiError, StatusReason};
use kicksled_model::Object;
use kicksled_model::api::ResourceQuota;
use kicksled_store::{Change, Key, Origin};

use super::controller::Accepted;
use super::events::{EVENTS, Event};
use super::runner::request;
use crate::{Controller, Plan, Refused, Snapshot, quota};

/// A change to one of these may let in what a plugin has refused.
pub(super) const LIMITS: [&str; 4] = [ResourceQuota::COLLECTION, "limitranges", ADMISSION_POLICIES, POLICY_BINDINGS];
const POLICY_BINDINGS: &str = "validatingadmissionpolicybindings.admissionregistration.k8s.io";

/// Whether a built-in plugin or a policy has refused the write. A webhook's refusal has a reason of its own.
pub(crate) fn is_forbidden(error: &ApiError) -> bool {
    matches!(error.reason(), StatusReason::Forbidden)
}

pub(super) fn may_lift_limit(change: &Change<Object>) -> bool {
    match (change.key.collection(), &change.before, &change.after) {
        (ResourceQuota::COLLECTION, Some(old), Some(new)) => quota::may_have_more_room(old, new),
        (collection, ..) => LIMITS.contains(&collection),
    }
}

/// Leaves out the Events and the status, which would report work that has not been done.
pub(super) fn drop_reports(accepted: &mut Accepted, planned: &Key) {
    accepted.retain(|(key, _)| key.collection() != EVENTS && key != planned);
}

/// How the controller tells its users of a refusal. If it has no way, a mutation or a plugin's refusal gets an Event on
/// the key's object, or else on its namespace.
pub(super) fn report(
    controller: &dyn Controller,
    registry: &Registry,
    cluster: &Snapshot,
    key: &Key,
    refused: &Refused,
    now: Timestamp,
) -> Option<Plan> {
    controller.report_refusal(cluster, key, refused, now).or_else(|| {
        let about = cluster.get(key).or_else(|| cluster.get(&Key::new(NAMESPACES, "", key.scope())));
        let about = about.or_else(|| cluster.get(&Key::new(NAMESPACES, "", "default")));
        let reason = if cluster.get(&refused.key).is_some() { "FailedUpdate" } else { "FailedCreate" };
        let event = Event { r#type: "Warning", reason, message: &refused.why, source: controller.name() };
        let write = about.and_then(|about| event.once_about(registry.catalog(), cluster, about, now));
        (refused.is_mutation || refused.is_forbidden).then(|| Plan::of(write))
    })
}

/// The writes of a report, as the registry takes them.
pub(super) fn requests(registry: &Registry, cluster: &Snapshot, report: Plan, origin: &Origin) -> Vec<Request> {
    let writes = report.within_open_namespaces(cluster).writes.into_iter();
    writes.filter_map(|write| request(registry, cluster, write, origin.clone()).ok()).collect()
}
