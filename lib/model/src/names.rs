//! The forms that Kubernetes' names take.
//!
//! Names end up in host names, URLs and file names, and each of those places allows different characters. There is one
//! check for each form. Its error begins with upstream's phrase, which programs match, and reads on from the field's
//! name.

const MAX_LABEL: usize = 63;
const MAX_SUBDOMAIN: usize = 253;
const MAX_PORT_NAME: usize = 15;
const LABEL_TOO_LONG: &str = "must be no more than 63 characters";
const SUBDOMAIN_TOO_LONG: &str = "must be no more than 253 characters";

/// One part of a host name, by RFC 1123: `web-1`. Namespaces and containers are named so.
pub fn dns_label(name: &str) -> Result<(), &'static str> {
    require(name.len() <= MAX_LABEL, LABEL_TOO_LONG)?;
    require(
        is_host_part(name),
        "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', \
         and must start and end with an alphanumeric character",
    )
}

/// A [`dns_label`] that starts with a letter, by RFC 1035. Services are named so.
pub fn dns_1035_label(name: &str) -> Result<(), &'static str> {
    require(name.len() <= MAX_LABEL, LABEL_TOO_LONG)?;
    require(
        is_host_part(name) && name.starts_with(|first: char| first.is_ascii_lowercase()),
        "a DNS-1035 label must consist of lower case alphanumeric characters or '-', \
         start with an alphabetic character, and end with an alphanumeric character",
    )
}

/// A host name: `web.example.com`. Most objects are named so. Kubernetes bounds the whole, but not the parts.
pub fn dns_subdomain(name: &str) -> Result<(), &'static str> {
    require(name.len() <= MAX_SUBDOMAIN, SUBDOMAIN_TOO_LONG)?;
    require(
        name.split('.').all(is_host_part),
        "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', \
         and must start and end with an alphanumeric character, as must each part between dots",
    )
}

/// A name with an optional owner in front: `app`, `example.com/app`. Label keys and finalizers are named so.
pub fn qualified_name(name: &str) -> Result<(), &'static str> {
    let (prefix, name) = name.split_once('/').map_or((None, name), |(prefix, name)| (Some(prefix), name));
    require(!name.contains('/'), "a qualified name must consist of a name, optionally after a DNS subdomain and '/'")?;
    require(
        prefix.is_none_or(|prefix| dns_subdomain(prefix).is_ok()),
        "prefix part must be a lowercase RFC 1123 subdomain of 1 to 253 characters",
    )?;
    require(name.len() <= MAX_LABEL, "name part must be no more than 63 characters")?;
    require(
        is_label_word(name),
        "name part must consist of alphanumeric characters, '-', '_' or '.', \
         and must start and end with an alphanumeric character",
    )
}

/// The value of a label, which may be empty.
pub fn label_value(value: &str) -> Result<(), &'static str> {
    require(value.len() <= MAX_LABEL, LABEL_TOO_LONG)?;
    require(
        value.is_empty() || is_label_word(value),
        "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', \
         and must start and end with an alphanumeric character",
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
    require(name.len() <= MAX_PORT_NAME, "must be no more than 15 characters")?;
    require(
        is_host_part(name) && !name.contains("--") && name.bytes().any(|byte| byte.is_ascii_lowercase()),
        "must be a port name: 1 to 15 lowercase letters, digits or '-', with at least one letter, \
         and no '-' at either end or beside another",
    )
}

/// A key of a ConfigMap or Secret, which becomes a file's name: `app.conf`, `.env`.
pub fn config_key(key: &str) -> Result<(), &'static str> {
    require(key.len() <= MAX_SUBDOMAIN, SUBDOMAIN_TOO_LONG)?;
    require(
        !key.is_empty() && key.bytes().all(is_word_byte) && key != "." && !key.starts_with(".."),
        "a valid config key must consist of alphanumeric characters, '-', '_' or '.', \
         and may neither be '.' nor start with '..'",
    )
}

fn require(holds: bool, form: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(form) }
}

fn is_host_part(part: &str) -> bool {
    has_alphanumeric_ends(part) && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn is_label_word(word: &str) -> bool {
    has_alphanumeric_ends(word) && word.bytes().all(is_word_byte)
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}

fn has_alphanumeric_ends(word: &str) -> bool {
    let alphanumeric = |end: char| end.is_ascii_alphanumeric();
    word.starts_with(alphanumeric) && word.ends_with(alphanumeric)
}

/// The user name that a ServiceAccount authenticates as.
pub fn account_user(namespace: &str, name: &str) -> String {
    format!("system:serviceaccount:{namespace}:{name}")
}
