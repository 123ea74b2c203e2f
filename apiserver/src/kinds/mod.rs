//! What sets one kind apart from another.
//!
//! Every kind takes the same path through the registry. All that differs is its [`Strategy`]: a few facts, and the
//! functions that default, prepare and validate it. Each kind has a module that holds its strategy, but for those that
//! are only [`stored`], which share one. The other modules hold rules for the parts that kinds share.
//!
//! The rules are those of Kubernetes 1.34 with its default feature gates, down to the field and the reason of each
//! error, with these exceptions:
//!
//! - An endpoint may have a loopback address, since that is where this cluster's backends are.
//! - An IP address may not have leading zeros, which some programs read as octal.
//! - Where upstream names a field that does not exist, such as `spec.LoadBalancerSourceRanges`, the error names the
//!   field that was meant.

mod admission_policy;
mod api_service;
mod claim;
mod config_map;
mod csi;
mod custom_object;
mod definition;
mod endpoint_slice;
mod endpoints;
mod escalation;
mod event;
mod event_view;
mod file_path;
mod flow_control;
mod ingress;
mod labels;
mod lease;
mod limit_range;
mod metadata;
mod namespace;
mod network;
mod network_policy;
mod node;
mod persistent_volume;
mod pod;
mod pod_template;
mod priority_class;
mod ratchet;
mod rbac;
mod resource_quota;
mod resources;
mod runtime_class;
mod secret;
mod service;
mod service_account;
mod signing_request;
mod storage_class;
mod stored;
mod strategy;
mod table;
#[cfg(test)]
mod tests;
mod webhook_configuration;
mod workloads;

pub use admission_policy::ADMISSION_POLICIES;
pub(crate) use admission_policy::ADMISSION_POLICY_BINDINGS;
pub(crate) use api_service::LOCAL;
pub(crate) use custom_object::{STRATEGY as CUSTOM_STRATEGY, embedded_errors, label_error};
pub(crate) use definition::API_APPROVAL;
pub(crate) use labels::{selector_text, values_suit_operator};
pub(crate) use metadata::generate_name;
pub use namespace::{NAMESPACES, SYSTEM_NAMESPACES};
pub(crate) use service::{AllocationError, Allocator};
pub(crate) use strategy::{Propagation, Strategy, SubresourceStrategy};
use strategy::{Selectable, spec_changed};
use table::Column;
pub(crate) use table::age;

/// The strategy of a resource, if it is served. The core group is `""`.
pub(crate) fn strategy(group: &str, version: &str, plural: &str) -> Option<&'static Strategy> {
    Some(match (group, plural) {
        ("", "configmaps") => &config_map::STRATEGY,
        ("", "endpoints") => &endpoints::STRATEGY,
        ("", "events") => &event::STRATEGY,
        ("", "limitranges") => &limit_range::STRATEGY,
        ("", "namespaces") => &namespace::STRATEGY,
        ("", "nodes") => &node::STRATEGY,
        ("", "persistentvolumeclaims") => &claim::STRATEGY,
        ("", "persistentvolumes") => &persistent_volume::STRATEGY,
        ("", "pods") => &pod::STRATEGY,
        ("", "podtemplates") => &pod_template::STRATEGY,
        ("", "resourcequotas") => &resource_quota::STRATEGY,
        ("", "secrets") => &secret::STRATEGY,
        ("", "serviceaccounts") => &service_account::STRATEGY,
        ("", "services") => &service::STRATEGY,
        ("admissionregistration.k8s.io", "mutatingwebhookconfigurations") => &webhook_configuration::MUTATING_STRATEGY,
        ("admissionregistration.k8s.io", "validatingadmissionpolicies") => &admission_policy::STRATEGY,
        ("admissionregistration.k8s.io", "validatingadmissionpolicybindings") => &admission_policy::BINDING_STRATEGY,
        ("admissionregistration.k8s.io", "validatingwebhookconfigurations") => {
            &webhook_configuration::VALIDATING_STRATEGY
        }
        ("apiextensions.k8s.io", "customresourcedefinitions") => &definition::STRATEGY,
        ("apiregistration.k8s.io", "apiservices") => &api_service::STRATEGY,
        ("certificates.k8s.io", "certificatesigningrequests") => &signing_request::STRATEGY,
        ("coordination.k8s.io", "leases") => &lease::STRATEGY,
        ("discovery.k8s.io", "endpointslices") => &endpoint_slice::STRATEGY,
        ("events.k8s.io", "events") => &event_view::STRATEGY,
        ("flowcontrol.apiserver.k8s.io", "flowschemas") => &flow_control::SCHEMA_STRATEGY,
        ("flowcontrol.apiserver.k8s.io", "prioritylevelconfigurations") => &flow_control::LEVEL_STRATEGY,
        ("networking.k8s.io", "ingressclasses") => &ingress::CLASS_STRATEGY,
        ("networking.k8s.io", "ingresses") => &ingress::STRATEGY,
        ("networking.k8s.io", "ipaddresses") => &service::ip_address::STRATEGY,
        ("networking.k8s.io", "networkpolicies") => &network_policy::STRATEGY,
        ("networking.k8s.io", "servicecidrs") => &service::cidr::STRATEGY,
        ("node.k8s.io", "runtimeclasses") => &runtime_class::STRATEGY,
        ("rbac.authorization.k8s.io", "clusterrolebindings") => &rbac::CLUSTER_BINDING_STRATEGY,
        ("rbac.authorization.k8s.io", "clusterroles") => &rbac::CLUSTER_ROLE_STRATEGY,
        ("rbac.authorization.k8s.io", "rolebindings") => &rbac::BINDING_STRATEGY,
        ("rbac.authorization.k8s.io", "roles") => &rbac::ROLE_STRATEGY,
        ("scheduling.k8s.io", "priorityclasses") => &priority_class::STRATEGY,
        ("storage.k8s.io", "csidrivers") => &csi::DRIVER_STRATEGY,
        ("storage.k8s.io", "csinodes") => &csi::NODE_STRATEGY,
        ("storage.k8s.io", "csistoragecapacities") => &csi::CAPACITY_STRATEGY,
        ("storage.k8s.io", "storageclasses") => &storage_class::STRATEGY,
        ("storage.k8s.io", "volumeattachments") => &csi::ATTACHMENT_STRATEGY,
        ("storage.k8s.io", "volumeattributesclasses") => &csi::ATTRIBUTES_CLASS_STRATEGY,
        _ => return workloads::strategy(group, version, plural).or_else(|| stored::strategy(group, plural)),
    })
}
