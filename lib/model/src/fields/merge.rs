//! The two edits that an apply makes: remove what its manager gave up, and lay the configuration over the rest.

use std::collections::HashMap;

use serde_json::Value;

use super::parts::{Part, field_step, is_divisible, is_field, item_step, parts};
use super::set::FieldSet;
use crate::schema::Schema;

/// Lays `config` over `live`. A null clears an indivisible value, but takes no parts away: they may be somebody else's.
pub(super) fn merge(schema: Schema, live: Option<&Value>, config: &Value) -> Value {
    match live.filter(|live| is_divisible(schema, live) && (config.is_null() || is_divisible(schema, config))) {
        Some(Value::Object(live)) if !live.is_empty() => {
            let unstated = live.iter().filter(|(name, _)| config.get(name).is_none());
            let merged = |name: &String, value| Some((name.clone(), merge(schema.field(name)?, live.get(name), value)));
            let stated = config.as_object().into_iter().flatten().filter_map(|(name, value)| merged(name, value));
            unstated.map(|(name, value)| (name.clone(), value.clone())).chain(stated).collect()
        }
        Some(live @ Value::Array(items)) if !items.is_empty() => {
            merge_items(&parts(schema, live), &parts(schema, config))
        }
        _ => config.clone(),
    }
}

/// The configuration's items come in its order, and the others stay where they were as far as that allows.
///
/// With `a x b y` stored, `a n b` gives `a x n b y`: a new item goes just before the next stored one that is stated,
/// or else last. `b a` gives `x b y a`: `a` is passed over, since it must wait for `b`.
fn merge_items(live: &[Part], config: &[Part]) -> Value {
    let positions: HashMap<&str, usize> = config.iter().enumerate().map(|(at, item)| (&*item.step, at)).collect();
    // Stored items that have the same key are replaced, all together, by the one that is stated.
    let mut stored: HashMap<&str, Option<&Value>> = HashMap::new();
    for item in live {
        stored.entry(&item.step).and_modify(|only| *only = None).or_insert(Some(item.value));
    }
    // Nor can one stored item be merged into several that are stated.
    for (_, item) in config.iter().enumerate().filter(|(at, item)| positions[&*item.step] != *at) {
        stored.entry(&item.step).and_modify(|only| *only = None);
    }
    let merged = |item: &Part| merge(item.schema, stored.get(&*item.step).copied().flatten(), item.value);

    let mut shared = (0..config.len()).filter(|&at| stored.contains_key(&*config[at].step)).peekable();
    let (mut list, mut done) = (Vec::new(), 0);
    for item in live {
        match positions.get(&*item.step) {
            None => list.push(item.value.clone()),
            Some(at) if shared.next_if_eq(at).is_some() => {
                list.extend(config[done..=*at].iter().map(merged));
                done = at + 1;
            }
            Some(_) => {}
        }
    }
    list.extend(config[done..].iter().map(merged));
    Value::Array(list)
}

/// Removes the parts of `value` that the applier `had` and that are no longer `wanted`, by it or by anyone.
///
/// A struct's field counts as held by whoever holds anything in it, so its defaults are removed with the last manager's
/// fields. A list item is held only by those who stated or added it, and goes even if somebody has since edited it.
pub(super) fn prune(schema: Schema, value: &mut Value, had: &FieldSet, wanted: &FieldSet) {
    if !is_divisible(schema, value) {
        return;
    }
    let nothing = FieldSet::default();
    let stays = |step: &str, part: Option<Schema>, value: &mut Value| {
        let holds = |set: &FieldSet| set.is_member || is_field(schema, step);
        let (Some(schema), Some(had)) = (part, had.get(step)) else { return true };
        let wanted = wanted.get(step);
        if holds(had) && !wanted.is_some_and(holds) {
            return false;
        }
        prune(schema, value, had, wanted.unwrap_or(&nothing));
        true
    };
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.retain(|name, value| stays(&field_step(name), schema.field(name), value));
            // An empty struct can differ in meaning from an absent one, and no manager stated it.
            if fields.is_empty() {
                *value = Value::Null;
            }
        }
        Value::Array(items) => items.retain_mut(|item| stays(&item_step(schema, item), schema.items(), item)),
        _ => {}
    }
}
