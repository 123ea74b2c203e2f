//! The records at one name, worked out when it is asked for.
//!
//! A name may exist and have no records. `shop.svc.cluster.local` is one: it has names below it, so to deny it would
//! let a cache deny them too.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use hickory_proto::ProtoError;
use hickory_proto::rr::rdata::{CNAME, NS, PTR, SOA, SRV, TXT};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use kicksled_model::api::{EndpointPort, EndpointSlice, Resource, Service, port_number};
use kicksled_model::index;
use kicksled_store::{Key, Prefix};

use crate::Snapshot;
use crate::directory::{self, DOMAIN, Member};

/// In seconds. Asking again costs little, and a stale answer during a rollout costs a request.
pub(super) const TTL: u32 = 5;

const REVERSE: [&str; 2] = ["in-addr", "arpa"];
const REVERSE_IPV6: [&str; 2] = ["ip6", "arpa"];

/// The version of Kubernetes' specification of DNS that these records follow.
const SCHEMA_VERSION: &str = "1.1.0";

const NAME_SERVER: [&str; 2] = ["ns", "dns"];
/// Charts give nginx this name as its resolver.
const KUBE_DNS: [&str; 3] = ["kube-dns", "kube-system", "svc"];

const NAMESPACES: &str = "namespaces";

/// What a zone says of a name within it.
pub(super) struct Found {
    pub soa: Record,
    /// `None` if there is no such name.
    pub records: Option<Vec<RData>>,
    /// The addresses of the SRV and NS records' targets.
    pub glue: Vec<Record>,
}

/// `None` for a name outside the cluster's zones. Records of other types than `wanted` may be left out.
pub(super) fn find(
    snapshot: &Snapshot,
    name: &Name,
    wanted: RecordType,
    hub: Option<Ipv4Addr>,
) -> Result<Option<Found>, ProtoError> {
    // A dot within a label is legal, and must not pass for the one between two.
    let lower = |label| String::from_utf8_lossy(label).to_ascii_lowercase().replace('.', "?");
    let labels: Vec<String> = name.iter().map(lower).collect();
    let labels: Vec<&str> = labels.iter().map(String::as_str).collect();

    let (mut glue, own_address) = (Vec::new(), RData::from(IpAddr::V4(hub.unwrap_or(Ipv4Addr::LOCALHOST))));
    let (depth, mut records) = if let Some(within) = labels.strip_suffix(&DOMAIN) {
        let is_own = within == NAME_SERVER || (within == KUBE_DNS && hub.is_some());
        (
            DOMAIN.len(),
            forward(snapshot, within, wanted, &mut glue)?.or_else(|| is_own.then(|| vec![own_address.clone()])),
        )
    } else if let Some(within) = labels.strip_suffix(&REVERSE) {
        let octets: Vec<u8> = within.iter().rev().map_while(|label| octet(label)).collect();
        let records = match octets[..] {
            _ if octets.len() < within.len() => None,
            [a, b, c, d] => pointers(snapshot, [a, b, c, d].into())?,
            // The beginning of an address has names below it.
            _ => (octets.len() < 4).then(Vec::new),
        };
        // No server elsewhere knows of loopback or private addresses. Of the others, only those in use are ours.
        match octets[..] {
            [10 | 127, ..] => (REVERSE.len() + 1, records),
            [172, 16..=31, ..] | [192, 168, ..] => (REVERSE.len() + 2, records),
            [_, _, _, _] if records.is_some() => (labels.len(), records),
            _ => return Ok(None),
        }
    } else if let Some(address) = labels.strip_suffix(&REVERSE_IPV6).and_then(ipv6)
        && let records @ Some(_) = pointers(snapshot, address.into())?
    {
        (labels.len(), records)
    } else {
        return Ok(None);
    };

    // Nothing copies these zones, so the serial number and the three times after it are never used.
    let soa = RData::SOA(SOA::new(in_domain(&NAME_SERVER)?, in_domain(&["hostmaster"])?, 1, 3600, 600, 86_400, TTL));
    if labels.len() == depth {
        records.get_or_insert_default().extend([soa.clone(), RData::NS(NS(in_domain(&NAME_SERVER)?))]);
        if wanted == RecordType::NS {
            glue.push(Record::from_rdata(in_domain(&NAME_SERVER)?, TTL, own_address));
        }
    }
    Ok(Some(Found { soa: Record::from_rdata(name.trim_to(depth), TTL, soa), records, glue }))
}

