//! Pruning, which is all that [`conform`](crate::conform()) does to a declared value.

use serde_json::Value;

use super::{CLOSED, Declared, OPEN};
use crate::conform::{Path, Result, Walk, whole};
use crate::schema::Schema;

impl Declared {
    /// Removes the fields that the schema does not know, and the nulls that it has no use for.
    pub(crate) fn prune(&self, walk: &mut Walk, schema: Schema, value: &mut Value, path: &Path) -> Result {
        match value {
            Value::Object(fields) => {
                path.check_keys(fields)?;
                if self.is_resource && path.is_root() {
                    fields.entry("metadata").or_insert(Value::Null);
                }
                fields.sort_keys();
                fields.retain(|name, value| match schema.field(name) {
                    Some(field) => !value.is_null() || field.declared().is_none_or(Self::keeps_null),
                    None => {
                        walk.note_unknown(&path.key(name));
                        false
                    }
                });
                fields.iter_mut().try_for_each(|(name, value)| {
                    schema.field(name).map_or(Ok(()), |field| walk.value(field, value, &path.key(name)))
                })
            }
            Value::Array(list) => {
                let items = schema.at(self.items.unwrap_or(if self.others == Some(OPEN) { OPEN } else { CLOSED }));
                list.iter_mut().enumerate().try_for_each(|(index, item)| walk.value(items, item, &path.index(index)))
            }
            Value::Number(number) if !number.is_i64() => {
                *value = number.as_f64().and_then(whole).unwrap_or_default();
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// A null is kept if its field has a default, which replaces it later.
    fn keeps_null(&self) -> bool {
        self.is_nullable || self.default.is_some()
    }
}
