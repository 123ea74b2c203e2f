//! Takes out of an object what the cluster has filled in, and another cluster would fill in differently.
//!
//! Some fields may be either: a node port is allocated, unless the user has pinned it. [`Written`] tells which.

use kicksled_model::json::items;
use kicksled_model::well_known::{
    BOUND_BY_CONTROLLER, CLAIM_PROTECTION, CONTROLLER_MANAGER, JOB_LABELS, LAST_APPLIED, STANDARD_CLASS,
    STANDARD_CLASS_OFFERED, TOKEN_VOLUME_PREFIX, VOLUME_PROTECTION, default_tolerations,
};
use serde_json::Value;

use crate::TOKEN_CONTROLLER;

const SERVER_ANNOTATIONS: [&str; 9] = [
    STANDARD_CLASS_OFFERED,
    BOUND_BY_CONTROLLER,
    "pv.kubernetes.io/bind-completed",
    "volume.kubernetes.io/storage-provisioner",
    LAST_APPLIED,
    "kicksled/manifest-digest",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "kubernetes.io/service-account.uid",
];

/// Returns a warning if something that the user wrote had to go too.
pub(super) fn strip(kind: &str, object: &mut Value) -> Option<String> {
    let written = Written::of(object, "spec");
    let was_matched = !object["metadata"]["annotations"][BOUND_BY_CONTROLLER].is_null();
    if kind == "Secret" && object["type"] == "kubernetes.io/service-account-token" {
        strip_token(object);
    }
    remove(object, &["status"]);
    retain_fields(object, "metadata", |name| {
        ["name", "namespace", "labels", "annotations", "finalizers"].contains(&name)
    });
    let metadata = &mut object["metadata"];
    retain_fields(metadata, "annotations", |name| !SERVER_ANNOTATIONS.contains(&name));
    retain_items(metadata, "finalizers", |name| name != CLAIM_PROTECTION && name != VOLUME_PROTECTION);

    match (kind, object.get_mut("spec")) {
        ("Service", Some(spec)) => return strip_service(spec, &written),
        ("Pod", Some(spec)) => strip_pod(spec, &written),
        ("Job", Some(spec)) if spec["manualSelector"] != true => {
            let is_own = |name: &str| JOB_LABELS.iter().all(|(generated, _)| name != *generated);
            remove(spec, &["selector"]);
            retain_fields(&mut spec["template"]["metadata"], "labels", is_own);
            retain_fields(&mut object["metadata"], "labels", is_own);
        }
        ("StatefulSet", Some(spec)) => {
            items_mut(spec, "volumeClaimTemplates").for_each(|claim| remove(claim, &["status"]));
        }
        // Another cluster has a default class of its own, and makes the volume anew.
        ("PersistentVolumeClaim", Some(spec)) => {
            if was_matched {
                remove(spec, &["volumeName"]);
            }
            if spec["storageClassName"] == STANDARD_CLASS && !written.has("storageClassName") {
                remove(spec, &["storageClassName"]);
            }
        }
        ("PersistentVolume", Some(spec)) => {
            retain_fields(spec, "claimRef", |name| !["uid", "resourceVersion"].contains(&name));
        }
        ("CertificateSigningRequest", Some(spec)) => remove(spec, &["username", "groups", "uid", "extra"]),
        ("Namespace", _) => {
            remove(object, &["spec"]);
            retain_fields(&mut object["metadata"], "labels", |name| name != "kubernetes.io/metadata.name");
        }
        _ => {}
    }
    None
}

fn strip_service(spec: &mut Value, written: &Written) -> Option<String> {
    for name in ["healthCheckNodePort", "ipFamilies", "ipFamilyPolicy"] {
        if !written.has(name) {
            remove(spec, &[name]);
        }
    }
    for port in items_mut(spec, "ports").filter(|port| !written.has_node_port(port)) {
        remove(port, &["nodePort"]);
    }
    remove(spec, &["clusterIPs"]);
    let address = spec["clusterIP"].as_str().filter(|address| *address != "None")?;
    let warning = format!("is exported without its clusterIP, {address}, since each cluster has a range of its own");
    remove(spec, &["clusterIP"]);
    (written.has("clusterIP") || written.has("clusterIPs")).then_some(warning)
}

