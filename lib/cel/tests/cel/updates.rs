use serde_json::{Value, json};

use crate::{assert_one_says, faults, fields, list_of, object, of_type, ruled};

fn ports(number: Value) -> Value {
    let items = object(json!({"name": of_type("string"), "number": number}));
    json!({"type": "array", "items": items, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]})
}

#[test]
fn a_transition_rule_runs_only_where_there_was_a_value() {
    let schema = ruled(of_type("integer"), "self > oldSelf");
    assert_eq!(faults(&schema, json!(1), None), []);
    assert_eq!(faults(&schema, json!(1), Some(Value::Null)), []);
    assert_one_says(&faults(&schema, json!(1), Some(json!(1))), "failed rule: self > oldSelf");
}

#[test]
fn an_optional_old_self_lets_a_rule_judge_a_creation() {
    let schema = ruled(of_type("integer"), json!({"rule": "oldSelf.hasValue() || self == 0", "optionalOldSelf": true}));
    assert_one_says(&faults(&schema, json!(1), None), "failed rule");
    assert_eq!(faults(&schema, json!(1), Some(json!(0))), []);
}

#[test]
fn items_meet_their_old_selves_by_key() {
    let schema = ports(ruled(of_type("integer"), "self == oldSelf"));
    let old = json!([{"name": "a", "number": 1}, {"name": "b", "number": 2}]);
    let new = json!([{"name": "b", "number": 2}, {"name": "c", "number": 9}, {"name": "a", "number": 9}]);
    assert_eq!(fields(faults(&schema, new, Some(old))), ["spec[2].number"]);
}

#[test]
fn a_value_that_already_broke_a_rule_may_stay_but_not_change() {
    let small = ruled(of_type("integer"), "self < 10");
    let schema = object(json!({"kept": small, "changed": small}));
    let found = faults(&schema, json!({"kept": 20, "changed": 21}), Some(json!({"kept": 20, "changed": 20})));
    assert_eq!(fields(found), ["spec.changed"]);
}

#[test]
fn an_item_without_keys_is_forgiven_only_while_its_whole_list_stays() {
    let schema = list_of(ruled(of_type("integer"), "self < 10"), None);
    assert_eq!(faults(&schema, json!([1, 20]), Some(json!([1, 20]))), []);
    assert_eq!(fields(faults(&schema, json!([2, 20]), Some(json!([1, 20])))), ["spec[1]"]);
}

#[test]
fn reordering_items_with_keys_is_no_change() {
    let schema = ruled(ports(of_type("integer")), "size(self) < 2");
    assert_eq!(faults(&schema, json!([{"name": "a"}, {"name": "b"}]), Some(json!([{"name": "b"}, {"name": "a"}]))), []);
}
