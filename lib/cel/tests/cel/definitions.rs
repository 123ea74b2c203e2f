use kicksled_cel::{Compiler, Expression, Rules};
use kicksled_model::field_error::Reason;
use serde_json::json;

use crate::{assert_one_says, fields, list_of, object, of_type, refusals, ruled};

#[test]
fn each_part_of_a_rule_is_blamed_by_name() {
    for (rule, part, reason) in [
        (json!({"rule": " "}), "rule", Reason::Required),
        (json!({"rule": "true &&\ntrue"}), "message", Reason::Required),
        (json!({"rule": "true", "message": "a\nb"}), "message", Reason::Invalid),
        (json!({"rule": "true", "messageExpression": "self"}), "messageExpression", Reason::Invalid),
        (json!({"rule": "true", "reason": "Because"}), "reason", Reason::NotSupported),
        (json!({"rule": "true", "fieldPath": ".a"}), "fieldPath", Reason::Invalid),
        (json!({"rule": "true", "optionalOldSelf": true}), "optionalOldSelf", Reason::Invalid),
    ] {
        let found: Vec<_> =
            refusals(&ruled(of_type("integer"), rule)).into_iter().map(|f| (f.field, f.reason)).collect();
        assert_eq!(found, [(format!("properties[spec].x-kubernetes-validations[0].{part}"), reason)]);
    }
}

#[test]
fn items_without_keys_have_no_old_self() {
    let schema = list_of(ruled(of_type("integer"), "self == oldSelf"), Some(5));
    assert_one_says(&refusals(&schema), "uncorrelatable portion of the schema within properties[spec]");
}

#[test]
fn a_default_must_keep_the_rules() {
    let mut schema = object(json!({"size": ruled(of_type("integer"), "self > 0")}));
    schema["default"] = json!({"size": 0});
    assert_eq!(fields(refusals(&schema)), ["properties[spec].default.size"]);
}

#[test]
fn a_schema_that_is_not_structural_gets_faults_and_no_panic() {
    for schema in [json!({}), of_type("array"), json!({"type": 1, "properties": [], "items": [{}]})] {
        assert_one_says(&refusals(&ruled(schema, "true")), "needs a type");
    }
}

#[test]
fn what_is_compiled_can_be_shared_between_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(Rules, Compiler, Expression)>();
}
