//! CertificateSigningRequest: one party asks, a second approves, and a third signs.
//!
//! Each has its own way to write, so that none can play another's part. The spec is fixed by the create, the verdict is
//! given through `/approval`, and the certificate through `/status`.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use kicksled_model::names::{dns_subdomain, path_segment};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateSigningRequestDer};
use serde_json::{Value, json};

use super::table::{age, joined, or};
use super::{Column, Selectable, Strategy, SubresourceStrategy, metadata};
use crate::User;
use crate::cursor::{Cursor, Edit};

pub(super) static STRATEGY: Strategy = Strategy {
    record_creator,
    name: path_segment,
    prepare,
    prepare_status,
    validate,
    validate_status,
    subresources: &[SubresourceStrategy {
        name: "approval",
        take: |mut request, sent| {
            _ = request.copy("metadata", sent).make("status").copy("conditions", sent.at("status"))
        },
        validate: validate_approval,
    }],
    selectable: &[Selectable::string("spec.signerName", &["spec", "signerName"])],
    columns: &[
        Column::NAME,
        Column::AGE,
        Column::new("SignerName", |request, _| or(request.at("spec").at("signerName").str(), "<none>")),
        Column::new("Requestor", |request, _| request.at("spec").at("username").str().into()),
        Column::new("RequestedDuration", duration),
        Column::new("Condition", condition),
    ],
    ..Strategy::NONE
};

const VERDICTS: [&str; 2] = ["Approved", "Denied"];
/// The conditions that are never false, and never taken back.
const FINAL: [&str; 3] = ["Approved", "Denied", "Failed"];

const USAGES: &str = "signing,digital signature,content commitment,key encipherment,key agreement,data encipherment,\
    cert sign,crl sign,encipher only,decipher only,any,server auth,client auth,code signing,email protection,s/mime,\
    ipsec end system,ipsec tunnel,ipsec user,timestamping,ocsp signing,microsoft sgc,netscape sgc";

/// Whoever approves a request must be able to trust who made it.
fn record_creator(request: &mut Value, user: Option<&User>) {
    let (user, spec) = (json!(user), &mut request["spec"]);
    for field in ["username", "groups", "uid", "extra"] {
        spec[field] = user[field].clone();
    }
}

/// A changed spec is ignored, not refused: the server added the requester to it, so no manifest matches it.
fn prepare(mut request: Edit, old: Option<Cursor>) {
    if let Some(old) = old {
        request.copy("spec", old);
    }
}

/// A signer sends the verdict back with the rest of the status, and cannot reword it.
fn prepare_status(mut request: Edit, old: Cursor) {
    let verdicts = VERDICTS.map(|kind| (kind, conditions(old).find("type", kind)));
    let kept = |condition: Cursor| {
        let verdict = verdicts.iter().find(|(kind, _)| *kind == condition.at("type").str());
        verdict.and_then(|(_, verdict)| *verdict).map_or(Value::from(condition), Value::from)
    };
    let all: Vec<_> = conditions(request.read()).items().map(kept).collect();
    request.at("status").set("conditions", all);
}

fn validate(request: Cursor, _: Option<Cursor>) {
    let spec = request.at("spec");
    let text = spec.at("request").expected();
    text.must(holds_pem::<CertificateSigningRequestDer>(text), "must be a CERTIFICATE REQUEST in PEM");
    spec.at("signerName").required().is(signer_name);
    spec.at("expirationSeconds").at_least(600);
    let (known, mut seen): (Vec<_>, _) = (USAGES.split(',').collect(), HashSet::new());
    spec.at("usages").required().each(|usage| _ = usage.one_of(&known).distinct(&mut seen));
}

fn signer_name(name: &str) -> Result<(), &'static str> {
    let (domain, path) = name.split_once('/').unwrap_or_default();
    let is_valid = domain.contains('.') && dns_subdomain(domain).and(dns_subdomain(path)).is_ok();
    if is_valid { Ok(()) } else { Err("must be a domain and a name, such as example.com/signer") }
}

fn holds_pem<T: PemObject>(field: Cursor) -> bool {
    BASE64_STANDARD.decode(field.str()).is_ok_and(|text| T::from_pem_slice(&text).is_ok())
}

fn validate_status(request: Cursor, old: Cursor) {
    validate_conditions(request, old);
    for kind in VERDICTS {
        let is_new = has(request, kind) && !has(old, kind);
        conditions(request).only_if(!is_new, format_args!("{kind} can be added only through /approval"));
    }
    let (certificate, issued) = (request.at("status").at("certificate"), old.at("status").at("certificate"));
    if issued.is_set() {
        certificate.unchanged(issued, "field is immutable once set");
    }
    certificate.must(holds_pem::<CertificateDer>(certificate), "must be a CERTIFICATE in PEM");
}

fn validate_approval(request: Cursor, old: Cursor) {
    metadata::validate(request.at("metadata"), Some(old.at("metadata")), &STRATEGY);
    validate_conditions(request, old);
}

fn validate_conditions(request: Cursor, old: Cursor) {
    let mut seen = HashSet::new();
    for condition in conditions(request).items() {
        let kind = condition.at("type").required().distinct(&mut seen);
        let statuses: &[&str] = if FINAL.contains(&kind.str()) { &["True"] } else { &["False", "True", "Unknown"] };
        condition.at("status").required().one_of(statuses);
    }
    conditions(request).must(!VERDICTS.iter().all(|kind| has(request, kind)), "Approved and Denied exclude each other");
    for kind in FINAL.into_iter().filter(|kind| has(old, kind) && !has(request, kind)) {
        conditions(request).forbidden(format_args!("{kind} may not be removed"));
    }
}

fn conditions(request: Cursor<'_>) -> Cursor<'_> {
    request.at("status").at("conditions")
}

fn has(request: Cursor, kind: &str) -> bool {
    conditions(request).find("type", kind).is_some()
}

fn duration(request: Cursor, now: Timestamp) -> Value {
    let Some(seconds) = request.at("spec").at("expirationSeconds").if_set() else { return "<none>".into() };
    age(now.checked_sub(SignedDuration::from_secs(seconds.int())).ok(), now).into()
}

fn condition(request: Cursor, _: Timestamp) -> Value {
    let verdict = VERDICTS.into_iter().find(|kind| has(request, kind)).unwrap_or("Pending");
    let failed = has(request, "Failed").then_some("Failed");
    let issued = request.at("status").at("certificate").is_set().then_some("Issued");
    joined([verdict].into_iter().chain(failed).chain(issued)).into()
}
