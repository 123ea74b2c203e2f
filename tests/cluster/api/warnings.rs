//! Advisory warnings. The parity group `warnings` compares their words with upstream's.

use serde_json::{Value, json};

use crate::harness::TestCluster;

fn deployment(container: Value) -> Value {
    let (labels, spec) = (json!({"app": "a"}), json!({"containers": [container]}));
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    json!({"metadata": {"name": "a"}, "spec": {"selector": {"matchLabels": labels}, "template": template}})
}

#[tokio::test]
async fn a_template_is_warned_of_when_it_is_written_and_not_when_a_label_changes() {
    let cluster = TestCluster::bare().await;
    let deployments = cluster.objects("Deployment");
    let container = json!({"name": "a", "image": "a", "resources": {"limits": {"memory": "100m"}}});
    let warning = r#"299 - "spec.template.spec.containers[0].resources.limits[memory]: fractional byte value \"100m\" is invalid, must be an integer""#;

    assert_eq!(deployments.call("POST", "").json(deployment(container)).await.warnings(), [warning]);
    let patch = async |patch| deployments.call("PATCH", "/a").patch("merge", patch).await;
    assert!(patch(json!({"metadata": {"labels": {"a": "b"}}})).await.warnings().is_empty());
    assert_eq!(patch(json!({"spec": {"replicas": 2}})).await.warnings(), [warning]);
}

#[tokio::test]
async fn thousands_of_faults_give_a_bounded_number_of_warnings() {
    let cluster = TestCluster::bare().await;
    let container = json!({"name": "a", "image": "a", "ports": vec![json!({"containerPort": 80}); 20_000]});

    let reply = cluster.objects("Deployment").call("POST", "").json(deployment(container)).await;

    assert_eq!(reply.code, 201);
    assert!((1..=64).contains(&reply.warnings().len()) && reply.warnings()[0].contains("duplicate port definition"));
}
