//! Upstream's advisory warnings, about objects that are valid but probably do not do what their author meant.
//!
//! Tools match these texts, so they have upstream's phrases and field paths. Each rule runs on a valid object that a
//! client has sent. The cluster's own writes have nobody to read a warning, and skip all of this.

mod custom;
mod network;
mod pod;
mod scheduling;
mod secret;
mod volumes;
mod workloads;

use std::collections::HashSet;

use serde_json::Value;

use super::{Action, Preparation, Request, Subresource};
use crate::Kind;
use crate::cursor::Cursor;

impl Preparation<'_> {
    /// About what the server is about to correct in the object.
    pub(super) fn warn_of_input(&mut self, new: &Value, is_created: bool) {
        let is_new_pod = is_created && self.kind.name == "pods";
        self.warn(new, |object| {
            duplicate_owners(object);
            if is_new_pod {
                pod::app_armor_annotations(object);
            }
        });
    }

    /// About the object as it will be stored.
    pub(super) fn warn_of_result(&mut self, new: &Value, old: Option<&Value>) {
        let (kind, subresource) = (self.kind, self.subresource());
        self.warnings.extend(kind.strategy.warning(new, old, kind.schema()).map(str::to_owned));
        self.warn(new, |object| match subresource {
            Subresource::None | Subresource::Scale => {
                of_object(kind, object, old.map(|old| Cursor::new(old, kind.schema())));
            }
            Subresource::Status => network::status(&kind.name, object),
            _ => {}
        });
    }

    fn warn(&mut self, object: &Value, rules: impl FnOnce(Cursor<'_>)) {
        if self.request.user.is_some() {
            self.warnings.extend(Cursor::warnings(object, self.kind.schema(), rules));
        }
    }
}

/// The warning on every answer about a deprecated kind, or a deprecated version of one.
pub(crate) fn deprecation(kind: &Kind) -> Option<String> {
    match kind.as_custom() {
        Some(custom) => custom.deprecation(),
        None if kind.name == "endpoints" => {
            Some("v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice".to_owned())
        }
        None => None,
    }
}

/// The warning for a delete of one object, or of a collection.
pub(crate) fn deletion_warning(request: &Request) -> Option<String> {
    let Action::Delete(options) = &request.write.action else { return None };
    let warning = "child pods are preserved by default when jobs are deleted; set propagationPolicy=Background to \
                   remove them or set propagationPolicy=Orphan to suppress this warning";
    let has_policy = options.propagation_policy.is_some() || options.orphan_dependents.is_some();
    (request.kind.name == "jobs.batch" && !has_policy).then(|| warning.to_owned())
}

fn of_object(kind: &Kind, object: Cursor, old: Option<Cursor>) {
    match &*kind.name {
        _ if kind.as_custom().is_some() => custom::finalizers(object, old),
        "customresourcedefinitions.apiextensions.k8s.io" => custom::formats(object, old),
        "csistoragecapacities.storage.k8s.io" => scheduling::topology_selector(object.at("nodeTopology")),
        "endpoints" => network::endpoints(object),
        "endpointslices.discovery.k8s.io" => network::endpoint_slice(object, old.is_none()),
        "ingresses.networking.k8s.io" if old.is_none() => network::ingress(object),
        "networkpolicies.networking.k8s.io" => network::policy(object),
        "nodes" => node(object.at("spec")),
        "persistentvolumeclaims" => volumes::claim(object),
        "persistentvolumes" => volumes::persistent_volume(object),
        "runtimeclasses.node.k8s.io" => scheduling::runtime_class(object),
        "secrets" => secret::key_pair(object),
        "serviceaccounts" => service_account(object, old),
        "services" => network::service(object),
        "storageclasses.storage.k8s.io" => scheduling::storage_class(object),
        name => workloads::any(name, object, old),
    }
}

fn annotation<'a>(object: Cursor<'a>, key: &'a str) -> Cursor<'a> {
    object.at("metadata").at("annotations").at(key)
}

fn duplicate_owners(object: Cursor) {
    let mut seen = HashSet::new();
    let repeats = object.at("metadata").at("ownerReferences").items().filter(|owner| !seen.insert(owner.value()));
    let uids = Vec::from_iter(repeats.map(|owner| owner.at("uid").str()));
    if !uids.is_empty() {
        object.warn(format_args!(
            ".metadata.ownerReferences contains duplicate entries; API server dedups owner references in 1.20+, and \
             may reject such requests as early as 1.24; please fix your requests; duplicate UID(s) observed: {}",
            uids.join(", ")
        ));
    }
}

fn node(spec: Cursor) {
    spec.at("configSource").warn_if_set("the feature is removed");
    spec.at("externalID").warn_if_set("this field is deprecated, and is unused by Kubernetes");
    spec.at("podCIDRs").items().for_each(network::cidr);
}

fn service_account(account: Cursor, old: Option<Cursor>) {
    const KEY: &str = "kubernetes.io/enforce-mountable-secrets";
    if !old.is_some_and(|old| annotation(old, KEY).is_set()) {
        annotation(account, KEY)
            .warn_if_set("deprecated in v1.32+; prefer separate namespaces to isolate access to mounted secrets");
    }
}
