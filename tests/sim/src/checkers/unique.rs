//! No two Services hold one address or node port, and none stays held without its Service.

use std::collections::{BTreeMap, BTreeSet};

use kicksled_model::{Object, index};
use kicksled_store::Snapshot;
use serde_json::Value;

use super::naive::{items, text};
use super::reference_log::ReferenceLog;
use super::{Checked, Guarantee::Unique};

#[derive(Default)]
pub(crate) struct Checker {
    /// Everything that any Service has ever had.
    ever: BTreeSet<String>,
}

impl Checker {
    pub(crate) fn check(&mut self, reference_log: &ReferenceLog, snapshot: &Snapshot<Object>) -> Checked {
        let (mut holders, mut balancers) = (BTreeMap::new(), BTreeMap::new());
        for (key, service) in reference_log.all("services") {
            for unique_key in unique_keys(service) {
                let other = holders.insert(unique_key.clone(), key).unwrap_or(key);
                Unique.requires(other == key, format_args!("{other} and {key} both have {unique_key}"))?;
            }
            for ip in items(&service["status"]["loadBalancer"]["ingress"]).iter().map(|ingress| text(&ingress["ip"])) {
                let other = balancers.insert(ip, key).unwrap_or(key);
                Unique.requires(other == key, format_args!("{other} and {key} both have the load balancer {ip}"))?;
            }
        }
        self.ever.extend(holders.keys().cloned());
        self.ever.iter().try_for_each(|unique_key| {
            Unique.expects(
                format_args!("the holder of {unique_key}"),
                holders.get(unique_key).copied(),
                snapshot.holder(unique_key),
            )
        })
    }
}

fn unique_keys(service: &Value) -> impl Iterator<Item = String> {
    let spec = &service["spec"];
    let ports = items(&spec["ports"]).iter().map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
    let ports = ports.filter_map(|port| port.as_u64()?.try_into().ok()).map(index::node_port_key);
    ports.chain(text(&spec["clusterIP"]).parse().ok().map(index::cluster_ip_key))
}
