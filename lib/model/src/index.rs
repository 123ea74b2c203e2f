//! An object's index terms, by which it is found, and its unique keys, which no other object may have.
//!
//! Both are plain texts, computed from the object alone. The store keeps them in each snapshot and rebuilds them at
//! start. So there is no cache to go stale and no allocator to leak: an address is taken exactly while a Service
//! names it.

pub mod host_ports;
pub mod scheduling;
pub mod storage;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use crate::api::{ClusterRole, Node, PersistentVolume, PersistentVolumeClaim, Pod, Resource, RoleBinding, Service};
use crate::selector::LabelSelector;
use crate::views::{Definition, PartialObjectMetadata, PodInputs};
use crate::well_known::{BUDGETS, CLAIMS, CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, VOLUMES};
use crate::{Object, names};

/// How many of a selector's labels are indexed. Services that differ only beyond that are found together.
const SELECTOR_DEPTH: usize = 4;

/// Workloads and budgets whose selector demands no one label, so that it could select anything.
pub const BROAD_SELECTOR: &str = "selector .";

/// ClusterRoles that gather the rules of others.
pub const AGGREGATING: &str = "aggregating";

/// Pods that wait until fewer Pods of containers run.
pub const WAITING_FOR_ROOM: &str = "waiting for room";

/// The annotations by which a Service may ask for hints. The first is the older name, and wins.
pub const TOPOLOGY_ANNOTATIONS: [&str; 2] =
    ["service.kubernetes.io/topology-aware-hints", "service.kubernetes.io/topology-mode"];

/// Services that have one of the [`TOPOLOGY_ANNOTATIONS`].
pub const WITH_TOPOLOGY_MODE: &str = "topology mode";

/// How each term of [`token_for`] begins.
pub const TOKEN_FOR: &str = "token for ";

/// The sum that counts the Pods of containers.
pub const CONTAINER_PODS_SUM: &str = "container pods";

/// What an object in a collection adds to each sum.
pub fn amounts(collection: &str, object: &Object) -> Vec<(String, u64)> {
    if collection != Pod::COLLECTION {
        return Vec::new();
    }
    let mut amounts = scheduling::amounts(object.pod());
    amounts.extend(object.pod().runs_containers.then(|| (CONTAINER_PODS_SUM.to_owned(), 1)));
    amounts
}

/// The index terms and the unique keys of an object in a collection.
pub fn terms_and_unique_keys(collection: &str, object: &Object) -> (Vec<String>, Vec<String>) {
    let mut terms: Vec<String> = object.labels().map(|(key, value)| labelled(key, value)).collect();
    terms.extend(object.owners().iter().map(|owner| owned_by(&owner.uid)));
    if !object.is_deleting() {
        let custom = object.owners().iter().filter(|owner| owner.api_version.contains('.'));
        terms.extend(custom.map(|owner| owned_by_kind(&owner.api_version, &owner.kind)));
    } else if object.has_finalizers() {
        terms.push(finalizing(object.uid()));
        terms.extend(object.view::<PartialObjectMetadata>().metadata.finalizers.iter().map(|name| held_by(name)));
    }
    let mut unique_keys = Vec::new();
    match collection {
        Pod::COLLECTION => {
            let pod = object.pod();
            terms.push(on_node(&pod.node));
            terms.extend(scheduling::terms(object));
            terms.extend(pod.address.map(at_address));
            terms.extend(pod.waits_for_room.then(|| WAITING_FOR_ROOM.to_owned()));
            if pod.has_host_ports && pod.occupies_node() {
                terms.extend(host_ports::held(&Pod::read(object), &pod.node));
            }
            if pod.has_claims {
                terms.extend(Pod::read(object).claims_in_use().map(|name| using_claim(&name)));
            }
            // Most Pods never wait for an input, so they do not need these terms.
            if !pod.is_finished && pod.has_unready_containers {
                terms.extend(object.view::<PodInputs>().all().map(|input| needing(input.collection, input.name)));
            }
        }
        Node::COLLECTION => {
            terms.extend(Node::read(object).has_evicting_taint().then(|| scheduling::EVICTING.to_owned()))
        }
        Service::COLLECTION => {
            let service = Service::read(object);
            terms.extend(selector_terms(service.spec.selector.iter().map(|(key, value)| (&**key, &**value))));
            terms.extend(service.load_balancer_ips().filter_map(|ip| ip.parse().ok()).map(at_address));
            let has_mode = TOPOLOGY_ANNOTATIONS.iter().any(|name| service.metadata.annotations.contains_key(*name));
            terms.extend(has_mode.then(|| WITH_TOPOLOGY_MODE.to_owned()));
            unique_keys.extend(service.cluster_ip().map(cluster_ip_key));
            unique_keys.extend(service.node_ports().map(node_port_key));
        }
        "replicationcontrollers"
        | "replicasets.apps"
        | "deployments.apps"
        | "statefulsets.apps"
        | "daemonsets.apps"
        | "jobs.batch"
        | BUDGETS => {
            if let Some(selector) = LabelSelector::of(object) {
                let labels: BTreeMap<_, _> = selector.equalities().collect();
                terms.extend(labels.is_empty().then(|| BROAD_SELECTOR.to_owned()));
                terms.extend(selector_terms(labels.into_iter()));
            }
        }
        CLAIMS => {
            let claim = PersistentVolumeClaim::read(object);
            terms.push(naming_volume(&claim.spec.volume_name));
            terms.extend(storage::of_claim(&claim));
        }
        VOLUMES => {
            let volume = PersistentVolume::read(object);
            terms.extend(storage::of_volume(&volume));
            let claim = volume.spec.claim_ref.unwrap_or_default();
            terms.push(reserved_for(&claim.namespace, &claim.name));
        }
        "resourcequotas" => {
            // All of a quota but its usage, so that a write can be guarded by its limits while others add to that.
            let quota: serde_json::Value = object.view();
            terms.push(format!("quota {} {} {}", object.uid(), quota["spec"], quota["status"]["hard"]));
        }
        "secrets" => terms.extend(token_account(object).map(|account| token_for(&account))),
        "events" => terms.extend(object.field(&["metadata", "name"]).and_then(|name| same_event(&name))),
        Definition::COLLECTION => terms.extend(object.view::<Definition>().terms()),
        CLUSTER_ROLES => terms.extend(ClusterRole::read(object).aggregation_rule.map(|_| AGGREGATING.to_owned())),
        ROLE_BINDINGS | CLUSTER_ROLE_BINDINGS => {
            // The two kinds have the same fields.
            let RoleBinding { metadata, subjects, .. } = RoleBinding::read(object);
            terms.extend(subjects.iter().map(|subject| match &*subject.kind {
                "ServiceAccount" => {
                    let namespace = if subject.namespace.is_empty() { &metadata.namespace } else { &subject.namespace };
                    bound("User", &names::account_user(namespace, &subject.name))
                }
                kind => bound(kind, &subject.name),
            }));
        }
        _ => {}
    }
    (terms, unique_keys)
}

