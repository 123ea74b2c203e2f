//! Keeps a Secret's values off screens and projectors. Its keys, and that a value has changed, can still be seen.

use kicksled_store::Key;
use serde_json::Value;

/// Tools keep copies of a whole manifest in annotations, each under a name of its own, so all of them are hidden.
const HIDDEN: [&str; 3] = ["/data", "/stringData", "/metadata/annotations"];

pub(super) fn hide(key: &Key, before: &mut Value, after: &mut Value) {
    if key.collection() != "secrets" {
        return;
    }
    for pointer in HIDDEN {
        let old = before.pointer_mut(pointer).and_then(Value::as_object_mut);
        for (name, value) in after.pointer_mut(pointer).and_then(Value::as_object_mut).into_iter().flatten() {
            let has_changed = old.as_ref().and_then(|old| old.get(name)).is_some_and(|old| old != value);
            *value = if has_changed { "(hidden, changed)" } else { "(hidden)" }.into();
        }
        old.into_iter().flatten().for_each(|(_, value)| *value = "(hidden)".into());
    }
}
