//! The door: who is calling, whom they act as, and whether that user may do what the request asks.
//!
//! What it asks is read from the method and the path alone, before any route is chosen. So a new route is guarded without
//! anybody remembering to, and a stranger cannot learn what exists from the difference between 403 and 404.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::Request;
use axum::http::{HeaderMap, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use kicksled_model::Object;
use kicksled_model::selector::FieldSelector;
use kicksled_store::Snapshot;
use percent_encoding::percent_decode_str;

use super::connections::Peer;
use super::{Params, State, body};
use crate::access::token::{self, AUDIENCE};
use crate::access::{Deed, Rights};
use crate::user::AUTHENTICATED;
use crate::{ApiError, User};

const UNAUTHENTICATED: &str = "system:unauthenticated";

/// Lets a request pass only with a [`User`] among its extensions, who may make it.
pub(super) async fn guard(shared: State, mut request: Request, next: Next) -> Response {
    match admit(&shared, &request) {
        Ok(user) => {
            request.extensions_mut().insert(user);
            next.run(request).await
        }
        Err(refusal) => {
            body::discard(request.into_body());
            refusal.into_response()
        }
    }
}

fn admit(shared: &State, request: &Request) -> Result<User, ApiError> {
    let snapshot = &shared.api.store.snapshot();
    let caller = caller(shared, snapshot, request)?;
    let user = impersonated(request.headers(), Rights { snapshot, user: &caller })?.unwrap_or(caller);
    if !user.is_master() {
        authorize(Rights { snapshot, user: &user }, request)?;
    }
    Ok(user)
}

/// As upstream, a good certificate goes before the token.
fn caller(shared: &State, snapshot: &Snapshot<Object>, request: &Request) -> Result<User, ApiError> {
    let unauthorized = || ApiError::new(401, "Unauthorized", "Unauthorized");
    let peer = request.extensions().get::<Arc<Peer>>().ok_or_else(unauthorized)?;
    let by_certificate = peer.certificate.get().and_then(|certificate| shared.certificates.user(certificate));
    let by_token = || {
        let found = token::identify(&shared.credentials, snapshot, bearer_token(request)?, &[AUDIENCE]);
        found.inspect_err(|why| tracing::debug!("a token is refused: {why}")).ok().map(|(user, _)| user)
    };
    let user = by_certificate.or_else(by_token).ok_or_else(unauthorized)?;
    peer.has_shown_credentials.store(true, Ordering::Relaxed);
    Ok(user)
}

fn bearer_token(request: &Request) -> Option<&[u8]> {
    let (scheme, token) = request.headers().get(header::AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}

/// Whom the caller asks to act as, if anybody. Each part of that identity needs the verb `impersonate`.
fn impersonated(headers: &HeaderMap, caller: Rights<'_>) -> Result<Option<User>, ApiError> {
    let asked = headers.iter().filter_map(|(name, value)| {
        Some((name.as_str().strip_prefix("impersonate-")?, String::from_utf8_lossy(value.as_bytes()).into_owned()))
    });
    let (mut user, mut account_groups) = (None::<User>, Vec::new());
    for (part, value) in asked {
        let of = |group, resource| Deed::new("impersonate", group, resource, "", &value);
        let user = user.get_or_insert_default();
        let account = value.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        let deed = match (part, account, part.strip_prefix("extra-")) {
            ("user", ..) if !user.name.is_empty() => {
                return Err(ApiError::bad_request("give Impersonate-User only once"));
            }
            ("user", Some((namespace, name)), _) => {
                User { name: user.name, groups: account_groups, .. } = User::of_account(namespace, name);
                Deed::new("impersonate", "", "serviceaccounts", namespace, name)
            }
            ("user", ..) => (user.name = value.clone(), of("", "users")).1,
            ("group", ..) => (user.groups.push(value.clone()), of("", "groups")).1,
            ("uid", ..) => (user.uid = value.clone(), of("authentication.k8s.io", "uids")).1,
            (.., Some(key)) => {
                let key = percent_decode_str(key).decode_utf8_lossy().into_owned();
                user.extra.entry(key.clone()).or_default().push(value.clone());
                Deed { subresource: key, ..of("authentication.k8s.io", "userextras") }
            }
            _ => return Err(ApiError::bad_request(format!("there is no header Impersonate-{part}"))),
        };
        caller.require(&deed)?;
    }
    let Some(mut user) = user else { return Ok(None) };
    if user.name.is_empty() {
        return Err(ApiError::bad_request("to impersonate a group, a uid or an extra, give Impersonate-User too"));
    } else if user.groups.is_empty() {
        user.groups = account_groups;
    }
    let usual = if user.name == "system:anonymous" { UNAUTHENTICATED } else { AUTHENTICATED };
    if !user.groups.iter().any(|group| group == usual || group == UNAUTHENTICATED) {
        user.groups.push(usual.to_owned());
    }
    Ok(Some(user))
}

fn authorize(rights: Rights<'_>, request: &Request) -> Result<(), ApiError> {
    let deed = deed_of(request);
    if deed.path.as_ref().is_some_and(|path| path.starts_with("/kicksled/")) {
        // These show or hold the whole cluster, whatever the path's own rule says.
        let why = format!("forbidden: User {:?} cannot {deed}, which needs the role cluster-admin", rights.user.name);
        return if rights.is_cluster_admin() { Ok(()) } else { Err(ApiError::new(403, "Forbidden", why)) };
    }
    // Refused its WebSocket, kubectl would POST for SPDY, which upstream then allows and kicksled does not speak.
    let protocols = request.headers().get_all(header::SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|it| it.to_str().ok());
    let would_post = protocols.into_iter().any(|it| it.contains("v5.channel.k8s.io") || it.contains("SPDY/3.1"));
    if would_post
        && deed.verb == "get"
        && deed.resource == "pods"
        && ["exec", "portforward"].contains(&&*deed.subresource)
    {
        return rights.require(&deed).or_else(|_| rights.require(&Deed { verb: "create".to_owned(), ..deed }));
    }
    rights.require(&deed)
}

fn deed_of(request: &Request) -> Deed {
    let (method, path) = (request.method(), request.uri().path());
    let decoded =
        Vec::from_iter(path.split('/').skip(1).map(|segment| percent_decode_str(segment).decode_utf8_lossy()));
    let segments = Vec::from_iter(decoded.iter().map(AsRef::as_ref));
    let (group, rest) = match segments[..] {
        ["api", _, ref rest @ ..] if !rest.is_empty() => ("", rest),
        ["apis", group, _, ref rest @ ..] if !rest.is_empty() => (group, rest),
        _ => {
            return Deed {
                verb: method.as_str().to_lowercase(),
                path: Some(format!("/{}", segments.join("/"))),
                ..Deed::default()
            };
        }
    };
    let (is_watch, rest) = rest.strip_prefix(&["watch"]).map_or((false, rest), |rest| (true, rest));
    // A Namespace counts as being within itself, so a binding there can give the right to read it.
    let (namespace, rest) = match rest {
        ["namespaces", namespace] | ["namespaces", namespace, "status" | "finalize", ..] => (*namespace, rest),
        ["namespaces", namespace, rest @ ..] => (*namespace, rest),
        _ => ("", rest),
    };
    let [resource, name, subresource] = [0, 1, 2].map(|index| rest.get(index).copied().unwrap_or_default());

    let params = Params::of(request.uri());
    let verb = match *method {
        Method::GET | Method::HEAD if is_watch || (name.is_empty() && params.flag("watch") == Some(true)) => "watch",
        Method::GET | Method::HEAD if name.is_empty() => "list",
        Method::GET | Method::HEAD => "get",
        Method::POST => "create",
        Method::PUT => "update",
        Method::PATCH => "patch",
        Method::DELETE if name.is_empty() => "deletecollection",
        Method::DELETE => "delete",
        _ => "",
    };
    // A list that selects one name can show nothing else, so the right to that name is enough.
    let selector = params.text("fieldSelector").filter(|_| name.is_empty() && matches!(verb, "list" | "watch"));
    let selector = selector.and_then(|text| text.parse::<FieldSelector>().ok());
    let name = selector.as_ref().and_then(|selector| selector.equals("metadata.name")).unwrap_or(name);
    Deed { subresource: subresource.to_owned(), ..Deed::new(verb, group, resource, namespace, name) }
}
