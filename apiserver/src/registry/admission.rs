//! What the cluster adds to an object on its way in, from other objects: a Pod's service account, priority and
//! runtime, a claim's default class. A kind's own rules cannot do this, since they see nothing but the object.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kicksled_model::Object;
use kicksled_model::Quantity;
use kicksled_model::json::items;
use kicksled_model::well_known::{
    CLAIM_PROTECTION, FOLDER_PROVISIONER, MOUNTED_TOKEN_SECONDS, PROCESS_RUNTIME, ROOT_CA, STANDARD_CLASS,
    STORAGE_CLASSES, TOKEN_PATH, TOKEN_VOLUME_PREFIX, VOLUME_PROTECTION, default_tolerations,
};
use kicksled_store::{Key, Prefix, Snapshot};
use serde_json::{Value, json};

use super::{Attempt, meta};
use crate::{ApiError, credentials};

const PRIORITY_CLASSES: &str = "priorityclasses.scheduling.k8s.io";

impl Attempt<'_> {
    pub(super) fn admit(&mut self, new: &mut Value, old: Option<&Value>) -> Result<(), ApiError> {
        let admitted = match (self.kind.collection(), old) {
            ("pods", None) => {
                tolerate_lost_nodes(&mut new["spec"]);
                self.give_service_account(new)
                    .and_then(|()| self.give_priority(&mut new["spec"]))
                    .and_then(|()| self.give_runtime(&mut new["spec"]))
            }
            ("pods", Some(old)) => {
                tolerate_lost_nodes(&mut new["spec"]);
                for field in ["priority", "preemptionPolicy"] {
                    set_if_absent(&mut new["spec"][field], old["spec"][field].clone());
                }
                Ok(())
            }
            ("persistentvolumeclaims", Some(old)) => self.check_expansion(new, old),
            ("certificatesigningrequests.certificates.k8s.io", None) if asks_for_masters(&new["spec"]) => {
                Err("a certificate for system:masters could never be revoked; bind cluster-admin instead".to_owned())
            }
            (PRIORITY_CLASSES, _) => self.check_one_default_priority(new),
            (collection, None) => {
                self.complete(collection, new);
                Ok(())
            }
            _ => Ok(()),
        };
        admitted.map_err(|why| ApiError::forbidden(self.kind, meta(new, "name"), &why))
    }

    fn complete(&self, collection: &str, new: &mut Value) {
        match collection {
            "persistentvolumeclaims" => {
                add_once(&mut new["metadata"]["finalizers"], CLAIM_PROTECTION.into());
                if new["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].is_null() {
                    let class = default_storage_class(self.snapshot).into();
                    set_if_absent(&mut new["spec"]["storageClassName"], class);
                }
            }
            "persistentvolumes" => add_once(&mut new["metadata"]["finalizers"], VOLUME_PROTECTION.into()),
            "ingresses.networking.k8s.io"
                if new["metadata"]["annotations"]["kubernetes.io/ingress.class"].is_null() =>
            {
                let class = newest(defaults(self.snapshot, "ingressclasses.networking.k8s.io", "ingressclass")).into();
                set_if_absent(&mut new["spec"]["ingressClassName"], class);
            }
            // Whoever approves it must be able to trust who asked.
            "certificatesigningrequests.certificates.k8s.io" => {
                let (spec, user) = (&mut new["spec"], self.request.user.as_ref());
                (spec["username"], spec["groups"]) =
                    (json!(user.map(|user| &user.name)), json!(user.map(|user| &user.groups)));
                (spec["uid"], spec["extra"]) = (json!(user.map(|user| &user.uid)), json!(user.map(|user| &user.extra)));
            }
            _ => {}
        }
    }

    /// A namespace's default account is taken to be there, so a new namespace is usable before it has been made.
    fn give_service_account(&mut self, pod: &mut Value) -> Result<(), String> {
        let is_mirror = !pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_null();
        if is_mirror || !self.registry.gives_service_accounts {
            return Ok(());
        }
        let (namespace, spec) = (self.key().scope(), &mut pod["spec"]);
        set_if_absent(&mut spec["serviceAccountName"], "default".into());
        let name = spec["serviceAccountName"].as_str().unwrap_or_default();
        let account: Value = match self.snapshot.get(&Key::new("serviceaccounts", namespace, name)) {
            Some(account) => account.value.view(),
            None if name == "default" => Value::Null,
            None => return Err(format!("serviceaccount {name:?} not found in namespace {namespace}; create it first")),
        };
        set_if_absent(&mut spec["imagePullSecrets"], account["imagePullSecrets"].clone());
        let mounts = "automountServiceAccountToken";
        if spec[mounts].as_bool().or(account[mounts].as_bool()).unwrap_or(true) {
            self.mount_token(spec);
        }
        Ok(())
    }

    fn mount_token(&mut self, spec: &mut Value) {
        let is_token = |name: &&str| name.starts_with(TOKEN_VOLUME_PREFIX);
        let existing =
            items(&spec["volumes"]).filter_map(|volume| volume["name"].as_str()).find(is_token).map(str::to_owned);
        let name = existing.clone().unwrap_or_else(|| self.generate_name(TOKEN_VOLUME_PREFIX));
        let mut is_needed = false;
        for list in ["initContainers", "containers"] {
            for container in spec[list].as_array_mut().into_iter().flatten() {
                if items(&container["volumeMounts"]).all(|mount| mount["mountPath"] != TOKEN_PATH) {
                    add_once(
                        &mut container["volumeMounts"],
                        json!({"name": name, "mountPath": TOKEN_PATH, "readOnly": true}),
                    );
                    is_needed = true;
                }
            }
        }
        if is_needed && existing.is_none() {
            let namespace =
                json!({"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}});
            let sources = json!([
                {"serviceAccountToken": {"path": "token", "expirationSeconds": MOUNTED_TOKEN_SECONDS}},
                {"configMap": {"name": ROOT_CA, "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
                {"downwardAPI": {"items": [namespace]}},
            ]);
            add_once(
                &mut spec["volumes"],
                json!({"name": name, "projected": {"defaultMode": 0o644, "sources": sources}}),
            );
        }
    }

    fn give_priority(&self, spec: &mut Value) -> Result<(), String> {
        let class = match spec["priorityClassName"].as_str() {
            Some(name) => match self.snapshot.get(&Key::new(PRIORITY_CLASSES, "", name)) {
                Some(class) => class.value.view(),
                None => return Err(format!("no PriorityClass with name {name} was found")),
            },
            None => self.default_priorities().min_by_key(|class| class["value"].as_i64()).unwrap_or_default(),
        };
        spec["priorityClassName"] = class["metadata"]["name"].clone();
        let priority = json!(class["value"].as_i64().unwrap_or(0));
        let policy = json!(class["preemptionPolicy"].as_str().unwrap_or("PreemptLowerPriority"));
        for (field, value) in [("priority", priority), ("preemptionPolicy", policy)] {
            set_if_absent(&mut spec[field], value.clone());
            if spec[field] != value {
                return Err(format!("spec.{field} follows from the Pod's PriorityClass, and is {value}; leave it out"));
            }
        }
        Ok(())
    }

    /// A RuntimeClass says what its Pods cost beyond their containers, and which nodes can run them.
    fn give_runtime(&self, spec: &mut Value) -> Result<(), String> {
        let class: Value = match spec["runtimeClassName"].as_str() {
            Some(name) => match self.snapshot.get(&Key::new("runtimeclasses.node.k8s.io", "", name)) {
                Some(class) => class.value.view(),
                None if name == PROCESS_RUNTIME => Value::Null,
                None => return Err(format!("RuntimeClass {name:?} not found; create it first")),
            },
            None => Value::Null,
        };
        let overhead = &class["overhead"]["podFixed"];
        set_if_absent(&mut spec["overhead"], overhead.clone());
        if spec["overhead"] != *overhead {
            return Err("spec.overhead follows from the Pod's RuntimeClass; leave it out".to_owned());
        }
        for (label, value) in class["scheduling"]["nodeSelector"].as_object().into_iter().flatten() {
            set_if_absent(&mut spec["nodeSelector"][label], value.clone());
            if spec["nodeSelector"][label] != *value {
                return Err(format!("spec.nodeSelector[{label}] conflicts with the RuntimeClass's, which is {value}"));
            }
        }
        for toleration in items(&class["scheduling"]["tolerations"]) {
            add_once(&mut spec["tolerations"], toleration.clone());
        }
        Ok(())
    }

    fn check_expansion(&self, new: &Value, old: &Value) -> Result<(), String> {
        let size = |claim: &Value| claim["spec"]["resources"]["requests"]["storage"].as_str()?.parse::<Quantity>().ok();
        let class = old["spec"]["storageClassName"].as_str().unwrap_or_default();
        let class = self.snapshot.get(&Key::new(STORAGE_CLASSES, "", class));
        let may_grow = class.is_some_and(|class| class.value.view::<Value>()["allowVolumeExpansion"] == true);
        if old["status"]["phase"] == "Bound" && size(new) > size(old) && !may_grow {
            return Err("a claim can grow only if its StorageClass has allowVolumeExpansion".to_owned());
        }
        Ok(())
    }

    fn check_one_default_priority(&self, new: &Value) -> Result<(), String> {
        match self
            .default_priorities()
            .find(|other| new["globalDefault"] == true && meta(other, "name") != meta(new, "name"))
        {
            Some(other) => {
                Err(format!("PriorityClass {} is the default already, and there can be only one", meta(&other, "name")))
            }
            None => Ok(()),
        }
    }

    fn default_priorities(&self) -> impl Iterator<Item = Value> {
        all(self.snapshot, PRIORITY_CLASSES).filter(|class| class["globalDefault"] == true)
    }
}

fn asks_for_masters(spec: &Value) -> bool {
    let user = || credentials::requested_user(&BASE64_STANDARD.decode(spec["request"].as_str()?).ok()?);
    spec["signerName"] == "kubernetes.io/kube-apiserver-client" && user().is_some_and(|user| user.is_master())
}

/// The built-in class gives way to any other default, even an older one.
pub fn default_storage_class(snapshot: &Snapshot<Object>) -> Option<String> {
    let (built_in, others) = defaults(snapshot, STORAGE_CLASSES, "storageclass")
        .into_iter()
        .partition(|class| meta(class, "name") == STANDARD_CLASS && class["provisioner"] == FOLDER_PROVISIONER);
    newest(others).or(newest(built_in))
}

/// The classes that are marked as the default.
fn defaults(snapshot: &Snapshot<Object>, collection: &str, singular: &str) -> Vec<Value> {
    let marks = ["", ".beta"].map(|stage| format!("{singular}{stage}.kubernetes.io/is-default-class"));
    let is_marked = |class: &Value| marks.iter().any(|mark| class["metadata"]["annotations"][mark] == "true");
    all(snapshot, collection).filter(is_marked).collect()
}

fn newest(classes: Vec<Value>) -> Option<String> {
    let newest = classes.iter().min_by(|a, b| meta(b, "creationTimestamp").cmp(meta(a, "creationTimestamp")));
    newest.map(|class| meta(class, "name").to_owned())
}

fn all(snapshot: &Snapshot<Object>, collection: &str) -> impl Iterator<Item = Value> {
    snapshot.under(&Prefix::collection(collection)).map(|entry| entry.value.view())
}

/// A Pod that has a toleration of its own for such a taint keeps that.
fn tolerate_lost_nodes(spec: &mut Value) {
    for default in default_tolerations() {
        let covers = |given: &Value| ["key", "effect"].iter().all(|it| given[it].is_null() || given[it] == default[it]);
        if !items(&spec["tolerations"]).any(covers) {
            add_once(&mut spec["tolerations"], default);
        }
    }
}

fn set_if_absent(field: &mut Value, value: Value) {
    if field.is_null() {
        *field = value;
    }
}

fn add_once(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) if items.contains(&item) => {}
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}
