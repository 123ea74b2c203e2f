//! Just enough X.509 to say whom a certificate names, and to issue one for a request.
//!
//! Checking a client's certificate is rustls' job. Issuing would be rcgen's, but it keeps one value for each part of a name, and
//! a user's groups are all organisations: `O=dev, O=ops, CN=ann`. So here a subject and a key are copied as the bytes
//! that they are, and nothing else that a request asks for is even read.
//!
//! All is in DER, where a value is a tag, a length and contents, and the contents may be more values.

use jiff::Timestamp;
use rcgen::{KeyPair, PKCS_ECDSA_P384_SHA384, SigningKey};
use rustls::crypto::WebPkiSupportedAlgorithms;
use yasna::models::{ObjectIdentifier, TaggedDerValue};
use yasna::tags::{TAG_GENERALIZEDTIME, TAG_UTCTIME};
use yasna::{DERWriter, DERWriterSeq, Tag, construct_der};

use crate::User;

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const ORGANISATION: &[u64] = &[2, 5, 4, 10];
const KEY_USAGE: &[u64] = &[2, 5, 29, 15];
const BASIC_CONSTRAINTS: &[u64] = &[2, 5, 29, 19];
const AUTHORITY_KEY_IDENTIFIER: &[u64] = &[2, 5, 29, 35];
const EXTENDED_KEY_USAGE: &[u64] = &[2, 5, 29, 37];
const CLIENT_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 2];
const ECDSA_WITH_SHA256: &[u64] = &[1, 2, 840, 10045, 4, 3, 2];
const ECDSA_WITH_SHA384: &[u64] = &[1, 2, 840, 10045, 4, 3, 3];

pub(crate) const INTEGER: u8 = 0x02;
pub(crate) const BIT_STRING: u8 = 0x03;
pub(crate) const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;

/// One encoded value.
type Der = Vec<u8>;

/// The subject of a version 3 certificate.
pub(crate) fn subject(certificate: &[u8]) -> Option<&[u8]> {
    let [contents, _algorithm, _signature] = fields(certificate)?;
    let [_version, _serial, _algorithm, _issuer, _validity, subject] = fields(contents)?;
    Some(subject)
}

/// The user is the subject's common name, and its organisations are the groups.
pub(crate) fn user(subject: &[u8]) -> Option<User> {
    let mut attributes = Vec::new();
    for part in values(SEQUENCE, subject)? {
        for attribute in values(SET, part)? {
            let [id, text] = fields(attribute)?;
            attributes.push((id, split(text)?.0));
        }
    }
    let texts = |wanted: &[u64]| {
        let wanted = oid(wanted);
        let found = attributes.iter().filter(|(id, _)| *id == wanted);
        found.map(|(_, text)| String::from_utf8(text.to_vec()).ok()).collect::<Option<Vec<_>>>()
    };
    let name = texts(COMMON_NAME)?.pop().filter(|name| !name.is_empty())?;
    Some(User::authenticated(name, texts(ORGANISATION)?))
}

/// A PKCS #10 request for a certificate.
pub(crate) struct Request {
    pub subject: Der,
    public_key: Der,
}

impl Request {
    /// `None` unless it is well formed, and signed with the key that it presents.
    pub(crate) fn verified(der: &[u8], algorithms: &WebPkiSupportedAlgorithms) -> Option<Self> {
        let [contents, signature_algorithm, signature] = fields(der)?;
        let [_version, subject, public_key] = fields(contents)?;
        let [key_algorithm, key] = fields(public_key)?;
        let (key, signature) = (whole_bytes(key)?, whole_bytes(signature)?);
        let is_signed = algorithms.all.iter().any(|algorithm| {
            sequence(&[&algorithm.public_key_alg_id()]) == key_algorithm
                && sequence(&[&algorithm.signature_alg_id()]) == signature_algorithm
                && algorithm.verify_signature(key, contents, signature).is_ok()
        });
        is_signed.then(|| Self { subject: subject.to_vec(), public_key: public_key.to_vec() })
    }
}

/// A certificate that can do one thing: name a client.
pub(crate) struct ClientCertificate {
    pub request: Request,
    pub serial: [u8; 16],
    pub issuer: Der,
    pub issuer_key_identifier: Vec<u8>,
    pub validity: [Timestamp; 2],
}

