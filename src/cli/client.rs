//! How a subcommand finds a running cluster, and asks it something.
//!
//! The kubeconfig's current context may well be somebody's production cluster. So only loopback is ever dialled, and
//! the token is sent only once the server has said that it is kicksled.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::Args;
use kicksled_model::yaml;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::flags::default_data_dir;
use super::names::namespace_name;
use crate::Error;
use crate::error::Context;

/// How long a server may stay silent.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Args)]
pub(super) struct ClientFlags {
    /// The cluster's kubeconfig [default: $KUBECONFIG, or the one in ~/.local/share/kicksled]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl ClientFlags {
    pub(super) fn connect(self) -> Result<Client, Error> {
        let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let (paths, if_missing) = match (self.kubeconfig, listed) {
            (Some(path), _) => (vec![path], "give the path that its cluster printed when it started"),
            (None, Some(list)) => {
                (std::env::split_paths(&list).collect(), "KUBECONFIG names it, so unset that, or give --kubeconfig")
            }
            (None, None) => {
                let advice = "start a cluster with `kicksled up`, or run the `export` line that yours printed";
                (vec![default_data_dir()?.join("kubeconfig")], advice)
            }
        };
        let place = paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(":");
        let configs: Vec<Value> = paths.iter().filter_map(|path| read(path).transpose()).collect::<Result<_, _>>()?;
        if configs.is_empty() {
            return Err(Error::new(format!("there is no kubeconfig at {place}; {if_missing}")));
        }
        let foreign = || {
            let advice = "switch to the context `kicksled`, or give --kubeconfig";
            Error::new(format!("the current context of {place} is not a kicksled cluster; {advice}"))
        };
        let absolute = paths.iter().filter_map(|path| std::path::absolute(path).ok());
        let kubeconfig = std::env::join_paths(absolute).unwrap_or_else(|_| place.as_str().into());
        let client = Client::of_current_context(&configs, kubeconfig).ok_or_else(foreign)?;
        let address = client.address;
        let (_, version) = client.exchange("GET", "/version", "", "").map_err(|error| {
            Error::new(match error.kind() {
                ErrorKind::ConnectionRefused => {
                    format!("the cluster of {place} is not running at {address}; run its `kicksled up` again, with the same --data-dir if it had one")
                }
                _ => format!("what listens at {address} does not answer as the cluster of {place}: {error}"),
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

/// The body of an answer, as it comes.
type Answer = BufReader<StreamOwned<ClientConnection, TcpStream>>;

pub(super) struct Client {
    /// Where it was found, as `KUBECONFIG` would say it.
    pub kubeconfig: OsString,
    /// The context's.
    pub namespace: String,
    patience: Duration,
    address: SocketAddr,
    tls: Arc<ClientConfig>,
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
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(&authority).ok()?).ok()?;
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
        let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().ok()?.with_root_certificates(roots);
        let token = user["token"].as_str().map(|token| token.trim().to_owned());
        let tls = if token.is_some() {
            tls.with_no_client_auth()
        } else {
            let [certificate, key] =
                ["client-certificate-data", "client-key-data"].map(|it| STANDARD.decode(user[it].as_str()?).ok());
            let (certificate, key) =
                (CertificateDer::from_pem_slice(&certificate?), PrivateKeyDer::from_pem_slice(&key?));
            tls.with_client_auth_cert(vec![certificate.ok()?], key.ok()?).ok()?
        };
        let namespace = context["namespace"].as_str().and_then(|name| namespace_name(name).ok());
        let (namespace, tls) = (namespace.unwrap_or_else(|| "default".to_owned()), Arc::new(tls));
        address.ip().is_loopback().then_some(Self { kubeconfig, namespace, patience: TIMEOUT, address, tls, token })
    }

    pub(super) fn waiting_longer(self, by: Duration) -> Self {
        Self { patience: self.patience + by, ..self }
    }

    pub(super) fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.send("GET", path, "")
    }

    pub(super) fn post<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.send("POST", path, "")
    }

    pub(super) fn send<T: DeserializeOwned>(&self, method: &str, path: &str, body: &str) -> Result<T, Error> {
        serde_json::from_reader(self.ask_with(method, path, body)?).context(self.no_answer())
    }

    fn no_answer(&self) -> String {
        format!("no usable answer from the cluster at {}", self.address)
    }

    pub(super) fn ask(&self, method: &str, path: &str) -> Result<Answer, Error> {
        self.ask_with(method, path, "")
    }

    fn ask_with(&self, method: &str, path: &str, body: &str) -> Result<Answer, Error> {
        let credentials =
            self.token.as_ref().map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
        let (code, body) = self.exchange(method, path, &credentials, body).context(self.no_answer())?;
        if code == 200 {
            return Ok(body);
        }
        let status: Value = serde_json::from_reader(body).unwrap_or_default();
        let why = status["message"].as_str().map_or_else(|| format!("status {code}"), str::to_owned);
        // Any other refusal is about what was asked, and speaks for itself.
        let is_about_the_caller = matches!(code, 401 | 403) || !status["message"].is_string();
        Err(Error::new(if is_about_the_caller {
            format!("the cluster at {} refuses: {why}", self.address)
        } else {
            why
        }))
    }

    /// In HTTP/1.0 an answer is never chunked: its body is all that comes before the connection closes.
    fn exchange(&self, method: &str, path: &str, headers: &str, body: &str) -> io::Result<(u16, Answer)> {
        let socket = TcpStream::connect_timeout(&self.address, TIMEOUT)?;
        socket.set_read_timeout(Some(self.patience))?;
        socket.set_nodelay(true)?;
        let session = ClientConnection::new(self.tls.clone(), self.address.ip().into()).map_err(io::Error::other)?;
        let mut stream = BufReader::new(StreamOwned::new(session, socket));
        let request = format!(
            "{method} {path} HTTP/1.0\r\nHost: {}\r\nContent-Length: {}\r\n{headers}\r\n{body}",
            self.address,
            body.len()
        );
        let head = stream.get_mut().write_all(request.as_bytes()).and_then(|()| {
            let lines = stream.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
            lines.collect::<io::Result<Vec<_>>>()
        });
        let head = head
            .map_err(|error| if error.kind() == ErrorKind::WouldBlock { ErrorKind::TimedOut.into() } else { error })?;
        let code = head.first().and_then(|line| line.split(' ').nth(1)?.parse().ok());
        Ok((code.ok_or_else(|| io::Error::other("the answer is not HTTP"))?, stream))
    }
}
