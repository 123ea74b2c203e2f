//! How clients and the server know each other: an authority that signs their certificates, a bearer token, the key that
//! signs ServiceAccounts' tokens, and the certificate that the server shows to extension API servers.
//!
//! Only those are kept. The server's own certificate is made anew at each start, so it never needs renewing.

use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PKCS_ECDSA_P256_SHA256, SanType,
};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::issuer::{self, DEFAULT_ISSUER};
use super::x509::{self, Request};

const SERVER_NAMES: [&str; 6] = [
    "127.0.0.1",
    "localhost",
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
];

/// The common name of the certificate that extension API servers are shown.
pub const FRONT_PROXY_NAME: &str = "front-proxy-client";

pub(crate) type ChainAndKey = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

/// Has no `Debug`, so that it cannot reach a log by accident.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    /// PEM.
    pub authority_certificate: String,
    authority_key: String,
    /// Whoever shows it is the cluster's admin.
    pub token: String,
    #[serde(default)]
    token_key: String,
    /// PEM. An extension API server believes whoever shows it about who is calling. So it signs itself: the authority signs
    /// whatever name an approved request asks for.
    #[serde(default)]
    pub front_proxy_certificate: String,
    #[serde(default)]
    front_proxy_key: String,
    /// Made from `token_key` when it is first needed, unless one has been given.
    #[serde(skip)]
    issuer: Arc<OnceLock<issuer::Issuer>>,
}

/// Certificates that somebody else has made for the server, all as PEM.
#[derive(Clone, Default)]
pub struct GivenTls {
    /// A chain and its key, to serve in the place of the cluster's own.
    pub server: Option<(Vec<u8>, Vec<u8>)>,
    /// Their clients are trusted as well as those of the cluster's own authority.
    pub client_authorities: Vec<u8>,
}

/// Shows no key.
impl std::fmt::Debug for GivenTls {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("GivenTls").finish_non_exhaustive()
    }
}

/// Why credentials, a certificate or the server's TLS settings could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CredentialsError {
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot encode a certificate: {0}")]
    Encoding(#[from] der::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("the certificates and the key that were given must be PEM")]
    NotPem,
    #[error("the key that signs tokens must be PEM: RSA of 2048 to 4096 bits, or P-256 as PKCS #8")]
    UnusableTokenKey,
    #[error("the system gave no random numbers")]
    NoRandomness,
    #[error("the authority's certificate cannot be read")]
    DamagedAuthority,
    #[error(
        "the request must be a PEM CERTIFICATE REQUEST, signed with its own RSA (2048 bits or more), P-256, P-384 or Ed25519 key"
    )]
    InvalidRequest,
    #[error("the request's subject needs a common name (CN), to be the user's name")]
    NamelessRequest,
}

impl Credentials {
    /// All new.
    pub fn generate() -> Result<Self, CredentialsError> {
        let key = new_key()?;
        let token: [u8; 32] = random()?;
        Self {
            authority_certificate: authority().self_signed(&key)?.pem(),
            authority_key: key.serialize_pem(),
            token: URL_SAFE_NO_PAD.encode(token),
            token_key: String::new(),
            front_proxy_certificate: String::new(),
            front_proxy_key: String::new(),
            issuer: Arc::default(),
        }
        .completed()
    }

    /// With new keys in the place of those that are missing. A data directory may hold only the authority and the token.
    pub fn completed(mut self) -> Result<Self, CredentialsError> {
        if self.token_key.is_empty() {
            self.token_key = new_key()?.serialize_pem();
        }
        if self.front_proxy_key.is_empty() {
            let (mut params, key) = (CertificateParams::default(), new_key()?);
            params.distinguished_name.push(DnType::CommonName, FRONT_PROXY_NAME);
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
            (self.front_proxy_certificate, self.front_proxy_key) =
                (params.self_signed(&key)?.pem(), key.serialize_pem());
        }
        Ok(self)
    }

    /// Issues ServiceAccounts' tokens under another name, or with another key, which is PEM. Neither is kept.
    pub fn issuing_tokens_as(self, url: Option<&str>, key: Option<&[u8]>) -> Result<Self, CredentialsError> {
        if url.is_none() && key.is_none() {
            return Ok(self);
        }
        let issuer = issuer::Issuer::new(url.unwrap_or(DEFAULT_ISSUER), key.unwrap_or(self.token_key.as_bytes()))?;
        Ok(Self { issuer: Arc::new(issuer.into()), ..self })
    }

    /// Takes the same time wherever the first wrong byte is.
    pub(crate) fn accepts(&self, token: &[u8]) -> bool {
        !token.is_empty() && bool::from(self.token.as_bytes().ct_eq(token))
    }

