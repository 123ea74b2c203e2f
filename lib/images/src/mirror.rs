//! Mirrors, and the servers that are asked for an image.

use std::net::IpAddr;
use std::str::FromStr;

use crate::Reference;
use crate::reference::{DOCKER_HUB, canonical_registry, is_registry, split_port};

const VARIABLE: &str = "KICKSLED_REGISTRY_MIRRORS";

/// A server to ask before a registry itself, written as `docker.io=https://mirror.example.com`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    /// `*` stands for every registry.
    registry: String,
    host: String,
    is_tls: bool,
    /// What the mirror puts before a repository's name: nothing, or a path that ends with a slash.
    prefix: String,
}

/// Where to ask for an image.
pub(crate) struct Endpoint {
    pub(crate) host: String,
    pub(crate) repository: String,
    /// A registry on loopback may speak either protocol.
    pub(crate) is_tls: Option<bool>,
    /// The registry that it mirrors.
    pub(crate) origin: Option<String>,
}

impl Mirror {
    /// Those in `KICKSLED_REGISTRY_MIRRORS`, which separates them with commas.
    pub fn from_environment() -> Result<Vec<Self>, String> {
        let text = std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().into_owned();
        let mirrors = text.split(',').map(str::trim).filter(|mirror| !mirror.is_empty());
        mirrors.map(|mirror| mirror.parse().map_err(|error| format!("{VARIABLE} is invalid: {error}"))).collect()
    }
}

impl FromStr for Mirror {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The text is not quoted, in case it has a password.
        let malformed = || "write a mirror as REGISTRY=URL, such as docker.io=https://mirror.example.com".to_owned();
        let (registry, url) = text.split_once('=').ok_or_else(malformed)?;
        let (scheme, rest) = url.split_once("://").ok_or_else(malformed)?;
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let path = format!("{}/", path.trim_end_matches('/'));
        let prefix = path.strip_prefix("v2/").unwrap_or(&path).trim_start_matches('/').to_owned();
        let is_valid = (registry == "*" || is_registry(registry))
            && matches!(scheme, "http" | "https")
            && is_registry(host)
            && format!("localhost/{prefix}image").parse::<Reference>().is_ok();
        if !is_valid {
            return Err(malformed());
        }
        if scheme == "http" && !is_loopback(host) {
            return Err(format!("plain HTTP is only for mirrors on loopback; use https://{host}"));
        }
        let registry = canonical_registry(registry).to_owned();
        Ok(Self { registry, host: host.to_owned(), is_tls: scheme == "https", prefix })
    }
}

/// The registry's mirrors in their order, and then the registry.
pub(crate) fn endpoints(mirrors: &[Mirror], reference: &Reference) -> Vec<Endpoint> {
    let Reference { registry, repository, .. } = reference;
    let mirrors = mirrors.iter().filter(|mirror| mirror.registry == *registry || mirror.registry == "*");
    let mirrors = mirrors.map(|mirror| Endpoint {
        host: mirror.host.clone(),
        repository: format!("{}{repository}", mirror.prefix),
        is_tls: Some(mirror.is_tls),
        origin: Some(registry.clone()),
    });
    let host = if registry == DOCKER_HUB { "registry-1.docker.io" } else { registry }.to_owned();
    let is_tls = (!is_loopback(&host)).then_some(true);
    mirrors.chain([Endpoint { host, repository: repository.clone(), is_tls, origin: None }]).collect()
}

pub(crate) fn is_loopback(host: &str) -> bool {
    let (name, _) = split_port(host);
    name == "localhost" || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
