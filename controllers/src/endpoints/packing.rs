//! Spreads endpoints over slices, with as few writes as it can.
//!
//! Slices exist so that a change to one Pod rewrites a hundred endpoints rather than all. So an endpoint stays in the
//! slice that it is in, and new ones fill the gaps. With room for three, and `e` replacing `b`:
//!
//! ```text
//! found   [a b c] [d]        kept   [a c] [d]        filled   [a c e] [d]        one write
//! ```
//!
//! Which endpoint is where thus depends on history. The set of all of them does not.

use std::collections::{BTreeMap, HashMap, hash_map};

use kicksled_apiserver::registry::Write;
use kicksled_model::api::{Endpoint, EndpointPort, EndpointSlice, Json, OwnerReference, Resource, Service};
use kicksled_model::index;
use kicksled_store::{Key, Prefix};

use crate::framework::references::controller_reference;
use crate::framework::writes::{delete, put};
use crate::lifecycle::OwnerStatus;
use crate::{Entry, Snapshot};

const MAX_IN_A_SLICE: usize = 100;

/// What all endpoints of one slice share.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    address_type: String,
    ports: Vec<EndpointPort>,
}

/// What makes an endpoint the same one, though its conditions change: its addresses, its Pod and its node. They are
/// joined, since one text is far quicker to make and to compare than seven.
type Identity = String;

/// What a Service's slices should add up to.
pub(super) struct Wanted<'a> {
    /// The object that the slices derive from.
    owner: &'a Entry,
    owner_reference: OwnerReference,
    labels: BTreeMap<String, String>,
    /// `None` leaves them to others.
    pub annotations: Option<BTreeMap<String, String>>,
    /// Whether there is a slice even with no endpoint to put in it.
    pub at_least_one: bool,
    endpoints: BTreeMap<Shape, HashMap<Identity, Endpoint>>,
}

/// One slice, as it is and as it will be.
struct Draft<'a> {
    found: Option<(&'a Entry, EndpointSlice)>,
    shape: Shape,
    endpoints: Vec<Endpoint>,
}

pub(super) fn labelled_service(slice: &Entry) -> Option<Key> {
    Some(Key::new(Service::COLLECTION, slice.key.scope(), slice.value.label(EndpointSlice::SERVICE_LABEL)?))
}

/// The Service that a slice belongs to, if the slice is this manager's.
pub(super) fn service_of(slice: &Entry, manager: &str) -> Option<Key> {
    labelled_service(slice).filter(|_| slice.value.label(EndpointSlice::MANAGER_LABEL) == Some(manager))
}

/// Makes a manager's slices for a Service hold what is wanted. If nothing is, they go, unless they have been
/// orphaned on purpose.
pub(super) fn writes<'a>(
    cluster: &'a Snapshot,
    service: &'a Key,
    manager: &'a str,
    wanted: Option<Wanted<'a>>,
) -> Vec<Write> {
    let ours = labelled_slices(cluster, service)
        .filter(|slice| slice.value.label(EndpointSlice::MANAGER_LABEL) == Some(manager) && !slice.value.is_deleting());
    // While an owner is deleting or orphaning its dependents, to make or adopt one would undo the garbage collector's work.
    let mut wanted = match wanted.map(|wanted| (OwnerStatus::of(wanted.owner), wanted)) {
        Some((OwnerStatus::Present, wanted)) => wanted,
        Some((OwnerStatus::Orphaning, _)) => return Vec::new(),
        _ => {
            let unwanted = ours.filter(|slice| !slice.value.owners().is_empty() || cluster.get(service).is_some());
            return unwanted.map(delete).collect();
        }
    };
    wanted.labels.insert(EndpointSlice::SERVICE_LABEL.into(), service.name().into());
    wanted.labels.insert(EndpointSlice::MANAGER_LABEL.into(), manager.into());

    let (mut drafts, mut spare): (Vec<_>, Vec<_>) =
        ours.map(|slice| wanted.keep(slice)).partition(|draft| !draft.endpoints.is_empty());
    // Slices that must be written anyway are filled first.
    drafts.sort_by_cached_key(|draft| wanted.is_met_by(draft));
    let mut by_shape: BTreeMap<Shape, Vec<usize>> = BTreeMap::new();
    for (index, draft) in drafts.iter().enumerate() {
        by_shape.entry(draft.shape.clone()).or_default().push(index);
    }
    for (shape, endpoints) in std::mem::take(&mut wanted.endpoints) {
        // In order, so that the same cluster gives the same plan.
        let mut rest = BTreeMap::from_iter(endpoints).into_values().peekable();
        for &index in by_shape.get(&shape).into_iter().flatten() {
            let kept = &mut drafts[index].endpoints;
            kept.extend(rest.by_ref().take(MAX_IN_A_SLICE - kept.len()));
        }
        while rest.peek().is_some() {
            drafts.push(Draft::new(&mut spare, shape.clone(), rest.by_ref().take(MAX_IN_A_SLICE).collect()));
        }
    }
    if drafts.is_empty() && wanted.at_least_one {
        let shape = Shape { address_type: "IPv4".to_owned(), ports: Vec::new() };
        drafts.push(Draft::new(&mut spare, shape, Vec::new()));
    }

    let puts = drafts.into_iter().filter(|draft| !wanted.is_met_by(draft)).map(|draft| wanted.write(service, draft));
    let deletes = spare.iter().flat_map(|draft| &draft.found).map(|(slice, _)| delete(slice));
    puts.chain(deletes).collect()
}

