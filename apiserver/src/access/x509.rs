//! Reads the user that a certificate names, and issues a client certificate for a request.
//!
//! rustls checks a client's certificate. rcgen cannot issue one, because it keeps one value for each part of a name, and
//! a user's groups are all organisations: `O=dev, O=ops, CN=ann`. So a request's subject and key are copied as they
//! are, and nothing else that it asks for is read.

use der::asn1::{AnyRef, BitStringRef, ObjectIdentifier, OctetString};
use der::oid::db::{rfc4519, rfc5280, rfc5912};
use der::{DateTime, Decode, Encode, Sequence};
use jiff::Timestamp;
use rcgen::{KeyPair, PKCS_ECDSA_P384_SHA384, SigningKey};
use x509_cert::ext::pkix::{AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages};
use x509_cert::ext::{Extension, ToExtension};
use x509_cert::name::Name;
use x509_cert::time::Time;
use x509_cert::{AlgorithmIdentifier, Version};

use super::credentials::{CredentialsError, provider, random};
use crate::User;

/// A certificate or a certificate request. The contents stay encoded, since the signature is over those exact bytes.
#[derive(Sequence)]
pub(crate) struct Signed<'a> {
    pub contents: AnyRef<'a>,
    pub algorithm: AnyRef<'a>,
    pub signature: BitStringRef<'a>,
}

/// The contents of a certificate, as RFC 5280 lays them out. x509-cert's own type refuses some that Go accepts, such as
/// those with a long serial number or a time before 1970.
#[derive(Sequence)]
pub(crate) struct TbsCertificate<'a> {
    #[asn1(context_specific = "0", default = "Default::default")]
    pub version: Version,
    serial: AnyRef<'a>,
    pub algorithm: AnyRef<'a>,
    pub issuer: AnyRef<'a>,
    pub validity: Validity<'a>,
    pub subject: AnyRef<'a>,
    pub key: PublicKey<'a>,
    #[asn1(context_specific = "1", tag_mode = "IMPLICIT", optional = "true")]
    issuer_id: Option<BitStringRef<'a>>,
    #[asn1(context_specific = "2", tag_mode = "IMPLICIT", optional = "true")]
    subject_id: Option<BitStringRef<'a>>,
    #[asn1(context_specific = "3", optional = "true")]
    pub extensions: Option<Vec<Extension>>,
}

#[derive(Sequence)]
pub(crate) struct Validity<'a> {
    pub not_before: AnyRef<'a>,
    pub not_after: AnyRef<'a>,
}

#[derive(Clone, Copy, Sequence)]
pub(crate) struct PublicKey<'a> {
    pub algorithm: AnyRef<'a>,
    pub bits: BitStringRef<'a>,
}

pub(crate) fn subject(certificate: &[u8]) -> Option<AnyRef<'_>> {
    Some(Signed::from_der(certificate).ok()?.contents.decode_as::<TbsCertificate<'_>>().ok()?.subject)
}

/// The user is the subject's common name, and its organisations are the groups.
pub(crate) fn user(subject: AnyRef<'_>) -> Option<User> {
    let subject: Name = subject.decode_as().ok()?;
    let texts = |wanted: ObjectIdentifier| {
        let found = subject.iter().filter(|attribute| attribute.oid == wanted);
        found.map(|attribute| String::from_utf8(attribute.value.value().to_vec()).ok()).collect::<Option<Vec<_>>>()
    };
    let name = texts(rfc4519::COMMON_NAME)?.pop().filter(|name| !name.is_empty())?;
    Some(User::authenticated(name, texts(rfc4519::ORGANIZATION_NAME)?))
}

/// The contents of a PKCS #10 request for a certificate.
#[derive(Sequence)]
pub(crate) struct Request<'a> {
    version: u8,
    pub subject: AnyRef<'a>,
    key: PublicKey<'a>,
    attributes: Option<AnyRef<'a>>,
}

impl<'a> Request<'a> {
    /// `None` unless it is well formed, and signed with the key that it presents.
    pub(crate) fn verified(der: &'a [u8]) -> Option<Self> {
        let signed = Signed::from_der(der).ok()?;
        let (request, message) = (signed.contents.decode_as::<Self>().ok()?, signed.contents.to_der().ok()?);
        let (key, signature) = (request.key.bits.as_bytes()?, signed.signature.as_bytes()?);
        let is_signed = provider().signature_verification_algorithms.all.iter().any(|algorithm| {
            *algorithm.public_key_alg_id() == *request.key.algorithm.value()
                && *algorithm.signature_alg_id() == *signed.algorithm.value()
                && algorithm.verify_signature(key, &message, signature).is_ok()
        });
        is_signed.then_some(request)
    }

    /// A certificate, as DER, that is valid only for client authentication. The issuer's key is on P-256 or P-384.
    pub(crate) fn issue(
        &self,
        issuer: AnyRef<'_>,
        key: &KeyPair,
        key_identifier: &[u8],
        validity: [Timestamp; 2],
    ) -> Result<Vec<u8>, CredentialsError> {
        let is_p384 = key.algorithm() == &PKCS_ECDSA_P384_SHA384;
        let oid = if is_p384 { rfc5912::ECDSA_WITH_SHA_384 } else { rfc5912::ECDSA_WITH_SHA_256 };
        let algorithm = AlgorithmIdentifier { oid, parameters: None }.to_der()?;
        let (algorithm, serial) = (AnyRef::from_der(&algorithm)?, u128::from_be_bytes(random()?).to_der()?);
        let [from, until] = validity.map(|time| {
            let since_1970 = time.as_duration().try_into().unwrap_or_default();
            Time::from(DateTime::from_unix_duration(since_1970)?).to_der()
        });
        let contents = TbsCertificate {
            version: Version::V3,
            serial: AnyRef::from_der(&serial)?,
            algorithm,
            issuer,
            validity: Validity { not_before: AnyRef::from_der(&from?)?, not_after: AnyRef::from_der(&until?)? },
            subject: self.subject,
            key: self.key,
            issuer_id: None,
            subject_id: None,
            extensions: Some(client_extensions(key_identifier)?),
        }
        .to_der()?;
        let signature = key.sign(&contents)?;
        let (contents, signature) = (AnyRef::from_der(&contents)?, BitStringRef::from_bytes(&signature)?);
        Ok(Signed { contents, algorithm, signature }.to_der()?)
    }
}

/// The flag before each says whether it is critical.
fn client_extensions(issuer_key_identifier: &[u8]) -> der::Result<Vec<Extension>> {
    let (name, key_identifier) = (&Name::default(), Some(OctetString::new(issuer_key_identifier)?));
    Ok(vec![
        (true, &KeyUsage(KeyUsages::DigitalSignature.into())).to_extension(name, &[])?,
        (false, &ExtendedKeyUsage(vec![rfc5280::ID_KP_CLIENT_AUTH])).to_extension(name, &[])?,
        (true, &BasicConstraints { ca: false, path_len_constraint: None }).to_extension(name, &[])?,
        (false, &AuthorityKeyIdentifier { key_identifier, ..Default::default() }).to_extension(name, &[])?,
    ])
}
