//! What a Pod is given on its way in: tolerations, a ServiceAccount with its token, a priority and a runtime.

use kicksled_model::json::items;
use kicksled_model::well_known::{
    MOUNTED_TOKEN_SECONDS, PROCESS_RUNTIME, ROOT_CA, TOKEN_PATH, TOKEN_VOLUME_PREFIX, default_tolerations,
};
use kicksled_store::Key;
use serde_json::{Value, json};

use super::{PRIORITY_CLASSES, add_once, set_if_absent};
use crate::registry::Attempt;

impl Attempt<'_> {
    /// The error says why the Pod is forbidden.
    pub(super) fn admit_pod(&mut self, new: &mut Value, old: Option<&Value>) -> Result<(), String> {
        tolerate_lost_nodes(&mut new["spec"]);
        if let Some(old) = old {
            for field in ["priority", "preemptionPolicy"] {
                set_if_absent(&mut new["spec"][field], old["spec"][field].clone());
            }
            return Ok(());
        }
        self.give_service_account(new)?;
        self.give_priority(&mut new["spec"])?;
        self.give_runtime(&mut new["spec"])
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
