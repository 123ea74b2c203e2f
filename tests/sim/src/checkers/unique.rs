//! No two Services hold one address or node port, and none stays held without its Service.

use std::collections::{BTreeMap, BTreeSet};

use kicksled_model::{Object, index};
use kicksled_store::Snapshot;
use serde_json::Value;

use super::naive::{items, load_balancers, text};
use super::reference_log::ReferenceLog;
use super::{Checked, Guarantee::Unique};

#[derive(Default)]
pub(crate) struct Checker {
    /// Everything that any Service has ever had.
    ever: BTreeSet<String>,
}

impl Checker {
    pub(crate) fn check(&mut self, log: &ReferenceLog, snapshot: &Snapshot<Object>) -> Checked {
        let (mut holders, mut balancers) = (BTreeMap::new(), BTreeMap::new());
        for (key, service) in log.all("services") {
            for unique_key in unique_keys(service) {
                let other = holders.insert(unique_key.clone(), key).unwrap_or(key);
                Unique.requires(other == key, format_args!("{other} and {key} both have {unique_key}"))?;
            }
            for ip in load_balancers(service) {
                let other = balancers.insert(ip, key).unwrap_or(key);
                Unique.requires(other == key, format_args!("{other} and {key} both have the load balancer {ip}"))?;
            }
        }
        self.ever.extend(holders.keys().cloned());
        self.ever.iter().try_for_each(|it| {
            Unique.expects(format_args!("the holder of {it}"), holders.get(it).copied(), snapshot.holder(it))
        })
    }
}

fn unique_keys(service: &Value) -> impl Iterator<Item = String> {
    let spec = &service["spec"];
    let ports = items(&spec["ports"]).iter().map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
    let ports = ports.filter_map(|port| port.as_u64()?.try_into().ok()).map(index::node_port_key);
    ports.chain(text(&spec["clusterIP"]).parse().ok().map(index::cluster_ip_key))
}
