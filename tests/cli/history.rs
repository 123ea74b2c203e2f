//! `log` and `trace`.

use serde_json::{Value, json};

use crate::machine::Machine;
use crate::reaching::with_web;

async fn log(machine: &Machine, flags: &str) -> Vec<Value> {
    let ended = machine.run(&format!("log -o json {flags}")).await;
    assert!(ended.status.success(), "{ended:?}");
    ended.stdout.lines().map(|line| line.parse().unwrap()).collect()
}

fn each(lines: &[Value], pointer: &str) -> Vec<Value> {
    lines.iter().map(|line| line.pointer(pointer).unwrap().clone()).collect()
}

fn ports(port: u16) -> Value {
    json!({"spec": {"ports": [{"name": "http", "port": port, "targetPort": 80}]}})
}

#[tokio::test]
async fn the_log_has_every_revision_and_filters_narrow_it() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    up.api.edit("services/web", ports(8766)).await;
    let head: u64 = up.api.get("/kicksled/v1/settle").await["resourceVersion"].as_str().unwrap().parse().unwrap();

    assert_eq!(each(&log(&machine, "").await, "/revision"), Vec::from_iter(1..=head));
    assert_eq!(each(&log(&machine, "--tail 2").await, "/revision"), [head - 1, head]);
    assert_eq!(each(&log(&machine, &format!("--since {}", head - 1)).await, "/revision"), [head]);
    assert_eq!(each(&log(&machine, "svc/web").await, "/verb"), ["create", "update"]);
    assert_eq!(each(&log(&machine, "Pod,svc/web --tail 1").await, "/object/kind"), ["Service"]);
    assert_eq!(each(&log(&machine, "--writer scheduler").await, "/summary"), ["bound to node kicksled"]);
    assert_eq!(each(&log(&machine, "sa -n kube-public").await, "/object/namespace"), ["kube-public"]);

    let text = machine.run("log svc/web --tail 1 --diff").await.stdout;
    assert!(text.contains("update Service default/web: spec.ports[http].port 80 → 8766"), "{text}");
    assert!(text.contains("- spec.ports[admin].port: 8765"), "{text}");
    assert_eq!(machine.run("log --writer nobody").await.stderr, "kicksled: no change in the log matches\n");
    assert!(machine.run("log sevrices").await.refusal().starts_with(r#"there is no kind "sevrices""#));
    assert!(
        machine
            .run("log --since 99999")
            .await
            .refusal()
            .starts_with("cannot read after revision 99999: the log has 1 to")
    );
    up.stop().await;
}

#[tokio::test]
async fn a_followed_log_goes_on_until_the_cluster_stops() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    let mut follower = machine.spawn("log -f --tail 0 configmaps");
    assert!(follower.line().await.starts_with("REVISION"));

    for name in ["a", "b"] {
        up.create("configmaps", json!({"metadata": {"name": name}})).await;
        assert!(follower.line().await.ends_with(&format!("create ConfigMap default/{name}")));
    }

    up.stop().await;
    assert_eq!(follower.wait().await.refusal(), "the cluster has stopped");
}

#[tokio::test]
async fn a_secrets_values_are_hidden_and_other_text_cannot_drive_the_terminal() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    let secret = |password: &str| {
        let copies = json!({"kubectl.kubernetes.io/last-applied-configuration": password, "tool/original": password});
        json!({"metadata": {"name": "db", "annotations": copies}, "stringData": {"password": password, "user": "hunter"}})
    };
    up.create("secrets", secret("hunter2")).await;
    up.api.edit("secrets/db", secret("hunter3")).await;
    up.api.send("DELETE", "secrets/db", "application/json", "{}").await;
    let hostile = "\u{1b}[2J\u{9b}31m\u{202e}\n";
    up.create("configmaps", json!({"metadata": {"name": "loud"}, "data": {"text": hostile}})).await;

    for line in ["log --diff", "log --diff -o json", "trace secret/db", "trace secret/db -o json"] {
        let text = machine.run(line).await.stdout;
        assert!(text.contains("db") && !text.contains("hunter") && !text.contains("aHVudGVy"), "{text}");
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    assert_eq!(
        log(&machine, "secrets").await[1]["summary"].as_str().unwrap().split(',').next(),
        Some(r#"data.password "(hidden)" → "(hidden"#)
    );
    let fields = log(&machine, "cm/loud --diff").await.remove(0)["fields"].take();
    assert_eq!(fields[0]["after"].as_str().unwrap().parse::<Value>().unwrap(), hostile);
    up.stop().await;
}

#[tokio::test]
async fn a_trace_follows_a_write_to_the_listeners_and_leaves_out_what_it_did_not_cause() {
    let machine = Machine::new();
    let up = machine.up(&format!("--port 0 -f {}/examples/classroom.yaml", env!("CARGO_MANIFEST_DIR"))).await;

    let of_the_service = machine.run("trace svc web").await.stdout;
    up.api.edit("/apis/apps/v1/namespaces/default/deployments/web", json!({"spec": {"replicas": 150}})).await;

    let trace: Value = machine.run("trace deploy/web -o json").await.stdout.parse().unwrap();

    let steps = trace["steps"].as_array().unwrap();
    let last = steps.iter().rposition(|step| step["service"]["name"] == "web").unwrap();
    let (mut chain, mut depth, mut micros) = (Vec::new(), u64::MAX, 0);
    for step in steps[..=last].iter().rev() {
        if step["depth"].as_u64().unwrap() < depth {
            (depth, micros) = (step["depth"].as_u64().unwrap(), micros + step["micros"].as_u64().unwrap());
            chain.insert(0, step["change"]["writer"].as_str().unwrap_or("proxy"));
        }
    }
    // A controller may have been set off by its own earlier write as well.
    chain.dedup();
    assert_eq!(chain[1..], ["deployment", "replicaset", "scheduler", "kubelet", "endpointslice", "proxy"]);
    assert!(0 < micros && micros <= trace["totalMicros"].as_u64().unwrap());
    assert!(trace["moreSteps"].as_u64().unwrap() > 0, "this is to show that a large tree is not cut off at the top");
    assert!(of_the_service.contains("proxy: open") && !of_the_service.contains("kubernetes"), "{of_the_service}");

    let pod = steps.iter().find(|step| step["change"]["writer"] == "kubelet").unwrap();
    let text = machine.run(&format!("trace #{}", pod["change"]["revision"])).await.stdout;
    assert!(text.lines().next().unwrap().ends_with("update Deployment default/web: spec.replicas 3 → 150"), "{text}");
    assert_eq!(machine.run("trace svc/none").await.refusal(), "Service default/none is not in the log");
    assert!(machine.run("trace 99999").await.refusal().starts_with("revision 99999 is not in the log, which has 1 to"));
    assert!(machine.run("trace pods").await.refusal().ends_with("as in pods/NAME"));
    up.stop().await;
}

#[tokio::test]
async fn a_trace_goes_on_past_a_timer() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    let metadata = json!({"name": "slow", "labels": {"app": "web"}, "annotations": {"kicksled/start-delay": "1s"}});
    up.create("pods", json!({"metadata": metadata, "spec": {"containers": [{"name": "web", "image": "web"}]}})).await;
    up.api.pod_once("slow", |pod| pod["status"]["phase"] == "Running").await;

    let text = machine.run("trace pod/slow").await.stdout;

    let (_, later) = text.split_once("(set off by a timer or a process)").expect(&text);
    assert!(later.contains("2 of 2 ready") && later.contains("proxy: route"), "{text}");
    up.stop().await;
}
