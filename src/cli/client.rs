//! How a subcommand finds a running cluster, and asks it something.
//!
//! The kubeconfig's current context may well be somebody's production cluster. So only loopback is ever dialled, and
//! the token is sent only once the server has said that it is kicksled.

use std::ffi::OsString;
use std::io::{self, BufReader, ErrorKind};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::Args;
use kicksled_model::yaml;
use rustls::crypto::CryptoProvider;
use rustls::sign::CertifiedKey;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::Request;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};
use ureq::{Agent, BodyReader};

use super::launch::default_data_dir;
use super::output::Format;
use crate::cluster::namespace_name;
use crate::error::{Context, Error};

/// How long a server may stay silent.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Args)]
pub(super) struct ClientFlags {
    /// The cluster's kubeconfig [default: $KUBECONFIG, or the one in ~/.local/share/kicksled]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct ClientAndFormat {
    #[command(flatten)]
    pub client: ClientFlags,
    #[command(flatten)]
    pub format: Format,
}

impl ClientFlags {
    pub(super) fn connect(self) -> Result<Client, Error> {
        let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let (paths, if_missing) = match (self.kubeconfig, listed.map(|list| std::env::split_paths(&list).collect())) {
            (Some(path), _) => (vec![path], "give the path that its cluster printed when it started"),
            (None, Some(paths)) => (paths, "KUBECONFIG names it, so unset that, or give --kubeconfig"),
            (None, None) => {
                let advice = "start a cluster with `kicksled up`, or run the `export` line that yours printed";
                (vec![default_data_dir()?.join("kubeconfig")], advice)
            }
        };
        let location = paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(":");
        let configs: Vec<Value> = paths.iter().filter_map(|path| read(path).transpose()).collect::<Result<_, _>>()?;
        if configs.is_empty() {
            return Err(Error::new(format!("there is no kubeconfig at {location}; {if_missing}")));
        }
        let foreign = || {
            let advice = "switch to the context `kicksled`, or give --kubeconfig";
            Error::new(format!("the current context of {location} is not a kicksled cluster; {advice}"))
        };
        let absolute = paths.iter().filter_map(|path| std::path::absolute(path).ok());
        let kubeconfig = std::env::join_paths(absolute).unwrap_or_else(|_| location.as_str().into());
        let client = Client::of_current_context(&configs, kubeconfig).ok_or_else(foreign)?;
        let address = client.address;
        let (_, version) = client.request("GET", "/version", None, "").map_err(|error| {
            let advice = "run its `kicksled up` again, with the same --data-dir if it had one";
            Error::new(match error.kind() {
                ErrorKind::ConnectionRefused => {
                    format!("the cluster of {location} is not running at {address}; {advice}")
                }
                _ => format!("what listens at {address} does not answer as the cluster of {location}: {error}"),
            })
        })?;
        let version: Value = serde_json::from_reader(version).unwrap_or_default();
        let is_kicksled = version["gitVersion"].as_str().is_some_and(|version| version.ends_with("+kicksled"));
        if is_kicksled { Ok(client) } else { Err(foreign()) }
    }
}

/// As with kubectl, a list may name files that do not exist.
fn read(path: &Path) -> Result<Option<Value>, Error> {
    let attempt = format!("cannot read the kubeconfig {}", path.display());
    match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(yaml::parse(&bytes.context(&attempt)?).context(&attempt)?.value)),
    }
}

