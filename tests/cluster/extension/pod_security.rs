//! Pod security.

use serde_json::{Value, json};

use crate::harness::{Reply, TestCluster};

/// Sets labels of the namespace `default`, each without its prefix.
async fn label(cluster: &TestCluster, labels: &[(&str, &str)]) -> Reply {
    let labels =
        Value::from_iter(labels.iter().map(|(key, value)| (format!("pod-security.kubernetes.io/{key}"), *value)));
    cluster.namespaces().call("PATCH", "/default").patch("merge", json!({"metadata": {"labels": labels}})).await
}

async fn enforcing(level: &str) -> TestCluster {
    let cluster = TestCluster::start().await;
    label(&cluster, &[("enforce", level)]).await.ok();
    cluster
}

fn pod(name: &str, mut spec: Value, context: Value) -> Value {
    spec["containers"] = json!([{"name": "main", "image": "web:1", "securityContext": context}]);
    json!({"metadata": {"name": name}, "spec": spec})
}

/// What follows the level in the refusal. Empty if the Pod is accepted.
async fn violations(cluster: &TestCluster, pod: Value) -> String {
    let reply = cluster.pods().call("POST", "?dryRun=All").json(pod).await;
    if reply.code == 201 {
        return String::new();
    }
    assert_eq!(reply.refusal(), (403, "Forbidden"), "{}", reply.message());
    reply.message().split_once("\": ").unwrap().1.to_owned()
}

#[tokio::test]
async fn the_baseline_allows_a_plain_pod_and_names_each_way_out() {
    let cluster = enforcing("baseline").await;
    let unconfined = json!({"type": "Unconfined"});
    for (spec, context, expected) in [
        (json!({}), json!({"capabilities": {"add": ["CHOWN"]}}), ""),
        (json!({"hostPID": true, "hostIPC": true}), json!({}), "host namespaces (hostPID=true, hostIPC=true)"),
        (json!({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}), json!({}), r#"hostPath volumes (volume "v")"#),
        (
            json!({}),
            json!({"privileged": true}),
            r#"privileged (container "main" must not set securityContext.privileged=true)"#,
        ),
        (
            json!({}),
            json!({"capabilities": {"add": ["NET_RAW", "KILL"]}}),
            r#"non-default capabilities (container "main" must not include "NET_RAW" in securityContext.capabilities.add)"#,
        ),
        (
            json!({"securityContext": {"seccompProfile": unconfined}}),
            json!({"seccompProfile": unconfined}),
            r#"seccompProfile (pod and container "main" must not set securityContext.seccompProfile.type to "Unconfined")"#,
        ),
        (
            json!({"securityContext": {"seLinuxOptions": {"type": "spc_t", "user": "u"}}}),
            json!({}),
            r#"seLinuxOptions (pod set forbidden securityContext.seLinuxOptions: type "spc_t"; user may not be set)"#,
        ),
        (
            json!({"initContainers": [{"name": "i", "image": "i", "ports": [{"containerPort": 1, "hostPort": 80}]}]}),
            json!({}),
            r#"hostPort (container "i" uses hostPort 80)"#,
        ),
    ] {
        assert_eq!(violations(&cluster, pod("a", spec, context)).await, expected);
    }
}

#[tokio::test]
async fn the_restricted_level_says_what_a_plain_pod_must_add() {
    let cluster = enforcing("restricted").await;
    let expected = [
        r#"allowPrivilegeEscalation != false (container "main" must set securityContext.allowPrivilegeEscalation=false)"#,
        r#"unrestricted capabilities (container "main" must set securityContext.capabilities.drop=["ALL"])"#,
        r#"runAsNonRoot != true (pod or container "main" must set securityContext.runAsNonRoot=true)"#,
        r#"seccompProfile (pod or container "main" must set securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost")"#,
    ];
    assert_eq!(violations(&cluster, pod("a", json!({}), json!({}))).await, expected.join(", "));

    let spec = json!({"securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}});
    let context =
        json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}});
    assert_eq!(violations(&cluster, pod("a", spec, context)).await, "");
}

#[tokio::test]
async fn a_version_pins_the_standard() {
    let cluster = enforcing("baseline").await;
    let tuned =
        pod("a", json!({"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_rmem", "value": "1"}]}}), json!({}));
    assert_eq!(violations(&cluster, tuned.clone()).await, "");
    label(&cluster, &[("enforce-version", "v1.31")]).await.ok();
    assert_eq!(violations(&cluster, tuned).await, "forbidden sysctls (net.ipv4.tcp_rmem)");

    for bad in [("enforce", "strict"), ("warn-version", "1.31"), ("audit-version", "v1.031")] {
        assert_eq!(label(&cluster, &[bad]).await.refusal(), (422, "Invalid"));
    }
}

#[tokio::test]
async fn a_workload_gets_a_warning_and_no_pods_until_the_level_allows_them() {
    let cluster = enforcing("baseline").await;
    let mut template = pod("a", json!({"hostPID": true}), json!({}));
    template["metadata"] = json!({"labels": {"app": "a"}});
    let spec = json!({"selector": {"matchLabels": {"app": "a"}}, "template": template});
    let reply =
        cluster.objects("Deployment").call("POST", "").json(json!({"metadata": {"name": "a"}, "spec": spec})).await;
    assert_eq!(
        reply.warnings(),
        [r#"299 - "would violate PodSecurity \"baseline:latest\": host namespaces (hostPID=true)""#]
    );
    cluster.settled().await;
    assert!(cluster.pods().names("").await.is_empty());

    label(&cluster, &[("enforce", "privileged")]).await.ok();
    cluster.settled().await;
    assert_eq!(cluster.pods().names("").await.len(), 1);
}

#[tokio::test]
async fn an_existing_pod_is_named_and_may_change_but_not_run_new_code() {
    let cluster = TestCluster::start().await;
    for name in ["a", "b"] {
        cluster.pods().create(pod(name, json!({"hostPID": true}), json!({}))).await;
    }
    let reply = label(&cluster, &[("enforce", "baseline")]).await;
    assert!(reply.warnings()[0].contains("violate the new PodSecurity enforce level"));
    assert_eq!(reply.warnings()[1..], [r#"299 - "a (and 1 other pod): host namespaces""#]);

    cluster.pods().patch("a", json!({"metadata": {"labels": {"seen": "yes"}}})).await;
    for (path, list, name) in [("/a", "containers", "main"), ("/a/ephemeralcontainers", "ephemeralContainers", "debug")]
    {
        let patch = json!({"spec": {list: [{"name": name, "image": "web:2"}]}});
        assert_eq!(
            cluster.pods().call("PATCH", path).patch("strategic-merge", patch).await.refusal(),
            (403, "Forbidden")
        );
    }
}
