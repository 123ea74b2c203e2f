//! What a pull asks of a registry, which is manifests and blobs, and how it tries again after a failure.

use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue, RANGE};
use reqwest::{Client, Method, Response, StatusCode, Url};
use tokio::sync::mpsc;

use crate::digest::Digest;
use crate::error::invalid;
use crate::http::{self, Session};
use crate::manifest::Descriptor;
use crate::mirror::Endpoint;
use crate::reference::Version;
use crate::{Credential, Error, ErrorKind};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";
const MAX_RETRIES: u32 = 5;
/// Each later delay is twice the one before.
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(if cfg!(test) { 1 } else { 100 });
/// No attempt is started after so long without progress.
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);

/// One repository on one server, with one credential.
pub(crate) struct Registry<'a> {
    session: Session<'a>,
    /// Tells a mirror of several registries which one is meant.
    query: String,
}

impl<'a> Registry<'a> {
    pub(crate) async fn connect(
        client: &'a Client,
        endpoint: &'a Endpoint,
        credential: Option<&'a Credential>,
    ) -> Result<Self, Error> {
        let url = |scheme: &str| {
            let url = Url::parse(&format!("{scheme}://{}/v2/", endpoint.host));
            url.map_err(|error| ErrorKind::Unavailable.error(format!("the address is malformed: {error}")))
        };
        let (plain, tls) = (url("http")?, url("https")?);
        let is_tls = match endpoint.is_tls {
            Some(is_tls) => is_tls,
            None => retry(|| speaks_tls(client, &plain, &tls)).await?,
        };
        let session = Session::new(client, if is_tls { tls } else { plain }, &endpoint.repository, credential);
        Ok(Self { session, query: endpoint.origin.as_ref().map(|origin| format!("?ns={origin}")).unwrap_or_default() })
    }

    /// The digest that a tag has now, if the registry says. Docker Hub does not count this towards its limit on pulls.
    pub(crate) async fn digest(&self, version: &Version) -> Option<Digest> {
        let response = self.ask_for_manifest(Method::HEAD, version).await.ok()?;
        response.headers().get("docker-content-digest")?.to_str().ok()?.parse().ok()
    }

    /// A manifest or an index, and its digest.
    pub(crate) async fn manifest(&self, version: &Version) -> Result<(Vec<u8>, Digest), Error> {
        let get = || async { http::document("the manifest", self.ask_for_manifest(Method::GET, version).await?).await };
        let bytes = retry(get).await?;
        let digest = match version {
            Version::Digest(digest) => digest.check(&bytes).map(|()| digest.clone())?,
            Version::Tag(_) => Digest::of(&bytes),
        };
        Ok((bytes, digest))
    }

    async fn ask_for_manifest(&self, method: Method, version: &Version) -> Result<Response, Error> {
        let path = match version {
            Version::Tag(tag) => format!("manifests/{tag}{}", self.query),
            Version::Digest(digest) => format!("manifests/{digest}{}", self.query),
        };
        self.session
            .send(method, &path, HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(MANIFEST_TYPES))]))
            .await
    }

    /// Sends a blob's bytes to `chunks`, unverified, until they end or nobody receives them.
    pub(crate) async fn download(
        &self,
        blob: &Descriptor,
        chunks: mpsc::Sender<Bytes>,
        progress: impl Fn(u64),
    ) -> Result<(), Error> {
        let (mut received, mut backoff) = (0, Backoff::new());
        loop {
            let before = received;
            let Err(error) = self.download_rest(&mut received, blob, &chunks, &progress).await else { return Ok(()) };
            if received > before {
                backoff = Backoff::new();
            }
            backoff.wait(error).await?;
        }
    }

    /// Asks for what has not been `received`. If the server starts from the beginning, the known part is skipped.
    async fn download_rest(
        &self,
        received: &mut u64,
        blob: &Descriptor,
        chunks: &mpsc::Sender<Bytes>,
        progress: impl Fn(u64),
    ) -> Result<(), Error> {
        let range = (*received > 0).then(|| (RANGE, format!("bytes={received}-").parse().expect("it is ASCII")));
        let path = format!("blobs/{}{}", blob.digest, self.query);
        let mut response = self.session.send(Method::GET, &path, HeaderMap::from_iter(range)).await?;
        let mut position = if response.status() == StatusCode::PARTIAL_CONTENT { *received } else { 0 };
        let wrong_size = || invalid(format!("the content is damaged: its size should be {} bytes", blob.size));
        if response.content_length().is_some_and(|length| length != blob.size - position) {
            return Err(wrong_size());
        }
        while *received < blob.size {
            let ended = || ErrorKind::Unavailable.error("the download ended early").retry_after(Duration::ZERO);
            let chunk = response.chunk().await.map_err(http::failed)?.ok_or_else(ended)?;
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
}

/// A TLS server answers a plain request with 400, or not at all. Asking the other way round could take until a
/// timeout, since a plain server waits for the end of a line.
async fn speaks_tls(client: &Client, plain: &Url, tls: &Url) -> Result<bool, Error> {
    match client.get(plain.clone()).send().await {
        Ok(response) if response.status() != StatusCode::BAD_REQUEST => Ok(false),
        Err(error) if error.is_timeout() => Err(http::failed(error)),
        _ => client.get(tls.clone()).send().await.map(|_| true).map_err(http::failed),
    }
}

async fn retry<T, F: Future<Output = Result<T, Error>>>(attempt: impl Fn() -> F) -> Result<T, Error> {
    let mut backoff = Backoff::new();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => backoff.wait(error).await?,
        }
    }
}

struct Backoff {
    retries: u32,
    start: Instant,
}

impl Backoff {
    fn new() -> Self {
        Self { retries: 0, start: Instant::now() }
    }

    /// Waits for the next attempt, or returns the error if there is to be none.
    async fn wait(&mut self, error: Error) -> Result<(), Error> {
        let may_retry = self.retries < MAX_RETRIES && self.start.elapsed() < RETRY_TIMEOUT;
        let Some(asked) = error.retry_after.filter(|_| may_retry) else { return Err(error) };
        tracing::debug!("trying a registry again: {error}");
        tokio::time::sleep(asked.max(FIRST_RETRY_DELAY * (1 << self.retries))).await;
        self.retries += 1;
        Ok(())
    }
}
