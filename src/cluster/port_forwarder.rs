//! An address for any of a Service's TCP ports. That is its ClusterIP where the proxy has been able to listen there.
//! Where it has not, as on port 80 without root, a port of 127.0.0.1 is opened that the proxy's own code serves.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Mutex, OnceLock};

use kicksled_explain::Explainer;
use kicksled_proxy::ExtraPorts;
use kicksled_store::Key;
use tokio::runtime::Handle;

#[derive(Default)]
pub(super) struct PortForwarder {
    /// The cluster's, once it runs.
    pub runtime: Option<Handle>,
    ports: OnceLock<ExtraPorts>,
    open: Mutex<BTreeMap<(Key, u16), SocketAddr>>,
}

impl PortForwarder {
    /// It stays open for as long as the cluster runs.
    pub(super) fn to(&self, cluster: &Explainer, service: &Key, port: u16) -> io::Result<SocketAddr> {
        let mut open = kicksled_store::lock(&self.open);
        if let Some(address) = open.get(&(service.clone(), port)) {
            return Ok(*address);
        }
        let _inside = self.runtime.as_ref().map(Handle::enter);
        let start = || ExtraPorts::new(cluster.api.store.clone(), cluster.dialer.clone(), cluster.proxy_status.clone());
        let address = self.ports.get_or_init(start).open(service.clone(), port)?;
        Ok(*open.entry((service.clone(), port)).or_insert(address))
    }
}
