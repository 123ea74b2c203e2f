//! `-f`: what it reads, what a second start does with it, and how it refuses.

use serde_json::{Value, json};

use crate::machine::Machine;

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

fn json_config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

#[tokio::test]
async fn files_folders_and_standard_input_are_all_applied() {
    let machine = Machine::new();
    machine.write("any.name", config_map("file"));
    machine.write("folder/a.yaml", config_map("folder-a"));
    machine.write("folder/b.YML", config_map("folder-b"));
    machine.write("folder/c.json", json_config_map("folder-c").to_string());
    for passed_over in ["folder/README.md", "folder/.a.yaml", "folder/below/d.yaml"] {
        machine.write(passed_over, "not: [a manifest");
    }
    let process = machine.spawn("up --ephemeral -f any.name -f folder --filename -");
    let up = process.feed(&config_map("input")).await.ready().await;

    assert_eq!(
        up.api.names("configmaps").await,
        ["file", "folder-a", "folder-b", "folder-c", "input", "kube-root-ca.crt"]
    );
    up.stop().await;
}

#[tokio::test]
async fn files_are_read_as_people_save_them() {
    let machine = Machine::new();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [json_config_map("c"), json_config_map("d")]});
    machine
        .write("in/many.yaml", format!("# Two.\n---\n{}---\n# None.\n---\n{}---\n", config_map("a"), config_map("b")));
    machine.write("in/list.json", format!("\u{feff}{list:#}"));
    machine.write("in/stream.json", format!("{}\n{}\n", json_config_map("e"), json_config_map("f")));
    let notepad = format!("\u{feff}{}data:\n  text: |\n    one\n    two\n---\n{}", config_map("g"), config_map("h"));
    machine.write("in/notepad.yaml", notepad.replace('\n', "\r\n"));
    let up = machine.up("--ephemeral -f in").await;

    assert_eq!(up.api.names("configmaps").await, ["a", "b", "c", "d", "e", "f", "g", "h", "kube-root-ca.crt"]);
    assert_eq!(up.api.object("configmaps/g").await["data"]["text"], "one\ntwo\n");
    up.stop().await;
}

#[tokio::test]
async fn an_object_may_come_before_its_namespace() {
    let machine = Machine::new();
    machine.write("a.yaml", config_map("early") + "  namespace: shop\n");
    machine.write("b.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}");
    let up = machine.up("--ephemeral -f a.yaml -f b.yaml").await;

    assert_eq!(up.api.get("/api/v1/namespaces/shop/configmaps/early").await["metadata"]["namespace"], "shop");
    up.stop().await;
}

#[tokio::test]
async fn a_changed_manifest_sets_its_fields_removes_those_it_dropped_and_keeps_the_rest() {
    let machine = Machine::new();
    machine.write("a.yaml", config_map("a") + "  labels: {tier: web}\ndata: {changed: old, dropped: old}");
    let up = machine.up("--port 0 -f a.yaml").await;
    up.api.edit("configmaps/a", json!({"data": {"added": "by hand"}})).await;
    let before = up.api.object("configmaps/a").await;
    up.stop().await;

    machine.write("a.yaml", config_map("a") + "data: {changed: new}");
    let up = machine.up("-f a.yaml").await;
    let after = up.api.object("configmaps/a").await;

    assert_eq!(after["data"], json!({"changed": "new", "added": "by hand"}));
    assert_eq!(after["metadata"].get("labels"), None);
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    up.stop().await;
}

#[tokio::test]
async fn a_changed_example_keeps_what_the_cluster_had_assigned() {
    let machine = Machine::new();
    let example = include_str!("../../examples/hello.yaml");
    machine.write("a.yaml", example);
    let up = machine.up("--port 0 -f a.yaml").await;
    let (service, pod) = (up.api.object("services/hello").await, up.api.object("pods/hello-1").await);
    up.stop().await;

    machine.write("a.yaml", example.replace("8080", "18082").replace("nginx:1.29", "nginx:1.30"));
    let up = machine.up("-f a.yaml").await;
    let (new_service, new_pod) = (up.api.object("services/hello").await, up.api.object("pods/hello-1").await);

    assert_eq!(new_service["spec"]["ports"][0]["port"], 18082);
    assert_eq!(new_service["spec"]["clusterIP"], service["spec"]["clusterIP"]);
    assert_eq!(new_pod["spec"]["containers"][0]["image"], "nginx:1.30");
    assert_eq!(new_pod["status"]["podIP"], pod["status"]["podIP"]);
    up.stop().await;
}

