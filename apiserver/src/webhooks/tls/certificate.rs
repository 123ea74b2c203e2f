//! The parts of a certificate that decide whether it is trusted.

use std::collections::BTreeSet;

use der::asn1::AnyRef;
use der::oid::db::rfc5280 as id;
use der::{Decode, Encode, Sequence, Tag, Tagged};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use x509_cert::Version;
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{ExtendedKeyUsage, KeyUsage, NameConstraints, PolicyConstraints, SubjectAltName};

use crate::access::x509::{Signed, TbsCertificate};

pub(super) struct Certificate<'a> {
    /// All that its signature covers.
    pub signed: Vec<u8>,
    pub signature: &'a [u8],
    pub fields: TbsCertificate<'a>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    pub extensions: Extensions,
}

#[derive(Default)]
pub(super) struct Extensions {
    pub is_authority: bool,
    /// How many intermediates may follow it.
    pub max_path_length: Option<u64>,
    pub key_usage_forbids_signing: bool,
    pub extended_usage_forbids_serving: bool,
    pub has_unknown_critical: bool,
    pub requires_policy: bool,
    pub names: Vec<GeneralName>,
    pub permitted_names: Vec<GeneralName>,
    pub excluded_names: Vec<GeneralName>,
}

/// x509-cert's own type refuses a path length above 255, and Java's tools write 2,147,483,647 for no limit.
#[derive(Sequence)]
struct BasicConstraints {
    #[asn1(default = "Default::default")]
    is_authority: bool,
    max_path_length: Option<u64>,
}

impl<'a> Certificate<'a> {
    pub(super) fn parse(der: &'a [u8]) -> Option<Self> {
        let Signed { contents, algorithm, signature } = Signed::from_der(der).ok()?;
        let fields = contents.decode_as::<TbsCertificate<'a>>().ok().filter(|it| it.algorithm == algorithm)?;
        let (mut extensions, mut seen) = (Extensions::default(), BTreeSet::new());
        for extension in fields.extensions.iter().flatten().filter(|_| fields.version == Version::V3) {
            seen.insert(extension.extn_id).then_some(())?;
            extensions.has_unknown_critical |= !extensions.read(extension)? && extension.critical;
        }
        let (not_before, not_after) = (time(fields.validity.not_before)?, time(fields.validity.not_after)?);
        let (signed, signature) = (contents.to_der().ok()?, signature.as_bytes()?);
        Some(Self { signed, signature, fields, not_before, not_after, extensions })
    }
}

impl Extensions {
    /// Reads one extension, and says whether all of it was understood. `None` if it is malformed.
    fn read(&mut self, extension: &Extension) -> Option<bool> {
        let value = extension.extn_value.as_bytes();
        match extension.extn_id {
            id::ID_CE_KEY_USAGE => {
                let usage = KeyUsage::from_der(value).ok()?;
                self.key_usage_forbids_signing = !usage.0.is_empty() && !usage.key_cert_sign();
            }
            id::ID_CE_SUBJECT_ALT_NAME => {
                self.names = supported_names(SubjectAltName::from_der(value).ok()?.0, [4, 16])?;
                return Some(!self.names.is_empty());
            }
            id::ID_CE_BASIC_CONSTRAINTS => {
                let constraints = BasicConstraints::from_der(value).ok()?;
                (self.is_authority, self.max_path_length) = (constraints.is_authority, constraints.max_path_length);
            }
            id::ID_CE_NAME_CONSTRAINTS => {
                let constraints = NameConstraints::from_der(value).ok()?;
                let [permitted, excluded] = [constraints.permitted_subtrees, constraints.excluded_subtrees]
                    .map(|subtrees| Vec::from_iter(subtrees.into_iter().flatten().map(|subtree| subtree.base)));
                let count = permitted.len() + excluded.len();
                // In a constraint, an address is followed by its mask.
                self.permitted_names = supported_names(permitted, [8, 32])?;
                self.excluded_names = supported_names(excluded, [8, 32])?;
                return Some(self.permitted_names.len() + self.excluded_names.len() == count);
            }
            id::ID_CE_POLICY_CONSTRAINTS => {
                self.requires_policy = PolicyConstraints::from_der(value).ok()?.require_explicit_policy.is_some();
            }
            id::ID_CE_EXT_KEY_USAGE => {
                let usages = ExtendedKeyUsage::from_der(value).ok()?.0;
                let is_for_servers = |usage| matches!(usage, &id::ID_KP_SERVER_AUTH | &id::ANY_EXTENDED_KEY_USAGE);
                self.extended_usage_forbids_serving = !usages.is_empty() && !usages.iter().any(is_for_servers);
            }
            // Go lets these be critical too, though nothing in them bears on a webhook.
            id::ID_CE_CRL_DISTRIBUTION_POINTS
            | id::ID_CE_CERTIFICATE_POLICIES
            | id::ID_CE_POLICY_MAPPINGS
            | id::ID_CE_INHIBIT_ANY_POLICY => {}
            _ => return Some(false),
        }
        Some(true)
    }
}

/// Keeps the kinds of name that Go checks. `None` if an IP address has neither of the lengths.
fn supported_names(mut names: Vec<GeneralName>, ip_lengths: [usize; 2]) -> Option<Vec<GeneralName>> {
    use GeneralName::{DnsName, IpAddress, Rfc822Name, UniformResourceIdentifier};
    names.retain(|name| matches!(name, DnsName(_) | IpAddress(_) | Rfc822Name(_) | UniformResourceIdentifier(_)));
    let is_malformed = |name: &_| matches!(name, IpAddress(ip) if !ip_lengths.contains(&ip.as_bytes().len()));
    (!names.iter().any(is_malformed)).then_some(names)
}

/// A year of two digits is from 1950 to 2049. Go writes the year 1 for a time that was not set, which `der` refuses.
fn time(encoded: AnyRef<'_>) -> Option<Timestamp> {
    let text = str::from_utf8(encoded.value()).ok()?;
    let century = match encoded.tag() {
        Tag::UtcTime if text < "50" => "20",
        Tag::UtcTime => "19",
        _ => "",
    };
    let time = DateTime::strptime("%Y%m%d%H%M%SZ", format!("{century}{text}")).ok()?;
    // The last day of 9999, which stands for no expiry, is beyond what a Timestamp holds.
    Some(TimeZone::UTC.to_timestamp(time).unwrap_or(Timestamp::MAX))
}
