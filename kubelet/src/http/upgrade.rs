//! From a request to a [`Wire`]. Kubernetes' clients ask for one in three ways:
//!
//! | Upgrade | Carries | Used by |
//! |---|---|---|
//! | WebSocket | numbered channels | kubectl's exec, and the Java, Python and Rust clients |
//! | WebSocket | SPDY | kubectl's port-forward |
//! | SPDY | SPDY | older kubectl, and many programs on client-go |

use axum::http::request::Parts;
use axum::response::{AppendHeaders, IntoResponse, Response};
use kicksled_apiserver::{ApiError, MessageType, StatusReason, Upgrade, WebSocket, Wire, header_items};

use super::spdy;

const SPDY_PROTOCOL: &str = "x-stream-protocol-version";
const ACCEPTED_SPDY_PROTOCOLS: &str = "x-accepted-stream-protocol-versions";

/// How several channels share a wire.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    Spdy,
    /// Each message begins with its channel's number, as a byte.
    Binary,
    /// Each message is text: its channel's number as a digit, and then base64.
    Base64,
}

#[derive(Clone, Copy)]
pub(super) struct Protocol {
    pub framing: Framing,
    pub version: u8,
}

impl Framing {
    pub(super) const fn version(self, version: u8) -> Protocol {
        Protocol { framing: self, version }
    }
}

/// What a route speaks, by name.
pub(super) struct Protocols {
    pub websocket: &'static [(&'static str, Protocol)],
    pub spdy: &'static [(&'static str, Protocol)],
}

/// Agrees on the first of the client's protocols that the route speaks. `prepare` returns the session, or refuses.
pub(super) fn upgrade<S, F>(
    head: &Parts,
    protocols: &Protocols,
    prepare: impl FnOnce(Protocol) -> Result<S, ApiError>,
) -> Result<Response, ApiError>
where
    S: FnOnce(Wire) -> F + Send + 'static,
    F: Future<Output = ()> + Send,
{
    if let Some(mut websocket) = WebSocket::requested(head)? {
        let protocol = websocket.choose(protocols.websocket)?;
        let sends = if protocol.framing == Framing::Base64 { MessageType::Text } else { MessageType::Binary };
        return Ok(websocket.serve(sends, prepare(protocol)?));
    }
    let upgrade = Upgrade::requested(head, "SPDY/3.1");
    let upgrade = upgrade.ok_or_else(|| ApiError::bad_request("Upgrade request required: a WebSocket, or SPDY/3.1"))?;
    let offered = Vec::from_iter(header_items(&head.headers, SPDY_PROTOCOL));
    match offered.iter().find_map(|offer| protocols.spdy.iter().find(|(name, _)| name.as_bytes() == *offer)) {
        Some((name, protocol)) => {
            Ok(([(SPDY_PROTOCOL, *name)], upgrade.serve(spdy::ping(), prepare(*protocol)?)).into_response())
        }
        None if offered.is_empty() => {
            Err(ApiError::bad_request("unable to upgrade: X-Stream-Protocol-Version is required"))
        }
        None => {
            let names = Vec::from_iter(protocols.spdy.iter().map(|(name, _)| *name));
            let why = format!("unable to upgrade: unable to negotiate protocol: offer one of {names:?}");
            let accepted = AppendHeaders(names.into_iter().map(|name| (ACCEPTED_SPDY_PROTOCOLS, name)));
            Ok((accepted, ApiError::new(StatusReason::Forbidden, why)).into_response())
        }
    }
}
