//! The kinds that make Pods, and those that watch over them.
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

use super::Rules;

pub(super) fn rules(group: &str, version: &str, plural: &str) -> Option<&'static Rules> {
    Some(match (group, plural) {
        ("", "replicationcontrollers") => &replica_set::CONTROLLER_RULES,
        ("apps", "controllerrevisions") => &controller_revision::RULES,
        ("apps", "daemonsets") => &daemon_set::RULES,
        ("apps", "deployments") => &deployment::RULES,
        ("apps", "replicasets") => &replica_set::RULES,
        ("apps", "statefulsets") => &stateful_set::RULES,
        ("autoscaling", "horizontalpodautoscalers") if version == "v1" => &autoscaler::v1::RULES,
        ("autoscaling", "horizontalpodautoscalers") => &autoscaler::RULES,
        ("batch", "cronjobs") => &cron_job::RULES,
        ("batch", "jobs") => &job::RULES,
        ("policy", "poddisruptionbudgets") => &disruption_budget::RULES,
        _ => return None,
    })
}
