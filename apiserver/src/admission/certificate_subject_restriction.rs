//! Refuses a request for a client certificate in the group `system:masters`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::certificate_approval::SIGNING_REQUESTS;
use super::{Attributes, Context, Operation, Plugin, Stop};
use crate::access::credentials;

pub(super) struct CertificateSubjectRestriction;

impl Plugin for CertificateSubjectRestriction {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.is(Operation::Create, SIGNING_REQUESTS)
    }

    fn validate(&self, request: &Attributes<'_>, object: &Value, _: &mut Context<'_>) -> Result<(), Stop> {
        let spec = &object["spec"];
        let user = || credentials::requested_user(&BASE64_STANDARD.decode(spec["request"].as_str()?).ok()?);
        if spec["signerName"] == "kubernetes.io/kube-apiserver-client" && user().is_some_and(|user| user.is_master()) {
            let why = "a certificate for system:masters could never be revoked; bind cluster-admin instead";
            return Err(request.forbid(object, why));
        }
        Ok(())
    }
}
