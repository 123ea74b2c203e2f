//! `pause`, `step`, `resume` and `settle`.

use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::machine::{Machine, Up};
use crate::reaching::with_web;

async fn step(machine: &Machine, flags: &str) -> Value {
    machine.run(&format!("step -o json {flags}")).await.stdout.parse().unwrap()
}

async fn set_port(up: &Up, port: u16) {
    let patch = json!({"spec": {"ports": [{"port": port}]}}).to_string();
    assert_eq!(up.api.send("PATCH", "services/web", "application/merge-patch+json", &patch).await.0, 200);
}

async fn is_open(up: &Up, port: u16) -> bool {
    let service = up.api.object("services/web").await;
    TcpStream::connect((service["spec"]["clusterIP"].as_str().unwrap(), port)).await.is_ok()
}

#[tokio::test]
async fn a_paused_proxy_keeps_its_sockets_until_it_is_stepped() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    machine.run("pause proxy").await;
    assert!(machine.run("settle").await.stdout.ends_with("Paused, with nothing to do: proxy.\n"));

    set_port(&up, 8766).await;
    let shown = machine.run("step --dry-run").await.stdout;

    assert!(shown.contains(":8765/TCP\n  → open ") && shown.contains("Not carried out"), "{shown}");
    assert_eq!([is_open(&up, 8765).await, is_open(&up, 8766).await], [true, false]);
    assert_eq!(
        machine.run("settle --timeout 0").await.refusal(),
        "not settled after 0ns: proxy is paused, with work waiting"
    );
    assert!(machine.run("step proxy").await.stdout.ends_with("Carried out.\nNobody has more to do.\n"));
    assert_eq!([is_open(&up, 8765).await, is_open(&up, 8766).await], [false, true]);

    set_port(&up, 8767).await;
    assert_eq!(machine.run("resume").await.stdout, "Resumed proxy.\n");
    assert!(machine.run("settle").await.stdout.starts_with("Settled at revision"));
    assert!(is_open(&up, 8767).await);
    up.stop().await;
}

#[tokio::test]
async fn a_step_carries_out_the_plan_that_was_shown_and_no_other() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    assert!(machine.run("pause endpoints").await.stdout.starts_with("Paused endpoints, endpointslice,"));
    for name in ["a", "b"] {
        let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 8768}]});
        up.create("services", json!({"metadata": {"name": name}, "spec": spec})).await;
    }
    let slices = async || up.api.names("/apis/discovery.k8s.io/v1/endpointslices").await;
    let before = slices().await;

    let shown = step(&machine, "endpointslice --dry-run").await;
    assert_eq!((slices().await, &shown["writes"][0]["revision"]), (before.clone(), &json!(0)));
    let done = step(&machine, "endpointslice").await;

    let name = shown["writes"][0]["object"]["name"].as_str().unwrap();
    assert!(name.starts_with("a-") && done["writes"][0]["object"]["name"] == name, "{shown} {done}");
    assert_eq!(slices().await, [vec![name.to_owned()], before].concat());
    assert_eq!(up.api.names("endpoints").await, ["kubernetes", "web"]);

    // A plan that is on offer follows the log.
    up.api.send("DELETE", "services/b", "application/json", "{}").await;
    assert_eq!(step(&machine, "endpointslice").await, Value::Null);
    up.stop().await;
}

#[tokio::test]
async fn steps_follow_a_write_in_the_order_of_cause_and_effect() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    machine.run("pause").await;
    let containers = json!([{"name": "web", "image": "web"}]);
    up.create(
        "pods",
        json!({"metadata": {"name": "web-2", "labels": {"app": "web"}}, "spec": {"containers": containers}}),
    )
    .await;

    assert!(
        machine.run("trace pod/web-2").await.stdout.ends_with("nothing so far.\nMore may follow from: scheduler.\n")
    );

    let mut order = Vec::new();
    while let Some(subscriber) = step(&machine, "").await["subscriber"].as_str() {
        order.push(subscriber.to_owned());
    }

    assert_eq!(order, ["scheduler", "kubelet", "endpoints", "endpointslice", "proxy"]);
    assert!(machine.run("settle").await.status.success());
    up.stop().await;
}

#[tokio::test]
async fn what_cannot_be_paused_or_stepped_is_refused_and_a_pause_ends_with_the_run() {
    let machine = Machine::new();
    let up = machine.up("--port 0 --controllers *,-job").await;

    assert!(
        machine.run("pause proxy nope").await.refusal().starts_with(r#"there is no controller "nope"; give some of"#)
    );
    assert_eq!(machine.run("pause job").await.refusal(), "job is switched off by --controllers");
    assert_eq!(machine.run("step").await.refusal(), "nothing is paused; run `kicksled pause` first");
    for time in ["soon", "-1", "-2562047788015215h30m8.5s", "2562047788015215h30m7.5s"] {
        assert_eq!(machine.run(&format!("settle --timeout={time}")).await.status.code(), Some(2));
    }
    machine.run("pause proxy").await;
    assert_eq!(
        machine.run("step kubelet").await.refusal(),
        "kubelet is not paused; run `kicksled pause kubelet` first"
    );

    up.stop().await;
    let up = machine.up("--port 0").await;
    assert_eq!(machine.run("resume").await.stdout, "Nothing to resume.\n");
    up.stop().await;
}

#[tokio::test]
async fn a_long_plan_counts_what_it_does_not_show() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    machine.run("pause proxy").await;
    let ports = Vec::from_iter((9000..9010).map(|port| json!({"name": format!("p{port}"), "port": port})));
    for name in ["a", "b", "c", "d", "e", "f"] {
        up.create("services", json!({"metadata": {"name": name}, "spec": {"ports": ports}})).await;
    }

    let done = step(&machine, "proxy").await;

    assert_eq!((done["moves"].as_array().unwrap().len(), &done["more"]), (50, &json!(10)), "{done}");
    up.stop().await;
}
