//! The admission plugins that limit what a namespace may hold.

mod limit_ranges;
mod quotas;
mod resizes;

use serde_json::{Value, json};

use crate::harness::{Objects, Reply};

fn pod(name: &str, resources: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "main", "image": "app", "resources": resources}]}})
}

fn claim(name: &str, size: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}})
}

async fn post(objects: &Objects, object: Value) -> Reply {
    objects.call("POST", "").json(object).await
}

/// What follows `is forbidden: ` in a refusal.
#[track_caller]
fn why_forbidden(reply: &Reply) -> &str {
    assert_eq!(reply.code, 403, "{}", reply.message());
    reply.message().split_once("is forbidden: ").unwrap().1
}

/// The fields that a refusal blames.
async fn invalid_fields(objects: &Objects, spec: Value) -> Vec<String> {
    let reply = post(objects, json!({"metadata": {"name": "bad"}, "spec": spec})).await;
    assert_eq!(reply.code, 422, "{spec}");
    let causes = reply.json["details"]["causes"].as_array().unwrap();
    causes.iter().map(|cause| cause["field"].as_str().unwrap().to_owned()).collect()
}
