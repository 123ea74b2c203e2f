//! Issues a client certificate for each approved CertificateSigningRequest that asks for one.
//!
//! A request gets one result, which is a certificate or the condition `Failed`, and is never looked at again.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kicksled_model::api::{ByteString, CertificateSigningRequest, CertificateSigningRequestSpec, Lookup};
use kicksled_store::Key;

use super::Signer;
use crate::framework::writes::edit_status;
use crate::{Controller, Plan, Snapshot, Watches};

const SIGNER: &str = "kubernetes.io/kube-apiserver-client";
const USAGES: [&str; 3] = ["client auth", "digital signature", "key encipherment"];

const MAX_SECONDS: i64 = 365 * 24 * 60 * 60;

/// A certificate is valid from a little before it is made, for the sake of slow clocks.
const BACKDATING: SignedDuration = SignedDuration::from_mins(5);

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