/// Undoes admission and scheduling. Ephemeral containers go too, since no Pod can be created with them.
fn strip_pod(spec: &mut Value, written: &Written) {
    remove(spec, &["priority", "preemptionPolicy", "serviceAccount", "overhead", "ephemeralContainers"]);
    if !written.has("nodeName") {
        remove(spec, &["nodeName"]);
    }
    if spec["serviceAccountName"] == "default" {
        remove(spec, &["serviceAccountName"]);
    }
    for field in ["affinity", "topologySpreadConstraints"] {
        spec.get_mut(field).into_iter().for_each(unresolve_label_keys);
    }
    let defaults = default_tolerations();
    retain_items(spec, "tolerations", |toleration| !defaults.contains(toleration));

    let is_own = |volume: &Value| volume["name"].as_str().is_none_or(|name| !name.starts_with(TOKEN_VOLUME_PREFIX));
    retain_items(spec, "volumes", is_own);
    for list in ["initContainers", "containers"] {
        items_mut(spec, list).for_each(|container| retain_items(container, "volumeMounts", is_own));
    }
}

/// Another cluster fills the Secret in with a token of its own. The keys that a user wrote stay.
fn strip_token(secret: &mut Value) {
    let written = ["data", "stringData"].map(|section| Written::of(secret, section));
    let is_filled_in = |name: &str| ["token", "ca.crt", "namespace"].contains(&name);
    retain_fields(secret, "data", |name| !is_filled_in(name) || written.iter().any(|it| it.has(name)));
}

/// Each key that a term matches by has become a requirement of its selector, and a new Pod may not have both.
fn unresolve_label_keys(tree: &mut Value) {
    let keys = ["matchLabelKeys", "mismatchLabelKeys"].iter().flat_map(|field| items(&tree[field]));
    let keys = Vec::from_iter(keys.cloned());
    if let Some(selector) = tree.get_mut("labelSelector") {
        return retain_items(selector, "matchExpressions", |requirement| !keys.contains(&requirement["key"]));
    }
    match tree {
        Value::Array(items) => items.iter_mut().for_each(unresolve_label_keys),
        Value::Object(fields) => fields.values_mut().for_each(unresolve_label_keys),
        _ => {}
    }
}

/// The two records of what users have put in an object's spec. Either may be missing.
struct Written {
    /// Each manager's fields.
    managed: Vec<Value>,
    last_applied: Value,
}

impl Written {
    fn of(object: &Value, section: &str) -> Self {
        let metadata = &object["metadata"];
        let is_own = |manager: &Value| manager == CONTROLLER_MANAGER || manager == TOKEN_CONTROLLER;
        let managers = items(&metadata["managedFields"])
            .filter(|manager| manager["subresource"].is_null() && !is_own(&manager["manager"]));
        let applied = metadata["annotations"][LAST_APPLIED].as_str().and_then(|text| text.parse::<Value>().ok());
        Self {
            managed: managers.map(|manager| manager["fieldsV1"][format!("f:{section}")].clone()).collect(),
            last_applied: applied.map_or(Value::Null, |applied| applied[section].clone()),
        }
    }

    fn has(&self, name: &str) -> bool {
        let is_applied = !self.last_applied[name].is_null() && self.last_applied[name] != "";
        is_applied || self.managed.iter().any(|fields| !fields[format!("f:{name}")].is_null())
    }

    fn has_node_port(&self, port: &Value) -> bool {
        let key = format!(r#"k:{{"port":{},"protocol":{}}}"#, port["port"], port["protocol"]);
        self.managed.iter().any(|fields| !fields["f:ports"][&key]["f:nodePort"].is_null())
            || items(&self.last_applied["ports"]).any(|applied| applied["nodePort"] == port["nodePort"])
    }
}

fn remove(parent: &mut Value, names: &[&str]) {
    if let Some(fields) = parent.as_object_mut() {
        fields.retain(|name, _| !names.contains(&&**name));
    }
}

/// Filters a map, which goes too if that leaves it empty.
fn retain_fields(parent: &mut Value, map: &str, keep: impl Fn(&str) -> bool) {
    let Some(Value::Object(fields)) = parent.get_mut(map) else { return };
    fields.retain(|name, _| keep(name));
    if fields.is_empty() {
        remove(parent, &[map]);
    }
}

/// Filters a list, which goes too if that leaves it empty.
fn retain_items(parent: &mut Value, list: &str, keep: impl Fn(&Value) -> bool) {
    let Some(Value::Array(items)) = parent.get_mut(list) else { return };
    items.retain(keep);
    if items.is_empty() {
        remove(parent, &[list]);
    }
}

fn items_mut<'a>(parent: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    parent.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
}
