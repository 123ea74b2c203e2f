//! NetworkPolicy: whom some Pods may talk to, and on which ports.

use ipnet::IpNet;

use super::network::{PROTOCOLS, cidr, default_protocols, port_number, port_number_or_name};
use super::table::selector;
use super::{Column, Strategy, labels, spec_changed};
use crate::cursor::{Cursor, Edit};

/// Each list of rules, and what it calls the other end.
const DIRECTIONS: [(&str, &str); 2] = [("ingress", "from"), ("egress", "to")];

pub(super) static STRATEGY: Strategy = Strategy {
    generation: Some(spec_changed),
    default,
    validate,
    columns: &[
        Column::NAME,
        Column::new("Pod-Selector", |policy, _| selector(policy.at("spec").at("podSelector"))),
        Column::AGE,
    ],
    ..Strategy::NONE
};

fn default(mut policy: Edit) {
    let mut spec = policy.at("spec");
    for (direction, _) in DIRECTIONS {
        spec.each(direction).for_each(default_protocols);
    }
    let types: &[&str] = if spec.get("egress").is_set() { &["Ingress", "Egress"] } else { &["Ingress"] };
    spec.default("policyTypes", types);
}

fn validate(policy: Cursor, _: Option<Cursor>) {
    let spec = policy.at("spec");
    spec.at("podSelector").with(labels::selector);
    for (direction, peers) in DIRECTIONS {
        for rule in spec.at(direction).items() {
            rule.at("ports").each(ports);
            rule.at(peers).each(peer);
        }
    }
    match spec.at("policyTypes") {
        types if types.len() > 2 => types.invalid("may have at most two items"),
        types => _ = types.each(|kind| _ = kind.one_of(&["Ingress", "Egress"])),
    }
}

/// One port, or a range of them.
fn ports(ports: Cursor) {
    ports.at("protocol").one_of(PROTOCOLS);
    let (first, last) = (ports.at("port").with(port_number_or_name), ports.at("endPort"));
    if first.value().is_number() {
        last.at_least(first.int()).with(port_number);
    } else {
        last.must(false, "needs a port that is a number");
    }
}

fn peer(peer: Cursor) {
    peer.at("podSelector").with(labels::selector);
    peer.at("namespaceSelector").with(labels::selector);
    if peer.at("ipBlock").with(block).is_set() {
        peer.only_if(peer.len() == 1, "may not have a selector as well as an ipBlock");
    } else if peer.is_empty() {
        peer.missing("needs a podSelector, a namespaceSelector or an ipBlock");
    }
}

fn block(block: Cursor) {
    let Ok(whole) = block.at("cidr").required().is(cidr).str().parse::<IpNet>() else { return };
    for exception in block.at("except").items() {
        let is_inside = |part: IpNet| whole.contains(&part) && part.prefix_len() > whole.prefix_len();
        exception.is(cidr).must(exception.str().parse().ok().is_none_or(is_inside), "must be a smaller part of cidr");
    }
}
