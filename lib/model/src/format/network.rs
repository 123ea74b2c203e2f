//! The formats that say where something is: IP and MAC addresses, host names, URIs and mailboxes.
//!
//! Upstream mostly hands these to Go's parsers, so each takes what its parser takes rather than what its RFC says.

use std::net::Ipv6Addr;

use super::{decimal, is_hex, take};

/// How long an IP address is. Its numbers may have zeros in front, as they could in Go when this format was made.
pub(super) fn address_bits(text: &str) -> Option<u8> {
    let is_v4 = |text: &str| text.split('.').count() == 4 && text.split('.').all(|part| decimal(part).is_some());
    if is_v4(text) {
        return Some(32);
    }
    let plain = text.split(':').map(|group| match group.trim_start_matches('0') {
        "" if !group.is_empty() => "0",
        _ if is_v4(group) => "0.0.0.0",
        _ if group.contains('.') => group,
        trimmed => trimmed,
    });
    plain.collect::<Vec<_>>().join(":").parse::<Ipv6Addr>().is_ok().then_some(128)
}

pub(super) fn is_cidr(text: &str) -> bool {
    let lengths = text.split_once('/').and_then(|(address, prefix)| decimal(prefix).zip(address_bits(address)));
    lengths.is_some_and(|(prefix, whole)| prefix <= whole)
}

pub(super) fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        text.split(separator).all(|group| is_hex(group, width))
            && matches!(text.split(separator).count() * width / 2, 6 | 8 | 20)
    })
}

/// Letters and symbols of any script count. A name without dots may have a hyphen only as its second character.
pub(super) fn is_hostname(text: &str) -> bool {
    let is_word = |word: &str| fits!(word, r"^[\pL\pS\d]+$");
    let is_label = |label: &str| !label.starts_with('-') && !label.ends_with('-') && is_word(&label.replace('-', ""));
    if text.len() > 255 || text.split('.').any(|label| label.len() > 63) {
        return false;
    }
    match text.rsplit_once('.') {
        Some((labels, top)) => labels.split('.').all(is_label) && top.chars().count() > 1 && fits!(top, r"^\pL+$"),
        None if text.chars().nth(1) == Some('-') => is_word(&text.replacen('-', "", 1)),
        None => is_word(text),
    }
}

/// What could be asked for in an HTTP request: an absolute URI, an absolute path, or `*`.
pub(super) fn is_uri(text: &str) -> bool {
    if text.contains(|next: char| next.is_ascii_control()) {
        return false;
    }
    let before_query = text.split('?').next().unwrap_or(text);
    let Some((_, rest)) = before_query.split_once(':').filter(|(scheme, _)| fits!(scheme, r"^[A-Za-z][-+.A-Za-z\d]*$"))
    else {
        return text == "*" || text.starts_with('/') && has_whole_escapes(before_query);
    };
    let Some(mut path) = rest.strip_prefix("//") else {
        // An opaque URI, such as `mailto:a@b`, is not checked further.
        return !rest.starts_with('/') || has_whole_escapes(rest);
    };
    let authority = take(&mut path, |next| next != '/');
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    has_whole_escapes(rest) && fits!(user, r"^[-\w.:~!$&'()*+,;=%@]*$") && is_uri_host(host)
}

fn is_uri_host(host: &str) -> bool {
    let is_v6 = |zoned: &str| zoned.split("%25").next().is_some_and(|address| address.parse::<Ipv6Addr>().is_ok());
    let port = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.rsplit_once(']').filter(|(inside, _)| is_v6(inside)).map(|(_, port)| port),
        None if host.contains('[') => None,
        None => Some(host.rfind(':').map_or("", |colon| &host[colon..])),
    };
    // Only a `%` and what is not ASCII may be escaped.
    port.is_some_and(|port| fits!(port, r"^(:\d*)?$")) && fits!(host, r"^([^ #%\\^`{|}]|%25|%[89A-Fa-f])*$")
}

fn has_whole_escapes(text: &str) -> bool {
    text.split('%').skip(1).all(|after| after.get(..2).is_some_and(|digits| is_hex(digits, 2)))
}

/// One mailbox of RFC 5322: `a@b`, `a@b (Name)` or `Name <a@b>`, alone or as the only member of a group.
pub(super) fn is_email(text: &str) -> bool {
    fits!(text, &{
        let letter = r#"[^\x00-\x20\x7f()<>\[\]:;@\\,."]"#;
        let quoted = r#""([^\x00-\x08\n-\x1f\x7f"\\]|\\[^\x00-\x08\n-\x1f\x7f])+""#;
        let dotted = format!(r"{letter}+(\.{letter}+)*");
        // An IP address is only checked roughly.
        let ip = r"\[(\d{1,3}(\.\d{1,3}){3}|([[:xdigit:]]*:){2,7}[[:xdigit:].]*)\]";
        let address = format!(r"[ \t]*({dotted}|{quoted})@[ \t]*({dotted}|{ip})");
        let comments = r"[ \t]*(\(([^()\\]|\\.|\([^()]*\))*\)[ \t]*)*";
        let name = format!(r#"([ \t]*({letter}|\.|""|{quoted}))+{comments}"#);
        let mailbox = format!(r"({address}|({name}|[ \t]*)<{address}>){comments}");
        format!("^({mailbox}|{name}:{mailbox};{comments})$")
    })
}
