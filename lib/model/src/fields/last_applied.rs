//! Switching from client-side apply to server-side apply, and back.
//!
//! Plain `kubectl apply` keeps its last configuration in an annotation, and its writes are ordinary updates. Without
//! help, the first `kubectl apply --server-side` would conflict with the same user's earlier writes.

use serde_json::Value;

use super::compare::compare;
use super::parts::Keys;
use super::set::FieldSet;
use super::{Manager, stated_fields};
use crate::json;
use crate::schema::Schema;
use crate::well_known::LAST_APPLIED;

/// kubectl's name for itself when it applies on the server.
const KUBECTL: &str = "kubectl";
/// What validation allows all of an object's annotations together.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// The fields that kubectl may change without a conflict: those that are still as its annotation has them. An
/// annotation that cannot be understood hands nothing over.
pub(super) fn handed_over(schema: Schema, live: &Value, manager: &Manager) -> FieldSet {
    let unchanged = |text: &str| {
        let last = json::parse(text.as_bytes()).ok()?.value;
        let mut fields =
            stated_fields(schema, &last, Keys::Unique).ok().filter(|_| last["apiVersion"] == manager.api_version)?;
        let since = compare(schema, &last, live);
        fields.subtract(&since.written);
        fields.subtract(&since.removed);
        Some(fields)
    };
    annotation(live, manager).and_then(unchanged).unwrap_or_default()
}

/// If the object has the annotation, makes it say what kubectl has now applied, for the next client-side apply.
pub(super) fn keep_current(object: &mut Value, config: &Value, manager: &Manager) {
    if annotation(object, manager).is_none() {
        return;
    }
    let mut config = config.clone();
    if let Some(Value::Object(annotations)) = config.pointer_mut("/metadata/annotations") {
        annotations.remove(LAST_APPLIED);
    }
    config.sort_all_objects();
    // Spelt as kubectl would, or it would see a change to make.
    let text = format!("{config}\n").replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");

    let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") else { return };
    annotations.insert(LAST_APPLIED.into(), text.into());
    let bytes: usize = annotations.iter().map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
    // Outgrowing the annotation is a common reason to apply on the server, so it must not fail the write.
    if bytes > MAX_ANNOTATION_BYTES {
        annotations.remove(LAST_APPLIED);
    }
}

fn annotation<'a>(object: &'a Value, manager: &Manager) -> Option<&'a str> {
    object["metadata"]["annotations"][LAST_APPLIED].as_str().filter(|text| manager.name == KUBECTL && !text.is_empty())
}
