//! Impersonation and authorisation: whom the caller acts as, and whether that user may do what the request asks.
//!
//! What it asks is read from the method and the path alone, before any route is chosen. So a new route is protected
//! without anybody remembering to, and a user without rights cannot learn what exists from the difference between 403
//! and 404.

use axum::extract::Request;
use axum::http::{HeaderMap, header};
use kicksled_model::names;
use percent_encoding::percent_decode_str;

use super::authentication::{authenticate, unauthorized};
use super::connections::Peer;
use super::request_info::RequestInfo;
use super::{Shared, status};
use crate::access::user::AUTHENTICATED;
use crate::access::{Attributes, Rights};
use crate::{ApiError, User};

const IMPERSONATE: &str = "impersonate-";
const UNAUTHENTICATED: &str = "system:unauthenticated";

/// Puts a [`User`] who may make the request among its extensions, or refuses it. A few paths need no user, but even
/// they refuse bad credentials.
pub(super) fn check(shared: &Shared, peer: &Peer, info: &RequestInfo, request: &mut Request) -> Result<(), ApiError> {
    let snapshot = &shared.api.store.snapshot();
    let is_public = status::is_open_to_all(request.uri().path());
    let Some(caller) = authenticate(shared, snapshot, peer, request.headers_mut())? else {
        let impersonates = request.headers().keys().any(|name| name.as_str().starts_with(IMPERSONATE));
        return if is_public && !impersonates { Ok(()) } else { Err(unauthorized()) };
    };
    let user = impersonated(request.headers(), Rights { snapshot, user: &caller })?.unwrap_or(caller);
    if !is_public && !user.is_master() {
        authorize(Rights { snapshot, user: &user }, info, request.headers())?;
    }
    // They have done their work, and must not reach a Pod through the API's proxy.
    let used = request.headers().keys().filter(|name| name.as_str().starts_with(IMPERSONATE));
    for name in Vec::from_iter(used.cloned()) {
        request.headers_mut().remove(name);
    }
    request.extensions_mut().insert(user);
    Ok(())
}

/// Whom the caller asks to act as, if anybody. Each part of that identity needs the verb `impersonate`.
fn impersonated(headers: &HeaderMap, caller: Rights<'_>) -> Result<Option<User>, ApiError> {
    let parts = headers.iter().filter_map(|(name, value)| {
        Some((name.as_str().strip_prefix(IMPERSONATE)?, String::from_utf8_lossy(value.as_bytes()).into_owned()))
    });
    let mut user = None::<User>;
    for (part, value) in parts {
        let user = user.get_or_insert_default();
        let mut asked = Attributes::new("impersonate", "authentication.k8s.io", "", "", &value);
        match (part, part.strip_prefix("extra-")) {
            ("user", _) if user.name.is_empty() => {
                asked = match account_named(&value) {
                    Some((namespace, name)) => Attributes::new("impersonate", "", "serviceaccounts", namespace, name),
                    None => Attributes::new("impersonate", "", "users", "", &value),
                };
                user.name = value;
            }
            ("group", _) => {
                asked = Attributes::new("impersonate", "", "groups", "", &value);
                user.groups.push(value);
            }
            ("uid", _) => {
                asked.resource = "uids".to_owned();
                user.uid = value;
            }
            (_, Some(key)) => {
                asked.resource = "userextras".to_owned();
                asked.subresource = percent_decode_str(key).decode_utf8_lossy().into_owned();
                user.extra.entry(asked.subresource.clone()).or_default().push(value);
            }
            _ => {
                return Err(ApiError::bad_request(format!("the header Impersonate-{part} is unknown, or given twice")));
            }
        }
        caller.require(&asked)?;
    }
    let Some(mut user) = user else { return Ok(None) };
    if user.name.is_empty() {
        return Err(ApiError::bad_request("to impersonate a group, a uid or an extra, give Impersonate-User too"));
    } else if let Some((namespace, name)) = account_named(&user.name).filter(|_| user.groups.is_empty()) {
        user.groups = User::of_account(namespace, name).groups;
    }
    let usual = if user.name == "system:anonymous" { UNAUTHENTICATED } else { AUTHENTICATED };
    if !user.groups.iter().any(|group| group == usual || group == UNAUTHENTICATED) {
        user.groups.push(usual.to_owned());
    }
    Ok(Some(user))
}

/// The namespace and the name of the ServiceAccount that a user is, if any.
fn account_named(user: &str) -> Option<(&str, &str)> {
    let parts = user.strip_prefix("system:serviceaccount:")?.split_once(':');
    parts.filter(|(namespace, name)| names::dns_label(namespace).and(names::dns_subdomain(name)).is_ok())
}

fn authorize(rights: Rights<'_>, info: &RequestInfo, headers: &HeaderMap) -> Result<(), ApiError> {
    let asked = info.authorization_attributes();
    // Refused its WebSocket, kubectl would POST for SPDY, which needs the verb `create` instead.
    let mut protocols = headers.get_all(header::SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|it| it.to_str().ok());
    let would_post = protocols.any(|it| it.contains("v5.channel.k8s.io") || it.contains("SPDY/3.1"));
    if would_post
        && asked.verb == "get"
        && asked.group.is_empty()
        && ["attach", "exec", "portforward"].contains(&&*asked.subresource)
    {
        return rights.require(&asked).or_else(|_| rights.require(&Attributes { verb: "create".to_owned(), ..asked }));
    }
    rights.require(&asked)
}
