//! A controller whose write a plugin or a policy refuses says so, lets the cluster settle, and goes on when it may.

use serde_json::{Value, json};

use super::hook::{Hook, patched};
use crate::harness::{TestCluster, each, named, text};

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";

async fn create_replica_set(cluster: &TestCluster) {
    let (labels, spec) = (json!({"app": "web"}), json!({"containers": [{"name": "main", "image": "a"}]}));
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
    cluster.objects("ReplicaSet").create(json!({"metadata": {"name": "web"}, "spec": spec})).await;
    cluster.settled().await;
}

async fn deny(cluster: &TestCluster, operation: &str, resource: &str) {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource], "operations": [operation]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
    cluster.call("POST", POLICIES).json(json!({"metadata": {"name": "no"}, "spec": spec})).await.ok();
    let spec = json!({"policyName": "no", "validationActions": ["Deny"]});
    cluster.call("POST", BINDINGS).json(json!({"metadata": {"name": "no"}, "spec": spec})).await.ok();
}

async fn limit(cluster: &TestCluster, hard: Value) {
    cluster.objects("ResourceQuota").create(json!({"metadata": {"name": "q"}, "spec": {"hard": hard}})).await;
    cluster.settled().await;
}

#[tokio::test]
async fn a_controller_waits_for_room_in_a_quota() {
    let cluster = TestCluster::start().await;
    limit(&cluster, json!({"configmaps": 0})).await;
    cluster.config_maps().delete("kube-root-ca.crt").await;
    cluster.settled().await;
    let events = cluster.objects("Event").list("").await;
    assert!(each(&events, "items.message").iter().any(|it| text(it).contains("exceeded quota: q")), "{events}");

    cluster.objects("ResourceQuota").delete("q").await;
    cluster.settled().await;
    assert_eq!(cluster.config_maps().names("").await, ["kube-root-ca.crt"]);
}

#[tokio::test]
async fn a_workload_gets_the_pods_that_a_webhook_makes_acceptable() {
    let (cluster, hook) = (TestCluster::start().await, Hook::start().await);
    limit(&cluster, json!({"requests.cpu": 1})).await;
    cluster.hook("Mutating", hook.by_url(), "CREATE", "pods").await;
    let resources = json!({"requests": {"cpu": "1"}});
    hook.answer_all(move |_| patched(json!({"op": "add", "path": "/spec/containers/0/resources", "value": resources})));
    create_replica_set(&cluster).await;
    assert_eq!(cluster.pods().names("").await.len(), 1);

    let sets = cluster.objects("ReplicaSet");
    sets.patch("web", json!({"spec": {"replicas": 2}})).await;
    cluster.settled().await;
    let set = sets.get("web").await;
    let why = text(each(&set, "status.conditions.message")[0]);
    assert!(why.starts_with(r#"pods "web-" is forbidden: exceeded quota: q"#), "{why}");
}

#[tokio::test]
async fn a_workload_goes_on_as_soon_as_a_policy_is_lifted() {
    let cluster = TestCluster::start().await;
    deny(&cluster, "CREATE", "pods").await;
    create_replica_set(&cluster).await;
    assert_eq!(each(&cluster.objects("ReplicaSet").get("web").await, "status.conditions.reason"), ["FailedCreate"]);

    cluster.call("DELETE", &format!("{BINDINGS}/no")).await.ok();
    cluster.settled().await;
    assert_eq!(cluster.pods().names("").await.len(), 1);
}

#[tokio::test]
async fn a_namespace_says_that_a_policy_keeps_its_contents() {
    let cluster = TestCluster::start().await;
    cluster.namespaces().create(named("doomed")).await;
    cluster.config_maps().within("doomed").create(named("kept")).await;
    cluster.objects("Secret").within("doomed").create(named("other")).await;
    deny(&cluster, "DELETE", "configmaps").await;
    cluster.namespaces().delete("doomed").await;
    cluster.settled().await;
    let namespace = cluster.namespaces().get("doomed").await;
    assert!(each(&namespace, "status.conditions.reason").contains(&&json!("ContentDeletionFailed")), "{namespace}");

    cluster.call("DELETE", &format!("{BINDINGS}/no")).await.ok();
    cluster.settled().await;
    assert_eq!(cluster.namespaces().find("doomed").await, None);
}
