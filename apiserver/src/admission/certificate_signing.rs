//! Lets a CertificateSigningRequest's status be changed only by those who have the verb `sign` on its signer.

use serde_json::Value;

use super::certificate_approval::{SIGNING_REQUESTS, require_on_signer};
use super::{Attributes, Context, Plugin, Stop};

pub(super) struct CertificateSigning;

impl Plugin for CertificateSigning {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.subresource == "status" && request.kind.collection() == SIGNING_REQUESTS
    }

    fn validate(&self, request: &Attributes<'_>, object: &Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        if object["status"] == request.old["status"] { Ok(()) } else { require_on_signer("sign", request, cx) }
    }
}
