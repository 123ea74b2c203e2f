//! The places where a history can be given a faulty part instead of the real one.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use kicksled_apiserver::ApiError;
use kicksled_apiserver::registry::{Event, Page, Paging, ReadAt, Selection, Watch};
use kicksled_controllers::Controller;
use kicksled_model::Object;
use kicksled_proxy::{Listener, Node, RouteTable, Target};
use kicksled_store::disk::{Contents, Disk};
use kicksled_store::{Commit, OutOfRange, Revision, Snapshot};

/// What a history runs: [`Parts::REAL`], or those of a [`Fault`](crate::faulty::Fault).
#[derive(Clone, Copy)]
pub struct Parts {
    /// Wraps each controller.
    pub(crate) controller: fn(Arc<dyn Controller>) -> Arc<dyn Controller>,
    pub(crate) proxy: fn(Vec<Node>) -> Box<dyn Proxy>,
    pub(crate) next_event: fn(&mut Watch, &Snapshot<Object>) -> Result<Option<Event>, OutOfRange>,
    /// The revision that a watcher reads in an event.
    pub(crate) revision_of: fn(&Event) -> Revision,
    pub(crate) page: fn(&Selection, &Snapshot<Object>, &Paging) -> Result<Page, ApiError>,
    /// Sees each commit on its way to the writer.
    pub(crate) commit: fn(Commit<Object>) -> Commit<Object>,
    /// Wraps the disk.
    pub(crate) disk: fn(Box<dyn Disk>) -> Box<dyn Disk>,
    /// Sees what is read from the disk at a start.
    pub(crate) recover: fn(Contents) -> Contents,
}

impl Parts {
    pub const REAL: Self = Self {
        controller: |real| real,
        proxy: |nodes| Box::new(RealProxy::new(nodes)),
        next_event: Watch::next,
        revision_of: Event::revision,
        page: |selection, snapshot, paging| selection.page(snapshot, ReadAt::AtLeast(Revision(0)), paging),
        commit: |commit| commit,
        disk: |disk| disk,
        recover: |contents| contents,
    };
}

/// What a client would find at an open listener.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Socket {
    Forwards(Vec<SocketAddr>),
    CountsLocalEndpoints(usize),
}

pub(crate) type Sockets = BTreeMap<Listener, Socket>;

/// A proxy with a map in place of its sockets.
pub(crate) trait Proxy {
    fn follow(&mut self, cluster: &Snapshot<Object>);
    fn sockets(&self) -> Sockets;
}

/// Does what the real route table's steps say and no more, as the real driver does.
pub(crate) struct RealProxy {
    table: RouteTable,
    sockets: Sockets,
}

impl RealProxy {
    pub(crate) fn new(nodes: Vec<Node>) -> Self {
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
