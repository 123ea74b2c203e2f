//! Once writes stop, each ClusterIP has its IPAddress and lies in a ServiceCIDR, and a deleted ServiceCIDR is still in use.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kicksled_model::api::{IPAddress, ServiceCIDR};
use serde_json::Value;

use super::{Checked, Convergent};
use crate::checkers::naive::{is_deleted, text};
use crate::checkers::reference_log::ReferenceLog;

pub(super) fn check(log: &ReferenceLog) -> Checked {
    let services = log.all("services").map(|(key, service)| (text(&service["spec"]["clusterIP"]), key.name()));
    let wanted = BTreeMap::from_iter(services.filter(|(address, _)| address.parse::<Ipv4Addr>().is_ok()));
    let found = log.all(IPAddress::COLLECTION).map(|(key, it)| (key.name(), text(&it["spec"]["parentRef"]["name"])));
    Convergent.expects(format_args!("the IPAddresses"), &wanted, &found.collect())?;

    let covers = |cidr: &Value, address: &str| {
        let range = text(&cidr["spec"]["cidrs"][0]).parse::<Ipv4Net>().ok();
        range.zip(address.parse::<Ipv4Addr>().ok()).is_some_and(|(range, address)| range.contains(&address))
    };
    for (address, service) in &wanted {
        let is_covered = log.all(ServiceCIDR::COLLECTION).any(|(_, cidr)| covers(cidr, address));
        Convergent.requires(is_covered, format_args!("{address} of {service} is in no ServiceCIDR"))?;
    }
    log.all(ServiceCIDR::COLLECTION).filter(|(_, cidr)| is_deleted(cidr)).try_for_each(|(key, cidr)| {
        let is_in_use = wanted.keys().any(|address| covers(cidr, address));
        Convergent.requires(is_in_use, format_args!("{key} is deleted and unused, and still there"))
    })
}
