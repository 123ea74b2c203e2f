//! How a custom kind comes to be served, in each of its versions.

use std::sync::Arc;
use std::time::Duration;

use kicksled::Cluster;
use kicksled_apiserver::registry::decode_stored;
use kicksled_controllers::Definitions;
use kicksled_model::Object;
use kicksled_store::{Commit, Key, Origin};
use serde_json::{Value, json};

use super::hook::Hook;
use super::{DEFINITIONS, WIDGETS, definition, integer, sized, widget};
use crate::harness::{TestCluster, each, empty_api};

/// `size` in v1 is `count` in v2.
fn convert(request: &Value) -> Value {
    let wanted = &request["desiredAPIVersion"];
    let mut objects = request["objects"].clone();
    for object in objects.as_array_mut().unwrap() {
        let [from, to] = if wanted == "example.test/v2" { ["size", "count"] } else { ["count", "size"] };
        (object["apiVersion"], object["spec"]) = (wanted.clone(), json!({to: object["spec"][from]}));
    }
    json!({"result": {"status": "Success"}, "convertedObjects": objects})
}

fn converted(hook: &Hook, stored: &str) -> Value {
    let mut versions = [("v1", json!({"size": integer()})), ("v2", json!({"count": integer()}))];
    versions.sort_by_key(|(name, _)| *name != stored);
    let mut definition = definition(&versions);
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": hook.by_url()});
    definition["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    definition
}

#[tokio::test]
async fn a_kind_is_served_the_moment_that_its_create_returns_even_with_no_controllers() {
    let cluster = TestCluster::bare().await;

    cluster.post(DEFINITIONS, sized()).await;

    assert_eq!(cluster.post(WIDGETS, widget("a", json!({"size": 1}))).await["spec"], json!({"size": 1}));
    assert_eq!(each(&cluster.read("/apis/example.test/v1").await["resources"], "name"), ["widgets"]);
}

#[tokio::test]
async fn objects_stored_in_two_versions_are_read_in_either_after_a_restart() {
    let (cluster, hook) = (TestCluster::lasting(Cluster::builder()).await, Hook::start().await);
    let (in_v1, in_v2) = (converted(&hook, "v1"), converted(&hook, "v2"));
    hook.answer_all(convert);
    cluster.post(DEFINITIONS, in_v1).await;
    cluster.post(WIDGETS, widget("early", json!({"size": 1}))).await;
    cluster.redefine(in_v2).await;
    cluster.post(WIDGETS, widget("late", json!({"size": 2}))).await;

    let cluster = cluster.restart("*").await;

    assert_eq!(each(&cluster.read(WIDGETS).await["items"], "spec"), [&json!({"size": 1}), &json!({"size": 2})]);
    let in_v2 = cluster.read(&WIDGETS.replace("v1", "v2")).await;
    assert_eq!(each(&in_v2["items"], "spec"), [&json!({"count": 1}), &json!({"count": 2})]);
    assert_eq!(each(&in_v2["items"], "apiVersion"), ["example.test/v2"; 2]);
}

#[tokio::test]
async fn a_field_of_any_name_and_text_is_served_as_it_was_sent() {
    let cluster = TestCluster::bare().await;
    let mut open = sized();
    open["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    cluster.post(DEFINITIONS, open).await;
    let mut sent = widget("a", json!({"apiVersion": "inner/v1"}));
    sent[r#"z,"apiVersion"#] = r#"","apiVersion":"other/v9"#.into();

    cluster.post(WIDGETS, sent.clone()).await;

    let mut read = cluster.read(&format!("{WIDGETS}/a")).await;
    read["metadata"] = sent["metadata"].clone();
    assert_eq!(read, sent);
}

#[tokio::test]
async fn manifests_are_applied_with_definitions_first() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{}\n---\n{}", widget("a", json!({"size": 1})), sized())).unwrap();

    let cluster = TestCluster::of(Cluster::builder().manifests(file.path())).await;

    assert_eq!(cluster.read(&format!("{WIDGETS}/a")).await["spec"], json!({"size": 1}));
}

/// A data directory may hold definitions from before they were validated or given a status.
#[tokio::test]
async fn a_definition_that_was_only_stored_is_served_if_it_can_be_and_says_why_if_not() {
    let api = empty_api();
    let key = |name| Key::new("customresourcedefinitions.apiextensions.k8s.io", "", name);
    for (name, plural, kind) in
        [("widgets.example.test", "widgets", "Widget"), ("odd.example.test", "odd", "Not \" a kind")]
    {
        let mut stored = sized();
        stored["metadata"] = json!({"name": name, "uid": name, "generation": 1});
        stored["spec"]["names"] =
            json!({"plural": plural, "singular": plural, "kind": kind, "listKind": format!("{kind}List")});
        stored["status"] =
            json!({"acceptedNames": {"kind": "", "plural": ""}, "conditions": null, "storedVersions": ["v1"]});
        let value = decode_stored(&key(name), Object::from_tree(stored).unwrap().as_ref().to_vec().into()).unwrap();
        api.store
            .commit(Commit {
                key: key(name),
                value: Some(value),
                guards: vec![],
                origin: Origin::new("a"),
                rebase: None,
            })
            .await
            .unwrap();
    }

    let controller = Arc::new(Definitions(api.registry.catalog().clone()));
    tokio::spawn(kicksled_controllers::run(controller, api.clone(), api.store.subscribe("definitions")));
    api.store.settled(Duration::from_secs(60)).await.unwrap();

    assert!(api.catalog().by_type("example.test/v1", "Widget").is_some());
    assert!(api.catalog().by_collection("odd.example.test").is_none());
    let odd: Value = api.store.snapshot().get(&key("odd.example.test")).unwrap().value.view();
    assert_eq!(odd["status"]["conditions"][0]["reason"], "InvalidDefinition");
}

#[tokio::test]
async fn defaults_cannot_multiply_without_bound() {
    let cluster = TestCluster::bare().await;
    let list_of = |inner: Value, default| json!({"type": "array", "default": default, "items": {"type": "object", "properties": {"a": inner}}});
    let long = json!({"type": "string", "default": "x".repeat(100_000)});
    let nested = (0..9).fold(long.clone(), |inner, _| list_of(inner, vec![json!({}); 10]));

    let refusal = cluster.call("POST", DEFINITIONS).json(definition(&[("v1", json!({"a": nested}))])).await;
    assert!(refusal.message().contains("more than an object may hold"), "{}", refusal.message());

    cluster.post(DEFINITIONS, definition(&[("v1", json!({"a": list_of(long, vec![])}))])).await;
    let many = widget("a", json!({"a": vec![json!({}); 100_000]}));
    assert_eq!(cluster.call("POST", WIDGETS).json(many).await.code, 413);
}
