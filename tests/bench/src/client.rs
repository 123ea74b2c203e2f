//! A lean client for either cluster: JSON over HTTP/1.1 over TLS. It shares two cores with the server, so it reads an
//! answer as bytes, and parses one only while the clock is stopped.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use kicksled_model::json::text;
use kicksled_model::yaml;
use memchr::memmem;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::process::number;

#[derive(Clone)]
pub(crate) struct Api {
    address: SocketAddr,
    tls: TlsConnector,
    bearer: HeaderValue,
}

impl Api {
    pub(crate) fn of(kubeconfig: &Path) -> Result<Self> {
        let bytes = fs::read(kubeconfig).with_context(|| format!("cannot read {}", kubeconfig.display()))?;
        let config = yaml::parse(&bytes)?.value;
        let cluster = &config["clusters"][0]["cluster"];
        let authority = match cluster["certificate-authority"].as_str() {
            Some(path) => fs::read(path)?,
            None => STANDARD.decode(text(&cluster["certificate-authority-data"]))?,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&authority).flatten());
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
        let usual = ring::default_provider();
        // What Go's clients choose, less the post-quantum half.
        let (kx_groups, cipher_suites) =
            (vec![ring::kx_group::X25519], vec![ring::cipher_suite::TLS13_AES_128_GCM_SHA256]);
        let versions = ClientConfig::builder_with_provider(CryptoProvider { kx_groups, cipher_suites, ..usual }.into());
        let settings = versions.with_safe_default_protocol_versions()?;
        let address = text(&cluster["server"]).trim_start_matches("https://").parse()?;
        let tls = Arc::new(settings.with_root_certificates(roots).with_no_client_auth()).into();
        Ok(Self { address, tls, bearer: format!("Bearer {}", text(&config["users"][0]["user"]["token"])).parse()? })
    }

    pub(crate) async fn connect(&self) -> Result<Connection> {
        let socket = TcpStream::connect(self.address).await?;
        socket.set_nodelay(true)?;
        // rustls would read a few KiB at a time.
        let stream = self.tls.connect(self.address.ip().into(), BufReader::with_capacity(64 << 10, socket)).await?;
        let (sender, conversation) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(conversation);
        Ok(Connection { sender, bearer: self.bearer.clone(), answer: Vec::new() })
    }

    /// Waits until a kicksled's controllers and proxy have acted on everything.
    pub(crate) async fn settled(&self) -> Result<()> {
        self.connect().await?.get("/kicksled/v1/settle?timeoutSeconds=300").await.map(drop)
    }
}

/// Any answer but a success is an error.
pub(crate) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    bearer: HeaderValue,
    answer: Vec<u8>,
}

impl Connection {
    pub(crate) async fn get(&mut self, path: &str) -> Result<Answer<'_>> {
        self.call(Method::GET, path, String::new()).await
    }

    pub(crate) async fn create(&mut self, path: &str, object: String) -> Result<Answer<'_>> {
        self.call(Method::POST, path, object).await
    }

    pub(crate) async fn patch(&mut self, path: &str, merge_patch: String) -> Result<Answer<'_>> {
        self.call(Method::PATCH, path, merge_patch).await
    }

    pub(crate) async fn delete(&mut self, path: &str) -> Result<Answer<'_>> {
        self.call(Method::DELETE, path, String::new()).await
    }

    /// Checks that a list of objects which have no owners has so many, without keeping it.
    pub(crate) async fn must_list(&mut self, path: &str, wanted: usize) -> Result<()> {
        const MARK: &[u8] = br#""uid":""#;
        let (finder, mut found, mut seam) = (memmem::Finder::new(MARK), 0, Vec::new());
        let count = |piece: &[u8]| {
            // A mark may begin in one piece and end in another.
            let (head, rest) = piece.split_at(piece.len().min(MARK.len() - 1));
            seam.extend_from_slice(head);
            found += finder.find_iter(&seam).count() + finder.find_iter(piece).count();
            seam.extend_from_slice(&rest[rest.len().saturating_sub(MARK.len() - 1)..]);
            seam.drain(..seam.len().saturating_sub(MARK.len() - 1));
            Ok(false)
        };
        read_until(self.open(Method::GET, path, String::new()).await?, count).await?;
        ensure!(found == wanted, "{path} lists {found} objects, not {wanted}");
        Ok(())
    }

    /// Returns when the answer has begun.
    pub(crate) async fn open(&mut self, method: Method, path: &str, body: String) -> Result<Incoming> {
        let media_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder()
            .method(&method)
            .uri(path)
            .header(header::HOST, HeaderValue::from_static("127.0.0.1"))
            .header(header::USER_AGENT, HeaderValue::from_static("bench"))
            .header(header::AUTHORIZATION, &self.bearer)
            .header(header::CONTENT_TYPE, HeaderValue::from_static(media_type))
            .body(body.into());
        self.sender.ready().await?;
        let response = self.sender.send_request(request?).await?;
        let (status, body) = (response.status(), response.into_body());
        if !status.is_success() {
            bail!("{method} {path} got {status}: {}", String::from_utf8_lossy(&body.collect().await?.to_bytes()));
        }
        Ok(body)
    }

    async fn call(&mut self, method: Method, path: &str, body: String) -> Result<Answer<'_>> {
        let mut body = self.open(method, path, body).await?;
        self.answer.clear();
        while let Some(frame) = body.frame().await {
            self.answer.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
        Ok(Answer(&self.answer))
    }
}

/// Hands each piece of an answer to `has_had_enough`, until it says so or the answer ends. Tells which.
pub(crate) async fn read_until(
    mut body: Incoming,
    mut has_had_enough: impl FnMut(&[u8]) -> Result<bool>,
) -> Result<bool> {
    while let Some(frame) = body.frame().await {
        if has_had_enough(&frame?.into_data().unwrap_or_default())? {
            return Ok(true);
        }
    }
    Ok(false)
}

#[derive(Clone, Copy)]
pub(crate) struct Answer<'a>(pub &'a [u8]);

impl Answer<'_> {
    pub(crate) fn must_hold(self, wanted: &str) -> Result<()> {
        let found = memmem::find(self.0, wanted.as_bytes()).map(drop);
        found.with_context(|| format!("an answer lacks {wanted}: {}", String::from_utf8_lossy(self.0)))
    }

    pub(crate) fn count(self, wanted: &str) -> usize {
        memmem::find_iter(self.0, wanted).count()
    }

    /// The first `resourceVersion` in it.
    pub(crate) fn revision(self) -> Result<u64> {
        const KEY: &[u8] = br#""resourceVersion":""#;
        let rest = memmem::find(self.0, KEY).map_or(&[][..], |at| &self.0[at + KEY.len()..]);
        number(&String::from_utf8_lossy(rest.split(|&byte| byte == b'"').next().unwrap_or_default()))
    }

    pub(crate) fn json(self) -> Result<Value> {
        Ok(serde_json::from_slice(self.0)?)
    }
}
