//! Gives a Service its ClusterIP, its node ports and its health check port.
//!
//! There is no allocator to keep in step with the Services, and so nothing to leak. An address is taken exactly while a
//! stored Service has it: this module picks one that is free in a snapshot, the store refuses the commit if another
//! write got there first, and the registry tries again.
//!
//! Addresses come from the cluster's own range, and then from those of any further ServiceCIDRs. An IPAddress that a
//! user has created keeps its address from being given out, and so does a range that Pods or nodes have theirs from.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::ops::Range;

use ipnet::Ipv4Net;
use kicksled_model::Object;
use kicksled_model::api::{IPAddress, Lookup, ServiceCIDR};
use kicksled_model::index::{cluster_ip_key, node_port_key};
use kicksled_model::schema::Schema;
use kicksled_store::{Guard, Snapshot};
use serde_json::Value;

use super::{families, has_cluster_ip, has_health_check, is_given_node_ports, may_have_node_ports, node_ports};
use crate::cursor::{Cursor, Edit, FieldError};

const NODE_PORTS: Range<u32> = 30_000..32_768;

/// What allocation needs to know of the cluster.
pub(crate) struct Allocator<'a> {
    service_cidr: Ipv4Net,
    reserved: &'a [ReservedRange],
    /// Whether another object holds this unique key.
    taken: &'a dyn Fn(&str) -> bool,
    random: &'a mut fastrand::Rng,
    /// Without it, there are no ServiceCIDRs and no IPAddresses.
    pub(super) cluster: Option<&'a Snapshot<Object>>,
    guards: Option<&'a mut Vec<Guard>>,
}

