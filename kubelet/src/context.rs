//! What the kubelet is given of its cluster.

use std::net::SocketAddrV4;
use std::sync::Arc;

use kicksled_apiserver::{Api, Credentials};
use kicksled_controllers::Nodes;
use kicksled_proxy::Dialer;

use crate::folders::Folders;
use crate::logs::Logs;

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
