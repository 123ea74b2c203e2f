//! Server-side apply by managers of different versions, where the conversion renames a field.

use serde_json::{Value, json};

use super::hook::Hook;
use super::{DEFINITIONS, WIDGETS, definition, integer, widget};
use crate::harness::{Reply, TestCluster, each};

/// `size` in v1 is `count` in v2, and `other` keeps its name.
async fn start() -> TestCluster {
    let (cluster, hook) = (TestCluster::bare().await, Hook::start().await);
    let fields = |name: &str| json!({name: integer(), "other": integer()});
    let mut definition = definition(&[("v1", fields("size")), ("v2", fields("count"))]);
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": hook.by_url()});
    definition["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    hook.answer_all(|request| {
        let (wanted, mut objects) = (&request["desiredAPIVersion"], request["objects"].clone());
        let [from, to] = if wanted == "example.test/v2" { ["size", "count"] } else { ["count", "size"] };
        for object in objects.as_array_mut().unwrap() {
            object["apiVersion"] = wanted.clone();
            if let Some(value) = object.get_mut("spec").and_then(|spec| spec.as_object_mut()?.remove(from)) {
                object["spec"][to] = value;
            }
        }
        json!({"result": {"status": "Success"}, "convertedObjects": objects})
    });
    cluster.post(DEFINITIONS, definition).await;
    cluster
}

/// `query` begins with the manager's name.
async fn apply(cluster: &TestCluster, version: &str, query: &str, spec: Value) -> Reply {
    let mut config = widget("a", spec);
    config["apiVersion"] = format!("example.test/{version}").into();
    let path = format!("{}/a?fieldManager={query}", WIDGETS.replace("v1", version));
    cluster.call("PATCH", &path).body("application/apply-patch+yaml", config.to_string()).await
}

#[tokio::test]
async fn managers_conflict_on_a_renamed_field_and_force_moves_it() {
    let cluster = start().await;
    apply(&cluster, "v1", "one", json!({"size": 1, "other": 1})).await.ok();

    let refused = apply(&cluster, "v2", "two", json!({"count": 2})).await;
    assert_eq!(refused.message(), r#"Apply failed with 1 conflict: conflict with "one": .spec.size"#);
    let forced = apply(&cluster, "v2", "two&force=true", json!({"count": 2})).await.ok();
    let owned = [json!({"f:spec": {"f:other": {}}}), json!({"f:spec": {"f:count": {}}})];
    assert_eq!(each(&forced["metadata"]["managedFields"], "fieldsV1"), Vec::from_iter(&owned));

    assert_eq!(apply(&cluster, "v1", "one", json!({"size": 1, "other": 1})).await.code, 409);
}

#[tokio::test]
async fn an_old_value_does_not_come_back_over_an_update_in_another_version() {
    let cluster = start().await;
    apply(&cluster, "v1", "one", json!({"size": 1})).await.ok();
    let path = format!("{}/a?fieldManager=editor", WIDGETS.replace("v1", "v2"));
    cluster.call("PATCH", &path).patch("merge", json!({"spec": {"count": 2}})).await.ok();

    let refused = apply(&cluster, "v1", "one", json!({"size": 1})).await;
    assert!(refused.message().ends_with(r#"conflict with "editor" using example.test/v2: .spec.count"#));
    assert_eq!(apply(&cluster, "v1", "one", json!({"other": 3})).await.ok()["spec"], json!({"size": 2, "other": 3}));
}

#[tokio::test]
async fn a_dropped_field_goes_when_no_manager_has_it_under_any_name() {
    let cluster = start().await;
    apply(&cluster, "v1", "one", json!({"size": 1, "other": 1})).await.ok();
    apply(&cluster, "v2", "two", json!({"count": 1})).await.ok();

    assert_eq!(apply(&cluster, "v1", "one", json!({})).await.ok()["spec"], json!({"size": 1}));
    assert_eq!(apply(&cluster, "v1", "two", json!({"other": 2})).await.ok()["spec"], json!({"other": 2}));
}

#[tokio::test]
async fn a_manager_that_moves_to_another_version_keeps_its_field() {
    let cluster = start().await;
    apply(&cluster, "v1", "one", json!({"size": 1, "other": 1})).await.ok();

    assert_eq!(apply(&cluster, "v2", "one", json!({"count": 2})).await.ok()["spec"], json!({"count": 2}));
}

#[tokio::test]
async fn the_two_versions_of_an_autoscaler_conflict_on_its_target() {
    let cluster = TestCluster::bare().await;
    let apply = async |version: &str, field: &str, value: Value| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"});
        let config = json!({
            "apiVersion": format!("autoscaling/{version}"), "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"},
            "spec": {"scaleTargetRef": target, "maxReplicas": 3, field: value},
        });
        let path =
            format!("/apis/autoscaling/{version}/namespaces/default/horizontalpodautoscalers/a?fieldManager={version}");
        cluster.call("PATCH", &path).body("application/apply-patch+yaml", config.to_string()).await
    };
    apply("v1", "targetCPUUtilizationPercentage", 50.into()).await.ok();

    let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}});
    let refused = apply("v2", "metrics", json!([{"type": "Resource", "resource": cpu}])).await;
    assert!(refused.message().ends_with(r#"conflict with "v1": .spec.targetCPUUtilizationPercentage"#));
}
