//! What the names under `cluster.local` stand for. DNS and the gateway both ask here.
//!
//! ```text
//! web.shop.svc             the Service web, in the namespace shop
//! web-0.web.shop.svc       one of its endpoints, by the Pod's hostname
//! 127-240-0-5.web.shop.svc the same, by its address
//! 127-240-0-5.shop.pod     the Pod that has that address
//! ```

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use kicksled_model::api::{Endpoint, EndpointPort, EndpointSlice, Pod, Resource, Service};
use kicksled_model::{Object, index};
use kicksled_store::{Key, Prefix};

use crate::Snapshot;

pub(crate) const DOMAIN: [&str; 2] = ["cluster", "local"];

/// How many ExternalNames in a row are followed. A longer chain is treated as a loop.
pub const MAX_ALIASES: usize = 8;

/// What a name resolves to now.
pub(crate) enum Named {
    Service(Key),
    /// There is at least one, and may be more, since Pods may share a hostname.
    Hosts(Vec<Ipv4Addr>),
}

/// An endpoint that has a name.
pub(crate) struct Member {
    /// Its hostname, or else its address with dashes.
    pub label: String,
    pub address: IpAddr,
    pub ports: Vec<EndpointPort>,
}

/// `labels` are in lower case, and leave out the domain.
pub(crate) fn look_up(snapshot: &Snapshot, labels: &[&str]) -> Option<Named> {
    let hosts = match *labels {
        [name, namespace, "svc"] => {
            let key = service_key(namespace, name);
            return snapshot.get(&key).map(|_| Named::Service(key));
        }
        [host, name, namespace, "svc"] => ipv4_addresses(&members_named(snapshot, host, &service_key(namespace, name))),
        [host, namespace, "pod"] => {
            let pods = Prefix::scope(Pod::COLLECTION, namespace);
            Vec::from_iter(undashed(host).and_then(ipv4).filter(|&address| has_pod_at(snapshot, &pods, address)))
        }
        _ => return None,
    };
    (!hosts.is_empty()).then_some(Named::Hosts(hosts))
}

/// Whether a name under `cluster.local` stands for anything. `labels` leave out the domain.
pub fn is_name(snapshot: &Snapshot, labels: &[&str]) -> bool {
    look_up(snapshot, labels).is_some()
}

pub(crate) fn service_key(namespace: &str, name: &str) -> Key {
    Key::new(Service::COLLECTION, namespace, name)
}

/// A Pod that has finished still shows its address, but no longer has it.
pub(crate) fn has_pod_at(snapshot: &Snapshot, among: &Prefix, address: Ipv4Addr) -> bool {
    snapshot.with(among, &index::at_address(address)).any(|entry| !entry.value.pod().is_finished)
}

/// All of a Service's IPv4 slices, even those that a proxy is told to ignore, as a headless Service's are.
pub fn slices_of(snapshot: &Snapshot, service: &Key) -> Vec<EndpointSlice> {
    slices_where(snapshot, service, |_| true)
}

/// The ports whose traffic `kicksled swap` takes from a Service.
pub fn swapped_ports(snapshot: &Snapshot, service: &Key) -> Vec<EndpointPort> {
    let is_swap = |slice: &Object| slice.label(EndpointSlice::MANAGER_LABEL) == Some(EndpointSlice::SWAP_MANAGER);
    slices_where(snapshot, service, is_swap).into_iter().flat_map(|slice| slice.ports).collect()
}

/// Those of a Service's IPv4 slices that pass a test, which is made before they are decoded.
pub(crate) fn slices_where(snapshot: &Snapshot, service: &Key, is_wanted: fn(&Object) -> bool) -> Vec<EndpointSlice> {
    let slices = stored_slices(snapshot, service).filter(|slice| is_wanted(slice)).map(EndpointSlice::read);
    slices.filter(|slice| slice.address_type == "IPv4").collect()
}

fn stored_slices<'a>(snapshot: &'a Snapshot, service: &Key) -> impl Iterator<Item = &'a Object> {
    let namespace = Prefix::scope(EndpointSlice::COLLECTION, service.scope());
    snapshot.with(&namespace, &index::labelled(EndpointSlice::SERVICE_LABEL, service.name())).map(|entry| &entry.value)
}

/// The endpoints that are ready, or all of them if the Service asks for that. Two slices may list the same one. A
/// program that is swapped in is none, since it listens on another port than the Pods'.
pub(crate) fn members(snapshot: &Snapshot, key: &Key, service: &Service) -> Vec<Member> {
    let mut members = Vec::new();
    for slice in stored_slices(snapshot, key).map(EndpointSlice::read) {
        if slice.is_swap() || slice.address_type == "FQDN" {
            continue;
        }
        let is_listed = |it: &&Endpoint| it.conditions.is_ready() || service.spec.publish_not_ready_addresses;
        for endpoint in slice.endpoints.iter().filter(is_listed) {
            for address in endpoint.addresses.iter().filter_map(|text| text.parse::<IpAddr>().ok()) {
                let label = endpoint.hostname.clone().unwrap_or_else(|| dashed(address));
                members.push(Member { label, address, ports: slice.ports.clone() });
            }
        }
    }
    members
}

/// Those of a Service's members that have `host` as their hostname, or as their address with dashes.
pub(crate) fn members_named(snapshot: &Snapshot, host: &str, key: &Key) -> Vec<Member> {
    let mut all = snapshot.get(key).map_or_else(Vec::new, |entry| members(snapshot, key, &Service::read(&entry.value)));
    let spelt = undashed(host);
    all.retain(|member| member.label == host || Some(member.address) == spelt);
    all
}

/// What the name of a headless Service stands for.
pub fn addresses_of(snapshot: &Snapshot, key: &Key, service: &Service) -> Vec<Ipv4Addr> {
    ipv4_addresses(&members(snapshot, key, service))
}

pub(crate) fn addresses(members: &[Member]) -> BTreeSet<IpAddr> {
    members.iter().map(|member| member.address).collect()
}

fn ipv4_addresses(members: &[Member]) -> Vec<Ipv4Addr> {
    addresses(members).into_iter().filter_map(ipv4).collect()
}

fn ipv4(address: IpAddr) -> Option<Ipv4Addr> {
    if let IpAddr::V4(address) = address { Some(address) } else { None }
}

/// The labels of the name that an ExternalName Service stands for.
pub(crate) fn alias(service: &Service) -> Option<Vec<&str>> {
    (service.spec.r#type == "ExternalName").then(|| service.spec.external_name.split_terminator('.').collect())
}

/// A label may not end in a dash, so `fd00::` becomes `fd00--0`.
fn dashed(address: IpAddr) -> String {
    let label = address.to_string().replace(['.', ':'], "-");
    if label.ends_with('-') { label + "0" } else { label }
}

pub(crate) fn undashed(label: &str) -> Option<IpAddr> {
    [".", ":"].into_iter().find_map(|separator| label.replace('-', separator).parse().ok())
}
