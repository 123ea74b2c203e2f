//! One request to an extension API server, over a connection of its own.
//!
//! The server is shown the front proxy's certificate, and believes the `X-Remote-` headers that come with it. So those
//! are written here alone, and whatever a client has sent under such names is dropped.

use std::future::ready;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, header};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::time::timeout;

use super::{Extension, Extensions};
use crate::access::user::MASTERS;
use crate::webhooks::{Trust, lacks_close_notify, tls};
use crate::{Connection, Destination, Network, Unreached, User, header_items};

/// For the connection and its handshake, and for the whole of a request of the cluster's own.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Of an answer to a request of the cluster's own.
const MAX_ANSWER_BYTES: usize = 64 << 20;

/// What is escaped in a header's name or a path's segment.
pub(super) const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// What aggregation needs of a [`Network`] beyond a connection.
pub trait ExtensionNetwork: Network {
    /// Sends a request as a proxy does, and splices the two connections if the answer is an upgrade.
    fn forward(
        &self,
        request: Request<Body>,
        to: Box<dyn Connection>,
    ) -> BoxFuture<'_, Result<Response<Body>, axum::Error>>;

    /// Whether there are only simulated Pods behind it. If there is nothing at all, the answer is `if_empty`.
    fn is_simulated(&self, to: &Destination, if_empty: bool) -> bool;
}

impl Extensions {
    /// Sends a request in a user's name. The answer's body comes as the server sends it.
    pub(crate) async fn forward(
        &self,
        to: &Extension,
        user: &User,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, String> {
        let (host, port) = to.destination().host_and_port();
        let connection = timeout(TIMEOUT, self.connect(to, &host)).await;
        let connection = connection.map_err(|_| format!("{host} accepted no connection within {TIMEOUT:?}"))??;
        name_caller(request.headers_mut(), user).ok_or("the caller's name or groups do not fit in a header")?;
        request.headers_mut().insert(header::HOST, format!("{host}:{port}").parse().map_err(|_| "it has no host")?);
        let answer = self.network.forward(request, connection).await;
        let answer = answer.map_err(|error| format!("{host} gave no answer: {error}"))?;
        if answer.headers().contains_key(header::CONTENT_LENGTH) || answer.status().is_informational() {
            return Ok(answer);
        }
        let goes_on =
            |chunk: &Result<_, axum::Error>| ready(!chunk.as_ref().is_err_and(|error| lacks_close_notify(error)));
        Ok(answer.map(|body| Body::from_stream(body.into_data_stream().take_while(goes_on))))
    }

    /// Sends a request of the cluster's own. `accept` lists media types.
    pub(super) async fn send(
        &self,
        to: &Extension,
        [method, path, accept]: [&str; 3],
        body: Option<&Value>,
    ) -> Result<Response<Body>, String> {
        let media_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header(header::ACCEPT, accept);
        let request = request.header(header::USER_AGENT, "kube-aggregator").header(header::CONTENT_TYPE, media_type);
        let request = request.body(body.map_or_else(Body::empty, |body| body.to_string().into()));
        let user = User { name: "system:kube-aggregator".to_owned(), groups: vec![MASTERS.into()], ..User::default() };
        self.forward(to, &user, request.map_err(|error| error.to_string())?).await
    }

    /// The same, with the whole answer, or `None` for 404. An answer that is not a JSON object is null.
    pub(super) async fn call(
        &self,
        to: &Extension,
        request @ [method, path, _]: [&str; 3],
        body: Option<&Value>,
    ) -> Result<Option<Value>, String> {
        let exchange = async {
            let (head, body) = self.send(to, request, body).await?.into_parts();
            let bytes = axum::body::to_bytes(body, MAX_ANSWER_BYTES).await.map_err(|error| error.to_string())?;
            let json = serde_json::from_slice(&bytes).ok().filter(Value::is_object).unwrap_or_default();
            match (head.status, json["message"].as_str()) {
                (StatusCode::NOT_FOUND, _) => Ok(None),
                (status, _) if status.is_success() => Ok(Some(json)),
                (status, None) => Err(format!("it answered {status}")),
                (status, Some(why)) => Err(format!("it answered {status}: {why:.300}")),
            }
        };
        let outcome = timeout(TIMEOUT, exchange).await.unwrap_or_else(|_| Err(format!("no answer within {TIMEOUT:?}")));
        outcome.map_err(|why| format!("{method} {}: {why}", path.split('?').next().unwrap_or(path)))
    }

    async fn connect(&self, to: &Extension, host: &str) -> Result<Box<dyn Connection>, String> {
        let destination = to.destination();
        let connection = self.network.connect(&destination).await.map_err(|unreached| match unreached {
            Unreached::Because(why) if !self.network.is_simulated(&destination, false) => why,
            _ => format!("{host} leads to no real Pod, and the image of a simulated one does not run"),
        })?;
        let trust = to.authorities.as_deref().map_or(Trust::Anyone, Trust::Bundle);
        let identity = self.credentials.front_proxy().map_err(|error| error.to_string())?;
        Ok(Box::new(tls::connect(connection, host, trust, Some(identity), &[tls::HTTP_1]).await?))
    }
}

fn name_caller(headers: &mut HeaderMap, user: &User) -> Option<()> {
    for name in Vec::from_iter(headers.keys().filter(|name| name.as_str().starts_with("x-remote-")).cloned()) {
        headers.remove(name);
    }
    // A proxy drops the headers that this one lists, so a client could use it to hide some of the caller's.
    let asks_to_upgrade = header_items(headers, "connection").any(|item| item.eq_ignore_ascii_case(b"upgrade"));
    headers.insert(header::CONNECTION, HeaderValue::from_static(if asks_to_upgrade { "upgrade" } else { "close" }));

    let mut parts = vec![("user".to_owned(), &user.name)];
    parts.extend((!user.uid.is_empty()).then(|| ("uid".to_owned(), &user.uid)));
    parts.extend(user.groups.iter().map(|group| ("group".to_owned(), group)));
    for (key, values) in &user.extra {
        parts.extend(values.iter().map(|value| (format!("extra-{}", utf8_percent_encode(key, ESCAPED)), value)));
    }
    for (part, value) in parts {
        // HTTP drops the spaces around a value, which would make it somebody else's name.
        let value = HeaderValue::from_bytes(value.as_bytes()).ok().filter(|_| value.trim_ascii() == value)?;
        headers.try_append(HeaderName::try_from(format!("x-remote-{part}")).ok()?, value).ok()?;
    }
    Some(())
}
