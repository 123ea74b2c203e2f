//! What a write changed, as sets of fields.

use std::collections::BTreeMap;

use serde_json::Value;

use super::parts::{is_divisible, parts};
use super::set::FieldSet;
use crate::schema::Schema;

#[derive(Default)]
pub(super) struct Changes {
    /// Added, or given another value. To reorder a list's items changes none of them.
    pub(super) written: FieldSet,
    pub(super) removed: FieldSet,
}

pub(super) fn compare(schema: Schema, old: &Value, new: &Value) -> Changes {
    compare_all(schema, &[old], &[new])
}

/// Compares what one path leads to on each side: nothing, a value, or several list items that have the same key.
/// No path leads into just one of several, so they count as a single indivisible value.
fn compare_all(schema: Schema, old: &[&Value], new: &[&Value]) -> Changes {
    let mut changes = Changes::default();
    if old == new {
        return changes;
    }
    let mut pairs: BTreeMap<String, (Schema, [Vec<&Value>; 2])> = BTreeMap::new();
    for (side, values) in [old, new].into_iter().enumerate() {
        let [value] = values else { continue };
        for part in parts(schema, value) {
            let (_, sides) = pairs.entry(part.step).or_insert((part.schema, Default::default()));
            sides[side].push(part.value);
        }
    }
    changes.removed.is_member = new.is_empty();
    let is_edited_within = matches!((old, new), ([_], [new]) if !pairs.is_empty() && is_divisible(schema, new));
    changes.written.is_member = !new.is_empty() && !is_edited_within;
    for (step, (schema, [old, new])) in pairs {
        let below = compare_all(schema, &old, &new);
        if !below.removed.is_empty() {
            changes.removed.put(step.clone(), below.removed);
        }
        changes.written.put(step, below.written);
    }
    changes
}
