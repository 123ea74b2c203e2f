//! LimitRange: defaults and bounds.

use serde_json::{Value, json};

use super::{claim, invalid_fields, pod, post, why_forbidden};
use crate::harness::TestCluster;

async fn limit(cluster: &TestCluster, limits: Value) {
    cluster.objects("LimitRange").create(json!({"metadata": {"name": "a"}, "spec": {"limits": limits}})).await;
}

#[tokio::test]
async fn a_container_gets_the_defaults_that_it_lacks_and_an_annotation_says_which() {
    let cluster = TestCluster::bare().await;
    limit(
        &cluster,
        json!([{"type": "Container", "default": {"cpu": "1", "memory": "1Gi"}, "defaultRequest": {"cpu": "100m"}}]),
    )
    .await;

    let made = cluster.pods().create(pod("a", json!({"limits": {"memory": "2Gi"}}))).await;

    let resources = json!({"limits": {"cpu": "1", "memory": "2Gi"}, "requests": {"cpu": "100m", "memory": "2Gi"}});
    assert_eq!(made["spec"]["containers"][0]["resources"], resources);
    let note = "LimitRanger plugin set: cpu request for container main; cpu limit for container main";
    assert_eq!(made["metadata"]["annotations"]["kubernetes.io/limit-ranger"], note);
    assert_eq!(made["status"]["qosClass"], "Burstable");
}

#[tokio::test]
async fn what_is_out_of_bounds_is_refused_when_it_is_created_or_resized() {
    let (cluster, cpu) =
        (TestCluster::bare().await, |request, limit| json!({"requests": {"cpu": request}, "limits": {"cpu": limit}}));
    let (pods, claims) = (cluster.pods(), cluster.objects("PersistentVolumeClaim"));
    claims.create(claim("older", "9Gi")).await;
    limit(
        &cluster,
        json!([
            {"type": "Container", "min": {"cpu": "100m"}, "maxLimitRequestRatio": {"cpu": "3"}},
            {"type": "Pod", "max": {"cpu": "1"}},
            {"type": "PersistentVolumeClaim", "max": {"storage": "2Gi"}},
        ]),
    )
    .await;

    for (resources, why) in [
        (cpu("50m", "100m"), "minimum cpu usage per Container is 100m, but request is 50m"),
        (cpu("1", "2"), "maximum cpu usage per Pod is 1, but limit is 2"),
        (cpu("100m", "400m"), "cpu max limit to request ratio per Container is 3, but provided ratio is 4.000000"),
        (
            json!({}),
            "[cpu max limit to request ratio per Container is 3, but no limit is specified or limit is 0, maximum cpu usage per Pod is 1.  No limit is specified]",
        ),
    ] {
        assert_eq!(why_forbidden(&post(&pods, pod("a", resources)).await), why);
    }
    pods.create(pod("a", cpu("100m", "300m"))).await;
    let resized = pods.call("PATCH", "/a/resize").patch("strategic-merge", pod("a", cpu("1", "2"))).await;
    assert_eq!(why_forbidden(&resized), "maximum cpu usage per Pod is 1, but limit is 2");
    let why = "maximum storage usage per PersistentVolumeClaim is 2Gi, but request is 3Gi";
    assert_eq!(why_forbidden(&post(&claims, claim("a", "3Gi")).await), why);
    claims.patch("older", json!({"metadata": {"labels": {"a": "b"}}})).await;
}

#[tokio::test]
async fn a_range_that_contradicts_itself_is_invalid() {
    let cluster = TestCluster::bare().await;
    for (item, field) in [
        (json!({"type": "Node"}), "type"),
        (json!({"type": "Pod", "default": {"cpu": "1"}}), "default"),
        (json!({"type": "Pod", "max": {"storage": "1"}}), "max[storage]"),
        (json!({"type": "Pod", "min": {"cpu": "2"}, "max": {"cpu": "1"}}), "min[cpu]"),
        (json!({"type": "Container", "default": {"cpu": "1"}, "defaultRequest": {"cpu": "2"}}), "defaultRequest[cpu]"),
        (
            json!({"type": "Container", "default": {"a.io/b": "2"}, "defaultRequest": {"a.io/b": "1"}}),
            "defaultRequest[a.io/b]",
        ),
        (json!({"type": "Pod", "maxLimitRequestRatio": {"cpu": "500m"}}), "maxLimitRequestRatio[cpu]"),
        (json!({"type": "PersistentVolumeClaim"}), "max[storage]"),
    ] {
        let fields = invalid_fields(&cluster.objects("LimitRange"), json!({"limits": [item]})).await;
        assert_eq!(fields, [format!("spec.limits[0].{field}")]);
    }
}
