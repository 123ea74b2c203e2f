//! A start's manifests, where the cluster has webhooks.

use std::path::Path;

use kicksled::{Builder, Cluster};
use serde_json::{Value, json};

use super::hook::{Hook, allowed, configuration, denied, patched};
use crate::harness::TestCluster;

fn object(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}})
}

fn starting(data: &Path, objects: &[&Value]) -> Builder {
    Cluster::builder().data_dir(data).port(0).object(objects)
}

/// It marks each object, but refuses one that is called `bad`.
async fn marking(operation: &str, resource: &str) -> Value {
    let hook = Hook::start().await;
    let configuration = configuration("Mutating", hook.by_url(), operation, resource);
    hook.answer_all(|request| match request["name"].as_str() {
        Some("bad") => denied("not that name"),
        Some(_) if request["object"].is_null() => allowed(),
        _ => patched(json!({"op": "add", "path": "/metadata/annotations/seen", "value": "yes"})),
    });
    configuration
}

fn is_marked(object: Value) -> bool {
    object["metadata"]["annotations"]["seen"] == "yes"
}

#[tokio::test]
async fn a_webhook_hears_of_what_follows_it_in_the_same_start_and_in_later_ones() {
    let (data, hook) = (tempfile::tempdir().unwrap(), marking("*", "secrets").await);
    let [before, after, later, bad] = ["before", "after", "later", "bad"].map(|name| object("Secret", name));
    drop(starting(data.path(), &[&before, &hook, &after]).start().await.unwrap());

    let refusal = starting(data.path(), &[&bad]).start().await.err().unwrap().to_string();
    assert!(refusal.contains(r#"Secret "bad": admission webhook "a.example.test" denied the request"#), "{refusal}");

    let cluster = TestCluster::of(starting(data.path(), &[&later])).await;
    let secrets = cluster.objects("Secret");
    assert_eq!(secrets.names("").await, ["after", "before", "later"]);
    assert_eq!([secrets.get("before").await, secrets.get("after").await].map(is_marked), [false, true]);
    assert!(is_marked(secrets.get("later").await));
}

#[tokio::test]
async fn a_namespace_goes_through_its_webhook_and_its_objects_wait_for_it() {
    let mut inside = object("Secret", "a");
    inside["metadata"]["namespace"] = "shop".into();
    let objects = [inside, marking("CREATE", "namespaces").await, object("Namespace", "shop")];

    let cluster = TestCluster::of(Cluster::builder().controllers("none").object(objects)).await;

    assert!(is_marked(cluster.namespaces().get("shop").await));
    assert_eq!(cluster.objects("Secret").within("shop").names("").await, ["a"]);
}

#[tokio::test]
async fn kinds_may_come_in_any_order_around_a_webhook() {
    let (mut pod, mut account, hook) =
        (object("Pod", "a"), object("ServiceAccount", "app"), marking("*", "secrets").await);
    pod["spec"] = json!({"serviceAccountName": "app", "containers": [{"name": "main", "image": "none"}]});
    (pod["metadata"]["namespace"], account["metadata"]["namespace"]) = ("shop".into(), "shop".into());
    let mut second = hook.clone();
    second["metadata"]["name"] = "b".into();

    let cluster =
        TestCluster::of(Cluster::builder().object([pod, hook, account, second, object("Namespace", "shop")])).await;

    assert_eq!(cluster.pods().within("shop").names("").await, ["a"]);
}

#[tokio::test]
async fn a_webhook_that_cannot_answer_refuses_by_name_unless_it_may_be_passed_over_or_nothing_has_changed() {
    let mut service = object("Service", "hook");
    service["spec"] = json!({"selector": {"app": "hook"}, "ports": [{"port": 443}]});
    let strict =
        configuration("Validating", json!({"service": {"namespace": "default", "name": "hook"}}), "*", "secrets");
    let (mut lenient, secret) = (strict.clone(), object("Secret", "a"));
    lenient["webhooks"][0]["failurePolicy"] = "Ignore".into();
    let (data, objects) = (tempfile::tempdir().unwrap(), [&service, &strict, &secret]);

    let refusal = starting(data.path(), &objects).start().await.err().unwrap().to_string();
    assert!(refusal.contains(r#"Secret "a""#) && refusal.contains(r#"webhook "a.example.test""#), "{refusal}");

    for builder in [
        Cluster::builder().object([&service, &lenient, &secret]),
        starting(data.path(), &objects).skip_simulated_webhooks(),
        starting(data.path(), &objects),
    ] {
        assert_eq!(TestCluster::of(builder).await.objects("Secret").names("").await, ["a"]);
    }
}

#[tokio::test]
async fn a_pod_is_replaced_through_the_webhook_and_stays_if_its_successor_is_refused() {
    let (data, hook) = (tempfile::tempdir().unwrap(), marking("*", "pods").await);
    let pod = |name, port: u16| {
        let mut pod = object("Pod", name);
        pod["spec"] = json!({"containers": [{"name": "main", "image": "none", "ports": [{"containerPort": port}]}]});
        pod
    };
    let only_creates = marking("CREATE", "pods").await;
    drop(starting(data.path(), &[&pod("bad", 80), &pod("good", 80), &only_creates]).start().await.unwrap());

    assert!(starting(data.path(), &[&pod("bad", 81)]).start().await.is_err());
    let cluster = TestCluster::of(starting(data.path(), &[&hook, &pod("good", 81)])).await;

    let port = |pod: &Value| pod["spec"]["containers"][0]["ports"][0]["containerPort"].clone();
    let [bad, good] = [cluster.pods().get("bad").await, cluster.pods().get("good").await];
    assert_eq!([port(&bad), port(&good)], [80, 81]);
    assert!(is_marked(good));
}
