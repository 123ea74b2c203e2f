//! The pipeline of many Services at once: a row each, from the Service through its Pods and slices to its listeners.
//!
//! For the present, the listeners are those that the proxy really has. For the past, which nobody watched, they are
//! those that the revision called for.

use std::collections::BTreeSet;

use kicksled_controllers::{KubernetesService, Nodes, labelled_slices, selected};
use kicksled_model::api::{EndpointSlice, Lookup, Pod, Resource, Service, ServicePort};
use kicksled_proxy::{Listening, Role, Target};
use kicksled_store::{Key, Prefix};
use serde::{Deserialize, Serialize};

pub use crate::pod_state::PodState;
use crate::words::labels;
use crate::{Entry, Explainer, Snapshot};

const MAX_ROWS: usize = 30;
/// How many Pods a whole picture lists. The rest are only counted.
const MAX_PODS: usize = 2000;
/// How many ports, slices and listeners a row lists, and how many addresses a slice does.
const MAX_ITEMS: usize = 6;

/// The Services at one revision. Each `more_` field counts the items that were left out.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Picture {
    pub revision: u64,
    pub rows: Vec<Row>,
    pub more_rows: usize,
    /// Those that no Service selects, if every Service is shown.
    pub other_pods: Option<Pods>,
}

/// One Service.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub namespace: String,
    pub name: String,
    /// Empty if the Service has been deleted, and a paused proxy still listens for it.
    pub r#type: String,
    pub address: String,
    pub selector: String,
    pub ports: Vec<String>,
    pub pods: Pods,
    pub slices: Vec<Slice>,
    pub more_slices: usize,
    pub listeners: Vec<ListenerState>,
    pub more_listeners: usize,
    /// Whether the slices, or the listeners, are behind what comes before them.
    pub are_slices_stale: bool,
    pub are_listeners_stale: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Pods {
    pub count: usize,
    /// Each a name, a state, an address and a runtime. The last is empty unless it is on one of the cluster's nodes.
    pub shown: Vec<(String, PodState, String, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Slice {
    pub name: String,
    pub ports: Vec<String>,
    pub count: usize,
    pub ready: usize,
    /// Each an address, its node, and whether it is ready.
    pub shown: Vec<(String, Option<String>, bool)>,
}

/// A listener, as it is drawn.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenerState {
    pub address: String,
    pub role: String,
    /// For a health check, how many endpoints it counts.
    pub backends: usize,
    pub why_closed: Option<String>,
}

impl Explainer {
    /// Of the Services whose `namespace/name` holds `search`; at an earlier revision if `past` is given.
    pub fn picture(&self, past: Option<Snapshot>, search: &str) -> Picture {
        let is_live = past.is_none();
        let cluster = past.unwrap_or_else(|| self.api.store.snapshot());
        let existing = cluster.under(&Prefix::collection(Service::COLLECTION)).map(|entry| entry.key.clone());
        let mut keys = BTreeSet::from_iter(existing);
        if is_live {
            keys.extend(self.proxy_status.services());
        }
        keys.remove(&KubernetesService::key());
        keys.retain(|key| format!("{}/{}", key.scope(), key.name()).contains(search));

        let (mut pods_left, mut claimed) = (MAX_PODS, BTreeSet::new());
        let mut row = |key| {
            let service = cluster.read::<Service>(key).map(|it| it.object).unwrap_or_default();
            let selected = selected(&cluster, key, &service);
            claimed.extend(selected.iter().map(|pod| &pod.key));
            self.row(&cluster, key, service, pods(&self.nodes, &selected, &mut pods_left), is_live)
        };
        let rows = Vec::from_iter(keys.iter().take(MAX_ROWS).map(&mut row));
        let other_pods = (search.is_empty() && keys.len() == rows.len()).then(|| {
            let all = cluster.under(&Prefix::collection(Pod::COLLECTION)).map(|entry| &**entry);
            pods(&self.nodes, &Vec::from_iter(all.filter(|pod| !claimed.contains(&pod.key))), &mut pods_left)
        });
        Picture { revision: cluster.revision().0, more_rows: keys.len() - rows.len(), rows, other_pods }
    }

    fn row(&self, cluster: &Snapshot, key: &Key, service: Service, pods: Pods, is_live: bool) -> Row {
        let wanted = self.wanted_routes(cluster, key);
        let as_wanted = || Listening { routes: wanted.clone(), ..Listening::default() };
        let listening = if is_live { self.proxy_status.of(key) } else { as_wanted() };
        let mut routes = Vec::from_iter(listening.routes.iter().filter(|(_, route)| route.role != Role::Localhost));
        routes.sort_by_key(|(_, route)| route.role);
        let listeners = routes.iter().take(MAX_ITEMS).map(|(listener, route)| {
            let (role, backends) = match route.target {
                Target::HealthCheck { local_endpoints } => ("health check".to_owned(), local_endpoints),
                _ => (route.role.to_string(), route.backends().len()),
            };
            let why_closed = listening.closed.get(listener).map(|closed| closed.why.clone());
            ListenerState { address: listener.to_string(), role, backends, why_closed }
        });
        let slices = Vec::from_iter(labelled_slices(cluster, key));
        let writer = crate::why::slice_writer(&service);
        // In the live view a difference is about to be reconciled, unless something blocks that.
        let may_be_stale = !is_live || self.subscriber(writer).is_none_or(|it| it.is_paused || it.failure.is_some());
        let is_pending = |entry: &Entry| self.pending_writes(writer, cluster, entry) != Ok(0);

        let spec = service.spec;
        let port = |port: &ServicePort| {
            if spec.selector.is_empty() { port.to_string() } else { format!("{port} → {}", port.target_port) }
        };
        Row {
            namespace: key.scope().to_owned(),
            name: key.name().to_owned(),
            selector: labels(&spec.selector),
            ports: spec.ports.iter().take(MAX_ITEMS).map(port).collect(),
            address: format!("{}{}", spec.cluster_ip, spec.external_name),
            r#type: spec.r#type,
            pods,
            more_slices: slices.len().saturating_sub(MAX_ITEMS),
            slices: slices.iter().take(MAX_ITEMS).map(|entry| slice(entry)).collect(),
            more_listeners: routes.len().saturating_sub(MAX_ITEMS),
            listeners: listeners.collect(),
            are_slices_stale: may_be_stale && cluster.get(key).is_some_and(|entry| is_pending(entry)),
            are_listeners_stale: listening.routes != wanted,
        }
    }
}

fn pods(nodes: &Nodes, entries: &[&Entry], pods_left: &mut usize) -> Pods {
    let shown = Vec::from_iter(entries.iter().take(*pods_left).map(|entry| {
        let pod = Pod::read(&entry.value);
        let runtime = nodes.of(entry).map_or("", |_| nodes.runtime_of(&pod).adjective());
        (entry.key.name().to_owned(), PodState::of(entry, &pod), pod.status.pod_ip, runtime.to_owned())
    }));
    *pods_left -= shown.len();
    Pods { count: entries.len(), shown }
}

fn slice(entry: &Entry) -> Slice {
    let EndpointSlice { endpoints, ports, .. } = EndpointSlice::read(&entry.value);
    let shown = endpoints.iter().take(MAX_ITEMS).map(|endpoint| {
        let address = endpoint.addresses.first().cloned().unwrap_or_default();
        (address, endpoint.node_name.clone(), endpoint.conditions.is_ready())
    });
    Slice {
        name: entry.key.name().to_owned(),
        ports: ports.iter().take(MAX_ITEMS).map(ToString::to_string).collect(),
        count: endpoints.len(),
        ready: endpoints.iter().filter(|endpoint| endpoint.conditions.is_ready()).count(),
        shown: shown.collect(),
    }
}
