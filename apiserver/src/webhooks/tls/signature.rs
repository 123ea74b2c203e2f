//! Checks one signature. ring checks the usual kinds, and other libraries those that only Go accepts.

use der::Decode;
use der::asn1::UintRef;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use ring::signature::{
    RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY, RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY, UnparsedPublicKey,
};
use rsa::BoxedUint;
use rustls::SignatureScheme;
use rustls::pki_types::SignatureVerificationAlgorithm;
use rustls::pki_types::alg_id::{self, AlgorithmIdentifier, ECDSA_P521, RSA_ENCRYPTION};
use sha2::digest::FixedOutputReset;
use sha2::{Digest, Sha256, Sha384, Sha512};

use crate::access::credentials::provider;
use crate::access::x509::PublicKey;

/// Takes a key, a message and a signature.
type Verify = fn(&[u8], &[u8], &[u8]) -> Option<()>;

/// A kind of key, a kind of signature, that signature's name in TLS, and its check.
struct Algorithm(AlgorithmIdentifier, AlgorithmIdentifier, SignatureScheme, Verify);

/// P-521, and RSA from 1,024 bits.
static RARE: [Algorithm; 8] = [
    Algorithm(ECDSA_P521, alg_id::ECDSA_SHA256, SignatureScheme::ECDSA_NISTP256_SHA256, p521::<Sha256>),
    Algorithm(ECDSA_P521, alg_id::ECDSA_SHA384, SignatureScheme::ECDSA_NISTP384_SHA384, p521::<Sha384>),
    Algorithm(ECDSA_P521, alg_id::ECDSA_SHA512, SignatureScheme::ECDSA_NISTP521_SHA512, p521::<Sha512>),
    Algorithm(RSA_ENCRYPTION, alg_id::RSA_PSS_SHA256, SignatureScheme::RSA_PSS_SHA256, pss::<Sha256>),
    Algorithm(RSA_ENCRYPTION, alg_id::RSA_PSS_SHA384, SignatureScheme::RSA_PSS_SHA384, pss::<Sha384>),
    Algorithm(RSA_ENCRYPTION, alg_id::RSA_PSS_SHA512, SignatureScheme::RSA_PSS_SHA512, pss::<Sha512>),
    Algorithm(RSA_ENCRYPTION, alg_id::RSA_PKCS1_SHA256, SignatureScheme::RSA_PKCS1_SHA256, pkcs1_sha256),
    Algorithm(RSA_ENCRYPTION, alg_id::RSA_PKCS1_SHA512, SignatureScheme::RSA_PKCS1_SHA512, pkcs1_sha512),
];

/// Those that a server may sign its handshake with, in order of preference.
pub(super) fn schemes() -> Vec<SignatureScheme> {
    let usual = provider().signature_verification_algorithms.supported_schemes();
    [usual, vec![SignatureScheme::ECDSA_NISTP521_SHA512]].concat()
}

pub(super) fn of_handshake(scheme: SignatureScheme, key: PublicKey<'_>, message: &[u8], signature: &[u8]) -> bool {
    let usual = provider().signature_verification_algorithms.mapping.iter().filter(|(name, _)| *name == scheme);
    let usual = usual.flat_map(|(_, algorithms)| algorithms.iter());
    is_valid(usual, RARE.iter().filter(|it| it.2 == scheme), key, message, signature)
}

/// `algorithm` is as the certificate names it.
pub(super) fn of_certificate(algorithm: &[u8], key: PublicKey<'_>, message: &[u8], signature: &[u8]) -> bool {
    let usual =
        provider().signature_verification_algorithms.all.iter().filter(|it| *it.signature_alg_id() == *algorithm);
    is_valid(usual, RARE.iter().filter(|it| *it.1 == *algorithm), key, message, signature)
}

/// Whether one of the algorithms is for this kind of key, and accepts the signature.
fn is_valid(
    mut usual: impl Iterator<Item = &'static &'static dyn SignatureVerificationAlgorithm>,
    mut rare: impl Iterator<Item = &'static Algorithm>,
    key: PublicKey<'_>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let (kind, key) = (key.algorithm.value(), key.bits.raw_bytes());
    usual.any(|it| *it.public_key_alg_id() == *kind && it.verify_signature(key, message, signature).is_ok())
        || rare.any(|Algorithm(own, .., verify)| **own == *kind && verify(key, message, signature).is_some())
}

fn p521<D: Digest>(key: &[u8], message: &[u8], signature: &[u8]) -> Option<()> {
    let key = p521::ecdsa::VerifyingKey::from_sec1_bytes(key).ok()?;
    key.verify_prehash(&D::digest(message), &p521::ecdsa::Signature::from_der(signature).ok()?).ok()
}

fn pss<D: Digest + FixedOutputReset>(key: &[u8], message: &[u8], signature: &[u8]) -> Option<()> {
    let integers: [UintRef<'_>; 2] = Vec::from_der(key).ok()?.try_into().ok()?;
    let [modulus, exponent] = integers.map(|integer| BoxedUint::from_be_slice_vartime(integer.as_bytes()));
    rsa::PublicKey::new(modulus, exponent).ok()?.pss_verify::<D>(message, signature).ok()
}

fn pkcs1_sha256(key: &[u8], message: &[u8], signature: &[u8]) -> Option<()> {
    UnparsedPublicKey::new(&RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY, key).verify(message, signature).ok()
}

fn pkcs1_sha512(key: &[u8], message: &[u8], signature: &[u8]) -> Option<()> {
    UnparsedPublicKey::new(&RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY, key).verify(message, signature).ok()
}
