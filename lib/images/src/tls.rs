//! Which certificates a registry may have: those that the machine's authorities, or `SSL_CERT_FILE`'s, have signed.
//!
//! A private registry often has one from `openssl req -x509`, which is its own authority. Docker accepts that if the
//! user trusts that very certificate. webpki never lets an authority be a server, so this adds the exception.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// The cryptography is given here, so that no process-wide default is set or needed.
pub(crate) fn config() -> ClientConfig {
    let verifier = Verifier::new(rustls_native_certs::load_native_certs().certs);
    let builder = ClientConfig::builder_with_provider(Arc::new(provider())).with_safe_default_protocol_versions();
    let builder = builder.expect("ring has them").dangerous();
    builder.with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth()
}

fn provider() -> rustls::crypto::CryptoProvider {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, and registries do not require one")]
    rustls::crypto::ring::default_provider()
}

#[derive(Debug)]
struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(trusted: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        Self { trusted, roots, algorithms: provider().signature_verification_algorithms }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(server)?;
        match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all) {
            // webpki has checked the dates by now.
            Err(error) if error.to_string().contains("CaUsedAsEndEntity") => {
                if !self.trusted.contains(server) {
                    return Err(rustls::CertificateError::UnknownIssuer.into());
                }
            }
            verified => verified?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    #[test]
    fn a_self_signed_certificate_must_be_trusted_current_and_for_the_name() {
        for is_ca in [IsCa::Ca(BasicConstraints::Unconstrained), IsCa::NoCa] {
            let [current, other, expired] = [4000, 4000, 2000].map(|year| {
                let mut params = CertificateParams::new(["registry.test".to_owned()]).unwrap();
                (params.is_ca, params.not_after) = (is_ca, date_time_ymd(year, 1, 1));
                params.self_signed(&KeyPair::generate().unwrap()).unwrap().der().clone()
            });
            let verifier = Verifier::new(vec![current.clone(), expired.clone()]);
            let accepts = |certificate, name: &str| {
                verifier.verify_server_cert(certificate, &[], &name.try_into().unwrap(), &[], UnixTime::now()).is_ok()
            };
            assert!(accepts(&current, "registry.test") && !accepts(&current, "other.test"));
            assert!(!accepts(&other, "registry.test") && !accepts(&expired, "registry.test"));
        }
    }
}
