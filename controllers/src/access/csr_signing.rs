//! Issues a client certificate for each approved CertificateSigningRequest that asks for one.
//!
//! A request gets one verdict, which is a certificate or the condition `Failed`, and is never looked at again.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::{SignedDuration, Timestamp};
use kicksled_apiserver::Credentials;
use kicksled_model::json::items;
use kicksled_model::time;
use kicksled_store::Key;
use serde_json::{Value, json};

use crate::machinery::writes::update_status;
use crate::{Controller, Plan, Snapshot, Watches};

const REQUESTS: &str = "certificatesigningrequests.certificates.k8s.io";
const SIGNER: &str = "kubernetes.io/kube-apiserver-client";
const USAGES: [&str; 3] = ["client auth", "digital signature", "key encipherment"];

const MAX_SECONDS: i64 = 365 * 24 * 60 * 60;

/// A certificate is valid from a little before it is made, for the sake of slow clocks.
const BACKDATING: SignedDuration = SignedDuration::from_mins(5);

/// Holds the authority's key. Real signatures are random, so the simulation has a signer of its own.
pub trait Signer: Send + Sync {
    /// Answers a PEM request with a PEM certificate that is valid from the first time until the second.
    fn sign(&self, request: &[u8], validity: [Timestamp; 2]) -> Result<String, String>;
}

impl Signer for Credentials {
    fn sign(&self, request: &[u8], validity: [Timestamp; 2]) -> Result<String, String> {
        self.issue_client_certificate(request, validity).map_err(|error| error.to_string())
    }
}

/// Gives the same certificate each time, so that one seed gives one log.
pub(crate) struct FixedSigner;

impl Signer for FixedSigner {
    fn sign(&self, _: &[u8], _: [Timestamp; 2]) -> Result<String, String> {
        Ok("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n".to_owned())
    }
}

pub(crate) struct CsrSigning(pub Arc<dyn Signer>);

impl Controller for CsrSigning {
    fn name(&self) -> &'static str {
        "csrsigning"
    }

    fn watches(&self) -> Watches {
        Watches::of(REQUESTS)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(entry) = cluster.get(key) else { return Plan::nothing() };
        let request: Value = entry.value.view();
        if !is_waiting(&request) {
            return Plan::nothing();
        }
        Plan::of(update_status(entry, |status| match self.issue(&request["spec"], now) {
            Ok(certificate) => status["certificate"] = STANDARD.encode(certificate).into(),
            Err(why) => {
                let failed = json!({
                    "type": "Failed", "status": "True", "reason": "SignerValidationFailure", "message": why,
                    "lastUpdateTime": time::seconds(now), "lastTransitionTime": time::seconds(now),
                });
                status["conditions"] = items(&status["conditions"]).cloned().chain([failed]).collect();
            }
        }))
    }
}

impl CsrSigning {
    fn issue(&self, spec: &Value, now: Timestamp) -> Result<String, String> {
        let usages = items(&spec["usages"]).as_slice();
        if let Some(usage) = usages.iter().find(|usage| !USAGES.iter().any(|allowed| usage == allowed)) {
            return Err(format!("a client certificate cannot have the usage {usage}; choose from {USAGES:?}"));
        } else if !usages.contains(&"client auth".into()) {
            return Err(r#"spec.usages must include "client auth""#.to_owned());
        }
        let request = STANDARD.decode(spec["request"].as_str().unwrap_or_default());
        let request = request.map_err(|error| format!("spec.request is not base64: {error}"))?;
        let seconds = spec["expirationSeconds"].as_i64().unwrap_or(MAX_SECONDS).clamp(0, MAX_SECONDS);
        let validity = [now - BACKDATING, now + SignedDuration::from_secs(seconds)];
        self.0.sign(&request, validity)
    }
}

fn is_waiting(request: &Value) -> bool {
    let status = &request["status"];
    let is = |wanted: &str| items(&status["conditions"]).any(|condition| condition["type"] == wanted);
    let has_verdict = is("Denied") || is("Failed") || !status["certificate"].is_null();
    request["spec"]["signerName"] == SIGNER && is("Approved") && !has_verdict
}
