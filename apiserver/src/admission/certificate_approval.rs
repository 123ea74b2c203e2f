//! Lets a CertificateSigningRequest be approved only by those who have the verb `approve` on its signer.

use kicksled_model::json::text;
use serde_json::Value;

use super::{Attributes, Context, Plugin, Stop};
use crate::access::{self, Rights};

pub(super) const SIGNING_REQUESTS: &str = "certificatesigningrequests.certificates.k8s.io";

pub(super) struct CertificateApproval;

impl Plugin for CertificateApproval {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.subresource == "approval" && request.kind.collection() == SIGNING_REQUESTS
    }

    fn validate(&self, request: &Attributes<'_>, _: &Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        require_on_signer("approve", request, cx)
    }
}

/// The right may be for the signer itself, or for its whole domain, as in `example.com/*`.
pub(super) fn require_on_signer(verb: &str, request: &Attributes<'_>, cx: &Context<'_>) -> Result<(), Stop> {
    let Some(user) = request.user else { return Ok(()) };
    let (rights, signer) = (Rights { snapshot: cx.unguarded, user }, text(&request.old["spec"]["signerName"]));
    let require =
        |name: &str| rights.require(&access::Attributes::new(verb, "certificates.k8s.io", "signers", "", name));
    Ok(require(&format!("{}/*", signer.split('/').next().unwrap_or_default())).or_else(|_| require(signer))?)
}
