//! Checks one signature. ring checks the usual kinds, and other libraries those that only Go accepts.

use der::Decode;
use der::asn1::UintRef;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use ring::signature::{
    RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY, RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY, RsaParameters,
    UnparsedPublicKey,
};
use rsa::BoxedUint;
use rustls::SignatureScheme;
use rustls::pki_types::alg_id::{self, AlgorithmIdentifier, ECDSA_P521, RSA_ENCRYPTION};
use rustls::pki_types::{InvalidSignature, SignatureVerificationAlgorithm};
use sha2::digest::FixedOutputReset;
use sha2::{Digest, Sha256, Sha384, Sha512};

use crate::access::credentials::provider;
use crate::access::x509::PublicKey;

/// Takes a key, a message and a signature.
type Verify = fn(&[u8], &[u8], &[u8]) -> Option<()>;

/// A kind of key, a kind of signature, that signature's name in TLS, and its check.
#[derive(Debug)]
struct Algorithm(AlgorithmIdentifier, AlgorithmIdentifier, SignatureScheme, Verify);

/// P-521, and RSA from 1,024 bits.
static RARE: [Algorithm; 8] = [
    Algorithm(ECDSA_P521, alg_id::ECDSA_SHA256, SignatureScheme::ECDSA_NISTP256_SHA256, p521::<Sha256>),
    Algorithm(ECDSA_P521, alg_id::ECDSA_SHA384, SignatureScheme::ECDSA_NISTP384_SHA384, p521::<Sha384>),
    Algorithm(ECDSA_P521, alg_id::ECDSA_SHA512, SignatureScheme::ECDSA_NISTP521_SHA512, p521::<Sha512>),
    Algorithm(RSA_ENCRYPTION, alg_id::RSA_PSS_SHA256, SignatureScheme::RSA_PSS_SHA256, pss::<Sha256>),
    Algorithm(RSA_ENCRYPTION, alg_id::RSA_PSS_SHA384, SignatureScheme::RSA_PSS_SHA384, pss::<Sha384>),
    Algorithm(RSA_ENCRYPTION, alg_id::RSA_PSS_SHA512, SignatureScheme::RSA_PSS_SHA512, pss::<Sha512>),
    Algorithm(
        RSA_ENCRYPTION,
        alg_id::RSA_PKCS1_SHA256,
        SignatureScheme::RSA_PKCS1_SHA256,
        |key, message, signature| pkcs1(&RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY, key, message, signature),
    ),
    Algorithm(
        RSA_ENCRYPTION,
        alg_id::RSA_PKCS1_SHA512,
        SignatureScheme::RSA_PKCS1_SHA512,
        |key, message, signature| pkcs1(&RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY, key, message, signature),
    ),
];

impl SignatureVerificationAlgorithm for Algorithm {
    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.0
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.1
    }

    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        self.3(key, message, signature).ok_or(InvalidSignature)
    }
}

/// Those that a server may sign its handshake with, in order of preference.
pub(super) fn schemes() -> Vec<SignatureScheme> {
    let usual = provider().signature_verification_algorithms.supported_schemes();
    [usual, vec![SignatureScheme::ECDSA_NISTP521_SHA512]].concat()
}

pub(super) fn of_handshake(scheme: SignatureScheme, key: PublicKey<'_>, message: &[u8], signature: &[u8]) -> bool {
    let usual = provider().signature_verification_algorithms.mapping.iter().filter(|(name, _)| *name == scheme);
    let rare = RARE.iter().filter(|algorithm| algorithm.2 == scheme).map(|algorithm| algorithm as _);
    is_valid(usual.flat_map(|(_, algorithms)| algorithms.iter().copied()).chain(rare), key, message, signature)
}

/// `algorithm` is as the certificate names it.
pub(super) fn of_certificate(algorithm: &[u8], key: PublicKey<'_>, message: &[u8], signature: &[u8]) -> bool {
    let all = provider().signature_verification_algorithms.all.iter().copied().chain(RARE.iter().map(|it| it as _));
    is_valid(all.filter(|it| *it.signature_alg_id() == *algorithm), key, message, signature)
}

fn is_valid(
    algorithms: impl Iterator<Item = &'static dyn SignatureVerificationAlgorithm>,
    key: PublicKey<'_>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let mut fitting = algorithms.filter(|algorithm| *algorithm.public_key_alg_id() == *key.algorithm.value());
    fitting.any(|algorithm| algorithm.verify_signature(key.bits.raw_bytes(), message, signature).is_ok())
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

fn pkcs1(parameters: &'static RsaParameters, key: &[u8], message: &[u8], signature: &[u8]) -> Option<()> {
    UnparsedPublicKey::new(parameters, key).verify(message, signature).ok()
}
