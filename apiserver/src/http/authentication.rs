//! Who is calling: the user of the connection's certificate, or of a bearer token.

use std::sync::atomic::Ordering;

use axum::http::{HeaderMap, HeaderValue, header};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use kicksled_model::Object;
use kicksled_store::Snapshot;

use super::Shared;
use super::connections::Peer;
use super::upgrade::asks_for;
use super::websocket::{SUBPROTOCOLS, UPGRADE};
use crate::access::token;
use crate::header_items;
use crate::{ApiError, StatusReason, User};

/// A browser cannot give a WebSocket a header, so it offers its token as a subprotocol that begins so.
const TOKEN_SUBPROTOCOL: &[u8] = b"base64url.bearer.authorization.k8s.io.";

pub(super) fn unauthorized() -> ApiError {
    ApiError::new(StatusReason::Unauthorized, "Unauthorized")
}

/// As upstream, the first good credential counts: the certificate, the header's token, or the subprotocol's. `None` if
/// there is none at all, and a refusal if there are only bad ones.
///
/// Tokens are taken out of the headers, so that none is echoed, or reaches a Pod through the API's proxy.
pub(super) fn authenticate(
    shared: &Shared,
    snapshot: &Snapshot<Object>,
    peer: &Peer,
    headers: &mut HeaderMap,
) -> Result<Option<User>, ApiError> {
    let (authorization, subprotocol) = (headers.remove(header::AUTHORIZATION), take_subprotocol_token(headers));
    let tokens = [
        authorization.as_ref().and_then(bearer_token).map(Ok),
        subprotocol.as_ref().map(|token| token.as_deref().map_err(|why| (*why).to_owned())),
    ];
    let by_certificate = peer.certificate.get().map(|certificate| shared.certificates.user(certificate));
    let by_tokens = tokens.into_iter().flatten().map(|token| {
        let found = token.and_then(|token| token::identify(&shared.credentials, snapshot, token, &[]));
        found.inspect_err(|why| tracing::debug!("a token is refused: {why}")).ok().map(|(user, _)| user)
    });
    let mut outcomes = by_certificate.into_iter().chain(by_tokens).peekable();
    if outcomes.peek().is_none() {
        return Ok(None);
    }
    let user = outcomes.flatten().next().ok_or_else(unauthorized)?;
    peer.is_authenticated.store(true, Ordering::Relaxed);
    Ok(Some(user))
}

/// Another scheme, or an empty token, is no credential at all.
fn bearer_token(authorization: &HeaderValue) -> Option<&[u8]> {
    let mut words = authorization.as_bytes().trim_ascii().split(|byte| *byte == b' ');
    let (scheme, token) = (words.next()?, words.next()?);
    (scheme.eq_ignore_ascii_case(b"Bearer") && !token.is_empty()).then_some(token)
}

/// The token among the subprotocols, if there is one, or why it cannot be used.
fn take_subprotocol_token(headers: &mut HeaderMap) -> Option<Result<Vec<u8>, &'static str>> {
    let (tokens, others): (Vec<_>, Vec<_>) =
        header_items(headers, SUBPROTOCOLS).partition(|offer| offer.starts_with(TOKEN_SUBPROTOCOL));
    let token = match tokens[..] {
        [] => return None,
        _ if !asks_for(headers, UPGRADE) => None,
        [TOKEN_SUBPROTOCOL] => None,
        [_] if others.is_empty() => Some(Err("a WebSocket must offer another subprotocol beside it")),
        [token] => {
            Some(BASE64_URL_SAFE_NO_PAD.decode(&token[TOKEN_SUBPROTOCOL.len()..]).map_err(|_| "it is not base64url"))
        }
        _ => Some(Err("a WebSocket may offer only one")),
    };
    match HeaderValue::from_bytes(&others.join(&b", "[..])) {
        Ok(rest) if !rest.is_empty() => headers.insert(SUBPROTOCOLS, rest),
        _ => headers.remove(SUBPROTOCOLS),
    };
    token
}
