//! The cluster's own nodes. [`Registration`] keeps the Node objects, and the [`Kubelet`] reports how the Pods are doing
//! that the [scheduler](crate::scheduler), or anybody else, has bound to them.
//!
//! A Pod runs as containers or as processes, or is simulated: see [`Nodes::runtime_of`]. All follow the rules of
//! [`pod_lifecycle`], a simulated Pod within a plan, and the others in a worker that posts to [`Reports`]. Pods that are
//! bound to any other node are not run here.

pub(crate) mod fit;
mod inputs;
mod kubelet;
pub mod pod_lifecycle;
mod registration;
mod reports;
mod room;
mod runtime;
mod simulated;
mod status;

use std::net::Ipv4Addr;
use std::sync::Arc;

use ipnet::Ipv4Net;
use kicksled_model::api;
pub use kicksled_model::well_known::CONTAINER_PODS;
use kicksled_store::Key;

pub use self::fit::{Obstacle, obstacles};
pub use self::inputs::Inputs;
pub(crate) use self::kubelet::Kubelet;
pub(crate) use self::registration::{Registration, is_ours};
pub use self::reports::{PodReport, Reports};
pub use self::room::MAX_CONTAINER_PODS;
pub use self::runtime::{CONTAINERS_UNAVAILABLE, HUB_ADDRESS, PodRuntime, ProcessPods, containers_unavailable};
pub(crate) use self::simulated::TEST_DID_NOT_RUN;
pub use self::status::DEBUGGER_DID_NOT_RUN;
use crate::Entry;

/// A view for what is read at each plan. It skips the object's large status.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct SpecOnly<T: Default> {
    spec: T,
}

/// One of the cluster's own nodes.
#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    pub address: Ipv4Addr,
}

/// The cluster's own nodes, and how they run Pods.
#[derive(Clone)]
pub struct Nodes {
    pub list: Vec<Node>,
    /// Where simulated Pods get their addresses.
    pub simulated_range: Ipv4Net,
    /// Patterns of the images that cannot be pulled.
    pub missing_images: Vec<String>,
    /// `None` if no namespace may run any.
    pub process_pods: Option<Arc<ProcessPods>>,
    /// For a Pod whose class names none.
    pub default_runtime: PodRuntime,
    /// Why the cluster's own settings rule containers out, if they do. The machine may refuse them too.
    pub container_obstacle: Option<String>,
    /// The machine's cores and its bytes of memory, which a node reports if it runs containers.
    pub machine: Option<(usize, u64)>,
    pub reports: Arc<Reports>,
}

impl Nodes {
    /// Nodes on which every Pod is simulated, and every image is there.
    pub fn new(list: Vec<Node>, simulated_range: Ipv4Net) -> Self {
        Self {
            list,
            simulated_range,
            missing_images: Vec::new(),
            process_pods: None,
            default_runtime: PodRuntime::Simulated,
            container_obstacle: Some("this cluster only simulates".to_owned()),
            machine: None,
            reports: Arc::default(),
        }
    }

    /// The one that a Pod is bound to, if it is one of these.
    pub fn of(&self, pod: &Entry) -> Option<&Node> {
        let name = (pod.key.collection() == api::Pod::COLLECTION).then(|| &*pod.value.pod().node)?;
        self.list.iter().find(|node| node.name == name)
    }

    /// Whether a stand-in answers for the Pod, on the ports that it declares.
    pub fn simulates(&self, entry: &Entry, pod: &api::Pod) -> bool {
        self.of(entry).is_some() && self.runtime_of(pod) == PodRuntime::Simulated
    }

    /// The one whose Node object has this key.
    pub(crate) fn at(&self, key: &Key) -> Option<&Node> {
        self.list.iter().find(|node| key.collection() == api::Node::COLLECTION && node.name == key.name())
    }
}

impl Node {
    fn key(&self) -> Key {
        Key::new(api::Node::COLLECTION, "", &self.name)
    }
}
