//! Requests to a registry: proxies, redirects and authentication.
//!
//! A server answers a request that lacks authorization with 401 and a *challenge*. That asks either for the password
//! itself, or for a token from another server, the *realm*, which takes the password. The request is then sent again.
//!
//! The crate `oci-client` does all this, but it leaves redirects to reqwest, which sends the password to another host
//! if that host redirects a second time. It also reads a manifest of any size.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use http_auth::ChallengeRef;
use reqwest::header::{CONTENT_TYPE, HeaderMap, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE};
use reqwest::{Client, Method, NoProxy, Proxy, RequestBuilder, Response, StatusCode, Url, redirect};
use serde_json::Value;

use crate::error::invalid;
use crate::mirror::is_loopback;
use crate::{Credential, Error, ErrorKind, manifest};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server may send nothing.
const STALL_TIMEOUT: Duration = Duration::from_secs(if cfg!(test) { 2 } else { 20 });
/// How long the whole of a manifest, a token or an error may take.
const DOCUMENT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 10;

/// It reads the machine's certificates, so it blocks.
pub(crate) fn client() -> Result<Client, Error> {
    let mut builder = Client::builder()
        .tls_backend_preconfigured(crate::tls::config())
        .user_agent(concat!("kicksled/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(STALL_TIMEOUT)
        .redirect(redirect::Policy::none())
        // A program that embeds kicksled may have enabled these, and a digest covers the bytes as they are sent.
        .no_gzip()
        .no_zstd()
        .no_proxy();
    let variable =
        |names: [&str; 2]| names.iter().find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()));
    if let Some(url) = variable(["HTTPS_PROXY", "https_proxy"]) {
        let proxy = Proxy::https(url).map_err(|_| ErrorKind::Unavailable.error("HTTPS_PROXY is not a URL"))?;
        // As in Go, loopback is never reached through a proxy.
        let direct = format!("localhost,127.0.0.0/8,::1,{}", variable(["NO_PROXY", "no_proxy"]).unwrap_or_default());
        builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&direct)));
    }
    builder.build().map_err(failed)
}

/// The requests for one repository, with one credential.
pub(crate) struct Session<'a> {
    client: &'a Client,
    /// The only server whose challenges are answered with the credential.
    registry: Url,
    repository: &'a str,
    credential: Option<&'a Credential>,
    /// What each server's last challenge led to. Nothing is sent to any other.
    answers: Mutex<HashMap<String, Answer>>,
}

#[derive(Clone)]
enum Answer {
    Password,
    Token(String),
}

impl<'a> Session<'a> {
    pub(crate) fn new(
        client: &'a Client,
        registry: Url,
        repository: &'a str,
        credential: Option<&'a Credential>,
    ) -> Self {
        Self { client, registry, repository, credential, answers: Mutex::default() }
    }

    /// `path` is below the repository's. The response is a success.
    pub(crate) async fn send(&self, method: Method, path: &str, headers: HeaderMap) -> Result<Response, Error> {
        let url = self.follow(&self.registry, &format!("/v2/{}/{path}", self.repository))?;
        let answers = || self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        let request = |url: &Url| {
            let request = self.client.request(method.clone(), url.clone()).headers(headers.clone());
            match answers().get(&url.origin().ascii_serialization()) {
                Some(Answer::Token(token)) => request.bearer_auth(token),
                Some(Answer::Password) => with_password(request, self.credential),
                None => request,
            }
        };
        let mut response = self.redirected(url.clone(), request).await?;
        // This also renews a token that has expired.
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(answer) = self.answer(response.url(), response.headers()).await?
        {
            answers().insert(response.url().origin().ascii_serialization(), answer);
            response = self.redirected(url, request).await?;
        }
        self.successful(response).await
    }

    async fn redirected(&self, mut url: Url, request: impl Fn(&Url) -> RequestBuilder) -> Result<Response, Error> {
        for _ in 0..=MAX_REDIRECTS {
            let response = request(&url).send().await.map_err(failed)?;
            match response.headers().get(LOCATION).filter(|_| response.status().is_redirection()) {
                Some(location) => url = self.follow(&url, &String::from_utf8_lossy(location.as_bytes()))?,
                None => return Ok(response),
            }
        }
        Err(ErrorKind::Unavailable.error(format!("the server redirected more than {MAX_REDIRECTS} times")))
    }

    /// Resolves a link that a server gave. Only a registry on loopback may lead to plain HTTP, and only on loopback.
    fn follow(&self, from: &Url, link: &str) -> Result<Url, Error> {
        let url = from.join(link).map_err(|error| invalid(format!("the server gave a malformed URL: {error}")))?;
        let is_local = |url: &Url| url.host_str().is_some_and(is_loopback);
        if url.scheme() == "https" || (url.scheme() == "http" && is_local(&url) && is_local(&self.registry)) {
            return Ok(url);
        }
        let origin = url.origin().ascii_serialization();
        Err(ErrorKind::Unavailable.error(format!("the server refers to {origin}, which is not HTTPS")))
    }

