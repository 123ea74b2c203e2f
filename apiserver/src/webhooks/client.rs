//! One review, over one connection. Webhooks are on this machine, so a pool would save only a handshake.

use std::sync::Arc;

use axum::http::{Request, header};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use kicksled_model::field_error::abridged;
use kicksled_model::json;
use rustls::pki_types::ServerName;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use super::{Call, Destination, Reply, trust};
use crate::registry::MAX_BYTES;

/// What a reply may take beyond twice the size of its request.
const SLACK_BYTES: usize = 2 * MAX_BYTES;

/// The way to webhooks. The API server opens no connection of its own.
pub trait Network: Send + Sync {
    /// A plain stream. The caller speaks TLS over it.
    fn connect<'a>(&'a self, to: &'a Destination) -> BoxFuture<'a, Result<Box<dyn Connection>, Unreached>>;
}

/// Any stream of bytes in both directions.
pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

/// Why a [`Network`] gave no connection.
pub enum Unreached {
    Because(String),
    /// The request is to go on as though there were no such webhook.
    Skipped,
}

pub(crate) async fn make_call(network: &dyn Network, call: &Call) -> Reply {
    let timeout = call.endpoint.timeout;
    match tokio::time::timeout(timeout, exchange(network, call)).await {
        Ok(Ok(response)) => Reply::Response(response),
        Ok(Err(Unreached::Because(why))) => Reply::Failure(why),
        Ok(Err(Unreached::Skipped)) => Reply::Skipped,
        // Go's words for a timeout, which programs search for.
        Err(_) => Reply::Failure(format!("context deadline exceeded: it did not answer within {timeout:?}")),
    }
}

async fn exchange(network: &dyn Network, Call { endpoint, request }: &Call) -> Result<Value, Unreached> {
    let (destination, path) = endpoint.address.as_ref().map_err(because("its address"))?;
    let connection = network.connect(destination).await?;
    let (host, port) = destination.host_and_port();
    let name = ServerName::try_from(host.clone()).map_err(because("its host"))?;
    let tls = TlsConnector::from(Arc::new(trust::settings(&endpoint.authorities).map_err(because("its caBundle"))?));
    let secure = tls.connect(name, connection).await.map_err(because(&format!("TLS with {host}")))?;

    let uid = uuid::Builder::from_random_bytes(fastrand::u128(..).to_be_bytes()).as_uuid().to_string();
    let mut review = json!({"kind": endpoint.review_kind, "apiVersion": endpoint.review_version, "request": request});
    review["request"]["uid"] = uid.as_str().into();
    let body = Bytes::from(review.to_string());
    let most = 2 * body.len() + SLACK_BYTES;
    let post = Request::post(format!("/{}?timeout={}s", path.trim_start_matches('/'), endpoint.timeout.as_secs()))
        .header(header::HOST, if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
        .header(header::CONTENT_TYPE, "application/json")
        .header(header::ACCEPT, "application/json, */*")
        .header(header::USER_AGENT, "kube-apiserver-admission")
        .body(Full::new(body))
        .map_err(because("its path"))?;

    let mut http = hyper::client::conn::http1::Builder::new();
    let (mut sender, driver) =
        http.title_case_headers(true).handshake(TokioIo::new(secure)).await.map_err(because("HTTP"))?;
    // The connection ends once it has answered and the sender has gone. Its own error shows in the answer's.
    let answer = async move {
        let (head, body) = sender.send_request(post).await.map_err(because("HTTP"))?.into_parts();
        Ok((head.status, Limited::new(body, most).collect().await.map_err(because("its answer"))?.to_bytes()))
    };
    let (status, body) = tokio::join!(answer, driver).0?;
    if !status.is_success() {
        return Err(Unreached::Because(format!(
            "it answered {status}: {:?}",
            abridged(&String::from_utf8_lossy(&body))
        )));
    }
    open(json::parse(&body).map_err(because("its answer is not JSON"))?.value, &review).map_err(Unreached::Because)
}

/// The response in an answer to a review. The older version asks less of its envelope.
fn open(mut answer: Value, review: &Value) -> Result<Value, String> {
    if !answer["response"].is_object() {
        return Err("its answer has no response".to_owned());
    }
    if json::text(&review["apiVersion"]).ends_with("/v1") {
        let echoes = [
            ("apiVersion", &answer["apiVersion"], &review["apiVersion"]),
            ("kind", &answer["kind"], &review["kind"]),
            ("response.uid", &answer["response"]["uid"], &review["request"]["uid"]),
        ];
        if let Some((field, found, wanted)) = echoes.into_iter().find(|(_, found, wanted)| found != wanted) {
            return Err(format!("its answer's {field} is {}, and must be {wanted}", abridged(&found.to_string())));
        }
    }
    Ok(answer["response"].take())
}

fn because<E: std::fmt::Display>(what: &str) -> impl FnOnce(E) -> Unreached {
    move |error| Unreached::Because(format!("{what}: {error}"))
}
