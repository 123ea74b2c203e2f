//! A mutating webhook changes what controllers write. A harmless change is taken. Any other is reported, and makes no
//! controller write without end.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::hook::{Hook, configurations, patched};
use crate::harness::{TestCluster, each, items, named, text};

/// Far more than one workload and the reports about it take.
const MAX_WRITES: u64 = 150;

fn set(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

async fn cluster_with(operation: &str, resource: &str, patch: impl Fn() -> Value + Send + 'static) -> TestCluster {
    let (cluster, hook) = (TestCluster::start().await, Hook::start().await);
    cluster.hook("Mutating", hook.by_url(), operation, resource).await;
    hook.answer_all(move |_| patched(patch()));
    cluster
}

async fn remove_webhook(cluster: &TestCluster) {
    cluster.call("DELETE", &format!("{}/a", configurations("Mutating"))).await.ok();
    cluster.settled().await;
}

/// Creates `web`, which asks for this many Pods unless it is a DaemonSet.
async fn create(cluster: &TestCluster, kind: &str, pods: usize) {
    let labels = json!({"app": "web"});
    let mut template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let mut spec = match kind {
        "ReplicationController" => json!({"replicas": pods}),
        "DaemonSet" => json!({"selector": {"matchLabels": labels}}),
        "Job" => {
            template["spec"]["restartPolicy"] = "Never".into();
            json!({"completions": pods, "completionMode": "Indexed"})
        }
        _ => json!({"replicas": pods, "selector": {"matchLabels": labels}}),
    };
    spec["template"] = template;
    cluster.objects(kind).create(json!({"metadata": {"name": "web"}, "spec": spec})).await;
    cluster.settled().await;
}

/// The messages of the conditions and of the warnings of `web` that blame a webhook.
async fn blames(cluster: &TestCluster, kind: &str) -> [Vec<String>; 2] {
    let (object, events) = (cluster.objects(kind).get("web").await, cluster.events_about("web").await);
    let warnings = events.iter().filter(|event| event["type"] == "Warning").map(|event| &event["message"]);
    [each(&object, "status.conditions.message"), warnings.collect()].map(|messages| {
        messages.into_iter().map(text).filter(|it| it.contains("a mutating webhook")).map(str::to_owned).collect()
    })
}

async fn is_reported_and_recovers(kind: &str, resource: &str, patch: Value, words: &str) {
    let cluster = cluster_with("CREATE", resource, move || patch.clone()).await;
    let before = cluster.head().await;

    create(&cluster, kind, 1).await;
    for messages in blames(&cluster, kind).await {
        assert!(messages.iter().any(|message| message.contains(words)), "{kind}, {resource}: {messages:?}");
    }
    assert!(cluster.head().await - before < MAX_WRITES, "{kind}, {resource}");

    remove_webhook(&cluster).await;
    let pods = cluster.pods().list("labelSelector=app=web").await;
    assert!(
        each(&pods, "items.status.phase").iter().any(|it| *it == "Running" || *it == "Succeeded"),
        "{kind}: {pods}"
    );
    assert_eq!(blames(&cluster, kind).await[0], [""; 0], "{kind}, {resource}");
}

#[tokio::test]
async fn no_pod_is_made_that_its_selector_would_not_find() {
    for kind in ["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job"] {
        let cluster = cluster_with("CREATE", "pods", || set("/metadata/labels", json!({"app": "other"}))).await;
        create(&cluster, kind, 2).await;

        assert_eq!(cluster.pods().names("").await, [""; 0], "{kind}");
        assert!(blames(&cluster, kind).await[0][0].contains("changes the selected labels of new pods"), "{kind}");
    }
}

#[tokio::test]
async fn a_child_that_would_not_be_recognized_is_reported_and_made_once_the_webhook_has_gone() {
    let team = "/spec/template/metadata/labels/team";
    for (kind, resource, patch, words) in [
        ("Deployment", "replicasets", set(team, json!("a")), "the Pod template"),
        ("DaemonSet", "controllerrevisions", set(&format!("/data{team}"), json!("a")), "the Pod template"),
        ("StatefulSet", "pods", set("/metadata/labels", json!({"app": "web"})), "the label controller-revision-hash"),
        ("StatefulSet", "pods", set("/metadata/name", json!("other")), "the name"),
        ("ReplicaSet", "pods", set("/metadata/ownerReferences/0/uid", json!("1")), "the owner"),
        ("Job", "pods", set("/metadata/finalizers", json!([])), "the finalizer"),
        ("Job", "pods", set("/metadata/annotations", json!({"a": "b"})), "the annotation"),
    ] {
        is_reported_and_recovers(kind, resource, patch, words).await;
    }
}

#[tokio::test]
async fn an_object_that_never_lasts_is_created_only_a_few_times() {
    let nobody = json!([{"apiVersion": "v1", "kind": "Secret", "name": "nobody", "uid": "1"}]);
    let cluster =
        cluster_with("CREATE", "serviceaccounts", move || set("/metadata/ownerReferences", nobody.clone())).await;
    let before = cluster.head().await;

    cluster.namespaces().create(named("shop")).await;
    cluster.settled().await;
    assert!(cluster.head().await - before < 20);
    assert!(text(&cluster.events_about("shop").await[0]["message"]).contains("the same was created 5 times"));

    remove_webhook(&cluster).await;
    assert_eq!(cluster.objects("ServiceAccount").within("shop").names("").await, ["default"]);
}

#[tokio::test]
async fn slices_and_endpoints_that_would_be_lost_are_reported_on_their_service() {
    for (resource, patch) in [
        ("endpointslices", set("/metadata/labels", json!({"team": "a"}))),
        ("endpoints", set("/metadata/name", json!("other"))),
    ] {
        let cluster = cluster_with("CREATE", resource, move || patch.clone()).await;
        let before = cluster.head().await;

        cluster.service("web").await;
        cluster.settled().await;
        assert!(cluster.head().await - before < 10, "{resource}");
        assert!(blames(&cluster, "Service").await[1][0].contains(resource));

        remove_webhook(&cluster).await;
        assert!(cluster.slices_of("web").await.len() == 1 && cluster.endpoints().find("web").await.is_some());
    }
}

#[tokio::test]
async fn claims_and_volumes_that_would_be_lost_are_not_made() {
    for (resource, patch) in [
        ("persistentvolumeclaims", set("/metadata/name", json!("other"))),
        ("persistentvolumes", set("/metadata/name", json!("other"))),
        ("persistentvolumes", set("/spec/claimRef/uid", json!("1"))),
    ] {
        let cluster = cluster_with("CREATE", resource, move || patch.clone()).await;
        let (before, labels) = (cluster.head().await, json!({"app": "web"}));
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let spec = json!({
            "selector": {"matchLabels": labels}, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}},
        });

        cluster.objects("StatefulSet").create(json!({"metadata": {"name": "web"}, "spec": spec})).await;
        cluster.settled().await;
        assert!(cluster.head().await - before < MAX_WRITES, "{resource}");
        let events = cluster.objects("Event").list("fieldSelector=type=Warning").await;
        assert!(each(&events, "items.message").iter().any(|it| text(it).contains("a mutating webhook")), "{events}");

        remove_webhook(&cluster).await;
        assert_eq!(cluster.objects("StatefulSet").get("web").await["status"]["readyReplicas"], 1, "{resource}");
    }
}

