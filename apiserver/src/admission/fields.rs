//! Reading and defaulting the fields of an object.

use serde_json::{Value, json};

/// The lists of a Pod's spec that hold containers, in the order in which upstream's messages name them.
pub(crate) const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// The text of a metadata field, which is empty if there is none.
pub(crate) fn meta<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

pub(super) fn set_if_absent(field: &mut Value, value: Value) {
    if field.is_null() {
        *field = value;
    }
}

pub(super) fn add_once(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) if items.contains(&item) => {}
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

/// The name of the newest class that is annotated as the default. `singular` is as in `storageclass`.
pub(super) fn newest_default(classes: &[Value], singular: &str) -> Option<String> {
    let marks = ["", ".beta"].map(|stage| format!("{singular}{stage}.kubernetes.io/is-default-class"));
    let defaults =
        classes.iter().filter(|class| marks.iter().any(|mark| class["metadata"]["annotations"][mark] == "true"));
    let newest = defaults.min_by(|a, b| meta(b, "creationTimestamp").cmp(meta(a, "creationTimestamp")));
    newest.map(|class| meta(class, "name").to_owned())
}
