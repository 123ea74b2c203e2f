//! Once writes stop, each ClusterIP has its IPAddress and its ServiceCIDR, each ServiceCIDR is protected, and a deleted
//! one is still in use.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kicksled_model::api::{IPAddress, ServiceCIDR};
use kicksled_store::{Key, Revision};
use serde_json::Value;

use super::{Checked, Convergent};
use crate::checkers::naive::{is_deleted, items, text};
use crate::checkers::reference_log::ReferenceLog;

const FINALIZER: &str = "networking.k8s.io/service-cidr-finalizer";

pub(super) fn check(log: &ReferenceLog) -> Checked {
    let services = log.all("services").map(|(key, service)| (text(&service["spec"]["clusterIP"]), key.name()));
    let wanted = BTreeMap::from_iter(services.filter(|(address, _)| address.parse::<Ipv4Addr>().is_ok()));
    let found = log.all(IPAddress::COLLECTION).map(|(key, it)| (key.name(), text(&it["spec"]["parentRef"]["name"])));
    Convergent.expects(format_args!("the IPAddresses"), &wanted, &found.collect())?;

    for (key, service) in log.all("services") {
        let address = text(&service["spec"]["clusterIP"]);
        let holds = !wanted.contains_key(address) || has_kept_its_range(log, key, address);
        Convergent.requires(holds, format_args!("{address} of {key} is in no ServiceCIDR"))?;
    }
    log.all(ServiceCIDR::COLLECTION).try_for_each(|(key, cidr)| {
        let is_in_use = wanted.keys().any(|address| covers(cidr, address));
        match is_deleted(cidr) {
            true => Convergent.requires(is_in_use, format_args!("{key} is deleted and unused, and still there")),
            false => Convergent.requires(is_protected(cidr), format_args!("{key} is not protected")),
        }
    })
}

/// Only the finalizer keeps a range, as upstream. So a client can take one away from a Service: by deleting it before it
/// has been given the finalizer, or by removing that. Nobody else may.
fn has_kept_its_range(log: &ReferenceLog, service: &Key, address: &str) -> bool {
    let ranges = |revision| {
        let all = log.state(Revision(revision)).iter().filter(|(key, _)| key.collection() == ServiceCIDR::COLLECTION);
        all.map(|(_, version)| log.tree(*version)).filter(|cidr| covers(cidr, address))
    };
    let had_address = |revision: &u64| {
        let version = log.state(Revision(*revision)).get(service);
        version.is_some_and(|version| log.tree(*version)["spec"]["clusterIP"] == address)
    };
    let mut lifetime = (1..=log.head().0).rev().take_while(had_address);
    match lifetime.clone().find(|revision| ranges(*revision).any(is_protected)) {
        Some(last) => log.line(Revision(last + 1)).is_none_or(|next| &*next.record.origin.writer == "client"),
        None => lifetime.any(|revision| ranges(revision).next().is_some()),
    }
}

fn covers(cidr: &Value, address: &str) -> bool {
    let range = text(&cidr["spec"]["cidrs"][0]).parse::<Ipv4Net>().ok();
    range.zip(address.parse::<Ipv4Addr>().ok()).is_some_and(|(range, address)| range.contains(&address))
}

fn is_protected(cidr: &Value) -> bool {
    items(&cidr["metadata"]["finalizers"]).iter().any(|it| it == FINALIZER)
}
