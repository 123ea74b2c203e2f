//! What differs between two versions of an object, one field at a time.
//!
//! The items of a list are paired by what names them, so that one endpoint leaving does not read as all later ones
//! changing. Those left over are paired in order, so a port that is renumbered is one change and not two:
//!
//! ```text
//! spec.ports[http].port   9999 → 9998
//! ```

use std::collections::{BTreeMap, BTreeSet};

use kicksled_model::json::items;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::words::shortened;

const MAX_VALUE: usize = 300;

/// Where an item of a list may keep its name, the best first.
const NAME_POINTERS: [&str; 5] = ["/targetRef/name", "/name", "/type", "/ip", "/addresses/0"];

/// One field that a change has added, altered or removed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    pub path: String,
    /// As JSON, and cut short if it is long. `None` if the field was not there.
    pub before: Option<String>,
    pub after: Option<String>,
}

pub(super) fn fields(before: &Value, after: &Value) -> Vec<Field> {
    let mut fields = Vec::new();
    compare("", before, after, &mut fields);
    fields
}

fn compare(path: &str, before: &Value, after: &Value, fields: &mut Vec<Field>) {
    // Who owns which field is no part of what an object means.
    if before == after || path == "metadata.managedFields" {
        return;
    }
    let found = fields.len();
    match (before, after) {
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let names = [before, after].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
            for name in BTreeSet::from_iter(names) {
                let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
                let dot = if path.is_empty() { "" } else { "." };
                let path = if is_plain { format!("{path}{dot}{name}") } else { format!("{path}[{name:?}]") };
                compare(&path, &before[name], &after[name], fields);
            }
        }
        (Value::Array(_) | Value::Null, Value::Array(_) | Value::Null)
            if items(before).chain(items(after)).all(Value::is_object) =>
        {
            for (name, old, new) in pairs(before, after) {
                compare(&format!("{path}[{name}]"), old, new, fields);
            }
        }
        _ => return fields.push(leaf(path, before, after)),
    }
    // Such as `emptyDir: {}`, which has no fields that could be listed instead.
    if fields.len() == found && (before.is_null() || after.is_null()) {
        fields.push(leaf(path, before, after));
    }
}

fn leaf(path: &str, before: &Value, after: &Value) -> Field {
    let show = |value: &Value| (!value.is_null()).then(|| shortened(&value.to_string(), MAX_VALUE));
    Field { path: path.to_owned(), before: show(before), after: show(after) }
}

/// Pairs the items of two lists, each pair with a name to show. An item with no partner is paired with null.
fn pairs<'a>(before: &'a Value, after: &'a Value) -> Vec<(String, &'a Value, &'a Value)> {
    let named = |list: &'a Value| {
        let name = |item: &'a Value| {
            NAME_POINTERS.iter().find_map(|at| item.pointer(at)?.as_str().filter(|it| !it.is_empty()))
        };
        let names = Vec::from_iter(items(list).map(name));
        let are_distinct = BTreeSet::from_iter(names.iter().flatten()).len() == names.len();
        let each = items(list).zip(names).enumerate();
        Vec::from_iter(each.map(|(index, (item, name))| {
            (name.filter(|_| are_distinct).map_or_else(|| index.to_string(), str::to_owned), item)
        }))
    };
    let (old, new) = (named(before), named(after));
    let kept = BTreeSet::from_iter(new.iter().map(|(name, _)| name.clone()));
    let (same, gone): (Vec<_>, Vec<_>) = old.into_iter().partition(|(name, _)| kept.contains(name));
    let (same, mut gone) = (BTreeMap::from_iter(same), gone.into_iter());
    let mut pairs = Vec::new();
    for (name, item) in new {
        let partner = same.get(&name).copied().or_else(|| gone.next().map(|(_, item)| item));
        pairs.push((name, partner.unwrap_or(&Value::Null), item));
    }
    pairs.extend(gone.map(|(name, item)| (name, item, &Value::Null)));
    pairs
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn diff(before: Value, after: Value) -> Vec<String> {
        let show = |value: Option<String>| value.unwrap_or_else(|| "none".to_owned());
        let line = |Field { path, before, after }| format!("{path}: {} -> {}", show(before), show(after));
        fields(&before, &after).into_iter().map(line).collect()
    }

    #[test]
    fn removing_the_first_item_does_not_change_the_later_ones() {
        let (a, b) = (json!({"ip": "a"}), json!({"ip": "b"}));
        assert_eq!(diff(json!({"all": [a, b]}), json!({"all": [b]})), [r#"all[a].ip: "a" -> none"#]);
    }

    #[test]
    fn a_renamed_item_is_one_change() {
        let ports = |name| json!({"ports": [{"name": name, "port": 80}]});
        assert_eq!(diff(ports("http"), ports("web")), [r#"ports[web].name: "http" -> "web""#]);
    }

    #[test]
    fn an_empty_object_is_a_change_and_managed_fields_are_not() {
        let after = json!({"emptyDir": {}, "metadata": {"managedFields": [{"manager": "a"}]}});
        assert_eq!(diff(json!({"metadata": {}}), after), ["emptyDir: none -> {}"]);
    }
}
