//! The answers that the gateway gives itself. Each says why, and what would work.
//!
//! They are plain text, which a browser is told not to take for anything else, and what the client wrote is quoted.

use http_body_util::{Either, Full};
use hyper::header::{CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::{Response, StatusCode};

use super::Answer;

/// A `service` is written `namespace/name`.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("{0}")]
    Malformed(&'static str),
    #[error(
        "the host {host:?} is not served here; use http://SERVICE.NAMESPACE.localhost:{port}, \
         declare the host in an Ingress, or set http_proxy to reach a cluster name"
    )]
    ForeignHost { host: String, port: u16 },
    #[error(
        "{0:?} is no ClusterIP, load balancer or Pod of this cluster, and nothing else is proxied; \
         add it to no_proxy to reach it directly"
    )]
    ForeignAddress(String),
    #[error(
        "{host:?}, as seen from the namespace {namespace}, is no Service, ready Pod or Ingress host, and nothing else \
         is proxied; use SERVICE.NAMESPACE, or add it to no_proxy to reach it directly"
    )]
    UnknownName { host: String, namespace: String },
    #[error("{host:?} is served only as plain HTTP, on port 80 or {port}; the gateway has no TLS")]
    OnlyHttp { host: String, port: u16 },
    #[error(
        "no Service has the name {host:?}, and no Ingress rule matches it with the path {path:?}; \
         a Service is at http://SERVICE.NAMESPACE.localhost:{port}, and `kubectl get services,ingresses -A` lists both"
    )]
    NoRule { host: String, path: String, port: u16 },
    #[error("the backend of the Ingress {0} is a resource; only a Service can be served")]
    NotAService(String),
    #[error("there is no Service {0}; `kubectl get services -A` lists those that exist")]
    NoService(String),
    #[error("the Service {service} has no TCP port {wanted:?}; it has {offered}")]
    NoPort { service: String, wanted: String, offered: String },
    #[error(
        "the Service {service} is an ExternalName for {target:?}, which is no name in this cluster; \
         only one such as web.default.svc.cluster.local is followed, so reach any other directly"
    )]
    LeadsOutside { service: String, target: String },
    #[error("the ExternalName of the Service {0} leads round in a circle; point it at a Service that has endpoints")]
    Circle(String),
    #[error("the Service {0} has no ready endpoint; `kubectl get pods,endpointslices` shows what is behind it")]
    NoEndpoint(String),
    #[error("the load balancer of {name} does not serve {client}; add that to its loadBalancerSourceRanges")]
    OutsideSourceRanges { name: String, client: std::net::IpAddr },
    #[error("{name} did not answer: {failures}")]
    Unanswered { name: String, failures: String },
    #[error("the request keeps coming back to the gateway; point the Service's endpoints at something else")]
    Loop,
    /// The client's request was sound, and the fault is the manifest's.
    #[error("the Ingress {ingress} leads nowhere: {cause}")]
    BrokenIngress { ingress: String, cause: Box<Refusal> },
}

impl Refusal {
    pub(super) fn answer(&self) -> Answer {
        let mut answer = Response::new(Either::Right(Full::from(format!("kicksled gateway: {self}\n"))));
        *answer.status_mut() = self.status();
        answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        answer.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        answer
    }

    fn status(&self) -> StatusCode {
        match self {
            Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::ForeignHost { .. } | Self::ForeignAddress(_) | Self::OnlyHttp { .. } | Self::LeadsOutside { .. } => {
                StatusCode::FORBIDDEN
            }
            Self::UnknownName { .. } | Self::NoRule { .. } | Self::NoService(_) | Self::NoPort { .. } => {
                StatusCode::NOT_FOUND
            }
            Self::OutsideSourceRanges { .. } => StatusCode::FORBIDDEN,
            Self::Unanswered { .. } => StatusCode::BAD_GATEWAY,
            Self::NoEndpoint(_) | Self::NotAService(_) | Self::BrokenIngress { .. } => StatusCode::SERVICE_UNAVAILABLE,
            Self::Circle(_) | Self::Loop => StatusCode::LOOP_DETECTED,
        }
    }
}
