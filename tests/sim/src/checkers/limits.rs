//! Bounded, for the real cluster: no create passes a quota, and the scheduler overcommits no node.
//!
//! A user may lower a quota or a node's capacity below what is in use. So each write that adds to the usage is checked
//! against the limit of its own revision.

use kicksled_store::{Key, Revision};
use serde_json::Value;

use super::naive::{is_deleted, is_finished, text};
use super::reference_log::ReferenceLog;
use super::{Checked, Guarantee::Bounded};
use crate::clients::{GPU, LIMITED_NAMESPACE, QUOTAS};

/// Checks the newest change.
pub(crate) fn check(log: &ReferenceLog) -> Checked {
    let Some(record) = log.line(log.head()).map(|line| &line.record) else { return Ok(()) };
    let key = &record.key;
    let Some(object) = log.get(key).filter(|_| key.scope() == LIMITED_NAMESPACE) else { return Ok(()) };
    let Some(before) = log.state(Revision(log.head().0 - 1)).get(key).map(|version| log.tree(*version)) else {
        return quotas_hold(log, key);
    };
    let node = text(&object["spec"]["nodeName"]);
    if node == text(&before["spec"]["nodeName"]) {
        return Ok(());
    }
    let (used, allocatable) = (gpus(pods_on(log, node)), gpus_of_node(log, node));
    Bounded.requires(used <= allocatable, format_args!("{key} overcommits {node}: {used} GPUs of {allocatable}"))
}

fn quotas_hold(log: &ReferenceLog, created: &Key) -> Checked {
    for (key, quota) in log.all(QUOTAS) {
        for (resource, hard) in quota["status"]["hard"].as_object().into_iter().flatten() {
            let (collection, [used, _]) = usage(log, resource);
            let holds = collection != created.collection() || used <= amount(hard);
            Bounded.requires(holds, format_args!("{created} passes {key}: {used} {resource} of {hard}"))?;
        }
    }
    Ok(())
}

/// The collection that a quota's resource counts, and the least and the most that is in use. They differ by the Pods that
/// have been deleted, which count until their grace period is over.
pub(crate) fn usage(log: &ReferenceLog, resource: &str) -> (&'static str, [u64; 2]) {
    let collection = if resource == "services" { "services" } else { "pods" };
    let all = || log.all(collection).filter(|(key, _)| key.scope() == LIMITED_NAMESPACE).map(|(_, object)| object);
    let unfinished = || all().filter(|pod| !is_finished(pod));
    match resource.ends_with(GPU) {
        true => (collection, [gpus(unfinished().filter(|pod| !is_deleted(pod))), gpus(unfinished())]),
        false => (collection, [all().count() as u64; 2]),
    }
}

pub(crate) fn pods_on<'a>(log: &'a ReferenceLog, node: &'a str) -> impl Iterator<Item = &'a Value> {
    log.all("pods").map(|(_, pod)| pod).filter(move |pod| pod["spec"]["nodeName"] == node && !is_finished(pod))
}

pub(crate) fn gpus<'a>(pods: impl IntoIterator<Item = &'a Value>) -> u64 {
    pods.into_iter().map(|pod| amount(&pod["spec"]["containers"][0]["resources"]["limits"][GPU])).sum()
}

pub(crate) fn gpus_of_node(log: &ReferenceLog, name: &str) -> u64 {
    log.get(&Key::new("nodes", "", name)).map_or(0, |node| amount(&node["status"]["allocatable"][GPU]))
}

pub(crate) fn amount(quantity: &Value) -> u64 {
    text(quantity).parse().unwrap_or(0)
}
