//! Reading, checking and editing an object, one field at a time.
//!
//! A [`Cursor`] stands on one field of a JSON tree, whether the field is there or not. Stepping never fails, and an
//! absent field reads as its zero value, as it does in upstream's Go structs. Rules are written on the cursor, one to a
//! line, and whatever they find is recorded under the field that the cursor stands on:
//!
//! ```text
//! port.at("name").required_if(several).is(dns_label).distinct(&mut names);
//! port.at("port").expected().in_range(1..=65535);
//! ```
//!
//! Nearly every write is valid, so a cursor does not spell out its path as it goes. It knows which value it is on, and
//! only an error looks for that value from the root. In debug builds it carries the schema too, so a misspelt field
//! name fails the first test that reaches it, where it would otherwise read as absent for ever.

mod check;
mod edit;
mod report;
#[cfg(test)]
mod tests;

use kicksled_model::Quantity;
use kicksled_model::schema::Schema;
use serde_json::{Map, Value};

pub(crate) use check::{Form, Member};
pub(crate) use edit::Edit;
pub(crate) use kicksled_model::field_error::{FieldError, Reason};
use report::Report;

/// A place in an object.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    /// The value here or, if there is none, the last one on the way here.
    reached: &'a Value,
    /// The steps taken since `reached`. No rule names a field that lies deeper in what is absent.
    beyond: [Option<&'a str>; 4],
    schema_check: SchemaCheck<'a>,
    /// Where errors go. Cursors that only read have none, and nor has one whose field was already found missing.
    report: Option<&'a Report<'a>>,
}

impl<'a> Cursor<'a> {
    /// A cursor that only reads.
    pub(crate) fn new(object: &'a Value, schema: Schema<'a>) -> Self {
        Self::reading(object, SchemaCheck::of(schema))
    }

    /// Runs rules on an object, and returns what they found.
    pub(crate) fn check(object: &Value, schema: Schema<'_>, rules: impl FnOnce(Cursor<'_>)) -> Vec<FieldError> {
        let report = Report::new(object, schema);
        rules(Cursor { report: Some(&report), ..Cursor::new(object, schema) });
        report.into_errors()
    }

    fn reading(value: &'a Value, schema_check: SchemaCheck<'a>) -> Self {
        Self { reached: value, beyond: [None; 4], schema_check, report: None }
    }

    /// Steps to a field of a struct, or to a key of a map.
    #[track_caller]
    pub(crate) fn at(mut self, name: &'a str) -> Self {
        self.schema_check = self.schema_check.field(name);
        if let Some(value) = self.value().get(name) {
            self.reached = value;
        } else if let Some(free) = self.beyond.iter_mut().find(|step| step.is_none()) {
            *free = Some(name);
        }
        self
    }

    /// The items of a list.
    #[track_caller]
    pub(crate) fn items(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
        let schema_check = self.schema_check.items();
        let items = self.value().as_array().map_or(&[][..], Vec::as_slice);
        items.iter().map(move |reached| Self { reached, schema_check, ..self })
    }

    /// The keys of a map, each with its value.
    pub(crate) fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        let entries = self.value().as_object().into_iter().flatten();
        entries.map(move |(key, reached)| {
            (key.as_str(), Self { reached, schema_check: self.schema_check.field(key), ..self })
        })
    }

    /// The item of a list that has this value in this field, such as the condition whose `type` is `Ready`.
    pub(crate) fn find(self, field: &'a str, value: &str) -> Option<Self> {
        self.items().find(|item| item.at(field).str() == value)
    }

    /// Whether the object here has the condition of this type in its status, and it is true.
    pub(crate) fn has_condition(self, condition: &str) -> bool {
        let found = self.at("status").at("conditions").find("type", condition);
        found.is_some_and(|found| found.at("status").str() == "True")
    }

    /// Null if the field is absent.
    pub(crate) fn value(self) -> &'a Value {
        if self.beyond[0].is_none() { self.reached } else { &Value::Null }
    }

    pub(crate) fn str(self) -> &'a str {
        self.value().as_str().unwrap_or_default()
    }

    /// The strings of a list.
    pub(crate) fn strs(self) -> impl Iterator<Item = &'a str> + Clone {
        self.items().map(Self::str)
    }

    pub(crate) fn int(self) -> i64 {
        self.value().as_i64().unwrap_or_default()
    }

    pub(crate) fn is_true(self) -> bool {
        self.value() == true
    }

    /// False itself, which an absent field is not.
    pub(crate) fn is_false(self) -> bool {
        self.value() == false
    }

    pub(crate) fn quantity(self) -> Option<Quantity> {
        self.str().parse().ok()
    }

    pub(crate) fn time(self) -> Option<jiff::Timestamp> {
        self.str().parse().ok()
    }

    /// How many items a list has, or entries a map.
    pub(crate) fn len(self) -> usize {
        let value = self.value();
        value.as_array().map(Vec::len).or(value.as_object().map(Map::len)).unwrap_or_default()
    }

    /// Whether the field is there, even with a zero value.
    pub(crate) fn is_set(self) -> bool {
        !self.value().is_null()
    }

    pub(crate) fn if_set(self) -> Option<Self> {
        self.is_set().then_some(self)
    }

    /// Whether the field is absent, or has its type's zero value.
    pub(crate) fn is_empty(self) -> bool {
        match self.value() {
            Value::Null => true,
            Value::Bool(flag) => !flag,
            Value::Number(_) => self.int() == 0,
            Value::String(text) => text.is_empty(),
            Value::Array(_) | Value::Object(_) => self.len() == 0,
        }
    }

    /// The names of the fields that differ between two structs. A name may come twice.
    pub(crate) fn changed_fields(self, old: Self) -> impl Iterator<Item = &'a str> {
        let fields = self.entries().chain(old.entries()).map(|(field, _)| field);
        fields.filter(move |field| !self.at(field).equals(old.at(field)))
    }

    pub(crate) fn equals(self, other: Cursor<'_>) -> bool {
        self.value() == other.value()
    }
}

/// The schema at a cursor, followed in debug builds only.
#[derive(Clone, Copy)]
struct SchemaCheck<'a>(Option<Schema<'a>>);

impl<'a> SchemaCheck<'a> {
    fn of(schema: Schema<'a>) -> Self {
        Self(cfg!(debug_assertions).then_some(schema))
    }

    #[track_caller]
    fn field(self, name: &str) -> Self {
        self.step(name, |schema| schema.field(name))
    }

    #[track_caller]
    fn items(self) -> Self {
        self.step("items", Schema::items)
    }

    #[track_caller]
    fn step(self, name: &str, step: impl FnOnce(Schema<'a>) -> Option<Schema<'a>>) -> Self {
        let Some(schema) = self.0.filter(|schema| !schema.is_free_form()) else { return Self(None) };
        let next = step(schema);
        debug_assert!(next.is_some(), "a rule asks for `{name}`, which {schema:?} does not have");
        Self(next)
    }
}
