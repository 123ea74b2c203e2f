//! The API's routes that reach a running Pod, and not a stored object: its log, commands in it, and connections
//! to it. The API server has checked the caller's rights, and hands the request over, as upstream's does to a
//! kubelet.

mod channel;
mod exec;
mod log;
mod node;
mod port_forward;
mod proxy;
mod remote_command;
mod resize;
mod spdy;
mod swap;
mod upgrade;

use std::sync::Arc;

use axum::Router;
use axum::routing::{any, get, post};
use kicksled_apiserver::{ApiError, StatusReason};
use kicksled_controllers::{DEBUGGER_DID_NOT_RUN, PodRuntime};
use kicksled_model::api::{ContainerStatus, Pod, Resource};
use kicksled_store::Key;

pub use self::swap::end_stale_swaps;
use crate::Entry;
use crate::kubelet::Kubelet;

type State = axum::extract::State<Arc<Kubelet>>;
/// A namespace and a name.
type Path = axum::extract::Path<(String, String)>;

impl Kubelet {
    /// For the API server to mount behind its credentials. They check none themselves.
    pub fn routes(self: &Arc<Self>) -> Router {
        let pod = |part: &str| format!("/api/v1/namespaces/{{namespace}}/pods/{{name}}/{part}");
        let mut router = Router::new()
            .route(&pod("log"), get(log::log))
            .route(&pod("exec"), any(exec::exec))
            .route(&pod("attach"), any(exec::attach))
            .route(&pod("portforward"), any(port_forward::port_forward))
            .route("/kicksled/v1/namespaces/{namespace}/services/{name}/swap", post(swap::swap));
        for plural in ["pods", "services"] {
            for rest in ["", "/", "/{*rest}"] {
                let path = format!("/api/v1/namespaces/{{namespace}}/{plural}/{{name}}/proxy{rest}");
                router = router.route(&path, any(proxy::proxy));
            }
        }
        for rest in ["", "/{*rest}"] {
            router = router.route(&format!("/api/v1/nodes/{{name}}/proxy{rest}"), get(node::proxy));
        }
        router.with_state(self.clone())
    }

    fn find(&self, collection: &str, namespace: &str, name: &str) -> Result<Arc<Entry>, ApiError> {
        // A key's parts may not hold what separates them, and no object has such a name.
        let missing = || self.context.api.not_found(collection, name);
        if namespace.contains('/') || name.contains('/') {
            return Err(missing());
        }
        let cluster = self.context.api.store.snapshot();
        cluster.get(&Key::new(collection, namespace, name)).cloned().ok_or_else(missing)
    }

    /// A container of a Pod on one of the cluster's nodes. It need not be named if there is only one.
    fn container(&self, (namespace, name): &(String, String), wanted: Option<&str>) -> Result<PodContainer, ApiError> {
        let entry = self.find(Pod::COLLECTION, namespace, name)?;
        let pod = Pod::read(&entry.value);
        if self.context.nodes.of(&entry).is_none() {
            return Err(ApiError::bad_request(match &*pod.spec.node_name {
                "" => format!("pod {name} does not have a host assigned"),
                node => format!("pod {name:?} is on node {node:?}, which kicksled does not run"),
            }));
        }
        let runtime = self.context.nodes.runtime_of(&pod);
        let is_debugger = pod.spec.ephemeral_containers.iter().any(|container| Some(&*container.name) == wanted);
        if is_debugger && runtime != PodRuntime::Container {
            return Err(ApiError::bad_request(DEBUGGER_DID_NOT_RUN));
        }
        let containers = pod.container_statuses();
        let status = match (wanted, &containers[pod.spec.init_containers.len()..]) {
            (None, [only]) => Some(only),
            _ => containers
                .iter()
                .chain(&pod.status.ephemeral_container_statuses)
                .find(|status| Some(&*status.name) == wanted),
        };
        let Some(status) = status.cloned() else {
            let names = Vec::from_iter(containers.iter().map(|status| &*status.name)).join(" ");
            return Err(ApiError::bad_request(match wanted {
                None => format!("a container name must be specified for pod {name}, choose one of: [{names}]"),
                Some(wanted) if is_debugger => format!("container {wanted:?} in pod {name:?} is waiting to start"),
                Some(wanted) => format!("container {wanted} is not valid for pod {name}"),
            }));
        };
        Ok(PodContainer { is_simulated: runtime == PodRuntime::Simulated, entry, status })
    }
}

/// A container's status, and the Pod that it is in.
struct PodContainer {
    entry: Arc<Entry>,
    status: ContainerStatus,
    is_simulated: bool,
}

fn unavailable(message: impl ToString) -> ApiError {
    ApiError::new(StatusReason::ServiceUnavailable, message)
}