    pub(crate) fn issuer(&self) -> Result<&issuer::Issuer, CredentialsError> {
        if let Some(issuer) = self.issuer.get() {
            return Ok(issuer);
        }
        let issuer = issuer::Issuer::new(DEFAULT_ISSUER, self.token_key.as_bytes())?;
        Ok(self.issuer.get_or_init(|| issuer))
    }

    pub(crate) fn front_proxy(&self) -> Result<ChainAndKey, CredentialsError> {
        let key =
            PrivateKeyDer::from_pem_slice(self.front_proxy_key.as_bytes()).map_err(|_| CredentialsError::NotPem)?;
        Ok((certificates(self.front_proxy_certificate.as_bytes())?, key))
    }

    /// The `iss` of bound tokens, and this server's audience.
    pub(crate) fn issuer_url(&self) -> &str {
        self.issuer.get().map_or(DEFAULT_ISSUER, |issuer| &issuer.url)
    }

    /// Answers a PEM certificate request with a PEM certificate that is good for client authentication alone, from the
    /// first time until the second.
    pub fn issue_client_certificate(
        &self,
        request: &[u8],
        validity: [Timestamp; 2],
    ) -> Result<String, CredentialsError> {
        let pem = pem::parse(request).map_err(|_| CredentialsError::InvalidRequest)?;
        let request = Request::verified(pem.contents()).ok_or(CredentialsError::InvalidRequest)?;
        x509::user(request.subject).ok_or(CredentialsError::NamelessRequest)?;

        let (key, issuer) = (KeyPair::from_pem(&self.authority_key)?, self.authority_der()?);
        let issuer = x509::subject(&issuer).ok_or(CredentialsError::DamagedAuthority)?;
        let certificate = request.issue(issuer, &key, &authority().key_identifier(&key), validity)?;
        let pem = pem::Pem::new("CERTIFICATE", certificate);
        Ok(pem::encode_config(&pem, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF)))
    }

    /// Trusts what the authority has signed for clients, and the given ones, and nothing else.
    pub(crate) fn client_verifier(&self, given: &GivenTls) -> Result<Arc<dyn ClientCertVerifier>, CredentialsError> {
        let mut roots = RootCertStore::empty();
        roots.add(self.authority_der()?)?;
        if !given.client_authorities.is_empty() {
            certificates(&given.client_authorities)?.into_iter().try_for_each(|authority| roots.add(authority))?;
        }
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider())
            .build()
            .map_err(|_| CredentialsError::DamagedAuthority)
    }

    fn authority_der(&self) -> Result<CertificateDer<'static>, CredentialsError> {
        let pem = pem::parse(&self.authority_certificate).map_err(|_| CredentialsError::DamagedAuthority)?;
        Ok(pem.into_contents().into())
    }

    fn server_certificate(&self, cluster_ip: Ipv4Addr) -> Result<ChainAndKey, CredentialsError> {
        let mut server = CertificateParams::new(SERVER_NAMES.map(String::from))?;
        server.subject_alt_names.push(SanType::IpAddress(cluster_ip.into()));
        server.distinguished_name.push(DnType::CommonName, "kicksled");
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python refuses a certificate without it.
        server.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        let certificate = server.signed_by(&key, &Issuer::new(authority(), KeyPair::from_pem(&self.authority_key)?))?;
        Ok((vec![certificate.into()], PrivatePkcs8KeyDer::from(key.serialize_der()).into()))
    }

    pub(crate) fn tls(
        &self,
        given: &GivenTls,
        cluster_ip: Ipv4Addr,
        clients: Arc<dyn ClientCertVerifier>,
    ) -> Result<ServerConfig, CredentialsError> {
        let (chain, key) = match &given.server {
            Some((chain, key)) => {
                (certificates(chain)?, PrivateKeyDer::from_pem_slice(key).map_err(|_| CredentialsError::NotPem)?)
            }
            None => self.server_certificate(cluster_ip)?,
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }
}

/// The user that a PEM certificate request names, if the request is valid.
pub(crate) fn requested_user(request: &[u8]) -> Option<crate::User> {
    x509::user(Request::verified(pem::parse(request).ok()?.contents())?.subject)
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, CredentialsError> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    all.ok().filter(|all| !all.is_empty()).ok_or(CredentialsError::NotPem)
}

pub(crate) fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// P-256 is many times quicker than rcgen's default, and is used for each handshake and each request with a certificate.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

pub(super) fn random<const N: usize>() -> Result<[u8; N], CredentialsError> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| CredentialsError::NoRandomness)?;
    Ok(bytes)
}

/// Stored authorities were made from these, and sign under this name. It must not change.
fn authority() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "kicksled authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    params
}
