//! The kinds that make Pods, and those that scale or protect them.
//!
//! Each workload is a Pod template, a selector that finds the Pods made from it, and a policy for how many to run and
//! how to replace them. The first two are checked alike everywhere, in [`template`]. A kind's module has the policy.

mod autoscaler;
mod columns;
mod controller_revision;
mod counts;
mod cron_job;
mod daemon_set;
mod deployment;
mod disruption_budget;
mod job;
mod replica_set;
mod stateful_set;
mod template;

use super::Strategy;

pub(super) fn strategy(group: &str, version: &str, plural: &str) -> Option<&'static Strategy> {
    Some(match (group, plural) {
        ("", "replicationcontrollers") => &replica_set::CONTROLLER_STRATEGY,
        ("apps", "controllerrevisions") => &controller_revision::STRATEGY,
        ("apps", "daemonsets") => &daemon_set::STRATEGY,
        ("apps", "deployments") => &deployment::STRATEGY,
        ("apps", "replicasets") => &replica_set::STRATEGY,
        ("apps", "statefulsets") => &stateful_set::STRATEGY,
        ("autoscaling", "horizontalpodautoscalers") if version == "v1" => &autoscaler::v1::STRATEGY,
        ("autoscaling", "horizontalpodautoscalers") => &autoscaler::STRATEGY,
        ("batch", "cronjobs") => &cron_job::STRATEGY,
        ("batch", "jobs") => &job::STRATEGY,
        ("policy", "poddisruptionbudgets") => &disruption_budget::STRATEGY,
        _ => return None,
    })
}
