//! The cluster's own nodes. Upstream's three programs are three controllers here: [`Registration`] keeps the Node
//! objects, the [`Scheduler`] binds Pods to them, and the [`Kubelet`] reports how those Pods are doing.
//!
//! A Pod is *simulated* unless it asks to be a *process*. A simulated Pod's life is a function of its manifest and the
//! clock. A process Pod's is whatever the node agent has posted in [`Processes`]. Pods that are bound to any other
//! node are left entirely to whoever bound them.

mod containers;
pub(crate) mod fit;
mod inputs;
mod kubelet;
mod processes;
mod registration;
mod scheduler;
mod simulated;
mod status;

use std::net::Ipv4Addr;
use std::sync::Arc;

use ipnet::Ipv4Net;
use kicksled_model::views::{self, View};
use kicksled_store::Key;

pub use self::containers::{ContainerStatus, Containers};
pub use self::fit::{Obstacle, obstacles};
pub use self::inputs::claim_obstacle;
pub(crate) use self::kubelet::Kubelet;
pub use self::processes::Processes;
pub(crate) use self::registration::Registration;
pub(crate) use self::scheduler::Scheduler;
pub(crate) use self::simulated::TEST_DID_NOT_RUN;
use crate::Entry;

/// One of the cluster's own nodes.
#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    pub address: Ipv4Addr,
}

/// The cluster's own nodes, and how Pods fare on them.
#[derive(Clone)]
pub struct Nodes {
    pub list: Vec<Node>,
    /// Where simulated Pods get their addresses.
    pub simulated_range: Ipv4Net,
    /// Patterns of the images that cannot be pulled.
    pub missing_images: Vec<String>,
    /// `None` if no namespace may run any.
    pub processes: Option<Arc<Processes>>,
}

impl Nodes {
    /// Nodes on which every Pod is simulated, and every image is there.
    pub fn new(list: Vec<Node>, simulated_range: Ipv4Net) -> Self {
        Self { list, simulated_range, missing_images: Vec::new(), processes: None }
    }

    /// The one that a Pod is bound to, if it is one of these.
    pub fn of(&self, pod: &Entry) -> Option<&Node> {
        let name = (pod.key.collection() == views::Pod::COLLECTION).then(|| &*pod.value.pod().node)?;
        self.list.iter().find(|node| node.name == name)
    }

    /// Whether a stand-in answers for the Pod, on the ports that it declares.
    pub fn simulates(&self, entry: &Entry, pod: &views::Pod) -> bool {
        self.of(entry).is_some() && !pod.is_process()
    }

    /// The one whose Node object has this key.
    fn at(&self, key: &Key) -> Option<&Node> {
        self.list.iter().find(|node| key.collection() == views::Node::COLLECTION && node.name == key.name())
    }
}

impl Node {
    fn key(&self) -> Key {
        Key::new(views::Node::COLLECTION, "", &self.name)
    }
}