impl ClientCertificate {
    /// An authority's key is on the curve P-256 or P-384.
    pub(crate) fn signed(&self, key: &KeyPair) -> Result<Der, rcgen::Error> {
        let is_p384 = key.algorithm() == &PKCS_ECDSA_P384_SHA384;
        let algorithm = sequence(&[&oid(if is_p384 { ECDSA_WITH_SHA384 } else { ECDSA_WITH_SHA256 })]);
        let contents = write_sequence(|contents| {
            // Version 3.
            contents.next().write_tagged(Tag::context(0), |version| version.write_u8(2));
            contents.next().write_bigint_bytes(&self.serial, true);
            contents.next().write_der(&algorithm);
            contents.next().write_der(&self.issuer);
            contents.next().write_sequence(|span| self.validity.iter().for_each(|at| write_time(span.next(), *at)));
            contents.next().write_der(&self.request.subject);
            contents.next().write_der(&self.request.public_key);
            contents.next().write_tagged(Tag::context(3), |extensions| extensions.write_der(&self.extensions()));
        });
        let signature = key.sign(&contents)?;
        let signature = construct_der(|writer| writer.write_bitvec_bytes(&signature, signature.len() * 8));
        Ok(sequence(&[&contents, &algorithm, &signature]))
    }

    fn extensions(&self) -> Der {
        let digital_signature = construct_der(|writer| writer.write_bitvec_bytes(&[0x80], 1));
        let not_an_authority = sequence(&[]);
        let key_identifier = write_sequence(|choices| {
            choices.next().write_tagged_implicit(Tag::context(0), |id| id.write_bytes(&self.issuer_key_identifier));
        });
        let extension = |id, is_critical, value: Der| {
            write_sequence(|extension| {
                extension.next().write_der(&oid(id));
                if is_critical {
                    extension.next().write_bool(true);
                }
                extension.next().write_bytes(&value);
            })
        };
        sequence(&[
            &extension(KEY_USAGE, true, digital_signature),
            &extension(EXTENDED_KEY_USAGE, false, sequence(&[&oid(CLIENT_AUTH)])),
            &extension(BASIC_CONSTRAINTS, true, not_an_authority),
            &extension(AUTHORITY_KEY_IDENTIFIER, false, key_identifier),
        ])
    }
}

/// The contents of the first value, and what follows it. yasna's reader overflows on a huge length, so it only writes.
pub(crate) fn split(der: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = match der {
        [_, length @ ..=0x7f, rest @ ..] => (usize::from(*length), rest),
        [_, 0x81, length, rest @ ..] => (usize::from(*length), rest),
        [_, 0x82, high, low, rest @ ..] => (usize::from(u16::from_be_bytes([*high, *low])), rest),
        _ => return None,
    };
    rest.split_at_checked(length)
}

pub(crate) fn contents(tag: u8, der: &[u8]) -> Option<&[u8]> {
    split(der).filter(|(_, rest)| der.starts_with(&[tag]) && rest.is_empty()).map(|(contents, _)| contents)
}

/// The values of a sequence or a set, still encoded.
pub(crate) fn values(tag: u8, der: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut unread, mut values) = (contents(tag, der)?, Vec::new());
    while !unread.is_empty() {
        let (_, rest) = split(unread)?;
        values.push(&unread[..unread.len() - rest.len()]);
        unread = rest;
    }
    Some(values)
}

/// The first values of a sequence.
pub(crate) fn fields<const N: usize>(der: &[u8]) -> Option<[&[u8]; N]> {
    values(SEQUENCE, der)?.first_chunk().copied()
}

/// A bit string opens with the number of bits that its last byte leaves unused.
pub(crate) fn whole_bytes(bits: &[u8]) -> Option<&[u8]> {
    contents(BIT_STRING, bits)?.strip_prefix(&[0])
}

fn write_sequence(fields: impl FnOnce(&mut DERWriterSeq)) -> Der {
    construct_der(|writer| writer.write_sequence(fields))
}

fn sequence(fields: &[&[u8]]) -> Der {
    write_sequence(|writer| fields.iter().for_each(|field| writer.next().write_der(field)))
}

fn oid(components: &[u64]) -> Der {
    construct_der(|writer| writer.write_oid(&ObjectIdentifier::from_slice(components)))
}

/// A year has two digits until 2050, and four from then on.
fn write_time(writer: DERWriter, time: Timestamp) {
    let text = time.strftime("%Y%m%d%H%M%SZ").to_string();
    let (tag, skipped) = if text.as_str() < "2050" { (TAG_UTCTIME, 2) } else { (TAG_GENERALIZEDTIME, 0) };
    writer.write_tagged_der(&TaggedDerValue::from_tag_and_bytes(tag, text.bytes().skip(skipped).collect()));
}
