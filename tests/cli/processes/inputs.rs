//! What a process is given: its environment and its volumes.

use std::path::Path;

use serde_json::{Value, json};

use super::{FLAGS, container, main_status, pod};
use crate::machine::Machine;

#[tokio::test]
async fn a_process_gets_a_clean_environment_with_all_that_its_manifest_asks_for() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    up.create("configmaps", json!({"metadata": {"name": "settings"}, "data": {"COLOUR": "red"}})).await;
    up.create("secrets", json!({"metadata": {"name": "keys"}, "stringData": {"door": "sesame"}})).await;
    up.create("services", json!({"metadata": {"name": "my-db"}, "spec": {"ports": [{"name": "sql", "port": 5432}]}}))
        .await;
    let from = |name: &str, source: Value| json!({"name": name, "valueFrom": source});
    let env = json!([
        from("KEY", json!({"secretKeyRef": {"name": "keys", "key": "door"}})),
        from("ABSENT", json!({"configMapKeyRef": {"name": "none", "key": "a", "optional": true}})),
        from("APP", json!({"fieldRef": {"fieldPath": "metadata.labels['app']"}})),
        from("IP", json!({"fieldRef": {"fieldPath": "status.podIP"}})),
        from("MIB", json!({"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}})),
        {"name": "MIXED", "value": "$(S_COLOUR) $$(KEY) $(UNKNOWN) $5 $("},
    ]);
    let env_from = json!([{"prefix": "S_", "configMapRef": {"name": "settings"}}]);
    let more =
        json!({"env": env, "envFrom": env_from, "args": ["$(KEY)"], "resources": {"limits": {"memory": "1.5Gi"}}});
    up.create("pods", pod("env", "Never", container("main", "echo ARG=$0; env", more), json!({}))).await;

    let (pod, log) = (up.finished("env").await, up.log("env", "").await);

    let get = |name: &str| log.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    let found =
        ["ARG", "KEY", "APP", "MIB", "MIXED", "MY_DB_SERVICE_PORT_SQL", "HOSTNAME"].map(|name| get(name).unwrap());
    assert_eq!(found, ["sesame", "sesame", "env", "1536", "red $(KEY) $(UNKNOWN) $5 $(", "5432", "env"]);
    assert_eq!([get("IP"), get("POD_IP")], [pod["status"]["podIP"].as_str(); 2]);
    assert_eq!(get("MY_DB_SERVICE_HOST"), up.api.object("services/my-db").await["spec"]["clusterIP"].as_str());
    assert!(get("http_proxy").unwrap().starts_with("http://127.0.0.1:"));
    assert_eq!([get("ABSENT"), get("XDG_DATA_HOME")], [None; 2]);
    up.stop().await;
}

#[tokio::test]
async fn a_pod_waits_for_what_it_reads_and_its_files_follow_their_source() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    let script = "readlink -f etc/app/motto; while [ $(cat etc/app/motto) = old ]; do sleep 0.05; done; ls etc/app";
    let main = container("main", script, json!({"volumeMounts": [{"name": "v", "mountPath": "/etc/app"}]}));
    up.create("pods", pod("reader", "Never", main, json!({"volumes": [{"name": "v", "configMap": {"name": "late"}}]})))
        .await;
    let reason = |pod: &Value| main_status(pod)["state"]["waiting"]["message"].clone();
    let expected = r#"MountVolume.SetUp failed for volume "v" : configmap "late" not found"#;
    up.api.pod_once("reader", |pod| reason(pod) == expected).await;
    let keyed = json!({"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "late", "key": "b"}}}]});
    up.create("pods", pod("keyed", "Never", container("main", "true", keyed), json!({}))).await;
    up.api.pod_once("keyed", |pod| reason(pod) == r#"configmap "late" not found"#).await;

    up.create("configmaps", json!({"metadata": {"name": "late"}, "data": {"motto": "old", "extra": ""}})).await;
    up.api.pod_once("keyed", |pod| reason(pod) == "couldn't find key b in ConfigMap default/late").await;
    let mut log = up.follow("reader").await;
    let file = log.next().await.unwrap();
    assert!(Path::new(&file).starts_with(machine.path("data/kicksled/pods")), "{file}");
    up.api.edit("configmaps/late", json!({"data": {"motto": "new", "extra": null}})).await;

    assert_eq!([log.next().await, log.next().await], [Some("motto".to_owned()), None]);
    up.stop().await;
}

#[tokio::test]
async fn no_path_leads_out_of_the_data_directory() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    for (name, path, mut volume, complaint) in [
        ("climbs", "/../../../../../escaped", json!({"emptyDir": {}}), "may not contain `..`"),
        ("host", "/host", json!({"hostPath": {"path": machine.path("home")}}), "a type that a process Pod cannot have"),
    ] {
        volume["name"] = json!("v");
        let main = container("main", "true", json!({"volumeMounts": [{"name": "v", "mountPath": path}]}));
        up.create("pods", pod(name, "Never", main, json!({"volumes": [volume]}))).await;
        let waiting = |pod: &Value| main_status(pod)["state"]["waiting"].clone();
        let pod = up.api.pod_once(name, |pod| waiting(pod)["reason"] == "CreateContainerConfigError").await;
        assert!(waiting(&pod)["message"].as_str().unwrap().contains(complaint), "{pod}");
    }
    up.stop().await;
}

#[tokio::test]
async fn a_mount_within_another_covers_it_for_that_container_alone() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    up.create("configmaps", json!({"metadata": {"name": "base"}, "data": {"a": "1", "b": "2"}})).await;
    up.create("secrets", json!({"metadata": {"name": "cover"}, "stringData": {"b": "3"}})).await;
    let base = json!({"name": "base", "mountPath": "/etc/app"});
    let covered = json!({"volumeMounts": [{"name": "cover", "mountPath": "/etc/app/b", "subPath": "b"}, base]});
    let spec = json!({
        "initContainers": [container("first", "cat etc/app/*", covered)],
        "volumes": [{"name": "base", "configMap": {"name": "base"}}, {"name": "cover", "secret": {"secretName": "cover"}}],
    });
    up.create("pods", pod("nest", "Never", container("main", "cat etc/app/*", json!({"volumeMounts": [base]})), spec))
        .await;

    up.finished("nest").await;

    assert_eq!([up.log("nest", "container=first").await, up.log("nest", "").await], ["13", "12"]);
    up.stop().await;
}

#[tokio::test]
async fn a_claim_keeps_its_files_from_one_pod_to_the_next() {
    let machine = Machine::new();
    let up = machine.up("--ephemeral --allow-processes default").await;
    let size = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    up.create("persistentvolumeclaims", json!({"metadata": {"name": "store"}, "spec": size})).await;
    for name in ["first", "second"] {
        let mounts = json!({"volumeMounts": [{"name": "v", "mountPath": "/data"}], "workingDir": "/data"});
        let volumes = json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "store"}}]});
        up.create("pods", pod(name, "Never", container("main", "touch $HOSTNAME; ls", mounts), volumes)).await;
        up.finished(name).await;
    }

    assert_eq!(up.log("second", "").await, "first\nsecond\n");
    up.stop().await;
    assert_eq!(machine.list("tmp"), [""; 0]);
}
