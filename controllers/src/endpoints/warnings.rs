//! Keeps a Warning Event on each Service for each [`Mistake`] that it has, where `kubectl describe` shows it.
//!
//! Unlike other Events these describe the present. A Service that is applied just before its Pods change is wrong for a
//! moment, and advice that outlived that moment would be wrong itself. So they go when the mistake does, and come back
//! if they expire while it lasts.

use jiff::Timestamp;
use kicksled_model::api::{EndpointSlice, Endpoints, Pod, Resource, Service};
use kicksled_store::{Guard, Key, Prefix};

use super::{Mistake, PortOf, backends, packing};
use crate::framework::events::{EVENTS, Event, service_of};
use crate::framework::writes::delete;
use crate::{Controller, Entry, Nodes, Plan, Snapshot, Watches};

const NAME: &str = "service-warnings";

/// For one Service.
const MAX_WARNINGS: usize = 10;

/// It needs the nodes to know which Pods are simulated, and so answer only on the ports that they declare.
pub(crate) struct ServiceWarnings(pub Nodes);

impl Controller for ServiceWarnings {
    fn name(&self) -> &'static str {
        NAME
    }

    fn switch(&self) -> Option<&'static str> {
        Some("endpoints")
    }

    fn watches(&self) -> Watches {
        Watches::of(Service::COLLECTION)
            .map(Endpoints::COLLECTION, |cluster, it| {
                if_exists(cluster, Some(it.key.in_collection(Service::COLLECTION)))
            })
            .map(EndpointSlice::COLLECTION, |cluster, slice| if_exists(cluster, packing::labelled_service(slice)))
            .map(EVENTS, |cluster, event| if_exists(cluster, service_of(event)))
            .map(Pod::COLLECTION, backends::services_selecting)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, now: Timestamp) -> Plan {
        let Some(entry) = cluster.get(key) else { return Plan::nothing() };
        let describe = |it: Mistake| (it.reason, format!("{}. To mend it, {}.", it.message, it.remedy));
        let texts = Vec::from_iter(self.mistakes(cluster, entry).into_iter().map(describe));
        let due = || texts.iter().map(|(reason, message)| Event { r#type: "Warning", reason, message, source: NAME });
        let outdated = warnings_about(cluster, key).filter(|warning| !due().any(|event| event.is(entry, warning)));
        let writes = due().filter_map(|event| event.once(cluster, "Service", entry, now));
        Plan::of(writes.chain(outdated.map(delete))).provided(&Guard::unchanged(entry))
    }
}

impl ServiceWarnings {
    fn mistakes(&self, cluster: &Snapshot, entry: &Entry) -> Vec<Mistake> {
        let service = Service::read(&entry.value);
        // The clients of a Service with no address choose their ports for themselves.
        if service.cluster_ip().is_none() {
            return Vec::new();
        }
        let pods = backends::selected(cluster, &entry.key, &service);
        let mistakes = PortOf::each(&entry.key, &service).filter_map(|port| match service.selects_pods() {
            true => port.mistake_among(&pods, &self.0, |entry, pod| self.0.simulates(entry, pod)),
            false => port.mistake_in_written_endpoints(cluster),
        });
        mistakes.take(MAX_WARNINGS).collect()
    }
}

/// This controller's Events about a Service. An Event's name begins with its object's.
fn warnings_about<'a>(cluster: &'a Snapshot, service: &Key) -> impl Iterator<Item = &'a Entry> + use<'a> {
    let first = Key::new(EVENTS, service.scope(), &format!("{}.", service.name()));
    let named = cluster.under_after(&Prefix::scope(EVENTS, service.scope()), Some(&first));
    let named = named.take_while(move |event| event.key.name().starts_with(first.name())).map(|event| &**event);
    named.filter(|event| {
        !event.value.is_deleting() && event.value.field(&["source", "component"]).as_deref() == Some(NAME)
    })
}

fn if_exists(cluster: &Snapshot, service: Option<Key>) -> Vec<Key> {
    Vec::from_iter(service.filter(|service| cluster.get(service).is_some()))
}
