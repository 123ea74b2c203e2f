//! A change in a few words. The objects of the Service pipeline are described, since their changes run to many
//! fields. For any other, the most notable fields are named.

use kicksled_model::api::{EndpointPort, EndpointSlice, Endpoints, Event, Pod, Resource, Service};

use super::Field;
use crate::pod_state::PodState;
use crate::words::{count, labels, shortened, some_of};
use crate::{Change, Entry, workload};

const MAX_FIELDS: usize = 2;
const MAX_VALUE: usize = 40;

/// A field whose path holds one of these only follows from the others.
const BOOKKEEPING: [&str; 7] = [
    "generation",
    "observedGeneration",
    "Time",
    "last-applied",
    "manifest-digest",
    "conditions",
    "deployment.kubernetes.io/",
];

pub(super) fn summary(change: &Change, fields: &[Field]) -> String {
    match (&change.before, &change.after) {
        (None, Some(new)) => describe(new).unwrap_or_default(),
        (Some(old), Some(new)) if new.value.is_deleting() && !old.value.is_deleting() => "marked for deletion".into(),
        (Some(old), Some(new)) => {
            let described = [Pod::COLLECTION, Endpoints::COLLECTION, EndpointSlice::COLLECTION];
            let now = described.contains(&new.key.collection()).then(|| describe(new)).flatten();
            now.filter(|now| describe(old).as_ref() != Some(now)).unwrap_or_else(|| notable_fields(fields))
        }
        (_, None) => String::new(),
    }
}

fn notable_fields(fields: &[Field]) -> String {
    let is_bookkeeping = |field: &&Field| BOOKKEEPING.iter().any(|word| field.path.contains(word));
    let mut chosen = Vec::from_iter(fields.iter().filter(|field| !is_bookkeeping(field)));
    if chosen.is_empty() {
        chosen.extend(fields);
    }
    chosen.sort_by_key(|field| field.path.starts_with("metadata"));
    let side = |value: &Option<String>| value.as_ref().map_or("none".into(), |value| shortened(value, MAX_VALUE));
    let told = chosen.iter().take(MAX_FIELDS);
    let told = Vec::from_iter(told.map(|it| format!("{} {} → {}", it.path, side(&it.before), side(&it.after))));
    match chosen.len() - told.len() {
        _ if told.is_empty() => "only who manages its fields".to_owned(),
        0 => told.join(", "),
        more => format!("{}, and {more} more", told.join(", ")),
    }
}

fn describe(entry: &Entry) -> Option<String> {
    Some(match entry.key.collection() {
        Pod::COLLECTION => {
            let pod = Pod::read(&entry.value);
            match PodState::of(entry, &pod) {
                PodState::Unscheduled => "waits for a node".to_owned(),
                PodState::Starting => format!("bound to node {}", pod.spec.node_name),
                state if pod.status.pod_ip.is_empty() => state.words().to_owned(),
                state => format!("{} at {}", state.words(), pod.status.pod_ip),
            }
        }
        Service::COLLECTION => {
            let spec = Service::read(&entry.value).spec;
            let parts = [
                ("", spec.cluster_ip + &spec.external_name),
                ("port ", some_of(&spec.ports)),
                ("selects ", labels(&spec.selector)),
            ];
            let parts = parts.into_iter().filter(|(_, value)| !value.is_empty());
            Vec::from_iter(parts.map(|(word, value)| format!("{word}{value}"))).join(", ")
        }
        Endpoints::COLLECTION => {
            let subsets = Endpoints::read(&entry.value).subsets;
            let ready = subsets.iter().map(|subset| subset.addresses.len()).sum();
            let unready: usize = subsets.iter().map(|subset| subset.not_ready_addresses.len()).sum();
            endpoints(ready, ready + unready, subsets.first().map_or(&[], |subset| &subset.ports))
        }
        EndpointSlice::COLLECTION => {
            let slice = EndpointSlice::read(&entry.value);
            let ready = slice.endpoints.iter().filter(|endpoint| endpoint.conditions.is_ready()).count();
            endpoints(ready, slice.endpoints.len(), &slice.ports)
        }
        Event::COLLECTION => {
            let event = Event::read(&entry.value);
            format!("{}: {}", shortened(&event.reason, MAX_VALUE), shortened(&event.message, 120))
        }
        _ => format!("wants {}", count(workload::replicas(entry)?.try_into().ok()?, "Pod")),
    })
}

fn endpoints(ready: usize, all: usize, ports: &[EndpointPort]) -> String {
    match (all, ports) {
        (0, _) => "no endpoints".to_owned(),
        (_, []) => format!("{ready} of {all} ready, on no port"),
        _ => format!("{ready} of {all} ready, on port {}", some_of(ports.iter().map(|port| port.port))),
    }
}
