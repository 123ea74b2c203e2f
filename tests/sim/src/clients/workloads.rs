//! The workloads that simulated clients write. They are small, so that a history stays cheap.
//!
//! Their Pods have the label that Services select and that clients change, so Pods are released and adopted too.

use fastrand::Rng;
use kicksled_apiserver::OPERATING_SYSTEM;
use kicksled_model::api::{CronJob, DaemonSet, Deployment, Job, ReplicaSet, ReplicationController, StatefulSet};
use kicksled_model::well_known::{BUDGETS, CLAIMS, VOLUMES};
use serde_json::{Value, json};

use super::{Kind, pick};

pub(crate) const WORKLOADS: [Kind; 10] = [
    ReplicationController::COLLECTION,
    ReplicaSet::COLLECTION,
    Deployment::COLLECTION,
    StatefulSet::COLLECTION,
    DaemonSet::COLLECTION,
    Job::COLLECTION,
    CronJob::COLLECTION,
    BUDGETS,
    CLAIMS,
    VOLUMES,
];

pub(super) fn claim() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

/// The spec of the one object of its kind that is called `name`. Fields that cannot change follow from the name.
pub(super) fn spec(kind: Kind, name: &str, random: &mut Rng) -> Value {
    let labels = json!({"app": "a", "of": name});
    let container = json!({"name": "main", "image": pick(random, &["app:1", "app:2", "app:3"])});
    let pod = json!({"containers": [container], "automountServiceAccountToken": false, "nodeSelector": {"kubernetes.io/os": OPERATING_SYSTEM}});
    let mut spec =
        json!({"template": {"metadata": {"labels": labels}, "spec": pod}, "selector": {"matchLabels": labels}});
    let (replicas, claim) = (random.u8(..3), claim());
    let rolling = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    let own = match kind {
        ReplicationController::COLLECTION => json!({"replicas": replicas, "selector": labels}),
        Deployment::COLLECTION => {
            let strategy =
                if random.bool() { rolling } else { json!({"type": pick(random, &["Recreate", "RollingUpdate"])}) };
            json!({"replicas": replicas, "strategy": strategy, "paused": random.u8(..5) == 0, "revisionHistoryLimit": 1})
        }
        StatefulSet::COLLECTION => {
            let mut policy = || pick(random, &["Retain", "Delete"]);
            json!({
                "replicas": replicas, "revisionHistoryLimit": 1,
                "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
                "persistentVolumeClaimRetentionPolicy": {"whenScaled": policy(), "whenDeleted": policy()},
            })
        }
        DaemonSet::COLLECTION => json!({"updateStrategy": random.bool().then_some(rolling)}),
        Job::COLLECTION | CronJob::COLLECTION => {
            spec["template"]["spec"]["restartPolicy"] = "Never".into();
            let job = json!({
                "template": spec["template"], "completions": replicas, "parallelism": 2,
                "completionMode": pick(random, &["Indexed", "NonIndexed"]),
                "ttlSecondsAfterFinished": random.bool().then_some(30),
            });
            let cron =
                json!({"schedule": "*/5 * * * *", "successfulJobsHistoryLimit": 1, "jobTemplate": {"spec": job}});
            return if kind == Job::COLLECTION { job } else { cron };
        }
        BUDGETS => return json!({"selector": {"matchLabels": {"app": "a"}}, "minAvailable": replicas}),
        CLAIMS => return claim,
        VOLUMES => {
            let (modes, source) = (&claim["accessModes"], json!({"path": "/data"}));
            return json!({"accessModes": modes, "capacity": {"storage": "1Gi"}, "storageClassName": "standard", "hostPath": source});
        }
        _ => json!({"replicas": replicas}),
    };
    own.as_object().into_iter().flatten().for_each(|(field, value)| spec[field] = value.clone());
    spec
}