/// Addresses that no further ServiceCIDR may give out, and whom they are for.
type ReservedRange = (Ipv4Net, &'static str);

/// A range that addresses may come from, and the guard that it still is one.
type OpenRange = (Ipv4Net, Option<Guard>);

#[derive(Debug)]
pub(crate) enum AllocationError {
    /// The Service asks for something that it cannot have.
    Invalid(Vec<FieldError>),
    /// A range has run out.
    Exhausted(String),
}

/// Stops at the first stage that fails, as upstream does: families, then the address, then ports.
pub(super) fn service(
    service: &mut Value,
    old: Option<Cursor>,
    schema: Schema,
    allocator: &mut Allocator,
) -> Result<(), AllocationError> {
    let check = |service: &Value, rules: &dyn Fn(Cursor)| {
        let errors = Cursor::check(service, schema, |service| rules(service.at("spec")));
        if errors.is_empty() { Ok(()) } else { Err(AllocationError::Invalid(errors)) }
    };
    let old = old.map(|old| old.at("spec"));
    if !has_cluster_ip(Cursor::new(service, schema).at("spec")) {
        return Ok(());
    }
    families::default_policy(&mut Edit::new(service, schema).at("spec"), old);
    check(service, &families::validate)?;
    // An address that the Service already has is not asked for, and validation refuses any change to it.
    let ranges = (!old.is_some_and(has_cluster_ip)).then(|| allocator.open_ranges());
    if let Some(ranges) = &ranges {
        check(service, &|spec| allocator.check_cluster_ip(spec.at("clusterIPs"), ranges))?;
    }
    check(service, &|spec| allocator.check_ports(spec, old.is_none()))?;

    let mut service = Edit::new(service, schema);
    let mut spec = service.at("spec");
    families::assign(&mut spec);
    if let Some(ranges) = &ranges {
        allocator.assign_cluster_ip(&mut spec, ranges)?;
    }
    allocator.assign_ports(&mut spec)
}

impl<'a> Allocator<'a> {
    pub(crate) fn new(service_cidr: Ipv4Net, taken: &'a dyn Fn(&str) -> bool, random: &'a mut fastrand::Rng) -> Self {
        Self { service_cidr, reserved: &[], taken, random, cluster: None, guards: None }
    }

    /// Gives it the cluster to read, and the guards of the write.
    pub(crate) fn reading(self, cluster: &'a Snapshot<Object>, guards: &'a mut Vec<Guard>) -> Self {
        Self { cluster: Some(cluster), guards: Some(guards), ..self }
    }

    pub(crate) fn avoiding(self, reserved: &'a [ReservedRange]) -> Self {
        Self { reserved, ..self }
    }

    /// The cluster's own range comes first. It needs no ServiceCIDR, but is closed while the default one is not ready.
    fn open_ranges(&self) -> Vec<OpenRange> {
        let (mut own, mut further) = (Some((self.service_cidr, None)), Vec::new());
        for cidr in self.cluster.iter().flat_map(|cluster| cluster.list::<ServiceCIDR>(None)) {
            let open = cidr.ipv4_range().filter(|_| cidr.is_open());
            let open = open.map(|range| (range, Some(Guard::unchanged(cidr.entry))));
            if cidr.entry.key.name() != ServiceCIDR::DEFAULT {
                further.extend(open);
            } else if cidr.ipv4_range() == Some(self.service_cidr) {
                own = open;
            }
        }
        own.into_iter().chain(further).collect()
    }

    fn reserved_range(&self, address: Ipv4Addr) -> Option<&ReservedRange> {
        self.reserved.iter().find(|(range, _)| range.contains(&address) && !self.service_cidr.contains(&address))
    }

    fn is_address_free(&self, address: Ipv4Addr) -> bool {
        let reservation =
            || self.cluster?.read::<IPAddress>(&IPAddress::key(address)).filter(|it| !it.is_for_service());
        !(self.taken)(&cluster_ip_key(address)) && reservation().is_none()
    }

    fn check_cluster_ip(&self, asked: Cursor, ranges: &[OpenRange]) {
        let Some(Ok(address)) = asked.strs().next().map(str::parse::<Ipv4Addr>) else { return };
        let failure = format!("failed to allocate IP {address}");
        let why = format_args!(
            "{failure}: the provided network does not match the current range, {}; \
             leave clusterIP out, create a ServiceCIDR for it, or change --service-cidr",
            listed(ranges)
        );
        let is_in_range = ranges.iter().any(|(range, _)| hosts(*range).contains(&address.to_bits()));
        asked.must(is_in_range, why);
        if let Some((range, users)) = self.reserved_range(address).filter(|_| is_in_range) {
            asked.must(false, format_args!("{failure}: {range} is reserved for {users}; choose another address"));
        }
        asked.must(self.is_address_free(address), format_args!("{failure}: provided IP is already allocated"));
    }

    /// Gives the Service an address unless it has asked for one, and guards what made that address available.
    fn assign_cluster_ip(&mut self, spec: &mut Edit, ranges: &[OpenRange]) -> Result<(), AllocationError> {
        if !spec.get("clusterIP").is_set() {
            let advice = "delete a Service, create a ServiceCIDR, or use a larger --service-cidr than";
            let full = || format!("failed to allocate a serviceIP: range is full; {advice} {}", listed(ranges));
            let address = ranges.iter().find_map(|(range, _)| self.pick_address(*range));
            let address = address.ok_or_else(|| AllocationError::Exhausted(full()))?.to_string();
            spec.set("clusterIP", address.as_str()).set("clusterIPs", [address]);
        }
        if let (Ok(address), Some(cluster), Some(guards)) =
            (spec.get("clusterIP").str().parse::<Ipv4Addr>(), self.cluster, &mut self.guards)
        {
            guards.extend(ranges.iter().find(|(range, _)| range.contains(&address)).and_then(|(_, it)| it.clone()));
            // The IPAddress of a deleted Service may be there still, and nobody needs to wait for its removal.
            let key = IPAddress::key(address);
            guards.extend(cluster.get(&key).is_none().then_some(Guard::Absent(key)));
        }
        Ok(())
    }

    fn pick_address(&mut self, range: Ipv4Net) -> Option<Ipv4Addr> {
        // The first address of the cluster's own range is that of the `kubernetes` Service.
        let (mut addresses, of_api) = (hosts(range), hosts(self.service_cidr).start);
        addresses.start = addresses.start.saturating_add((addresses.start == of_api).into());
        let (reserved, mut random) = ((addresses.len() / 16).clamp(16, 256), self.random.clone());
        let is_free =
            |it: u32| it != of_api && self.reserved_range(it.into()).is_none() && self.is_address_free(it.into());
        let picked = pick(addresses, reserved, &mut random, is_free);
        *self.random = random;
        picked.map(Ipv4Addr::from)
    }

    fn check_ports(&self, spec: Cursor, is_new: bool) {
        let mut users = HashMap::new();
        let mut uses = HashSet::new();
        for port in spec.at("ports").items().filter(|port| may_have_node_ports(spec) && port.at("nodePort").is_set()) {
            let (asked, number) = (port.at("nodePort"), port.at("port").int());
            // A new Service may share a node port only within one port number; an updated one, between protocols.
            let is_unshared = match is_new {
                true => *users.entry(asked.int()).or_insert(number) == number,
                false => uses.insert((asked.int(), port.at("protocol").str())),
            };
            self.check_port(asked, is_unshared);
        }
        if has_health_check(spec) {
            let asked = spec.at("healthCheckNodePort");
            self.check_port(asked, !node_ports(spec).contains(&asked.int()));
        }
    }

    fn check_port(&self, asked: Cursor, is_unshared: bool) {
        let (first, last) = (NODE_PORTS.start, NODE_PORTS.end - 1);
        let why = format_args!("provided port is not in the valid range. The range of valid ports is {first}-{last}");
        match u32::try_from(asked.int()).ok().filter(|port| NODE_PORTS.contains(port)) {
            Some(port) => asked.must(is_unshared && is_free(port, self.taken), "provided port is already allocated"),
            None => asked.must(false, why),
        };
    }

    fn assign_ports(&mut self, spec: &mut Edit) -> Result<(), AllocationError> {
        let mut own = node_ports(spec.read());
        own.insert(spec.get("healthCheckNodePort").int());
        let mut next = || {
            let is_free = |port: u32| !own.contains(&port.into()) && is_free(port, self.taken);
            let port = pick(NODE_PORTS, NODE_PORTS.len() / 32, self.random, is_free).map(i64::from);
            own.extend(port);
            port.ok_or_else(|| AllocationError::Exhausted("failed to allocate a nodePort: range is full".into()))
        };
        if is_given_node_ports(spec.read()) {
            // TCP and UDP on one port number share a node port.
            let given = spec.get("ports").items().rev().filter(|port| port.at("nodePort").is_set());
            let mut by_number: HashMap<_, _> =
                given.map(|port| (port.at("port").int(), port.at("nodePort").int())).collect();
            for mut port in spec.each("ports").filter(|port| !port.get("nodePort").is_set()) {
                let number = port.get("port").int();
                let node_port = by_number.get(&number).copied().map_or_else(&mut next, Ok)?;
                by_number.insert(number, node_port);
                port.set("nodePort", node_port);
            }
        }
        if has_health_check(spec.read()) && !spec.get("healthCheckNodePort").is_set() {
            spec.set("healthCheckNodePort", next()?);
        }
        Ok(())
    }
}

/// A range without its network and broadcast addresses.
fn hosts(range: Ipv4Net) -> Range<u32> {
    range.network().to_bits().saturating_add(1)..range.broadcast().to_bits()
}

fn listed(ranges: &[OpenRange]) -> String {
    if ranges.is_empty() {
        return "none, since no ServiceCIDR is ready".into();
    }
    Vec::from_iter(ranges.iter().map(|(range, _)| range.to_string())).join(" or ")
}

fn is_free(port: u32, taken: &dyn Fn(&str) -> bool) -> bool {
    u16::try_from(port).is_ok_and(|port| !taken(&node_port_key(port)))
}

/// A free number, looked for from a random place so that concurrent writes seldom choose the same one. People who pin
/// a number choose a low one, so the lowest `reserved` are handed out last.
fn pick(range: Range<u32>, reserved: usize, random: &mut fastrand::Rng, is_free: impl Fn(u32) -> bool) -> Option<u32> {
    let boundary = range.clone().nth(reserved).unwrap_or(range.start);
    [boundary..range.end, range.start..boundary].into_iter().filter(|band| !band.is_empty()).find_map(|band| {
        let start = random.u32(band.clone());
        (start..band.end).chain(band.start..start).find(|&number| is_free(number))
    })
}
