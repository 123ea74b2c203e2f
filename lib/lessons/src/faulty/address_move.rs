//! Validation that forbids an endpoint address to change its node. If a Pod is replaced by one with the same IP on
//! another node between two looks, every write that the controller makes from then on is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kicksled_apiserver::registry::Action;
use kicksled_controllers::Controller;
use kicksled_model::api::Endpoints;
use serde::Deserialize;

use super::{Components, spoil_endpoints};

pub const ADDRESS_MOVE: Components = Components { controller, ..Components::REAL };

fn controller(real: Arc<dyn Controller>) -> Arc<dyn Controller> {
    spoil_endpoints(real, |cluster, _, mut plan| {
        plan.writes.retain(|write| match (&write.action, cluster.get(&write.key)) {
            (Action::Replace(new), Some(old)) => {
                Endpoints::deserialize(new).is_ok_and(|new| is_valid(old.value.view(), new))
            }
            _ => true,
        });
        plan
    })
}

/// The bug.
fn is_valid(old: Endpoints, new: Endpoints) -> bool {
    let was = nodes_by_ip(old);
    nodes_by_ip(new).iter().all(|(ip, nodes)| was.get(ip).is_none_or(|before| !before.is_disjoint(nodes)))
}

fn nodes_by_ip(endpoints: Endpoints) -> BTreeMap<String, BTreeSet<Option<String>>> {
    let mut nodes: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for address in endpoints.subsets.into_iter().flat_map(|it| [it.addresses, it.not_ready_addresses]).flatten() {
        nodes.entry(address.ip).or_default().insert(address.node_name);
    }
    nodes
}
