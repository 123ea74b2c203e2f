//! Whether a server's certificate leads to a trusted one, by the rules of Go's `crypto/x509`.
//!
//! Each refusal begins with Go's phrase for it, which programs and people search for.

use std::mem::discriminant;
use std::net::IpAddr;

use jiff::Timestamp;
use url::Url;
use x509_cert::Version;
use x509_cert::ext::pkix::name::GeneralName::{self, DnsName, IpAddress, Rfc822Name, UniformResourceIdentifier};

use super::certificate::{Certificate, Extensions};
use super::signature;

/// A server could send certificates that form more chains than can be tried.
const MAX_SIGNATURE_CHECKS: usize = 100;
const MAX_NAME_COMPARISONS: usize = 250_000;

const UNKNOWN_AUTHORITY: &str = "certificate signed by unknown authority";

/// Any certificate may be a root: an intermediate, or the leaf itself.
pub(super) fn verify<'a>(
    leaf: &'a Certificate<'a>,
    intermediates: &'a [Certificate<'a>],
    roots: &'a [Certificate<'a>],
    host: &str,
    now: Timestamp,
) -> Result<(), String> {
    check_usable(leaf, now)?;
    check_host(leaf, host)?;
    if roots.iter().any(|root| root.signed == leaf.signed) {
        return Ok(());
    }
    Search { intermediates, roots, now, checks_left: MAX_SIGNATURE_CHECKS }.above(&[leaf])
}

struct Search<'a> {
    intermediates: &'a [Certificate<'a>],
    roots: &'a [Certificate<'a>],
    now: Timestamp,
    checks_left: usize,
}

