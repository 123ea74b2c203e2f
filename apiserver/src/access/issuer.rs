//! The issuer of ServiceAccount tokens: its name, its key, and the OpenID documents that tell others of both.
//!
//! ring signs and verifies a JWT in a few lines for one fixed header, and no JWT crate would take fewer. `jsonwebtoken` also
//! picks one backend for the whole process by its cargo features, and panics if a user's crate picks the other.

use std::collections::BTreeMap;
use std::sync::Mutex;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kicksled_store::lock;
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::rsa::PublicKeyComponents;
use ring::signature::{self, EcdsaKeyPair, KeyPair, RsaKeyPair, UnparsedPublicKey};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::credentials::CredentialsError;

/// This server, under the name that upstream usually has.
pub(super) const DEFAULT_ISSUER: &str = "https://kubernetes.default.svc.cluster.local";

pub(crate) const JWKS_PATH: &str = "/openid/v1/jwks";

const MAX_REMEMBERED: usize = 4096;

pub(crate) struct Issuer {
    /// It is this server's audience too.
    pub url: String,
    key: SigningKey,
    /// The public key, as a JWK.
    jwk: Value,
    /// Encoded. A token with any other header is not ours, so a token cannot choose its algorithm.
    header: String,
    /// Good signatures, by the digest of what they sign. To verify one costs more than the rest of a request. And an
    /// ECDSA signature is random, so a Pod's token would otherwise be a new file each time that it is asked for.
    remembered: Mutex<BTreeMap<Vec<u8>, Vec<u8>>>,
}

enum SigningKey {
    P256(EcdsaKeyPair),
    Rsa(RsaKeyPair),
}

impl Issuer {
    /// `key` is PEM: P-256 or RSA as PKCS #8, or RSA as PKCS #1.
    pub(super) fn new(url: &str, key: &[u8]) -> Result<Self, CredentialsError> {
        let der = pem::parse(key).map_err(|_| CredentialsError::UnusableTokenKey)?.into_contents();
        let key = EcdsaKeyPair::from_pkcs8(&signature::ECDSA_P256_SHA256_FIXED_SIGNING, &der, &SystemRandom::new())
            .map(SigningKey::P256)
            .or_else(|_| RsaKeyPair::from_pkcs8(&der).or_else(|_| RsaKeyPair::from_der(&der)).map(SigningKey::Rsa))
            .map_err(|_| CredentialsError::UnusableTokenKey)?;
        let mut jwk = match &key {
            SigningKey::P256(key) => {
                // A byte that names the form is followed by the two coordinates.
                let (x, y) = key.public_key().as_ref()[1..].split_at(32);
                json!({"kty": "EC", "alg": "ES256", "crv": "P-256", "x": encode(x), "y": encode(y)})
            }
            SigningKey::Rsa(key) => {
                let PublicKeyComponents::<Vec<u8>> { n, e } = key.public().into();
                json!({"kty": "RSA", "alg": "RS256", "n": encode(n), "e": encode(e)})
            }
        };
        (jwk["kid"], jwk["use"]) = (encode(digest(&SHA256, jwk.to_string().as_bytes())).into(), "sig".into());
        let header = encode(json!({"alg": jwk["alg"], "kid": jwk["kid"]}).to_string());
        Ok(Self { url: url.to_owned(), key, jwk, header, remembered: Mutex::default() })
    }

    pub(super) fn sign(&self, claims: &Value) -> Result<String, CredentialsError> {
        let signed = format!("{}.{}", self.header, encode(claims.to_string()));
        let signature = match self.recall(&signed) {
            Some(signature) => signature,
            None => self.key.sign(signed.as_bytes()).map_err(|_| CredentialsError::NoRandomness)?,
        };
        self.remember(&signed, &signature);
        Ok(format!("{signed}.{}", encode(signature)))
    }

    /// A token's claims. Nothing is parsed until the signature is known to be good.
    pub(super) fn verify(&self, token: &[u8]) -> Option<Value> {
        let (signed, signature) = str::from_utf8(token).ok()?.rsplit_once('.')?;
        let claims = signed.strip_prefix(&self.header)?.strip_prefix('.')?;
        let signature = URL_SAFE_NO_PAD.decode(signature).ok()?;
        let known = self.recall(signed);
        if !known.as_ref().is_some_and(|known| known.ct_eq(&signature).into()) {
            self.key.public().verify(signed.as_bytes(), &signature).ok()?;
        }
        if known.is_none() {
            self.remember(signed, &signature);
        }
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
    }

    /// The OpenID provider configuration. `server` is the URL at which the client has reached this server.
    pub(crate) fn configuration(&self, server: &str) -> Value {
        json!({
            "issuer": self.url,
            "jwks_uri": format!("{server}{JWKS_PATH}"),
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": [self.jwk["alg"]],
        })
    }

    pub(crate) fn key_set(&self) -> Value {
        json!({"keys": [self.jwk]})
    }

    fn recall(&self, signed: &str) -> Option<Vec<u8>> {
        let digest = digest(&SHA256, signed.as_bytes());
        lock(&self.remembered).get(digest.as_ref()).cloned()
    }

    fn remember(&self, signed: &str, signature: &[u8]) {
        let (digest, mut remembered) = (digest(&SHA256, signed.as_bytes()), lock(&self.remembered));
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(digest.as_ref().to_vec(), signature.to_vec());
    }
}

impl SigningKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, ring::error::Unspecified> {
        match self {
            Self::P256(key) => Ok(key.sign(&SystemRandom::new(), message)?.as_ref().to_vec()),
            Self::Rsa(key) => {
                let mut bytes = vec![0; key.public().modulus_len()];
                key.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut bytes).map(|()| bytes)
            }
        }
    }

    fn public(&self) -> UnparsedPublicKey<&[u8]> {
        match self {
            Self::P256(key) => UnparsedPublicKey::new(&signature::ECDSA_P256_SHA256_FIXED, key.public_key().as_ref()),
            Self::Rsa(key) => UnparsedPublicKey::new(&signature::RSA_PKCS1_2048_8192_SHA256, key.public().as_ref()),
        }
    }
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}