#[tokio::test]
async fn of_two_manifests_for_one_object_the_last_wins_and_a_restart_changes_nothing() {
    let machine = Machine::new();
    machine.write("base.yaml", config_map("a") + "data: {from: base}");
    machine.write("local.yaml", config_map("a") + "data: {from: local}");
    let up = machine.up("--port 0 -f base.yaml -f local.yaml").await;
    assert_eq!(up.api.object("configmaps/a").await["data"]["from"], "local");
    up.api.edit("configmaps/a", json!({"data": {"from": "hand"}})).await;
    up.stop().await;

    let up = machine.up("-f base.yaml -f local.yaml").await;
    assert_eq!(up.api.object("configmaps/a").await["data"]["from"], "hand");
    up.stop().await;
}

#[tokio::test]
async fn an_object_saved_from_one_cluster_can_start_another() {
    let machine = Machine::new();
    machine.write("a.yaml", config_map("a") + "data: {kept: here}");
    let up = machine.up("--ephemeral -f a.yaml").await;
    machine.write("saved.json", up.api.object("configmaps").await.to_string());
    up.stop().await;

    let up = machine.up("--ephemeral -f saved.json").await;
    assert_eq!(up.api.object("configmaps/a").await["data"], json!({"kept": "here"}));
    up.stop().await;
}

#[tokio::test]
async fn a_null_annotation_is_an_empty_one() {
    let machine = Machine::new();
    machine.write("in/a.yaml", config_map("a") + "  annotations:\n    note:\n");
    machine.write("in/b.yaml", config_map("b") + "  annotations:\n  namespace:\n");
    let up = machine.up("--ephemeral -f in").await;

    assert_eq!(up.api.object("configmaps/a").await["metadata"]["annotations"]["note"], "");
    assert_eq!(up.api.names("configmaps").await, ["a", "b", "kube-root-ca.crt"]);
    up.stop().await;
}

fn deployment(spec: &str, container: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: a}}\nspec: {{{spec} selector: {{matchLabels: {{a: b}}}}, \
         template: {{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{name: main, image: none, {container}}}]}}}}}}"
    )
}

#[tokio::test]
async fn list_items_may_repeat_a_key_and_come_and_go_as_the_file_changes() {
    let machine = Machine::new();
    let (one, two) = (json!({"name": "A", "value": "1"}), json!({"name": "A", "value": "2"}));
    let from_field =
        json!({"name": "A", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}});
    let port = json!({"containerPort": 80, "protocol": "TCP"});
    for (env, ports) in [
        (json!([one, {"name": "B"}, two]), json!([port, port])),
        (json!([one]), json!([port])),
        (json!([two, from_field]), json!([port, port])),
        (Value::Null, Value::Null),
    ] {
        machine.write("a.yaml", deployment("", &format!("env: {env}, ports: {ports}")));
        let up = machine.up("--port 0 --controllers none -f a.yaml").await;

        let stored = up.api.object("/apis/apps/v1/namespaces/default/deployments/a").await;
        let container = &stored["spec"]["template"]["spec"]["containers"][0];
        assert_eq!([&container["env"], &container["ports"]], [&env, &ports]);
        up.stop().await;
    }
}

#[tokio::test]
async fn a_deployment_can_change_its_strategy_and_change_it_back() {
    let machine = Machine::new();
    for (spec, strategy) in [("", "RollingUpdate"), ("strategy: {type: Recreate},", "Recreate"), ("", "RollingUpdate")]
    {
        machine.write("a.yaml", deployment(spec, ""));
        let up = machine.up("--port 0 --controllers none -f a.yaml").await;

        let stored = up.api.object("/apis/apps/v1/namespaces/default/deployments/a").await;
        assert_eq!(stored["spec"]["strategy"]["type"], strategy);
        up.stop().await;
    }
}

