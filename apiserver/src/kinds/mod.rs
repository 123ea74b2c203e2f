//! What sets one kind apart from another.
//!
//! Every kind takes the same path through the registry. All that differs is one row of [`Rules`]: a few facts, and the
//! functions that default, prepare and validate it. Each kind has a module that holds its row, but for those that are
//! only [`stored`], which share one. The other modules hold rules for the parts that kinds share.
//!
//! The rules are those of Kubernetes 1.34 with its default feature gates, down to the field and the reason of each
//! error, with these exceptions:
//!
//! - An endpoint may have a loopback address, since that is where this cluster's backends are.
//! - An IP address may not have leading zeros, which some programs read as octal.
//! - Where upstream names a field that does not exist, such as `spec.LoadBalancerSourceRanges`, the error names the
//!   field that was meant.

mod claim;
mod config_map;
mod custom_object;
mod definition;
mod endpoint_slice;
mod endpoints;
mod event;
mod event_view;
mod file_path;
mod ingress;
mod labels;
mod lease;
mod metadata;
mod namespace;
mod network;
mod network_policy;
mod node;
mod persistent_volume;
mod pod;
mod pod_template;
mod priority_class;
mod rbac;
mod resources;
mod rules;
mod secret;
mod service;
mod service_account;
mod signing_request;
mod storage_class;
mod stored;
mod table;
#[cfg(test)]
mod tests;
mod webhook_configuration;
mod workloads;

pub(crate) use custom_object::{RULES as CUSTOM_RULES, faulty_embedded, faulty_labels};
pub(crate) use definition::API_APPROVAL;
pub(crate) use labels::{selector_text, values_suit_operator};
pub(crate) use rules::{PartRules, Rules};
pub(crate) use service::{AllocationError, Allocator};
pub(crate) use table::age;

/// The rules of a resource, if it is served. The core group is `""`.
pub(crate) fn rules(group: &str, version: &str, plural: &str) -> Option<&'static Rules> {
    Some(match (group, plural) {
        ("", "configmaps") => &config_map::RULES,
        ("", "endpoints") => &endpoints::RULES,
        ("", "events") => &event::RULES,
        ("", "namespaces") => &namespace::RULES,
        ("", "nodes") => &node::RULES,
        ("", "persistentvolumeclaims") => &claim::RULES,
        ("", "persistentvolumes") => &persistent_volume::RULES,
        ("", "pods") => &pod::RULES,
        ("", "podtemplates") => &pod_template::RULES,
        ("", "secrets") => &secret::RULES,
        ("", "serviceaccounts") => &service_account::RULES,
        ("", "services") => &service::RULES,
        ("admissionregistration.k8s.io", "mutatingwebhookconfigurations") => &webhook_configuration::MUTATING_RULES,
        ("admissionregistration.k8s.io", "validatingwebhookconfigurations") => &webhook_configuration::VALIDATING_RULES,
        ("apiextensions.k8s.io", "customresourcedefinitions") => &definition::RULES,
        ("certificates.k8s.io", "certificatesigningrequests") => &signing_request::RULES,
        ("coordination.k8s.io", "leases") => &lease::RULES,
        ("discovery.k8s.io", "endpointslices") => &endpoint_slice::RULES,
        ("events.k8s.io", "events") => &event_view::RULES,
        ("networking.k8s.io", "ingressclasses") => &ingress::CLASS_RULES,
        ("networking.k8s.io", "ingresses") => &ingress::RULES,
        ("networking.k8s.io", "networkpolicies") => &network_policy::RULES,
        ("rbac.authorization.k8s.io", "clusterrolebindings") => &rbac::CLUSTER_BINDING_RULES,
        ("rbac.authorization.k8s.io", "clusterroles") => &rbac::CLUSTER_ROLE_RULES,
        ("rbac.authorization.k8s.io", "rolebindings") => &rbac::BINDING_RULES,
        ("rbac.authorization.k8s.io", "roles") => &rbac::ROLE_RULES,
        ("scheduling.k8s.io", "priorityclasses") => &priority_class::RULES,
        ("storage.k8s.io", "storageclasses") => &storage_class::RULES,
        _ => return workloads::rules(group, version, plural).or_else(|| stored::rules(group, plural)),
    })
}
