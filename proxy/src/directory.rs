//! What the names under `cluster.local` stand for. DNS and the gateway both ask here, so they cannot disagree.
//!
//! ```text
//! web.shop.svc             the Service web, in the namespace shop
//! web-0.web.shop.svc       one of its endpoints, by the Pod's hostname
//! 127-240-0-5.web.shop.svc the same, by its address
//! 127-240-0-5.shop.pod     the Pod that has that address
//! ```

use std::net::Ipv4Addr;

use kicksled_model::views::{EndpointPort, EndpointSlice, Pod, Service, View};
use kicksled_model::{Object, index};
use kicksled_store::{Key, Prefix, Snapshot};

pub(crate) const DOMAIN: [&str; 2] = ["cluster", "local"];

/// How many ExternalNames in a row are followed. A longer chain is taken for a circle.
pub const MOST_ALIASES: usize = 8;

/// A name that stands for something now.
pub(crate) enum Named {
    Service(Key),
    /// Never empty. Pods may share a hostname.
    Hosts(Vec<Ipv4Addr>),
}

/// An endpoint that has a name.
pub(crate) struct Member {
    /// Its hostname, or else its address with dashes.
    pub label: String,
    pub address: Ipv4Addr,
    pub ports: Vec<EndpointPort>,
}

/// `labels` are in lower case, and leave out the domain.
pub(crate) fn look_up(snapshot: &Snapshot<Object>, labels: &[&str]) -> Option<Named> {
    let hosts = match *labels {
        [name, namespace, "svc"] => {
            let key = service_key(namespace, name);
            return snapshot.get(&key).map(|_| Named::Service(key));
        }
        [host, name, namespace, "svc"] => {
            let key = service_key(namespace, name);
            let all = members(snapshot, &key, &snapshot.get(&key)?.value.view());
            let spelt = undashed(host);
            addresses(all.iter().filter(|member| member.label == host || Some(member.address) == spelt))
        }
        [host, namespace, "pod"] => {
            let pods = Prefix::scope(Pod::COLLECTION, namespace);
            Vec::from_iter(undashed(host).filter(|&address| has_pod_at(snapshot, &pods, address)))
        }
        _ => return None,
    };
    (!hosts.is_empty()).then_some(Named::Hosts(hosts))
}

/// Whether a name under `cluster.local` stands for anything. `labels` leave out the domain.
pub fn is_name(snapshot: &Snapshot<Object>, labels: &[&str]) -> bool {
    look_up(snapshot, labels).is_some()
}

pub(crate) fn service_key(namespace: &str, name: &str) -> Key {
    Key::new(Service::COLLECTION, namespace, name)
}

/// A Pod that has finished still shows its address, but no longer has it.
pub(crate) fn has_pod_at(snapshot: &Snapshot<Object>, among: &Prefix, address: Ipv4Addr) -> bool {
    snapshot.with(among, &index::at_address(address)).any(|entry| !entry.value.pod().is_finished)
}

/// All of a Service's IPv4 slices, even those that a proxy is told to ignore, as a headless Service's are.
pub fn slices_of(snapshot: &Snapshot<Object>, service: &Key) -> Vec<EndpointSlice> {
    slices_where(snapshot, service, |_| true)
}

/// The ports whose traffic `kicksled swap` takes from a Service.
pub fn swapped_ports(snapshot: &Snapshot<Object>, service: &Key) -> Vec<EndpointPort> {
    let is_swap = |slice: &Object| slice.label(EndpointSlice::MANAGER_LABEL) == Some(EndpointSlice::SWAP_MANAGER);
    slices_where(snapshot, service, is_swap).into_iter().flat_map(|slice| slice.ports).collect()
}

/// Those of a Service's IPv4 slices that pass a test, which is made before they are decoded.
pub(crate) fn slices_where(
    snapshot: &Snapshot<Object>,
    service: &Key,
    is_wanted: impl Fn(&Object) -> bool,
) -> Vec<EndpointSlice> {
    let namespace = Prefix::scope(EndpointSlice::COLLECTION, service.scope());
    let found = snapshot.with(&namespace, &index::labelled(EndpointSlice::SERVICE_LABEL, service.name()));
    let slices = found.filter(|entry| is_wanted(&entry.value)).map(|entry| entry.value.view());
    slices.filter(|slice: &EndpointSlice| slice.address_type == "IPv4").collect()
}

/// The endpoints that are ready, or all of them if the Service asks for that. Two slices may list the same one.
pub(crate) fn members(snapshot: &Snapshot<Object>, key: &Key, service: &Service) -> Vec<Member> {
    let mut members = Vec::new();
    for slice in slices_of(snapshot, key) {
        for endpoint in slice.endpoints {
            if (endpoint.conditions.is_ready() || service.spec.publish_not_ready_addresses)
                && let Some(address) = endpoint.addresses.first().and_then(|text| text.parse::<Ipv4Addr>().ok())
            {
                let label = endpoint.hostname.unwrap_or_else(|| address.to_string().replace('.', "-"));
                members.push(Member { label, address, ports: slice.ports.clone() });
            }
        }
    }
    members
}

/// What the name of a headless Service stands for.
pub fn addresses_of(snapshot: &Snapshot<Object>, key: &Key, service: &Service) -> Vec<Ipv4Addr> {
    addresses(&members(snapshot, key, service))
}

/// Sorted, and each once.
pub(crate) fn addresses<'a>(members: impl IntoIterator<Item = &'a Member>) -> Vec<Ipv4Addr> {
    let mut addresses: Vec<_> = members.into_iter().map(|member| member.address).collect();
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}

/// The labels of the name that an ExternalName Service stands for.
pub(crate) fn alias(service: &Service) -> Option<Vec<&str>> {
    (service.spec.r#type == "ExternalName").then(|| service.spec.external_name.split_terminator('.').collect())
}

fn undashed(label: &str) -> Option<Ipv4Addr> {
    label.replace('-', ".").parse().ok()
}