#[tokio::test]
async fn as_with_kubectl_a_null_is_left_out_and_the_last_of_two_keys_counts() {
    let machine = Machine::new();
    machine.write("a.yaml", config_map("a") + "unknown:\ndata: {gone: null, twice: first, twice: last}");
    machine.write(
        "b.json",
        r#"{"apiVersion":"v1","kind":"Service","metadata":{"name":"b"},"spec":{"ports":[{"port":80.0}]}}"#,
    );
    let up = machine.up("--ephemeral --controllers none -f a.yaml -f b.json").await;

    assert_eq!(up.api.object("configmaps/a").await["data"], json!({"twice": "last"}));
    assert_eq!(up.api.object("services/b").await["spec"]["ports"][0]["port"], 80);
    let warnings = up.stop().await.stderr;
    assert!(warnings.contains(r#"a.yaml, document 1: duplicate fields ["data.twice"]"#), "{warnings}");
}

#[tokio::test]
async fn a_bad_manifest_is_named_by_file_document_and_field() {
    let machine = Machine::new();
    for (kind, rest, named) in [
        ("Service", "metadata: {name: a}\nspec: {ports: [{port: 99999}]}", "spec.ports[0].port"),
        ("Service", "metadata: {name: a}\nspec: {prots: []}", "unknown field \"spec.prots\""),
        ("Service", "metadata: {name: a}\nspec: 5", "spec must be an object"),
        ("Secret", "", "metadata.name"),
        ("Secret", "metadata: 5", "metadata.name"),
        ("Secret", "metadata: [a]", "metadata.name"),
        ("Secret", "metadata: {name: 5}", "metadata.name"),
        ("Secret", "metadata: {name: a/b}", "metadata.name"),
        ("Secret", "metadata: {name: a, namespace: 5}", "metadata.namespace"),
        ("Secret", "metadata: {name: a, namespace: absent}", "metadata.namespace"),
        ("Secret", "metadata: {name: a, namespace: default/b}", "metadata.namespace"),
        ("Secret", "metadata: {name: a, annotations: 5}", "metadata.annotations"),
        ("Secret", "metadata: {name: a, labels: {version: 5}}", "metadata.labels.version"),
        ("ConfigMap", "metadata: {name: a}\ndata: {\"a\\nb\\e\": c}", r"data[a\nb\u{1b}]"),
        ("ConfigMap", "metadata:\n\tname: a", "line 9"),
        ("List", "items: [{apiVersion: v1, kind: Secret}]", "item 1: this Secret needs a metadata.name"),
        ("service", "metadata: {name: a}", "kind: Service"),
        ("Sled", "metadata: {name: a}", "the kind \"Sled\""),
        ("", "metadata: {name: a}", "no kind"),
    ] {
        machine.write("bad.yaml", format!("{}---\napiVersion: v1\nkind: {kind}\n{rest}\n", config_map("good")));
        let ended = machine.run("up --ephemeral -f bad.yaml").await;

        let refusal = ended.refusal();
        assert!(refusal.starts_with("bad.yaml, document 2") && refusal.contains(named), "{rest}: {refusal}");
    }
}

#[tokio::test]
async fn bad_manifests_are_all_reported_and_nothing_at_all_is_applied() {
    let machine = Machine::new();
    machine.write("in/a.yaml", config_map("old") + "data: {is: unchanged}");
    machine.up("--port 0 -f in").await.stop().await;

    machine.write("in/a.yaml", config_map("old") + "data: {is: changed}");
    machine.write("in/b.yaml", [config_map("new"), config_map("Bad")].join("---\n"));
    machine.write("in/c.yaml", config_map("worse") + "date: {}");
    let ended = machine.run("up -f in").await;
    let places = ended.stderr.lines().filter_map(|line| line.strip_prefix("kicksled: ")?.split(':').next());
    assert_eq!(places.collect::<Vec<_>>(), ["in/b.yaml, document 2", "in/c.yaml, document 1"]);
    assert_eq!(ended.status.code(), Some(1));

    let up = machine.up("").await;
    assert_eq!(up.api.names("configmaps").await, ["kube-root-ca.crt", "old"]);
    assert_eq!(up.api.object("configmaps/old").await["data"]["is"], "unchanged");
    up.stop().await;
}

#[tokio::test]
async fn a_path_with_nothing_to_read_is_refused() {
    let machine = Machine::new();

    assert!(machine.run("up -f absent.yaml").await.refusal().starts_with("cannot read absent.yaml: No such file"));
    assert!(machine.run("up -f home").await.refusal().starts_with("cannot read home: it holds no .yaml"));
    assert_eq!(machine.list(""), ["home", "tmp"]);
}

#[tokio::test]
async fn a_pod_whose_manifest_has_changed_beyond_what_a_pod_allows_is_replaced() {
    let machine = Machine::new();
    let example = include_str!("../../examples/hello.yaml");
    machine.write("a.yaml", example);
    machine.up("--port 0 -f a.yaml").await.stop().await;

    machine.write("a.yaml", example.replace("containerPort: 80", "containerPort: 81"));
    let up = machine.up("-f a.yaml").await;

    assert_eq!(up.api.object("endpoints/hello").await["subsets"][0]["ports"][0]["port"], 81);
    up.stop().await;
}