#[tokio::test]
async fn events_that_a_webhook_renames_do_not_pile_up() {
    let calls = AtomicUsize::new(0);
    let rename = move || set("/metadata/name", json!(format!("web.{}", calls.fetch_add(1, Ordering::Relaxed))));
    let cluster = cluster_with("CREATE", "events", rename).await;

    // No Pod has the port that it names, so it is owed a warning.
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 8080, "targetPort": "missing"}]});
    cluster.services().create(json!({"metadata": {"name": "web"}, "spec": spec})).await;
    create(&cluster, "ReplicaSet", 1).await;
    assert_eq!(cluster.objects("Event").names("").await, [""; 0]);

    remove_webhook(&cluster).await;
    assert!(cluster.events_about("web").await.iter().any(|event| event["source"]["component"] == "service-warnings"));
}

#[tokio::test]
async fn an_update_that_is_undone_is_reported_though_each_try_looks_different() {
    let calls = AtomicUsize::new(0);
    let other_size = move || set("/spec/replicas", json!(calls.fetch_add(1, Ordering::Relaxed) % 2 + 1));
    let cluster = cluster_with("UPDATE", "replicasets", other_size).await;
    create(&cluster, "Deployment", 1).await;
    let before = cluster.head().await;

    cluster.objects("Deployment").patch("web", json!({"spec": {"replicas": 3}})).await;
    cluster.settled().await;
    assert!(cluster.head().await - before < MAX_WRITES);
    for messages in blames(&cluster, "Deployment").await {
        assert!(messages[0].contains("undoes the change to spec.replicas"), "{messages:?}");
    }

    remove_webhook(&cluster).await;
    assert_eq!(cluster.objects("Deployment").get("web").await["status"]["readyReplicas"], 3);
    assert_eq!(blames(&cluster, "Deployment").await[0], [""; 0]);
}

