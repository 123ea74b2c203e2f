//! Whether a server's certificate leads to a trusted one, by the rules of Go's `crypto/x509`.
//!
//! Each refusal begins with Go's phrase for it, which programs and people search for.

use std::mem::discriminant;
use std::net::IpAddr;

use jiff::Timestamp;
use url::Url;

use super::certificate::{Certificate, Name};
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
            if parent.subject != child.issuer || chain.iter().any(|used| used.signed == parent.signed) {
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
    } else if certificate.has_unknown_critical_extension {
        Err("unhandled critical extension".to_owned())
    } else if certificate.extended_usage_forbids_serving {
        Err("certificate specifies an incompatible key usage: it lacks serverAuth".to_owned())
    } else {
        Ok(())
    }
}

fn check_signer(parent: &Certificate<'_>, child: &Certificate<'_>, is_root: bool) -> Result<(), String> {
    let why = if (parent.is_version_3 && !parent.is_authority) || parent.key_usage_forbids_signing {
        "its issuer's certificate is not marked for signing certificates"
    } else if !signature::of_certificate(child.signature_algorithm, parent.key, child.signed, child.signature) {
        "another key has signed it, or it was signed with an insecure or unknown algorithm such as SHA-1"
    } else if !parent.is_authority && !is_root {
        return Err("certificate is not authorized to sign other certificates".to_owned());
    } else if parent.requires_policy && !is_root {
        return Err("an intermediate requires an explicit policy, which kicksled does not check".to_owned());
    } else {
        return Ok(());
    };
    Err(format!("{UNKNOWN_AUTHORITY}: {why}"))
}

/// What an authority asks of the chain below it.
fn check_constraints(authority: &Certificate<'_>, chain: &[&Certificate<'_>]) -> Result<(), String> {
    if authority.max_path_length.is_some_and(|length| chain.len() - 1 > length) {
        return Err("too many intermediates for path length constraint".to_owned());
    }
    let Certificate { permitted_names, excluded_names, .. } = authority;
    let names = chain.iter().flat_map(|certificate| &certificate.names);
    if names.clone().count() * (permitted_names.len() + excluded_names.len()) > MAX_NAME_COMPARISONS {
        return Err("too many name constraints".to_owned());
    }
    for &name in names {
        let is_of_its_kind = |constraint: &&Name<'_>| discriminant(*constraint) == discriminant(&name);
        let mut permitted = permitted_names.iter().filter(is_of_its_kind).peekable();
        let is_permitted = permitted.peek().is_none() || permitted.any(|it| is_within(name, *it) == Some(true));
        if !is_permitted || excluded_names.iter().filter(is_of_its_kind).any(|it| may_be_within(name, *it)) {
            let name = spell(name);
            return Err(format!("a root or intermediate certificate is not authorized to sign for this name: {name}"));
        }
    }
    Ok(())
}

/// A wildcard is excluded if any of the names that it stands for is.
fn may_be_within(name: Name<'_>, constraint: Name<'_>) -> bool {
    is_within(name, constraint) != Some(false)
        || matches!((name, constraint), (Name::Dns(pattern), Name::Dns(host)) if stands_for(pattern, host))
}

/// `None` if the name has no domain to compare.
fn is_within(name: Name<'_>, constraint: Name<'_>) -> Option<bool> {
    match (name, constraint) {
        (Name::Dns(name), Name::Dns(domain)) => is_in_domain(name, domain),
        (Name::Email(address), Name::Email(mailbox)) if mailbox.contains('@') => {
            Some(address.eq_ignore_ascii_case(mailbox))
        }
        (Name::Email(address), Name::Email(domain)) => is_in_domain(address.rsplit_once('@')?.1, domain),
        (Name::Uri(uri), Name::Uri(domain)) => is_in_domain(Url::parse(uri).ok()?.domain()?, domain),
        (Name::Ip(address), Name::Ip(range)) if range.len() == 2 * address.len() => {
            let (network, mask) = range.split_at(address.len());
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
fn stands_for(pattern: &str, host: &str) -> bool {
    match pattern.strip_prefix("*.") {
        Some(parent) => host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(parent)),
        None => pattern.eq_ignore_ascii_case(host),
    }
}

fn check_host(leaf: &Certificate<'_>, host: &str) -> Result<(), String> {
    let (address, host) = (host.parse::<IpAddr>().ok().map(|it| it.to_canonical()), host.trim_end_matches('.'));
    let is_match = |name: &Name<'_>| match (*name, address) {
        (Name::Ip(bytes), Some(_)) => ip(bytes) == address,
        (Name::Dns(pattern), None) => stands_for(pattern, host),
        _ => false,
    };
    if leaf.names.iter().any(is_match) {
        return Ok(());
    }
    let names = Vec::from_iter(leaf.names.iter().map(|name| spell(*name))).join(", ");
    Err(match address {
        Some(_) if !leaf.names.iter().any(|name| matches!(name, Name::Ip(_))) => {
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

fn spell(name: Name<'_>) -> String {
    match name {
        Name::Dns(name) | Name::Email(name) | Name::Uri(name) => name.escape_debug().to_string(),
        Name::Ip(bytes) => ip(bytes).map_or_else(|| "a malformed address".to_owned(), |address| address.to_string()),
    }
}
