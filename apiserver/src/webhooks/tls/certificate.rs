//! The parts of a certificate that decide whether it is trusted. RFC 5280 gives their layout.

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::access::x509::{BIT_STRING, INTEGER, SEQUENCE, contents, fields, split, values, whole_bytes};

const BOOLEAN: u8 = 0x01;
const OCTET_STRING: u8 = 0x04;
const OBJECT_IDENTIFIER: u8 = 0x06;
const UTC_TIME: u8 = 0x17;
const VERSION: u8 = 0xa0;
const EXTENSIONS: u8 = 0xa3;
const PERMITTED_NAMES: u8 = 0xa0;
const REQUIRES_POLICY: u8 = 0x80;
const EMAIL_ADDRESS: u8 = 0x81;
const DNS_NAME: u8 = 0x82;
const URI: u8 = 0x86;
const IP_ADDRESS: u8 = 0x87;

/// The identifier of each standard extension is 2.5.29 and one more number.
const STANDARD_EXTENSION: [u8; 2] = [0x55, 0x1d];
const KEY_USAGE: u8 = 15;
const ALTERNATIVE_NAMES: u8 = 17;
const BASIC_CONSTRAINTS: u8 = 19;
const NAME_CONSTRAINTS: u8 = 30;
const POLICY_CONSTRAINTS: u8 = 36;
const EXTENDED_KEY_USAGE: u8 = 37;
/// Go lets these be critical too, though nothing in them bears on a webhook: where revocations are, and policies.
const IRRELEVANT_EXTENSIONS: [u8; 4] = [31, 32, 33, 54];

const KEY_CERT_SIGN: u8 = 0x04;
const SERVER_AUTH: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 1];
const ANY_USAGE: &[u8] = &[0x55, 0x1d, EXTENDED_KEY_USAGE, 0];

