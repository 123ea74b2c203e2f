//! Endpoints: all of a Service's backends in one object, as groups of addresses that share their ports.
//!
//! No rule looks at the old object. Upstream once refused to let an address change its `nodeName`, and a Service's
//! Endpoints froze whenever a Pod's IP was reused on another node.

use jiff::Timestamp;
use kicksled_model::names::{dns_label, dns_subdomain, qualified_name};
use serde_json::Value;

use super::Strategy;
use super::network::{PROTOCOLS, default_protocols, endpoint_ip, port_number};
use super::table::{Column, abridged};
use crate::cursor::Cursor;

pub(super) static STRATEGY: Strategy = Strategy {
    creates_on_update: true,
    default: |mut endpoints| endpoints.each("subsets").for_each(default_protocols),
    validate,
    columns: &[Column::NAME, Column::new("Endpoints", ready_backends), Column::AGE],
    ..Strategy::NONE
};

fn validate(endpoints: Cursor, _: Option<Cursor>) {
    for subset in endpoints.at("subsets").items() {
        let (ready, not_ready, ports) = (subset.at("addresses"), subset.at("notReadyAddresses"), subset.at("ports"));
        if ready.is_empty() && not_ready.is_empty() {
            subset.missing("must have addresses or notReadyAddresses");
        }
        for address in ready.items().chain(not_ready.items()) {
            address.at("ip").is(endpoint_ip);
            address.at("hostname").is(dns_label);
            address.at("nodeName").is(dns_subdomain);
        }
        for port in ports.items() {
            port.at("name").required_if(ports.len() > 1).is(dns_label);
            port.at("port").with(port_number);
            port.at("protocol").one_of(PROTOCOLS);
            port.at("appProtocol").is(qualified_name);
        }
    }
}

fn ready_backends(endpoints: Cursor, _: Timestamp) -> Value {
    let subsets = endpoints.at("subsets");
    if subsets.is_empty() {
        return "<none>".into();
    }
    let total = subsets.items().map(|subset| subset.at("addresses").len() * subset.at("ports").len().max(1)).sum();
    let backends = subsets.items().flat_map(|subset| {
        let ports = subset.at("ports").items().map(|port| Some(port.at("port").int()));
        let ports = ports.chain(subset.at("ports").is_empty().then_some(None));
        ports.flat_map(move |port| subset.at("addresses").items().map(move |address| backend(address, port)))
    });
    abridged(backends, total).into()
}

fn backend(address: Cursor, port: Option<i64>) -> String {
    match (address.at("ip").str(), port) {
        (ip, None) => ip.to_owned(),
        (ip, Some(port)) if ip.contains(':') => format!("[{ip}]:{port}"),
        (ip, Some(port)) => format!("{ip}:{port}"),
    }
}