#[tokio::test]
async fn workloads_work_with_a_sidecar_and_with_an_added_label() {
    let sidecar = set("/spec/containers/-", json!({"name": "side", "image": "b"}));
    let label = set("/metadata/labels/team", json!("a"));
    for (kind, operation, resource, patch) in [
        ("Deployment", "CREATE", "pods", &sidecar),
        ("StatefulSet", "CREATE", "pods", &sidecar),
        ("Job", "CREATE", "pods", &sidecar),
        ("Deployment", "*", "replicasets", &label),
        ("StatefulSet", "*", "pods", &label),
        ("Deployment", "*", "endpointslices", &label),
    ] {
        let patch = patch.clone();
        let cluster = cluster_with(operation, resource, move || patch.clone()).await;
        cluster.service("web").await;

        // More than a controller may repeat itself.
        create(&cluster, kind, 7).await;

        let status = cluster.objects(kind).get("web").await["status"].take();
        assert_eq!(status[if kind == "Job" { "succeeded" } else { "readyReplicas" }], 7, "{kind}, {resource}");
        let events = cluster.objects("Event").list("fieldSelector=type=Warning").await;
        assert!(items(&events).iter().all(|event| !text(&event["message"]).contains("webhook")), "{events}");
    }
}

#[tokio::test]
async fn a_pod_is_replaced_as_often_as_a_client_deletes_it() {
    let cluster = cluster_with("CREATE", "pods", || set("/metadata/labels/team", json!("a"))).await;
    create(&cluster, "ReplicaSet", 1).await;

    for _ in 0..12 {
        let [pod] = &cluster.pods().names("").await[..] else { panic!("there should be one Pod") };
        cluster.pods().call("DELETE", &format!("/{pod}?gracePeriodSeconds=0")).await.ok();
        cluster.settled().await;
    }
}

#[tokio::test]
async fn a_pod_is_replaced_as_often_as_a_taint_evicts_it() {
    let cluster = cluster_with("CREATE", "pods", || set("/metadata/labels/team", json!("a"))).await;
    create(&cluster, "ReplicaSet", 1).await;
    let (node, mut seen) = (cluster.nodes().names("").await.remove(0), BTreeSet::new());

    for _ in 0..12 {
        for taints in [json!([{"key": "a", "effect": "NoExecute"}]), json!([])] {
            cluster.nodes().patch(&node, json!({"spec": {"taints": taints}})).await;
            cluster.settled().await;
        }
        seen.extend(cluster.pods().names("").await);
    }

    assert_eq!(seen.len(), 12);
    assert_eq!(blames(&cluster, "ReplicaSet").await, [[""; 0]; 2]);
}

#[tokio::test]
async fn a_job_that_its_cron_job_would_not_recognize_is_reported_and_made_once_the_webhook_has_gone() {
    for patch in [set("/metadata/name", json!("other")), set("/metadata/ownerReferences", json!([]))] {
        let cluster = cluster_with("CREATE", "jobs", move || patch.clone()).await;
        let (cron_jobs, jobs) = (cluster.objects("CronJob"), cluster.objects("Job"));
        let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}});
        let spec = json!({"schedule": "@yearly", "jobTemplate": {"spec": {"template": pod}}});
        cron_jobs.create(json!({"metadata": {"name": "web"}, "spec": spec})).await;

        cron_jobs.set_status("web", json!({"lastScheduleTime": "2020-01-01T00:00:00Z"})).await;
        cluster.settled().await;
        assert_eq!(jobs.names("").await, [""; 0]);
        assert!(blames(&cluster, "CronJob").await[1][0].contains("of new jobs.batch"));

        remove_webhook(&cluster).await;
        assert_eq!(jobs.names("").await.len(), 1);
    }
}
