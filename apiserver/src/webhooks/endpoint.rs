//! Where a webhook is, and what it speaks.

use std::time::Duration;

use axum::http::Uri;
use kicksled_model::json::{self, items, text};
use serde_json::Value;

/// Those of an AdmissionReview and of a ConversionReview alike.
pub(crate) const REVIEW_VERSIONS: [&str; 2] = ["v1", "v1beta1"];

pub(crate) const UNREADABLE_URL: &str = "must be a URL such as https://host:8443/path";

const CONVERSION_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
pub(crate) struct Endpoint {
    pub name: String,
    /// Or why there is none.
    pub(super) address: Result<(Destination, String), &'static str>,
    /// As PEM.
    pub(super) authorities: Vec<u8>,
    pub(super) timeout: Duration,
    pub(super) review_kind: &'static str,
    pub(crate) review_version: String,
}

/// Where a webhook's `clientConfig` says that it is.
#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Service {
        namespace: String,
        name: String,
        port: u16,
    },
    /// A name or an address, from a URL.
    Host {
        host: String,
        port: u16,
    },
}

impl Endpoint {
    /// From one of a configuration's `webhooks`.
    pub(crate) fn of_admission(hook: &Value) -> Self {
        let timeout = Duration::from_secs(hook["timeoutSeconds"].as_u64().unwrap_or(10).clamp(1, 30));
        let version = format!("admission.k8s.io/{}", first_known(&hook["admissionReviewVersions"]));
        Self::new(text(&hook["name"]), &hook["clientConfig"], timeout, "AdmissionReview", version)
    }

    /// From a definition's `spec.conversion`, if that names a webhook.
    pub(crate) fn of_conversion(conversion: &Value) -> Option<Self> {
        let hook = conversion.get("webhook").filter(|_| conversion["strategy"] == "Webhook")?;
        let version = format!("apiextensions.k8s.io/{}", first_known(&hook["conversionReviewVersions"]));
        Some(Self::new("conversion", &hook["clientConfig"], CONVERSION_TIMEOUT, "ConversionReview", version))
    }

    fn new(name: &str, config: &Value, timeout: Duration, review_kind: &'static str, review_version: String) -> Self {
        let address = config.get("service").map_or_else(|| parse_url(text(&config["url"])), of_service);
        let authorities = json::bytes(&config["caBundle"]).unwrap_or_default();
        Self { name: name.to_owned(), address, authorities, timeout, review_kind, review_version }
    }
}

impl Destination {
    /// The name that its certificate must have, and its port.
    pub(crate) fn host_and_port(&self) -> (String, u16) {
        match self {
            Self::Service { namespace, name, port } => (format!("{name}.{namespace}.svc"), *port),
            Self::Host { host, port } => (host.clone(), *port),
        }
    }
}

fn first_known(versions: &Value) -> &str {
    items(versions).map(text).find(|version| REVIEW_VERSIONS.contains(version)).unwrap_or("v1")
}

fn of_service(service: &Value) -> Result<(Destination, String), &'static str> {
    let [namespace, name, path] = ["namespace", "name", "path"].map(|field| text(&service[field]).to_owned());
    let port = service["port"].as_u64().and_then(|port| port.try_into().ok()).ok_or("has a port that is not valid")?;
    Ok((Destination::Service { namespace, name, port }, path))
}

/// Where a URL leads, and its path.
pub(crate) fn parse_url(url: &str) -> Result<(Destination, String), &'static str> {
    const HTTPS: &str = "https://";
    let rest = match url.split_at_checked(HTTPS.len()) {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case(HTTPS) => rest,
        _ => "",
    };
    if rest.is_empty() || rest.starts_with(['/', '?', '#']) {
        return Err("must begin with https:// and a host");
    }
    let uri: Uri = url.parse().map_err(|_| UNREADABLE_URL)?;
    let (authority, host) = uri.authority().map(|it| (it.as_str(), it.host())).ok_or(UNREADABLE_URL)?;
    if authority.contains('@') || rest.trim_end_matches(['?', '#']).contains(['?', '#']) {
        return Err("may not have a user, a query or a fragment");
    }
    let is_escape = |rest: &str| rest.get(..2).is_some_and(|digits| digits.bytes().all(|it| it.is_ascii_hexdigit()));
    let port = match authority[host.len()..].trim_start_matches(':') {
        _ if !uri.path().split('%').skip(1).all(is_escape) => return Err(UNREADABLE_URL),
        "" => 443,
        // One that is too high is refused only when it is dialled, as port 0 is.
        digits if digits.bytes().all(|it| it.is_ascii_digit()) => digits.parse().unwrap_or(0),
        _ => return Err(UNREADABLE_URL),
    };
    Ok((Destination::Host { host: host.trim_matches(['[', ']']).to_ascii_lowercase(), port }, uri.path().to_owned()))
}
