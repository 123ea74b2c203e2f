//! How a cluster explains itself.
//!
//! There is little to find out, since the log already says who wrote what and why, and every controller is a function
//! that can be asked again. So nothing here keeps a copy of anything, or has an opinion of its own:
//!
//! - [`history`] puts changes into words, and follows their causes;
//! - [`stepping`] holds controllers and the proxy still, and lets them go on one plan at a time;
//! - [`why`] walks from a Service to a real connection, and stops at the first broken link;
//! - [`picture`] lays out the same way for every Service at once, now or in the past.
//!
//! The command line reaches these through the API's [routes](Explainer::routes), and a browser through the
//! [`Dashboard`].
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

mod dashboard;
pub mod history;
pub mod http;
mod name;
pub mod picture;
mod pod_state;
mod request;
mod routes;
pub mod stepping;
pub mod why;
mod words;
mod workload;

use std::net::SocketAddrV4;
use std::sync::Arc;

use kicksled_apiserver::Api;
use kicksled_controllers::{Controller, Node, Nodes};
use kicksled_proxy::{Dialer, NodeAddress, ProxyStatus, Routes};
use kicksled_store::Key;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

pub use dashboard::Dashboard;
pub use name::Name;
pub use request::gateway_url;
pub use routes::answer;
pub use words::shell_word;

type Snapshot = kicksled_store::Snapshot<kicksled_model::Object>;
type Entry = kicksled_store::Entry<kicksled_model::Object>;
type Change = kicksled_store::Change<kicksled_model::Object>;

/// The name under which the proxy follows the log.
pub const PROXY: &str = "proxy";

/// The parts of the cluster that explanations are read from.
pub struct Explainer {
    pub api: Api,
    pub nodes: Nodes,
    /// Every controller and the proxy, whether or not it is switched on.
    pub parts: Vec<Component>,
    pub dialer: Dialer,
    pub proxy_status: Arc<ProxyStatus>,
    /// `None` if the proxy is switched off.
    pub gateway: Option<SocketAddrV4>,
    /// Held during a step, so that two concurrent steps carry out two different plans.
    pub stepping: Mutex<()>,
    /// Cancelled when the cluster stops.
    pub stop: CancellationToken,
}

/// A controller, or the proxy: something that can be paused, or blamed.
pub struct Component {
    pub name: &'static str,
    /// The name of its group, as `endpoints` is for `endpointslice`. For most it is their own name.
    pub group: &'static str,
    /// `None` for the proxy.
    pub controller: Option<Arc<dyn Controller>>,
}

impl Explainer {
    /// The listeners that the proxy should have for a Service.
    fn wanted_routes(&self, cluster: &Snapshot, service: &Key) -> Routes {
        kicksled_proxy::routes(cluster, service, &proxy_nodes(&self.nodes))
    }
}

/// The nodes, as the proxy knows them.
pub fn proxy_nodes(nodes: &Nodes) -> Vec<NodeAddress> {
    nodes.list.iter().map(|Node { name, address }| NodeAddress { name: name.clone(), address: *address }).collect()
}
