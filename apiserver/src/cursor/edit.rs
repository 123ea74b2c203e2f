//! The cursor that writes.
//!
//! Most defaults apply only inside something that the user gave: a probe's timeout, if there is a probe. So an edit
//! beneath an absent field does nothing, and a rule need not ask first.

use kicksled_model::schema::Schema;
use serde_json::{Map, Value};

use super::{Cursor, SchemaCheck};

/// A place in an object that may be changed.
pub(crate) struct Edit<'a> {
    value: Option<&'a mut Value>,
    schema_check: SchemaCheck<'a>,
}

impl<'a> Edit<'a> {
    pub(crate) fn new(object: &'a mut Value, schema: Schema<'a>) -> Self {
        Self { value: Some(object), schema_check: SchemaCheck::of(schema) }
    }

    pub(crate) fn read(&self) -> Cursor<'_> {
        Cursor::reading(self.value.as_deref().unwrap_or(&Value::Null), self.schema_check)
    }

    /// Reads a field.
    #[track_caller]
    pub(crate) fn get<'b>(&'b self, name: &'b str) -> Cursor<'b> {
        self.read().at(name)
    }

    #[track_caller]
    pub(crate) fn at(&mut self, name: &str) -> Edit<'_> {
        let value = self.value.as_deref_mut().and_then(|value| value.get_mut(name));
        Edit { value, schema_check: self.schema_check.field(name) }
    }

    /// Steps to a struct or a map, which is made if it is absent.
    #[track_caller]
    pub(crate) fn make(&mut self, name: &str) -> Edit<'_> {
        self.default(name, Map::new()).at(name)
    }

    /// The items of the list in this field.
    #[track_caller]
    pub(crate) fn each<'b>(&'b mut self, name: &str) -> impl Iterator<Item = Edit<'b>> + use<'b> {
        let Edit { value, schema_check } = self.at(name);
        let schema_check = schema_check.items();
        let items = value.and_then(Value::as_array_mut).into_iter().flatten();
        items.map(move |item| Edit { value: Some(item), schema_check })
    }

    /// Sets a field that is absent.
    #[track_caller]
    pub(crate) fn default(&mut self, name: &str, value: impl Into<Value>) -> &mut Self {
        if self.get(name).is_set() || self.value.is_none() { self } else { self.set(name, value) }
    }

    /// Sets a field that is absent, or has its zero value.
    #[track_caller]
    pub(crate) fn default_if_empty(&mut self, name: &str, value: impl Into<Value>) -> &mut Self {
        if self.get(name).is_empty() { self.set(name, value) } else { self }
    }

    /// Sets a field. Null removes it, so that copying an absent field leaves an absent field.
    #[track_caller]
    pub(crate) fn set(&mut self, name: &str, value: impl Into<Value>) -> &mut Self {
        self.schema_check.field(name);
        if let Some(Value::Object(fields)) = &mut self.value {
            match value.into() {
                Value::Null => fields.remove(name),
                value => fields.insert(name.to_owned(), value),
            };
        }
        self
    }

    #[track_caller]
    pub(crate) fn remove(&mut self, name: &str) -> &mut Self {
        self.set(name, Value::Null)
    }

    /// Gives a field the value that it has in `other`, a struct of the same type.
    #[track_caller]
    pub(crate) fn copy(&mut self, name: &str, other: Cursor<'_>) -> &mut Self {
        self.set(name, other.at(name).value().clone())
    }

    /// Keeps the items of the list in this field that pass a test.
    #[track_caller]
    pub(crate) fn retain(&mut self, name: &str, mut keep: impl FnMut(Cursor<'_>) -> bool) {
        let Edit { value, schema_check } = self.at(name);
        let schema_check = schema_check.items();
        if let Some(Value::Array(items)) = value {
            items.retain(|item| keep(Cursor::reading(item, schema_check)));
        }
    }

    /// Adds an item to the list in this field, which is made if it is absent.
    #[track_caller]
    pub(crate) fn push(&mut self, name: &str, item: impl Into<Value>) {
        if let Some(Value::Array(items)) = self.default(name, Value::Array(Vec::new())).at(name).value {
            items.push(item.into());
        }
    }
}

impl From<Cursor<'_>> for Value {
    fn from(cursor: Cursor<'_>) -> Self {
        cursor.value().clone()
    }
}
