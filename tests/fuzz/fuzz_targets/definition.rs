//! A definition that is accepted is served, and to write one of its objects back as it was stored changes nothing.

#![no_main]

use std::sync::LazyLock;

use jiff::Timestamp;
use kicksled_apiserver::establish;
use kicksled_apiserver::registry::{Action, Write, WriteResult};
use kicksled_fuzz::{Cluster, seeds};
use kicksled_model::json;
use kicksled_model::views::Definition;
use kicksled_store::Key;
use serde_json::{Value, json};

static EMPTY: LazyLock<Cluster> = LazyLock::new(|| Cluster::with_namespaces(&["default"]));

libfuzzer_sys::fuzz_target!(init: seeds::plant("definition", examples()), |input: &[u8]| check(input));

/// Each is a schema of `spec`, and a value for it.
fn examples() -> [String; 4] {
    let rules = |rule: &str| json!([{"rule": rule, "messageExpression": "'%s'.format([1])"}]);
    let keyed = json!({"type": "object", "required": ["k"], "properties": {"k": {"type": "integer"}, "v": {"type": "number", "default": 1.5}}});
    [
        json!([{"type": "string", "maxLength": 9, "pattern": "^[\\w.-]{1,9}(?:\\p{L}|x)*$", "x-kubernetes-validations": rules("isIP(self) || url(self).getHost() != '' || quantity(self).sign() > 0")}, "1.2.3.4"]),
        json!([{"type": "array", "maxItems": 9, "items": keyed, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["k"], "x-kubernetes-validations": rules("self.all(i, a, a.?v.orValue(0.0) < 2.0) && self.map(a, a.k).sum() / 2 >= 0")}, [{"k": 1}]]),
        json!([{"type": "string", "format": "date-time", "nullable": true, "x-kubernetes-validations": rules("(self + duration('1h')).getHours('UTC') >= 0")}, "2026-01-01T00:00:00Z"]),
        json!([{"type": "object", "x-kubernetes-embedded-resource": true, "x-kubernetes-preserve-unknown-fields": true, "oneOf": [{"required": ["a"]}, {"minProperties": 9}]}, {"apiVersion": "v1", "kind": "A", "a": null}]),
    ]
    .map(|example| example.to_string())
}

fn check(input: &[u8]) {
    let Ok(input) = json::parse(input).map(|parsed| parsed.value) else { return };
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": input[0]}}});
    let spec = json!({
        "group": "a.test", "scope": "Namespaced", "names": {"plural": "as", "kind": "A"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let (mut cluster, key) = (EMPTY.clone(), Key::new(Definition::COLLECTION, "", "as.a.test"));
    if let Err(error) =
        cluster.write(Write::new(key.clone(), Action::Create(json!({"metadata": {"name": key.name()}, "spec": spec}))))
    {
        return assert!(error.code() < 500, "{error}");
    }
    cluster
        .write(establish(cluster.registry.catalog(), &cluster.snapshot, &key, Timestamp::UNIX_EPOCH).unwrap())
        .unwrap();

    let key = Key::new(key.name(), "default", "a");
    let object = json!({"apiVersion": "a.test/v1", "kind": "A", "metadata": {"name": "a"}, "spec": input[1]});
    let mut stored: Value = match cluster.write(Write::new(key.clone(), Action::Create(object))) {
        Ok(answer) => answer.object.view(),
        Err(error) => return assert!(error.code() < 500, "{error}"),
    };
    (stored["kind"], stored["metadata"]["resourceVersion"]) =
        ("A".into(), cluster.snapshot.revision().to_string().into());
    // A transition rule may refuse even this.
    if let Ok(answer) = cluster.write(Write::new(key, Action::Replace(stored))) {
        assert_eq!(answer.result, WriteResult::Unchanged);
    }
}