impl<'a> Draft<'a> {
    /// Reuses a slice that has lost all its endpoints, if there is one whose address type, which is fixed, fits.
    fn new(spare: &mut Vec<Self>, shape: Shape, endpoints: Vec<Endpoint>) -> Self {
        let reusable = spare.iter().rposition(|draft| draft.shape.address_type == shape.address_type);
        Self { found: reusable.and_then(|index| spare.remove(index).found), shape, endpoints }
    }
}

impl<'a> Wanted<'a> {
    pub(super) fn new<Owner: Resource>(owner: &'a Entry, labels: BTreeMap<String, String>) -> Self {
        let owner_reference = controller_reference::<Owner>(owner);
        Self { owner, owner_reference, labels, annotations: None, at_least_one: false, endpoints: BTreeMap::new() }
    }

    /// An endpoint that is given twice is ready if either says so.
    pub(super) fn add(
        &mut self,
        address_type: &str,
        ports: Vec<EndpointPort>,
        endpoints: impl IntoIterator<Item = Endpoint>,
    ) {
        let group = self.endpoints.entry(Shape { address_type: address_type.to_owned(), ports }).or_default();
        for endpoint in endpoints {
            match group.entry(identity(&endpoint)) {
                hash_map::Entry::Occupied(other) if other.get().conditions.is_ready() => {}
                place => drop(place.insert_entry(endpoint)),
            }
        }
    }

    /// In no particular order.
    pub(super) fn endpoints_mut(&mut self) -> impl Iterator<Item = &mut Endpoint> {
        self.endpoints.values_mut().flat_map(HashMap::values_mut)
    }

    /// Takes out the wanted endpoints that a slice has already.
    fn keep(&mut self, slice: &'a Entry) -> Draft<'a> {
        let found = EndpointSlice::read(&slice.value);
        let shape = Shape { address_type: found.address_type.clone(), ports: found.ports.clone() };
        let mut group = self.endpoints.get_mut(&shape);
        let kept = found.endpoints.iter().filter_map(|endpoint| group.as_mut()?.remove(&identity(endpoint)));
        let endpoints = kept.take(MAX_IN_A_SLICE).collect();
        Draft { found: Some((slice, found)), shape, endpoints }
    }

    fn is_met_by(&self, draft: &Draft<'_>) -> bool {
        draft.found.as_ref().is_some_and(|(slice, found)| {
            found.endpoints == draft.endpoints
                && found.ports == draft.shape.ports
                && found.metadata.labels == self.labels
                && self.annotations.as_ref().is_none_or(|annotations| *annotations == found.metadata.annotations)
                && slice.value.owners().iter().any(|owner| owner.uid == self.owner.value.uid())
        })
    }

    fn write(&self, service: &Key, Draft { found, shape, endpoints }: Draft<'_>) -> Write {
        let (current, found) = found.map_or((None, EndpointSlice::default()), |(entry, slice)| (Some(entry), slice));
        let mut metadata = found.metadata.clone();
        metadata.generate_name = format!("{}-", service.name());
        metadata.labels = self.labels.clone();
        metadata.annotations = self.annotations.clone().unwrap_or(metadata.annotations);
        metadata.owner_references = vec![self.owner_reference.clone()];
        let key = Key::new(EndpointSlice::COLLECTION, service.scope(), &metadata.name);
        let wanted = EndpointSlice { metadata, address_type: shape.address_type, ports: shape.ports, endpoints };
        put(&key, current, |tree| wanted.write_changes(&found, tree))
    }
}

fn identity(endpoint: &Endpoint) -> Identity {
    let target = endpoint.target_ref.iter().flat_map(|it| ["pod", &it.kind, &it.namespace, &it.name, &it.uid]);
    let node = endpoint.node_name.iter().flat_map(|name| ["node", name]);
    Vec::from_iter(endpoint.addresses.iter().map(String::as_str).chain(target).chain(node)).join("\0")
}

/// The slices whose label names the Service, whoever wrote them.
pub fn labelled_slices<'a>(cluster: &'a Snapshot, service: &Key) -> impl Iterator<Item = &'a Entry> + use<'a> {
    let namespace = Prefix::scope(EndpointSlice::COLLECTION, service.scope());
    cluster.with(&namespace, &index::labelled(EndpointSlice::SERVICE_LABEL, service.name())).map(|entry| &**entry)
}
