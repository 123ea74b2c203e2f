//! What a Pod counts for in a quota.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use kicksled_model::api::{Affinity, Container, ContainerStatus, Pod};

use super::Usage;
use crate::admission::is_extended;
use crate::admission::resource_list::{LIMITS, REQUESTS, ResourceList, Side, add, of_pod, raise, whole};

/// If a quota limits one of these names, each container must give that resource. Other resources need not be given.
const REQUIRED: [(&str, Side, &str); 6] = [
    ("cpu", REQUESTS, "cpu"),
    ("memory", REQUESTS, "memory"),
    ("requests.cpu", REQUESTS, "cpu"),
    ("requests.memory", REQUESTS, "memory"),
    ("limits.cpu", LIMITS, "cpu"),
    ("limits.memory", LIMITS, "memory"),
];

pub(super) fn usage(pod: &Pod) -> Usage {
    let grace = pod.metadata.deletion_grace_period_seconds.map(SignedDuration::from_secs);
    Usage {
        amounts: if pod.is_finished() { ResourceList::new() } else { amounts(pod) },
        ends_at: pod.metadata.deletion_timestamp.zip(grace).and_then(|(time, grace)| time.checked_add(grace).ok()),
        scopes: scopes(pod),
        unspecified: unspecified(pod),
    }
}

fn amounts(pod: &Pod) -> ResourceList {
    let mut requests = held(pod, REQUESTS, |status| Some(&status.allocated_resources));
    add(&mut requests, &pod.spec.overhead);
    // Overhead raises a limit, and does not make one.
    let (mut limits, mut overhead) = (held(pod, LIMITS, |_| None), pod.spec.overhead.clone());
    overhead.retain(|name, _| limits.get(name).is_some_and(|limit| !limit.is_zero()));
    add(&mut limits, &overhead);

    let is_standard = |name: &str| matches!(name, "cpu" | "memory" | "ephemeral-storage");
    let mut amounts = ResourceList::from([(Pod::COLLECTION.to_owned(), whole(1_u8))]);
    for (name, amount) in requests {
        let has_bare_name = is_standard(&name) || name.starts_with("hugepages-");
        amounts.extend((has_bare_name || is_extended(&name)).then(|| (format!("requests.{name}"), amount.clone())));
        amounts.extend(has_bare_name.then_some((name, amount)));
    }
    let limits = limits.into_iter().filter(|(name, _)| is_standard(name));
    amounts.extend(limits.map(|(name, amount)| (format!("limits.{name}"), amount)));
    amounts
}

/// During a resize a container counts for the larger of its old and new amounts, unless the new ones can never fit.
fn held(pod: &Pod, side: Side, allocated: fn(&ContainerStatus) -> Option<&ResourceList>) -> ResourceList {
    let statuses = pod.status.container_statuses.iter().chain(&pod.status.init_container_statuses);
    let statuses = BTreeMap::from_iter(statuses.filter_map(|it| Some((&it.name, (it, it.resources.as_ref()?)))));
    let is_infeasible = pod.status.conditions.get("PodResizePending").is_some_and(|it| it.reason == "Infeasible");
    of_pod(pod, side, |container| {
        let Some((status, actual)) = statuses.get(&container.name) else { return side(&container.resources).clone() };
        let (mut amounts, wanted) = (side(actual).clone(), (!is_infeasible).then(|| side(&container.resources)));
        allocated(status).into_iter().chain(wanted).for_each(|other| raise(&mut amounts, other));
        amounts
    })
}

fn unspecified(pod: &Pod) -> BTreeMap<&'static str, Vec<String>> {
    if pod.spec.resources.as_ref().is_some_and(|own| !own.requests.is_empty() || !own.limits.is_empty()) {
        return BTreeMap::new();
    }
    let mut containers: Vec<&Container> = pod.spec.containers.iter().chain(&pod.spec.init_containers).collect();
    containers.sort_by_key(|container| &container.name);
    let silent = REQUIRED.into_iter().map(|(name, side, resource)| {
        let silent = containers.iter().filter(|container| !side(&container.resources).contains_key(resource));
        (name, Vec::from_iter(silent.map(|container| container.name.clone())))
    });
    silent.filter(|(_, containers)| !containers.is_empty()).collect()
}

fn scopes(pod: &Pod) -> Vec<(&'static str, Vec<String>)> {
    let (is_terminating, class) = (pod.spec.active_deadline_seconds.is_some(), &pod.spec.priority_class_name);
    let is_best_effort = pod.status.qos_class == "BestEffort";
    let flag = |is_set: bool| Vec::from_iter(is_set.then(String::new));
    vec![
        ("Terminating", flag(is_terminating)),
        ("NotTerminating", flag(!is_terminating)),
        ("BestEffort", flag(is_best_effort)),
        ("NotBestEffort", flag(!is_best_effort)),
        ("CrossNamespacePodAffinity", flag(crosses_namespaces(&pod.spec.affinity))),
        ("PriorityClass", Vec::from_iter((!class.is_empty()).then(|| class.clone()))),
    ]
}

fn crosses_namespaces(Affinity { pod_affinity, pod_anti_affinity, .. }: &Affinity) -> bool {
    let with = pod_affinity.iter().map(|it| {
        (
            &it.required_during_scheduling_ignored_during_execution,
            &it.preferred_during_scheduling_ignored_during_execution,
        )
    });
    let against = pod_anti_affinity.iter().map(|it| {
        (
            &it.required_during_scheduling_ignored_during_execution,
            &it.preferred_during_scheduling_ignored_during_execution,
        )
    });
    with.chain(against)
        .flat_map(|(required, preferred)| required.iter().chain(preferred.iter().map(|it| &it.pod_affinity_term)))
        .any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
}
