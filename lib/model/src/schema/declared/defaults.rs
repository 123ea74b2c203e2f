//! The `default`s of a declared schema, which are filled in after pruning and before checking.
//!
//! A default is itself defaulted: `spec: {default: {}}` brings along the defaults of all of `spec`'s fields.

use serde_json::Value;

use super::Declared;
use crate::schema::{Fact, Schema};

const MAX_DEFAULTED_BYTES: usize = 3 << 20;

impl Schema<'_> {
    /// What an absent field stands for, if its schema says.
    pub(crate) fn default(self) -> Option<Value> {
        let stated = || serde_json::from_str(self.facts(Fact::Default).next()?).ok();
        self.declared().map_or_else(stated, |declared| Some(declared.default.as_ref()?.0.clone()))
    }

    /// Gives each field that is absent, or null and not nullable, its declared default. A built-in schema has none.
    ///
    /// Defaults within defaults multiply, so this stops once it has added more than any object may hold.
    pub fn fill_defaults(self, value: &mut Value) {
        let mut bytes_left = MAX_DEFAULTED_BYTES;
        self.fill(value, &mut bytes_left);
    }

    fn fill(self, value: &mut Value, bytes_left: &mut usize) {
        let Some(declared) = self.declared() else { return };
        if value.is_null() && !declared.is_nullable {
            *value = declared.default_within(bytes_left).unwrap_or_default();
        }
        match value {
            Value::Object(fields) => {
                for (name, &node) in &declared.properties {
                    if let Some(property) = self.at(node).declared()
                        && property.default.is_some()
                        && !fields.contains_key(&**name)
                        && let Some(default) = property.default_within(bytes_left)
                    {
                        fields.insert(name.to_string(), default);
                    }
                }
                for (name, field) in fields {
                    if let Some(schema) = self.stated_field(name) {
                        schema.fill(field, bytes_left);
                    }
                }
            }
            Value::Array(list) => {
                if let Some(items) = self.items() {
                    list.iter_mut().for_each(|item| items.fill(item, bytes_left));
                }
            }
            _ => {}
        }
    }
}

impl Declared {
    /// A copy of the default, if any `bytes_left` is left to take its size from.
    fn default_within(&self, bytes_left: &mut usize) -> Option<Value> {
        let (default, bytes) = self.default.as_ref().filter(|_| *bytes_left > 0)?;
        *bytes_left = bytes_left.saturating_sub(*bytes);
        Some(default.clone())
    }
}
