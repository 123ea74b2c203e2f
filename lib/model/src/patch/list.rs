//! The lists of a strategic merge patch: which items there are afterwards, and in which order.
//!
//! Order matters, since init containers run in it and variables refer to those before them. The items that the patch
//! names come in the patch's order. The others keep theirs, and each goes in front of the next named item only if it
//! stood in front of it before. A new item stood nowhere, so nothing is put in front of it:
//!
//! ```text
//! list      patch    result
//! a b c     d        d a b c
//! a b c     c a      b c a
//! a b c     b d      a b d c
//! ```

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::strategic::{Directive, Merger};
use super::{PatchError, Result};
use crate::schema::Schema;

/// A patch that repeats an item makes the lists inside that item be read again each time, so the total is limited.
const MAX_LIST_BYTES: usize = 64 << 20;

/// What tells an item from the others, as JSON: its merge key, or the whole of a scalar.
type Key = String;
type Item = (Key, Value);
/// The index at which each key first appears in some list.
type Positions = BTreeMap<Key, usize>;

impl Merger {
    /// Merges `patch` into `target`, or replaces it, as the schema says. `order` is the list's `$setElementOrder`.
    pub(super) fn list(
        &mut self,
        target: &mut Vec<Value>,
        patch: Option<&[Value]>,
        order: Option<&[Value]>,
        schema: Option<Schema>,
    ) -> Result {
        let merge_key = schema.and_then(Schema::patch_merge_key);
        let merges = schema.is_some_and(Schema::patch_merges);
        if !merges && let Some(patch) = patch {
            *target = patch.to_vec();
            return order.map_or(Ok(()), |_| self.list(target, None, order, schema));
        }

        let changes = self.changes(patch.unwrap_or_default(), merge_key)?;
        let (mut items, new) = if changes.replaces {
            (changes.items, Vec::new())
        } else {
            (self.items(std::mem::take(target), merge_key)?, changes.items)
        };
        let old_length = items.len();
        items.retain(|(key, _)| changes.replaces || !changes.deleted.contains(key));
        // Under a `$setElementOrder`, Kubernetes counts one new item for each deleted one as having stood at the end.
        let placed = if order.is_some() { old_length } else { items.len() };
        let named = match order {
            Some(order) => positions(&self.items(order.to_vec(), merge_key)?),
            None => positions(&new),
        };

        self.merge_items(&mut items, new, schema.and_then(Schema::items))?;
        let before = positions(items.iter().take(placed));
        // Scalars merge as a set does.
        if merge_key.is_none() && patch.is_some() {
            let mut seen = BTreeSet::new();
            items.retain(|(key, _)| seen.insert(key.clone()));
        }
        *target = arrange(items, &named, &before);
        Ok(())
    }

    /// Checks that a `$setElementOrder` holds the items that its patch sets, in the same order.
    pub(super) fn check_order(&mut self, patch: &[Value], order: &[Value], schema: Option<Schema>) -> Result {
        let merge_key = schema.and_then(Schema::patch_merge_key);
        let mut rest = self.items(order.to_vec(), merge_key)?.into_iter();
        let changes = self.changes(patch, merge_key)?;
        if order.is_empty() || changes.items.iter().all(|(key, _)| rest.any(|(next, _)| next == *key)) {
            return Ok(());
        }
        Err(PatchError::malformed("$setElementOrder must list all of the patch's items, in the patch's order"))
    }

    pub(super) fn delete_scalars(&mut self, target: &mut Vec<Value>, unwanted: &[Value]) -> Result {
        let unwanted = positions(&self.items(unwanted.to_vec(), None)?);
        let items = self.items(std::mem::take(target), None)?;
        target.extend(items.into_iter().filter(|(key, _)| !unwanted.contains_key(key)).map(|(_, item)| item));
        Ok(())
    }

    /// Merges each new item into the first one with its key, or else appends it.
    fn merge_items(&mut self, items: &mut Vec<Item>, new: Vec<Item>, schema: Option<Schema>) -> Result {
        let mut found = positions(&*items);
        for (key, patch) in new {
            let index = *found.entry(key.clone()).or_insert(items.len());
            match (items.get_mut(index), patch) {
                (Some((_, Value::Object(item))), Value::Object(patch)) => self.object(item, &patch, schema)?,
                (Some(_), _) => {}
                (None, item) => items.push((key, item)),
            }
        }
        Ok(())
    }

    fn changes(&mut self, patch: &[Value], merge_key: Option<&str>) -> Result<Changes> {
        let mut changes = Changes::default();
        for item in patch {
            match item.as_object().map_or(Ok(None), Directive::of)? {
                Some(Directive::Replace) => changes.replaces = true,
                Some(Directive::Delete) => changes.deleted.extend([self.key(item, merge_key)?]),
                None => changes.items.push((self.key(item, merge_key)?, item.clone())),
            }
        }
        Ok(changes)
    }

    fn items(&mut self, list: Vec<Value>, merge_key: Option<&str>) -> Result<Vec<Item>> {
        list.into_iter().map(|item| Ok((self.key(&item, merge_key)?, item))).collect()
    }

    fn key(&mut self, item: &Value, merge_key: Option<&str>) -> Result<Key> {
        let scalar =
            merge_key.map_or(Some(item), |name| item.get(name)).filter(|key| !key.is_object() && !key.is_array());
        let key = scalar.map(Value::to_string).ok_or_else(|| match merge_key {
            Some(name) => PatchError::malformed(format!("each item must have a scalar {name:?}, the list's merge key")),
            None => PatchError::malformed("each item must be a scalar, since the list has no merge key"),
        })?;
        self.list_bytes += size_of::<Value>() + key.len();
        if self.list_bytes > MAX_LIST_BYTES {
            let limit = MAX_LIST_BYTES >> 20;
            return Err(PatchError::TooLarge(format!("the patch merges more than the limit of {limit} MiB of lists")));
        }
        Ok(key)
    }
}

/// The items of a patch's list, grouped by their directive.
#[derive(Default)]
struct Changes {
    items: Vec<Item>,
    deleted: BTreeSet<Key>,
    replaces: bool,
}

fn positions<'a>(items: impl IntoIterator<Item = &'a Item>) -> Positions {
    let mut positions = Positions::new();
    for (index, (key, _)) in items.into_iter().enumerate() {
        positions.entry(key.clone()).or_insert(index);
    }
    positions
}

/// Interleaves the items that the patch named with the others, by the rule at the top.
fn arrange(items: Vec<Item>, named: &Positions, before: &Positions) -> Vec<Value> {
    let mut result = Vec::with_capacity(items.len());
    let (mut chosen, mut others): (Vec<_>, Vec<_>) = items.into_iter().partition(|(key, _)| named.contains_key(key));
    chosen.sort_by_cached_key(|(key, _)| named.get(key));
    others.sort_by_cached_key(|(key, _)| before.get(key));

    let mut others = others.into_iter().peekable();
    for (key, item) in chosen {
        let stood_in_front = |(other, _): &Item| before.get(other).zip(before.get(&key)).is_some_and(|(a, b)| a < b);
        while let Some((_, other)) = others.next_if(stood_in_front) {
            result.push(other);
        }
        result.push(item);
    }
    result.extend(others.map(|(_, other)| other));
    result
}
