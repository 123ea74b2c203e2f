//! The warning about a TLS Secret whose certificate and key cannot be used together.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{Error, InconsistentKeys};

use crate::access::credentials::provider;
use crate::cursor::Cursor;

pub(super) fn key_pair(secret: Cursor) {
    if secret.at("type").str() != "kubernetes.io/tls" {
        return;
    }
    let [certificate, key] =
        ["tls.crt", "tls.key"].map(|name| STANDARD.decode(secret.at("data").at(name).str()).unwrap_or_default());
    let Ok(certificate) = CertificateDer::from_pem_slice(&certificate) else {
        return secret.warn("tls: failed to find any PEM data in certificate input");
    };
    let Ok(key) = PrivateKeyDer::from_pem_slice(&key) else {
        return secret.warn("tls: failed to find any PEM data in key input");
    };
    // Any other error may only mean that the key is of a type which rustls does not support.
    let pair = CertifiedKey::from_der(vec![certificate], key, &provider());
    if matches!(pair, Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch))) {
        secret.warn("tls: private key does not match public key");
    }
}
