//! Once writes stop, each workload has the Pods that it asks for, and each claim has a volume of its own.

use kicksled_store::Key;
use serde_json::Value;

use super::{Checked, Convergent, owners};
use crate::checkers::naive::{is_deleted, is_finished, is_ready, items, text};
use crate::checkers::reference_log::ReferenceLog;
use crate::world::NODES;

pub(super) fn check(reference_log: &ReferenceLog) -> Checked {
    for (key, set) in live(reference_log, "replicasets.apps").chain(live(reference_log, "replicationcontrollers")) {
        let found = (active_pods(reference_log, set).len() as u64, number(&set["status"]["replicas"]));
        let wanted = number(&set["spec"]["replicas"]);
        Convergent.expects(format_args!("the Pods of {key}, and its count"), (wanted, wanted), found)?;
    }
    for (key, deployment) in live(reference_log, "deployments.apps").filter(|(_, it)| it["spec"]["paused"] != true) {
        let sets = children(reference_log, "replicasets.apps", deployment);
        let pods: Vec<_> = sets.flat_map(|set| active_pods(reference_log, set)).collect();
        is_rolled_out(reference_log, key, deployment, &pods, number(&deployment["spec"]["replicas"]))?;
    }
    for (key, set) in live(reference_log, "statefulsets.apps") {
        is_rolled_out(reference_log, key, set, &active_pods(reference_log, set), number(&set["spec"]["replicas"]))?;
    }
    for (key, set) in live(reference_log, "daemonsets.apps") {
        is_rolled_out(reference_log, key, set, &active_pods(reference_log, set), NODES.len() as u64)?;
    }
    for (key, job) in live(reference_log, "jobs.batch") {
        let status = &job["status"];
        let is_complete = items(&status["conditions"]).iter().any(|condition| condition["type"] == "Complete");
        let is_done = is_complete && number(&status["succeeded"]) >= number(&job["spec"]["completions"]);
        Convergent.requires(
            is_done || number(&status["failed"]) + number(&status["terminating"]) > 0,
            format_args!("{key} has not ended, and waits for nothing"),
        )?;
    }
    for (key, budget) in live(reference_log, "poddisruptionbudgets.policy") {
        let pods = reference_log
            .all("pods")
            .filter(|(it, pod)| it.scope() == key.scope() && pod["metadata"]["labels"]["app"] == "a");
        let healthy = pods.filter(|(_, pod)| is_ready(pod) && !is_deleted(pod)).count() as u64;
        let spare = healthy.saturating_sub(number(&budget["spec"]["minAvailable"]));
        Convergent.expects(
            format_args!("what {key} allows"),
            spare,
            number(&budget["status"]["disruptionsAllowed"]),
        )?;
    }
    live(reference_log, "persistentvolumeclaims").try_for_each(|(key, claim)| {
        let named = Key::new("persistentvolumes", "", text(&claim["spec"]["volumeName"]));
        let is_held =
            reference_log.get(&named).is_some_and(|it| it["spec"]["claimRef"]["uid"] == claim["metadata"]["uid"]);
        Convergent.expects(
            format_args!("the phase of {key}"),
            if is_held { "Bound" } else { "Lost" },
            text(&claim["status"]["phase"]),
        )
    })
}

/// A workload may be held up by a Pod or a claim that cannot go. A StatefulSet also waits for a Pod that has left it
/// and kept its name or for a claim that has lost its volume, and a DaemonSet for a second after one has finished.
fn is_rolled_out(reference_log: &ReferenceLog, key: &Key, workload: &Value, pods: &[&Value], replicas: u64) -> Checked {
    let all = reference_log.all("pods").chain(reference_log.all("persistentvolumeclaims"));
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
    Convergent.expects(
        format_args!("the Pods of {key}"),
        wanted,
        pods.iter().map(|pod| (image(&pod["spec"]), is_ready(pod))).collect(),
    )
}

fn live<'a>(reference_log: &'a ReferenceLog, collection: &'a str) -> impl Iterator<Item = (&'a Key, &'a Value)> {
    reference_log.all(collection).filter(|(_, object)| !is_deleted(object))
}

fn children<'a>(
    reference_log: &'a ReferenceLog,
    collection: &'a str,
    owner: &'a Value,
) -> impl Iterator<Item = &'a Value> {
    let is_owner = |reference: &Value| reference["controller"] == true && reference["uid"] == owner["metadata"]["uid"];
    live(reference_log, collection).map(|(_, child)| child).filter(move |child| owners(child).iter().any(is_owner))
}

fn active_pods<'a>(reference_log: &'a ReferenceLog, owner: &'a Value) -> Vec<&'a Value> {
    children(reference_log, "pods", owner).filter(|pod| !is_finished(pod)).collect()
}

fn number(field: &Value) -> u64 {
    field.as_u64().unwrap_or(0)
}
