//! One repository on one server, with one credential: its requests, their retries, and what their errors mean.
//! `oci-client` speaks the protocol.

use std::error::Error as _;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use oci_client::client::{BlobResponse, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, RegistryOperation, manifest as media};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;

use crate::digest::Digest;
use crate::error::invalid;
use crate::manifest::Descriptor;
use crate::mirror::Endpoint;
use crate::reference::{Version, split_port};
use crate::{Credential, Error, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server may send nothing.
const STALL_TIMEOUT: Duration = Duration::from_millis(if cfg!(test) { 2_000 } else { 20_000 });
/// The pauses between attempts that get no further.
const RETRY_DELAYS: [Duration; 4] = [pause(100), pause(400), pause(1_000), pause(2_000)];
const MANIFEST_TYPES: [&str; 4] = [
    media::OCI_IMAGE_INDEX_MEDIA_TYPE,
    media::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    media::OCI_IMAGE_MEDIA_TYPE,
    media::IMAGE_MANIFEST_MEDIA_TYPE,
];

const fn pause(milliseconds: u64) -> Duration {
    Duration::from_millis(if cfg!(test) { 1 } else { milliseconds })
}

pub(crate) struct Registry<'a> {
    client: Client,
    endpoint: &'a Endpoint,
    credential: Option<&'a Credential>,
}

impl<'a> Registry<'a> {
    pub(crate) async fn connect(endpoint: &'a Endpoint, credential: Option<&'a Credential>) -> Result<Self, Error> {
        retry(|| async {
            let is_tls = match endpoint.is_tls {
                Some(is_tls) => is_tls,
                None => speaks_tls(&endpoint.host).await,
            };
            let client = tokio::task::spawn_blocking(move || client(is_tls)).await.map_err(std::io::Error::from)??;
            let registry = Self { client, endpoint, credential };
            registry.log_in().await.map(|()| registry)
        })
        .await
    }

    async fn log_in(&self) -> Result<(), Error> {
        let token = self.client.auth(&self.name(None), &self.auth(), RegistryOperation::Pull).await;
        // The client would panic on a token that is no header value.
        if token.map_err(|error| self.explain(error))?.is_some_and(|token| token.contains(char::is_control)) {
            return Err(ErrorKind::Denied.error("the registry's token is malformed"));
        }
        Ok(())
    }

    /// The digest that a tag has now. Docker Hub does not count this request towards its limit on pulls.
    pub(crate) async fn digest(&self, version: &Version) -> Result<String, Error> {
        let digest = self.client.fetch_manifest_digest(&self.name(Some(version)), &self.auth()).await;
        digest.map_err(|error| self.explain(error))
    }

    /// A manifest or an index, and its digest. The client verifies one that is asked for by digest.
    pub(crate) async fn manifest(&self, version: &Version) -> Result<(Bytes, Digest), Error> {
        let (name, auth) = (self.name(Some(version)), self.auth());
        let (bytes, digest) = retry(|| async {
            self.client.pull_manifest_raw(&name, &auth, &MANIFEST_TYPES).await.map_err(|error| self.explain(error))
        })
        .await?;
        Ok((bytes, digest.parse().map_err(invalid)?))
    }

    /// Sends a blob's bytes to `chunks`, unverified, until they end or nobody receives them. After a failure it asks
    /// for the rest, and skips what it already has if the server starts again.
    pub(crate) async fn download(
        &self,
        blob: &Descriptor,
        chunks: mpsc::Sender<Bytes>,
        progress: impl Fn(u64),
    ) -> Result<(), Error> {
        let (mut received, mut delays, mut may_log_in) = (0, RETRY_DELAYS.iter(), true);
        loop {
            let before = received;
            let Err(error) = self.download_from(&mut received, blob, &chunks, &progress).await else { return Ok(()) };
            if received > before {
                (delays, may_log_in) = (RETRY_DELAYS.iter(), true);
            }
            match (error.kind(), delays.next()) {
                (ErrorKind::Unavailable, Some(delay)) => tokio::time::sleep(*delay).await,
                // The token may have expired.
                (ErrorKind::Denied, _) if std::mem::take(&mut may_log_in) => self.log_in().await?,
                _ => return Err(error),
            }
        }
    }

