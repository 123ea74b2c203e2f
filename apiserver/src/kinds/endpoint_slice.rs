//! EndpointSlice: some of a Service's backends, all of one address type and with the same ports.

use std::collections::HashSet;

use jiff::Timestamp;
use kicksled_model::names::{dns_label, dns_subdomain, label_value, qualified_name};
use serde_json::Value;

use super::Strategy;
use super::network::{PROTOCOLS, endpoint_ip, family};
use super::table::{Column, abridged, or};
use crate::cursor::{Cursor, Edit};

pub(super) static STRATEGY: Strategy = Strategy {
    generation: Some(generation),
    default,
    prepare,
    validate,
    columns: &[
        Column::NAME,
        Column::new("AddressType", |slice, _| slice.at("addressType").str().into()),
        Column::new("Ports", first_ports),
        Column::new("Endpoints", first_addresses),
        Column::AGE,
    ],
    ..Strategy::NONE
};

/// Labels count, because one of them says which Service the slice belongs to.
fn generation(new: &Value, old: &Value) -> bool {
    ["/endpoints", "/ports", "/metadata/labels"].iter().any(|field| new.pointer(field) != old.pointer(field))
}

fn default(mut slice: Edit) {
    for mut port in slice.each("ports") {
        port.default("name", "").default("protocol", "TCP");
    }
}

fn prepare(mut slice: Edit, _: Option<Cursor>) {
    for mut endpoint in slice.each("endpoints") {
        endpoint.remove("deprecatedTopology");
    }
    // Upstream's storage cannot tell an empty list from none, and gives back null.
    for list in ["endpoints", "ports"] {
        if slice.get(list).is_empty() {
            slice.remove(list);
        }
    }
}

fn validate(slice: Cursor, old: Option<Cursor>) {
    let address_type = slice.at("addressType");
    address_type.required().one_of(&["FQDN", "IPv4", "IPv6"]);
    if let Some(old) = old {
        address_type.immutable(old.at("addressType"));
    }
    for endpoint in slice.at("endpoints").max_items(1000).items() {
        endpoint.at("addresses").required().max_items(100).with(|list| addresses(list, address_type.str()));
        endpoint.at("hostname").is(dns_label);
        endpoint.at("nodeName").is(dns_subdomain);
        endpoint.at("hints").with(hints);
    }
    let mut names = HashSet::new();
    for port in slice.at("ports").max_items(20_000).items() {
        port.at("name").distinct(&mut names).unless_empty().is(dns_label);
        port.at("protocol").one_of(PROTOCOLS);
        port.at("appProtocol").is(qualified_name);
    }
}

fn addresses(addresses: Cursor, address_type: &str) {
    match address_type {
        "IPv4" | "IPv6" => {
            let are_of_type = addresses.strs().filter_map(family).all(|family| family == address_type);
            addresses.each_is(endpoint_ip).must(are_of_type, format_args!("must be {address_type} addresses"));
        }
        "FQDN" => addresses.items().for_each(|name| _ = name.required().is(fully_qualified)),
        _ => {}
    }
}

fn fully_qualified(name: &str) -> Result<(), &'static str> {
    let name = name.strip_suffix('.').unwrap_or(name);
    dns_subdomain(name)?;
    name.split('.').try_for_each(dns_label)?;
    if name.contains('.') { Ok(()) } else { Err("must have at least two parts, as example.com does") }
}

fn hints(hints: Cursor) {
    let (mut zones, mut nodes) = (HashSet::new(), HashSet::new());
    for zone in hints.at("forZones").max_items(8).items() {
        zone.at("name").is(label_value).distinct(&mut zones);
    }
    for node in hints.at("forNodes").max_items(8).items() {
        node.at("name").is(dns_subdomain).distinct(&mut nodes);
    }
}

fn first_ports(slice: Cursor, _: Timestamp) -> Value {
    let shown =
        |port: Cursor| port.at("port").if_set().map_or(port.at("name").str().into(), |port| port.int().to_string());
    or(abridged(slice.at("ports").items().map(shown), slice.at("ports").len()), "<unset>")
}

fn first_addresses(slice: Cursor, _: Timestamp) -> Value {
    let addresses = slice.at("endpoints").items().flat_map(|endpoint| endpoint.at("addresses").strs());
    or(abridged(addresses.clone(), addresses.count()), "<unset>")
}
