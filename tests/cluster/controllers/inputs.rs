//! A simulated Pod waits for its ConfigMaps, Secrets and claims. The reasons and messages are those of upstream 1.34.

use kicksled::Cluster;
use serde_json::{Value, json};

use crate::harness::{TestCluster, each, named, text};

fn with_environment(fields: Value) -> Value {
    let mut container = fields;
    (container["name"], container["image"]) = (json!("main"), json!("nginx"));
    json!({"containers": [container]})
}

fn with_volume(mut source: Value) -> Value {
    source["name"] = json!("v");
    let mut spec = with_environment(json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]}));
    spec["volumes"] = json!([source]);
    spec
}

fn variable(field: &str, name: &str) -> Value {
    with_environment(json!({"env": [{"name": "A", "valueFrom": {field: {"name": name, "key": "b"}}}]}))
}

fn claim(name: &str, class: &str) -> Value {
    let resources = json!({"requests": {"storage": "1Gi"}});
    json!({"metadata": {"name": name}, "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": resources}})
}

/// The Pod's phase, and its warnings.
async fn state(cluster: &TestCluster, name: &str) -> (String, Vec<String>) {
    cluster.settled().await;
    let events = cluster.events_about(name).await;
    let warnings = events.iter().filter(|event| event["type"] == "Warning");
    let warnings = warnings.map(|event| format!("{}: {}", text(&event["reason"]), text(&event["message"])));
    (text(&cluster.pods().get(name).await["status"]["phase"]).to_owned(), warnings.collect())
}

