//! A proxy with a map in place of its sockets, which both the lessons and the simulation can read.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use kicksled_model::Object;
use kicksled_proxy::{Listener, NodeAddress, RouteTable, Target};
use kicksled_store::Snapshot;

/// What a client would find at an open listener.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Socket {
    Forwards(Vec<SocketAddr>),
    CountsLocalEndpoints(usize),
}

pub type Sockets = BTreeMap<Listener, Socket>;

/// Follows the log, and says which sockets it would have open.
pub trait Proxy {
    fn follow(&mut self, cluster: &Snapshot<Object>);
    fn sockets(&self) -> Sockets;
}

/// Does what the real route table's steps say and no more, as the real driver does.
pub(crate) struct RealProxy {
    table: RouteTable,
    sockets: Sockets,
}

impl RealProxy {
    pub(crate) fn new(nodes: Vec<NodeAddress>) -> Self {
        Self { table: RouteTable::new(nodes), sockets: Sockets::new() }
    }
}

impl Proxy for RealProxy {
    fn follow(&mut self, cluster: &Snapshot<Object>) {
        let step = self.table.step(cluster);
        self.sockets.retain(|listener, _| !step.close.contains(listener));
        for listener in step.open.into_iter().chain(step.update) {
            self.sockets.extend(self.table.route(&listener).map(|route| match route.target {
                Target::HealthCheck { local_endpoints } => (listener, Socket::CountsLocalEndpoints(local_endpoints)),
                _ => (listener, Socket::Forwards(route.backends().to_vec())),
            }));
        }
    }

    fn sockets(&self) -> Sockets {
        self.sockets.clone()
    }
}
