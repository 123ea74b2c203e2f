//! Which runtime a cluster has. No Pod here gets as far as a container, so nothing is pulled.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::machine::hardship::files_in;
use crate::machine::{Machine, Process, Up};

const HELLO: &str = include_str!("../../../examples/hello.yaml");
/// With this Service range, a Pod that asks for containers is told that it cannot have them.
const NO_CONTAINERS: &str = "--service-cidr 10.0.0.0/8";

/// An empty variable counts as unset.
async fn up(machine: &Machine, variable: &str, flags: &str) -> Up {
    Process::spawn(machine.command(&format!("up --port 0 {flags}")).env("KICKSLED_RUNTIME", variable)).ready().await
}

/// Stops the cluster, and gives the runtime on which its status, its Node and its banner agree.
async fn runtime_of(up: Up) -> Value {
    up.api.settled().await;
    let runtime = up.api.get("/kicksled/v1/status").await["runtime"].take();
    let node = up.api.get("/api/v1/nodes/kicksled").await;
    let version = node["status"]["nodeInfo"]["containerRuntimeVersion"].as_str().unwrap();
    let is_simulated = runtime == "simulated";
    assert_eq!(version.starts_with("simulated://"), is_simulated, "{version}");
    assert_eq!(node["status"]["allocatable"]["pods"], if is_simulated { "1M" } else { "250" });
    assert_eq!(up.banner[1].starts_with("Images do not run"), is_simulated, "{:?}", up.banner);
    up.stop().await;
    runtime
}

fn asking_for_containers() -> Value {
    let spec = json!({"runtimeClassName": "containers", "containers": [{"name": "main", "image": "app"}]});
    json!({"metadata": {"name": "real", "labels": {"app": "real"}}, "spec": spec})
}

#[tokio::test]
async fn the_flag_outranks_the_variable_which_outranks_what_is_remembered() {
    let machine = Machine::new();
    for (variable, flags, expected) in [
        ("", "", "containers"),
        ("simulated", "", "simulated"),
        ("", "", "simulated"),
        ("simulated", "--runtime containers", "containers"),
        ("", "", "containers"),
        ("nonsense", "--runtime simulated", "simulated"),
        ("", "--ephemeral", "containers"),
    ] {
        assert_eq!(runtime_of(up(&machine, variable, flags).await).await, expected, "{variable:?} {flags}");
    }
}

#[tokio::test]
async fn a_snapshot_remembers_its_runtime_and_so_does_a_directory_that_has_lost_its_identity() {
    for runtime in ["containers", "simulated"] {
        let machine = Machine::new();
        let first = up(&machine, runtime, "").await;
        assert!(machine.run("snapshot saved").await.status.success());
        first.stop().await;
        for file in ["identity.json", "store/settings.json"] {
            fs::remove_file(machine.path("data/kicksled").join(file)).unwrap();
        }

        for flags in ["--from saved", "--from saved --data-dir copy", "--data-dir copy", ""] {
            assert_eq!(runtime_of(up(&machine, "", flags).await).await, runtime, "{flags}");
        }
    }
}

#[tokio::test]
async fn directories_and_snapshots_of_the_first_release_go_on_simulating() {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data");
    let machine = Machine::with_files("mine", &files_in(&data.join("format-1")));
    for name in ["snapshot-1", "snapshot-2"] {
        machine.write(name, fs::read(data.join(name)).unwrap());
    }
    let _addresses = crate::format::ADDRESSES.lock().await;

    for flags in ["--data-dir mine", "--data-dir mine", "--from snapshot-1", "--from snapshot-2"] {
        assert_eq!(runtime_of(up(&machine, "", flags).await).await, "simulated", "{flags}");
    }
}

#[tokio::test]
async fn the_first_example_is_simulated_whatever_the_default_is_and_export_says_so() {
    let machine = Machine::new();
    machine.write("hello.yaml", HELLO);
    let up = up(&machine, "", "-f hello.yaml").await;

    assert_eq!(up.api.get("/kicksled/v1/status").await["pods"], json!({"simulated, ready": 2}));
    let exported = machine.run("export").await;
    assert_eq!(exported.stdout.matches("runtimeClassName: simulated").count(), 2, "{exported:?}");
    assert_eq!(exported.stdout.matches("kind: RuntimeClass").count(), 1, "{exported:?}");
    assert!(exported.stderr.contains("Pod default/hello-1 has runtimeClassName: simulated, which only kicksled knows"));
    up.stop().await;
    assert_eq!(machine.list("home"), [""; 0], "no image store is made");
}

#[tokio::test]
async fn bad_settings_are_refused_by_name() {
    let machine = Machine::new();
    machine.write("file", "");
    for (variable, flags, cause) in [
        ("docker", "", r#"KICKSLED_RUNTIME is "docker", but must be `containers` or `simulated`"#),
        ("", "--allow-host-paths missing", "--allow-host-paths missing: No such file"),
        ("", "--allow-host-paths file", "--allow-host-paths file: not a directory"),
        ("", NO_CONTAINERS, "the Service range 10.0.0.0/8 overlaps 10.244.0.0/16, which containers use"),
    ] {
        let mut command = machine.command(&format!("up --ephemeral {flags}"));
        let ended = Process::spawn(command.env("KICKSLED_RUNTIME", variable)).wait().await;
        assert!(ended.refusal().starts_with(cause), "{ended:?}");
    }
}

#[tokio::test]
async fn a_pod_that_cannot_have_containers_is_explained_and_its_webhook_is_not_skipped() {
    let machine = Machine::new();
    let up = machine.up(&format!("--port 0 --skip-simulated-webhooks {NO_CONTAINERS}")).await;
    up.create("pods", asking_for_containers()).await;
    let spec = json!({"selector": {"app": "real"}, "ports": [{"port": 443}]});
    up.create("services", json!({"metadata": {"name": "real"}, "spec": spec})).await;
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]});
    let hook = json!({
        "name": "a.example.test", "clientConfig": {"service": {"namespace": "default", "name": "real"}},
        "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"],
    });
    let configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    up.create(configurations, json!({"metadata": {"name": "a"}, "webhooks": [hook]})).await;
    up.api.settled().await;

    let told = machine.run("why svc/real").await.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(told.contains("overlaps 10.244.0.0/16") && told.contains(r#""runtimeClassName":"simulated""#), "{told}");
    let (code, body) = up.api.send("POST", "secrets", "application/json", r#"{"metadata": {"name": "a"}}"#).await;
    assert!(code == 500 && body.contains("its Pod real waits: ContainersUnavailable"), "{body}");
    up.stop().await;
}
