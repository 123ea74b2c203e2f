//! Keeps everybody but its owner out of the dashboard.
//!
//! | Threat | Answer |
//! |---|---|
//! | another user of the machine | the token, which is only ever taken from a header |
//! | a site whose name is made to resolve to 127.0.0.1 | the `Host` must be loopback's own |
//! | a site that sends requests from the user's browser | there are no cookies, and the `Origin` must be the page's |
//! | markup in an object | the page only ever makes text nodes of it, and the policy lets no other script run |

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use kicksled_apiserver::{ApiError, StatusReason};
use subtle::ConstantTimeEq;

use super::Dashboard;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

/// The port may be any, since an SSH tunnel may have given it another.
pub(super) async fn require_own_origin(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = host.filter(|host| ["127.0.0.1", "localhost"].contains(&host.host()) && !host.as_str().contains('@'));
    let origins = request.headers().get_all(header::ORIGIN);
    let forbidden = |why| ApiError::new(StatusReason::Forbidden, why).into_response();
    let mut response = match host {
        None => forbidden("the dashboard answers only as 127.0.0.1 or localhost"),
        Some(host) if origins.iter().any(|origin| *origin != format!("http://{host}")) => {
            forbidden("the dashboard answers only its own page")
        }
        Some(_) => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(super) async fn require_token(owner: State<Dashboard>, request: Request, next: Next) -> Result<Response, ApiError> {
    let given = request.headers().get(header::AUTHORIZATION).and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
    if given.is_some_and(|given| given.ct_eq(owner.token.as_bytes()).into()) {
        return Ok(next.run(request).await);
    }
    let why = "this link is not the running cluster's; `kicksled dashboard` prints the one that is";
    Err(ApiError::new(StatusReason::Unauthorized, why))
}
