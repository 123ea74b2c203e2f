//! The forms that Kubernetes' names take.
//!
//! Names end up in host names, URLs and file names, and each of those places allows different characters. There is
//! one check for each form. Its error describes the whole form, so that one reading is enough to mend the name, and
//! reads on from the field's name: `metadata.name: must be ...`.

const MAX_LABEL: usize = 63;
const MAX_SUBDOMAIN: usize = 253;
const MAX_PORT_NAME: usize = 15;

/// One part of a host name, by RFC 1123: `web-1`. Namespaces and containers are named so.
pub fn dns_label(name: &str) -> Result<(), &'static str> {
    require(
        name.len() <= MAX_LABEL && is_host_part(name),
        "must be an RFC 1123 label: 1 to 63 lowercase letters, digits or '-', with no '-' at either end",
    )
}

/// A [`dns_label`] that starts with a letter, by RFC 1035. Services are named so.
pub fn dns_1035_label(name: &str) -> Result<(), &'static str> {
    require(
        dns_label(name).is_ok() && name.starts_with(|first: char| first.is_ascii_lowercase()),
        "must be a DNS-1035 label: 1 to 63 lowercase letters, digits or '-', with a letter first and no '-' last",
    )
}

/// A host name: `web.example.com`. Most objects are named so. Kubernetes bounds the whole, but not the parts.
pub fn dns_subdomain(name: &str) -> Result<(), &'static str> {
    require(
        name.len() <= MAX_SUBDOMAIN && name.split('.').all(is_host_part),
        "must be a lowercase RFC 1123 subdomain: 1 to 253 lowercase letters, digits, '-' or '.', \
         with a letter or digit at both ends and on both sides of each '.'",
    )
}

/// A name with an optional owner in front: `app`, `example.com/app`. Label keys and finalizers are named so.
pub fn qualified_name(name: &str) -> Result<(), &'static str> {
    let (prefix, name) = name.split_once('/').map_or((None, name), |(prefix, name)| (Some(prefix), name));
    require(
        prefix.is_none_or(|prefix| dns_subdomain(prefix).is_ok()) && is_label_word(name),
        "must be a qualified name: 1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at both ends, \
         optionally after a lowercase DNS subdomain and '/'",
    )
}

/// The value of a label, which may be empty.
pub fn label_value(value: &str) -> Result<(), &'static str> {
    require(
        value.is_empty() || is_label_word(value),
        "must be a valid label value: at most 63 letters, digits, '-', '_' or '.', with a letter or digit at both ends",
    )
}

/// Anything that can stand between two slashes of a URL: `system:node`. Whether it may be empty is left to the caller.
pub fn path_segment(name: &str) -> Result<(), &'static str> {
    require(
        !matches!(name, "." | "..") && !name.contains(['/', '%']),
        "must be a path segment: neither '.' nor '..', and without '/' or '%'",
    )
}

/// The name of a container's port, which is an IANA service name: `http-alt`. It can never be taken for a number.
pub fn port_name(name: &str) -> Result<(), &'static str> {
    require(
        name.len() <= MAX_PORT_NAME
            && is_host_part(name)
            && !name.contains("--")
            && name.bytes().any(|byte| byte.is_ascii_lowercase()),
        "must be a port name: 1 to 15 lowercase letters, digits or '-', with at least one letter, \
         and no '-' at either end or beside another",
    )
}

/// A key of a ConfigMap or Secret, which becomes a file's name: `app.conf`, `.env`.
pub fn config_key(key: &str) -> Result<(), &'static str> {
    require(
        (1..=MAX_SUBDOMAIN).contains(&key.len())
            && key.bytes().all(is_word_byte)
            && key != "."
            && !key.starts_with(".."),
        "must be a valid config key: 1 to 253 letters, digits, '-', '_' or '.', neither '.' nor starting with '..'",
    )
}

fn require(holds: bool, form: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(form) }
}

fn is_host_part(part: &str) -> bool {
    has_alphanumeric_ends(part) && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn is_label_word(word: &str) -> bool {
    word.len() <= MAX_LABEL && has_alphanumeric_ends(word) && word.bytes().all(is_word_byte)
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}

fn has_alphanumeric_ends(word: &str) -> bool {
    let alphanumeric = |end: char| end.is_ascii_alphanumeric();
    word.starts_with(alphanumeric) && word.ends_with(alphanumeric)
}

/// The user that a ServiceAccount is.
pub fn account_user(namespace: &str, name: &str) -> String {
    format!("system:serviceaccount:{namespace}:{name}")
}
