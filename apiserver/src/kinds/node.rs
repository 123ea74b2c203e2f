//! Node: a machine that Pods may be bound to. It registers itself, so a create keeps its status.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use kicksled_model::names::{label_value, qualified_name};
use serde_json::Value;

use super::network::{cidr, one_of_each_family};
use super::table::{joined, or};
use super::{Column, Selectable, Strategy, resources};
use crate::cursor::{Cursor, Edit};

pub(super) const TAINT_EFFECTS: &[&str] = &["NoSchedule", "PreferNoSchedule", "NoExecute"];

pub(super) static STRATEGY: Strategy = Strategy {
    creates_with_status: true,
    default,
    prepare,
    prepare_status: |mut node, _| _ = node.at("status").remove("config"),
    validate,
    validate_status,
    selectable: &[Selectable { name: "spec.unschedulable", path: &["spec", "unschedulable"], absent: "false" }],
    columns: &[
        Column::NAME,
        Column::new("Status", status),
        Column::new("Roles", roles),
        Column::AGE,
        Column::new("Version", |node, _| info(node, "kubeletVersion", "")),
        Column::new("Internal-IP", |node, _| address(node, "InternalIP")).wide(),
        Column::new("External-IP", |node, _| address(node, "ExternalIP")).wide(),
        Column::new("OS-Image", |node, _| info(node, "osImage", "<unknown>")).wide(),
        Column::new("Kernel-Version", |node, _| info(node, "kernelVersion", "<unknown>")).wide(),
        Column::new("Container-Runtime", |node, _| info(node, "containerRuntimeVersion", "<unknown>")).wide(),
    ],
    ..Strategy::NONE
};

fn default(mut node: Edit) {
    // Clients that know only the singular field change only that, so it wins.
    let mut spec = node.at("spec");
    let (one, first) = (spec.get("podCIDR").value().clone(), spec.get("podCIDRs").value()[0].clone());
    if one.is_null() {
        spec.set("podCIDR", first);
    } else if one != first {
        spec.set("podCIDRs", [one]);
    }

    let mut status = node.at("status");
    let capacity = Value::from(status.get("capacity"));
    status.default("allocatable", capacity);
    resources::round_up(status.at("capacity"));
    resources::round_up(status.at("allocatable"));
}

/// Kubelets are no longer configured through their Node.
fn prepare(mut node: Edit, _: Option<Cursor>) {
    node.at("spec").remove("configSource");
    node.at("status").remove("config");
}

fn validate(node: Cursor, old: Option<Cursor>) {
    let spec = node.at("spec");
    let mut taints = HashSet::new();
    for taint in spec.at("taints").items() {
        taint.at("key").is(qualified_name);
        taint.at("value").is(label_value);
        taint.at("effect").required().one_of(TAINT_EFFECTS);
        let identity = (taint.at("key").str(), taint.at("effect").str());
        taint.unique(taints.insert(identity), "another taint has this key and effect");
    }
    let ranges = spec.at("podCIDRs");
    ranges.each_is(cidr).must(one_of_each_family(ranges.strs()), "may hold at most one range of each IP family");
    amounts(node.at("status"));

    let Some(old) = old.map(|old| old.at("spec")) else { return };
    for field in ["podCIDRs", "providerID"].into_iter().filter(|field| old.at(field).is_set()) {
        spec.at(field).unchanged(old.at(field), "field is immutable once set");
    }
    spec.at("externalID").unchanged(old.at("externalID"), "field is immutable");
}

fn validate_status(node: Cursor, _: Cursor) {
    amounts(node.at("status"));
    let mut seen = HashSet::new();
    for address in node.at("status").at("addresses").items() {
        let identity = (address.at("type").str(), address.at("address").str());
        address.unique(seen.insert(identity), "this address is listed already");
    }
}

fn amounts(status: Cursor) {
    status.at("capacity").with(resources::amounts);
    status.at("allocatable").with(resources::amounts);
}

fn status(node: Cursor, _: Timestamp) -> Value {
    let readiness = match node.at("status").at("conditions").find("type", "Ready") {
        Some(ready) if ready.at("status").str() == "True" => "Ready",
        Some(_) => "NotReady",
        None => "Unknown",
    };
    let cordon = if node.at("spec").at("unschedulable").is_true() { ",SchedulingDisabled" } else { "" };
    format!("{readiness}{cordon}").into()
}

fn roles(node: Cursor, _: Timestamp) -> Value {
    let labels = node.at("metadata").at("labels");
    let named = labels.entries().filter_map(|(key, _)| key.strip_prefix("node-role.kubernetes.io/"));
    let roles: BTreeSet<_> = named.chain([labels.at("kubernetes.io/role").str()]).collect();
    or(joined(roles.into_iter().filter(|role| !role.is_empty())), "<none>")
}

fn address(node: Cursor, kind: &str) -> Value {
    node.at("status").at("addresses").find("type", kind).map_or("<none>", |found| found.at("address").str()).into()
}

fn info(node: Cursor, field: &'static str, placeholder: &str) -> Value {
    or(node.at("status").at("nodeInfo").at(field).str(), placeholder)
}