pub(super) fn query(pairs: impl IntoIterator<Item = (&'static str, String)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

fn client_certificate(user: &Value, provider: &CryptoProvider) -> Option<ClientCert> {
    let pem = |field| STANDARD.decode(user[field].as_str()?).ok();
    let certificate = Certificate::from_pem(&pem("client-certificate-data")?).ok()?;
    let key = PrivateKey::from_pem(&pem("client-key-data")?).ok()?;
    // ureq panics on a key that does not match its certificate.
    let (chain, der) = (vec![certificate.der().to_vec().into()], key.der().to_vec().try_into().ok()?);
    CertifiedKey::from_der(chain, der, provider).ok()?;
    Some(ClientCert::new_with_certs(&[certificate], key))
}

type ResponseBody = BufReader<BodyReader<'static>>;

pub(super) struct Client {
    /// Where it was found, as `KUBECONFIG` would say it.
    pub kubeconfig: OsString,
    /// The namespace of the current context.
    pub namespace: String,
    read_timeout: Option<Duration>,
    address: SocketAddr,
    tls: TlsConfig,
    /// envtest's users have a certificate instead.
    token: Option<String>,
}

impl Client {
    /// `None` unless the context is such as kicksled or envtest writes. Of several files, the first to say something wins.
    fn of_current_context(configs: &[Value], kubeconfig: OsString) -> Option<Self> {
        let find = |what: &str, name: &Value| {
            let mut entries = configs.iter().filter_map(|config| config[format!("{what}s")].as_array()).flatten();
            entries.find(|entry| entry["name"] == *name).map(|entry| &entry[what])
        };
        let mut names = configs.iter().map(|config| &config["current-context"]);
        let context = find("context", names.find(|name| name.as_str().is_some_and(|name| !name.is_empty()))?)?;
        let (cluster, user) = (find("cluster", &context["cluster"])?, find("user", &context["user"])?);

        let host = cluster["server"].as_str()?.strip_prefix("https://")?.trim_end_matches('/');
        let address: SocketAddr = host.replace("localhost:", "127.0.0.1:").parse().ok()?;
        let authority = STANDARD.decode(cluster["certificate-authority-data"].as_str()?).ok()?;
        let roots = RootCerts::new_with_certs(&[Certificate::from_pem(&authority).ok()?]);
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let token = user["token"].as_str().map(|token| token.trim().to_owned());
        let certificate = if token.is_some() { None } else { Some(client_certificate(user, &provider)?) };
        let tls = TlsConfig::builder().root_certs(roots).client_cert(certificate);
        let tls = tls.unversioned_rustls_crypto_provider(provider).build();
        let namespace = context["namespace"].as_str().and_then(|name| namespace_name(name).ok());
        let (namespace, read_timeout) = (namespace.unwrap_or_else(|| "default".to_owned()), Some(TIMEOUT));
        address.ip().is_loopback().then_some(Self { kubeconfig, namespace, read_timeout, address, tls, token })
    }

    /// For a route that may stay silent for longer than usual. With `None`, it may do so for ever.
    pub(super) fn with_extra_timeout(self, extra: Option<Duration>) -> Self {
        Self { read_timeout: extra.map(|extra| TIMEOUT + extra), ..self }
    }

    pub(super) fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.send("GET", path, "")
    }

    pub(super) fn send<T: DeserializeOwned>(&self, method: &str, path: &str, body: &str) -> Result<T, Error> {
        serde_json::from_reader(self.stream(method, path, body)?).context(self.no_answer())
    }

    fn no_answer(&self) -> String {
        format!("no usable answer from the cluster at {}", self.address)
    }

    /// Returns the body of a successful response, to be read as it arrives.
    pub(super) fn stream(&self, method: &str, path: &str, body: &str) -> Result<ResponseBody, Error> {
        let (code, body) = self.request(method, path, self.token.as_deref(), body).context(self.no_answer())?;
        if code == 200 {
            return Ok(body);
        }
        let status: Value = serde_json::from_reader(body).unwrap_or_default();
        Err(Error::new(match status["message"].as_str() {
            // Such a refusal is about the request, and needs no more context.
            Some(why) if !matches!(code, 401 | 403) => why.to_owned(),
            Some(why) => format!("the cluster at {} refuses: {why}", self.address),
            None => format!("the cluster at {} refuses: status {code}", self.address),
        }))
    }

    fn request(&self, method: &str, path: &str, token: Option<&str>, body: &str) -> io::Result<(u16, ResponseBody)> {
        // A proxy from the environment, or a redirect, could lead away from loopback.
        let config = Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let config = config.timeout_connect(Some(TIMEOUT)).timeout_per_read(self.read_timeout);
        let agent = config.user_agent("").tls_config(self.tls.clone()).build().new_agent();
        let mut request = Request::builder().method(method).uri(format!("https://{}{path}", self.address));
        if let Some(token) = token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let response = agent.run(request.body(body).map_err(io::Error::other)?).map_err(ureq::Error::into_io)?;
        Ok((response.status().as_u16(), BufReader::new(response.into_body().into_reader())))
    }
}
