//! One HTTP request, over a connection of its own. Webhooks are on this machine, so a pool would save only a handshake.

use std::error::Error;
use std::fmt;
use std::io::{self, Read};
use std::net::IpAddr;

use axum::http::{Method, Request, Response, header};
use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use futures_util::future::{BoxFuture, Either, select};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use percent_encoding::{percent_decode_str, percent_encode_byte};
use url::{Position, Url};

use super::tls::{self, HTTP_1, HTTP_2, Trust};
use super::{Connection, Destination, Endpoint};
use crate::MAX_BYTES;

/// What a reply may take beyond twice the size of its request.
const SLACK_BYTES: usize = 2 * MAX_BYTES;
const MAX_HEADERS: usize = 1000;

/// What Go leaves unescaped in a path, besides letters and digits.
const PLAIN: &[u8] = b"-._~$&+,:;=@";

/// A URL that a review is sent to. It is displayed as one.
#[derive(Clone)]
pub(super) struct Target {
    pub destination: Destination,
    /// Only a redirect can lead to plain HTTP.
    is_https: bool,
    authority: String,
    path_and_query: String,
}

impl Target {
    pub(super) fn of(endpoint: &Endpoint) -> Result<Self, &'static str> {
        let (destination, path) = endpoint.address.clone()?;
        let (host, port) = destination.host_and_port();
        let authority = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let path_and_query = format!("{}?timeout={}s", clean(&path), endpoint.timeout.as_secs());
        Ok(Self { destination, is_https: true, authority, path_and_query })
    }

    pub(super) fn redirected(&self, location: &str) -> Result<Self, String> {
        let unusable = || format!("it redirects to {location:?}, which is no HTTP URL");
        let url = Url::parse(&self.to_string()).and_then(|base| base.join(location)).map_err(|_| unusable())?;
        match (url.scheme(), url.host_str(), url.port_or_known_default()) {
            (scheme @ ("http" | "https"), Some(host), Some(port)) => Ok(Self {
                destination: Destination::Host { host: host.trim_matches(['[', ']']).to_owned(), port },
                is_https: scheme == "https",
                authority: url[Position::BeforeHost..Position::AfterPort].to_owned(),
                path_and_query: url[Position::BeforePath..Position::AfterQuery].to_owned(),
            }),
            _ => Err(unusable()),
        }
    }

    /// POSTs the body, or GETs if there is none. The answer is whole and decompressed.
    pub(super) async fn send(
        &self,
        mut connection: Box<dyn Connection>,
        endpoint: &Endpoint,
        body: Option<Bytes>,
    ) -> Result<Response<Bytes>, String> {
        let mut is_http2 = false;
        if self.is_https {
            let (host, _) = match &endpoint.address {
                // Wherever a Service redirects to, the certificate must have the Service's name.
                Ok((service @ Destination::Service { .. }, _)) => service.host_and_port(),
                _ => self.destination.host_and_port(),
            };
            // Upstream offers HTTP/2 only to a webhook on its own machine.
            let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
            let protocols: &[_] = if is_local { &[HTTP_2, HTTP_1] } else { &[HTTP_1] };
            let secure = tls::connect(connection, &host, Trust::Bundle(&endpoint.authorities), None, protocols).await?;
            is_http2 = secure.get_ref().1.alpn_protocol() == Some(HTTP_2);
            connection = Box::new(secure);
        }
        let max_bytes = 2 * body.as_ref().map_or(0, Bytes::len) + SLACK_BYTES;
        let request = Request::builder().method(if body.is_some() { Method::POST } else { Method::GET });
        let request = if is_http2 {
            request.uri(self.to_string())
        } else {
            request.uri(&self.path_and_query).header(header::HOST, &self.authority)
        };
        let request = request
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::ACCEPT, "application/json, */*")
            .header(header::ACCEPT_ENCODING, "gzip")
            .header(header::USER_AGENT, "kube-apiserver-admission")
            .body(Full::new(body.unwrap_or_default()))
            .map_err(|error| format!("its URL: {error}"))?;
        exchange(TokioIo::new(connection), is_http2, request, max_bytes).await.map_err(|error| {
            let causes = std::iter::successors(Some(&*error as &dyn Error), |&error| error.source());
            Vec::from_iter(causes.map(ToString::to_string)).join(": ")
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", if self.is_https { "https" } else { "http" }, self.authority, self.path_and_query)
    }
}

/// A path as Go's client sends it: without `.`, `..`, doubled slashes or a slash at the end.
fn clean(path: &str) -> String {
    let (decoded, mut segments) = (Vec::from_iter(percent_decode_str(path)), Vec::new());
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || PLAIN.contains(&byte);
    let escape =
        |&byte: &u8| if is_plain(byte) { char::from(byte).into() } else { percent_encode_byte(byte).to_owned() };
    for segment in decoded.split(|byte| *byte == b'/') {
        match segment {
            b"" | b"." => {}
            b".." => drop(segments.pop()),
            _ => segments.push(String::from_iter(segment.iter().map(escape))),
        }
    }
    format!("/{}", segments.join("/"))
}

type Failure = Box<dyn Error + Send + Sync>;

/// Boxed, since the compiler cannot prove through its callers that hyper's futures are `Send`.
fn exchange(
    connection: TokioIo<impl Connection>,
    is_http2: bool,
    request: Request<Full<Bytes>>,
    max_bytes: usize,
) -> BoxFuture<'static, Result<Response<Bytes>, Failure>> {
    Box::pin(async move {
        if is_http2 {
            let (mut sender, driver) = http2::handshake(TokioExecutor::new(), connection).await?;
            return drive_connection(driver, async { read(sender.send_request(request).await?, max_bytes).await })
                .await;
        }
        let (mut sender, driver) = http1::Builder::new()
            .title_case_headers(true)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .max_headers(MAX_HEADERS)
            .handshake(connection)
            .await?;
        drive_connection(driver, async { read(sender.send_request(request).await?, max_bytes).await }).await
    })
}

/// Runs a connection until the answer is there. If it fails, that shows in the answer.
async fn drive_connection<T>(connection: impl Future, answer: impl Future<Output = T>) -> T {
    match select(Box::pin(connection), Box::pin(answer)).await {
        Either::Left((_, answer)) => answer.await,
        Either::Right((answer, _)) => answer,
    }
}

async fn read(answer: Response<Incoming>, max_bytes: usize) -> Result<Response<Bytes>, Failure> {
    let (head, mut body) = answer.into_parts();
    let ends_with_connection = head.version < axum::http::Version::HTTP_2
        && !head.headers.contains_key(header::CONTENT_LENGTH)
        && !head.headers.contains_key(header::TRANSFER_ENCODING);
    let mut bytes = Vec::new();
    while bytes.len() <= max_bytes {
        match body.frame().await {
            Some(Ok(frame)) => bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Some(Err(error)) if !(ends_with_connection && lacks_close_notify(&error)) => return Err(error.into()),
            _ => break,
        }
    }
    let is_gzip =
        head.headers.get(header::CONTENT_ENCODING).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"gzip"));
    if is_gzip && (1..=max_bytes).contains(&bytes.len()) {
        let compressed = std::mem::take(&mut bytes);
        MultiGzDecoder::new(&compressed[..]).take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    }
    if bytes.len() > max_bytes {
        return Err(format!("its answer is longer than the limit of {max_bytes} bytes").into());
    }
    Ok(Response::from_parts(head, bytes.into()))
}

/// Many servers, Python's among them, close the socket without ending TLS first.
pub(crate) fn lacks_close_notify(error: &(dyn Error + 'static)) -> bool {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.any(|cause| cause.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::UnexpectedEof))
}
