//! What users have created, as manifests that another cluster would take.
//!
//! The store holds far more than anybody wrote. This module picks the objects that no cluster would make by itself,
//! and puts them in an order that applies in one pass; [`fields`] then takes out of each what this cluster filled in.
//! Defaults stay, since any cluster would choose the same.

mod fields;

use std::collections::BTreeSet;
use std::net::IpAddr;

use kicksled_model::Object;
use kicksled_model::api::{EndpointSlice, IPAddress, OwnerReference, Resource, ServiceCIDR};
use kicksled_model::json::items;
use kicksled_model::well_known::{
    BUILT_IN_RUNTIMES, FOLDER_PROVISIONER, PROCESS_RUNTIME, PROVISIONED_BY, ROOT_CA, STANDARD_CLASS,
};
use kicksled_store::{Entry, Key, Snapshot};
use serde_json::{Value, json};

use crate::registry::{EXPIRY_LEASE, NAMESPACES, SYSTEM_NAMESPACES};
use crate::{ApiError, Catalog, KUBERNETES_VERSION, Kind, StatusReason, default_roles};

/// What other objects refer to, and are refused or treated differently without.
const FIRST: [&str; 15] = [
    "Namespace",
    "CustomResourceDefinition",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "IngressClass",
    "ServiceAccount",
    "ClusterRole",
    "Role",
    "Secret",
    "ConfigMap",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "ServiceCIDR",
    "Service",
];

