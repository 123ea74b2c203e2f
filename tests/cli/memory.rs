//! A request costs memory in proportion to its size, however many objects or fields it is about.

use std::fs;

use serde_json::{Value, json};

use crate::machine::{Machine, Up};

const LONG: usize = 1 << 20;

/// Far more than a few copies of a request, and far less than one for each object or field.
const MAX_GROWTH_BYTES: u64 = 64 << 20;

fn peak_bytes(up: &Up) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", up.id())).unwrap();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    kilobytes.unwrap().trim().parse::<u64>().unwrap() * 1024
}

async fn assert_cheap(up: &Up, [method, path, media_type]: [&str; 3], body: &Value, code: u16) {
    let before = peak_bytes(up);
    let (answered, answer) = up.api.send(method, path, media_type, &body.to_string()).await;
    assert_eq!(answered, code, "{answer:.500}");
    assert!(answer.len() < LONG, "the answer has {} bytes", answer.len());
    let growth = peak_bytes(up) - before;
    assert!(growth < MAX_GROWTH_BYTES, "the peak grew by {growth} bytes");
}

#[tokio::test]
async fn a_deletecollection_does_not_copy_its_options_for_each_object() {
    let machine = Machine::new();
    let up = machine.up("--ephemeral").await;
    for number in 0..300 {
        up.create("configmaps", json!({"metadata": {"name": format!("c{number}")}})).await;
    }

    let long = "x".repeat(LONG);
    for (options, code) in [
        (json!({"preconditions": {"uid": long}}), 409),
        (json!({"preconditions": {"resourceVersion": long}}), 409),
        (json!({"propagationPolicy": long}), 422),
    ] {
        assert_cheap(&up, ["DELETE", "configmaps", "application/json"], &options, code).await;
    }
}

#[tokio::test]
async fn a_long_key_is_not_repeated_for_each_faulty_field_below_it() {
    let machine = Machine::new();
    let up = machine.up("--ephemeral").await;
    let numbers = json!({"type": "object", "additionalProperties": {"type": "integer"}});
    let maps = |values: &Value| json!({"type": "object", "additionalProperties": values});
    let fields = json!({"open": maps(&numbers), "closed": maps(&json!({"type": "object"}))});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
    let spec = json!({
        "group": "example.com", "scope": "Cluster", "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let definition = json!({"metadata": {"name": "widgets.example.com"}, "spec": spec});
    up.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
    let widget = |field: &str, value: Value| {
        let many: Value = (0..300).map(|number| (format!("f{number}"), value.clone())).collect();
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}, field: {"x".repeat(LONG): many}})
    };

    let create = ["POST", "/apis/example.com/v1/widgets?fieldValidation=Strict", "application/json"];
    assert_cheap(&up, create, &widget("closed", json!(1)), 400).await;
    assert_cheap(&up, create, &widget("open", json!("text")), 422).await;
    up.create(create[1], widget("open", json!(1))).await;
    let apply = ["PATCH", "/apis/example.com/v1/widgets/a?fieldManager=other", "application/apply-patch+yaml"];
    assert_cheap(&up, apply, &widget("open", json!(2)), 409).await;
}
