//! One cluster: its store, API server, controllers and proxy.
//!
//! A cluster runs on threads of its own. So it keeps answering while its owner blocks, say on a `kubectl` child, and
//! dropping it can wait until every port and file has really been let go. Nothing is global, and one process can run
//! many.

mod addresses;
mod builder;
mod data_dir;
pub(crate) mod overview;
mod sockets;
mod switches;
mod webhooks;
mod wiring;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use kicksled_apiserver::Api;
use kicksled_explain::Explainer;
use tokio::sync::watch;

pub(crate) use self::addresses::parse_service_cidr;
pub use self::builder::Builder;
pub(crate) use self::sockets::cannot_listen;
pub(crate) use self::switches::Switches;
use crate::Error;
use crate::kubeconfig::KubeconfigFile;

const SETTLE_PATIENCE: Duration = Duration::from_secs(30);

/// A running cluster. Dropping it stops it.
pub struct Cluster {
    url: String,
    kubeconfig: String,
    api: Api,
    pub(crate) overseer: overview::Overseer,
    pub(crate) explainer: Arc<Explainer>,
    stop: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
    kubeconfig_file: Option<KubeconfigFile>,
    _block: addresses::Block,
    _scratch: Option<data_dir::Scratch>,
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
        self.api.store.settled(SETTLE_PATIENCE).await.map(drop).map_err(Error::new)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the cluster's thread had panicked");
        }
        self.api.store.close();
    }
}