/// The records at a name under `cluster.local`, or `None` if there is no such name. `labels` leave out the domain.
fn forward(
    snapshot: &Snapshot,
    labels: &[&str],
    wanted: RecordType,
    glue: &mut Vec<Record>,
) -> Result<Option<Vec<RData>>, ProtoError> {
    let exists = |namespace| snapshot.get(&Key::new(NAMESPACES, "", namespace)).is_some();
    let (key, port) = match *labels {
        [] | ["svc" | "pod" | "dns"] => return Ok(Some(Vec::new())),
        ["dns-version"] => {
            let text = TXT::try_new([SCHEMA_VERSION.as_bytes()].into_iter()).map_err(|error| error.to_string())?;
            return Ok(Some(vec![RData::TXT(text)]));
        }
        [namespace, "svc" | "pod"] => return Ok(exists(namespace).then(Vec::new)),
        // The specification asks for this whether or not a Pod has the address.
        [host, namespace, "pod"] => {
            return Ok(directory::undashed(host).filter(|_| exists(namespace)).map(|address| vec![address.into()]));
        }
        [ref port @ .., name, namespace, "svc"] if port.iter().all(|label| label.starts_with('_')) => {
            (directory::service_key(namespace, name), port)
        }
        [host, name, namespace, "svc"] => {
            let members = directory::members_named(snapshot, host, &directory::service_key(namespace, name));
            return Ok((!members.is_empty()).then(|| address_records(&members)));
        }
        _ => return Ok(None),
    };
    let Some(service) = snapshot.get(&key).map(|entry| Service::read(&entry.value)) else { return Ok(None) };
    if let Some(target) = directory::alias(&service) {
        return Ok(if port.is_empty() { Some(vec![RData::CNAME(CNAME(name_of(&target)?))]) } else { None });
    }

    let hosts = hosts(snapshot, &key, &service);
    let is_asked = |offered: &&EndpointPort| {
        let speaks = |protocol: &str| !offered.name.is_empty() && offered.protocol.eq_ignore_ascii_case(&protocol[1..]);
        match *port {
            [] => true,
            [protocol] => speaks(protocol),
            [name, protocol] => offered.name == name[1..] && speaks(protocol),
            _ => false,
        }
    };
    let mut asked = BTreeSet::new();
    for host in &hosts {
        let numbers = host.ports.iter().filter(is_asked).filter_map(|offered| port_number(offered.port));
        asked.extend(numbers.map(|number| (&*host.label, host.address, number)));
    }
    if hosts.is_empty() || (asked.is_empty() && !port.is_empty()) {
        return Ok(None);
    }
    let mut records = if port.is_empty() { address_records(&hosts) } else { Vec::new() };
    // `_tcp.web` is only on the way to `_http._tcp.web`.
    if port.len() != 1 && matches!(wanted, RecordType::SRV | RecordType::ANY) {
        let targets = BTreeSet::from_iter(asked.iter().map(|&(label, _, port)| (label, port)));
        // As in CoreDNS, the targets share a weight of 100.
        let weight = u16::try_from(100 / targets.len().max(1)).unwrap_or(1).max(1);
        for (label, port) in targets {
            records.push(RData::SRV(SRV::new(0, weight, port, service_name(label, &key)?)));
        }
        for (label, address) in BTreeSet::from_iter(asked.iter().map(|&(label, address, _)| (label, address))) {
            glue.push(Record::from_rdata(service_name(label, &key)?, TTL, address.into()));
        }
    }
    Ok(Some(records))
}

