//! Credentials for registries: those of a Pod's `imagePullSecrets`, and the user's own from Docker's config.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::Reference;
use crate::reference::{DOCKER_HUB, split_port};

/// By Docker's convention, this user's password is an OAuth refresh token.
const TOKEN_USER: &str = "<token>";
/// Long enough to unlock a keyring.
const HELPER_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Credential {
    pub(crate) username: String,
    pub(crate) password: String,
}

impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Credential").field("username", &self.username).finish_non_exhaustive()
    }
}

impl Credential {
    pub(crate) fn identity_token(&self) -> Option<&str> {
        (self.username == TOKEN_USER).then_some(&self.password)
    }

    /// Takes the password out of a text.
    pub(crate) fn redact(&self, text: &str) -> String {
        let Self { username, password } = self;
        let text = text.replace(&STANDARD.encode(format!("{username}:{password}")), "***");
        if password.is_empty() { text } else { text.replace(password, "***") }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum SecretValue {
    DockerConfigJson { auths: BTreeMap<String, Login> },
    Dockercfg(BTreeMap<String, Login>),
}

#[derive(Deserialize)]
struct Login {
    #[serde(alias = "Username")]
    username: Option<String>,
    #[serde(alias = "Password")]
    password: Option<String>,
    #[serde(alias = "Auth")]
    auth: Option<String>,
}

impl Login {
    fn credential(self) -> Option<Credential> {
        let Some(auth) = self.auth.filter(|auth| !auth.is_empty()) else {
            return Some(Credential { username: self.username?, password: self.password.unwrap_or_default() });
        };
        let decoded = STANDARD_NO_PAD.decode(auth.replace(['\r', '\n', '='], "")).ok()?;
        let (username, password) = str::from_utf8(&decoded).ok()?.split_once(':')?;
        Some(Credential { username: username.to_owned(), password: password.to_owned() })
    }
}

/// The credentials to try for an image, in upstream's order, which puts a longer path before a shorter one.
/// `secrets` are the values of `.dockerconfigjson` or `.dockercfg` in a Pod's Secrets. One that is malformed gives none.
pub fn credentials_for<'a>(reference: &Reference, secrets: impl IntoIterator<Item = &'a [u8]>) -> Vec<Credential> {
    let mut keyring = Vec::new();
    for secret in secrets.into_iter().filter_map(|secret| serde_json::from_slice(secret).ok()) {
        let (SecretValue::DockerConfigJson { auths } | SecretValue::Dockercfg(auths)) = secret;
        keyring.extend(auths.into_iter().filter_map(|(url, login)| Some((key_of(&url), login.credential()?))));
    }
    keyring.sort_by(|left, right| right.0.cmp(&left.0));
    let select = |wanted: &dyn Fn(&str) -> bool| {
        Vec::from_iter(keyring.iter().filter(|(key, _)| wanted(key)).map(|(_, credential)| credential.clone()))
    };
    let found = select(&|key| matches(key, reference));
    if found.is_empty() && reference.registry == DOCKER_HUB { select(&|key| key == "index.docker.io") } else { found }
}

/// A key's host and path. `https://example.com/v1/` means the whole of `example.com`.
fn key_of(url: &str) -> String {
    let url = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://")).unwrap_or(url);
    let (host, path) = url.split_once('/').unwrap_or((url, ""));
    let path = path.strip_prefix("v1/").or_else(|| path.strip_prefix("v2/")).unwrap_or(path);
    if path.is_empty() { host.to_owned() } else { format!("{host}/{path}") }
}

/// The ports are equal, each label of the host matches the key's pattern, and the path starts with the key's.
fn matches(key: &str, reference: &Reference) -> bool {
    let (registry, path) = key.split_once('/').unwrap_or((key, ""));
    let ((patterns, key_port), (labels, port)) = (split_port(registry), split_port(&reference.registry));
    let (patterns, labels) = (patterns.split('.'), labels.split('.'));
    key_port == port
        && reference.repository.starts_with(path)
        && patterns.clone().count() == labels.clone().count()
        && patterns.zip(labels).all(|(pattern, label)| WildMatch::new(pattern).matches(label))
}

/// What `docker login` has saved for a host. An error says why that could not be read.
pub(crate) async fn from_docker(host: &str) -> Result<Option<Credential>, String> {
    let server = if host == "registry-1.docker.io" { "https://index.docker.io/v1/" } else { host }.to_owned();
    let (sender, receiver) = tokio::sync::oneshot::channel();
    // The runtime would wait for a thread of its own when it stops, and a helper may never answer.
    let ask = move || drop(sender.send(docker_credential::get_credential(&server)));
    std::thread::Builder::new().spawn(ask).map_err(|error| error.to_string())?;
    let Ok(Ok(answer)) = tokio::time::timeout(HELPER_TIMEOUT, receiver).await else {
        return Err("Docker's credential helper did not answer".to_owned());
    };
    match answer {
        Ok(DockerCredential::UsernamePassword(username, password)) => Ok(Some(Credential { username, password })),

        Ok(DockerCredential::IdentityToken(password)) => {
            Ok(Some(Credential { username: TOKEN_USER.to_owned(), password }))
        }
        // What a helper prints may be secret.
        Err(CredentialRetrievalError::HelperFailure { helper, .. }) => Err(format!("{helper} gave no credentials")),
        Err(CredentialRetrievalError::HelperCommunicationError) => {
            Err("cannot run Docker's credential helper".to_owned())
        }
        Err(
            CredentialRetrievalError::NoCredentialConfigured
            | CredentialRetrievalError::ConfigNotFound
            | CredentialRetrievalError::ConfigReadError,
        ) => Ok(None),
        Err(error) => Err(format!("Docker's config is invalid: {error}")),
    }
}
