//! Ports of 127.0.0.1 that take the place of a Service's own listener, where that cannot open or there is none.
//!
//! Their clients take the same path as any others, so they get the same balancing, affinity and resets.

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use kicksled_model::Object;
use kicksled_store::{Key, Store};
use tokio_util::sync::DropGuard;

use crate::traffic::balancer::Balancer;
use crate::traffic::{Traffic, tcp};
use crate::{Dialer, Listener, Protocol, ProxyStatus, Role, Route, Target, accept, gateway, lock, socket};

/// All of one cluster's. Dropping it closes them, and their connections.
pub struct ExtraPorts {
    shared: Arc<Shared>,
    traffic: Arc<Traffic>,
    _stop_when_dropped: DropGuard,
}

struct Shared {
    store: Store<Object>,
    proxy_status: Arc<ProxyStatus>,
    addresses: Mutex<BTreeSet<SocketAddr>>,
}

impl ExtraPorts {
    /// The status is the proxy's, and is empty if the proxy is switched off.
    pub fn new(store: Store<Object>, dialer: Dialer, proxy_status: Arc<ProxyStatus>) -> Self {
        let (traffic, guard) = Traffic::start(dialer, proxy_status.sticky.clone());
        let shared = Arc::new(Shared { store, proxy_status, addresses: Mutex::default() });
        Self { shared, traffic, _stop_when_dropped: guard }
    }

    /// Opens a free port that leads to one of a Service's TCP ports. It is served on the current runtime.
    pub fn open(&self, service: Key, port: u16) -> io::Result<SocketAddr> {
        let socket = socket::listen_tcp((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = Listener { address: socket.local_addr()?, protocol: Protocol::Tcp };
        let (shared, traffic) = (self.shared.clone(), self.traffic.clone());
        lock(&shared.addresses).insert(listener.address);
        let balancer = Arc::new(Balancer::new(listener, shared.route(&service, port)));
        self.traffic.spawn(async move {
            loop {
                let (client, from) = accept::next(&socket, &listener, traffic.dialer.budget).await;
                balancer.follow(shared.route(&service, port));
                traffic.spawn(tcp::serve_client(client, from, balancer.clone(), traffic.clone()));
            }
        });
        Ok(listener.address)
    }
}

impl Shared {
    /// The proxy's route for the ClusterIP, if it has one that it could not open. Otherwise the gateway's, which knows
    /// headless Services and ExternalNames too.
    fn route(&self, service: &Key, port: u16) -> Route {
        let of_gateway = || gateway::forwarding(&self.store.snapshot(), service, port);
        let forwarding = self.proxy_status.unopened_forwarding(service, port).unwrap_or_else(of_gateway);
        // An endpoint that is one of these ports could make traffic loop.
        let own = lock(&self.addresses);
        let forwarding = forwarding.keeping(|backend| !own.contains(&backend));
        Route { service: service.clone(), role: Role::ClusterIp, target: Target::Forward(forwarding) }
    }
}
