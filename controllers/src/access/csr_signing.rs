//! Issues a client certificate for each approved CertificateSigningRequest that asks for one.
//!
//! A request gets one result, which is a certificate or the condition `Failed`, and is never looked at again.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kicksled_apiserver::Credentials;
use kicksled_model::api::{ByteString, CertificateSigningRequest, CertificateSigningRequestSpec, Lookup};
use kicksled_store::Key;

use crate::framework::writes::edit_status;
use crate::{Controller, Plan, Snapshot, Watches};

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
        Watches::of(CertificateSigningRequest::COLLECTION)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(request) = cluster.read::<CertificateSigningRequest>(key).filter(|request| is_waiting(request)) else {
            return Plan::nothing();
        };
        Plan::of(edit_status(request.entry, |it: &mut CertificateSigningRequest| match self.issue(&it.spec, now) {
            Ok(certificate) => it.status.certificate = ByteString(certificate.into()),
            Err(why) => {
                let failed = it.status.conditions.set("Failed", true, Some(("SignerValidationFailure", &why)), now);
                failed.last_update_time = Some(now);
            }
        }))
    }
}

impl CsrSigning {
    fn issue(&self, spec: &CertificateSigningRequestSpec, now: Timestamp) -> Result<String, String> {
        if let Some(usage) = spec.usages.iter().find(|usage| !USAGES.contains(&usage.as_str())) {
            return Err(format!("a client certificate cannot have the usage {usage:?}; choose from {USAGES:?}"));
        } else if !spec.usages.contains(&"client auth".into()) {
            return Err(r#"spec.usages must include "client auth""#.to_owned());
        }
        let seconds = spec.expiration_seconds.map_or(MAX_SECONDS, i64::from).clamp(0, MAX_SECONDS);
        self.0.sign(&spec.request.0, [now - BACKDATING, now + SignedDuration::from_secs(seconds)])
    }
}

fn is_waiting(CertificateSigningRequest { spec, status, .. }: &CertificateSigningRequest) -> bool {
    let is = |r#type| status.conditions.get(r#type).is_some();
    spec.signer_name == SIGNER && is("Approved") && !is("Denied") && !is("Failed") && status.certificate.0.is_empty()
}
