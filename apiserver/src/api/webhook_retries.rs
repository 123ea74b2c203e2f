//! The loop around the registry: try, make the calls that it asks for, and try again.

use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::join_all;
use jiff::Timestamp;

use crate::registry::{Prepared, Request};
use crate::webhooks::{Replies, Reply, make_call};
use crate::{Api, ApiError, StatusReason, Stop};

/// An object that changes each time that its webhooks are asked would keep a request going for ever.
const TIMEOUT: Duration = Duration::from_secs(60);

/// What stays the same however often one request is prepared, so that no webhook is asked the same thing twice.
pub(crate) struct WebhookRetries<'a> {
    api: &'a Api,
    now: Timestamp,
    seed: u64,
    replies: Replies,
    began: Instant,
}

impl<'a> WebhookRetries<'a> {
    pub(crate) fn on(api: &'a Api) -> Self {
        Self { api, now: Timestamp::now(), seed: fastrand::u64(..), replies: Replies::default(), began: Instant::now() }
    }

    /// From the newest snapshot.
    pub(crate) async fn prepare(&mut self, request: &Request) -> Result<Prepared, ApiError> {
        let Self { api, now, seed, .. } = *self;
        self.until_answered(|replies| {
            api.registry.prepare_with(replies, &api.store.snapshot(), request, now, &mut Rng::with_seed(seed))
        })
        .await
    }

    /// Repeats anything that may need webhooks, until it has their replies.
    pub(crate) async fn until_answered<T>(
        &mut self,
        mut attempt: impl FnMut(&Replies) -> Result<T, Stop>,
    ) -> Result<T, ApiError> {
        loop {
            let calls = match attempt(&self.replies) {
                Ok(answer) => return Ok(answer),
                Err(Stop::Denied(error)) => return Err(error),
                Err(Stop::NeedsWebhooks(calls)) => calls,
            };
            if self.began.elapsed() > TIMEOUT || self.replies.is_full() {
                let why = "its webhooks are too slow, or the object keeps changing while they are asked";
                let message = format!("Timeout: the request did not complete: {why}");
                return Err(ApiError::new(StatusReason::Timeout, message));
            }
            let network = &self.api.network;
            let replies = join_all(calls.iter().map(async |call| match network {
                Some(network) => make_call(&**network, call).await,
                None => Reply::Failure("this API has no network".to_owned()),
            }));
            let replies = replies.await;
            calls.into_iter().zip(replies).for_each(|(call, reply)| self.replies.add(call, reply));
        }
    }
}
