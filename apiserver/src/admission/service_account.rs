//! Gives a Pod its ServiceAccount, with that account's token and image pull secrets.

use fastrand::Rng;
use kicksled_model::json::{items, text};
use kicksled_model::well_known::{MOUNTED_TOKEN_SECONDS, ROOT_CA, TOKEN_PATH, TOKEN_VOLUME_PREFIX};
use kicksled_store::Key;
use serde_json::{Value, json};

use super::fields::{add_once, set_if_absent};
use super::{Attributes, Context, Operation, Plugin, Stop};
use crate::kinds::generate_name;

pub(super) struct ServiceAccount;

impl Plugin for ServiceAccount {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.is(Operation::Create, "pods")
    }

    fn mutate(&self, request: &Attributes<'_>, pod: &mut Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        if !pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_null() {
            return Ok(());
        }
        set_if_absent(&mut pod["spec"]["serviceAccountName"], "default".into());
        let (namespace, name) = (request.key.scope(), text(&pod["spec"]["serviceAccountName"]));
        let account: Value = match cx.get(&Key::new("serviceaccounts", namespace, name)) {
            Some(account) => account.value.view(),
            // A new namespace is usable before its default account has been created.
            None if name == "default" => Value::Null,
            None => {
                let why = format!("serviceaccount {name:?} not found in namespace {namespace}; create it first");
                return Err(request.forbid(pod, &why));
            }
        };
        let (spec, mounts) = (&mut pod["spec"], "automountServiceAccountToken");
        set_if_absent(&mut spec["imagePullSecrets"], account["imagePullSecrets"].clone());
        if spec[mounts].as_bool().or(account[mounts].as_bool()).unwrap_or(true) {
            mount_token(spec, cx.random);
        }
        Ok(())
    }
}

fn mount_token(spec: &mut Value, random: &mut Rng) {
    let is_token = |name: &&str| name.starts_with(TOKEN_VOLUME_PREFIX);
    let existing =
        items(&spec["volumes"]).filter_map(|volume| volume["name"].as_str()).find(is_token).map(str::to_owned);
    let name = existing.clone().unwrap_or_else(|| generate_name(TOKEN_VOLUME_PREFIX, random));
    let mut is_needed = false;
    for list in ["initContainers", "containers"] {
        for container in spec[list].as_array_mut().into_iter().flatten() {
            if items(&container["volumeMounts"]).all(|mount| mount["mountPath"] != TOKEN_PATH) {
                let mount = json!({"name": name, "mountPath": TOKEN_PATH, "readOnly": true});
                add_once(&mut container["volumeMounts"], mount);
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
        add_once(&mut spec["volumes"], json!({"name": name, "projected": {"defaultMode": 0o644, "sources": sources}}));
    }
}
