//! TLS toward a webhook or an extension API server, which trusts the certificates that Go trusts.
//!
//! rustls checks certificates by the rules of the public web. A webhook's are made by a script or a chart, and often
//! break those: `openssl req -x509` marks even a server's certificate as an authority's. So rustls does the handshake,
//! [`chain`] applies Go's rules to each [`certificate`], and libraries check each [`signature`].

mod certificate;
mod chain;
mod signature;

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, SignatureScheme};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use self::certificate::Certificate;
use super::Connection;
use crate::access::credentials::{ChainAndKey, provider};

pub(super) const HTTP_2: &[u8] = b"h2";
pub(crate) const HTTP_1: &[u8] = b"http/1.1";

/// For a webhook that has no `caBundle`. They are read when the first such webhook is called.
static SYSTEM_ROOTS: LazyLock<Arc<[CertificateDer<'static>]>> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    for error in found.errors {
        tracing::warn!("some of this machine's trusted certificates cannot be read: {error}");
    }
    found.certs.into()
});

/// Which servers' certificates are accepted.
pub(crate) enum Trust<'a> {
    /// Those that these authorities have signed, given as PEM. If there are none, the machine's count.
    Bundle(&'a [u8]),
    Anyone,
}

/// Makes the TLS handshake with the server `host`. `identity` is a client certificate, and `protocols` are offered by ALPN.
pub(crate) async fn connect<C: Connection>(
    connection: C,
    host: &str,
    trust: Trust<'_>,
    identity: Option<ChainAndKey>,
    protocols: &[&[u8]],
) -> Result<TlsStream<C>, String> {
    let name = ServerName::try_from(host.to_owned()).map_err(|error| format!("its host: {error}"))?;
    let roots = if let Trust::Bundle(bundle) = trust { Some(roots(bundle)?) } else { None };
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { roots }));
    let mut settings = match identity {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(|error| error.to_string())?,
        None => builder.with_no_client_auth(),
    };
    settings.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
    TlsConnector::from(Arc::new(settings)).connect(name, connection).await.map_err(|error| {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(Error::InvalidCertificate(CertificateError::Other(why))) => {
                format!("tls: failed to verify certificate: x509: {why}")
            }
            _ => format!("tls: the handshake with {host} failed: {error}"),
        }
    })
}

fn roots(bundle: &[u8]) -> Result<Arc<[CertificateDer<'static>]>, &'static str> {
    if bundle.is_empty() {
        return Ok(SYSTEM_ROOTS.clone());
    }
    let roots = Arc::<[_]>::from_iter(CertificateDer::pem_slice_iter(bundle).flatten());
    if parse_all(&roots).is_empty() {
        return Err("unable to load root certificates: its caBundle holds no certificate as PEM");
    }
    Ok(roots)
}

/// Leaves out those that are malformed.
fn parse_all<'a>(certificates: &'a [CertificateDer<'_>]) -> Vec<Certificate<'a>> {
    certificates.iter().filter_map(|der| Certificate::parse(der)).collect()
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    roots: Option<Arc<[CertificateDer<'static>]>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parse = |der| Certificate::parse(der).ok_or(CertificateError::BadEncoding);
        let (leaf, intermediates) =
            (parse(leaf)?, intermediates.iter().map(|der| parse(der)).collect::<Result<Vec<_>, _>>()?);
        let now = i64::try_from(now.as_secs()).ok().and_then(|seconds| Timestamp::from_second(seconds).ok());
        let now = now.ok_or(Error::FailedToGetCurrentTime)?;
        chain::verify(&leaf, &intermediates, &parse_all(roots), &name.to_str(), now)
            .map(|()| ServerCertVerified::assertion())
            .map_err(|why| CertificateError::Other(OtherError(Arc::new(std::io::Error::other(why)))).into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let leaf = Certificate::parse(leaf).ok_or(CertificateError::BadEncoding)?;
        let is_valid = signature::of_handshake(signed.scheme, leaf.fields.key, message, signed.signature());
        is_valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        use SignatureScheme::{RSA_PKCS1_SHA256, RSA_PKCS1_SHA384, RSA_PKCS1_SHA512};
        match signed.scheme {
            RSA_PKCS1_SHA256 | RSA_PKCS1_SHA384 | RSA_PKCS1_SHA512 => {
                Err(rustls::PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme.into())
            }
            _ => self.verify_tls12_signature(message, leaf, signed),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        signature::schemes()
    }
}
