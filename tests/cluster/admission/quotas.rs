//! ResourceQuota: no write passes one, however writes race, and what it has refused goes on when there is room.

use futures_util::future::join_all;
use kicksled::Cluster;
use serde_json::{Value, json};

use super::{claim, invalid_fields, pod, post, why_forbidden};
use crate::harness::{TestCluster, each, items, named};

async fn with_quota(controllers: &str, spec: Value) -> TestCluster {
    let cluster = TestCluster::of(Cluster::builder().controllers(controllers)).await;
    cluster.objects("ResourceQuota").create(json!({"metadata": {"name": "q"}, "spec": spec})).await;
    cluster.settled().await;
    cluster
}

async fn used(cluster: &TestCluster) -> Value {
    cluster.settled().await;
    cluster.objects("ResourceQuota").get("q").await["status"]["used"].take()
}

#[tokio::test]
async fn creates_that_race_fill_a_quota_exactly_and_the_rest_are_told_so() {
    let cluster = with_quota("resourcequota", json!({"hard": {"secrets": 25}})).await;
    let secrets = cluster.objects("Secret");

    let replies = join_all((0..80).map(|n| post(&secrets, named(&format!("s-{n}"))))).await;

    let refused = Vec::from_iter(replies.iter().filter(|reply| reply.code != 201).map(why_forbidden));
    assert_eq!(refused, ["exceeded quota: q, requested: secrets=1, used: secrets=25, limited: secrets=25"; 55]);
    let names = secrets.names("").await;
    assert_eq!((names.len(), used(&cluster).await), (25, json!({"secrets": "25"})));

    secrets.delete(&names[0]).await;
    assert_eq!(used(&cluster).await, json!({"secrets": "24"}));
    secrets.create(named("late")).await;
}

#[tokio::test]
async fn workloads_that_race_stop_at_the_quota_and_go_on_when_it_is_raised() {
    let cluster = with_quota("resourcequota,replicaset", json!({"hard": {"pods": 7}})).await;
    let sets = cluster.objects("ReplicaSet");
    // All of them wait for this account, and so are planned from one snapshot.
    for name in ["a", "b", "c", "d"] {
        let (labels, mut spec) = (json!({"app": name}), pod("", json!({}))["spec"].take());
        spec["serviceAccountName"] = "robot".into();
        let template = json!({"metadata": {"labels": labels}, "spec": spec});
        let spec = json!({"replicas": 5, "selector": {"matchLabels": labels}, "template": template});
        sets.create(json!({"metadata": {"name": name}, "spec": spec})).await;
    }
    cluster.objects("ServiceAccount").create(named("robot")).await;

    assert_eq!((used(&cluster).await, cluster.pods().names("").await.len()), (json!({"pods": "7"}), 7));
    let failures = async || {
        Vec::from_iter(
            each(&sets.list("").await, "items.status.conditions.message")
                .into_iter()
                .filter(|it| it.is_string())
                .cloned(),
        )
    };
    let messages = failures().await;
    assert!(
        messages.len() >= 3 && messages.iter().all(|it| it.to_string().contains("exceeded quota: q")),
        "{messages:?}"
    );
    let events = cluster.objects("Event").list("").await;
    assert_eq!(items(&events).iter().filter(|event| event["reason"] == "SuccessfulCreate").count(), 7);

    cluster.objects("ResourceQuota").patch("q", json!({"spec": {"hard": {"pods": 20}}})).await;
    assert_eq!(used(&cluster).await, json!({"pods": "20"}));
    assert_eq!(failures().await, [Value::Null; 0]);
}

#[tokio::test]
async fn a_pod_must_say_what_it_needs_and_a_resize_is_charged_for_its_growth() {
    let cluster = with_quota("resourcequota", json!({"hard": {"limits.cpu": 2, "requests.a.io/gpu": 1}})).await;
    let (pods, cpu) = (cluster.pods(), |limit: &str| pod("a", json!({"limits": {"cpu": limit}})));

    assert_eq!(
        why_forbidden(&post(&pods, pod("a", json!({}))).await),
        "failed quota: q: must specify limits.cpu for: main"
    );
    let greedy = post(&pods, pod("a", json!({"limits": {"cpu": 1, "a.io/gpu": 2}}))).await;
    assert!(why_forbidden(&greedy).contains("requested: requests.a.io/gpu=2, used: requests.a.io/gpu=0"));
    let before = cluster.head().await;
    assert_eq!(pods.call("POST", "?dryRun=All").json(cpu("2")).await.code, 201);
    assert_eq!(pods.call("POST", "?dryRun=All").json(cpu("3")).await.code, 403);
    assert_eq!(cluster.head().await, before);

    pods.create(cpu("1")).await;
    let resize = async |limit| pods.call("PATCH", "/a/resize").patch("strategic-merge", cpu(limit)).await;
    let why = "exceeded quota: q, requested: limits.cpu=1500m, used: limits.cpu=1, limited: limits.cpu=2";
    assert_eq!(why_forbidden(&resize("2500m").await), why);
    resize("2").await.ok();
    assert_eq!(used(&cluster).await["limits.cpu"], "2");
}

