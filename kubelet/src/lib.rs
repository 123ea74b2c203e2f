//! The node agent: the part of a kubelet that does I/O.
//!
//! The kubelet proper is a controller, and only plans. What a Pod does besides having a status happens here:
//!
//! - a simulated Pod has a [stand-in](StandIns) that answers for it;
//! - a process Pod has real processes, which the agent starts, probes and stops as it [follows](Agent::follow) the log;
//! - both have logs, and can be reached through the API's [streaming routes](Agent::routes).
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

mod folders;
mod follow;
mod http;
mod logs;
mod process;
mod stand_in;

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kicksled_apiserver::{Api, Credentials};
use kicksled_controllers::Nodes;
use kicksled_proxy::Dialer;
use kicksled_store::Key;

pub use folders::{Folders, Reclaimer, Restore, TemporaryFolder, is_provisioned};
pub use http::end_stale_swaps;
pub use logs::Logs;
pub use process::environment::proxy_variables;
pub use process::supervised::{Mode, supervised};
pub use process::supervisor::{SUPERVISE, is_ignored, supervise};
pub use stand_in::StandIns;

type Snapshot = kicksled_store::Snapshot<kicksled_model::Object>;
type Entry = kicksled_store::Entry<kicksled_model::Object>;

/// What the agent is given of its cluster.
pub struct Context {
    pub api: Api,
    /// Where a process Pod's kubeconfig says that the API is.
    pub api_address: SocketAddrV4,
    /// Signs the tokens of process Pods.
    pub credentials: Credentials,
    pub nodes: Nodes,
    pub logs: Arc<Logs>,
    pub dialer: Dialer,
    pub folders: Folders,
    /// A process's `http_proxy`.
    pub gateway: SocketAddrV4,
}

/// One serves all of a cluster's nodes.
pub struct Agent {
    context: Arc<Context>,
    pods: Mutex<BTreeMap<Key, Arc<process::ProcessPod>>>,
}

impl Agent {
    pub fn new(surroundings: Context) -> Arc<Self> {
        Arc::new(Self { context: Arc::new(surroundings), pods: Mutex::default() })
    }
}

/// No lock here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
