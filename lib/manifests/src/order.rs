//! The order in which manifests are applied.

use serde_json::Value;

use super::apply::text_at;

/// Whatever another object needs at its creation comes before it.
const PREREQUISITES: [&str; 8] = [
    "Namespace",
    "CustomResourceDefinition",
    "ServiceAccount",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "IngressClass",
    "ServiceCIDR",
];

pub(super) fn rank(manifest: &Value) -> usize {
    PREREQUISITES.iter().position(|kind| is_built_in(manifest, kind)).unwrap_or(PREREQUISITES.len())
}

pub(super) fn is_prerequisite(manifest: &Value) -> bool {
    rank(manifest) < PREREQUISITES.len()
}

pub(super) fn is_webhook_configuration(manifest: &Value) -> bool {
    is_built_in(manifest, "MutatingWebhookConfiguration") || is_built_in(manifest, "ValidatingWebhookConfiguration")
}

fn is_built_in(manifest: &Value, kind: &str) -> bool {
    let group = text_at(manifest, "/apiVersion").and_then(|it| it.split_once('/'));
    manifest["kind"] == kind && group.is_none_or(|(group, _)| group.ends_with(".k8s.io"))
}
