//! One call of a webhook, made as upstream's Go client makes it: it follows redirects, and tries again when told to.
//!
//! Errors begin with upstream's phrases, which tools such as cert-manager's `cmctl` match.

use std::time::Duration;

use axum::http::{Response, StatusCode, header};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use kicksled_model::field_error::abridged;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{sleep, timeout};

use super::transport::Target;
use super::{Call, Destination, Endpoint, Reply, review};

const MAX_RETRIES: usize = 10;
const MAX_REDIRECTS: usize = 10;

/// The way to webhooks. The API server opens no connection of its own.
pub trait Network: Send + Sync {
    /// A plain stream. The caller speaks TLS over it.
    fn connect<'a>(&'a self, to: &'a Destination) -> BoxFuture<'a, Result<Box<dyn Connection>, Unreached>>;
}

/// Any stream of bytes in both directions.
pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Connection for T {}

/// Why a [`Network`] gave no connection.
pub enum Unreached {
    Because(String),
    /// The request is to go on as though there were no such webhook.
    Skipped,
}

pub(crate) async fn make_call(network: &dyn Network, Call { endpoint, request }: &Call) -> Reply {
    let target = match Target::of(endpoint) {
        Ok(target) => target,
        Err(why) => return Reply::Failure(format!("could not get REST client: its address {why}")),
    };
    let uid = uuid::Builder::from_random_bytes(fastrand::u128(..).to_be_bytes()).as_uuid().to_string();
    let mut sent = json!({"kind": endpoint.review_kind, "apiVersion": endpoint.review_version, "request": request});
    sent["request"]["uid"] = uid.into();

    let failure = |why| Reply::Failure(format!("failed to call webhook: Post \"{target}\": {why}"));
    match timeout(endpoint.timeout, post(network, endpoint, &target, &sent)).await {
        Ok(Ok(body)) => review::response(&body, &sent).map_or_else(Reply::Failure, Reply::Response),
        Ok(Err(Unreached::Because(why))) => failure(why),
        Ok(Err(Unreached::Skipped)) => Reply::Skipped,
        Err(_) => failure(format!("context deadline exceeded: it did not answer within {:?}", endpoint.timeout)),
    }
}

/// The body of a successful answer.
async fn post(network: &dyn Network, endpoint: &Endpoint, target: &Target, review: &Value) -> Result<Bytes, Unreached> {
    let (body, mut retries) = (Bytes::from(review.to_string()), 0);
    let answer = loop {
        let answer = follow_redirects(network, endpoint, target.clone(), body.clone()).await?;
        match retry_after(&answer) {
            Some(delay) if retries < MAX_RETRIES => sleep(delay).await,
            _ => break answer,
        }
        retries += 1;
    };
    let (status, body) = (answer.status(), answer.into_body());
    let phrase = match status.as_u16() {
        200..=206 => return Ok(body),
        404 => "the server could not find the requested resource: ",
        _ => "",
    };
    Err(Unreached::Because(format!("{phrase}it answered {status}: {:?}", abridged(&String::from_utf8_lossy(&body)))))
}

/// A redirect goes through the same [`Network`], so it can lead only to where a webhook could be.
async fn follow_redirects(
    network: &dyn Network,
    endpoint: &Endpoint,
    mut target: Target,
    body: Bytes,
) -> Result<Response<Bytes>, Unreached> {
    let mut body = Some(body);
    for _ in 0..MAX_REDIRECTS {
        let connection = network.connect(&target.destination).await?;
        let answer = target.send(connection, endpoint, body.clone()).await.map_err(Unreached::Because)?;
        let Some(location) = answer.headers().get(header::LOCATION) else { return Ok(answer) };
        match answer.status().as_u16() {
            // These turn a POST into a GET.
            301..=303 => body = None,
            307 | 308 => {}
            _ => return Ok(answer),
        }
        target = target.redirected(&String::from_utf8_lossy(location.as_bytes())).map_err(Unreached::Because)?;
    }
    Err(Unreached::Because(format!("stopped after {MAX_REDIRECTS} redirects")))
}

/// Only a number of seconds counts, and not a date.
fn retry_after(answer: &Response<Bytes>) -> Option<Duration> {
    let is_busy = answer.status() == StatusCode::TOO_MANY_REQUESTS || answer.status().is_server_error();
    let seconds: i64 = answer.headers().get(header::RETRY_AFTER).filter(|_| is_busy)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.max(0).unsigned_abs()))
}
