//! The plugins that run only if `--enable-admission-plugins` names them, which is to say only under envtest.

mod namespaces;
mod owner_references;
mod pods;

use kicksled_model::json::items;
use serde_json::Value;

pub(super) use self::namespaces::{NamespaceAutoProvision, NamespaceExists};
pub(super) use self::owner_references::OwnerReferencesPermissionEnforcement;
pub(super) use self::pods::{
    AlwaysPullImages, ExtendedResourceToleration, LimitPodHardAntiAffinityTopology, PodNodeSelector,
};
use super::{Attributes, Context, Plugin, Stop};

/// Lets a Service keep the external addresses that it has, and gain none.
pub(super) struct DenyServiceExternalIps;

impl Plugin for DenyServiceExternalIps {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.saves("services")
    }

    fn validate(&self, request: &Attributes<'_>, service: &Value, _: &mut Context<'_>) -> Result<(), Stop> {
        let [new, old] = [service, request.old].map(|service| items(&service["spec"]["externalIPs"]).as_slice());
        if new.iter().all(|address| old.contains(address)) {
            return Ok(());
        }
        Err(request.forbid(service, "Use of external IPs is denied by admission control"))
    }
}