/// Objects that carry a label.
pub fn labelled(key: &str, value: &str) -> String {
    format!("label {key}={value}")
}

/// The dependents of the object with this UID.
pub fn owned_by(uid: &str) -> String {
    format!("owner {uid}")
}

/// Objects that have not been deleted, with an owner of a kind that may be a custom one. The kind's case is ignored.
pub fn owned_by_kind(api_version: &str, kind: &str) -> String {
    format!("owner kind {api_version} {}", kind.to_ascii_lowercase())
}

/// The object with this UID, if it has been deleted and waits for a finalizer.
pub fn finalizing(uid: &str) -> String {
    format!("finalizing {uid}")
}

/// Events whose names differ from this one only in the time. A controller names an Event `OBJECT.TIME-DIGEST`.
/// An old data directory also has some named `OBJECT.DIGEST`.
pub fn same_event(name: &str) -> Option<String> {
    let (object, rest) = name.rsplit_once('.')?;
    Some(format!("event {object} {}", rest.rsplit('-').next()?))
}

/// Secrets that ask for a token of the ServiceAccount of this name.
pub fn token_for(account: &str) -> String {
    format!("{TOKEN_FOR}{account}")
}

/// The name of the ServiceAccount whose token a Secret asks for, if it asks for one.
pub fn token_account(secret: &Object) -> Option<String> {
    let name = secret.field(&["metadata", "annotations", "kubernetes.io/service-account.name"])?;
    (secret.field(&["type"])? == "kubernetes.io/service-account-token").then_some(name)
}

/// Bindings that name a `User` or a `Group`.
pub fn bound(kind: &str, name: &str) -> String {
    format!("bound {kind} {name}")
}

/// Deleted objects that wait for a finalizer.
pub fn held_by(finalizer: &str) -> String {
    format!("finalizer {finalizer}")
}

/// Pods that have a PersistentVolumeClaim [in use](Pod::claims_in_use).
pub fn using_claim(name: &str) -> String {
    format!("volume claim {name}")
}

/// Pods that may be waiting for a ConfigMap, a Secret or a claim.
pub fn needing(collection: &str, name: &str) -> String {
    format!("needs {collection} {name}")
}

/// Claims that name a PersistentVolume; with an empty name, those that wait for one.
pub fn naming_volume(name: &str) -> String {
    format!("volume {name}")
}

/// PersistentVolumes that name a claim; with both parts empty, those that are free.
pub fn reserved_for(namespace: &str, claim: &str) -> String {
    format!("reserved for {namespace}/{claim}")
}

/// Pods bound to a node; with an empty name, those that wait for one.
pub fn on_node(name: &str) -> String {
    format!("node {name}")
}

/// Pods and load balancers at an address. This is not a unique key, because users may write a status that shares one.
pub fn at_address(address: Ipv4Addr) -> String {
    format!("address {address}")
}

/// What a Service holds while this is its ClusterIP.
pub fn cluster_ip_key(address: Ipv4Addr) -> String {
    format!("cluster IP {address}")
}

/// What a Service holds while it has this port on the nodes.
pub fn node_port_key(port: u16) -> String {
    format!("node port {port}")
}

/// A selector is indexed as a path through a trie. `a=1,b=2` gives `selector a=1,` to say that some selector starts
/// so, and `selector a=1,b=2.` to say that one ends here.
fn selector_terms<'a>(labels: impl ExactSizeIterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let depth = labels.len().min(SELECTOR_DEPTH);
    let mut terms: Vec<String> = Vec::new();
    for (key, value) in labels.take(depth) {
        let start = terms.last().map_or("selector ", String::as_str);
        terms.push(format!("{start}{key}={value}{}", if terms.len() + 1 == depth { '.' } else { ',' }));
    }
    terms
}

/// The terms that find every Service whose selector an object's labels satisfy. `is_used` says whether any Service
/// has a term, so that only the paths that exist are walked, however many Services share a label.
pub fn selecting(object: &Object, is_used: impl Fn(&str) -> bool) -> Vec<String> {
    let mut found = Vec::new();
    let mut paths = vec![("selector ".to_owned(), object.labels())];
    while let Some((start, mut labels)) = paths.pop() {
        while let Some((key, value)) = labels.next() {
            let (ends, goes_on) = (format!("{start}{key}={value}."), format!("{start}{key}={value},"));
            found.extend(is_used(&ends).then_some(ends));
            paths.extend(is_used(&goes_on).then(|| (goes_on, labels.clone())));
        }
    }
    found
}
