use std::collections::BTreeSet;

use jiff::Timestamp;
use kicksled_model::conform;
use kicksled_model::fields::{ApplyError, Manager, apply, keep_times_if_unchanged, record_update};
use kicksled_model::schema::Schema;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::trees::{object, seeded};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn manager(name: &str, second: i64) -> Manager<'_> {
    let now = Timestamp::from_second(second).unwrap();
    Manager { name, api_version: "v1", subresource: "", now, ignored: &["status"], versions: None }
}

/// One object, written as the registry would write it, a second apart.
struct Stored {
    schema: Schema<'static>,
    live: Option<Value>,
    second: i64,
}

impl Stored {
    fn new(kind: &str) -> Self {
        Self { schema: Schema::builtin("v1", kind).unwrap(), live: None, second: 0 }
    }

    fn try_apply(&mut self, name: &str, config: Value, force: bool) -> Result<(), ApplyError> {
        self.second += 1;
        let mut new = apply(self.schema, self.live.as_ref(), &config, &manager(name, self.second), force)?;
        conform(self.schema, &mut new).unwrap();
        self.live.iter().for_each(|live| keep_times_if_unchanged(live, &mut new));
        self.live = Some(new);
        Ok(())
    }

    fn apply(&mut self, name: &str, config: Value) {
        self.try_apply(name, config, false).unwrap();
    }

    fn conflicts(&mut self, name: &str, config: Value) -> Vec<String> {
        let Err(ApplyError::Conflicts(found)) = self.try_apply(name, config, false) else { panic!("no conflict") };
        found.iter().map(|conflict| format!("{} {}", conflict.manager, conflict.field)).collect()
    }

    fn patch(&mut self, name: &str, patch: Value) {
        self.second += 1;
        let mut new = self.live.clone().unwrap_or_default();
        json_patch::merge(&mut new, &patch);
        conform(self.schema, &mut new).unwrap();
        record_update(self.schema, self.live.as_ref(), &mut new, &manager(name, self.second));
        self.live = Some(new);
    }

    fn at(&self, pointer: &str) -> Value {
        self.live.as_ref().unwrap().pointer(pointer).cloned().unwrap_or_default()
    }

    /// Each entry's manager and fields, in order.
    fn owners(&self) -> Value {
        let entries = self.at("/metadata/managedFields");
        entries.as_array().into_iter().flatten().map(|entry| json!([entry["manager"], entry["fieldsV1"]])).collect()
    }
}

fn data(data: Value) -> Value {
    json!({"data": data})
}

fn ports(ports: Value) -> Value {
    json!({"spec": {"ports": ports}})
}

fn finalizers(letters: &str) -> Value {
    json!({"metadata": {"finalizers": Vec::from_iter(letters.chars())}})
}

