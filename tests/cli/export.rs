//! `kicksled export`: what it writes, what it leaves out, and how it finds its cluster.

use kicksled_model::yaml;
use serde_json::{Value, json};

use crate::machine::{Machine, Process};

const SHOP: &str = include_str!("../clients/shop.yaml");

fn documents(export: &str) -> Vec<Value> {
    export.split("---\n").skip(1).map(|text| yaml::parse(text.as_bytes()).unwrap().value).collect()
}

fn names(export: &str) -> Vec<String> {
    let name = |document: &Value| format!("{} {}", document["kind"], document["metadata"]["name"]).replace('"', "");
    documents(export).iter().map(name).collect()
}

fn find(export: &str, kind: &str, name: &str) -> Value {
    documents(export).into_iter().find(|found| found["kind"] == kind && found["metadata"]["name"] == name).unwrap()
}

/// The export of a new cluster that has been given these manifests.
async fn export_of(manifests: &str, flags: &str) -> String {
    let machine = Machine::new();
    machine.write("in.yaml", manifests);
    let up = machine.up("--port 0 -f in.yaml").await;
    up.api.settled().await;
    let ended = machine.run(&format!("export {flags}")).await;
    assert_eq!((ended.status.code(), &*ended.stderr), (Some(0), ""));
    up.stop().await;
    ended.stdout
}

#[tokio::test]
async fn a_new_cluster_has_nothing_to_export() {
    assert_eq!(export_of("", "").await, "");
}

#[tokio::test]
async fn only_what_users_wrote_is_exported_with_what_others_need_first() {
    assert_eq!(
        names(&export_of(SHOP, "").await),
        [
            "Namespace shop",
            "PriorityClass urgent",
            "ServiceAccount clerk",
            "ConfigMap awkward",
            "PersistentVolumeClaim stock",
            "Service headless",
            "Service till",
            "Pod till",
            "Deployment web",
            "Job count",
            "ResourceQuota modest",
        ]
    );
}

#[tokio::test]
async fn an_export_makes_a_cluster_whose_export_is_the_same() {
    let export = export_of(SHOP, "").await;

    assert_eq!(export_of(&export, "").await, export);
    assert_eq!(find(&export, "ConfigMap", "awkward"), find(SHOP, "ConfigMap", "awkward"));
}

#[tokio::test]
async fn what_the_cluster_filled_in_is_left_out() {
    let export = export_of(SHOP, "").await;

    assert_eq!(find(&export, "Namespace", "shop"), find(SHOP, "Namespace", "shop"));
    let claim = find(&export, "PersistentVolumeClaim", "stock");
    assert_eq!((&claim["metadata"], claim.get("status")), (&json!({"name": "stock", "namespace": "shop"}), None));
    let service = &find(&export, "Service", "till")["spec"];
    assert_eq!((service.get("clusterIP"), service["ports"][0].get("nodePort")), (None, None));
    assert_eq!(service["ports"][1]["nodePort"], 30_080);
    assert_eq!(find(&export, "Service", "headless")["spec"]["clusterIP"], "None");
    let pod = &find(&export, "Pod", "till")["spec"];
    assert_eq!(["nodeName", "priority", "tolerations", "volumes"].map(|field| pod.get(field)), [None; 4]);
    assert!(!export.contains("controller-uid"), "{export}");
}

#[tokio::test]
async fn a_namespace_narrows_it() {
    let manifests = format!("{SHOP}---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: elsewhere}}}}\n");
    let shop = names(&export_of(&manifests, "-n shop").await);

    assert_eq!(shop[..3], ["Namespace shop", "ServiceAccount clerk", "ConfigMap awkward"]);
    assert_eq!(names(&export_of(&manifests, "-n default").await), ["ConfigMap elsewhere"]);
}

#[tokio::test]
async fn what_is_being_deleted_or_has_a_controller_is_left_out() {
    let machine = Machine::new();
    let up = machine.up("--port 0").await;
    let create = async |metadata: Value| up.create("configmaps", json!({"metadata": metadata})).await;
    create(json!({"name": "owner"})).await;
    let uid = &up.api.object("configmaps/owner").await["metadata"]["uid"];
    for (name, controller) in [("controlled", true), ("owned", false)] {
        let owner =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid, "controller": controller});
        create(json!({"name": name, "ownerReferences": [owner]})).await;
    }
    create(json!({"name": "going", "finalizers": ["example.com/hold"]})).await;
    up.api.send("DELETE", "configmaps/going", "application/json", "").await;

    let ended = machine.run("export").await;
    assert!(ended.stderr.contains("ConfigMap default/controlled is left out, for its controller"), "{ended:?}");
    let export = ended.stdout;
    assert_eq!(names(&export), ["ConfigMap owned", "ConfigMap owner"]);
    assert_eq!(find(&export, "ConfigMap", "owned")["metadata"], json!({"name": "owned", "namespace": "default"}));
    up.stop().await;
}

