//! What the name of a resource, such as `requests.cpu`, stands for. Validation and admission both ask here.

use kicksled_model::api::{Pod, Service};
use kicksled_model::well_known::CLAIMS;

pub(crate) const DEVICE_CLAIMS: &str = "resourceclaims.resource.k8s.io";
pub(crate) const OF_STORAGE_CLASS: &str = ".storageclass.storage.k8s.io/";
pub(crate) const OF_DEVICE_CLASS: &str = ".deviceclass.resource.k8s.io/devices";

/// The collections that a quota may name without `count/`.
pub(crate) const COUNTED_BY_PLURAL: [&str; 7] =
    ["configmaps", CLAIMS, "pods", "replicationcontrollers", "resourcequotas", "secrets", "services"];

/// The collection whose objects use the resource of this name, if a quota can count it.
pub fn counted_collection(name: &str) -> Option<&str> {
    let of_container = name.strip_prefix("requests.").or(name.strip_prefix("limits.")).unwrap_or(name);
    let requested = name.strip_prefix("requests.").unwrap_or(name);
    Some(match (name, name.split_once(OF_STORAGE_CLASS)) {
        ("count/events" | "count/events.events.k8s.io", _) => return None,
        ("services.nodeports" | "services.loadbalancers", _) => Service::COLLECTION,
        ("requests.storage", _) | (_, Some((_, "requests.storage" | CLAIMS))) => CLAIMS,
        _ if name.ends_with(OF_DEVICE_CLASS) => DEVICE_CLAIMS,
        _ if COUNTED_BY_PLURAL.contains(&name) => name,
        _ if matches!(of_container, "cpu" | "memory" | "ephemeral-storage") => Pod::COLLECTION,
        _ if requested.starts_with("hugepages-") || (requested != name && is_extended(requested)) => Pod::COLLECTION,
        _ => name.strip_prefix("count/")?,
    })
}

/// Whether someone other than Kubernetes defines the resource, as with `nvidia.com/gpu`.
pub(crate) fn is_extended(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/")
}