#[derive(Default)]
pub(super) struct Certificate<'a> {
    /// All that its signature covers.
    pub signed: &'a [u8],
    pub signature_algorithm: &'a [u8],
    pub signature: &'a [u8],
    pub issuer: &'a [u8],
    pub subject: &'a [u8],
    pub key: PublicKey<'a>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    /// Before version 3 there were no extensions, so a certificate could not say whether it is an authority's.
    pub is_version_3: bool,
    pub is_authority: bool,
    /// How many intermediates may follow it.
    pub max_path_length: Option<usize>,
    pub key_usage_forbids_signing: bool,
    pub extended_usage_forbids_serving: bool,
    pub has_unknown_critical_extension: bool,
    pub requires_policy: bool,
    pub names: Vec<Name<'a>>,
    pub permitted_names: Vec<Name<'a>>,
    pub excluded_names: Vec<Name<'a>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct PublicKey<'a> {
    pub algorithm: &'a [u8],
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy)]
pub(super) enum Name<'a> {
    Dns(&'a str),
    Email(&'a str),
    Uri(&'a str),
    /// In a constraint, the address is followed by its mask.
    Ip(&'a [u8]),
}

impl<'a> Certificate<'a> {
    pub(super) fn parse(der: &'a [u8]) -> Option<Self> {
        let [signed, signature_algorithm, signature] = fields(der)?;
        let parts = values(SEQUENCE, signed)?;
        let version = contents(VERSION, parts.first()?);
        let [_serial, signed_algorithm, issuer, validity, subject, key, optional @ ..] =
            &parts[usize::from(version.is_some())..]
        else {
            return None;
        };
        if *signed_algorithm != signature_algorithm {
            return None;
        }
        let ([not_before, not_after], [key_algorithm, key]) = (fields(validity)?, fields(key)?);
        let mut certificate = Self {
            signed,
            signature_algorithm: contents(SEQUENCE, signature_algorithm)?,
            signature: whole_bytes(signature)?,
            issuer,
            subject,
            key: PublicKey { algorithm: contents(SEQUENCE, key_algorithm)?, bytes: whole_bytes(key)? },
            not_before: time(not_before)?,
            not_after: time(not_after)?,
            is_version_3: version == Some(&[INTEGER, 1, 2]),
            ..Self::default()
        };
        let extensions = optional.iter().find_map(|part| contents(EXTENSIONS, part));
        if let Some(extensions) = extensions.filter(|_| certificate.is_version_3) {
            let mut seen = BTreeSet::new();
            for extension in values(SEQUENCE, extensions)? {
                let [id, ref critical @ .., value] = values(SEQUENCE, extension)?[..] else { return None };
                seen.insert(id).then_some(())?;
                let is_understood =
                    certificate.read(contents(OBJECT_IDENTIFIER, id)?, contents(OCTET_STRING, value)?)?;
                certificate.has_unknown_critical_extension |= !is_understood && is_true(critical);
            }
        }
        Some(certificate)
    }

    /// Reads one extension, and says whether all of it was understood. `None` if it is malformed.
    fn read(&mut self, id: &[u8], value: &'a [u8]) -> Option<bool> {
        let mut is_understood = true;
        match id.strip_prefix(&STANDARD_EXTENSION) {
            Some([KEY_USAGE]) => {
                let usages = contents(BIT_STRING, value)?.get(1..)?;
                self.key_usage_forbids_signing = usages.iter().any(|bits| *bits != 0) && usages[0] & KEY_CERT_SIGN == 0;
            }
            Some([ALTERNATIVE_NAMES]) => {
                let names = values(SEQUENCE, value)?.into_iter().filter_map(name);
                self.names = names.map(|name| name.is_well_formed(1).then_some(name)).collect::<Option<_>>()?;
                is_understood = !self.names.is_empty();
            }
            Some([BASIC_CONSTRAINTS]) => {
                let parts = values(SEQUENCE, value)?;
                self.is_authority = is_true(&parts);
                if let Some(&[length]) = parts.iter().find_map(|part| contents(INTEGER, part)) {
                    self.max_path_length = Some(length.into());
                }
            }
            Some([NAME_CONSTRAINTS]) => {
                for list in values(SEQUENCE, value)? {
                    let names =
                        if list[0] == PERMITTED_NAMES { &mut self.permitted_names } else { &mut self.excluded_names };
                    for subtree in values(list[0], list)? {
                        let [base] = fields(subtree)?;
                        match name(base) {
                            Some(name) => names.push(name.is_well_formed(2).then_some(name)?),
                            None => is_understood = false,
                        }
                    }
                }
            }
            Some([POLICY_CONSTRAINTS]) => {
                self.requires_policy = values(SEQUENCE, value)?.iter().any(|part| part[0] == REQUIRES_POLICY);
            }
            Some([EXTENDED_KEY_USAGE]) => {
                let is_for_servers = |id| matches!(contents(OBJECT_IDENTIFIER, id), Some(SERVER_AUTH | ANY_USAGE));
                let usages = values(SEQUENCE, value)?;
                self.extended_usage_forbids_serving = !usages.is_empty() && !usages.into_iter().any(is_for_servers);
            }
            Some([other]) if IRRELEVANT_EXTENSIONS.contains(other) => {}
            _ => is_understood = false,
        }
        Some(is_understood)
    }
}

impl Name<'_> {
    /// `addresses` is 2 in a constraint, for the mask.
    fn is_well_formed(self, addresses: usize) -> bool {
        match self {
            Self::Ip(bytes) => [4 * addresses, 16 * addresses].contains(&bytes.len()),
            Self::Dns(text) | Self::Email(text) | Self::Uri(text) => text.is_ascii(),
        }
    }
}

/// Whether these values begin with a boolean that is true. One that is false is usually left out.
fn is_true(values: &[&[u8]]) -> bool {
    values.first().and_then(|first| contents(BOOLEAN, first)).is_some_and(|byte| byte != [0])
}

/// `None` for other kinds of name, such as a directory's.
fn name(der: &[u8]) -> Option<Name<'_>> {
    let bytes = split(der)?.0;
    let text = str::from_utf8(bytes).unwrap_or("\u{fffd}");
    match der[0] {
        DNS_NAME => Some(Name::Dns(text)),
        EMAIL_ADDRESS => Some(Name::Email(text)),
        URI => Some(Name::Uri(text)),
        IP_ADDRESS => Some(Name::Ip(bytes)),
        _ => None,
    }
}

/// A year of two digits is from 1950 to 2049.
fn time(der: &[u8]) -> Option<Timestamp> {
    let text = str::from_utf8(split(der)?.0).ok()?;
    let century = match der[0] {
        UTC_TIME if text < "50" => "20",
        UTC_TIME => "19",
        _ => "",
    };
    let time = DateTime::strptime("%Y%m%d%H%M%SZ", format!("{century}{text}")).ok()?;
    // The last day of 9999, which stands for no expiry, is beyond what a Timestamp holds.
    Some(TimeZone::UTC.to_timestamp(time).unwrap_or(Timestamp::MAX))
}