#[tokio::test]
async fn what_was_added_to_the_clusters_own_objects_is_exported_or_named() {
    let machine = Machine::new();
    let labelled =
        |kind, name| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": {"a": "b"}}});
    machine.write(
        "in.yaml",
        format!("{SHOP}---\n{}\n---\n{}", labelled("Namespace", "default"), labelled("Node", "kicksled")),
    );
    let up = machine.up("--port 0 -f in.yaml").await;
    up.api.send("DELETE", "/api/v1/namespaces/shop/serviceaccounts/clerk", "application/json", "").await;
    up.api.send("DELETE", "/api/v1/namespaces/shop/resourcequotas/modest", "application/json", "").await;
    up.api.edit("/apis/batch/v1/namespaces/shop/jobs/count", json!({"spec": {"suspend": false}})).await;

    let ended = machine.run("export").await;
    assert_eq!(find(&ended.stdout, "Namespace", "default"), labelled("Namespace", "default"));
    assert!(ended.stderr.contains("Job shop/count has ended here, and will run again"), "{ended:?}");
    assert!(ended.stderr.contains("Node kicksled is left out, with its labels"), "{ended:?}");
    assert!(ended.stderr.contains("Pod shop/till will be refused until its ServiceAccount"), "{ended:?}");
    up.stop().await;
}

#[tokio::test]
async fn endpoints_on_loopback_are_exported_with_a_warning() {
    let machine = Machine::new();
    let subsets = json!([{"addresses": [{"ip": "127.0.0.1"}], "ports": [{"port": 8000, "protocol": "TCP"}]}]);
    let endpoints = json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "mine"}, "subsets": subsets});
    machine.write("in.json", endpoints.to_string());
    let up = machine.up("--port 0 -f in.json").await;

    let ended = machine.run("export").await;
    assert_eq!(find(&ended.stdout, "Endpoints", "mine")["subsets"], subsets);
    assert!(ended.stderr.starts_with("kicksled: warning: Endpoints default/mine is exported as it is"), "{ended:?}");
    up.stop().await;
}

#[tokio::test]
async fn the_flag_outranks_the_variable_which_may_be_a_list() {
    let machine = Machine::new();
    machine.write("in.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: found}}");
    machine.write("empty", "");
    let up = machine.up("--ephemeral --kubeconfig ours -f in.yaml").await;

    for (list, line) in [("missing:empty:ours", "export"), ("empty", "export --kubeconfig ours")] {
        let ended = Process::spawn(machine.command(line).env("KUBECONFIG", list)).wait().await;
        assert_eq!(names(&ended.stdout), ["ConfigMap found"], "{ended:?}");
    }
    up.stop().await;
}

#[tokio::test]
async fn each_refusal_is_one_line() {
    let machine = Machine::new();
    assert!(machine.run("export").await.refusal().starts_with("there is no kubeconfig at "));

    let up = machine.up("--port 0").await;
    assert!(machine.run("export -n nowhere").await.refusal().ends_with(r#"there is no namespace "nowhere""#));
    let config = machine.read("data/kicksled/kubeconfig");
    machine.write("other", config.replace("token:", "password:"));
    assert!(machine.run("export --kubeconfig other").await.refusal().contains("is not a kicksled cluster"));

    up.stop().await;
    // Nothing can listen on port 0, while another test may be given the port that has just been closed.
    let (before, after) = config.split_once("127.0.0.1:").unwrap();
    machine.write("stopped", format!("{before}127.0.0.1:0{}", after.trim_start_matches(char::is_numeric)));
    assert!(machine.run("export --kubeconfig stopped").await.refusal().contains("is not running"));
}

#[tokio::test]
async fn a_bound_claim_is_exported_free_to_bind_anew() {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeMode": "Filesystem"});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": "default"}, "spec": spec});

    assert_eq!(documents(&export_of(&claim.to_string(), "").await), [claim]);
}
