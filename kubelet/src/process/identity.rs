//! A process's credentials, which are its Pod's ServiceAccount's and nobody else's.
//!
//! Client libraries look for them under `/var/run/secrets`, where a process of the host cannot be given anything. But
//! most programs try `KUBECONFIG` too. So besides the usual files, a Pod gets a kubeconfig that says the same.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use crate::context::Context;

/// As JSON, which is YAML too. Go's clients follow the token's file as it is replaced; others read only the token.
pub(super) fn kubeconfig(context: &Context, namespace: &str, token: &str, file: &Path) -> String {
    let authority = BASE64_STANDARD.encode(&context.credentials.authority_certificate);
    let cluster =
        json!({"server": format!("https://{}", context.api_address), "certificate-authority-data": authority});
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "pod",
        "clusters": [{"name": "kicksled", "cluster": cluster}],
        "users": [{"name": "pod", "user": {"token": token, "tokenFile": file.to_string_lossy()}}],
        "contexts": [{"name": "pod", "context": {"cluster": "kicksled", "user": "pod", "namespace": namespace}}],
    });
    format!("{config:#}\n")
}
