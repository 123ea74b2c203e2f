//! What `kubectl apply` does to an object between reading it and sending it.

use serde_json::Value;

/// `80.0` is sent as `80`, and an annotation without a value as an empty one.
pub(super) fn normalize(manifest: &mut Value) {
    if let Some(Value::Object(annotations)) = manifest.pointer_mut("/metadata/annotations") {
        annotations.values_mut().filter(|value| value.is_null()).for_each(|value| *value = "".into());
    }
    round_whole_numbers(manifest);
}

/// The merge patch that sets a manifest's fields. A Deployment's strategy is one of several, so kubectl removes the
/// settings of the former one, even if they were only defaults.
pub(super) fn as_patch(mut manifest: Value) -> Value {
    if (&manifest["apiVersion"], &manifest["kind"]) == (&"apps/v1".into(), &"Deployment".into())
        && let Some(Value::Object(strategy)) = manifest.pointer_mut("/spec/strategy")
    {
        strategy.entry("rollingUpdate").or_insert(Value::Null);
    }
    manifest
}

fn round_whole_numbers(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(round_whole_numbers),
        Value::Array(items) => items.iter_mut().for_each(round_whole_numbers),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().and_then(|float| float.to_string().parse::<i64>().ok()) {
                *number = whole.into();
            }
        }
        _ => {}
    }
}