/// What could make a cluster refuse the objects that follow.
const LAST: [&str; 7] = [
    "LimitRange",
    "ResourceQuota",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

const SLICE_CONTROLLERS: [&str; 3] =
    [EndpointSlice::SWAP_MANAGER, "endpointslice-controller.k8s.io", "endpointslicemirroring-controller.k8s.io"];

#[derive(Default, serde::Serialize)]
pub(crate) struct Export {
    items: Vec<Value>,
    /// Where the manifests fall short of the objects, or will not work everywhere.
    warnings: Vec<String>,
    /// The built-in RuntimeClasses that the manifests name, and that Kubernetes needs an object for.
    #[serde(skip)]
    classes: BTreeSet<&'static str>,
}

/// One namespace and what is in it or, with an empty name, everything.
pub(crate) fn export(catalog: &Catalog, snapshot: &Snapshot<Object>, namespace: &str) -> Result<Export, ApiError> {
    if !namespace.is_empty() && snapshot.get(&Key::new(NAMESPACES, "", namespace)).is_none() {
        return Err(ApiError::new(StatusReason::NotFound, format!("there is no namespace {namespace:?}")));
    }
    let mut kinds: Vec<_> = catalog.stored_kinds().collect();
    kinds.sort_by_key(|kind| {
        let position_in = |list: &[&str]| list.iter().position(|name| *name == builtin_name(kind));
        (position_in(&LAST), position_in(&FIRST).unwrap_or(FIRST.len()))
    });

    let mut export = Export::default();
    for kind in kinds.iter().map(|kind| &**kind) {
        for entry in snapshot.under(&kind.prefix("")) {
            let own = if kind.collection() == NAMESPACES { entry.key.name() } else { entry.key.scope() };
            let is_closing = snapshot.get(&Key::new(NAMESPACES, "", own)).is_some_and(|it| it.value.is_deleting());
            let is_wanted = (namespace.is_empty() || own == namespace) && !is_closing && !entry.value.is_deleting();
            if !is_wanted {
                continue;
            }
            let warnings = match controller(catalog, snapshot, entry) {
                _ if is_built_in(kind, entry) => Vec::from_iter(lost_settings(kind, entry)),
                Some(owner) if is_workload(owner) => Vec::new(),
                Some(OwnerReference { kind, name, .. }) => {
                    vec![format!("is left out, for its controller to make: {kind} {name}")]
                }
                None => export.add(snapshot, kind, entry),
            };
            let name = [entry.key.scope(), entry.key.name()].join("/");
            let about = format!("{} {}", kind.resource.kind, name.trim_start_matches('/'));
            export.warnings.extend(warnings.iter().map(|text| format!("{about} {text}")));
        }
    }
    let class = |name| json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": "runc"});
    export.items.splice(..0, export.classes.iter().map(class));
    Ok(export)
}

impl Export {
    /// Returns the warnings about it.
    fn add(&mut self, snapshot: &Snapshot<Object>, kind: &Kind, entry: &Entry<Object>) -> Vec<String> {
        let mut manifest = tree(kind, entry);
        let has_ended = |condition: &Value| condition["type"] == "Complete" || condition["type"] == "Failed";
        let has_run = builtin_name(kind) == "Job" && items(&manifest["status"]["conditions"]).any(has_ended);
        let mut warnings = Vec::from_iter(fields::strip(builtin_name(kind), &mut manifest));
        if has_run {
            warnings.push("has ended here, and will run again wherever it is applied".to_owned());
        }
        if kind.as_custom().is_none()
            && let Some(address) = loopback_endpoint(&manifest)
        {
            warnings.push(format!("is exported as it is, but only kicksled accepts its loopback address, {address}"));
        }
        if builtin_name(kind) == "Pod"
            && let Some(name) = manifest["spec"]["serviceAccountName"].as_str()
            && snapshot.get(&Key::new("serviceaccounts", entry.key.scope(), name)).is_none()
        {
            warnings.push(format!("will be refused until its ServiceAccount, {name}, is made again"));
        }
        if let Some(class) = own_runtime_class(kind, &manifest)
            && snapshot.get(&Key::new("runtimeclasses.node.k8s.io", "", class)).is_none()
        {
            let advice = if class == PROCESS_RUNTIME {
                "remove that for any other cluster"
            } else {
                self.classes.insert(class);
                "the export defines it with the handler runc, so that Kubernetes runs the image"
            };
            warnings.push(format!("has runtimeClassName: {class}, which only kicksled knows; {advice}"));
        }
        if !is_unmodified_default(kind, entry.key.name(), &manifest) {
            self.items.push(manifest);
        }
        warnings
    }
}

/// A custom object stays in the version that it is stored in, so that no webhook is needed.
fn tree(kind: &Kind, entry: &Entry<Object>) -> Value {
    let mut tree: Value = entry.value.view();
    tree["apiVersion"] = entry.value.api_version().unwrap_or(&kind.api_version).into();
    tree["kind"] = kind.resource.kind.as_ref().into();
    tree
}

/// Empty for a custom kind, which may well be called Service or Job.
fn builtin_name(kind: &Kind) -> &str {
    if kind.as_custom().is_some() { "" } else { &kind.resource.kind }
}

/// Every cluster has these, so they are of interest only if somebody has added to them.
fn is_unmodified_default(kind: &Kind, name: &str, manifest: &Value) -> bool {
    let is_default = match builtin_name(kind) {
        "Namespace" => SYSTEM_NAMESPACES.contains(&name),
        "ServiceAccount" => name == "default",
        _ => false,
    };
    let has_only =
        |map: &Value, names: &[&str]| map.as_object().is_some_and(|map| map.keys().all(|it| names.contains(&&**it)));
    is_default
        && has_only(manifest, &["apiVersion", "kind", "metadata"])
        && has_only(&manifest["metadata"], &["name", "namespace"])
}

/// Another cluster has nodes of its own, so what was put on these cannot go along.
fn lost_settings(kind: &Kind, entry: &Entry<Object>) -> Option<String> {
    let node = (builtin_name(kind) == "Node").then(|| tree(kind, entry))?;
    let is_labelled = node["metadata"]["labels"].as_object()?.keys().any(|label| !label.contains("kubernetes.io/"));
    (is_labelled || !node["spec"]["taints"].is_null()).then(|| "is left out, with its labels and taints".to_owned())
}

/// Whether the cluster itself makes such an object.
fn is_built_in(kind: &Kind, entry: &Entry<Object>) -> bool {
    let (name, object) = (entry.key.name(), &entry.value);
    match builtin_name(kind) {
        "Service" | "Endpoints" | "EndpointSlice" if (entry.key.scope(), name) == ("default", "kubernetes") => true,
        "Endpoints" => object.label("endpoints.kubernetes.io/managed-by") == Some("endpoint-controller"),
        "EndpointSlice" => object.label(EndpointSlice::MANAGER_LABEL).is_some_and(|by| SLICE_CONTROLLERS.contains(&by)),
        "Event" => true,
        "Lease" => (entry.key.scope(), name) == EXPIRY_LEASE,
        "IPAddress" => IPAddress::read(object).is_for_service(),
        "ServiceCIDR" => name == ServiceCIDR::DEFAULT,
        "Role" | "ClusterRole" | "ClusterRoleBinding" => default_roles().any(|(key, _)| key == entry.key),
        "Node" => object.field(&["status", "nodeInfo", "kubeletVersion"]).as_deref() == Some(KUBERNETES_VERSION),
        "PriorityClass" => name.starts_with("system-"),
        "ConfigMap" => {
            name == ROOT_CA || (entry.key.scope(), name) == ("kube-system", "extension-apiserver-authentication")
        }
        "StorageClass" => name == STANDARD_CLASS && is_folder(object.field(&["provisioner"])),
        "PersistentVolume" => is_folder(object.field(&["metadata", "annotations", PROVISIONED_BY])),
        _ => false,
    }
}

fn is_folder(provisioner: Option<String>) -> bool {
    provisioner.as_deref() == Some(FOLDER_PROVISIONER)
}

/// Its controller, if that is there to make it again.
fn controller<'a>(
    catalog: &Catalog,
    snapshot: &Snapshot<Object>,
    entry: &'a Entry<Object>,
) -> Option<&'a OwnerReference> {
    entry.value.owners().iter().filter(|owner| owner.controller).find(|owner| {
        let key = catalog.by_type(&owner.api_version, &owner.kind).map(|kind| kind.key(entry.key.scope(), &owner.name));
        key.and_then(|key| snapshot.get(&key)).is_some_and(|found| found.value.uid() == owner.uid)
    })
}

