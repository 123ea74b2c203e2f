//! An address for any of a Service's TCP ports. That is its ClusterIP where the proxy has been able to listen there.
//! Where it has not, as on port 80 without root, a port of 127.0.0.1 is opened that leads to the same backends.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Mutex, PoisonError};

use futures_util::FutureExt;
use kicksled_model::Object;
use kicksled_proxy::{Dialer, gateway};
use kicksled_store::{Key, Store};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;

const MOST_CLIENTS: usize = 4096;

pub(super) struct Doors {
    runtime: Handle,
    store: Store<Object>,
    dialer: Dialer,
    open: Mutex<BTreeMap<(Key, u16), SocketAddr>>,
}

impl Doors {
    pub(super) fn new(runtime: Handle, store: Store<Object>, dialer: Dialer) -> Self {
        Self { runtime, store, dialer, open: Mutex::default() }
    }

    /// It stays open for as long as the cluster runs.
    pub(super) fn to(&self, service: &Key, port: u16) -> io::Result<SocketAddr> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(address) = open.get(&(service.clone(), port)) {
            return Ok(*address);
        }
        let (listener, _inside) = (std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, self.runtime.enter());
        listener.set_nonblocking(true)?;
        let (address, listener) = (listener.local_addr()?, TcpListener::from_std(listener)?);
        let (store, dialer, key) = (self.store.clone(), self.dialer.clone(), service.clone());
        self.runtime.spawn(kicksled_proxy::accept::each(
            listener,
            "a Service's address",
            MOST_CLIENTS,
            move |client, _| {
                let backends = gateway::backends(&store.snapshot(), &key, Some(&port.to_string())).unwrap_or_default();
                relay(client, backends, dialer.clone())
                    .map(|ended| ended.unwrap_or_else(|error| tracing::debug!("a connection ended: {error}")))
            },
        ));
        Ok(*open.entry((service.clone(), port)).or_insert(address))
    }
}

async fn relay(mut client: TcpStream, mut backends: Vec<SocketAddr>, dialer: Dialer) -> io::Result<()> {
    fastrand::shuffle(&mut backends);
    for backend in backends {
        if let Ok(mut server) = dialer.connect(backend, Ipv4Addr::LOCALHOST.into()).await {
            return tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop);
        }
    }
    // As the proxy does when there is no backend.
    client.set_zero_linger()
}