#[tokio::test]
async fn a_pod_waits_for_each_object_and_key_and_starts_when_it_arrives() {
    let items = json!([{"key": "b", "path": "b"}]);
    let environments = [
        (with_environment(json!({"envFrom": [{"secretRef": {"name": "none"}}]})), r#"secret "none" not found"#),
        (with_environment(json!({"envFrom": [{"configMapRef": {"name": "none"}}]})), r#"configmap "none" not found"#),
        (variable("secretKeyRef", "none"), r#"secret "none" not found"#),
        (variable("secretKeyRef", "empty"), "couldn't find key b in Secret default/empty"),
        (variable("configMapKeyRef", "empty"), "couldn't find key b in ConfigMap default/empty"),
    ];
    let volumes = [
        (json!({"secret": {"secretName": "none"}}), r#"secret "none" not found"#),
        (json!({"projected": {"sources": [{"configMap": {"name": "none"}}]}}), r#"configmap "none" not found"#),
        (json!({"secret": {"secretName": "empty", "items": items}}), "references non-existent secret key: b"),
        (json!({"configMap": {"name": "empty", "items": items}}), "configmap references non-existent config key: b"),
    ];
    let cases = environments.map(|(spec, why)| (spec, "CreateContainerConfigError", format!("Failed: Error: {why}")));
    let cases = Vec::from_iter(cases.into_iter().chain(volumes.map(|(source, why)| {
        (
            with_volume(source),
            "ContainerCreating",
            format!(r#"FailedMount: MountVolume.SetUp failed for volume "v" : {why}"#),
        )
    })));
    let cluster = TestCluster::start().await;
    let holders = [cluster.objects("Secret"), cluster.config_maps()];
    for holder in &holders {
        holder.create(named("empty")).await;
    }

    for (index, (spec, reason, warning)) in cases.iter().enumerate() {
        let name = format!("p{index}");
        cluster.pod(&name).spec(spec.clone()).await;
        assert_eq!(state(&cluster, &name).await, ("Pending".into(), vec![warning.clone()]));
        let status = &cluster.pods().get(&name).await["status"];
        assert_eq!(status["containerStatuses"][0]["state"]["waiting"]["reason"], *reason);
        assert_eq!(status["podIP"].is_null(), *reason == "ContainerCreating");
    }

    for holder in &holders {
        holder.create(json!({"metadata": {"name": "none"}, "data": {"b": "Yg=="}})).await;
        holder.patch("empty", json!({"data": {"b": "Yg=="}})).await;
    }
    for index in 0..cases.len() {
        assert_eq!(state(&cluster, &format!("p{index}")).await.0, "Running");
    }
}

#[tokio::test]
async fn an_init_container_that_waits_holds_up_the_others() {
    let cluster = TestCluster::start().await;
    let init = json!([{"name": "first", "image": "a", "envFrom": [{"configMapRef": {"name": "late"}}]}]);
    cluster.pod("web").spec(json!({"initContainers": init})).await;
    cluster.settled().await;

    let status = &cluster.pods().get("web").await["status"];
    let reasons =
        ["initContainerStatuses", "containerStatuses"].map(|list| &status[list][0]["state"]["waiting"]["reason"]);
    assert_eq!(reasons, ["CreateContainerConfigError", "PodInitializing"]);
    cluster.config_maps().create(named("late")).await;
    assert_eq!(state(&cluster, "web").await.0, "Running");
}

#[tokio::test]
async fn what_is_optional_unmounted_or_already_read_holds_nothing_up() {
    let cluster = TestCluster::of(Cluster::builder().controllers("node")).await;
    cluster.config_maps().create(named("brief")).await;
    let specs = [
        with_volume(json!({"secret": {"secretName": "none", "optional": true}})),
        with_environment(json!({"envFrom": [{"secretRef": {"name": "none", "optional": true}}]})),
        json!({"volumes": [{"name": "v", "secret": {"secretName": "none"}}]}),
        with_volume(json!({"configMap": {"name": "brief"}})),
        with_environment(json!({"envFrom": [{"configMapRef": {"name": "brief"}}]})),
    ];
    for (index, spec) in specs.iter().enumerate() {
        cluster.pod(&format!("p{index}")).spec(spec.clone()).await;
    }
    cluster.settled().await;
    cluster.config_maps().delete("brief").await;

    for name in (0..specs.len()).map(|index| format!("p{index}")) {
        cluster.pods().patch(&name, json!({"metadata": {"labels": {"looked-at": "again"}}})).await;
        assert_eq!(state(&cluster, &name).await, ("Running".into(), vec![]), "{name}");
    }
}

#[tokio::test]
async fn a_pod_gets_no_node_until_its_claim_is_bound() {
    let cluster = TestCluster::start().await;
    let spec = with_volume(json!({"persistentVolumeClaim": {"claimName": "data"}}));
    cluster.pod("placed").spec(spec.clone()).spec(json!({"nodeName": "kicksled"})).await;
    cluster.pod("web").spec(spec).await;
    let why = async || {
        cluster.settled().await;
        let pod = cluster.pods().get("web").await;
        assert_eq!((&pod["spec"]["nodeName"], each(&pod, "status.conditions").len()), (&Value::Null, 1));
        assert_eq!(state(&cluster, "placed").await.0, "Pending");
        text(&pod["status"]["conditions"][0]["message"]).to_owned()
    };
    assert_eq!(why().await, r#"0/1 nodes are available: persistentvolumeclaim "data" not found"#);

    cluster.objects("PersistentVolumeClaim").create(claim("data", "late")).await;
    assert!(why().await.contains("pod has unbound immediate PersistentVolumeClaims"));

    let class = json!({"metadata": {"name": "late"}, "provisioner": "kicksled/folder"});
    cluster.objects("StorageClass").create(class).await;
    assert_eq!([state(&cluster, "web").await.0, state(&cluster, "placed").await.0], ["Running"; 2]);
}

#[tokio::test]
async fn a_claim_that_kicksled_provisions_causes_no_warning() {
    let cluster = TestCluster::start().await;
    let lazy = json!({"metadata": {"name": "lazy"}, "provisioner": "kicksled/folder", "volumeBindingMode": "WaitForFirstConsumer"});
    cluster.objects("StorageClass").create(lazy).await;

    for class in ["standard", "lazy"] {
        cluster.objects("PersistentVolumeClaim").create(claim(class, class)).await;
        let name = format!("on-{class}");
        cluster.pod(&name).spec(with_volume(json!({"persistentVolumeClaim": {"claimName": class}}))).await;

        assert_eq!(state(&cluster, &name).await, ("Running".into(), vec![]));
    }
}