/// Whether any cluster is known to run its controller.
fn is_workload(owner: &OwnerReference) -> bool {
    matches!(&*owner.api_version, "apps/v1" | "batch/v1") || &*owner.kind == "ReplicationController"
}

/// The class of a Pod or of a workload's Pods, if it is one of kicksled's. It stays in the manifest, since without it
/// another kicksled would run an image that was never meant to run.
fn own_runtime_class(kind: &Kind, manifest: &Value) -> Option<&'static str> {
    let spec = match builtin_name(kind) {
        "" => return None,
        "Pod" => &manifest["spec"],
        "PodTemplate" => &manifest["template"]["spec"],
        "CronJob" => &manifest["spec"]["jobTemplate"]["spec"]["template"]["spec"],
        _ => &manifest["spec"]["template"]["spec"],
    };
    BUILT_IN_RUNTIMES.into_iter().find(|class| spec["runtimeClassName"] == *class)
}

fn loopback_endpoint(manifest: &Value) -> Option<IpAddr> {
    let in_subsets = items(&manifest["subsets"])
        .flat_map(|subset| items(&subset["addresses"]).chain(items(&subset["notReadyAddresses"])))
        .map(|address| &address["ip"]);
    let in_slice = items(&manifest["endpoints"]).flat_map(|endpoint| items(&endpoint["addresses"]));
    let mut addresses = in_subsets.chain(in_slice).filter_map(|address| address.as_str()?.parse::<IpAddr>().ok());
    addresses.find(|address| address.to_canonical().is_loopback())
}