fn address_records(members: &[Member]) -> Vec<RData> {
    directory::addresses(members).into_iter().map(RData::from).collect()
}

/// The Service itself, as a member whose label is empty. If it is headless, its members instead.
fn hosts(snapshot: &Snapshot, key: &Key, service: &Service) -> Vec<Member> {
    let Some(address) = service.cluster_ip() else { return directory::members(snapshot, key, service) };
    let ports = service.spec.ports.iter().cloned();
    let ports =
        ports.map(|it| EndpointPort { name: it.name, protocol: it.protocol, port: it.port, ..EndpointPort::default() });
    vec![Member { label: String::new(), address: address.into(), ports: ports.collect() }]
}

/// The PTR records of a ClusterIP, or of an endpoint. Programs take the first as the host's name, so other Services
/// count only if no headless one has the address.
fn pointers(snapshot: &Snapshot, address: IpAddr) -> Result<Option<Vec<RData>>, ProtoError> {
    let mut names = BTreeSet::new();
    if let IpAddr::V4(address) = address
        && let Some(key) = snapshot.holder(&index::cluster_ip_key(address))
    {
        names.insert(service_name("", key)?);
    } else {
        let mut others = BTreeSet::new();
        for key in services_mentioning(snapshot, address) {
            let Some(service) = snapshot.get(&key).map(|entry| Service::read(&entry.value)) else { continue };
            let names = if service.is_headless() { &mut names } else { &mut others };
            for member in directory::members(snapshot, &key, &service) {
                if member.address == address {
                    names.insert(service_name(&member.label, &key)?);
                }
            }
        }
        if names.is_empty() {
            names = others;
        }
    }
    Ok((!names.is_empty()).then(|| names.into_iter().map(|name| RData::PTR(PTR(name))).collect()))
}

/// Only the plain spelling counts: `+1` and `01` are other names.
fn octet(label: &str) -> Option<u8> {
    label.parse().ok().filter(|octet: &u8| octet.to_string() == label)
}

/// Nothing indexes endpoints by address, and this is asked too seldom to make every write pay for it. So it searches
/// the text of every slice, which is far quicker than to decode them.
fn services_mentioning(snapshot: &Snapshot, address: IpAddr) -> BTreeSet<Key> {
    let (quoted, mut json) = (format!("\"{address}\""), Vec::new());
    let slices = snapshot.under(&Prefix::collection(EndpointSlice::COLLECTION)).filter(|slice| {
        json.clear();
        slice.value.write(&mut json, "", None);
        str::from_utf8(&json).is_ok_and(|json| json.contains(&quoted))
    });
    let services =
        slices.filter_map(|slice| Some((slice.key.scope(), slice.value.label(EndpointSlice::SERVICE_LABEL)?)));
    services.map(|(namespace, name)| directory::service_key(namespace, name)).collect()
}

/// From its 32 hexadecimal digits, last first.
fn ipv6(labels: &[&str]) -> Option<Ipv6Addr> {
    let is_digit = |label: &&str| matches!(label.as_bytes(), [digit] if digit.is_ascii_hexdigit());
    let digits =
        (labels.len() == 32 && labels.iter().all(is_digit)).then(|| String::from_iter(labels.iter().rev().copied()))?;
    u128::from_str_radix(&digits, 16).ok().map(Ipv6Addr::from)
}

/// The name of one of a Service's members or, if `member` is empty, its own.
fn service_name(member: &str, service: &Key) -> Result<Name, ProtoError> {
    in_domain(&[member, service.name(), service.scope(), "svc"][usize::from(member.is_empty())..])
}

fn in_domain(labels: &[&str]) -> Result<Name, ProtoError> {
    name_of(&[labels, &DOMAIN].concat())
}

/// It fails on a label of over 63 bytes, which the API allows in an ExternalName.
fn name_of(labels: &[&str]) -> Result<Name, ProtoError> {
    Name::from_labels(labels.iter().map(|label| label.as_bytes()))
}
