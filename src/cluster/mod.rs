//! One cluster: its store, API server, controllers and proxy.
//!
//! A cluster runs on threads of its own. So it keeps answering while its owner blocks, say on a `kubectl` child, and
//! dropping it can wait until every port and file has really been let go. Nothing is global, and one process can run
//! many.

mod addresses;
mod builder;
mod data_dir;
mod options;
pub(crate) mod overview;
mod port_forwarder;
mod runtime;
mod sockets;
mod start;
mod switches;
mod webhooks;
mod wiring;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use kicksled_apiserver::{Api, Fault};
use kicksled_explain::Explainer;
use kicksled_kubeconfig::KubeconfigFile;
use kicksled_model::api::Service;
use kicksled_store::Key;
use serde::Serialize;

pub(crate) use self::addresses::parse_service_cidr;
pub use self::builder::Builder;
pub(crate) use self::options::{InternalOptions, Options, namespace_name};
pub(crate) use self::runtime::Runtime;
pub(crate) use self::sockets::cannot_listen;
pub(crate) use self::switches::Switches;
pub(crate) use self::wiring::LessonCluster;
use crate::error::{Context, Error, ErrorKind};

const SETTLE_TIMEOUT: Duration = Duration::from_secs(30);

/// A running cluster. Dropping it stops it.
pub struct Cluster {
    url: String,
    kubeconfig: String,
    api: Api,
    pub(crate) status_reporter: overview::StatusReporter,
    pub(crate) explainer: Arc<Explainer>,
    thread: Option<JoinHandle<()>>,
    port_forwarder: port_forwarder::PortForwarder,
    saver: kicksled_backup::Saver,
    kubeconfig_file: Option<KubeconfigFile>,
    _block: addresses::Block,
    _scratch: Option<data_dir::TemporaryFolders>,
}

impl Cluster {
    /// By default a cluster keeps nothing, picks a free port, and runs every controller.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The API's address, such as `https://127.0.0.1:6443`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The text of a kubeconfig for the cluster's administrator.
    pub fn kubeconfig(&self) -> &str {
        &self.kubeconfig
    }

    /// Waits until the controllers and the proxy have acted on every write so far, and on all that followed from
    /// those. After 30 seconds it gives up, and the error names who was not done.
    pub async fn settled(&self) -> Result<(), Error> {
        self.api.store.settled(SETTLE_TIMEOUT).await.map(drop).kind(ErrorKind::TimedOut)
    }

    /// Applies an object, or a sequence of them, server-side and by force, as the field manager `kicksled`. One that
    /// names no namespace goes to `default`. [Faults](Self::inject) do not affect it.
    pub async fn apply(&self, object: impl Serialize) -> Result<(), Error> {
        let object = serde_json::to_value(object).map_err(|error| error.to_string());
        let manifests = kicksled_manifests::of_value("the object", object).kind(ErrorKind::InvalidManifest)?;
        kicksled_manifests::apply_now(&self.api, manifests).await.kind(ErrorKind::InvalidManifest)
    }

    /// Where to connect to reach one of a Service's TCP ports. That is its ClusterIP if the proxy listens there, and
    /// otherwise, as for port 80 without root, a port of 127.0.0.1 that behaves the same, affinity included. After a change to the
    /// Service, ask once the cluster has [settled](Self::settled).
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// use std::io::{Read, Write};
    ///
    /// let cluster = kicksled::Cluster::builder().manifests("examples/hello.yaml").start().await?;
    /// let mut connection = std::net::TcpStream::connect(cluster.service_address("default", "hello", 8080)?)?;
    ///
    /// let mut answer = String::new();
    /// connection.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    /// connection.read_to_string(&mut answer)?;
    /// assert!(answer.contains("200 OK"));
    /// # Ok(())
    /// # }
    /// ```
    pub fn service_address(&self, namespace: &str, name: &str, port: u16) -> Result<SocketAddr, Error> {
        let (snapshot, key) = (self.api.store.snapshot(), Key::new(Service::COLLECTION, namespace, name));
        let not_found = |why| ErrorKind::NotFound.error(why);
        let entry = snapshot.get(&key).ok_or_else(|| not_found(format!("there is no Service {namespace}/{name}")))?;
        let ports = self.status_reporter.service(&snapshot, entry).ports;
        let found = ports.iter().find(|it| it.protocol == "TCP" && it.port == i32::from(port));
        let found = found.ok_or_else(|| not_found(format!("the Service {namespace}/{name} has no TCP port {port}")))?;
        let forward = || self.port_forwarder.to(&self.explainer, &key, port);
        found.address.map_or_else(forward, Ok).context(format!("cannot open a port for {namespace}/{name}"))
    }

    /// Saves the objects as they are at one revision, in a file that only its owner can read. Any number of clusters
    /// can start [from it](Builder::from_snapshot), so a costly set-up is done once.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let file = folder.path().join("hello.snapshot");
    /// use kicksled::Cluster;
    ///
    /// let first = Cluster::builder().manifests("examples/hello.yaml").start().await?;
    /// first.save_snapshot(&file)?;
    ///
    /// let copy = Cluster::builder().from_snapshot(&file).start().await?;
    /// assert_ne!(copy.service_address("default", "hello", 8080)?, first.service_address("default", "hello", 8080)?);
    /// # Ok(())
    /// # }
    /// ```
    pub fn save_snapshot(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        kicksled_backup::write(path.as_ref(), |output| self.saver.write_to(output)).map_err(Error::new)
    }

    /// Makes the API misbehave toward its clients, until the faults are [cleared](Self::clear_faults).
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), kicksled::Error> {
    /// use kicksled::{Cluster, Effect, Fault};
    ///
    /// let cluster = Cluster::builder().start().await?;
    /// cluster.inject(Fault::new(Effect::Conflict).client("my-operator").kind("configmaps").chance(0.3).seed(7))?;
    /// assert!(cluster.inject(Fault::new(Effect::Conflict).kind("nonsense")).is_err());
    /// # Ok(())
    /// # }
    /// ```
    pub fn inject(&self, fault: Fault) -> Result<(), Error> {
        self.api.faults.add(&self.api.catalog(), fault).map(drop).kind(ErrorKind::InvalidOption)
    }

    /// How often the faults that are on have been triggered, in all. A test can use this to check that they match its requests.
    pub fn strikes(&self) -> u64 {
        self.api.faults.list().iter().map(|armed| armed.struck).sum()
    }

    /// Switches every fault off. Events that were being held are sent.
    pub fn clear_faults(&self) {
        self.api.faults.clear(None);
    }
}

/// Shows no credentials.
impl std::fmt::Debug for Cluster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cluster").field("url", &self.url).finish_non_exhaustive()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.explainer.stop.cancel();
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the cluster's thread had panicked");
        }
        self.api.store.close();
    }
}
