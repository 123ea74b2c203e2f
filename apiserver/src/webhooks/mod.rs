//! Calls to users' own servers, which admit or convert objects.
//!
//! The registry is a pure function, and cannot wait for one. So it is handed the [`Replies`] so far, and where it needs
//! another it stops, and names the [`Call`] in a [`Stop`]. The caller makes the call and tries again. With the
//! same time and the same seed the registry comes to the same question, finds it answered, and goes on.
//!
//! Nothing is held meanwhile. So a slow webhook delays only its own request, and one may call back into the API. If the
//! object changes under it, the question comes out different and is asked anew.

mod client;
mod endpoint;
pub(crate) mod review;
pub(crate) mod tls;
mod transport;

use std::sync::Arc;

use kicksled_store::Refusal;
use serde_json::Value;

pub(crate) use self::client::make_call;
pub use self::client::{Connection, Network, Unreached};
pub use self::endpoint::Destination;
pub(crate) use self::endpoint::{Endpoint, REVIEW_VERSIONS, UNREADABLE_URL, parse_url};
pub(crate) use self::tls::Trust;
pub(crate) use self::transport::lacks_close_notify;
use crate::ApiError;

/// Why the registry has not prepared a request.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error(transparent)]
    Denied(#[from] ApiError),
    /// The request can go on once these calls have been answered. [`Api`](crate::Api) makes them.
    #[error("this needs the webhook {:?}, which cannot be called yet", .0.first().map_or("", |call| &call.endpoint.name))]
    NeedsWebhooks(Vec<Call>),
}

impl Stop {
    pub fn needs_webhooks(&self) -> bool {
        matches!(self, Self::NeedsWebhooks(_))
    }

    pub(crate) fn map_denial(self, change: impl FnOnce(ApiError) -> ApiError) -> Self {
        if let Self::Denied(error) = self { Self::Denied(change(error)) } else { self }
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Denied(refusal.into())
    }
}

/// One question for one webhook. Equal calls have the same reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub(crate) endpoint: Arc<Endpoint>,
    /// A review's `request`, but for its uid.
    pub(crate) request: Value,
}

pub(crate) enum Reply {
    /// A review's `response`.
    Response(Value),
    /// Why there is none.
    Failure(String),
    /// The user has asked for webhooks such as this one to be passed over.
    Skipped,
}

/// What webhooks have said about one request.
#[derive(Default)]
pub(crate) struct Replies(Vec<(Call, Reply)>);

impl Call {
    pub(crate) fn new(endpoint: &Arc<Endpoint>, request: Value) -> Self {
        Self { endpoint: endpoint.clone(), request }
    }
}

impl Replies {
    pub(crate) fn add(&mut self, call: Call, reply: Reply) {
        self.0.push((call, reply));
    }

    /// Each call holds its objects, so their number is bounded.
    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= 256
    }

    /// The reply to each call, or the stop that asks for those which are missing.
    pub(crate) fn to(&self, calls: Vec<Call>) -> Result<Vec<&Reply>, Stop> {
        let found: Option<Vec<_>> = calls.iter().map(|call| self.find(call)).collect();
        found.ok_or_else(|| Stop::NeedsWebhooks(calls.into_iter().filter(|call| self.find(call).is_none()).collect()))
    }

    pub(crate) fn to_one(&self, call: &Call) -> Result<&Reply, Stop> {
        self.find(call).ok_or_else(|| Stop::NeedsWebhooks(vec![call.clone()]))
    }

    fn find(&self, call: &Call) -> Option<&Reply> {
        self.0.iter().find(|(made, _)| made == call).map(|(_, reply)| reply)
    }
}