    async fn answer(&self, server: &Url, headers: &HeaderMap) -> Result<Option<Answer>, Error> {
        let credential = self.credential.filter(|_| server.origin() == self.registry.origin());
        let values = headers.get_all(WWW_AUTHENTICATE).into_iter().filter_map(|value| value.to_str().ok());
        let challenges =
            Vec::from_iter(values.flat_map(|value| http_auth::ChallengeParser::new(value).map_while(Result::ok)));
        let find = |scheme| challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case(scheme));
        match find("bearer") {
            Some(challenge) => {
                let token = self.token(server, challenge, credential).await;
                Ok(Some(Answer::Token(token.map_err(|error| error.context("failed to authorize"))?)))
            }
            None => Ok(find("basic").and(credential).map(|_| Answer::Password)),
        }
    }

    async fn token(
        &self,
        server: &Url,
        challenge: &ChallengeRef<'_>,
        credential: Option<&Credential>,
    ) -> Result<String, Error> {
        let parameter =
            |name| challenge.params.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1.to_unescaped());
        let mut realm =
            self.follow(server, &parameter("realm").ok_or_else(|| invalid("the challenge has no realm"))?)?;
        // Some registries name no scope, and some a placeholder.
        let own = format!("repository:{}:pull", self.repository);
        let asked = parameter("scope").unwrap_or_default();
        let scopes = asked.split(' ').filter(|scope| !scope.is_empty() && *scope != own);
        let scopes =
            scopes.chain((asked.is_empty() || server.origin() == self.registry.origin()).then_some(own.as_str()));
        let service = parameter("service");
        let fields =
            Vec::from_iter(scopes.map(|scope| ("scope", scope)).chain(service.as_deref().map(|it| ("service", it))));

        let response = if let Some(token) = credential.and_then(Credential::identity_token) {
            let grant = [("grant_type", "refresh_token"), ("refresh_token", token), ("client_id", "kicksled")];
            let form =
                form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).extend_pairs(grant).finish();
            let request = self.client.post(realm).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
            request.send().await.map_err(failed)?
        } else {
            realm.query_pairs_mut().extend_pairs(fields);
            let origin = realm.origin();
            let request =
                |url: &Url| with_password(self.client.get(url.clone()), credential.filter(|_| url.origin() == origin));
            self.redirected(realm, request).await?
        };
        let body = document("the token", self.successful(response).await?).await?;
        let body = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        let token =
            ["token", "access_token"].iter().find_map(|key| body[key].as_str().filter(|token| !token.is_empty()));
        token.map(str::to_owned).ok_or_else(|| ErrorKind::Denied.error("the server gave no token"))
    }

    async fn successful(&self, response: Response) -> Result<Response, Error> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let pause = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let pause = Duration::from_secs(pause.unwrap_or(0));
        let text = format!("{status}: {}", self.complaint(&document("the error", response).await.unwrap_or_default()));
        let text = text.trim_end_matches([':', ' ']);
        Err(match status.as_u16() {
            401 | 403 => ErrorKind::Denied.error(text),
            404 => ErrorKind::NotFound.error(text.replacen("404 Not Found", "not found", 1)),
            408 | 429 | 500.. if pause <= MAX_RETRY_AFTER => ErrorKind::Unavailable.error(text).retry_after(pause),
            _ => ErrorKind::Unavailable.error(text),
        })
    }

    /// An error's body as one short line. It reaches a Pod's status, and a server may have quoted the request in it.
    fn complaint(&self, body: &[u8]) -> String {
        let json = serde_json::from_slice::<Value>(body).unwrap_or_default();
        let message = json["errors"][0]["message"].as_str().or(json["details"].as_str());
        let mut text = message.map_or_else(|| String::from_utf8_lossy(body).into_owned(), str::to_owned);
        for answer in self.answers.lock().unwrap_or_else(PoisonError::into_inner).values() {
            if let Answer::Token(token) = answer {
                text = text.replace(token, "***");
            }
        }
        if let Some(credential) = self.credential {
            text = credential.redact(&text);
        }
        let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        // A web page says nothing that the status does not.
        if text.trim_start().starts_with('<') {
            String::new()
        } else {
            words.flat_map(|word| word.chars().chain([' '])).take(300).collect()
        }
    }
}

fn with_password(request: RequestBuilder, credential: Option<&Credential>) -> RequestBuilder {
    match credential {
        Some(Credential { username, password }) => request.basic_auth(username, Some(password)),
        None => request,
    }
}

/// Reads a body that is to be held in memory.
pub(crate) async fn document(what: &str, mut response: Response) -> Result<Vec<u8>, Error> {
    let read = async {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&chunk);
            manifest::check_size(what, body.len() as u64)?;
        }
        Ok(body)
    };
    let too_slow = |_| Err(ErrorKind::Unavailable.error(format!("{what} did not arrive in time")));
    tokio::time::timeout(DOCUMENT_TIMEOUT, read).await.unwrap_or_else(too_slow)
}

/// Only the URL's host is quoted, since a redirect's query may be a signature that grants access.
pub(crate) fn failed(error: reqwest::Error) -> Error {
    let mut causes =
        Vec::from_iter(std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string));
    let route = if causes.iter().any(|cause| cause.starts_with("tunnel error")) { " through HTTPS_PROXY" } else { "" };
    let server = |url: &Url| Some(format!("{}:{}{route}", url.host_str()?, url.port_or_known_default()?));
    let host = error.url().and_then(server).unwrap_or_else(|| "the server".to_owned());
    let (is_connect, is_timeout) = (error.is_connect(), error.is_timeout());
    let cause = causes.pop().unwrap_or_else(|| error.without_url().to_string());
    let error = ErrorKind::Unavailable.error(match (is_connect, is_timeout) {
        (true, true) => format!("cannot connect to {host}: timed out"),
        (false, true) => format!("{host} stopped answering"),
        (true, false) if cause.contains("UnknownIssuer") => {
            format!(
                "the certificate of {host} is signed by an unknown authority; SSL_CERT_FILE can name a file that has it"
            )
        }
        (true, false) => format!("cannot connect to {host}: {cause}"),
        (false, false) => format!("the connection to {host} failed: {cause}"),
    });
    if cause.contains("certificate") { error } else { error.retry_after(Duration::ZERO) }
}
