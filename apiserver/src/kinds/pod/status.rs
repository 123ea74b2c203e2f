//! A Pod's status: how it starts, and what a node may then report.

use std::collections::HashSet;

use kicksled_model::Quantity;
use kicksled_model::names::{dns_subdomain, qualified_name};
use serde_json::{Value, json};

use super::{containers, is_sidecar};
use crate::cursor::{Cursor, Edit};
use crate::kinds::network::{ip, one_of_each_family};

/// Clients that know only `podIP` change only that, so it wins over `podIPs`.
pub(super) fn default(mut status: Edit) {
    let (one, first) = (Value::from(status.get("podIP")), status.get("podIPs").value()[0]["ip"].clone());
    if one.is_null() {
        status.set("podIP", first);
    } else if one != first {
        status.set("podIPs", json!([{"ip": one}]));
    }
}

pub(super) fn start(pod: &mut Edit) {
    let mut status = json!({"phase": "Pending", "qosClass": qos_class(pod.get("spec"))});
    if pod.get("spec").at("schedulingGates").is_set() {
        status["conditions"] = json!([{
            "type": "PodScheduled",
            "status": "False",
            "reason": "SchedulingGated",
            "message": "The Pod waits for its scheduling gates to be removed",
            "lastTransitionTime": pod.get("metadata").at("creationTimestamp").value(),
        }]);
    }
    pod.set("status", status);
}

/// Guaranteed if all CPU and memory that the Pod may use is set aside for it, and BestEffort if it speaks of neither.
pub(super) fn qos_class(spec: Cursor) -> &'static str {
    fn amounts(resources: Cursor) -> [[Option<Quantity>; 2]; 2] {
        let amount = |list, name| resources.at(list).at(name).quantity().filter(|amount| !amount.is_zero());
        ["cpu", "memory"].map(|name| [amount("requests", name), amount("limits", name)])
    }
    let all: Vec<_> = match spec.at("resources").if_set() {
        Some(shared) => amounts(shared).into(),
        None => containers(spec).flat_map(|container| amounts(container.at("resources"))).collect(),
    };
    if all.iter().flatten().all(Option::is_none) {
        "BestEffort"
    } else if all.iter().all(|[request, limit]| limit.is_some() && request == limit) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

/// A client that knows nothing of a field would otherwise erase it.
pub(super) fn prepare(mut pod: Edit, old: Cursor) {
    pod.at("metadata").copy("ownerReferences", old.at("metadata"));
    for field in ["qosClass", "observedGeneration"] {
        pod.make("status").default(field, old.at("status").at(field));
    }
}

pub(super) fn validate(pod: Cursor, old: Cursor) {
    let (status, old) = (pod.at("status"), old.at("status"));
    status.at("qosClass").immutable(old.at("qosClass"));
    status.at("nominatedNodeName").is(dns_subdomain);
    status.at("observedGeneration").at_least(0);
    for condition in status.at("conditions").items() {
        condition.at("type").is(qualified_name);
        condition.at("observedGeneration").at_least(0);
    }
    addresses(status.at("podIPs"));
    addresses(status.at("hostIPs"));
    if let Some(first) = status.at("hostIPs").items().next() {
        first.at("ip").must(first.at("ip").equals(status.at("hostIP")), "must be equal to hostIP");
    }
    for list in ["containerStatuses", "initContainerStatuses"] {
        what_ended_stays_ended(status.at(list), old.at(list), pod.at("spec"));
    }
}

fn addresses(addresses: Cursor) {
    for address in addresses.items() {
        address.part_is(address.at("ip").str(), ip);
    }
    let is_dual_stack = one_of_each_family(addresses.items().map(|address| address.at("ip").str()));
    addresses.must(is_dual_stack, "may hold at most one address of each IP family");
}

fn what_ended_stays_ended(statuses: Cursor, old: Cursor, spec: Cursor) {
    let sidecars = spec.at("initContainers").items().filter(|container| is_sidecar(*container));
    let sidecars: HashSet<_> = sidecars.map(|container| container.at("name").str()).collect();
    let is_final = |end: Cursor| match spec.at("restartPolicy").str() {
        "Never" => true,
        "OnFailure" => end.at("exitCode").int() == 0,
        _ => false,
    };
    let ended = old.items().filter(|status| status.at("state").at("terminated").if_set().is_some_and(is_final));
    let ended: HashSet<_> =
        ended.map(|status| status.at("name").str()).filter(|name| !sidecars.contains(name)).collect();
    for status in statuses.items().filter(|status| ended.contains(status.at("name").str())) {
        let state = status.at("state");
        state.only_if(state.at("terminated").is_set(), "the Pod's restartPolicy does not let this container run again");
    }
}
