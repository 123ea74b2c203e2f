//! Client certificates. The handshake only proves that a client holds its certificate's key. Whether the certificate
//! is valid is checked with each request, so that it expires on time, and so that a client which brings a useless one
//! can still show the token.

use std::sync::{Arc, Mutex};

use kicksled_store::lock;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use crate::User;
use crate::access::x509;

/// Wraps a verifier that trusts the cluster's authority.
#[derive(Debug)]
pub(super) struct ClientCertificates(pub Arc<dyn ClientCertVerifier>);

type Proof = Result<HandshakeSignatureValid, Error>;

/// A connection's certificate. Its peer holds the key, but it may be anyone's.
pub(super) struct PeerCertificate {
    pub certificate: CertificateDer<'static>,
    /// Checking a signature costs more than the rest of a request, and a verdict cannot change within a second.
    pub verdict: Mutex<Option<(UnixTime, Option<User>)>>,
}

impl ClientCertificates {
    /// Whom it names, if the authority signed it for a client and it is valid now.
    pub(super) fn user(&self, PeerCertificate { certificate, verdict }: &PeerCertificate) -> Option<User> {
        let check = || {
            let verified = self.verify(certificate);
            verified.inspect_err(|why| tracing::debug!("a client certificate is ignored: {why}")).ok()?;
            x509::user(x509::subject(certificate)?)
        };
        let (now, mut verdict) = (UnixTime::now(), lock(verdict));
        verdict.take_if(|(then, _)| *then != now);
        verdict.get_or_insert_with(|| (now, check())).1.clone()
    }

    fn verify(&self, certificate: &CertificateDer<'_>) -> Result<ClientCertVerified, Error> {
        self.0.verify_client_cert(certificate, &[], UnixTime::now())
    }

    /// A certificate from another authority may be of a sort that rustls cannot check. It needs no proof, as it will
    /// never count. That does not go for one that is merely not valid yet.
    fn verify_unless_untrusted(&self, certificate: &CertificateDer<'_>, proof: Proof) -> Proof {
        proof.or_else(|error| {
            let is_foreign = ParsedCertificate::try_from(certificate).is_err()
                || matches!(self.verify(certificate), Err(Error::InvalidCertificate(CertificateError::UnknownIssuer)));
            if is_foreign { Ok(HandshakeSignatureValid::assertion()) } else { Err(error) }
        })
    }
}

impl ClientCertVerifier for ClientCertificates {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, message: &[u8], by: &CertificateDer<'_>, signed: &DigitallySignedStruct) -> Proof {
        self.verify_unless_untrusted(by, self.0.verify_tls12_signature(message, by, signed))
    }

    fn verify_tls13_signature(&self, message: &[u8], by: &CertificateDer<'_>, signed: &DigitallySignedStruct) -> Proof {
        self.verify_unless_untrusted(by, self.0.verify_tls13_signature(message, by, signed))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        // ring cannot check P-521, but a Go client with such a key would hang up if it were not offered.
        [self.0.supported_verify_schemes(), vec![SignatureScheme::ECDSA_NISTP521_SHA512]].concat()
    }
}