    async fn download_from(
        &self,
        received: &mut u64,
        blob: &Descriptor,
        chunks: &mpsc::Sender<Bytes>,
        progress: impl Fn(u64),
    ) -> Result<(), Error> {
        let (name, digest) = (self.name(None), blob.digest.to_string());
        let response = match *received {
            0 => self.client.pull_blob_stream(&name, digest.as_str()).await.map(BlobResponse::Full),
            offset => self.client.pull_blob_stream_partial(&name, digest.as_str(), offset, None).await,
        };
        let (mut body, mut position) = match response.map_err(|error| self.explain(error))? {
            BlobResponse::Full(body) => (body, 0),
            BlobResponse::Partial(body) => (body, *received),
        };
        let wrong_size = || invalid(format!("the content is damaged: its size should be {} bytes", blob.size));
        if position == 0 && body.content_length.is_some_and(|length| length != blob.size) {
            return Err(wrong_size());
        }
        while *received < blob.size {
            let chunk = body.stream.next().await.and_then(Result::ok);
            let Some(chunk) = chunk else {
                let message = format!("the download stalled or broke off after {received} of {} bytes", blob.size);
                return Err(ErrorKind::Unavailable.error(message));
            };
            let known = (*received - position).min(chunk.len() as u64);
            position += chunk.len() as u64;
            if position > blob.size {
                return Err(wrong_size());
            }
            let new = chunk.slice(known as usize..);
            *received += new.len() as u64;
            progress(new.len() as u64);
            if chunks.send(new).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    fn name(&self, version: Option<&Version>) -> oci_client::Reference {
        let Endpoint { host, repository, origin, .. } = self.endpoint;
        let (registry, repository) = (origin.as_ref().unwrap_or(host).clone(), repository.clone());
        let mut name = match version {
            Some(Version::Digest(digest)) => {
                oci_client::Reference::with_digest(registry, repository, digest.to_string())
            }
            Some(Version::Tag(tag)) => oci_client::Reference::with_tag(registry, repository, tag.clone()),
            None => oci_client::Reference::with_tag(registry, repository, String::new()),
        };
        if origin.is_some() {
            name.set_mirror_registry(host.clone());
        }
        name
    }

    fn auth(&self) -> RegistryAuth {
        let basic = |login: &Credential| RegistryAuth::Basic(login.username.clone(), login.password.clone());
        self.credential.map_or(RegistryAuth::Anonymous, basic)
    }

    /// No URL is quoted, since a redirect's may have a signature that grants access.
    fn explain(&self, error: OciDistributionError) -> Error {
        use {ErrorKind::*, OciDistributionError as Oci, OciErrorCode as Code};
        let (kind, text) = match error {
            Oci::UnauthorizedError { .. } => (Denied, "401 Unauthorized".to_owned()),
            Oci::AuthenticationFailure(body) => (Denied, format!("failed to authorize: {body}")),
            Oci::RegistryTokenDecodeError(_) => (Denied, "the registry's token is malformed".to_owned()),
            Oci::RegistryError { envelope, .. } => {
                match envelope.errors.first().map(|first| (&first.code, &first.message)) {
                    Some((Code::Unauthorized | Code::Denied, message)) => (Denied, message.clone()),
                    Some((Code::Toomanyrequests, message)) => {
                        (Unavailable, format!("429 Too Many Requests: {message}"))
                    }
                    first => (NotFound, format!("not found: {}", first.map_or("", |(_, message)| message))),
                }
            }
            Oci::ServerError { code: 404, .. } => (NotFound, "not found".to_owned()),
            Oci::ServerError { code, message, .. } => {
                (if code == 403 { Denied } else { Unavailable }, format!("the server answered {code}: {message}"))
            }
            Oci::RequestError(error) if error.is_timeout() => {
                (Unavailable, "the server did not answer in time".to_owned())
            }
            Oci::RequestError(error) => {
                let error = error.without_url();
                let causes = std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string);
                let causes = Vec::from_iter(causes.filter(|cause| !cause.starts_with("client error")));
                (Unavailable, if causes.is_empty() { error.to_string() } else { causes.join(": ") })
            }
            other => (InvalidImage, other.to_string()),
        };
        let text = self.credential.map_or_else(|| text.clone(), |credential| credential.redact(&text));
        let words = Vec::from_iter(
            text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).take(100),
        );
        kind.error(String::from_iter(words.join(" ").chars().take(300)).trim_end_matches(':'))
    }
}

/// The future is made anew for each attempt.
async fn retry<T, F: Future<Output = Result<T, Error>>>(attempt: impl Fn() -> F) -> Result<T, Error> {
    let mut delays = RETRY_DELAYS.iter();
    loop {
        match (attempt().await, delays.next()) {
            (Err(error), Some(delay)) if error.kind() == ErrorKind::Unavailable => tokio::time::sleep(*delay).await,
            (result, _) => return result,
        }
    }
}

/// A TLS server answers a plain request with 400, or not with HTTP at all. Asking the other way round can take until
/// a timeout, since a plain server waits for the end of a line.
async fn speaks_tls(host: &str) -> bool {
    let (name, port) = split_port(host);
    let connection = tokio::net::TcpStream::connect(format!("{name}:{}", if port.is_empty() { "80" } else { port }));
    let ask = async {
        let Ok(mut connection) = connection.await else { return port.is_empty() };
        let (request, mut answer) =
            (format!("GET /v2/ HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"), [0; 12]);
        let is_answered =
            connection.write_all(request.as_bytes()).await.is_ok() && connection.read_exact(&mut answer).await.is_ok();
        !is_answered || !answer.starts_with(b"HTTP/") || answer.ends_with(b"400")
    };
    tokio::time::timeout(CONNECT_TIMEOUT, ask).await.unwrap_or(false)
}

fn client(is_tls: bool) -> Result<Client, Error> {
    // The client takes its cryptography only from this process-wide default. One that is already set stays.
    #[allow(deprecated, reason = "the other provider needs a C compiler and CMake")]
    drop(rustls::crypto::ring::default_provider().install_default());
    // It panics without a trusted certificate, even for plain HTTP.
    if rustls_native_certs::load_native_certs().certs.is_empty() {
        let message =
            "no trusted certificates were found; install ca-certificates, or set SSL_CERT_FILE to a file of them";
        return Err(ErrorKind::Store.error(message));
    }
    let variable =
        |names: &[&str]| names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
    let no_proxy = variable(&["NO_PROXY", "no_proxy"]).unwrap_or_default();
    let config = ClientConfig {
        protocol: if is_tls { ClientProtocol::Https } else { ClientProtocol::Http },
        connect_timeout: Some(CONNECT_TIMEOUT),
        read_timeout: Some(STALL_TIMEOUT),
        user_agent: concat!("kicksled/", env!("CARGO_PKG_VERSION")),
        https_proxy: variable(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]),
        http_proxy: variable(&["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]),
        // As in Go, loopback is never reached through a proxy.
        no_proxy: Some(format!("{no_proxy},localhost,127.0.0.0/8,::1")),
        ..ClientConfig::default()
    };
    Client::try_from(config).map_err(|_| ErrorKind::Store.error("HTTPS_PROXY or HTTP_PROXY is not a proxy's URL"))
}
