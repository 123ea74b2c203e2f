//! Counts that no machine could meet.

use serde_json::json;

use super::{condition, job, web};
use crate::controllers::stepped::Stepped;

const HUGE: i32 = 2_000_000_000;

#[test]
#[ignore = "slow in a debug build"]
fn every_kind_stops_at_the_limit_for_one_workload_and_says_so() {
    // Large Pods reach the limit soon.
    let template = json!({"spec": {"containers": [{"name": "main", "image": "app", "args": ["x".repeat(2 << 20)]}]}});
    let surge = json!({"rollingUpdate": {"maxSurge": "99999999999999999999%"}});
    for (collection, manifest) in [
        ("deployments.apps", web(json!({"replicas": HUGE, "strategy": surge, "template": template}))),
        ("statefulsets.apps", web(json!({"replicas": HUGE, "podManagementPolicy": "Parallel", "template": template}))),
        ("jobs.batch", job(json!({"parallelism": HUGE, "template": template}))),
    ] {
        let mut cluster = Stepped::with(|name| ["deployment", "replicaset", "statefulset", "job"].contains(&name));
        cluster.create(collection, manifest);

        assert_eq!(cluster.all("pods").len(), 31);
        assert_eq!(condition(&cluster.first(collection), "ReplicaFailure"), "True FailedCreate");
        assert!(cluster.all("events").iter().any(|event| event["message"].to_string().contains("Pod limit")));
    }
}

#[test]
#[ignore = "slow in a debug build"]
fn workloads_that_grow_together_stop_exactly_at_the_limit_for_the_cluster() {
    let mut cluster = Stepped::with(|name| name == "replicaset");
    for name in ["a", "b", "c"] {
        let mut set = web(json!({"replicas": HUGE, "template": {"spec": {"serviceAccountName": "robot"}}}));
        set["metadata"]["name"] = name.into();
        cluster.create("replicasets.apps", set);
    }

    cluster.create("serviceaccounts", json!({"metadata": {"name": "robot"}, "automountServiceAccountToken": false}));

    assert_eq!(cluster.all("pods").len(), 12_000);
    assert!(cluster.all("replicasets.apps").iter().all(|set| condition(set, "ReplicaFailure") == "True FailedCreate"));
}
