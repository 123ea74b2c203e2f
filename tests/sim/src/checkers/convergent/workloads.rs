//! Once writes stop, each workload has the Pods that it asks for, and each claim has a volume of its own.

use kicksled_store::Key;
use serde_json::Value;

use super::limits::is_over_quota;
use super::{Checked, Convergent, owners};
use crate::checkers::naive::{has_condition, is_deleted, is_finished, text};
use crate::checkers::reference_log::ReferenceLog;
use crate::clients::LIMITED_NAMESPACE;
use crate::world::NODES;

pub(super) fn check(log: &ReferenceLog) -> Checked {
    for (key, set) in live(log, "replicasets.apps").chain(live(log, "replicationcontrollers")) {
        let found = (active_pods(log, set).len() as u64, number(&set["status"]["replicas"]));
        let is_held_back = key.scope() == LIMITED_NAMESPACE && is_over_quota(log, &set["spec"]["template"]);
        let wanted = number(&set["spec"]["replicas"]).min(if is_held_back { found.0 } else { u64::MAX });
        Convergent.expects(format_args!("the Pods of {key}, and its count"), (wanted, wanted), found)?;
    }
    for (key, deployment) in live(log, "deployments.apps").filter(|(_, it)| it["spec"]["paused"] != true) {
        let sets = children(log, "replicasets.apps", deployment);
        let pods: Vec<_> = sets.flat_map(|set| active_pods(log, set)).collect();
        is_rolled_out(log, key, deployment, &pods, number(&deployment["spec"]["replicas"]))?;
    }
    for (key, set) in live(log, "statefulsets.apps") {
        is_rolled_out(log, key, set, &active_pods(log, set), number(&set["spec"]["replicas"]))?;
    }
    for (key, set) in live(log, "daemonsets.apps") {
        is_rolled_out(log, key, set, &active_pods(log, set), NODES.len() as u64)?;
    }
    for (key, job) in live(log, "jobs.batch") {
        let status = &job["status"];
        let is_done =
            has_condition(job, "Complete") && number(&status["succeeded"]) >= number(&job["spec"]["completions"]);
        let is_waiting = number(&status["failed"]) + number(&status["terminating"]) > 0;
        Convergent.requires(is_done || is_waiting, format_args!("{key} has not ended, and waits for nothing"))?;
    }
    for (key, budget) in live(log, "poddisruptionbudgets.policy") {
        let pods =
            log.all("pods").filter(|(it, pod)| it.scope() == key.scope() && pod["metadata"]["labels"]["app"] == "a");
        let healthy = pods.filter(|(_, pod)| has_condition(pod, "Ready") && !is_deleted(pod)).count() as u64;
        let spare = healthy.saturating_sub(number(&budget["spec"]["minAvailable"]));
        let allowed = number(&budget["status"]["disruptionsAllowed"]);
        Convergent.expects(format_args!("what {key} allows"), spare, allowed)?;
    }
    live(log, "persistentvolumeclaims").try_for_each(|(key, claim)| {
        let named = Key::new("persistentvolumes", "", text(&claim["spec"]["volumeName"]));
        let is_held = log.get(&named).is_some_and(|it| it["spec"]["claimRef"]["uid"] == claim["metadata"]["uid"]);
        let wanted = if is_held { "Bound" } else { "Lost" };
        Convergent.expects(format_args!("the phase of {key}"), wanted, text(&claim["status"]["phase"]))
    })
}

/// A workload may be held up by a Pod or a claim that cannot go. A StatefulSet also waits for a Pod that has left it
/// and kept its name or for a claim that has lost its volume, and a DaemonSet for a second after one has finished.
fn is_rolled_out(log: &ReferenceLog, key: &Key, workload: &Value, pods: &[&Value], replicas: u64) -> Checked {
    let all = log.all("pods").chain(log.all("persistentvolumeclaims"));
    let mut related = all.filter(|(other, _)| other.scope() == key.scope() && other.name().contains(key.name()));
    let holds_up = |other: &Value| match key.collection() {
        "statefulsets.apps" => other["metadata"]["labels"]["app"] != "a" || other["status"]["phase"] == "Lost",
        "daemonsets.apps" => other["status"]["phase"] == "Succeeded",
        _ => false,
    };
    if related.any(|(_, other)| is_deleted(other) || holds_up(other)) {
        return Ok(());
    }
    let image = |spec: &Value| spec["containers"][0]["image"].clone();
    let wanted: Vec<_> = (0..replicas).map(|_| (image(&workload["spec"]["template"]["spec"]), true)).collect();
    let found = pods.iter().map(|pod| (image(&pod["spec"]), has_condition(pod, "Ready"))).collect();
    Convergent.expects(format_args!("the Pods of {key}"), wanted, found)
}

fn live<'a>(log: &'a ReferenceLog, collection: &'a str) -> impl Iterator<Item = (&'a Key, &'a Value)> {
    log.all(collection).filter(|(_, object)| !is_deleted(object))
}

fn children<'a>(log: &'a ReferenceLog, collection: &'a str, owner: &'a Value) -> impl Iterator<Item = &'a Value> {
    let is_owner = |reference: &Value| reference["controller"] == true && reference["uid"] == owner["metadata"]["uid"];
    live(log, collection).map(|(_, child)| child).filter(move |child| owners(child).iter().any(is_owner))
}

fn active_pods<'a>(log: &'a ReferenceLog, owner: &'a Value) -> Vec<&'a Value> {
    children(log, "pods", owner).filter(|pod| !is_finished(pod)).collect()
}

fn number(field: &Value) -> u64 {
    field.as_u64().unwrap_or(0)
}