#[tokio::test]
async fn an_update_is_charged_for_what_it_adds_and_for_the_scope_that_it_enters() {
    let cluster =
        with_quota("resourcequota", json!({"hard": {"services.nodeports": 0, "requests.storage": "1Gi"}})).await;
    let brief = json!({"metadata": {"name": "brief"}, "spec": {"hard": {"pods": 0}, "scopes": ["Terminating"]}});
    cluster.objects("ResourceQuota").create(brief).await;
    cluster.settled().await;
    cluster.service("web").await;
    cluster.pods().create(pod("a", json!({}))).await;

    let exposed = cluster.services().call("PATCH", "/web").patch("merge", json!({"spec": {"type": "NodePort"}})).await;
    assert!(why_forbidden(&exposed).starts_with("exceeded quota: q, requested: services.nodeports=1"));
    let timed = cluster.pods().call("PATCH", "/a").patch("merge", json!({"spec": {"activeDeadlineSeconds": 5}})).await;
    assert!(why_forbidden(&timed).starts_with("exceeded quota: brief, requested: pods=1"));
    assert_eq!(post(&cluster.objects("PersistentVolumeClaim"), claim("a", "1025Mi")).await.code, 403);
}

/// As under envtest.
#[tokio::test]
async fn with_no_controller_a_quota_is_enforced_only_from_a_status_that_a_client_writes() {
    let cluster = with_quota("none", json!({"hard": {"secrets": 0}})).await;
    let (quotas, secrets) = (cluster.objects("ResourceQuota"), cluster.objects("Secret"));
    secrets.create(named("a")).await;

    quotas.set_status("q", json!({"hard": {"secrets": 1}})).await;
    assert_eq!(why_forbidden(&post(&secrets, named("b")).await), "status unknown for quota: q, resources: secrets");
    quotas.set_status("q", json!({"hard": {"secrets": 1}, "used": {"secrets": 0}})).await;
    secrets.create(named("b")).await;
    secrets.delete("b").await;
    assert!(why_forbidden(&post(&secrets, named("c")).await).starts_with("exceeded quota"));
}

#[tokio::test]
async fn a_quota_that_makes_no_sense_is_invalid() {
    let cluster = with_quota("none", json!({"scopes": ["Terminating"]})).await;
    let quotas = cluster.objects("ResourceQuota");
    let selecting =
        |scope, operator| json!({"scopeSelector": {"matchExpressions": [{"scopeName": scope, "operator": operator}]}});
    for (spec, field) in [
        (json!({"hard": {"gpus": 1}}), "spec.hard[gpus]"),
        (json!({"hard": {"cpu": -1}}), "spec.hard[cpu]"),
        (json!({"hard": {"pods": 1.5}}), "spec.hard[pods]"),
        (json!({"scopes": ["Brief"]}), "spec.scopes"),
        (json!({"scopes": ["BestEffort", "NotBestEffort"]}), "spec.scopes"),
        (json!({"scopes": ["BestEffort"], "hard": {"cpu": 1}}), "spec.scopes"),
        (selecting("PriorityClass", "In"), "spec.scopeSelector.matchExpressions[0].values"),
        (selecting("BestEffort", "DoesNotExist"), "spec.scopeSelector.matchExpressions[0].operator"),
    ] {
        assert_eq!(invalid_fields(&quotas, spec).await, [field]);
    }
    for scopes in [json!(["NotTerminating"]), Value::Null] {
        assert_eq!(quotas.call("PATCH", "/q").patch("merge", json!({"spec": {"scopes": scopes}})).await.code, 422);
    }
}
