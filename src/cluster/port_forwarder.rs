//! An address for any of a Service's TCP ports. That is its ClusterIP where the proxy has been able to listen there.
//! Where it has not, as on port 80 without root, a port of 127.0.0.1 is opened that the proxy's own code serves.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock};

use kicksled_model::Object;
use kicksled_proxy::{Dialer, ExtraPorts, ProxyStatus};
use kicksled_store::{Key, Store};
use tokio::runtime::Handle;

pub(super) struct PortForwarder {
    runtime: Handle,
    store: Store<Object>,
    dialer: Dialer,
    ports: OnceLock<ExtraPorts>,
    open: Mutex<BTreeMap<(Key, u16), SocketAddr>>,
}

impl PortForwarder {
    pub(super) fn new(runtime: Handle, store: Store<Object>, dialer: Dialer) -> Self {
        Self { runtime, store, dialer, ports: OnceLock::new(), open: Mutex::default() }
    }

    /// It stays open for as long as the cluster runs.
    pub(super) fn to(&self, service: &Key, port: u16, proxy_status: &Arc<ProxyStatus>) -> io::Result<SocketAddr> {
        let mut open = kicksled_store::lock(&self.open);
        if let Some(address) = open.get(&(service.clone(), port)) {
            return Ok(*address);
        }
        let _inside = self.runtime.enter();
        let ports =
            self.ports.get_or_init(|| ExtraPorts::new(self.store.clone(), self.dialer.clone(), proxy_status.clone()));
        let address = ports.open(service.clone(), port)?;
        Ok(*open.entry((service.clone(), port)).or_insert(address))
    }
}