#[test]
fn an_applier_owns_what_it_states_but_not_identity_or_ignored_fields() {
    let mut service = Stored::new("Service");
    let metadata = json!({"name": "a", "labels": {"a": "1"}});
    let spec = json!({"ports": [{"port": 53}], "selector": {"a": "1"}});
    service.apply("one", json!({"kind": "Service", "metadata": metadata, "spec": spec, "status": {}}));

    let fields = json!({
        "f:metadata": {"f:labels": {"f:a": {}}},
        "f:spec": {"f:ports": {r#"k:{"port":53,"protocol":"TCP"}"#: {".": {}, "f:port": {}}}, "f:selector": {}},
    });
    let entry = json!({
        "manager": "one", "operation": "Apply", "apiVersion": "v1", "time": "1970-01-01T00:00:01Z",
        "fieldsType": "FieldsV1", "fieldsV1": fields,
    });
    assert_eq!(service.at("/metadata/managedFields"), json!([entry]));
}

#[test]
fn changing_what_another_owns_takes_force() {
    let mut service = Stored::new("Service");
    service.apply("one", ports(json!([{"port": 53, "name": "a"}])));
    let renamed = ports(json!([{"port": 53, "protocol": "TCP", "name": "b"}]));

    assert_eq!(service.conflicts("two", renamed.clone()), [r#""one" .spec.ports[port=53,protocol="TCP"].name"#]);
    service.try_apply("two", renamed, true).unwrap();
    service.apply("one", json!({}));
    assert_eq!(service.at("/spec/ports/0/name"), "b");
}

#[test]
fn an_update_takes_what_it_changes_and_frees_what_it_deletes() {
    let mut map = Stored::new("ConfigMap");
    map.apply("one", data(json!({"a": "1", "b": "1", "c": "1"})));
    map.patch("editor", data(json!({"a": "2", "b": null, "c": "1"})));

    assert_eq!(map.owners(), json!([["one", {"f:data": {"f:c": {}}}], ["editor", {"f:data": {"f:a": {}}}]]));
    assert_eq!(map.conflicts("one", data(json!({"a": "1", "b": "1"}))), [r#""editor" using v1 .data.a"#]);
}

#[test]
fn a_list_item_goes_with_its_applier_even_if_it_was_edited() {
    let mut service = Stored::new("Service");
    service.apply("one", ports(json!([{"port": 1}, {"port": 2}])));
    service.patch("editor", ports(json!([{"port": 1, "name": "a"}, {"port": 2}])));
    service.apply("one", ports(json!([{"port": 2}])));

    assert_eq!(service.at("/spec/ports"), json!([{"port": 2, "targetPort": 0}]));
    assert_eq!(service.at("/metadata/managedFields/1"), Value::Null);
}

#[test]
fn a_null_clears_a_value_but_leaves_the_parts_that_others_own() {
    let mut map = Stored::new("ConfigMap");
    map.apply("one", json!({"data": {"a": "1"}, "immutable": false}));
    map.try_apply("two", json!({"data": null, "immutable": null}), true).unwrap();

    assert_eq!([map.at("/data"), map.at("/immutable")], [json!({"a": "1"}), Value::Null]);
}

#[test]
fn stated_items_come_in_the_stated_order_and_others_keep_their_places() {
    for (stated, merged) in [("anb", "axnby"), ("ba", "xbya"), ("n", "axbyn"), ("na", "naxby")] {
        let mut map = Stored::new("ConfigMap");
        map.apply("one", finalizers("axby"));
        map.apply("two", finalizers(stated));
        assert_eq!(map.at("/metadata/finalizers"), finalizers(merged)["metadata"]["finalizers"]);
    }
}

#[test]
fn stored_items_with_one_key_count_as_one_value() {
    let mut service = Stored::new("Service");
    service.patch("maker", ports(json!([{"port": 1, "name": "a"}, {"port": 1, "name": "b"}])));
    service.apply("one", ports(json!([{"port": 2}])));
    assert_eq!(service.at("/spec/ports/1/name"), "b");

    let conflicts = service.conflicts("one", ports(json!([{"port": 1}])));
    assert_eq!(conflicts, [r#""maker" using v1 .spec.ports[port=1,protocol="TCP"]"#]);
}

#[test]
fn a_malformed_configuration_is_refused_by_path() {
    for (config, start) in [
        (json!([]), "the configuration must be an object"),
        (json!({"spec": {"prots": []}}), ".spec.prots: field not declared"),
        (ports(json!([{"port": "secret"}])), "spec.ports[0].port must be an integer"),
        (ports(json!([{"port": 1}, {"port": 1, "protocol": "TCP"}])), ".spec.ports[1]: duplicate entries"),
        (json!({"metadata": {"managedFields": []}}), "metadata.managedFields must be nil"),
    ] {
        let why = Stored::new("Service").try_apply("one", config, false).unwrap_err().to_string();
        assert!(why.starts_with(start), "{why}");
    }
}

#[test]
fn a_record_that_is_dropped_or_mangled_is_kept() {
    let mut map = Stored::new("ConfigMap");
    map.apply("one", data(json!({"a": "1"})));
    for record in [Value::Null, json!([{"manager": "x"}])] {
        map.patch("editor", json!({"metadata": {"managedFields": record}}));
        assert_eq!(map.owners(), json!([["one", {"f:data": {"f:a": {}}}]]));
    }
}

#[test]
fn a_cleared_record_stays_empty_until_the_next_apply() {
    let mut map = Stored::new("ConfigMap");
    map.apply("one", data(json!({"a": "1"})));
    map.patch("editor", json!({"metadata": {"managedFields": [{}]}}));
    map.patch("editor", data(json!({"a": "2"})));

    assert_eq!(map.owners(), json!([]));
    assert_eq!(map.conflicts("one", data(json!({"a": "1"}))), [r#""before-first-apply" using v1 .data.a"#]);
}

#[test]
fn the_oldest_of_more_than_ten_updaters_are_folded_into_one() {
    let mut map = Stored::new("ConfigMap");
    for name in "lkjihgfedcba".chars().map(String::from) {
        map.patch(&name, data(json!({&name: "1"})));
    }
    let folded = json!({"f:data": {".": {}, "f:j": {}, "f:k": {}, "f:l": {}}});
    assert_eq!(map.owners()[0], json!(["ancient-changes", folded]));
    assert_eq!(map.owners().as_array().unwrap().len(), 10);
}

#[test]
fn another_spelling_of_the_same_value_changes_nothing() {
    let mut quota = Stored::new("ResourceQuota");
    quota.apply("one", json!({"spec": {"hard": {"cpu": 0.5}}}));
    let before = quota.live.clone();
    quota.apply("one", json!({"spec": {"hard": {"cpu": 0.5}}}));
    assert_eq!(quota.live, before);
}

#[test]
fn kubectl_takes_over_what_it_last_applied_and_keeps_the_annotation_current() {
    let config = |values| json!({"apiVersion": "v1", "data": values});
    let mut map = Stored::new("ConfigMap");
    let mut created = config(json!({"a": "1", "b": "edited"}));
    created["metadata"]["annotations"][LAST_APPLIED] = config(json!({"a": "1", "b": "1"})).to_string().into();
    map.patch("old", created);

    assert_eq!(map.conflicts("other", config(json!({"a": "2"}))), [r#""old" using v1 .data.a"#]);
    assert_eq!(map.conflicts("kubectl", config(json!({"a": "2", "b": "2"}))), [r#""old" using v1 .data.b"#]);
    map.apply("kubectl", config(json!({"a": "2"})));
    assert_eq!(map.at("/metadata/annotations")[LAST_APPLIED], "{\"apiVersion\":\"v1\",\"data\":{\"a\":\"2\"}}\n");
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn applying_twice_changes_nothing((schema, mut config) in object()) {
        config["metadata"] = json!({"name": "a"});
        match apply(schema, None, &config, &manager("one", 1), false) {
            Ok(once) => prop_assert_eq!(apply(schema, Some(&once), &config, &manager("one", 2), false), Ok(once)),
            // Generated lists may repeat or lack a key.
            Err(error) => prop_assert!(error.to_string().contains("key"), "{error}"),
        }
    }

    #[test]
    fn managers_of_disjoint_items_never_conflict_and_each_gets_what_it_last_stated(
        steps in vec((0..3_usize, btree_map(1..5_usize, "[ab]", 0..4)), 1..12),
    ) {
        let mut service = Stored::new("Service");
        let mut stated = [const { Vec::new() }; 3];
        for (who, names) in steps {
            let item = |(port, name)| json!({"name": name, "port": 10 * who + port, "targetPort": 1});
            stated[who] = names.into_iter().map(item).collect();
            service.apply(&who.to_string(), ports(stated[who].clone().into()));

            let texts = |items: &[Value]| BTreeSet::from_iter(items.iter().map(Value::to_string));
            let stored = service.at("/spec/ports").as_array().cloned().unwrap_or_default();
            prop_assert_eq!(texts(&stored), texts(&stated.concat()));
        }
    }
}