impl<'a> Search<'a> {
    /// Extends a chain until it reaches a root. The chain starts with the leaf.
    fn above(&mut self, chain: &[&'a Certificate<'a>]) -> Result<(), String> {
        let mut outcome = Err(format!("{UNKNOWN_AUTHORITY}; put the webhook's authority in its caBundle"));
        let roots = self.roots.iter().map(|root| (root, true));
        for (parent, is_root) in roots.chain(self.intermediates.iter().map(|intermediate| (intermediate, false))) {
            let child = chain[chain.len() - 1];
            if parent.fields.subject != child.fields.issuer || chain.iter().any(|used| used.signed == parent.signed) {
                continue;
            }
            self.checks_left = self.checks_left.checked_sub(1).ok_or("signature check attempts limit reached")?;
            outcome = check_signer(parent, child, is_root)
                .and_then(|()| check_usable(parent, self.now))
                .and_then(|()| check_constraints(parent, chain))
                .and_then(|()| if is_root { Ok(()) } else { self.above(&[chain, &[parent]].concat()) });
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

/// What every certificate of a chain must satisfy.
fn check_usable(certificate: &Certificate<'_>, now: Timestamp) -> Result<(), String> {
    let Certificate { not_before, not_after, .. } = *certificate;
    if !(not_before..=not_after).contains(&now) {
        Err(format!(
            "certificate has expired or is not yet valid: it is for {not_before} to {not_after}, and it is {now}"
        ))
    } else if certificate.extensions.has_unknown_critical {
        Err("unhandled critical extension".to_owned())
    } else if certificate.extensions.extended_usage_forbids_serving {
        Err("certificate specifies an incompatible key usage: it lacks serverAuth".to_owned())
    } else {
        Ok(())
    }
}

fn check_signer(parent: &Certificate<'_>, child: &Certificate<'_>, is_root: bool) -> Result<(), String> {
    // Before version 3 there were no extensions, so a certificate could not say whether it is an authority's.
    let is_no_authority = parent.fields.version == Version::V3 && !parent.extensions.is_authority;
    let why = if is_no_authority || parent.extensions.key_usage_forbids_signing {
        "its issuer's certificate is not marked for signing certificates"
    } else if !signature::of_certificate(
        child.fields.algorithm.value(),
        parent.fields.key,
        &child.signed,
        child.signature,
    ) {
        "another key has signed it, or it was signed with an insecure or unknown algorithm such as SHA-1"
    } else if !parent.extensions.is_authority && !is_root {
        return Err("certificate is not authorized to sign other certificates".to_owned());
    } else if parent.extensions.requires_policy && !is_root {
        return Err("an intermediate requires an explicit policy, which kicksled does not check".to_owned());
    } else {
        return Ok(());
    };
    Err(format!("{UNKNOWN_AUTHORITY}: {why}"))
}

/// What an authority asks of the chain below it.
fn check_constraints(authority: &Certificate<'_>, chain: &[&Certificate<'_>]) -> Result<(), String> {
    let Extensions { max_path_length, permitted_names, excluded_names, .. } = &authority.extensions;
    if max_path_length.is_some_and(|length| chain.len() as u64 - 1 > length) {
        return Err("too many intermediates for path length constraint".to_owned());
    }
    let names = chain.iter().flat_map(|certificate| &certificate.extensions.names);
    if names.clone().count() * (permitted_names.len() + excluded_names.len()) > MAX_NAME_COMPARISONS {
        return Err("too many name constraints".to_owned());
    }
    for name in names {
        let is_of_its_kind = |constraint: &&GeneralName| discriminant(*constraint) == discriminant(name);
        let mut permitted = permitted_names.iter().filter(is_of_its_kind).peekable();
        let is_permitted = permitted.peek().is_none() || permitted.any(|it| is_within(name, it) == Some(true));
        if !is_permitted || excluded_names.iter().filter(is_of_its_kind).any(|it| may_be_within(name, it)) {
            let name = display_name(name);
            return Err(format!("a root or intermediate certificate is not authorized to sign for this name: {name}"));
        }
    }
    Ok(())
}

/// A wildcard is excluded if any of the names that it stands for is.
fn may_be_within(name: &GeneralName, constraint: &GeneralName) -> bool {
    is_within(name, constraint) != Some(false)
        || matches!((name, constraint), (DnsName(pattern), DnsName(host)) if matches_host(pattern.as_str(), host.as_str()))
}

/// `None` if the name has no domain to compare.
fn is_within(name: &GeneralName, constraint: &GeneralName) -> Option<bool> {
    match (name, constraint) {
        (DnsName(name), DnsName(domain)) => is_in_domain(name.as_str(), domain.as_str()),
        (Rfc822Name(address), Rfc822Name(mailbox)) if mailbox.as_str().contains('@') => {
            Some(address.as_str().eq_ignore_ascii_case(mailbox.as_str()))
        }
        (Rfc822Name(address), Rfc822Name(domain)) => {
            is_in_domain(address.as_str().rsplit_once('@')?.1, domain.as_str())
        }
        (UniformResourceIdentifier(uri), UniformResourceIdentifier(domain)) => {
            is_in_domain(Url::parse(uri.as_str()).ok()?.domain()?, domain.as_str())
        }
        (IpAddress(address), IpAddress(range)) if range.as_bytes().len() == 2 * address.as_bytes().len() => {
            let address = address.as_bytes();
            let (network, mask) = range.as_bytes().split_at(address.len());
            Some((0..address.len()).all(|index| (address[index] ^ network[index]) & mask[index] == 0))
        }
        _ => Some(false),
    }
}

/// A domain that begins with a dot holds only the names below it. `None` if the name has an empty label.
fn is_in_domain(name: &str, domain: &str) -> Option<bool> {
    let is_inside = name.split_at_checked(name.len().wrapping_sub(domain.len())).is_some_and(|(start, end)| {
        let is_at_label = start.is_empty() || start.ends_with('.') || domain.is_empty() || domain.starts_with('.');
        is_at_label && end.eq_ignore_ascii_case(domain)
    });
    (!name.split('.').any(str::is_empty)).then_some(is_inside)
}

/// A pattern's first label may be `*`.
fn matches_host(pattern: &str, host: &str) -> bool {
    match pattern.strip_prefix("*.") {
        Some(parent) => host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(parent)),
        None => pattern.eq_ignore_ascii_case(host),
    }
}

fn check_host(leaf: &Certificate<'_>, host: &str) -> Result<(), String> {
    let (address, host) = (host.parse::<IpAddr>().ok().map(|it| it.to_canonical()), host.trim_end_matches('.'));
    let is_match = |name: &GeneralName| match (name, address) {
        (IpAddress(bytes), Some(_)) => ip(bytes.as_bytes()) == address,
        (DnsName(pattern), None) => matches_host(pattern.as_str(), host),
        _ => false,
    };
    if leaf.extensions.names.iter().any(is_match) {
        return Ok(());
    }
    let names = Vec::from_iter(leaf.extensions.names.iter().map(display_name)).join(", ");
    Err(match address {
        Some(_) if !leaf.extensions.names.iter().any(|name| matches!(name, IpAddress(_))) => {
            format!("cannot validate certificate for {host} because it doesn't contain any IP SANs")
        }
        _ if names.is_empty() => format!("certificate relies on legacy Common Name field; give it the SAN {host}"),
        _ => format!("certificate is valid for {names}, not {host}"),
    })
}

fn ip(bytes: &[u8]) -> Option<IpAddr> {
    let v6 = || <[u8; 16]>::try_from(bytes).ok().map(|bytes| IpAddr::from(bytes).to_canonical());
    <[u8; 4]>::try_from(bytes).ok().map(IpAddr::from).or_else(v6)
}

fn display_name(name: &GeneralName) -> String {
    match name {
        DnsName(name) | Rfc822Name(name) | UniformResourceIdentifier(name) => name.as_str().escape_debug().to_string(),
        IpAddress(bytes) if let Some(address) = ip(bytes.as_bytes()) => address.to_string(),
        other => format!("{other:?}"),
    }
}
