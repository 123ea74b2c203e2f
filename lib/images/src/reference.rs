//! Images' names, read as Docker reads them: `nginx` means `docker.io/library/nginx:latest`.

use std::fmt::{self, Display};
use std::net::Ipv6Addr;
use std::str::FromStr;

use crate::digest::{Digest, is_hex};
use crate::{Error, ErrorKind};

pub(crate) const DOCKER_HUB: &str = "docker.io";
const MAX_REPOSITORY_LENGTH: usize = 255;
const MAX_TAG_LENGTH: usize = 128;
/// Tools match this phrase.
const INVALID: &str = "invalid reference format";

/// An image's full name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub(crate) registry: String,
    pub(crate) repository: String,
    pub(crate) version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Version {
    Tag(String),
    /// A tag that is written beside a digest means nothing.
    Digest(Digest),
}

impl Reference {
    /// The same repository's image with that digest.
    pub(crate) fn at(&self, digest: &Digest) -> Self {
        Self { version: Version::Digest(digest.clone()), ..self.clone() }
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text)
            .map_err(|cause| ErrorKind::InvalidName.error(format!("couldn't parse image name {text:?}: {cause}")))
    }
}

fn parse(text: &str) -> Result<Reference, &'static str> {
    if text.len() == 64 && is_hex(text) {
        return Err("invalid repository name, cannot specify 64-byte hexadecimal strings");
    }
    let (name, digest) = text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
    let (name, tag) = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, "latest"));
    let names_host = |first: &str| first == "localhost" || first.contains(['.', ':']) || has_uppercase(first);
    let (registry, path) = name.split_once('/').filter(|(first, _)| names_host(first)).unwrap_or((DOCKER_HUB, name));
    if has_uppercase(path) {
        return Err("invalid reference format: repository name must be lowercase");
    }
    if !is_registry(registry) || !path.split('/').all(is_path_component) || !is_tag(tag) {
        return Err(INVALID);
    }
    let registry = canonical_registry(registry);
    let library = if registry == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
    let repository = format!("{library}{path}");
    if repository.len() > MAX_REPOSITORY_LENGTH {
        return Err("repository name must not be more than 255 characters");
    }
    let version =
        digest.map_or_else(|| Ok(Version::Tag(tag.to_owned())), |digest| digest.parse().map(Version::Digest))?;
    Ok(Reference { registry: registry.to_owned(), repository, version })
}

pub(crate) fn canonical_registry(registry: &str) -> &str {
    if registry == "index.docker.io" { DOCKER_HUB } else { registry }
}

fn has_uppercase(text: &str) -> bool {
    text.chars().any(char::is_uppercase)
}

/// Splits `host:port`. The port is empty if there is none.
pub(crate) fn split_port(registry: &str) -> (&str, &str) {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    registry.rsplit_once(':').filter(|(_, port)| is_port(port)).unwrap_or((registry, ""))
}

pub(crate) fn is_registry(registry: &str) -> bool {
    let is_label = |label: &str| {
        let is_inner = |c: char| c.is_ascii_alphanumeric() || c == '-';
        !label.is_empty() && label.chars().all(is_inner) && label.trim_matches('-') == label
    };
    let (host, _) = split_port(registry);
    match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.split('.').all(is_label),
    }
}

/// Letters and digits, joined by one dot, one or two underscores, or any number of hyphens.
fn is_path_component(component: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    let is_separator = |text: &str| matches!(text, "." | "_" | "__") || text.bytes().all(|byte| byte == b'-');
    component.starts_with(is_alphanumeric)
        && component.ends_with(is_alphanumeric)
        && component.split(is_alphanumeric).all(is_separator)
}

fn is_tag(tag: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    tag.len() <= MAX_TAG_LENGTH && tag.starts_with(is_word) && tag.chars().all(|c| is_word(c) || c == '.' || c == '-')
}

impl Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { registry, repository, version } = self;
        match version {
            Version::Tag(tag) => write!(formatter, "{registry}/{repository}:{tag}"),
            Version::Digest(digest) => write!(formatter, "{registry}/{repository}@{digest}"),
        }
    }
}
