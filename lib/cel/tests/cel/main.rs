//! The crate through its public interface. What upstream gives for each function is in the parity group `cel`.

mod bounds;
mod conditions;
mod definitions;
mod expressions;
mod updates;
mod variables;

use kicksled_cel::Rules;
use kicksled_model::field_error::FieldError;
use serde_json::{Value, json};

/// The schema with one rule, which may be given as its source alone.
fn ruled(mut schema: Value, rule: impl Into<Value>) -> Value {
    let rule = rule.into();
    schema["x-kubernetes-validations"] = if rule.is_string() { json!([{"rule": rule}]) } else { json!([rule]) };
    schema
}

fn of_type(name: &str) -> Value {
    json!({"type": name})
}

fn list_of(items: Value, max_items: Option<u64>) -> Value {
    json!({"type": "array", "items": items, "maxItems": max_items})
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

/// Why a definition with this `spec` would be refused.
fn refusals(spec: &Value) -> Vec<FieldError> {
    Rules::compile(&object(json!({"spec": spec}))).1
}

/// The faults of a value as `spec`, whether or not its definition would have been accepted.
fn faults(spec: &Value, new: Value, old: Option<Value>) -> Vec<FieldError> {
    let (rules, _) = Rules::compile(&object(json!({"spec": spec})));
    rules.check(&json!({"spec": new}), old.map(|old| json!({"spec": old})).as_ref())
}

fn fields(faults: Vec<FieldError>) -> Vec<String> {
    faults.into_iter().map(|fault| fault.field).collect()
}

#[track_caller]
fn assert_one_says(faults: &[FieldError], phrase: &str) {
    assert!(matches!(faults, [fault] if fault.message.contains(phrase)), "no lone {phrase:?} in {faults:?}");
}
