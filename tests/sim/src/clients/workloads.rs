//! The workloads that simulated clients write. They are small, so that a history stays cheap.
//!
//! Their Pods have the label that Services select and that clients change, so Pods are released and adopted too.

use fastrand::Rng;
use kicksled_apiserver::OPERATING_SYSTEM;
use serde_json::{Value, json};

use super::{Kind, pick};

pub(super) const KINDS: [Kind; 10] = [
    Kind::ReplicationController,
    Kind::ReplicaSet,
    Kind::Deployment,
    Kind::StatefulSet,
    Kind::DaemonSet,
    Kind::Job,
    Kind::CronJob,
    Kind::PodDisruptionBudget,
    Kind::PersistentVolumeClaim,
    Kind::PersistentVolume,
];

/// The spec of the one object of its kind that is called `name`. Fields that cannot change follow from the name.
pub(super) fn spec(kind: Kind, name: &str, random: &mut Rng) -> Value {
    let labels = json!({"app": "a", "of": name});
    let container = json!({"name": "main", "image": pick(random, &["app:1", "app:2", "app:3"])});
    let pod = json!({"containers": [container], "automountServiceAccountToken": false, "nodeSelector": {"kubernetes.io/os": OPERATING_SYSTEM}});
    let mut spec =
        json!({"template": {"metadata": {"labels": labels}, "spec": pod}, "selector": {"matchLabels": labels}});
    let (replicas, claim) =
        (random.u8(..3), json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}));
    let rolling = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    let own = match kind {
        Kind::ReplicationController => json!({"replicas": replicas, "selector": labels}),
        Kind::Deployment => {
            let strategy =
                if random.bool() { rolling } else { json!({"type": pick(random, &["Recreate", "RollingUpdate"])}) };
            json!({"replicas": replicas, "strategy": strategy, "paused": random.u8(..5) == 0, "revisionHistoryLimit": 1})
        }
        Kind::StatefulSet => {
            let mut policy = || pick(random, &["Retain", "Delete"]);
            json!({
                "replicas": replicas, "revisionHistoryLimit": 1,
                "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
                "persistentVolumeClaimRetentionPolicy": {"whenScaled": policy(), "whenDeleted": policy()},
            })
        }
        Kind::DaemonSet => json!({"updateStrategy": random.bool().then_some(rolling)}),
        Kind::Job | Kind::CronJob => {
            spec["template"]["spec"]["restartPolicy"] = "Never".into();
            let job = json!({
                "template": spec["template"], "completions": replicas, "parallelism": 2,
                "completionMode": pick(random, &["Indexed", "NonIndexed"]),
                "ttlSecondsAfterFinished": random.bool().then_some(30),
            });
            let cron =
                json!({"schedule": "*/5 * * * *", "successfulJobsHistoryLimit": 1, "jobTemplate": {"spec": job}});
            return if kind == Kind::Job { job } else { cron };
        }
        Kind::PodDisruptionBudget => {
            return json!({"selector": {"matchLabels": {"app": "a"}}, "minAvailable": replicas});
        }
        Kind::PersistentVolumeClaim => return claim,
        Kind::PersistentVolume => {
            let (modes, source) = (&claim["accessModes"], json!({"path": "/data"}));
            return json!({"accessModes": modes, "capacity": {"storage": "1Gi"}, "storageClassName": "standard", "hostPath": source});
        }
        _ => json!({"replicas": replicas}),
    };
    own.as_object().into_iter().flatten().for_each(|(field, value)| spec[field] = value.clone());
    spec
}
