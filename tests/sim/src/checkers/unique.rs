//! No two Services hold one address or node port, and none stays held without its Service.

use std::collections::{BTreeMap, BTreeSet};

use kicksled_model::{Object, index};
use kicksled_store::Snapshot;
use serde_json::Value;

use super::ledger::Ledger;
use super::naive::{items, text};
use super::{Checked, Guarantee::Unique};

#[derive(Default)]
pub(crate) struct Checker {
    /// Everything that any Service has ever had.
    ever: BTreeSet<String>,
}

impl Checker {
    pub(crate) fn check(&mut self, ledger: &Ledger, snapshot: &Snapshot<Object>) -> Checked {
        let (mut holders, mut balancers) = (BTreeMap::new(), BTreeMap::new());
        for (key, service) in ledger.all("services") {
            for claim in claims(service) {
                let other = holders.insert(claim.clone(), key).unwrap_or(key);
                Unique.requires(other == key, format_args!("{other} and {key} both have {claim}"))?;
            }
            for ip in items(&service["status"]["loadBalancer"]["ingress"]).iter().map(|ingress| text(&ingress["ip"])) {
                let other = balancers.insert(ip, key).unwrap_or(key);
                Unique.requires(other == key, format_args!("{other} and {key} both have the load balancer {ip}"))?;
            }
        }
        self.ever.extend(holders.keys().cloned());
        self.ever.iter().try_for_each(|claim| {
            Unique.expects(format_args!("the holder of {claim}"), holders.get(claim).copied(), snapshot.holder(claim))
        })
    }
}

fn claims(service: &Value) -> impl Iterator<Item = String> {
    let spec = &service["spec"];
    let ports = items(&spec["ports"]).iter().map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
    let ports = ports.filter_map(|port| port.as_u64()?.try_into().ok()).map(index::node_port_key);
    ports.chain(text(&spec["clusterIP"]).parse().ok().map(index::cluster_ip_key))
}
